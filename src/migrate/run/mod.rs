//! Carries out a migration's steps on the cluster, and keeps its journal.

pub mod affected;
mod journal;
mod objects;
pub mod preflight;
mod rivals;
mod runner;
mod stateful;

use crate::cluster::ApiError;
use crate::migrate::plan::Refusal;
use crate::problem::Error;

pub use journal::Journal;
pub use runner::Runner;

/// Why a migration ends early.
pub enum Stop {
    Refused(Refusal),
    Failed(Error),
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
        Self::Failed(failure.error)
    }
}

pub type Progress<T = ()> = std::result::Result<T, Stop>;
