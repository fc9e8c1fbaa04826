//! The deletion and the creation of a workload whose orphans another would adopt. See [`handover`].

use super::objects::{self, Located, children_of};
use super::runner::GENERATION_LABEL;
use super::{Progress, Runner};
use crate::migrate::plan::handover::{self, PLACEHOLDER};
use crate::migrate::plan::{Move, replacement};

impl Runner<'_> {
    pub(super) fn park(&mut self, index: usize) -> Progress {
        let planned = &self.journal.contents.migration.moves[index];
        if let Some(workload) = self.still_to_delete(planned)? {
            if handover::is_idle(&workload.body) {
                // It may have been scaled or edited since the run that made it idle.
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
            // Its status has changed by now, and its spec may have.
            let (workload, is_a_daemon_set) = (self.workload(planned)?, planned.id.kind == "DaemonSet");
            let mut woken = handover::woken(workload.body.clone(), &planned.original);
            woken["status"] = planned.original["status"].clone();
            self.save(index, &woken)?;
            // All that a DaemonSet still owns are placeholders. A StatefulSet may still own its claims.
            if is_a_daemon_set {
                workload.delete_with_dependents(self.cluster)?;
            } else {
                workload.delete(self.cluster)?;
            }
        }
        self.await_deletion(&self.journal.contents.migration.moves[index])
    }

    pub(super) fn recreate_and_hand_over(&self, planned: &Move) -> Progress {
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
            // Woken before it has seen its children, it would start pods in their place.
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

    /// Until its status counts available pods, if the original had any.
    fn await_children(&self, planned: &Move) -> Progress {
        let field = if planned.id.kind == "DaemonSet" { "numberAvailable" } else { "availableReplicas" };
        self.wait(planned, || {
            let workload = self.workload(planned)?;
            let had_pods = planned.original["status"][field].as_u64() > Some(0);
            let sees_none = workload.body["status"][field].as_u64() <= Some(0);
            Ok((had_pods && sees_none).then(|| "its controller has not seen its pods yet".into()))
        })
    }

    /// What it controls itself. A Deployment's pods belong to its ReplicaSets.
    fn children(&self, planned: &Move, workload: &Located) -> Progress<Vec<Located>> {
        let mut children = self.own_history(planned, workload)?;
        if planned.id.kind != "Deployment" {
            children.extend(self.own_pods(planned, workload)?);
        }
        Ok(children)
    }
}

fn is_placeholder(child: &Located) -> bool {
    child.labels().contains_key(PLACEHOLDER)
}
