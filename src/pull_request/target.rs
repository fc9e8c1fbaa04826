//! One thing that a repository deploys, such as an overlay or a HelmRelease, and how its host renders it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::flux::Variables;
use super::tree::{Files, Tree, folder_of};
use crate::model::short_hash;
use crate::render::{ChartLocation, ChartRelease, MissingInput, ValuesSource};

/// One thing that a repository deploys, as it is in either the base commit or the working tree.
pub struct DeployTarget {
    /// The name in reports, such as `overlays/east` or `HelmRelease shop/web`.
    pub name: String,
    pub rendering: Rendering,
    /// The files that rendering the target reads.
    pub inputs: Files,
    /// The Flux or Argo CD object that deploys this target. `None` for a root, which is a kustomization, a chart or a
    /// file that nothing else in the repository deploys.
    pub declaration: Option<Declaration>,
    /// Whether the target is made of loose files that nothing is known to deploy. Its errors are then reported as
    /// warnings.
    pub is_a_guess: bool,
    /// The Flux and Argo CD objects, ConfigMaps and Secrets in the target's render. `Workspace::host_objects` fills
    /// this in on first use.
    pub host_objects: OnceLock<Vec<Value>>,
}

/// The Flux or Argo CD object that deploys a target.
pub struct Declaration {
    pub object: Value,
    /// The target whose render contains `object`.
    pub parent: Arc<DeployTarget>,
}

/// Everything apart from the input files that decides what a target deploys. If this is equal on both sides and no
/// input file has changed, the branch does not affect the target.
#[derive(Clone, PartialEq)]
pub struct Rendering {
    pub recipe: Recipe,
    /// The namespace for objects that do not name their own.
    pub namespace: Option<String>,
    /// The cluster that the target is applied to, if Flux or Argo CD names one.
    pub cluster: Option<String>,
    /// The branch, tag or commit of this repository that Flux or Argo CD follows.
    pub revision: Value,
    /// Whether an object whose immutable fields change is deleted and created again, as with Flux's `force: true`.
    pub recreates: bool,
    /// The values for Flux's `postBuild` substitution.
    pub variables: Variables,
    /// The inputs that the real deployment uses and that cannot be read here, such as encrypted values.
    pub unread: Vec<MissingInput>,
}

/// How to produce a target's manifests.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Recipe {
    /// Run `kustomize build`. `edits` has the fields that Flux or Argo CD adds to the kustomization, such as
    /// `namespace` or `patches`.
    Kustomization { folder: PathBuf, edits: Value },
    /// Read these files as they are.
    Manifests(Vec<PathBuf>),
    /// Run `helm template`.
    Release(ChartRelease),
    /// The target cannot be rendered here, for this `reason`. `digest` is a hash of its definition, which shows
    /// whether the branch has changed it.
    Unknown { reason: String, digest: String },
}

impl Recipe {
    pub fn kustomization(folder: &Path) -> Self {
        Self::Kustomization { folder: folder.to_owned(), edits: json!({}) }
    }

    pub fn unknown(reason: impl Into<String>, contents: &Value) -> Self {
        Self::Unknown { reason: reason.into(), digest: short_hash(contents, 16) }
    }

    /// Returns the folder in this repository that the manifests come from. For plain manifests, that is the outermost
    /// of their folders.
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::Kustomization { folder, .. }
            | Self::Release(ChartRelease { chart: ChartLocation::Folder(folder), .. }) => Some(folder),
            Self::Manifests(files) => {
                files.iter().map(|file| folder_of(file)).min_by_key(|folder| folder.iter().count())
            }
            Self::Release(_) | Self::Unknown { .. } => None,
        }
    }

    /// Whether one of the recipe's input files is a part of what it deploys. A chart's inputs are its whole folder,
    /// which may also hold a `values-prod.yaml` that Helm is not given, or even a kustomization of its own.
    pub fn deploys(&self, input: &Path) -> bool {
        let Self::Release(ChartRelease { chart: ChartLocation::Folder(chart), values, .. }) = self else {
            return true;
        };
        let Ok(within) = input.strip_prefix(chart) else { return true };
        let parts_of_a_chart = ["Chart.yaml", "values.yaml", "templates", "charts", "crds", "files"];
        parts_of_a_chart.iter().any(|part| within.starts_with(part))
            || values.contains(&ValuesSource::File(input.to_owned()))
    }
}

impl From<Recipe> for Rendering {
    fn from(recipe: Recipe) -> Self {
        let (namespace, cluster, revision, variables, unread) = Default::default();
        Self { recipe, namespace, cluster, revision, recreates: false, variables, unread }
    }
}

