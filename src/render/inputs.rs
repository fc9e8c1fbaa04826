//! Finds the files that a build reads.
//!
//! A kustomization can name files in some twenty fields, and its transformers can name more. This module does not
//! know each field. It treats every string that is the path of an existing file as an input. A file that is included
//! by mistake costs only an extra copy or an extra build.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::documents::{documents, documents_in, items};
use super::entry::belongs_to_the_guard;
use super::kustomization_in;

/// The fields of a kustomization that list plugin configs. Those configs may name further files.
pub const PLUGIN_FIELDS: [&str; 3] = ["generators", "transformers", "validators"];
/// The fields of a kustomization that list manifests and other kustomizations.
const BASE_FIELDS: [&str; 3] = ["resources", "bases", "components"];

/// The files and folders that a build reads. Every path is absolute, and those in `files` and `kustomizations` have
/// their symlinks resolved.
#[derive(Default)]
pub struct Inputs {
    pub files: BTreeSet<PathBuf>,
    pub kustomizations: BTreeSet<PathBuf>,
    /// Maps each path that goes through a symlink to the real path.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// The kustomizations that list a third-party function. If it is run, it may read any file in that folder.
    pub folders_with_functions: BTreeSet<PathBuf>,
    /// The folders that have been added with all their files, such as charts.
    folders: BTreeSet<PathBuf>,
}

impl Inputs {
    /// Returns the inputs of the kustomization in `folder`, to which Flux or Argo CD adds the fields in `edits`. The
    /// folder need not have a `kustomization.yaml` of its own.
    pub fn of_kustomization(folder: &Path, edits: &Value) -> Self {
        let mut inputs = Self::default();
        if kustomization_in(folder).is_some() {
            inputs.add(folder);
        }
        let real = fs::canonicalize(folder).unwrap_or_else(|_| normalised(folder));
        for field in BASE_FIELDS {
            inputs.add_named(&real, &edits[field], true);
        }
        inputs
    }

    /// Adds a file, a kustomization with all that it includes, or another folder with all its files.
    pub fn add(&mut self, path: &Path) {
        let named = normalised(path);
        let Ok(real) = fs::canonicalize(&named) else { return };
        if real != named {
            self.links.insert(named, real.clone());
        }
        if real.is_file() {
            self.files.insert(real);
        } else if let Some(file) = kustomization_in(&real) {
            if self.kustomizations.insert(real.clone()) {
                self.add_kustomization(&real, &file);
            }
        } else {
            self.add_whole_folder(&real);
        }
    }

    /// Adds every file under the folder. If the folder is a chart, also adds its `file://` dependencies.
    pub fn add_whole_folder(&mut self, folder: &Path) {
        if !self.folders.insert(fs::canonicalize(folder).unwrap_or_default()) {
            return;
        }
        files_in(folder).iter().for_each(|file| self.add(file));
        for dependency in super::release::dependencies_of(folder) {
            if let Some(local) = dependency.repository.strip_prefix("file://") {
                self.add_whole_folder(&normalised(&folder.join(local)));
            }
        }
    }

    fn add_kustomization(&mut self, folder: &Path, file: &Path) {
        let kustomization = documents_in(file).pop().unwrap_or_default();
        self.add(file);
        for (field, value) in kustomization.as_object().into_iter().flatten() {
            let may_name_folders = BASE_FIELDS.iter().chain(&PLUGIN_FIELDS).any(|known| known == field);
            self.add_named(folder, value, may_name_folders);
        }
        for chart in items(&kustomization["helmCharts"]) {
            let place = chart_folder(folder, &kustomization, chart);
            if place.is_dir() {
                self.add(&place);
            }
        }
        for listed in
            PLUGIN_FIELDS.iter().flat_map(|field| items(&kustomization[field])).filter_map(Value::as_str)
        {
            for config in plugin_configs(folder, listed) {
                self.add_named(folder, &config, config["kind"] == "HelmChartInflationGenerator");
                if config["apiVersion"] != "builtin" && !belongs_to_the_guard(&config) {
                    self.folders_with_functions.insert(folder.to_owned());
                    // The function's program is named in an annotation.
                    let annotation = &config["metadata"]["annotations"]["config.kubernetes.io/function"];
                    self.add_named(folder, &documents(annotation.as_str().unwrap_or_default()).into(), false);
                }
            }
        }
    }

    /// Adds every existing file that a string anywhere in `value` names, relative to `folder`. Folders are added only
    /// with `may_name_folders`, so that `namespace: shop` does not pull in a folder that is called `shop`.
    fn add_named(&mut self, folder: &Path, value: &Value, may_name_folders: bool) {
        match value {
            Value::Array(items) => {
                items.iter().for_each(|item| self.add_named(folder, item, may_name_folders))
            }
            Value::Object(fields) => {
                fields.values().for_each(|inner| self.add_named(folder, inner, may_name_folders))
            }
            Value::String(text) => {
                // A generator's file may be written `key=path`.
                let after_key = text.split_once('=').map_or("", |(_, path)| path);
                for name in [text, after_key].into_iter().filter(|name| !name.is_empty()) {
                    let path = folder.join(name);
                    if Path::new(name).is_relative() && (may_name_folders || path.is_file()) {
                        self.add(&path);
                    }
                }
            }
            _ => {}
        }
    }
}

/// Returns the plugin configs of one item of `transformers`, `generators` or `validators`. The item is the name of a
/// file, the name of a folder, or inline YAML.
pub fn plugin_configs(folder: &Path, listed: &str) -> Vec<Value> {
    let path = folder.join(listed);
    if path.is_dir() {
        files_in(&path).iter().flat_map(|file| documents_in(file)).filter(is_a_plugin_config).collect()
    } else if path.is_file() {
        documents_in(&path)
    } else {
        documents(listed).into_iter().filter(Value::is_object).collect()
    }
}

fn is_a_plugin_config(document: &Value) -> bool {
    document["kind"].as_str().is_some_and(|kind| kind != "Kustomization")
}

/// Returns the folder in which kustomize looks for an item of `helmCharts`. If the chart is not there, kustomize
/// pulls it into that folder.
pub fn chart_folder(folder: &Path, kustomization: &Value, chart: &Value) -> PathBuf {
    let home = folder.join(kustomization["helmGlobals"]["chartHome"].as_str().unwrap_or("charts"));
    let name = chart["name"].as_str().unwrap_or_default();
    match chart["version"].as_str() {
        Some(version) if chart["repo"].is_string() => home.join(format!("{name}-{version}")).join(name),
        _ => home.join(name),
    }
}

/// Makes a path absolute, and removes `.` and `..` from it. As in kustomize, `..` is removed without following
/// symlinks.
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

/// Returns every file under the folder in sorted order, except those in `.git`. Symlinks are followed.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    collect_files(folder, &mut Vec::new(), &mut found);
    found.sort();
    found
}

/// Adds the files under `folder` to `found`. `open` has the real paths of the folders that are being walked. A
/// symlink to one of those, or to a folder above them, is skipped, because it would cause an endless loop.
fn collect_files(folder: &Path, open: &mut Vec<PathBuf>, found: &mut Vec<PathBuf>) {
    let Ok(real) = fs::canonicalize(folder) else { return };
    if open.iter().any(|earlier| earlier.starts_with(&real)) {
        return;
    }
    open.push(real);
    for entry in
        fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.file_name() != ".git")
    {
        if entry.path().is_file() {
            found.push(entry.path());
        } else {
            collect_files(&entry.path(), open, found);
        }
    }
    open.pop();
}
