//! Finds an object that a Flux object refers to, such as a HelmRelease's HelmRepository or the ConfigMap with its
//! values. That object is often built from another folder than the one that refers to it.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::target::{Recipe, Target, name_of, namespace_of};
use super::tree::Tree;
use super::workspace::{Side, Workspace};
use crate::render::items;

#[derive(Clone, Copy)]
pub struct Lookup<'l> {
    pub workspace: &'l Workspace<'l>,
    pub side: Side,
    /// Where to look.
    pub targets: &'l [Arc<Target>],
    /// The object that refers to others, and the target that has it.
    pub object: &'l Value,
    pub holder: &'l Arc<Target>,
}

impl<'l> Lookup<'l> {
    pub fn tree(&self) -> &'l Tree {
        self.workspace.tree(self.side)
    }

    /// `reference` has a `kind` and a `name`. Without a `namespace`, it means that of the object that refers.
    pub fn find(&self, reference: &Value) -> Option<&'l Value> {
        let (kind, name) = (reference["kind"].as_str()?, reference["name"].as_str()?);
        let namespace = reference["namespace"].as_str().or(namespace_of(self.object));
        let in_target = |target: &'l Arc<Target>| {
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
        // Nothing says which roots share a cluster. The nearest folder is taken, unless two are equally near
        // and disagree.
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

    /// `overlays/prod` may have a ConfigMap that is optional, and absent, in `overlays/staging`. What shows that
    /// the two are different clusters is that each of them deploys the object that refers to it.
    fn is_another_environment(&self, target: &Target) -> bool {
        let kind = self.object["kind"].as_str().unwrap_or_default();
        let under_its_root = self.targets.iter().filter(|other| other.root_name() == target.root_name());
        under_its_root.into_iter().any(|other| self.may_define(other, kind, name_of(self.object)))
    }

    /// Whether the target's files have the object, or a generator for it. Only then is it worth a build.
    fn may_define(&self, target: &Target, kind: &str, name: &str) -> bool {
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

    /// Whether a host's Git address is this repository. A fork or a mirror has the same name under another owner.
    /// `None` if that cannot be told, because the clone has no remote.
    pub fn is_this_repository(&self, url: &str) -> Option<bool> {
        let remotes = &self.workspace.remote_urls;
        (!remotes.is_empty())
            .then(|| remotes.iter().any(|remote| repository_name(remote) == repository_name(url)))
    }
}

/// An object that has no namespace yet may get any.
fn is_named(object: &Value, kind: &str, name: &str, namespace: Option<&str>) -> bool {
    object["kind"] == kind
        && name_of(object) == name
        && namespace_of(object).zip(namespace).is_none_or(|(one, other)| one == other)
}

/// 2 for `clusters/prod/apps` and `clusters/prod/sources`.
fn shared_folders(one: &str, other: &str) -> usize {
    one.split('/').zip(other.split('/')).take_while(|(one, other)| one == other).count()
}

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
