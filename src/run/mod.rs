//! The code that all commands share: their options and config, access to the cluster, and the printing of findings.

pub mod delivery;
#[cfg_attr(not(feature = "cluster"), path = "live_unavailable.rs")]
pub mod live;
mod options;
mod settings;

use crate::output::inert;
use crate::problem::Result;
use crate::system::{Channel, System, files};

pub use options::{BASELINES, CLUSTER, JUDGING, MigrationOptions, Options, REPORTING, taking};
pub use settings::Settings;

/// Prints one line of a command's progress on stdout.
pub fn say(system: &dyn System, line: &str) -> Result<()> {
    system
        .write(Channel::Stdout, (inert(line) + "\n").as_bytes())
        .map_err(|error| files::cannot("write to", "stdout", &error))
}
