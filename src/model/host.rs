//! Describes the *host*: the program that applies the manifests, as far as it is known.
//!
//! kubectl, kustomize, Helm, Argo CD and Flux behave differently in a few ways. For example, Argo CD recreates a
//! Deployment that is annotated `Force=true`, so its selector needs no pin. Helm ignores that annotation, so under
//! Helm the same Deployment does need a pin.
//!
//! A check should ask about the behaviour that it depends on, and not for the host's name, so that it works under
//! every host.

use super::Object;

const HELM_HOOK: &str = "helm.sh/hook";
const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";

/// What is known about the program that applies the manifests, and about this run of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Host {
    pub program: Program,
    /// Whether the config says that the host deletes and recreates any object that it cannot update.
    pub recreates: bool,
    /// Whether this run only previews the manifests, and applies nothing. Helm then renders without `lookup`, so
    /// the values may differ from those of the real upgrade.
    pub is_preview: bool,
    /// Whether hooks cannot be edited. Helm 3 does not pass them through a post-renderer.
    pub hides_hooks: bool,
    /// Whether selector-guard can read what the host applied last time, and so knows exactly what the host will
    /// delete.
    pub shows_its_last_release: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Program {
    /// The output goes down a pipe or into a file. kubectl, Argo CD or Flux may be the one to apply it.
    #[default]
    Unknown,
    /// Helm applies the manifests, whether it is run directly or by a Flux HelmRelease.
    Helm,
    /// selector-guard runs as an admission webhook.
    ApiServer,
}

impl Host {
    pub fn run_by(self, program: Program) -> Self {
        Self { program, ..self }
    }

    /// Whether selector-guard sees every object that is applied. A webhook only sees one object at a time.
    pub fn shows_the_whole_render(self) -> bool {
        self.program != Program::ApiServer
    }

    /// Whether Helm is the host. Helm hides a post-renderer's messages. It also stops by itself if the chart does
    /// not render, whereas a failed command in a pipe just leaves the input empty.
    pub fn is_helm(self) -> bool {
        self.program == Program::Helm
    }

    fn may_be_argo_or_flux(self) -> bool {
        self.program != Program::Helm
    }

    /// Whether the object is a hook, which is created afresh on each run. Argo CD also runs Helm's hooks, but Helm
    /// does not run Argo CD's.
    pub fn is_hook(self, object: &Object) -> bool {
        object.annotation(HELM_HOOK).is_some()
            || (self.may_be_argo_or_flux() && object.annotation(ARGO_HOOK).is_some())
    }

    /// Whether the object is a hook that runs before an upgrade applies anything else.
    pub fn runs_first(self, object: &Object) -> bool {
        lists(object.annotation(HELM_HOOK), "pre-upgrade")
            || (self.may_be_argo_or_flux() && lists(object.annotation(ARGO_HOOK), "PreSync"))
    }

    /// Whether the host updates the existing object, so that its immutable fields matter. Otherwise the host either
    /// recreates the object, or leaves it alone once it exists. Flux's annotations are described at
    /// <https://github.com/fluxcd/kustomize-controller/blob/v1.6.0/docs/spec/v1/kustomizations.md>
    pub fn updates_in_place(self, object: &Object) -> bool {
        let is_marked_otherwise = lists(object.annotation(ARGO_OPTIONS), "Force=true")
            || flux_says(object, "kustomize.toolkit.fluxcd.io/force", "enabled")
            || flux_says(object, "kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent")
            || flux_says(object, "kustomize.toolkit.fluxcd.io/ssa", "Ignore");
        !(self.recreates || self.is_hook(object) || (self.may_be_argo_or_flux() && is_marked_otherwise))
    }

    /// Whether the object is marked to stay in the cluster when the manifests no longer have it.
    pub fn keeps(self, object: &Object) -> bool {
        let is_kept_by_argo_or_flux = lists(object.annotation(ARGO_OPTIONS), "Prune=false")
            || flux_says(object, "kustomize.toolkit.fluxcd.io/prune", "disabled");
        object.annotation("helm.sh/resource-policy") == Some("keep")
            || (self.may_be_argo_or_flux() && is_kept_by_argo_or_flux)
    }
}

/// Whether a comma-separated annotation value, such as `pre-install, pre-upgrade`, has this item.
fn lists(annotation: Option<&str>, item: &str) -> bool {
    annotation.is_some_and(|list| list.split(',').any(|given| given.trim() == item))
}

/// Whether the object has this Flux setting. Flux accepts each setting as an annotation or as a label.
fn flux_says(object: &Object, key: &str, value: &str) -> bool {
    object.annotation(key).into_iter().chain(object.label(key)).any(|given| given.eq_ignore_ascii_case(value))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::testing::object;

    #[test]
    fn helm_obeys_neither_argo_cd_nor_flux() {
        let (unknown, helm) = (Host::default(), Host::default().run_by(Program::Helm));
        let annotated = |key: &str, value: &str| {
            object(
                json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"annotations": {key: value}}}),
            )
        };
        for marked in [
            annotated(ARGO_OPTIONS, "Replace=true, Force=true"),
            annotated(ARGO_HOOK, "PreSync"),
            annotated("kustomize.toolkit.fluxcd.io/force", "Enabled"),
        ] {
            assert!(!unknown.updates_in_place(&marked) && helm.updates_in_place(&marked));
        }
        let not_pruned = annotated(ARGO_OPTIONS, "Prune=false");
        assert!(unknown.keeps(&not_pruned) && !helm.keeps(&not_pruned));
        assert!(!helm.updates_in_place(&annotated(HELM_HOOK, "pre-upgrade")));
    }
}
