//! Finds the places from which a repository may be deployed: the kustomizations that no other includes, the
//! charts, and the loose files with Flux or Argo CD objects. Nothing is built for this.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::scope::{PathFilter, is_a_component};
use super::target::{Recipe, Target};
use super::tree::{Tree, folder_of, is_yaml, shown};
use super::workspace::Workspace;
use crate::input::kustomization::FILE_NAMES;
use crate::render::{Chart, Release, Values};

const HOST_GROUPS: [&str; 4] =
    ["toolkit.fluxcd.io/", "argoproj.io/", "fluxcd.controlplane.io/", "helm.cattle.io/"];

/// `namespace` is that of `--namespace`, in which the charts are rendered.
pub fn find(tree: &Tree, scope: &PathFilter, namespace: Option<&str>) -> Vec<Target> {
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
        let inputs = tree.inputs_of(&recipe);
        included.extend(inputs.iter().filter(|input| *input != file).cloned());
        read.extend(inputs.iter().cloned());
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
            roots.push(Target::root(shown(folder), recipe.into(), tree));
            continue;
        }
        // A values file that the base does not have yet stands for a release that is not installed yet.
        for values in scope.values.iter().filter(|values| tree.root.join(values).exists()) {
            let release =
                Release { values: vec![Values::File(values.clone())], ..chart_in(folder, namespace) };
            let name = format!("{} with {}", shown(folder), values.display());
            roots.push(Target::root(name, Recipe::Release(release).into(), tree));
        }
    }

    for path in &scope.paths {
        let files: Vec<_> =
            tree.files_under(path).filter(|file| is_yaml(file) && !is_hidden(file, path)).cloned().collect();
        if !files.is_empty() && !tree.files_under(path).any(|file| read.contains(file)) {
            read.extend(files.iter().cloned());
            roots.push(Target::root(shown(path), Recipe::Manifests(files).into(), tree));
        }
    }
    roots.extend(folders_of_host_objects(tree, &read));
    roots
}

/// Nothing says what the release is called. It has the same name on both sides, which is all that matters.
fn chart_in(folder: &Path, namespace: Option<&str>) -> Release {
    Release::new(Chart::Folder(folder.to_owned()), "release".into(), namespace.map(String::from))
}

/// Flux users often give the name `kustomization.yaml` to a file with a Flux Kustomization in it.
fn is_for_kustomize(documents: &[Value]) -> bool {
    !documents.iter().any(is_a_host_object)
}

fn is_a_host_object(document: &Value) -> bool {
    document["apiVersion"]
        .as_str()
        .is_some_and(|version| HOST_GROUPS.iter().any(|group| version.contains(group)))
}

pub fn is_hidden(file: &Path, below: &Path) -> bool {
    file.strip_prefix(below).unwrap_or(file).iter().any(|name| name.to_string_lossy().starts_with('.'))
}

/// One root for each folder, such as `clusters/production`. The ConfigMaps and Secrets there may hold values.
fn folders_of_host_objects(tree: &Tree, read: &BTreeSet<PathBuf>) -> Vec<Target> {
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
    let root = |(folder, (_, files))| Target {
        is_a_guess: true,
        ..Target::root(shown(folder), Recipe::Manifests(files).into(), tree)
    };
    roots.map(root).collect()
}

/// The changed files that no target reads, but that something outside the repository may well deploy. Each comes
/// as a target for the base and a target for the working tree.
pub fn strays(
    workspace: &Workspace,
    namespace: Option<&str>,
    is_read: impl Fn(&Path) -> bool,
) -> Vec<[Target; 2]> {
    let mut strays = Vec::new();
    for file in workspace.head.files.intersection(&workspace.base.files).filter(|file| !is_read(file)) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_values = name.contains("values") && !name.ends_with(".json");
        let recipe_on = |tree: &Tree| {
            let unknown = |reason| Some(Recipe::unknown(reason, &json!(&*tree.text(file))));
            if name.starts_with("helmfile") && name.contains(".y") {
                unknown("a helmfile is not rendered")
            } else if name.ends_with(".jsonnet") || name.ends_with(".libsonnet") {
                unknown("Jsonnet is not rendered")
            } else if !is_yaml(file) || is_hidden(file, Path::new("")) {
                None
            } else if is_values && tree.has_chart_in(folder_of(file)) {
                Some(Recipe::Release(Release {
                    values: vec![Values::File(file.clone())],
                    ..chart_in(folder_of(file), namespace)
                }))
            } else if is_values {
                unknown(
                    "it is not known which chart gets these values; name the chart as a PATH, and this file with `--values`",
                )
            } else {
                has_a_workload(file, tree).then(|| Recipe::Manifests(vec![file.clone()]))
            }
        };
        let target_on = |tree: &Tree| {
            Some(Target { is_a_guess: true, ..Target::root(shown(file), recipe_on(tree)?.into(), tree) })
        };
        if workspace.is_changed(file)
            && let (Some(then), Some(now)) = (target_on(&workspace.base), target_on(&workspace.head))
        {
            strays.push([then, now]);
        }
    }
    strays
}

fn has_a_workload(file: &Path, tree: &Tree) -> bool {
    let is_a_workload =
        |document: &Value| document["kind"].is_string() && document["spec"]["template"].is_object();
    tree.documents(file).iter().any(is_a_workload)
}
