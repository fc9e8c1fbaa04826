//! Finds an object that a Flux object refers to, such as a HelmRelease's HelmRepository or the ConfigMap with its
//! values. The two objects are often built from different folders, so the search covers other targets too.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::target::{DeployTarget, Recipe, name_of, namespace_of};
use super::tree::Tree;
use super::workspace::{Side, Workspace};
use crate::render::items;

/// One Flux or Argo CD object, with what is needed to find the objects and files that it refers to.
#[derive(Clone, Copy)]
pub struct Lookup<'l> {
    pub workspace: &'l Workspace<'l>,
    pub side: Side,
    /// The targets in which to look for a referenced object.
    pub targets: &'l [Arc<DeployTarget>],
    /// The object whose references are looked up, such as a HelmRelease.
    pub object: &'l Value,
    /// The target whose build contains `object`.
    pub holder: &'l Arc<DeployTarget>,
}

impl<'l> Lookup<'l> {
    pub fn tree(&self) -> &'l Tree {
        self.workspace.tree(self.side)
    }

    /// Finds the object that a reference such as `sourceRef` names by `kind` and `name`. If the reference has no
    /// `namespace`, that of the referring object is used.
    ///
    /// It looks first in the referring object's own target, then in the targets under the same root, and then in the
    /// rest.
    pub fn find(&self, reference: &Value) -> Option<&'l Value> {
        let (kind, name) = (reference["kind"].as_str()?, reference["name"].as_str()?);
        let namespace = reference["namespace"].as_str().or(namespace_of(self.object));
        let in_target = |target: &'l Arc<DeployTarget>| {
            self.workspace
                .host_objects(self.side, target)
                .iter()
                .find(|object| is_named(object, kind, name, namespace))
        };
        if let Some(found) = in_target(self.holder) {
            return Some(found);
        }
        let (same_root, others): (Vec<_>, Vec<_>) = self
            .targets
            .iter()
            .filter(|target| self.may_define(target, kind, name))
            .partition(|target| target.root_name() == self.holder.root_name());
        if let Some(found) = same_root.into_iter().find_map(in_target) {
            return Some(found);
        }
        // The repository does not say which roots are deployed to the same cluster. So the object is taken from the
        // root whose folder is nearest. If two roots are equally near and their objects differ, neither is used.
        let mut found: Vec<_> = others
            .into_iter()
            .filter(|target| !matches!(kind, "ConfigMap" | "Secret") || !self.is_another_environment(target))
            .filter_map(|target| {
                Some((shared_folders(target.root_name(), self.holder.root_name()), in_target(target)?))
            })
            .collect();
        let nearest = found.iter().map(|(nearness, _)| *nearness).max()?;
        found.retain(|(nearness, _)| *nearness == nearest);
        let (_, first) = found[0];
        let agrees =
            |other: &Value| ["spec", "data", "stringData"].iter().all(|field| other[field] == first[field]);
        found.iter().all(|(_, other)| agrees(other)).then_some(first)
    }

    /// Whether `target` belongs to another environment than the referring object. That is assumed if the root of
    /// `target` deploys its own copy of the referring object.
    ///
    /// For example, `overlays/staging` and `overlays/prod` both deploy a HelmRelease with an optional ConfigMap of
    /// values, and only prod has that ConfigMap. Staging must not be rendered with prod's values.
    fn is_another_environment(&self, target: &DeployTarget) -> bool {
        let kind = self.object["kind"].as_str().unwrap_or_default();
        let mut under_its_root = self.targets.iter().filter(|other| other.root_name() == target.root_name());
        under_its_root.any(|other| self.may_define(other, kind, name_of(self.object)))
    }

    /// Whether the target's files contain the object, or a kustomize generator for it. Only such a target is worth
    /// building to find the object. Charts are not searched.
    fn may_define(&self, target: &DeployTarget, kind: &str, name: &str) -> bool {
        let generator = if kind == "Secret" { "secretGenerator" } else { "configMapGenerator" };
        let defines = |document: &Value| {
            is_named(document, kind, name, None)
                || items(&document[generator]).any(|item| item["name"] == name)
        };
        let has_it = |file: &Path| {
            let text = self.tree().text(file);
            text.contains(name)
                && (text.contains(kind) || text.contains(generator))
                && self.tree().documents(file).iter().any(defines)
        };
        !matches!(target.rendering.recipe, Recipe::Release(_))
            && target.inputs.iter().any(|file| has_it(file))
    }

    /// Whether a Git URL in a Flux or Argo CD object refers to this repository. Only the repository's name is
    /// compared, because a fork or a mirror has another owner or server. Returns `None` if the clone has no remote to
    /// compare with.
    pub fn is_this_repository(&self, url: &str) -> Option<bool> {
        let remotes = &self.workspace.remote_urls;
        if remotes.is_empty() {
            return None;
        }
        Some(remotes.iter().any(|remote| repository_name(remote) == repository_name(url)))
    }
}

/// Whether the object has this kind, name and namespace. A missing namespace matches any namespace, because kustomize
/// or Flux may set it later.
fn is_named(object: &Value, kind: &str, name: &str, namespace: Option<&str>) -> bool {
    object["kind"] == kind
        && name_of(object) == name
        && namespace_of(object).zip(namespace).is_none_or(|(one, other)| one == other)
}

/// Counts the leading folders that two paths share: 2 for `clusters/prod/apps` and `clusters/prod/sources`.
fn shared_folders(one: &str, other: &str) -> usize {
    one.split('/').zip(other.split('/')).take_while(|(one, other)| one == other).count()
}

/// Returns the last part of a Git URL in lower case: `fleet` for `git@host:team/Fleet.git`.
fn repository_name(url: &str) -> String {
    let path = url.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    path.rsplit(['/', ':']).next().unwrap_or_default().to_lowercase()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_repository_has_one_name_however_it_is_reached() {
        for url in ["git@host:team/Fleet.git", "ssh://git@host/fork/fleet", "https://host/team/fleet.git/"] {
            assert_eq!(super::repository_name(url), "fleet");
        }
    }
}
