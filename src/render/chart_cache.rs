//! Fetches charts with the user's own Helm, and so with the user's credentials. Each version is fetched once.

use std::fmt;
use std::path::PathBuf;
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::documents::items;
use super::mirror::temporary_folder;
use crate::model::short_hash;
use crate::problem::{Error, Result};
use crate::system::memo::Memo;
use crate::system::programs::{output_of, outside_git_hooks};

/// A chart in a Helm repository or an OCI registry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RemoteChart {
    /// An `https://` or `oci://` address, or `@NAME` for a repository that the user has added to Helm.
    pub repository: String,
    pub name: String,
    /// A version or a range. Empty for the latest.
    pub version: String,
    /// The registry speaks HTTP without TLS.
    pub is_plain_http: bool,
}

impl fmt::Display for RemoteChart {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", format!("{} {}", self.name, self.version).trim_end())
    }
}

/// The charts that this run has fetched, unpacked in a temporary folder that is deleted with the cache.
pub struct ChartCache {
    folder: tempfile::TempDir,
    charts: Memo<RemoteChart, Result<PathBuf>>,
    /// What `helm repo list` prints.
    added_repositories: OnceLock<Value>,
    /// The repositories for which `helm repo update` has been run.
    updated_repositories: Memo<String, ()>,
}

impl ChartCache {
    pub fn new() -> Result<Self> {
        Ok(Self {
            folder: temporary_folder()?,
            charts: Memo::default(),
            added_repositories: OnceLock::new(),
            updated_repositories: Memo::default(),
        })
    }

    /// Fetches the chart unless it has been fetched already, and returns the folder that it is unpacked in.
    pub fn fetch(&self, chart: &RemoteChart) -> Result<PathBuf> {
        let fetched = self.charts.get(chart.clone(), || self.pull(chart));
        fetched.map_err(|error| Error::new(format!("cannot fetch the chart {chart}: {}", error.message)))
    }

    fn pull(&self, chart: &RemoteChart) -> Result<PathBuf> {
        let folder = self.folder.path().join(short_hash(&json!(format!("{chart:?}")), 16));
        let repository = chart.repository.trim_end_matches('/');
        let mut helm = outside_git_hooks("helm");
        helm.args(["pull", "--untar", "--untardir"]).arg(&folder).arg(format!("--version={}", chart.version));
        if chart.is_plain_http {
            helm.arg("--plain-http");
        }
        // The names come from a branch that may not be trusted. `--` stops Helm from reading a name as an option.
        if repository.starts_with("oci://") {
            helm.arg("--").arg(format!("{repository}/{}", chart.name));
        } else if let Some(added) = self.name_of_added(repository) {
            // Helm uses the credentials from `helm repo add` only if the chart is named as `REPOSITORY/CHART`.
            helm.arg("--").arg(format!("{added}/{}", chart.name));
        } else {
            helm.arg(format!("--repo={repository}")).arg("--").arg(&chart.name);
        }
        output_of(&mut helm)?;
        let mut unpacked =
            std::fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        unpacked
            .find(|path| path.join("Chart.yaml").is_file())
            .ok_or_else(|| Error::new("the downloaded archive has no Chart.yaml"))
    }

    /// Returns the name that the user gave this repository in `helm repo add`, if they added it. Also updates Helm's
    /// index of the repository once, because a pull request often asks for a version that has only just come out.
    fn name_of_added(&self, repository: &str) -> Option<String> {
        let added = self.added_repositories.get_or_init(|| {
            let listed = output_of(outside_git_hooks("helm").args(["repo", "list", "--output=json"]));
            serde_json::from_slice(&listed.unwrap_or_default()).unwrap_or_default()
        });
        let alias = repository.strip_prefix('@').or(repository.strip_prefix("alias:"));
        let found = items(added).find(|one| {
            one["url"].as_str().map(|url| url.trim_end_matches('/')) == Some(repository)
                || one["name"].as_str() == alias
        });
        let name = found?["name"].as_str()?.to_owned();
        self.updated_repositories.get(name.clone(), || {
            // If the update fails, Helm's existing index may still have the version. If not, `helm pull` reports
            // that.
            let _ = output_of(outside_git_hooks("helm").args(["repo", "update", "--", &name]));
        });
        Some(name)
    }
}
