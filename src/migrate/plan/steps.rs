//! Turns a migration into an ordered list of steps, and describes each step for the user. Every step can safely be
//! repeated, so an interrupted run resumes with the step that it was in.

use super::{Migration, Move, Switch};
use crate::model::Selector;
use crate::yaml::to_flow;

/// One step of a migration. The number is an index into `Migration::switches` for `Restore`, `Hold` and `Release`,
/// and into `Migration::moves` for the others.
///
/// A journal records only how many steps are done, so the order of the steps is part of the journal's format. A new
/// kind of step may only be taken when a field that older journals lack is set.
#[derive(Clone, Copy)]
pub enum MigrationStep {
    /// Reconnects a Service that selects none of the running pods.
    Restore(usize),
    /// Rolls out the temporary label that the old and the new pods will have in common.
    AddBridge(usize),
    /// Sets a selector to the value that matches both the old and the new pods.
    Hold(usize),
    /// Adds the new labels to the running pods.
    LabelPods(usize),
    /// Creates the Service that a StatefulSet's new `serviceName` names.
    CreateService(usize),
    /// Sets a StatefulSet's PVC retention policy to `Retain`, so that its deletion keeps the PVCs.
    RetainClaims(usize),
    /// Saves the workload in the journal, and deletes it without its pods.
    Orphan(usize),
    /// Creates the workload again with the new selector.
    Recreate(usize),
    /// Grows a StatefulSet's PVCs.
    ExpandClaims(usize),
    AwaitRollout(usize),
    /// Evicts the StatefulSet's pods that still have the DNS name of the old `serviceName`.
    ReplacePods(usize),
    /// Sets a selector to its final value.
    Release(usize),
    /// Removes the temporary label with another rollout.
    RemoveBridge(usize),
    /// Restores `metadata.managedFields` on the edited objects.
    HandBack,
}

impl MigrationStep {
    /// Returns the index into `Migration::moves`, if this step acts on a workload.
    pub fn workload(self) -> Option<usize> {
        match self {
            Self::Restore(_) | Self::Hold(_) | Self::Release(_) | Self::HandBack => None,
            Self::AddBridge(index)
            | Self::LabelPods(index)
            | Self::CreateService(index)
            | Self::RetainClaims(index)
            | Self::Orphan(index)
            | Self::Recreate(index)
            | Self::ExpandClaims(index)
            | Self::AwaitRollout(index)
            | Self::ReplacePods(index)
            | Self::RemoveBridge(index) => Some(index),
        }
    }
}

impl Migration {
    /// Returns the steps that this migration needs, in the order in which they are taken.
    pub fn steps(&self) -> Vec<MigrationStep> {
        let moves = |step: fn(usize) -> MigrationStep, needs_it: fn(&Move) -> bool| {
            positions(&self.moves, needs_it).map(step)
        };
        let switches = |step: fn(usize) -> MigrationStep, needs_it: fn(&Switch) -> bool| {
            positions(&self.switches, needs_it).map(step)
        };
        let mut steps = Vec::new();
        steps.extend(switches(MigrationStep::Restore, |switch| switch.restored.is_some()));
        steps.extend(moves(MigrationStep::AddBridge, |planned| !planned.bridge.is_empty()));
        steps.extend(switches(MigrationStep::Hold, |switch| {
            switch.meanwhile != *switch.restored.as_ref().unwrap_or(&switch.before)
        }));
        steps.extend(moves(MigrationStep::LabelPods, |planned| planned.labels_pods_first));
        for (index, planned) in self.moves.iter().enumerate() {
            if planned.governing_service.is_some() {
                steps.push(MigrationStep::CreateService(index));
            }
            if planned.deletes_its_claims {
                steps.push(MigrationStep::RetainClaims(index));
            }
            steps.extend([MigrationStep::Orphan(index), MigrationStep::Recreate(index)]);
            if !planned.claim_sizes.is_empty() {
                steps.push(MigrationStep::ExpandClaims(index));
            }
            steps.push(MigrationStep::AwaitRollout(index));
            if planned.new_service_name().is_some() {
                steps.push(MigrationStep::ReplacePods(index));
            }
        }
        steps.extend(switches(MigrationStep::Release, |switch| switch.after != switch.meanwhile));
        steps.extend(moves(MigrationStep::RemoveBridge, |planned| !planned.bridge.is_empty()));
        steps.push(MigrationStep::HandBack);
        steps
    }

    /// Returns the line that the plan and the progress output show for a step.
    pub fn describe(&self, step: MigrationStep) -> String {
        let bridge = |index: usize| Selector::from(self.moves[index].bridge.clone());
        let switch = |index: usize, value| {
            format!(
                "set {} of {} to {}",
                self.switches[index].pointer,
                self.switches[index].id,
                to_flow(value)
            )
        };
        match step {
            MigrationStep::Restore(index) => {
                let restored = self.switches[index].restored.as_ref().unwrap_or(&self.switches[index].before);
                switch(index, restored) + ", since it is cut off from the running pods"
            }
            MigrationStep::AddBridge(index) => {
                format!("roll out the temporary pod label {} on {}", bridge(index), self.moves[index].id)
            }
            MigrationStep::Hold(index) => {
                switch(index, &self.switches[index].meanwhile) + ", which selects old and new pods"
            }
            MigrationStep::LabelPods(index) => {
                format!("give the running pods of {} their new labels", self.moves[index].id)
            }
            MigrationStep::CreateService(index) => {
                format!("create the render's Service for the new `serviceName` of {}", self.moves[index].id)
            }
            MigrationStep::RetainClaims(index) => {
                format!("make {} keep its PersistentVolumeClaims when it is deleted", self.moves[index].id)
            }
            MigrationStep::Orphan(index) if self.moves[index].has_rivals => {
                format!(
                    "save {} and delete it, leaving its pods running and protected from adoption by other workloads",
                    self.moves[index].id
                )
            }
            MigrationStep::Orphan(index) => {
                format!("save {} and delete it, leaving its pods running", self.moves[index].id)
            }
            MigrationStep::Recreate(index) => format!(
                "create {} again with the selector {}, to adopt the running pods",
                self.moves[index].id, self.moves[index].to
            ),
            MigrationStep::ExpandClaims(index) => {
                format!("grow the PersistentVolumeClaims of {}", self.moves[index].id)
            }
            MigrationStep::AwaitRollout(index) => format!("wait for {} to roll out", self.moves[index].id),
            MigrationStep::ReplacePods(index) => {
                format!(
                    "evict, one by one, the pods of {} that have the old `serviceName`",
                    self.moves[index].id
                )
            }
            MigrationStep::Release(index) => switch(index, &self.switches[index].after),
            MigrationStep::RemoveBridge(index) => {
                format!("remove the temporary pod label from {}, with a rollout", self.moves[index].id)
            }
            MigrationStep::HandBack => {
                "give the changed fields back to their original field managers, such as Helm".into()
            }
        }
    }
}

fn positions<T>(items: &[T], is_wanted: fn(&T) -> bool) -> impl Iterator<Item = usize> {
    (0..items.len()).filter(move |index| is_wanted(&items[*index]))
}
