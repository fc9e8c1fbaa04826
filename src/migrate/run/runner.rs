//! Takes one step of a migration. Each step reads the cluster before it writes, so it can be interrupted and
//! repeated. The neighbouring files add the remaining steps to [`Runner`].

use std::time::{Duration, Instant};

use serde_json::json;

use super::objects::{LiveObject, children_of};
use super::{Journal, MigrationResult, Stop, objects};
use crate::cluster::Cluster;
use crate::migrate::plan::{
    Deletion, FIELD_MANAGER, MigrationStep, Move, Refusal, has_rolled_out, unavailable_pods,
};
use crate::model::{Labels, Selector, labels};
use crate::run::say;
use crate::system::System;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const TEMPLATE_LABELS: &str = "/spec/template/metadata/labels";
/// The label in which a DaemonSet records the template generation of each pod. It has to be removed from the pods: a
/// new DaemonSet counts from 1 again, and could mistake an old pod for an up-to-date one.
pub(super) const GENERATION_LABEL: &str = "pod-template-generation";

pub struct Runner<'a> {
    pub cluster: &'a Cluster,
    pub journal: &'a mut Journal,
    pub timeout: Duration,
    pub system: &'a dyn System,
    /// Returns true if the user has asked the run to stop, and stopping during this step is safe.
    pub should_stop: &'a dyn Fn() -> bool,
}

