//! Keeps the selectors of Kubernetes workloads stable across upgrades.
//!
//! A workload's `spec.selector` cannot change once the workload exists. [`repair`] takes the manifests that are about
//! to be applied and those that are running, and restores the running selectors. It also adjusts the Services,
//! PodDisruptionBudgets and network policies that select the same pods, and changes no other byte. A [`Guard`] does
//! the same for many renders and several baselines, and can also [`check`](Guard::check) a render without repairing
//! it.
//!
//! With `default-features = false` the library leaves out the cluster client, and with it `k8s-openapi`.
//!
//! The modules are layered: each imports only modules that come before it in this list. The modules on the first line
//! do no I/O.
//!
//! ```text
//! yaml, model, problem, input, immutable, baseline, selection, repair, audit, finding, output, guard
//! system, cluster, run, render, helm, pull_request, mend, migrate, webhook, cli, wasm
//! ```

// Cargo features turn whole modules on and off, so a build without some feature leaves parts of the shared code
// unused. Those warnings are allowed only in such a build. The default build still reports code that nothing uses.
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
