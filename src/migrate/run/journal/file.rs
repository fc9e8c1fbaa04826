//! Stores a migration's journal in a local file, for `--journal FILE`. A file lock keeps a second run from using it.

use std::path::Path;

use serde_json::json;

use super::{Contents, Journal, Store, in_use};
use crate::cluster::Cluster;
use crate::problem::{Error, Result};
use crate::system::file_lock::LockedSidecar;
use crate::system::{System, files, native};

pub struct JournalFile {
    pub path: String,
    /// How many steps were done when the journal was read. `None` for a new journal.
    found_at: Option<usize>,
    /// Held for as long as this run carries out the migration.
    file_lock: Option<LockedSidecar>,
}

impl JournalFile {
    pub fn new(path: &str) -> Self {
        Self { path: path.to_owned(), found_at: None, file_lock: None }
    }

    /// Reads the journal at `path`, or returns `None` if there is no such file. Fails if it belongs to another
    /// cluster.
    pub fn open(system: &dyn System, path: &str, cluster: &Cluster) -> Result<Option<Journal>> {
        let Some(contents) = read(system, path)? else { return Ok(None) };
        if contents.server != cluster.server {
            return Err(Error::new(format!(
                "{path} is the journal of a migration on the cluster at {}, but this command is connected to {}",
                contents.server, cluster.server
            )));
        }
        let file = Self { found_at: Some(contents.steps_done), ..Self::new(path) };
        Ok(Some(Journal::new(contents, Store::File(file))))
    }

    /// Locks the journal file and writes it. Fails if another run holds the lock, or has made progress since the
    /// file was read.
    pub(super) fn acquire(&mut self, system: &dyn System, contents: &Contents) -> Result<()> {
        let file_lock = LockedSidecar::beside(Path::new(&files::identity(system, &self.path)), false);
        self.file_lock = file_lock.map_err(|error| files::cannot("write", &self.path, &error))?;
        // Another run may have begun or continued the migration while the user was reading the plan.
        if self.file_lock.is_none()
            || read(system, &self.path)?.map(|on_disk| on_disk.steps_done) != self.found_at
        {
            return Err(in_use(&self.path));
        }
        self.save(contents)
    }

    /// Replaces the file atomically. Only its owner may read it, because a pod template can contain secrets.
    pub(super) fn save(&self, contents: &Contents) -> Result<()> {
        native::replace(Path::new(&self.path), format!("{:#}\n", json!(contents)).as_bytes(), 0o600)
            .map_err(|error| files::cannot("write", &self.path, &error))
    }

    pub(super) fn remove(self) -> Result<()> {
        std::fs::remove_file(&self.path).map_err(|error| files::cannot("remove", &self.path, &error))
    }
}

fn read(system: &dyn System, path: &str) -> Result<Option<Contents>> {
    files::read_if_present(system, path)?
        .map(|source| Contents::read(path, source.text.as_bytes()))
        .transpose()
}