impl Runner<'_> {
    /// Takes one step, and retries it after a 409 Conflict until the timeout. If somebody else has deleted the
    /// step's workload, that is recorded in the journal, and the workload's remaining steps are skipped.
    pub fn take(&mut self, step: MigrationStep) -> MigrationResult {
        let workload = step.workload();
        if workload.is_some_and(|index| {
            self.journal.contents.migration.moves[index].deletion == Deletion::BySomebodyElse
        }) {
            return Ok(());
        }
        let start = Instant::now();
        loop {
            match (self.try_to_take(step), workload) {
                (Err(Stop::Conflict(_)), _) if start.elapsed() < self.timeout => {
                    std::thread::sleep(POLL_INTERVAL / 5)
                }
                (Err(Stop::WorkloadGone), Some(index)) => {
                    self.journal.contents.migration.moves[index].deletion = Deletion::BySomebodyElse;
                    self.journal.save_move(index)?;
                    self.print_progress("somebody else has deleted this workload, so it stays deleted");
                    return Ok(());
                }
                (outcome, _) => return outcome,
            }
        }
    }

    /// Prints an indented line of progress under the current step. Write errors are ignored, because a closed
    /// terminal must not stop a step halfway.
    pub(super) fn print_progress(&self, line: &str) {
        let _ = say(self.system, &format!("      {line}"));
    }

    fn try_to_take(&mut self, step: MigrationStep) -> MigrationResult {
        let (moves, switches) =
            (&self.journal.contents.migration.moves, &self.journal.contents.migration.switches);
        match step {
            MigrationStep::Restore(index) => self.switch(
                &switches[index],
                switches[index].restored.as_ref().unwrap_or(&switches[index].before),
            ),
            MigrationStep::AddBridge(index) => self.add_bridge(&moves[index]),
            MigrationStep::Hold(index) => self.switch(&switches[index], &switches[index].meanwhile),
            MigrationStep::LabelPods(index) => self.label_pods(&moves[index]),
            MigrationStep::CreateService(index) => self.create_service(&moves[index]),
            MigrationStep::RetainClaims(index) => self.retain_claims(&moves[index]),
            MigrationStep::Orphan(index) if moves[index].has_rivals => self.hand_over_and_delete(index),
            MigrationStep::Orphan(index) => self.orphan(index),
            MigrationStep::Recreate(index) if moves[index].has_rivals => {
                self.recreate_and_hand_over(&moves[index])
            }
            MigrationStep::Recreate(index) => self.recreate(&moves[index]),
            MigrationStep::ExpandClaims(index) => self.expand_claims(&moves[index]),
            MigrationStep::AwaitRollout(index) => self.await_rollout(&moves[index]),
            MigrationStep::ReplacePods(index) => self.replace_pods(&moves[index]),
            MigrationStep::Release(index) => self.release(&switches[index]),
            MigrationStep::RemoveBridge(index) => self.remove_bridge(&moves[index]),
            MigrationStep::HandBack => self.hand_back(),
        }
    }

    /// Adds the temporary bridge labels to the pod template, and makes sure that every pod has them.
    fn add_bridge(&self, planned: &Move) -> MigrationResult {
        let with_bridge = |labels: Labels| labels.into_iter().chain(planned.bridge.clone()).collect();
        let workload = self.workload(planned)?;
        workload.set(self.cluster, TEMPLATE_LABELS, &json!(with_bridge(template_labels(&workload))))?;
        self.await_rollout(planned)?;
        // A rollout does not replace pods under `OnDelete` or below a partition, so label the pods directly too.
        for pod in self.own_pods(planned, &workload)? {
            pod.set_labels(self.cluster, &with_bridge(pod.labels()))?;
        }
        Ok(())
    }

    /// Adds the new labels to the original workload's running pods, without restarting them.
    fn label_pods(&self, planned: &Move) -> MigrationResult {
        let Some(workload) = self.original(planned)? else { return Ok(()) };
        for pod in self.own_pods(planned, &workload)? {
            pod.set_labels(self.cluster, &planned.relabelled(&pod.labels()))?;
        }
        Ok(())
    }

    /// The workload that the migration began with, if it is still there.
    pub(super) fn original(&self, planned: &Move) -> MigrationResult<Option<LiveObject>> {
        Ok(objects::find(self.cluster, &planned.id)?.filter(|found| found.uid() == planned.uid()))
    }

    /// Waits until the workload's controller has seen the latest change, according to `status.observedGeneration`.
    pub(super) fn await_controller(&self, planned: &Move) -> MigrationResult {
        self.wait(planned, || {
            let body = self.workload(planned)?.body;
            let is_behind =
                body["status"]["observedGeneration"].as_i64() < body["metadata"]["generation"].as_i64();
            Ok(is_behind.then(|| "its controller has not seen the last change".into()))
        })
    }

    /// Waits until the workload's rollout is complete, and it has adopted all its ReplicaSets or
    /// ControllerRevisions.
    fn await_rollout(&self, planned: &Move) -> MigrationResult {
        self.wait(planned, || {
            let workload = self.workload(planned)?;
            let selector = Selector::read(&workload.body["spec"]["selector"]).unwrap_or_default();
            let history = objects::select(
                self.cluster,
                &children_of(planned)[0],
                planned.id.namespace.as_deref(),
                &selector,
            )?;
            let orphan = history.iter().find(|child| child.controller().is_none() && !child.is_terminating());
            Ok(has_rolled_out(&workload.body, unavailable_pods(&planned.original))
                .err()
                .or(orphan.map(|orphan| format!("the workload has not adopted {} yet", orphan.name()))))
        })
    }

    /// Removes the temporary bridge labels from the pod template, the pods and the revision history. A revision
    /// whose template has a bridge label is deleted, so that `kubectl rollout undo` cannot bring the label back.
    fn remove_bridge(&self, planned: &Move) -> MigrationResult {
        self.refuse_while_the_bridge_is_needed(planned)?;
        let without_bridge = |labels: Labels| {
            labels.into_iter().filter(|(key, _)| !planned.bridge.contains_key(key)).collect::<Labels>()
        };
        let workload = self.workload(planned)?;
        workload.set(self.cluster, TEMPLATE_LABELS, &json!(without_bridge(template_labels(&workload))))?;
        self.await_rollout(planned)?;
        for pod in self.own_pods(planned, &workload)? {
            pod.set_labels(self.cluster, &without_bridge(pod.labels()))?;
        }
        for revision in self.own_history(planned, &workload)? {
            let template = [&revision.body["spec"]["template"], &revision.body["data"]["spec"]["template"]]
                .map(|template| &template["metadata"]["labels"]);
            if planned.bridge.keys().any(|key| template.iter().any(|labels| labels.get(key).is_some())) {
                revision.delete(self.cluster)?;
                self.wait(planned, || {
                    Ok(self
                        .own_history(planned, &workload)?
                        .iter()
                        .any(|other| other.uid() == revision.uid())
                        .then(|| format!("{} is still there", revision.name())))
                })?;
            } else {
                revision.set_labels(self.cluster, &without_bridge(revision.labels()))?;
            }
        }
        Ok(())
    }

    /// Restores the `metadata.managedFields` that each edited object had before the migration. Otherwise
    /// selector-guard would own the changed fields, and the next server-side apply, such as Helm 4's, would conflict
    /// with it.
    fn hand_back(&self) -> MigrationResult {
        let migration = &self.journal.contents.migration;
        let workloads = migration.moves.iter().map(|planned| (&planned.id, &planned.managed_fields));
        for (id, managers) in
            workloads.chain(migration.switches.iter().map(|switch| (&switch.id, &switch.managed_fields)))
        {
            let is_ours = |object: &LiveObject| {
                object.body["metadata"]["managedFields"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|entry| entry["manager"] == FIELD_MANAGER)
            };
            if let Some(object) = objects::find(self.cluster, id)?.filter(is_ours) {
                // The API server clears `managedFields` when given `[{}]`. It would ignore an empty list.
                object.set(
                    self.cluster,
                    "/metadata/managedFields",
                    &if managers.is_array() { managers.clone() } else { json!([{}]) },
                )?;
            }
        }
        Ok(())
    }

    /// Reads the workload of this name, whether it is the original or the replacement. Fails if there is none.
    pub(super) fn workload(&self, planned: &Move) -> MigrationResult<LiveObject> {
        objects::find(self.cluster, &planned.id)?.ok_or(Stop::WorkloadGone)
    }

    /// Returns the ReplicaSets or ControllerRevisions that the workload controls.
    pub(super) fn own_history(
        &self,
        planned: &Move,
        workload: &LiveObject,
    ) -> MigrationResult<Vec<LiveObject>> {
        self.controlled_by(planned, workload, 0, &[workload.uid()])
    }

    /// Returns the pods that the workload controls, directly or through its ReplicaSets.
    pub(super) fn own_pods(&self, planned: &Move, workload: &LiveObject) -> MigrationResult<Vec<LiveObject>> {
        let history = self.own_history(planned, workload)?;
        self.controlled_by(
            planned,
            workload,
            1,
            &history.iter().chain([workload]).map(LiveObject::uid).collect::<Vec<_>>(),
        )
    }

    /// Returns the objects that match the workload's selector and whose controller has one of these UIDs. `child` is
    /// an index into [`children_of`]: 0 for the revision history, and 1 for pods.
    fn controlled_by(
        &self,
        planned: &Move,
        workload: &LiveObject,
        child: usize,
        controllers: &[&str],
    ) -> MigrationResult<Vec<LiveObject>> {
        let selector = Selector::read(&workload.body["spec"]["selector"]).unwrap_or_default();
        let mut children = objects::select(
            self.cluster,
            &children_of(planned)[child],
            planned.id.namespace.as_deref(),
            &selector,
        )?;
        children.retain(|child| child.controller().is_some_and(|uid| controllers.contains(&uid)));
        Ok(children)
    }

    /// Polls `outstanding` until it returns `None`. Until then it returns a description of what is being waited for,
    /// which is printed whenever it changes. Fails on the timeout, or if the user asks to stop.
    pub(super) fn wait(
        &self,
        planned: &Move,
        outstanding: impl Fn() -> MigrationResult<Option<String>>,
    ) -> MigrationResult {
        let start = Instant::now();
        let mut last = String::new();
        while let Some(state) = outstanding()? {
            if (self.should_stop)() {
                return Err(Stop::Interrupted);
            }
            if start.elapsed() >= self.timeout {
                let reason = format!(
                    "timed out after {} waiting for {}: {state}",
                    humantime::format_duration(self.timeout),
                    planned.id
                );
                return Err(Refusal { reason, help: "find out what is blocking the workload with `kubectl describe`, then run the same command again" }.into());
            }
            if state != last {
                self.print_progress(&state);
            }
            last = state;
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }
}

fn template_labels(workload: &LiveObject) -> Labels {
    workload.body.pointer(TEMPLATE_LABELS).and_then(|labels| labels::read(labels).ok()).unwrap_or_default()
}
