//! The *journal*: a migration's plan, progress and original objects, saved so that another run can finish the
//! migration if this process dies.
//!
//! It is kept in Secrets in the cluster, so that a retry from a fresh CI job finds it. With `--journal` it is a
//! file.

mod file;
mod lease;
mod secrets;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::MigrationResult;
use crate::cluster::Cluster;
use crate::input::API_VERSION;
use crate::migrate::plan::{Deletion, Migration, MigrationStep};
use crate::problem::{Error, Result};
use crate::system::System;

pub use file::JournalFile;
pub use secrets::JournalSecrets;

const KIND: &str = "SelectorMigration";

/// What a journal stores, as JSON. Later versions of selector-guard must still be able to read it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Contents {
    api_version: String,
    kind: String,
    /// The URL of the API server, so that a journal file is not resumed against another cluster.
    server: String,
    pub steps_done: usize,
    pub migration: Migration,
    /// The plan's warnings. They are printed again when the migration ends, which may be in a later run.
    #[serde(default)]
    pub warnings: Vec<String>,
}

/// Where a journal is kept.
pub enum Store {
    File(JournalFile),
    Cluster(Box<JournalSecrets>),
}

pub struct Journal {
    pub contents: Contents,
    store: Store,
}

impl Contents {
    pub fn new(cluster: &Cluster, migration: Migration, warnings: Vec<String>) -> Self {
        let (api_version, kind) = (API_VERSION.into(), KIND.into());
        Self { api_version, kind, server: cluster.server.clone(), steps_done: 0, migration, warnings }
    }

    /// Parses a stored journal. `name` says where it came from, for error messages.
    fn read(name: &str, text: &[u8]) -> Result<Self> {
        let unreadable =
            |error: serde_json::Error| Error::new(format!("{name} is not a migration journal: {error}"));
        let value: Value = serde_json::from_slice(text).map_err(unreadable)?;
        if value["kind"] == KIND && value["apiVersion"] != API_VERSION {
            let error = Error::new(format!(
                "{name} has the version {}, and this release reads only {API_VERSION}",
                value["apiVersion"]
            ));
            return Err(
                error.with_help("finish the migration with the version of selector-guard that began it")
            );
        }
        let mut contents: Self = serde_json::from_slice(text).map_err(unreadable)?;
        // Older journals do not record who deleted a workload. Assume that the migration did, if it got as far as
        // that step.
        for (position, step) in contents.migration.steps().into_iter().enumerate() {
            if let MigrationStep::Orphan(index) = step
                && let deletion @ Deletion::Unrecorded = &mut contents.migration.moves[index].deletion
            {
                *deletion = if position <= contents.steps_done {
                    Deletion::ByTheMigration
                } else {
                    Deletion::NotBegun
                };
            }
        }
        Ok(contents)
    }
}

impl Journal {
    pub fn new(contents: Contents, store: Store) -> Self {
        Self { contents, store }
    }

    /// Says where the journal is stored, for messages: a file's path, or `Secret NAMESPACE/NAME`.
    pub fn place(&self) -> String {
        match &self.store {
            Store::File(file) => file.path.clone(),
            Store::Cluster(secrets) => secrets.place(),
        }
    }

    /// Takes exclusive use of the journal until it is dropped, and stores the journal if it is new. Fails if another
    /// run is using it.
    pub fn acquire(&mut self, system: &dyn System) -> MigrationResult {
        match &mut self.store {
            Store::File(file) => Ok(file.acquire(system, &self.contents)?),
            Store::Cluster(secrets) => secrets.acquire(&self.contents),
        }
    }

    pub fn save_progress(&mut self, steps_done: usize) -> MigrationResult {
        self.contents.steps_done = steps_done;
        match &self.store {
            Store::File(file) => Ok(file.save(&self.contents)?),
            Store::Cluster(secrets) => secrets.save_progress(steps_done),
        }
    }

    /// Saves the journal after `moves[index]` has changed.
    pub fn save_move(&self, index: usize) -> MigrationResult {
        match &self.store {
            Store::File(file) => Ok(file.save(&self.contents)?),
            Store::Cluster(secrets) => secrets.save_move(&self.contents, index),
        }
    }

    /// Deletes the journal of a finished migration.
    pub fn close(self) -> MigrationResult {
        match self.store {
            Store::File(file) => Ok(file.remove()?),
            Store::Cluster(secrets) => secrets.remove(),
        }
    }
}

/// Returns the error for a journal that another run is using.
fn in_use(place: &str) -> Error {
    Error::new(format!("another run is carrying out the migration in {place}"))
        .with_help("wait for that run to end, and then run this again")
}
