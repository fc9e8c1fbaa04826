//! The file that lets a migration be finished after the process has died.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::input::API_VERSION;
use crate::migrate::plan::{Migration, WantedSelector};
use crate::model::short_hash;
use crate::problem::{Error, Result};
use crate::system::file_lock::LockedSidecar;
use crate::system::{System, files, native};

const KIND: &str = "SelectorMigration";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Journal {
    api_version: String,
    kind: String,
    server: String,
    pub steps_done: usize,
    pub migration: Migration,
    /// Those of the plan, to be said again at the end, which may be in a later run.
    #[serde(default)]
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub path: String,
}

impl Journal {
    /// The same command on the same cluster comes to the same name.
    pub fn default_path(cluster: &Cluster, wanted: &[WantedSelector]) -> String {
        let workloads: Vec<_> = wanted.iter().map(|asked| asked.id.to_string()).collect();
        format!("selector-guard-migration-{}.json", short_hash(&json!([cluster.server, workloads]), 10))
    }

    pub fn new(path: String, cluster: &Cluster, migration: Migration, warnings: Vec<String>) -> Self {
        Self {
            api_version: API_VERSION.into(),
            kind: KIND.into(),
            server: cluster.server.clone(),
            steps_done: 0,
            migration,
            warnings,
            path,
        }
    }

    /// It must be a migration to `wanted`, if that is given.
    pub fn open(
        system: &dyn System,
        path: &str,
        cluster: &Cluster,
        wanted: Option<&[WantedSelector]>,
    ) -> Result<Option<Self>> {
        let Some(source) = files::read_if_present(system, path)? else { return Ok(None) };
        let journal = Self::read(path, &source.text)?;
        if journal.server != cluster.server {
            return Err(Error::new(format!(
                "{path} is a migration on {}, not on {}",
                journal.server, cluster.server
            )));
        }
        match journal.migration.moves.iter().find(|planned| {
            wanted.is_some_and(|wanted| {
                !wanted.iter().any(|asked| asked.id == planned.id && asked.selector == planned.to)
            })
        }) {
            Some(other) => Err(Error::new(format!(
                "{path} is an unfinished migration of {} to the selector {}",
                other.id, other.to
            ))
            .with_help("finish it first, with the command that began it")),
            None => Ok(Some(journal)),
        }
    }

    fn read(path: &str, text: &str) -> Result<Self> {
        let unreadable =
            |error: serde_json::Error| Error::new(format!("{path} is not a migration journal: {error}"));
        let header: Value = serde_json::from_str(text).map_err(unreadable)?;
        if header["kind"] == KIND && header["apiVersion"] != API_VERSION {
            let error = Error::new(format!(
                "{path} has the version {}, and this release reads only {API_VERSION}",
                header["apiVersion"]
            ));
            return Err(error.with_help("finish the migration with the release that began it"));
        }
        Ok(Self { path: path.to_owned(), ..serde_json::from_str(text).map_err(unreadable)? })
    }

    /// Only its owner may read it, as a pod template can hold secrets.
    pub fn save(&self) -> Result<()> {
        native::replace(Path::new(&self.path), format!("{:#}\n", json!(self)).as_bytes(), 0o600)
            .map_err(|error| files::cannot("write", &self.path, &error))
    }

    /// Keeps other runs off the journal until the result is dropped. `is_resumed` says whether this was read from its file.
    pub fn claim(&self, system: &dyn System, is_resumed: bool) -> Result<LockedSidecar> {
        let busy = || {
            Error::new(format!("another run is carrying out the migration in {}", self.path))
                .with_help("wait for it to end, and then run this again")
        };
        let claimed = LockedSidecar::beside(Path::new(&files::identity(system, &self.path)), false);
        let claimed =
            claimed.map_err(|error| files::cannot("write", &self.path, &error))?.ok_or_else(busy)?;
        // It may have begun, or gone on, while the plan was being looked at.
        let on_disk = files::read_if_present(system, &self.path)?
            .map(|source| Self::read(&self.path, &source.text))
            .transpose()?;
        if on_disk.map(|journal| journal.steps_done) == is_resumed.then_some(self.steps_done) {
            Ok(claimed)
        } else {
            Err(busy())
        }
    }

    pub fn close(self) -> Result<()> {
        std::fs::remove_file(&self.path).map_err(|error| files::cannot("remove", &self.path, &error))
    }
}
