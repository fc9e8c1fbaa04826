//! The two steps that delete a workload without its pods, and create it again to adopt them.

use std::time::Duration;

use serde_json::Value;

use super::objects::{Located, children_of};
use super::runner::GENERATION_LABEL;
use super::{Progress, Runner, Stop, objects, preflight};
use crate::cluster::ApiError;
use crate::migrate::plan::{Deletion, Move, Refusal, replacement};
use crate::model::{Selector, labels};

/// With a pause that grows by a second each time, these take 21 seconds.
const CREATION_ATTEMPTS: u64 = 7;

impl Runner<'_> {
    pub(super) fn orphan(&mut self, index: usize) -> Progress {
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

    pub(super) fn recreate(&self, planned: &Move) -> Progress {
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
}
