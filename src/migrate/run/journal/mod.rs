//! The record that lets a migration be finished after the process has died.
//!
//! It is kept in the cluster, so that a retry from a fresh CI job finds it. With `--journal` it is a file.

mod file;
mod lease;
mod secrets;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Progress;
use crate::cluster::Cluster;
use crate::input::API_VERSION;
use crate::migrate::plan::{Deletion, Migration, MigrationStep};
use crate::problem::{Error, Result};
use crate::system::System;

pub use file::JournalFile;
pub use secrets::JournalSecrets;

const KIND: &str = "SelectorMigration";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Contents {
    api_version: String,
    kind: String,
    server: String,
    pub steps_done: usize,
    pub migration: Migration,
    /// Those of the plan, to be said again at the end, which may be in a later run.
    #[serde(default)]
    pub warnings: Vec<String>,
}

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

    fn read(name: &str, text: &[u8]) -> Result<Self> {
        let unreadable =
            |error: serde_json::Error| Error::new(format!("{name} is not a migration journal: {error}"));
        let value: Value = serde_json::from_slice(text).map_err(unreadable)?;
        if value["kind"] == KIND && value["apiVersion"] != API_VERSION {
            let error = Error::new(format!(
                "{name} has the version {}, and this release reads only {API_VERSION}",
                value["apiVersion"]
            ));
            return Err(error.with_help("finish the migration with the release that began it"));
        }
        let mut contents: Self = serde_json::from_slice(text).map_err(unreadable)?;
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

    /// Where it is, for a message.
    pub fn place(&self) -> String {
        match &self.store {
            Store::File(file) => file.path.clone(),
            Store::Cluster(secrets) => secrets.place(),
        }
    }

    /// Stores it if it is new, and keeps other runs off it until this is dropped.
    pub fn claim(&mut self, system: &dyn System) -> Progress {
        match &mut self.store {
            Store::File(file) => Ok(file.claim(system, &self.contents)?),
            Store::Cluster(secrets) => secrets.claim(&self.contents),
        }
    }

    pub fn save_progress(&mut self, steps_done: usize) -> Progress {
        self.contents.steps_done = steps_done;
        match &self.store {
            Store::File(file) => Ok(file.save(&self.contents)?),
            Store::Cluster(secrets) => secrets.save_progress(steps_done),
        }
    }

    /// After a change to the move at this position.
    pub fn save_move(&self, index: usize) -> Progress {
        match &self.store {
            Store::File(file) => Ok(file.save(&self.contents)?),
            Store::Cluster(secrets) => secrets.save_move(&self.contents, index),
        }
    }

    pub fn close(self) -> Progress {
        match self.store {
            Store::File(file) => Ok(file.remove()?),
            Store::Cluster(secrets) => secrets.remove(),
        }
    }
}

fn in_use(place: &str) -> Error {
    Error::new(format!("another run is carrying out the migration in {place}"))
        .with_help("wait for it to end, and then run this again")
}
