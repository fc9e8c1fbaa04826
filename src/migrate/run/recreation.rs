//! The two steps that delete a workload without its pods, and create it again to adopt them.

use std::time::Duration;

use serde_json::Value;

use super::objects::{LiveObject, children_of};
use super::runner::GENERATION_LABEL;
use super::{MigrationResult, Runner, Stop, objects, preflight};
use crate::cluster::ApiError;
use crate::migrate::plan::{Deletion, Move, Refusal, replacement};
use crate::model::{Selector, labels};

/// How often to try creating the replacement. The pause between attempts grows by a second each time, 21 seconds in
/// all.
const CREATION_ATTEMPTS: u64 = 7;

impl Runner<'_> {
    /// Saves the workload of `moves[index]` in the journal, deletes it without its pods, and waits until it is gone.
    pub(super) fn orphan(&mut self, index: usize) -> MigrationResult {
        let planned = &self.journal.contents.migration.moves[index];
        if let Some(workload) = self.still_to_delete(planned)? {
            // Relabel the pods and revisions before the deletion where that is safe, because an operator may create
            // the replacement before the migration does.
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
            // Read the workload again, since relabelling its pods may have changed its status. The deletion only
            // succeeds for the version that is saved here, so a replica count that an autoscaler sets in between is
            // not lost.
            if let Some(workload) = self.still_to_delete(planned)? {
                self.save(index, &workload.body)?;
                workload.delete(self.cluster)?;
            }
        }
        self.await_deletion(&self.journal.contents.migration.moves[index])
    }

    /// Returns the original workload if it still has to be deleted. Returns `None` if the migration has deleted it,
    /// or an operator has replaced it. Fails with [`Stop::WorkloadGone`] if somebody else has deleted it.
    pub(super) fn still_to_delete(&self, planned: &Move) -> MigrationResult<Option<LiveObject>> {
        match objects::find(self.cluster, &planned.id)?.filter(|found| !found.is_terminating()) {
            None if planned.deletion != Deletion::ByTheMigration => Err(Stop::WorkloadGone),
            found => Ok(found.filter(|found| found.uid() == planned.uid())),
        }
    }

    /// Saves the workload in the journal ahead of its deletion, after a dry run has shown that the API server
    /// accepts its replacement.
    pub(super) fn save(&mut self, index: usize, workload: &Value) -> MigrationResult {
        let planned = &mut self.journal.contents.migration.moves[index];
        // The replacement takes over any change made since planning, such as a new image. A change to the pod labels
        // is refused, because the planned selectors depend on them.
        let mut labels =
            labels::read(&workload["spec"]["template"]["metadata"]["labels"]).unwrap_or_default();
        labels.retain(|key, _| !planned.bridge.contains_key(key));
        if labels != planned.labels_before {
            let reason =
                format!("the pod labels of {} have changed since the migration was planned", planned.id);
            return Err(Refusal {
                reason,
                help: "set the pod template's labels back to what the journal has under `labelsBefore`, and run this again",
            }
            .into());
        }
        planned.original = workload.clone();
        preflight::dry_run(self.cluster, planned)?;
        planned.deletion = Deletion::ByTheMigration;
        self.journal.save_move(index)
    }

    /// Waits until the original workload no longer exists.
    pub(super) fn await_deletion(&self, planned: &Move) -> MigrationResult {
        self.wait(planned, || {
            Ok(self
                .original(planned)?
                .map(|_| "the old workload still exists, waiting for its finalizers".into()))
        })
    }

    /// Relabels the orphaned pods and revisions to match the new selector, and creates the replacement, which adopts
    /// them.
    pub(super) fn recreate(&self, planned: &Move) -> MigrationResult {
        let [history, pods] = children_of(planned);
        let mut resources = vec![history];
        // A Deployment's pods keep their labels. They belong to ReplicaSets, whose selectors are immutable too.
        if planned.id.kind != "Deployment" {
            resources.push(pods);
        }
        for resource in resources {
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

    /// Creates the replacement workload and returns it. A workload of that name that already exists counts as
    /// success if it has the new selector, and is refused otherwise.
    pub(super) fn create(&self, planned: &Move, body: &Value) -> MigrationResult<LiveObject> {
        // The pods are running without their workload, so keep trying after a failure.
        for attempts_left in (0..CREATION_ATTEMPTS).rev() {
            match objects::create(self.cluster, &planned.id, body, false) {
                // A 409 means that an earlier run or an operator has already created the workload.
                Ok(_) | Err(ApiError { status: Some(409), .. }) => break,
                Err(_) if objects::find(self.cluster, &planned.id).is_ok_and(|found| found.is_some()) => {
                    break;
                }
                Err(failure) if attempts_left == 0 => return Err(failure.into()),
                Err(failure) => self.print_progress(&format!("trying again: {}", failure.error.message)),
            }
            std::thread::sleep(Duration::from_secs(CREATION_ATTEMPTS - attempts_left));
        }
        let workload = self.workload(planned)?;
        let selector = Selector::read(&workload.body["spec"]["selector"]).unwrap_or_default();
        if selector == planned.to {
            return Ok(workload);
        }
        let reason = format!(
            "something else recreated {} before the migration could, with the selector {selector}",
            planned.id
        );
        Err(Refusal { reason, help: "stop whatever applies that selector, delete the workload with `--cascade=orphan`, and run this again" }.into())
    }
}
