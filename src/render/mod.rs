//! Turns a PATH into manifests, be it a file, a folder or a kustomization.
//!
//! The user's own kustomize builds a kustomization. It works in a temporary copy, so that it writes nothing beside the
//! user's files, and so that the guard's own entry can be left out of the build.

mod inputs;
mod kustomize;

use std::path::{Path, PathBuf};

use crate::input::Stream;
use crate::problem::Result;
use crate::run::Settings;
use crate::system::files;
use crate::system::programs::output_of;
use crate::yaml::Source;

/// The file that makes a folder a kustomization.
pub fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    crate::input::kustomization::FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// Builds it where it is, with the guard's entry if it has one. `runs_functions` lets it start the programs that it names.
pub fn kustomize_build(folder: &Path, runs_functions: bool) -> Result<Vec<u8>> {
    output_of(&mut kustomize::command(&Path::new(".").join(folder), runs_functions))
}

/// With no path, stdin.
pub fn streams(settings: &Settings, paths: &[String]) -> Result<Vec<Stream>> {
    if paths.is_empty() {
        return files::streams(settings.system, paths, &settings.kinds);
    }
    let mut streams = Vec::new();
    for path in paths {
        let folder = Path::new(path);
        let built = if kustomization_in(folder).is_some() {
            kustomize::build(folder)?
        } else {
            streams.extend(files::streams(settings.system, std::slice::from_ref(path), &settings.kinds)?);
            continue;
        };
        streams.push(Stream::read(Source::decode(&format!("the build of {path}"), built)?, &settings.kinds)?);
    }
    Ok(streams)
}
