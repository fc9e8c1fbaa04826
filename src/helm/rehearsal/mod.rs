//! Runs the user's own Helm command against a proxy that turns every write into a dry run.
//!
//! Helm's merging has too many details to imitate. The rehearsal's record has every request that Helm will send, in
//! Helm's order and with the API server's answer, and also the release's manifest and hooks. Helm would wait for hooks
//! and for pods that never come, so it rehearses without them, and [`hooks`] and [`pods`] try those out afterwards.

mod dropped_fields;
mod hooks;
mod pods;
mod references;
mod review;
mod rollout;

use std::process::{Command, Output};

use serde_json::Value;

use super::wrapper::release::{self, Release};
use super::wrapper::template::without_banner;
use super::wrapper::{CLUSTER_OPTIONS, DryRun, Helm, HelmCall, Repair, Route, captured};
use crate::cluster::Cluster;
use crate::cluster::dry_run::proxy::{self, Caller, Entrance, Record};
use crate::cluster::dry_run::{Action, DryRunStep};
use crate::problem::{Error, Result};
use crate::run::Settings;

/// These would make Helm wait, undo its work, send nothing, or print what is not needed.
const NOT_REHEARSED: [&str; 9] = [
    "wait",
    "wait-for-jobs",
    "atomic",
    "rollback-on-failure",
    "cleanup-on-fail",
    "recreate-pods",
    "dry-run",
    "hide-secret",
    "output",
];
const ONLY_OF_UPGRADE: [&str; 6] =
    ["install", "history-max", "reset-values", "reuse-values", "reset-then-reuse-values", "server-side"];

/// One Helm command, and where it runs.
pub struct Stage<'s> {
    pub settings: &'s Settings<'s>,
    pub helm: &'s Helm<'s>,
    pub call: &'s HelmCall,
    pub cluster: &'s Cluster,
}

pub enum Outcome {
    Rehearsed(Box<Rehearsal>),
    /// The real Helm would fail in the same way, before it changes the release.
    HelmFailed(Output),
}

pub struct Rehearsal {
    pub release: Release,
    extent: Extent,
    steps: Vec<DryRunStep>,
    /// How many of the steps come before even the hooks.
    preparations: usize,
    /// Helm has failed by itself after it had begun to apply.
    failure: Option<Failure>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    /// The API server has answered each step.
    Answered,
    /// The steps are known, and the user has asked for no dry runs.
    Unanswered,
    /// Only the manifest is known, for this reason.
    Rendered(&'static str),
}

struct Failure {
    message: String,
    /// The objects that it was probably about, as they are in the cluster.
    suspects: Vec<Value>,
}

impl Rehearsal {
    fn only_rendered(release: Release, reason: &'static str) -> Outcome {
        let extent = Extent::Rendered(reason);
        Outcome::Rehearsed(Self { release, extent, steps: Vec::new(), preparations: 0, failure: None }.into())
    }

    pub fn has_answers(&self) -> bool {
        self.extent == Extent::Answered
    }

    pub fn shows_deletions(&self) -> bool {
        !matches!(self.extent, Extent::Rendered(_))
    }
}

impl Stage<'_> {
    /// `--dry-run=server`, typed by someone who wants the findings. A plugin or an `--output` wants Helm's answer.
    pub fn is_preflight(&self) -> bool {
        self.call.dry_run() == Some(DryRun::Server)
            && self.call.value("output").is_none()
            && self.settings.system.variable("HELM_PLUGIN_NAME").is_none()
    }

