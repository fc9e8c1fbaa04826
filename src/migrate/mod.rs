//! Moves a running workload to another selector without downtime. `plan` decides, and `run` carries it out.

mod command;
pub mod helm;
pub mod plan;
mod request;
mod run;
mod text;

pub use command::carry_out;
pub use request::{MigrationRequest, wanted_in_log};
