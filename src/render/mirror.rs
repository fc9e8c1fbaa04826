//! A temporary copy of the files that a build reads.
//!
//! The copy mirrors the whole file system: `/repo/base/web.yaml` becomes `TEMP/repo/base/web.yaml`. So a relative
//! path such as `../../base` leads to the same file in the copy as it does in the original.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::inputs::{Inputs, files_in, normalised};
use crate::problem::{Error, Result};
use crate::system::files;

pub struct Mirror(tempfile::TempDir);

impl Mirror {
    /// Copies the input files to a new temporary folder, and recreates the symlinks that lead to them.
    pub fn of(inputs: &Inputs) -> Result<Self> {
        let mirror = Self(temporary_folder()?);
        for file in &inputs.files {
            copy_file(file, &mirror.place_of(file))?;
        }
        for (link, real) in &inputs.links {
            let place = mirror.place_of(link);
            if !place.exists() {
                let made = make_parent(&place).and_then(|()| symlink(mirror.place_of(real), &place));
                made.map_err(|error| files::cannot("copy", &link.to_string_lossy(), &error))?;
            }
        }
        Ok(mirror)
    }

    /// Returns the path in the copy that corresponds to an original path.
    pub fn place_of(&self, path: &Path) -> PathBuf {
        let path = normalised(path);
        let below_the_root = path.components().filter(|part| matches!(part, Component::Normal(_)));
        self.0.path().join(below_the_root.collect::<PathBuf>())
    }

    /// Rewrites the paths in a program's error message, so that it names the user's files and not their copies.
    pub fn with_original_paths(&self, error: Error) -> Error {
        let real = fs::canonicalize(self.0.path()).unwrap_or_else(|_| self.0.path().to_owned());
        let message = error.message.replace(&*real.to_string_lossy(), "");
        Error { message: message.replace(&*self.0.path().to_string_lossy(), ""), ..error }
    }
}

pub fn temporary_folder() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|error| files::cannot("make", "a temporary folder", &error))
}

pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    for file in files_in(from) {
        copy_file(&file, &to.join(file.strip_prefix(from).unwrap_or(&file)))?;
    }
    Ok(())
}

fn copy_file(from: &Path, to: &Path) -> Result<()> {
    let copied = make_parent(to).and_then(|()| fs::copy(from, to));
    copied.map(drop).map_err(|error| files::cannot("copy", &from.to_string_lossy(), &error))
}

/// Replaces a file in a temporary folder. The old one is removed first, since it may be read-only or a symlink.
pub fn write_file(path: &Path, text: &str) -> Result<()> {
    let _ = fs::remove_file(path);
    let written = make_parent(path).and_then(|()| fs::write(path, text));
    written.map_err(|error| files::cannot("write", "a temporary file", &error))
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

#[cfg(unix)]
use std::os::unix::fs::symlink;

/// Copies what the link points to. Creating a real symlink on Windows needs a special privilege.
#[cfg(not(unix))]
fn symlink(real: PathBuf, link: &Path) -> io::Result<()> {
    if real.is_file() { copy_file(&real, link) } else { copy_folder(&real, link) }.map_err(io::Error::other)
}
