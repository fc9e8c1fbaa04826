//! Moves running workloads to new selectors without downtime: a pure plan, and carrying it out.

pub mod plan;
pub mod run;
pub mod text;
