//! One thing that a repository deploys, such as an overlay or a HelmRelease, and how its host renders it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::flux::Variables;
use super::tree::{Files, Tree, folder_of};
use crate::model::short_hash;
use crate::render::{Chart, MissingInput, Release};

pub struct Target {
    /// Such as `overlays/east` or `HelmRelease shop/web`.
    pub name: String,
    pub rendering: Rendering,
    pub inputs: Files,
    /// `None` for a root, which is a kustomization, a chart or a file that nothing else in the repository deploys.
    pub declaration: Option<Declaration>,
    /// The file is only a guess at what is deployed, so what is wrong with it is no more than a warning.
    pub is_a_guess: bool,
    /// The Flux and Argo CD objects, the ConfigMaps and the Secrets in its render, once that has been asked for.
    pub host_objects: OnceLock<Vec<Value>>,
}

/// The Flux or Argo CD object that deploys a target.
pub struct Declaration {
    pub object: Value,
    /// The target in whose render that object is.
    pub parent: Arc<Target>,
}

/// If this is equal on both sides, and no input file has changed, then the pull request does not reach the target.
#[derive(Clone, PartialEq)]
pub struct Rendering {
    pub recipe: Recipe,
    /// The namespace of the objects that name none.
    pub namespace: Option<String>,
    /// The cluster that it is applied to, if the host names one.
    pub cluster: Option<String>,
    /// The branch, tag or commit of this repository that the host follows.
    pub revision: Value,
    /// The host deletes and creates again whatever it cannot update.
    pub recreates: bool,
    pub variables: Variables,
    pub unread: Vec<MissingInput>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Recipe {
    /// `edits` has the fields that the host adds to the kustomization, such as `namespace` or `patches`.
    Kustomization {
        folder: PathBuf,
        edits: Value,
    },
    Manifests(Vec<PathBuf>),
    Release(Release),
    /// It cannot be rendered here. The digest tells whether the pull request has changed it.
    Unknown {
        reason: String,
        digest: String,
    },
}

impl Recipe {
    pub fn kustomization(folder: &Path) -> Self {
        Self::Kustomization { folder: folder.to_owned(), edits: json!({}) }
    }

    pub fn unknown(reason: impl Into<String>, contents: &Value) -> Self {
        Self::Unknown { reason: reason.into(), digest: short_hash(contents, 16) }
    }

    /// The folder in this repository that it is rendered from.
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::Kustomization { folder, .. }
            | Self::Release(Release { chart: Chart::Folder(folder), .. }) => Some(folder),
            Self::Manifests(files) => {
                files.iter().map(|file| folder_of(file)).min_by_key(|folder| folder.iter().count())
            }
            Self::Release(_) | Self::Unknown { .. } => None,
        }
    }
}

impl From<Recipe> for Rendering {
    fn from(recipe: Recipe) -> Self {
        let (namespace, cluster, revision, variables, unread) = Default::default();
        Self { recipe, namespace, cluster, revision, recreates: false, variables, unread }
    }
}

impl Target {
    pub fn root(name: String, rendering: Rendering, tree: &Tree) -> Self {
        let inputs = tree.inputs_of(&rendering.recipe);
        Self { name, rendering, inputs, declaration: None, is_a_guess: false, host_objects: OnceLock::new() }
    }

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

    /// In a Flux repository the root is a cluster's folder, such as `clusters/production`.
    pub fn root_name(&self) -> &str {
        &self.ancestry().last().unwrap_or(self).name
    }

    /// Such as `HelmRelease shop/web in clusters/production`.
    pub fn full_name(&self) -> String {
        match self.declaration {
            Some(_) => format!("{} in {}", self.name, self.root_name()),
            None => self.name.clone(),
        }
    }

    pub fn is_a_helm_release(&self) -> bool {
        self.declaration.as_ref().is_some_and(|declaration| declaration.object["kind"] == "HelmRelease")
    }

    /// The file to point at when no changed line explains a finding.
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

    /// The input files that have this object or a patch for it, each with the position of that document. A
    /// kustomization may have added a prefix to the name, so a part of the name counts if nothing has all of it.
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

    /// Whether one of its input files has all of these texts. That is much quicker to find out than a build.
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

pub fn is_of(object: &Value, group: &str, kind: &str) -> bool {
    object["kind"] == kind
        && crate::model::group_of(object["apiVersion"].as_str().unwrap_or_default()) == group
}
