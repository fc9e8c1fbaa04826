//! Everything that selector-guard writes out: reports of findings, kustomize and Flux patches, and the reply of a KRM
//! function.

mod changes;
pub mod columns;
pub mod patches;
#[cfg(any(test, target_family = "wasm"))]
pub mod reduced;
pub mod reply;
pub mod report;
pub mod sources;

pub use changes::Changes;
pub use report::{Format, Report, inert};
