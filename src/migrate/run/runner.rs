//! Takes one step of a migration. Each step looks before it writes, so it can be cut off and repeated.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::objects::{Located, children_of};
use super::{Journal, Progress, Stop, objects, preflight};
use crate::cluster::{ApiError, Cluster};
use crate::migrate::plan::{
    BRIDGE_PREFIX, Deletion, FIELD_MANAGER, Move, Refusal, Step, Switch, has_rolled_out, replacement,
    unavailable_pods, without_the_bridge,
};
use crate::model::{Labels, Selector, labels};
use crate::run::say;
use crate::system::System;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// With a pause that grows by a second each time, these take 21 seconds.
const CREATION_ATTEMPTS: u64 = 7;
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
    pub fn take(&mut self, step: Step) -> Progress {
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
    fn tell(&self, line: &str) {
        let _ = say(self.system, &format!("      {line}"));
    }

    fn try_to_take(&mut self, step: Step) -> Progress {
        let (moves, switches) =
            (&self.journal.contents.migration.moves, &self.journal.contents.migration.switches);
        match step {
            Step::Restore(index) => self.switch(
                &switches[index],
                switches[index].restored.as_ref().unwrap_or(&switches[index].before),
            ),
            Step::AddBridge(index) => self.add_bridge(&moves[index]),
            Step::Hold(index) => self.switch(&switches[index], &switches[index].meanwhile),
            Step::LabelPods(index) => self.label_pods(&moves[index]),
            Step::CreateService(index) => self.create_service(&moves[index]),
            Step::RetainClaims(index) => self.retain_claims(&moves[index]),
            Step::Orphan(index) if moves[index].has_rivals => self.park(index),
            Step::Orphan(index) => self.orphan(index),
            Step::Recreate(index) if moves[index].has_rivals => self.recreate_and_hand_over(&moves[index]),
            Step::Recreate(index) => self.recreate(&moves[index]),
            Step::ExpandClaims(index) => self.expand_claims(&moves[index]),
            Step::AwaitRollout(index) => self.await_rollout(&moves[index]),
            Step::ReplacePods(index) => self.replace_pods(&moves[index]),
            Step::Release(index) => self.release(&switches[index]),
            Step::RemoveBridge(index) => self.remove_bridge(&moves[index]),
            Step::HandBack => self.hand_back(),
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

    fn switch(&self, switch: &Switch, wanted: &Value) -> Progress {
        let Some(consumer) = objects::find(self.cluster, &switch.id)? else { return Ok(()) };
        let is_expected = |now: &Value| {
            [&switch.before, &switch.meanwhile, &switch.after].contains(&now)
                || switch.restored.as_ref() == Some(now)
        };
        if !consumer.body.pointer(&switch.pointer).is_some_and(is_expected) {
            self.tell("somebody else has changed it since, so it is left as it is");
            return Ok(());
        }
        Ok(consumer.set(self.cluster, &switch.pointer, wanted)?)
    }

    fn release(&self, switch: &Switch) -> Progress {
        let Some(consumer) = objects::find(self.cluster, &switch.id)? else { return Ok(()) };
        match consumer.body.pointer(&switch.pointer) {
            Some(now) if now.to_string().contains(BRIDGE_PREFIX) => {
                Ok(consumer.set(self.cluster, &switch.pointer, &without_the_bridge(switch, now))?)
            }
            _ => self.switch(switch, &switch.after),
        }
    }

    /// The temporary label stays on the pods for as long as any selector asks for it.
    fn refuse_while_the_bridge_is_needed(&self, planned: &Move) -> Progress {
        let asks_for_it =
            |selector: &Value| planned.bridge.keys().any(|key| selector.to_string().contains(key));
        for switch in
            self.journal.contents.migration.switches.iter().filter(|switch| asks_for_it(&switch.meanwhile))
        {
            self.release(switch)?;
            let consumer = objects::find(self.cluster, &switch.id)?;
            if consumer.is_some_and(|consumer| asks_for_it(&consumer.body["spec"])) {
                let reason = format!(
                    "{} still selects on the temporary label, so that stays on the pods of {}",
                    switch.id, planned.id
                );
                return Err(Refusal {
                    reason,
                    help: "give it its final selector by hand, and run this again",
                }
                .into());
            }
        }
        Ok(())
    }

    fn label_pods(&self, planned: &Move) -> Progress {
        let Some(workload) = self.original(planned)? else { return Ok(()) };
        for pod in self.own_pods(planned, &workload)? {
            pod.set_labels(self.cluster, &planned.relabelled(&pod.labels()))?;
        }
        Ok(())
    }

    fn orphan(&mut self, index: usize) -> Progress {
        let planned = &self.journal.contents.migration.moves[index];
        if let Some(workload) = self.still_to_delete(planned)? {
            // What can be done now is, in case an operator creates the replacement first.
            for child in
                self.own_history(planned, &workload)?.iter().chain(&self.own_pods(planned, &workload)?)
            {
                let mut labels = if planned.only_adds_labels() {
                    planned.relabelled(&child.labels())
                } else {
                    child.labels()
                };
                labels.remove(GENERATION_LABEL);
                child.set_labels(self.cluster, &labels)?;
            }
            // Relabelling its pods may have changed its status. The deletion names the version that is saved here, so
            // a replica count that an autoscaler sets in between is not lost.
            if let Some(workload) = self.still_to_delete(planned)? {
                self.save(index, &workload.body)?;
                workload.delete(self.cluster)?;
            }
        }
        self.await_deletion(&self.journal.contents.migration.moves[index])
    }

    /// The workload that the migration began with, if it is still there.
    pub(super) fn original(&self, planned: &Move) -> Progress<Option<Located>> {
        Ok(objects::find(self.cluster, &planned.id)?.filter(|found| found.uid() == planned.uid()))
    }

    /// `None` once the migration has deleted it, or an operator has put another in its place.
    pub(super) fn still_to_delete(&self, planned: &Move) -> Progress<Option<Located>> {
        match objects::find(self.cluster, &planned.id)?.filter(|found| !found.is_ending()) {
            None if planned.deletion != Deletion::ByTheMigration => Err(Stop::WorkloadGone),
            found => Ok(found.filter(|found| found.uid() == planned.uid())),
        }
    }

    /// Writes the workload into the journal, once the server has said that it would take the replacement.
    pub(super) fn save(&mut self, index: usize, workload: &Value) -> Progress {
        let planned = &mut self.journal.contents.migration.moves[index];
        // The plan has decided on the pod labels, and everything else is taken as it is now.
        let mut labels =
            labels::read(&workload["spec"]["template"]["metadata"]["labels"]).unwrap_or_default();
        labels.retain(|key, _| !planned.bridge.contains_key(key));
        if labels != planned.labels_before {
            let reason =
                format!("the pod labels of {} have changed since the migration was planned", planned.id);
            return Err(Refusal {
                reason,
                help: "set them back to what the journal has under `labelsBefore`, and run this again",
            }
            .into());
        }
        planned.original = workload.clone();
        preflight::dry_run(self.cluster, planned)?;
        planned.deletion = Deletion::ByTheMigration;
        self.journal.save_move(index)
    }

    pub(super) fn await_deletion(&self, planned: &Move) -> Progress {
        self.wait(planned, || {
            Ok(self.original(planned)?.map(|_| "it is still there, waiting for its finalizers".into()))
        })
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

    fn recreate(&self, planned: &Move) -> Progress {
        let [history, pods] = children_of(planned);
        // A ReplicaSet's own selector is immutable too, so its pods keep their labels.
        for resource in [history].into_iter().chain((planned.id.kind != "Deployment").then_some(pods)) {
            let children =
                objects::select(self.cluster, &resource, planned.id.namespace.as_deref(), &planned.from)?;
            for orphan in children.iter().filter(|child| child.controller().is_none()) {
                let mut labels = planned.relabelled(&orphan.labels());
                labels.remove(GENERATION_LABEL);
                orphan.set_labels(self.cluster, &labels)?;
            }
        }
        self.create(planned, &replacement(planned)).map(drop)
    }

    /// Unless it exists already, with the right selector.
    pub(super) fn create(&self, planned: &Move, body: &Value) -> Progress<Located> {
        // Its pods are running with no controller, so one failure is no reason to give up.
        for attempts_left in (0..CREATION_ATTEMPTS).rev() {
            match objects::create(self.cluster, &planned.id, body, false) {
                // An earlier run or an operator was quicker.
                Ok(_) | Err(ApiError { status: Some(409), .. }) => break,
                Err(_) if objects::find(self.cluster, &planned.id).is_ok_and(|found| found.is_some()) => {
                    break;
                }
                Err(failure) if attempts_left == 0 => return Err(failure.into()),
                Err(failure) => self.tell(&format!("trying again: {}", failure.error.message)),
            }
            std::thread::sleep(Duration::from_secs(CREATION_ATTEMPTS - attempts_left));
        }
        let workload = self.workload(planned)?;
        let selector = Selector::read(&workload.body["spec"]["selector"]).unwrap_or_default();
        if selector == planned.to {
            return Ok(workload);
        }
        let reason =
            format!("something else created {} again first, with the selector {selector}", planned.id);
        Err(Refusal { reason, help: "stop whatever applies that selector, delete the workload with `--cascade=orphan`, and run this again" }.into())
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