    pub fn rehearse(&self, repair: Option<&Repair>) -> Result<Outcome> {
        let is_rollback = self.call.route() == Route::Rollback;
        // Any other driver writes the revision where the proxy cannot stop it, or does not show it.
        let driver = self.settings.system.variable("HELM_DRIVER").unwrap_or_default();
        if !["", "secret", "secrets", "configmap", "configmaps"].contains(&driver.as_str()) {
            let release = if is_rollback {
                release::rollback_target(self.call)?
            } else {
                release::rendered(self.call)?
            };
            return Ok(Rehearsal::only_rendered(
                release,
                "with this `HELM_DRIVER`, Helm would store a real revision",
            ));
        }

        let sends_dry_runs = !self.settings.options.no_dry_run && self.call.dry_run() != Some(DryRun::Client);
        let mut call = release::without_the_guard(self.call)
            .without(&NOT_REHEARSED)
            .without(&CLUSTER_OPTIONS)
            .with("no-hooks", "true");
        if !is_rollback && !self.is_preflight() {
            // This validation takes long, and the real run still does it before it applies anything.
            call = call.with("disable-openapi-validation", "true");
        }
        let (output, record) = self.through_the_proxy(&call, repair, sends_dry_runs)?;
        let Some(revision) = &record.revision else {
            return self.without_a_revision(output, &record);
        };
        let release = Release::stored_by(revision)
            .ok_or_else(|| Error::new("the revision that Helm would store cannot be read"))?;
        let failure = (!output.status.success()).then(|| {
            let said = String::from_utf8_lossy(&output.stderr);
            let message = said.rsplit_once("Error: ").map_or(&*said, |(_, last)| last).trim().to_owned();
            Failure { message, suspects: record.unfinished().cloned().collect() }
        });
        let extent = if sends_dry_runs { Extent::Answered } else { Extent::Unanswered };
        Ok(Outcome::Rehearsed(
            Rehearsal { release, extent, preparations: record.preparations, steps: record.steps, failure }
                .into(),
        ))
    }

    fn through_the_proxy(
        &self,
        call: &HelmCall,
        repair: Option<&Repair>,
        sends_dry_runs: bool,
    ) -> Result<(Output, Record)> {
        let helm = |proxy: &Entrance| {
            // Each of the three would do. Together they leave no way past the proxy, even for a script that adds one.
            let call = call
                .clone()
                .with("kubeconfig", &proxy.kubeconfig.to_string_lossy())
                .with("kube-context", proxy::CONTEXT)
                .with("kube-apiserver", &proxy.url);
            let mut helm = self.helm.command(&call, repair)?;
            point_at(proxy, &mut helm);
            Ok(helm)
        };
        let (output, record) =
            proxy::serve(self.cluster, Caller::Helm { sends_dry_runs }, self.helm.folder(), helm, captured)?;
        Ok((output?, record))
    }

    /// Helm has failed before it stored a revision. After CRDs from `crds/` that may be only because a dry run has not
    /// created them, so such a first install is planned from `helm template`.
    fn without_a_revision(&self, output: Output, record: &Record) -> Result<Outcome> {
        if output.status.success() {
            return Err(Error::new(
                "Helm has succeeded without storing a revision, so it cannot be told what it will apply",
            ));
        }
        let is_a_new_crd =
            |step: &&DryRunStep| step.id.kind == "CustomResourceDefinition" && step.action == Action::Create;
        let mut template = release::without_the_guard(self.call)
            .without(&NOT_REHEARSED)
            .without(&ONLY_OF_UPGRADE)
            .with_command("template");
        let crds: Vec<_> = record.steps.iter().filter(is_a_new_crd).map(|step| &step.after["spec"]).collect();
        if crds.is_empty() {
            return Ok(Outcome::HelmFailed(output));
        }
        for crd in crds {
            for version in crd["versions"].as_array().into_iter().flatten() {
                let [group, version, kind] = [&crd["group"], &version["name"], &crd["names"]["kind"]]
                    .map(|text| text.as_str().unwrap_or_default());
                template =
                    template.with("api-versions", &format!("{group}/{version},{group}/{version}/{kind}"));
            }
        }
        // If that fails too, nothing is known, and the real Helm says whether the chart is at fault.
        let rendered = captured(self.helm.command(&template, None)?)?;
        let manifest = without_banner(&String::from_utf8_lossy(&rendered.stdout)).1.to_owned();
        let release = Release::of_manifest(self.call.operands().get(1).unwrap_or(&""), manifest);
        Ok(Rehearsal::only_rendered(
            release,
            "the chart's templates need the CRDs that it has yet to install",
        ))
    }
}

/// A post-renderer or a getter plugin inherits this environment, so it too can only rehearse.
fn point_at(proxy: &Entrance, helm: &mut Command) {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("HELM_KUBE")) {
        helm.env_remove(name);
    }
    helm.env("KUBECONFIG", &proxy.kubeconfig).env("KUBECACHEDIR", &proxy.cache);
}
