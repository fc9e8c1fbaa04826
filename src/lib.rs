//! Keeps the selectors of Kubernetes workloads stable across upgrades.
//!
//! A workload's `spec.selector` cannot change once it exists. [`repair`] takes the manifests that are
//! about to be applied and those that are running, restores the running selectors, and adjusts the
//! Services, budgets and policies that select the same pods. It touches no other byte.
//!
//! Data flows one way, and only the `host` module does I/O:
//!
//! ```text
//! bytes -> yaml -> objects -> plan (edits and findings) -> splice -> verify -> bytes
//! ```

mod baseline;
mod config;
mod consumer;
mod defaults;
mod error;
mod filter;
mod finding;
mod foreign;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(test)]
mod generated;
mod host;
mod kinds;
mod labels;
mod lock;
#[cfg(feature = "cluster")]
mod migration;
mod object;
mod patches;
mod plan;
mod record;
mod report;
mod resource_list;
mod rule;
mod selector;
mod source;
mod stream;
mod typed;
mod yaml;

pub use error::Error;
pub use filter::{Outcome, repair};
pub use finding::Finding;
#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
pub use host::native::main;
pub use rule::Severity;
