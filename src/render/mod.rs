//! Renders manifests from a file, a folder, a kustomization or a Helm chart.
//!
//! The `kustomize` and `helm` on the user's PATH do the rendering. They work in a temporary copy, so that they write
//! nothing beside the user's files, and so that selector-guard's own entry can be removed from a kustomization before
//! it is built.

mod chart_cache;
mod documents;
mod entry;
mod inputs;
mod kustomize;
mod mirror;
mod release;

use std::path::{Path, PathBuf};

use crate::input::Stream;
use crate::problem::Result;
use crate::run::Settings;
use crate::system::files;
use crate::yaml::Source;

pub use chart_cache::{ChartCache, RemoteChart};
pub use documents::{documents, documents_in, items, text_of};
pub use entry::GuardEntry;
pub use inputs::{Inputs, normalised};
pub use kustomize::{Build, Kustomize, MissingInput};
pub use mirror::temporary_folder;
pub use release::{ChartLocation, ChartRelease, ValuesSource};

/// Returns the folder's `kustomization.yaml`, `kustomization.yml` or `Kustomization`, if it has one.
pub fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    crate::input::kustomization::FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// Reads the manifests at these paths, or from stdin if there is no path. A kustomization is built without its
/// selector-guard entry, so that the result has the selectors that its author wrote, and not the pinned ones.
pub fn streams(settings: &Settings, paths: &[String]) -> Result<Vec<Stream>> {
    if paths.is_empty() {
        return files::streams(settings.system, paths, &settings.kinds);
    }
    let mut streams = Vec::new();
    for path in paths {
        if kustomization_in(Path::new(path)).is_none() {
            streams.extend(files::streams(settings.system, std::slice::from_ref(path), &settings.kinds)?);
            continue;
        }
        // The user named this kustomization on the command line, so it is trusted, and its other functions are run.
        let kustomize =
            Kustomize { charts: &ChartCache::new()?, runs_functions: true, applies_the_guard: false };
        let build = kustomize.build(Path::new(path), &serde_json::json!({}))?;
        let source = Source::decode(&format!("the build of {path}"), build.manifests)?;
        streams.push(Stream::read(source, &settings.kinds)?);
    }
    Ok(streams)
}

/// The lock files that the guard's entry in this kustomization reads.
pub fn locks_of(folder: &Path) -> Vec<PathBuf> {
    let mut locks = Vec::new();
    for entry in GuardEntry::all_in(folder) {
        for file in entry.baseline_files() {
            if documents_in(&file).iter().any(|document| document["kind"] == "SelectorLock")
                && !locks.contains(&file)
            {
                locks.push(file);
            }
        }
    }
    locks
}
