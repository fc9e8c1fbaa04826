//! Sets up the guard to treat a change to one target as an upgrade. What the base commit deploys is taken to be
//! running, and what the working tree deploys is applied over it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::discovery::declares_others;
use super::flux::Placeholders;
use super::target::DeployTarget;
use super::tree::is_yaml;
use super::workspace::{Rendered, Side, Workspace};
use crate::baseline::Snapshot;
use crate::finding::Finding;
use crate::guard::Guard;
use crate::input::{Config, Render, Stream};
use crate::model::{Host, Id, Program};
use crate::problem::Result;
use crate::render::MissingInput;
use crate::yaml::Source;

/// The two sides of the repository, with the config and the command-line options that apply to every target.
#[derive(Clone, Copy)]
pub struct UpgradeContext<'j> {
    pub workspace: &'j Workspace<'j>,
    pub config: &'j Config,
    pub namespace: Option<&'j str>,
    pub strip: &'j [String],
}

/// The manifests that one side of a target would apply to the cluster.
#[derive(Default)]
pub struct AppliedManifests {
    pub streams: Vec<Stream>,
    /// The findings of the selector-guard entry in the target's kustomization, if it has one.
    pub entry_findings: Vec<Finding>,
    pub unread: Vec<MissingInput>,
    pub placeholders: Placeholders,
}

impl UpgradeContext<'_> {
    /// Renders one side of a target, and runs the selector-guard entries of its kustomization over the result. An
    /// entry with `spec.live` gets `running` as its baseline, in place of the cluster.
    pub fn applied(
        &self,
        side: Side,
        target: &DeployTarget,
        running: Option<&Snapshot>,
    ) -> Result<AppliedManifests> {
        let Rendered { mut streams, entries, unread, placeholders } = self.workspace.render(side, target)?;
        let mut entry_findings = Vec::new();
        for entry in entries {
            let filtered = entry.filter(&streams[0], running).map_err(|mut error| {
                error.message = self.workspace.tree(side).without_root(&error.to_string());
                error.at(None)
            })?;
            if let Some(output) = filtered.output {
                let source = Source::from_text(&streams[0].source.name, output.text())?;
                streams[0] = Stream::read(source, self.workspace.kinds)?;
            }
            entry_findings.extend(filtered.findings);
        }
        Ok(AppliedManifests { streams, entry_findings, unread, placeholders })
    }

    /// Returns the baseline to check `now` against. It is made from `applied`, the manifests of `then` in the base
    /// commit.
    pub fn running(
        &self,
        then: &DeployTarget,
        applied: &AppliedManifests,
        now: &DeployTarget,
    ) -> Result<Snapshot> {
        let name = format!("{}{}", self.workspace.base.prefix, then.name);
        let mut running = Snapshot::of_files(&name, &applied.streams, self.workspace.kinds)?;
        // If the target's namespace has changed, its objects without a namespace of their own are created anew in the
        // new namespace, so they have no running version.
        if then
            .rendering
            .namespace
            .as_ref()
            .zip(now.rendering.namespace.as_ref())
            .is_some_and(|(one, other)| one != other)
        {
            remove_from_baseline(&mut running, |id| id.namespace.is_none());
        }
        // The guard normally reports a changed HelmRelease or Application as `not-compared`, because its chart is not
        // in the render. Here those objects are compared as targets of their own, so they are removed from the
        // baseline to avoid that finding.
        let is_a_target = |kind: &str| match kind {
            "HelmRelease" | "OCIRepository" => !now.is_a_remote_chart(),
            "Application" => declares_others(now, &self.workspace.head),
            _ => false,
        };
        running.related.retain(|object| !is_a_target(&object.id.kind));
        Ok(running)
    }

    /// Returns a guard for the target, with `running` as its baseline.
    pub fn guard(&self, target: &DeployTarget, running: Snapshot) -> Result<Guard> {
        let mut guard = Guard::of_config(self.config.clone())?;
        guard.namespace = target.rendering.namespace.clone().or(self.namespace.map(String::from));
        guard.strippable.add_globs(self.strip);
        guard.files.push(running);
        guard.files_are_own_past = true;
        Ok(guard)
    }

    /// Parses the manifests into a [`Render`] that knows how they are applied: whether by Helm, and whether objects
    /// are recreated when an immutable field changes.
    pub fn render_of<'a>(
        &'a self,
        target: &DeployTarget,
        applied: &'a AppliedManifests,
    ) -> Result<Render<'a>> {
        let program = if target.is_a_helm_release() { Program::Helm } else { Program::Unknown };
        let recreates = self.config.host().recreates || target.rendering.recreates;
        Render::of(
            &applied.streams,
            self.workspace.kinds,
            Host { recreates, ..self.config.host().run_by(program) },
        )
    }

    /// Returns the objects whose change the branch approves by updating a lock file, each with the path of that file.
    ///
    /// An object is approved if the lock in the base commit would refuse it, and the lock in the working tree would
    /// not. The reviewer of the pull request then sees the change in the lock's diff.
    pub fn approved(&self, target: &DeployTarget, render: &Render) -> Vec<(Id, PathBuf)> {
        let workspace = self.workspace;
        let folder = target.rendering.recipe.folder();
        let beside = folder.into_iter().flat_map(|folder| {
            workspace
                .head
                .files_under(folder)
                .filter(move |file| file.parent() == Some(folder) && is_yaml(file))
        });
        let files: BTreeSet<_> = target.inputs.iter().chain(beside).collect();
        let mut approved = Vec::new();
        for file in files.into_iter().filter(|file| workspace.is_changed(file)) {
            let verdict_of = |side: Side| {
                let text = workspace.tree(side).text(file);
                if !text.contains("SelectorLock") {
                    return None;
                }
                let stream =
                    Stream::read(Source::from_text("the lock", &*text).ok()?, workspace.kinds).ok()?;
                let lock = Snapshot::of_files("the lock", &[stream], workspace.kinds).ok()?;
                let mut plan = self.guard(target, lock).ok()?.plan_check(render).ok()?;
                let refusals =
                    plan.take_problems().into_iter().filter(|problem| problem.risk.is_sure_refusal());
                let refused: BTreeSet<_> =
                    refusals.filter_map(|problem| problem.object_id().cloned()).collect();
                let compared: BTreeSet<_> =
                    plan.compared.iter().map(|position| &render.objects[*position].id).collect();
                Some((refused, compared))
            };
            let (Some((refused_then, compared_then)), Some((refused_now, compared_now))) =
                (verdict_of(Side::Base), verdict_of(Side::Head))
            else {
                continue;
            };
            // Removing a workload from the lock does not approve its new selector.
            let is_still_locked = |id: &&Id| compared_now.contains(id) || !compared_then.contains(id);
            approved.extend(
                refused_then
                    .difference(&refused_now)
                    .filter(is_still_locked)
                    .map(|id| (id.clone(), file.clone())),
            );
        }
        approved
    }
}

/// Takes objects out of a baseline, so that they count as new.
pub fn remove_from_baseline(running: &mut Snapshot, is_forgotten: impl Fn(&Id) -> bool) {
    running.entries.retain(|(id, _)| !is_forgotten(id));
    running.immutable.retain(|object| !is_forgotten(&object.id));
}
