//! Keeps the selectors of Kubernetes workloads stable across upgrades.
//!
//! A workload's `spec.selector` cannot change once it exists. [`repair`] takes the manifests that are
//! about to be applied and those that are running, restores the running selectors, and adjusts the
//! Services, budgets and policies that select the same pods. It touches no other byte.
//! A [`Guard`] does the same for many renders and several baselines, and can also [`check`](Guard::check).
//!
//! With `default-features = false` the library leaves out the cluster client, and with it `k8s-openapi`.
//!
//! Each module imports only those before it in this list. Those of the first line do no I/O:
//!
//! ```text
//! yaml, model, problem, input, immutable, baseline, selection, repair, audit, finding, output, guard
//! system, cluster, run, render, helm, pull_request, mend, migrate, webhook, cli, wasm
//! ```

// A feature is switched on at its folder, so a build without it leaves some of the core's items unused.
// The default build still reports those that nothing uses.
#![cfg_attr(not(feature = "webhook"), allow(dead_code, unused_imports))]

mod audit;
mod baseline;
mod cli;
#[cfg(feature = "cluster")]
mod cluster;
mod finding;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(test)]
mod generated;
mod guard;
mod helm;
mod immutable;
mod input;
#[cfg(feature = "cluster")]
mod mend;
#[cfg(feature = "cluster")]
mod migrate;
mod model;
mod output;
mod problem;
#[cfg(feature = "cluster")]
mod pull_request;
#[cfg(feature = "cluster")]
mod render;
mod repair;
mod run;
mod selection;
mod system;
#[cfg(target_family = "wasm")]
#[doc(hidden)]
pub mod wasm;
#[cfg(feature = "webhook")]
mod webhook;
mod yaml;

#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
pub use cli::main;
pub use finding::{Finding, ObjectRef, Severity};
pub use guard::{Checked, Guard, GuardBuilder, Outcome, repair};
pub use problem::Error;
