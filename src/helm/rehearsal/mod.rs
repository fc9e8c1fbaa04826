//! Rehearses the user's Helm command: runs it against a proxy that turns every write into a dry run.
//!
//! The way in which Helm computes its patches has too many details to imitate, so the real Helm is used. The proxy
//! records every write that Helm will send, in Helm's order and with the API server's answer. It also records the
//! release's manifest and hooks.
//!
//! A dry run starts no pods, so Helm would wait in vain for hooks and rollouts. The rehearsal therefore runs with
//! `--no-hooks` and without `--wait`, and [`hooks`] and [`pods`] send dry runs for hooks and pods afterwards.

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
use crate::cluster::dry_run::proxy::{self, Caller, ProxyAccess, Recording};
use crate::cluster::dry_run::{Action, DryRunStep};
use crate::problem::{Error, Result};
use crate::run::Settings;

/// The options that are removed for a rehearsal. They would make Helm wait, undo its work, send no requests, or
/// change its output.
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
/// The options that are removed when an install or upgrade is turned into `helm template`.
const ONLY_OF_UPGRADE: [&str; 6] =
    ["install", "history-max", "reset-values", "reuse-values", "reset-then-reuse-values", "server-side"];

/// Rehearses one Helm command against one cluster.
pub struct Rehearser<'s> {
    pub settings: &'s Settings<'s>,
    pub helm: &'s Helm<'s>,
    pub call: &'s HelmCall,
    pub cluster: &'s Cluster,
}

pub enum Outcome {
    Rehearsed(Box<Rehearsal>),
    /// Helm failed before it began to change the release, as for an error in a template. A real run would fail in
    /// the same way.
    HelmFailed(Output),
}

/// What a rehearsal has found out.
pub struct Rehearsal {
    pub release: Release,
    extent: Extent,
    /// The writes that Helm sent, in order. Hooks are not among them.
    steps: Vec<DryRunStep>,
    /// How many of the first steps come before the pre-install or pre-upgrade hooks. Those steps create the CRDs in
    /// `crds/` and the namespace.
    preparations: usize,
    /// Set if Helm exited with an error after it had begun to apply the release.
    failure: Option<Failure>,
}

/// How much of the Helm command could be rehearsed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    /// The API server has answered each step.
    Answered,
    /// The steps are known, but were not sent to the API server, because of `--no-dry-run` or `--dry-run=client`.
    Unanswered,
    /// Only the manifest is known. The text tells the user why.
    Rendered(&'static str),
}

/// The error with which Helm exited partway through the release.
struct Failure {
    message: String,
    /// The objects that probably caused the error, as they are in the cluster.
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

    /// Whether the rehearsal shows which objects Helm will delete.
    pub fn shows_deletions(&self) -> bool {
        !matches!(self.extent, Extent::Rendered(_))
    }
}

impl Rehearser<'_> {
    /// Whether the user passed `--dry-run=server` only to see the findings, so that Helm need not run after the
    /// rehearsal. With `--output`, or when a plugin is the caller, Helm's own output is wanted too.
    pub fn is_preflight(&self) -> bool {
        self.call.dry_run() == Some(DryRun::Server)
            && self.call.value("output").is_none()
            && self.settings.system.variable("HELM_PLUGIN_NAME").is_none()
    }

    /// Runs the Helm command through the proxy, with `repair` applied to the render if there is one.
    pub fn rehearse(&self, repair: Option<&Repair>) -> Result<Outcome> {
        let is_rollback = self.call.route() == Route::Rollback;
        // Only the Secret and ConfigMap drivers store a revision through the API server. With `sql`, Helm would
        // store a real revision that the proxy cannot stop. With `memory`, the proxy would never see the revision.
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
            // OpenAPI validation is slow, and the real run still validates before it applies anything.
            call = call.with("disable-openapi-validation", "true");
        }
        let (output, record) = self.through_the_proxy(&call, repair, sends_dry_runs)?;
        let Some(revision) = &record.revision else {
            return self.without_a_revision(output, &record);
        };
        let release = Release::stored_by(revision).ok_or_else(|| {
            Error::new("cannot decode the release revision that Helm tried to store during the rehearsal")
        })?;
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
    ) -> Result<(Output, Recording)> {
        let helm = |proxy: &ProxyAccess| {
            // Any one of these three options should send Helm to the proxy. All three are set so that Helm cannot
            // reach the real cluster, even if `helm` is a script that adds a cluster option of its own.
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

    /// Handles a rehearsal in which Helm exited before it stored a revision.
    ///
    /// Usually the real run would fail too. The exception is a chart that installs CRDs from `crds/`: a dry run
    /// does not create them, so Helm may have failed only because their kinds are unknown. The manifest for such a
    /// first install comes from `helm template` instead.
    fn without_a_revision(&self, output: Output, record: &Recording) -> Result<Outcome> {
        if output.status.success() {
            return Err(Error::new(
                "Helm finished the rehearsal without storing a revision, so selector-guard cannot tell what Helm will apply",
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
        // If `helm template` fails too, the manifest is empty, and the real Helm run reports any error in the
        // chart.
        let rendered = captured(self.helm.command(&template, None)?)?;
        let manifest = without_banner(&String::from_utf8_lossy(&rendered.stdout)).1.to_owned();
        let release = Release::of_manifest(self.call.operands().get(1).unwrap_or(&""), manifest);
        Ok(Rehearsal::only_rendered(
            release,
            "the chart's templates need CRDs from its `crds/` folder, which are not installed yet",
        ))
    }
}

/// Points Helm's environment at the proxy. A post-renderer or a getter plugin inherits the environment, so its
/// writes become dry runs too.
fn point_at(proxy: &ProxyAccess, helm: &mut Command) {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("HELM_KUBE")) {
        helm.env_remove(name);
    }
    helm.env("KUBECONFIG", &proxy.kubeconfig).env("KUBECACHEDIR", &proxy.cache);
}
