//! Changes the immutable selector of a running Deployment, StatefulSet or DaemonSet while its pods keep serving.
//!
//! `request` says which workloads should get which selectors. `plan` decides on the steps without touching the
//! cluster, and `run` carries them out. `command` ties these together, and `text` words the plan for the user.

mod command;
pub mod helm;
pub mod plan;
mod request;
mod run;
mod text;

pub use command::carry_out;
pub use request::{MigrationRequest, wanted_in_log};
