//! Carries out a migration's steps on the cluster, and keeps its journal.

pub mod affected;
mod journal;
mod objects;
pub mod preflight;
mod recreation;
mod rivals;
mod runner;
mod selectors;
mod sequence;
mod stateful;

use crate::cluster::ApiError;
use crate::migrate::plan::Refusal;
use crate::problem::Error;

pub use journal::{Contents, Journal, JournalFile, JournalSecrets, Store};
use runner::Runner;
pub use sequence::take_all_steps;

/// Why a migration ends early.
pub enum Stop {
    /// Going on is not safe or not possible, for a reason that the user can remove.
    Refused(Refusal),
    /// An unexpected error, such as a failed request.
    Failed(Error),
    /// A write got a 409 Conflict because the object had changed since it was read. The step should be tried again.
    Conflict(Error),
    /// Somebody else has deleted the workload.
    WorkloadGone,
    /// The user pressed Ctrl-C, or the process received SIGTERM.
    Interrupted,
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<ApiError> for Stop {
    fn from(failure: ApiError) -> Self {
        if failure.status == Some(409) { Self::Conflict(failure.error) } else { Self::Failed(failure.error) }
    }
}

pub type MigrationResult<T = ()> = std::result::Result<T, Stop>;
