//! The changed files that no kustomization, chart, Flux object or Argo CD Application reads, such as a plain
//! Deployment manifest or a helmfile.
//!
//! Such a file may be a mere example. But something outside the repository may also deploy it, so a change to it
//! must not pass in silence. It is compared where that is possible, and what is wrong with it is a warning.

use std::path::Path;

use serde_json::{Value, json};

use super::roots::{chart_in, is_a_host_object, is_hidden};
use super::scope::PathFilter;
use super::target::{DeployTarget, Recipe};
use super::tree::{Tree, folder_of, is_yaml, shown};
use super::workspace::Workspace;
use crate::immutable;
use crate::render::{ChartRelease, ValuesSource};

/// Returns their targets in the base commit, and their targets in the working tree.
pub fn find(
    workspace: &Workspace,
    scope: &PathFilter,
    namespace: Option<&str>,
    is_deployed: impl Fn(&Path) -> bool,
) -> [Vec<DeployTarget>; 2] {
    let (mut then, mut now, mut added) = (Vec::new(), Vec::new(), Vec::new());
    let mut has_removed_a_file = false;
    for file in workspace.head.files.union(&workspace.base.files) {
        if is_deployed(file) || is_hidden(file, Path::new("")) || !workspace.is_changed(file) {
            continue;
        }
        // Either side may show that these are manifests, because the branch may have broken the YAML.
        let are_manifests = is_yaml(file)
            && [&workspace.base, &workspace.head].iter().any(|tree| has_manifests(file, tree, workspace));
        let target_in = |tree: &Tree| {
            if !tree.files.contains(file) {
                return None;
            }
            let recipe = if are_manifests {
                Recipe::Manifests(vec![file.clone()])
            } else {
                other_recipe(file, tree, namespace)?
            };
            let is_a_guess = !(are_manifests && is_in_a_named_folder(file, scope, tree));
            Some(DeployTarget { is_a_guess, ..DeployTarget::root(shown(file), recipe.into(), tree) })
        };
        match (target_in(&workspace.base), target_in(&workspace.head)) {
            (Some(earlier), Some(later)) => {
                then.push(earlier);
                now.push(later);
            }
            (Some(earlier), None) if are_manifests => {
                then.push(earlier);
                has_removed_a_file = true;
            }
            (None, Some(later)) if are_manifests => added.push(later),
            _ => {}
        }
    }
    // A new file has nothing to be compared with, unless it is a removed file under another name.
    if has_removed_a_file {
        now.append(&mut added);
    }
    [then, now]
}

/// Whether the file has an object with a selector or another immutable field, or a Flux or Argo CD object.
fn has_manifests(file: &Path, tree: &Tree, workspace: &Workspace) -> bool {
    let is_compared = |document: &Value| {
        document["kind"].as_str().is_some_and(|kind| {
            kind == "List"
                || workspace.kinds.find(None, kind).is_some()
                || immutable::row_of(workspace.kinds, None, kind).is_some()
        })
    };
    tree.documents(file).iter().any(|document| is_compared(document) || is_a_host_object(document))
}

/// Returns `None` for a file that has nothing to do with Kubernetes, as far as its name tells.
fn other_recipe(file: &Path, tree: &Tree, namespace: Option<&str>) -> Option<Recipe> {
    let name = file.file_name()?.to_string_lossy();
    let unknown = |reason| Some(Recipe::unknown(reason, &json!(&*tree.text(file))));
    let are_values = is_yaml(file) && name.contains("values") && !name.ends_with(".json");
    if name.starts_with("helmfile") && name.contains(".y") {
        unknown("selector-guard cannot render a helmfile")
    } else if name.ends_with(".jsonnet") || name.ends_with(".libsonnet") {
        unknown("selector-guard cannot render Jsonnet")
    } else if are_values && tree.has_chart_in(folder_of(file)) {
        let values = vec![ValuesSource::File(file.to_owned())];
        Some(Recipe::Release(ChartRelease { values, ..chart_in(folder_of(file), namespace) }))
    } else if are_values {
        unknown(
            "it is not known which chart gets these values; name the chart as a PATH, and this file with `--values`",
        )
    } else {
        None
    }
}

/// A user who names a folder as a PATH says that its manifests are deployed. That does not hold for the folder of a
/// kustomization or a chart, which deploys only the files that it lists.
fn is_in_a_named_folder(file: &Path, scope: &PathFilter, tree: &Tree) -> bool {
    let is_built = |folder: &Path| tree.kustomization_in(folder).is_some() || tree.has_chart_in(folder);
    scope.paths.iter().any(|path| file.starts_with(path) && !is_built(path))
}
