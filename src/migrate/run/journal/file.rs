//! A journal in a file.

use std::path::Path;

use serde_json::json;

use super::{Contents, Journal, Store, in_use};
use crate::cluster::Cluster;
use crate::problem::{Error, Result};
use crate::system::file_lock::LockedSidecar;
use crate::system::{System, files, native};

pub struct JournalFile {
    pub path: String,
    /// How many steps were done when it was read. `None` for a new one.
    found_at: Option<usize>,
    claim: Option<LockedSidecar>,
}

impl JournalFile {
    pub fn new(path: &str) -> Self {
        Self { path: path.to_owned(), found_at: None, claim: None }
    }

    pub fn open(system: &dyn System, path: &str, cluster: &Cluster) -> Result<Option<Journal>> {
        let Some(contents) = read(system, path)? else { return Ok(None) };
        if contents.server != cluster.server {
            return Err(Error::new(format!(
                "{path} is a migration on {}, not on {}",
                contents.server, cluster.server
            )));
        }
        let file = Self { found_at: Some(contents.steps_done), ..Self::new(path) };
        Ok(Some(Journal::new(contents, Store::File(file))))
    }

    pub(super) fn claim(&mut self, system: &dyn System, contents: &Contents) -> Result<()> {
        let claim = LockedSidecar::beside(Path::new(&files::identity(system, &self.path)), false);
        self.claim = claim.map_err(|error| files::cannot("write", &self.path, &error))?;
        // Another run may have begun, or gone on, while the plan was being looked at.
        if self.claim.is_none()
            || read(system, &self.path)?.map(|on_disk| on_disk.steps_done) != self.found_at
        {
            return Err(in_use(&self.path));
        }
        self.save(contents)
    }

    /// Only its owner may read it, as a pod template can hold secrets.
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
