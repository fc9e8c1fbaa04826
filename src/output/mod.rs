//! What is handed on: reports, patches and the rewritten stream.

pub mod columns;
pub mod patches;
#[cfg(target_family = "wasm")]
pub mod reduced;
pub mod reply;
pub mod report;

pub use report::{Format, Report, inert};
