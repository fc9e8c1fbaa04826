//! Finds the files that a build reads, and copies them.
//!
//! A kustomization names files in some twenty fields, and its transformers name more. Rather than know each field,
//! this takes every string that is the path of something. One file too many only costs a copy.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::kustomization_in;
use crate::input::Stream;
use crate::problem::Result;
use crate::system::files;
use crate::yaml::Source;

/// The fields whose files configure a step of the build, and may name further files.
pub const PLUGIN_FIELDS: [&str; 3] = ["generators", "transformers", "validators"];

/// Absolute paths.
#[derive(Default)]
pub struct Inputs {
    pub files: BTreeSet<PathBuf>,
    /// The kustomizations and the charts, the one that was asked about included.
    pub folders: BTreeSet<PathBuf>,
}

impl Inputs {
    pub fn of(path: &Path) -> Self {
        let mut inputs = Self::default();
        inputs.add(path);
        inputs
    }

    pub fn add(&mut self, path: &Path) {
        let path = normalised(path);
        if path.is_file() {
            self.files.insert(path);
        } else if let Some(file) = kustomization_in(&path) {
            if self.enter(&path) {
                self.add_kustomization(&path, file);
            }
        } else if path.is_dir() && self.enter(&path) {
            self.files.extend(files_in(&path));
            for dependency in
                documents_in(&path.join("Chart.yaml")).iter().flat_map(|chart| items(&chart["dependencies"]))
            {
                if let Some(local) =
                    dependency["repository"].as_str().and_then(|url| url.strip_prefix("file://"))
                {
                    self.add(&path.join(local));
                }
            }
        }
    }

    /// False if it has been seen. A link that leads back to its own folder ends at the system's limit on links.
    fn enter(&mut self, folder: &Path) -> bool {
        self.folders.insert(folder.to_owned())
    }

    fn add_kustomization(&mut self, folder: &Path, file: PathBuf) {
        let kustomization = documents_in(&file).pop().unwrap_or_default();
        self.files.insert(file);
        for (field, value) in kustomization.as_object().into_iter().flatten() {
            let may_name_folders = ["resources", "bases", "components", "helmGlobals"]
                .contains(&field.as_str())
                || PLUGIN_FIELDS.contains(&field.as_str());
            self.add_named(folder, value, may_name_folders);
        }
        for chart in items(&kustomization["helmCharts"]) {
            let home = folder.join(kustomization["helmGlobals"]["chartHome"].as_str().unwrap_or("charts"));
            let (name, version) =
                (chart["name"].as_str().unwrap_or_default(), chart["version"].as_str().unwrap_or_default());
            let places = [home.join(name), home.join(format!("{name}-{version}")).join(name)];
            places.iter().filter(|place| place.is_dir()).for_each(|place| self.add(place));
        }
        for listed in
            PLUGIN_FIELDS.iter().flat_map(|field| items(&kustomization[field])).filter_map(Value::as_str)
        {
            let configs =
                if listed.contains('\n') { documents(listed) } else { documents_in(&folder.join(listed)) };
            for config in configs {
                // A function's own settings are YAML inside an annotation.
                let function = config["metadata"]["annotations"]["config.kubernetes.io/function"]
                    .as_str()
                    .map(documents);
                function
                    .iter()
                    .flatten()
                    .chain([&config])
                    .for_each(|value| self.add_named(folder, value, false));
            }
        }
    }

    fn add_named(&mut self, folder: &Path, value: &Value, may_name_folders: bool) {
        match value {
            Value::Array(items) => {
                items.iter().for_each(|item| self.add_named(folder, item, may_name_folders))
            }
            Value::Object(fields) => {
                fields.values().for_each(|inner| self.add_named(folder, inner, may_name_folders))
            }
            // A generator's file may be written `key=path`.
            Value::String(text) if !text.is_empty() => {
                for name in [text.as_str(), text.split_once('=').map_or("", |(_, path)| path)] {
                    let path = folder.join(name);
                    if !name.is_empty()
                        && Path::new(name).is_relative()
                        && (path.is_file() || may_name_folders)
                    {
                        self.add(&path);
                    }
                }
            }
            _ => {}
        }
    }
}

/// A temporary folder that mirrors the whole file system, and has only some files in it.
pub struct Mirror(tempfile::TempDir);

impl Mirror {
    pub fn of(inputs: &Inputs) -> Result<Self> {
        let mirror =
            Self(tempfile::tempdir().map_err(|error| files::cannot("make", "a temporary folder", &error))?);
        for file in &inputs.files {
            let copy = mirror.place_of(file);
            let copied =
                copy.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::copy(file, &copy));
            copied.map_err(|error| files::cannot("copy", &file.to_string_lossy(), &error))?;
        }
        Ok(mirror)
    }

    pub fn place_of(&self, path: &Path) -> PathBuf {
        let path = normalised(path);
        self.0
            .path()
            .join(path.components().filter(|part| matches!(part, Component::Normal(_))).collect::<PathBuf>())
    }

    /// A program's message, with the original paths in place of the copy's.
    pub fn as_about_the_originals(&self, message: &str) -> String {
        let real = fs::canonicalize(self.0.path()).unwrap_or_default();
        [real.as_path(), self.0.path()]
            .iter()
            .fold(message.to_owned(), |text, root| text.replace(&*root.to_string_lossy(), ""))
    }
}

/// Absolute, and without `.` and `..`. Links are left as they are, since the copy has files in their place.
pub fn normalised(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or(path.to_owned()).components() {
        if part == Component::ParentDir {
            result.pop();
        } else {
            result.push(part);
        }
    }
    result
}

/// Every file below the folder, but not Git's own.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in
        fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.file_name() != ".git")
    {
        let path = entry.path();
        // A link to a folder above would lead round in a circle.
        let leads_back = || {
            fs::canonicalize(&path)
                .is_ok_and(|real| fs::canonicalize(folder).is_ok_and(|own| own.starts_with(real)))
        };
        if path.is_file() {
            found.push(path);
        } else if !entry.file_type().is_ok_and(|kind| kind.is_symlink()) || !leads_back() {
            found.extend(files_in(&path));
        }
    }
    found.sort();
    found
}

/// None for a file that cannot be read. The program that builds it says what is wrong.
pub fn documents_in(file: &Path) -> Vec<Value> {
    let source = fs::read(file).ok().and_then(|bytes| Source::decode("", bytes).ok());
    source.map(|source| documents(&source.text)).unwrap_or_default()
}

pub fn documents(text: &str) -> Vec<Value> {
    let stream = Source::from_text("", text).ok().and_then(|source| Stream::read_all(source).ok());
    stream.iter().flat_map(Stream::roots).map(|root| root.value()).collect()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
