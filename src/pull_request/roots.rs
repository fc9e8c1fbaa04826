//! Finds the *roots* of a repository, which are the places that a deployment can start from: the kustomizations that
//! no other includes, the charts, and the folders of loose Flux or Argo CD objects. This only reads files, and builds
//! nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::scope::{PathFilter, is_a_component};
use super::target::{DeployTarget, Recipe};
use super::tree::{Tree, folder_of, is_yaml, shown};
use crate::input::kustomization::FILE_NAMES;
use crate::render::{ChartLocation, ChartRelease, ValuesSource};

/// Parts of an `apiVersion` that mark an object of Flux, Argo CD, the Flux Operator or k3s's Helm controller.
const HOST_GROUPS: [&str; 4] =
    ["toolkit.fluxcd.io/", "argoproj.io/", "fluxcd.controlplane.io/", "helm.cattle.io/"];

/// Returns the roots of one side. A kustomization, a chart or a folder of plain manifests that the user names as a
/// PATH is a root too. `namespace` is the value of `--namespace`, in which the charts are rendered.
pub fn find(tree: &Tree, scope: &PathFilter, namespace: Option<&str>) -> Vec<DeployTarget> {
    let (mut candidates, mut read, mut included) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for file in &tree.files {
        let recipe = if file.ends_with("Chart.yaml") {
            Recipe::Release(chart_in(folder_of(file), namespace))
        } else if FILE_NAMES.iter().any(|name| file.ends_with(name))
            && is_for_kustomize(&tree.documents(file))
        {
            Recipe::kustomization(folder_of(file))
        } else {
            continue;
        };
        for input in tree.inputs_of(&recipe).iter().filter(|input| recipe.deploys(input)) {
            read.insert(input.clone());
            if input != file {
                included.insert(input.clone());
            }
        }
        candidates.push((file, recipe));
    }

    let mut roots = Vec::new();
    for (file, recipe) in candidates {
        let folder = folder_of(file);
        let is_a_library = tree.documents(file).iter().any(|chart| chart["type"] == "library");
        let is_named = scope.paths.iter().any(|path| path == folder);
        if is_a_library || is_a_component(file, tree) || (included.contains(file) && !is_named) {
            continue;
        }
        if !matches!(recipe, Recipe::Release(_)) || scope.values.is_empty() {
            roots.push(DeployTarget::root(shown(folder), recipe.into(), tree));
            continue;
        }
        // If the base commit lacks a values file, the release with those values is not installed yet, so the base
        // gets no root for it.
        for values in scope.values.iter().filter(|values| tree.root.join(values).exists()) {
            let release = ChartRelease {
                values: vec![ValuesSource::File(values.clone())],
                ..chart_in(folder, namespace)
            };
            let name = format!("{} with {}", shown(folder), values.display());
            roots.push(DeployTarget::root(name, Recipe::Release(release).into(), tree));
        }
    }

    for path in &scope.paths {
        let files: Vec<_> =
            tree.files_under(path).filter(|file| is_yaml(file) && !is_hidden(file, path)).cloned().collect();
        if !files.is_empty() && !tree.files_under(path).any(|file| read.contains(file)) {
            read.extend(files.iter().cloned());
            roots.push(DeployTarget::root(shown(path), Recipe::Manifests(files).into(), tree));
        }
    }
    roots.extend(folders_of_host_objects(tree, &read));
    roots
}

/// Returns a release of the chart in `folder` with its default values. The real release name is not known, so a fixed
/// name is used. The comparison needs only the same name on both sides.
pub fn chart_in(folder: &Path, namespace: Option<&str>) -> ChartRelease {
    ChartRelease::new(ChartLocation::Folder(folder.to_owned()), "release".into(), namespace.map(String::from))
}

/// Whether a file named `kustomization.yaml` is meant for kustomize. Flux users often give that name to a file that
/// holds a Flux Kustomization, which is a different kind.
fn is_for_kustomize(documents: &[Value]) -> bool {
    !documents.iter().any(is_a_host_object)
}

pub fn is_a_host_object(document: &Value) -> bool {
    document["apiVersion"]
        .as_str()
        .is_some_and(|version| HOST_GROUPS.iter().any(|group| version.contains(group)))
}

/// Whether the file, or one of its folders under `below`, has a name that starts with a dot, as `.github` does.
pub fn is_hidden(file: &Path, below: &Path) -> bool {
    file.strip_prefix(below).unwrap_or(file).iter().any(|name| name.to_string_lossy().starts_with('.'))
}

/// Returns a root for each folder, such as `clusters/production`, that has Flux or Argo CD objects in files that are
/// not in `read`. The folder's ConfigMaps and Secrets are included, because they may hold Helm values or Flux
/// variables.
fn folders_of_host_objects(tree: &Tree, read: &BTreeSet<PathBuf>) -> Vec<DeployTarget> {
    let mut folders = BTreeMap::<&Path, (bool, Vec<PathBuf>)>::new();
    for file in tree.yaml_files().filter(|file| !read.contains(*file)) {
        let text = tree.text(file);
        if !HOST_GROUPS.iter().chain(&["ConfigMap", "Secret"]).any(|word| text.contains(word)) {
            continue;
        }
        let documents = tree.documents(file);
        let has_host_objects = documents.iter().any(is_a_host_object);
        if has_host_objects
            || documents.iter().any(|one| one["kind"] == "ConfigMap" || one["kind"] == "Secret")
        {
            let (is_root, files) = folders.entry(folder_of(file)).or_default();
            *is_root |= has_host_objects;
            files.push(file.clone());
        }
    }
    let roots = folders.into_iter().filter(|(_, (is_root, _))| *is_root);
    let root = |(folder, (_, files))| DeployTarget {
        is_a_guess: true,
        ..DeployTarget::root(shown(folder), Recipe::Manifests(files).into(), tree)
    };
    roots.map(root).collect()
}
