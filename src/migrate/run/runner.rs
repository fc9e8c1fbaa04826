//! Takes one step of a migration. Each step looks before it writes, so it can be cut off and repeated.

use std::time::{Duration, Instant};

use serde_json::json;

use super::objects::{Located, children_of};
use super::{Journal, Progress, Stop, objects};
use crate::cluster::Cluster;
use crate::migrate::plan::{
    Deletion, FIELD_MANAGER, MigrationStep, Move, Refusal, has_rolled_out, unavailable_pods,
};
use crate::model::{Labels, Selector, labels};
use crate::run::say;
use crate::system::System;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const TEMPLATE_LABELS: &str = "/spec/template/metadata/labels";
/// Left on a pod, it makes a new DaemonSet, which counts from 1 again, take the pod for up to date.
pub(super) const GENERATION_LABEL: &str = "pod-template-generation";

pub struct Runner<'a> {
    pub cluster: &'a Cluster,
    pub journal: &'a mut Journal,
    pub timeout: Duration,
    pub system: &'a dyn System,
    /// The user has asked the run to stop, and it may do so in this step.
    pub should_stop: &'a dyn Fn() -> bool,
}

impl Runner<'_> {
    pub fn take(&mut self, step: MigrationStep) -> Progress {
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
                    self.tell("somebody else has deleted it, so it stays deleted");
                    return Ok(());
                }
                (outcome, _) => return outcome,
            }
        }
    }

    /// A terminal that has gone must not stop a step halfway.
    pub(super) fn tell(&self, line: &str) {
        let _ = say(self.system, &format!("      {line}"));
    }

    fn try_to_take(&mut self, step: MigrationStep) -> Progress {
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
            MigrationStep::Orphan(index) if moves[index].has_rivals => self.park(index),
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

    fn add_bridge(&self, planned: &Move) -> Progress {
        let with_bridge = |labels: Labels| labels.into_iter().chain(planned.bridge.clone()).collect();
        let workload = self.workload(planned)?;
        workload.set(self.cluster, TEMPLATE_LABELS, &json!(with_bridge(template_labels(&workload))))?;
        self.await_rollout(planned)?;
        // Under `OnDelete`, or below a partition, the rollout leaves the pods as they are.
        Ok(self
            .own_pods(planned, &workload)?
            .iter()
            .try_for_each(|pod| pod.set_labels(self.cluster, &with_bridge(pod.labels())))?)
    }

    fn label_pods(&self, planned: &Move) -> Progress {
        let Some(workload) = self.original(planned)? else { return Ok(()) };
        for pod in self.own_pods(planned, &workload)? {
            pod.set_labels(self.cluster, &planned.relabelled(&pod.labels()))?;
        }
        Ok(())
    }

    /// The workload that the migration began with, if it is still there.
    pub(super) fn original(&self, planned: &Move) -> Progress<Option<Located>> {
        Ok(objects::find(self.cluster, &planned.id)?.filter(|found| found.uid() == planned.uid()))
    }

    /// Until its controller has acted on the last change to it.
    pub(super) fn await_controller(&self, planned: &Move) -> Progress {
        self.wait(planned, || {
            let body = self.workload(planned)?.body;
            let is_behind =
                body["status"]["observedGeneration"].as_i64() < body["metadata"]["generation"].as_i64();
            Ok(is_behind.then(|| "its controller has not seen the last change".into()))
        })
    }

    fn await_rollout(&self, planned: &Move) -> Progress {
        self.wait(planned, || {
            let workload = self.workload(planned)?;
            let selector = Selector::read(&workload.body["spec"]["selector"]).unwrap_or_default();
            let history = objects::select(
                self.cluster,
                &children_of(planned)[0],
                planned.id.namespace.as_deref(),
                &selector,
            )?;
            let orphan = history.iter().find(|child| child.controller().is_none() && !child.is_ending());
            Ok(has_rolled_out(&workload.body, unavailable_pods(&planned.original))
                .err()
                .or(orphan.map(|orphan| format!("it has yet to adopt {}", orphan.name()))))
        })
    }

    fn remove_bridge(&self, planned: &Move) -> Progress {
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

    /// Otherwise the next server-side apply, as Helm 4 makes, would conflict with this program.
    fn hand_back(&self) -> Progress {
        let migration = &self.journal.contents.migration;
        let workloads = migration.moves.iter().map(|planned| (&planned.id, &planned.managed_fields));
        for (id, managers) in
            workloads.chain(migration.switches.iter().map(|switch| (&switch.id, &switch.managed_fields)))
        {
            let is_ours = |object: &Located| {
                object.body["metadata"]["managedFields"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|entry| entry["manager"] == FIELD_MANAGER)
            };
            if let Some(object) = objects::find(self.cluster, id)?.filter(is_ours) {
                // A list of one empty entry is how the API spells "none".
                object.set(
                    self.cluster,
                    "/metadata/managedFields",
                    &if managers.is_array() { managers.clone() } else { json!([{}]) },
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn workload(&self, planned: &Move) -> Progress<Located> {
        objects::find(self.cluster, &planned.id)?.ok_or(Stop::WorkloadGone)
    }

    pub(super) fn own_history(&self, planned: &Move, workload: &Located) -> Progress<Vec<Located>> {
        self.controlled_by(planned, workload, 0, &[workload.uid()])
    }

    pub(super) fn own_pods(&self, planned: &Move, workload: &Located) -> Progress<Vec<Located>> {
        let history = self.own_history(planned, workload)?;
        self.controlled_by(
            planned,
            workload,
            1,
            &history.iter().chain([workload]).map(Located::uid).collect::<Vec<_>>(),
        )
    }

    fn controlled_by(
        &self,
        planned: &Move,
        workload: &Located,
        child: usize,
        controllers: &[&str],
    ) -> Progress<Vec<Located>> {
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

    /// Until `outstanding` has nothing more to name.
    pub(super) fn wait(
        &self,
        planned: &Move,
        outstanding: impl Fn() -> Progress<Option<String>>,
    ) -> Progress {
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
                return Err(Refusal { reason, help: "find out what holds it up with `kubectl describe`, then run the same command again" }.into());
            }
            if state != last {
                self.tell(&state);
            }
            last = state;
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }
}

fn template_labels(workload: &Located) -> Labels {
    workload.body.pointer(TEMPLATE_LABELS).and_then(|labels| labels::read(labels).ok()).unwrap_or_default()
}
