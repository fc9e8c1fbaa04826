//! Deletes and recreates a workload whose pods another workload's selector also matches. That *rival* would adopt
//! the pods if they were orphaned, so they get a stand-in owner in between. [`handover`] explains the method.

use super::objects::{self, LiveObject, children_of};
use super::runner::GENERATION_LABEL;
use super::{MigrationResult, Runner};
use crate::migrate::plan::handover::{self, PLACEHOLDER};
use crate::migrate::plan::{Move, replacement};

impl Runner<'_> {
    /// Makes the workload of `moves[index]` idle, passes its pods and revisions to the stand-in owner, and deletes
    /// it.
    pub(super) fn hand_over_and_delete(&mut self, index: usize) -> MigrationResult {
        let planned = &self.journal.contents.migration.moves[index];
        if let Some(workload) = self.still_to_delete(planned)? {
            if handover::is_idle(&workload.body) {
                // An interrupted run made the workload idle. It may have been scaled or edited since, so save it again.
                let woken = handover::woken(workload.body.clone(), &planned.original);
                self.save(index, &woken)?;
            } else {
                self.save(index, &workload.body)?;
                workload.set(self.cluster, "/spec", &handover::idle(workload.body.clone())["spec"])?;
            }
            let planned = &self.journal.contents.migration.moves[index];
            self.await_controller(planned)?;
            for child in self.children(planned, &workload)?.iter().filter(|child| !is_placeholder(child)) {
                let mut labels = planned.relabelled(&child.labels());
                labels.remove(GENERATION_LABEL);
                child.pass_to(self.cluster, &handover::stand_in(planned), &labels)?;
            }
            // Read and save the workload again: its status has changed by now, and its spec may have. Keep the
            // original status, which says how many pods were available.
            let (workload, is_a_daemon_set) = (self.workload(planned)?, planned.id.kind == "DaemonSet");
            let mut woken = handover::woken(workload.body.clone(), &planned.original);
            woken["status"] = planned.original["status"].clone();
            self.save(index, &woken)?;
            // A DaemonSet owns only placeholders by now, which should be deleted with it. A StatefulSet may still
            // own its PVCs, which must stay.
            if is_a_daemon_set {
                workload.delete_with_dependents(self.cluster)?;
            } else {
                workload.delete(self.cluster)?;
            }
        }
        self.await_deletion(&self.journal.contents.migration.moves[index])
    }

    /// Creates the replacement in the idle state, passes it the pods and revisions from the stand-in owner,
    /// activates it, and deletes any placeholders that it created while idle.
    pub(super) fn recreate_and_hand_over(&self, planned: &Move) -> MigrationResult {
        let workload = self.create(planned, &handover::idle(replacement(planned)))?;
        let (stand_in, owner) = (handover::stand_in_uid(planned), handover::reference_to(&workload.body));
        for resource in children_of(planned) {
            let children =
                objects::select(self.cluster, &resource, planned.id.namespace.as_deref(), &planned.to)?;
            for child in children.iter().filter(|child| child.controller() == Some(&stand_in)) {
                child.pass_to(self.cluster, &owner, &child.labels())?;
            }
        }
        if handover::is_idle(&workload.body) {
            // If the workload were activated before its controller has seen the pods, it would start duplicates.
            self.await_children(planned)?;
            let workload = self.workload(planned)?;
            let woken = handover::woken(workload.body.clone(), &planned.original);
            workload.set(self.cluster, "/spec", &woken["spec"])?;
        }
        self.await_controller(planned)?;
        for placeholder in self.children(planned, &workload)?.iter().filter(|child| is_placeholder(child)) {
            placeholder.delete_with_dependents(self.cluster)?;
        }
        Ok(())
    }

    /// Waits until the new workload's status counts an available pod. Does not wait if the original had none.
    fn await_children(&self, planned: &Move) -> MigrationResult {
        let field = if planned.id.kind == "DaemonSet" { "numberAvailable" } else { "availableReplicas" };
        self.wait(planned, || {
            let workload = self.workload(planned)?;
            let had_pods = planned.original["status"][field].as_u64() > Some(0);
            let sees_none = workload.body["status"][field].as_u64() <= Some(0);
            Ok((had_pods && sees_none).then(|| "its controller has not seen its pods yet".into()))
        })
    }

    /// Returns the objects that the workload controls directly: a Deployment's ReplicaSets, or the
    /// ControllerRevisions and pods of a StatefulSet or DaemonSet.
    fn children(&self, planned: &Move, workload: &LiveObject) -> MigrationResult<Vec<LiveObject>> {
        let mut children = self.own_history(planned, workload)?;
        if planned.id.kind != "Deployment" {
            children.extend(self.own_pods(planned, workload)?);
        }
        Ok(children)
    }
}

fn is_placeholder(child: &LiveObject) -> bool {
    child.labels().contains_key(PLACEHOLDER)
}
