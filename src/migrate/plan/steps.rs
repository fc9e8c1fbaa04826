//! A migration as a sequence of steps, each of which can be repeated.

use super::{Migration, Move, Switch};
use crate::model::Selector;
use crate::yaml::to_flow;

/// The index is that of a move or of a switch. A journal counts these, so their order is part of its format.
/// A step that was added later is taken only for a field that the first journals lack.
#[derive(Clone, Copy)]
pub enum MigrationStep {
    Restore(usize),
    AddBridge(usize),
    Hold(usize),
    LabelPods(usize),
    CreateService(usize),
    RetainClaims(usize),
    Orphan(usize),
    Recreate(usize),
    ExpandClaims(usize),
    AwaitRollout(usize),
    ReplacePods(usize),
    Release(usize),
    RemoveBridge(usize),
    HandBack,
}

impl MigrationStep {
    /// The position of the move, for a step that is about a workload.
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
            steps.extend(planned.governing_service.is_some().then_some(MigrationStep::CreateService(index)));
            steps.extend(planned.deletes_its_claims.then_some(MigrationStep::RetainClaims(index)));
            steps.extend([MigrationStep::Orphan(index), MigrationStep::Recreate(index)]);
            steps.extend((!planned.claim_sizes.is_empty()).then_some(MigrationStep::ExpandClaims(index)));
            steps.push(MigrationStep::AwaitRollout(index));
            steps.extend(planned.new_service_name().map(|_| MigrationStep::ReplacePods(index)));
        }
        steps.extend(switches(MigrationStep::Release, |switch| switch.after != switch.meanwhile));
        steps.extend(moves(MigrationStep::RemoveBridge, |planned| !planned.bridge.is_empty()));
        steps.push(MigrationStep::HandBack);
        steps
    }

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
                format!("make {} keep its claims when it is deleted", self.moves[index].id)
            }
            MigrationStep::Orphan(index) if self.moves[index].has_rivals => {
                format!(
                    "save {} and delete it, keeping its pods running and from being adopted",
                    self.moves[index].id
                )
            }
            MigrationStep::Orphan(index) => {
                format!("save {} and delete it, leaving its pods running", self.moves[index].id)
            }
            MigrationStep::Recreate(index) => format!(
                "create {} again with the selector {}, to adopt them",
                self.moves[index].id, self.moves[index].to
            ),
            MigrationStep::ExpandClaims(index) => format!("grow the claims of {}", self.moves[index].id),
            MigrationStep::AwaitRollout(index) => format!("wait for {} to roll out", self.moves[index].id),
            MigrationStep::ReplacePods(index) => {
                format!(
                    "evict, one by one, the pods of {} that have the old `serviceName`",
                    self.moves[index].id
                )
            }
            MigrationStep::Release(index) => switch(index, &self.switches[index].after),
            MigrationStep::RemoveBridge(index) => {
                format!("roll the temporary label off {}", self.moves[index].id)
            }
            MigrationStep::HandBack => "return the changed fields to their managers, such as Helm".into(),
        }
    }
}

fn positions<T>(items: &[T], is_wanted: fn(&T) -> bool) -> impl Iterator<Item = usize> {
    (0..items.len()).filter(move |index| is_wanted(&items[*index]))
}