impl DeployTarget {
    pub fn root(name: String, rendering: Rendering, tree: &Tree) -> Self {
        let inputs = tree.inputs_of(&rendering.recipe);
        Self { name, rendering, inputs, declaration: None, is_a_guess: false, host_objects: OnceLock::new() }
    }

    /// Creates the target that a Flux or Argo CD `object` deploys. `parent` is the target whose render has that
    /// object.
    pub fn declared_by(object: &Value, parent: &Arc<Self>, rendering: Rendering, tree: &Tree) -> Self {
        let kind = object["kind"].as_str().unwrap_or_default();
        let name = match namespace_of(object) {
            Some(namespace) => format!("{kind} {namespace}/{}", name_of(object)),
            None => format!("{kind} {}", name_of(object)),
        };
        let declaration = Some(Declaration { object: object.clone(), parent: parent.clone() });
        Self { declaration, ..Self::root(name, rendering, tree) }
    }

    pub fn parent(&self) -> Option<&Self> {
        Some(&self.declaration.as_ref()?.parent)
    }

    /// The target itself, its parent, and so on up to its root.
    pub fn ancestry(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |target| target.parent())
    }

    /// Returns the name of the root that this target is deployed from. In a Flux repository, that is a cluster's
    /// folder, such as `clusters/production`.
    pub fn root_name(&self) -> &str {
        &self.ancestry().last().unwrap_or(self).name
    }

    /// Returns the target's name with that of its root, such as `HelmRelease shop/web in clusters/production`.
    pub fn full_name(&self) -> String {
        match self.declaration {
            Some(_) => format!("{} in {}", self.name, self.root_name()),
            None => self.name.clone(),
        }
    }

    pub fn deployed_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.inputs.iter().filter(|file| self.rendering.recipe.deploys(file))
    }

    pub fn is_a_helm_release(&self) -> bool {
        self.declaration.as_ref().is_some_and(|declaration| declaration.object["kind"] == "HelmRelease")
    }

    /// Whether the target's chart is fetched from a Helm repository or a registry, and is not in this repository.
    pub fn is_a_remote_chart(&self) -> bool {
        matches!(self.rendering.recipe, Recipe::Release(ChartRelease { chart: ChartLocation::Remote(_), .. }))
    }

    /// Returns the file that defines the target, such as its `kustomization.yaml`. A finding points at this file when
    /// no changed line explains it.
    pub fn main_file(&self, tree: &Tree) -> Option<PathBuf> {
        if let Some(Declaration { object, parent }) = &self.declaration {
            return parent
                .files_defining(object, tree)
                .into_iter()
                .next()
                .map(|(file, _)| file)
                .or_else(|| parent.main_file(tree));
        }
        match &self.rendering.recipe {
            Recipe::Kustomization { folder, .. } => tree.kustomization_in(folder),
            Recipe::Manifests(files) => files.first().cloned(),
            Recipe::Release(_) => Some(self.rendering.recipe.folder()?.join("Chart.yaml")),
            Recipe::Unknown { .. } => Some(self.name.clone().into()),
        }
    }

    /// Returns the input files that contain this object or a patch for it, each with the index of that document.
    ///
    /// A kustomization may have added a prefix or a suffix to the object's name. So if no document has the exact
    /// name, a document named `web` also counts for the object `prod-web`.
    pub fn files_defining(&self, object: &Value, tree: &Tree) -> Vec<(PathBuf, usize)> {
        let kind = object["kind"].as_str().unwrap_or_default();
        let (mut exact, mut partial) = (Vec::new(), Vec::new());
        for file in self.inputs.iter().filter(|file| tree.text(file).contains(kind)) {
            for (position, document) in tree.documents(file).iter().enumerate() {
                if document["kind"] != kind || name_of(document).is_empty() {
                    continue;
                }
                if name_of(document) == name_of(object) {
                    exact.push((file.clone(), position));
                } else if name_of(object).contains(name_of(document)) {
                    partial.push((file.clone(), position));
                }
            }
        }
        if exact.is_empty() { partial } else { exact }
    }

    /// Whether any one input file contains all of these texts. This is a quick way to rule a target out without
    /// building it.
    pub fn mentions(&self, texts: &[&str], tree: &Tree) -> bool {
        self.inputs.iter().any(|file| texts.iter().all(|text| tree.text(file).contains(text)))
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn namespace_of(object: &Value) -> Option<&str> {
    object["metadata"]["namespace"].as_str()
}

/// Whether the object has this API group and kind.
pub fn is_of(object: &Value, group: &str, kind: &str) -> bool {
    object["kind"] == kind
        && crate::model::group_of(object["apiVersion"].as_str().unwrap_or_default()) == group
}
