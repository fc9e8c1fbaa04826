//! Plans how running workloads get new selectors. This module does no I/O; `migrate::run` carries the plan out.
//!
//! First, each *consumer* (a Service, PodDisruptionBudget or policy that selects the pods) gets a selector that
//! matches both the old and the new pods. Then each workload is deleted without its pods and created again. The new
//! workload adopts the pods and replaces them by its own rollout strategy. Last, the consumers get their final
//! selectors.
//!
//! When `app=web` becomes `app=shop`, no Service selector matches both the old and the new pods. The pods then carry
//! a temporary *bridge* label, and the Service selects on that label during the migration.

mod git_ops;
pub mod handover;
mod impact;
mod logged_errors;
mod moves;
mod outsiders;
mod overlaps;
mod reapplied;
mod replacement;
mod route;
mod stages;
mod stateful;
mod steps;
mod switches;
#[cfg(test)]
mod tests;
mod wanted;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::baseline::{Rank, Snapshot};
use crate::input::Accept;
use crate::model::{Claim, Id, Kinds, Labels, Object, Selector};

pub use impact::{Impact, NextApply};
pub use logged_errors::LoggedErrors;
pub use outsiders::Outsider;
pub use reapplied::without_the_bridge;
pub use replacement::{has_rolled_out, replacement, unavailable_pods};
pub use stateful::{ordinal_in, refuse_unless_expandable};
pub use steps::MigrationStep;
pub use wanted::WantedSelector;

/// The field manager of a migration's writes. The webhook recognizes those writes by it, and lets them through.
pub const FIELD_MANAGER: &str = "selector-guard";
/// The start of the key of each bridge label: a temporary label that the old and the new pods have in common.
pub const BRIDGE_PREFIX: &str = "selector-guard.dev/bridge-";

/// Why a migration is not begun, or cannot go on.
pub struct Refusal {
    pub reason: String,
    pub help: &'static str,
}

/// The risks that the user has agreed to. Without that agreement, the migration is refused.
#[derive(Clone, Copy, Default)]
pub struct Consent<'c> {
    /// The objects named with `--accept` or in `spec.accept`.
    pub accepted: &'c [Accept],
    /// `--allow-overlap`: a new selector may also match another workload's pods.
    pub to_overlap: bool,
    /// `--expand-claims`: a StatefulSet's PersistentVolumeClaims may grow.
    pub to_expand_claims: bool,
}

/// The plan of a migration. It is stored in the journal, and has everything that is needed to finish the migration,
/// even while a workload is deleted.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Migration {
    pub moves: Vec<Move>,
    pub switches: Vec<Switch>,
    /// The objects, such as Services, for which no safe selector exists and which the user has named with
    /// `--accept`. They are not edited, and may lose their pods.
    #[serde(skip)]
    pub left_alone: Vec<Id>,
}

/// One workload's change of selector, or of another immutable field. Journals written by older versions lack the
/// fields that are marked `#[serde(default)]`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Move {
    pub id: Id,
    /// The running selector.
    pub from: Selector,
    /// The new selector.
    pub to: Selector,
    /// The pod template's labels before the migration.
    pub labels_before: Labels,
    /// The pod template's labels after the migration.
    pub labels_after: Labels,
    /// Temporary labels that the pods carry during the migration. Empty unless a Service or the like has no other
    /// way to select both the old and the new pods.
    pub bridge: Labels,
    /// A StatefulSet's rendered volume claim templates, if their labels or annotations change.
    pub claims: Vec<Claim>,
    /// New selectors for the affinity and topology spread terms in the workload's pod template, by JSON pointer.
    pub terms: BTreeMap<String, Value>,
    /// The workload as it was last read before its deletion.
    pub original: Value,
    /// The workload's `metadata.managedFields` from before the migration. The last step restores them.
    pub managed_fields: Value,
    /// A StatefulSet's new `serviceName` and `podManagementPolicy`, by path.
    #[serde(default)]
    pub fields: BTreeMap<String, Value>,
    /// The new storage size of each volume claim template that grows, by the template's name.
    #[serde(default)]
    pub claim_sizes: BTreeMap<String, Value>,
    /// The Service that the new `serviceName` names, if it is in the render but not yet in the cluster.
    #[serde(default)]
    pub governing_service: Option<Value>,
    /// Whether the StatefulSet has `whenDeleted: Delete` as its PVC retention policy. The migration sets that to
    /// `Retain` before it deletes the StatefulSet, and the replacement gets `Delete` back.
    #[serde(default)]
    pub deletes_its_claims: bool,
    /// Whether another workload's selector matches this workload's pods, so that it would adopt them as orphans. If
    /// so, the pods are [handed over](handover) instead of being orphaned.
    #[serde(default)]
    pub has_rivals: bool,
    /// Whether to add the new labels to the running pods before the workload is recreated. This is done when a
    /// Service already asks for those labels, and no existing label has to change.
    #[serde(default)]
    pub labels_pods_first: bool,
    #[serde(default)]
    pub deletion: Deletion,
}

/// Who deleted a workload, if anyone did. The migration only recreates a workload that it deleted itself.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Deletion {
    /// The journal was written by an older version that did not record this. Reading the journal works the value out
    /// from the steps that are done.
    #[default]
    Unrecorded,
    NotBegun,
    ByTheMigration,
    BySomebodyElse,
}

/// The planned edits to one selector of a Service, PodDisruptionBudget or policy. Its value goes from `before`,
/// through `restored` (if any) and `meanwhile`, to `after`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Switch {
    pub id: Id,
    /// The JSON pointer of the field, such as `/spec/selector`. It points at a whole list of peers if peers are
    /// added.
    pub pointer: String,
    pub before: Value,
    /// For a Service that a failed upgrade has disconnected from the running pods, the selector that reconnects it.
    #[serde(default)]
    pub restored: Option<Value>,
    /// The value while old and new pods run side by side.
    pub meanwhile: Value,
    pub after: Value,
    pub managed_fields: Value,
}

impl Migration {
    /// Plans the migration of the `wanted` workloads, or says why it would not be safe. `live` holds the cluster's
    /// workloads, Pods and Namespaces, and the objects that select pods. `render` is empty if the user gave no
    /// manifests.
    pub fn plan(
        wanted: &[WantedSelector],
        render: &[Object],
        live: &[Object],
        kinds: &Kinds,
        consent: Consent,
    ) -> Result<Self, Refusal> {
        let mut moves = moves::plan(wanted, render, live, consent)?;
        if moves.is_empty() {
            return Ok(Self::default());
        }
        let snapshot = Snapshot::of_objects("the cluster", Rank::Cluster, live, kinds);
        overlaps::decide(&mut moves, render, &snapshot, consent)?;
        let (switches, left_alone) = switches::plan(&mut moves, render, live, &snapshot, consent.accepted)?;
        git_ops::refuse_unless_accepted(&moves, &switches, live, consent.accepted)?;
        Ok(Self { moves, switches, left_alone })
    }
}

impl Move {
    /// The UID of the original workload, which tells it from its replacement of the same name.
    pub fn uid(&self) -> &str {
        self.original["metadata"]["uid"].as_str().unwrap_or_default()
    }

    pub fn new_service_name(&self) -> Option<&Value> {
        self.fields.get("spec.serviceName")
    }

    /// Returns the labels that one of the workload's pods, ControllerRevisions or ReplicaSets needs in order to
    /// match the new selector, including any bridge labels. Labels that are not from the pod template, such as
    /// `pod-template-hash`, are kept.
    pub fn relabelled(&self, labels: &Labels) -> Labels {
        let mut labels = labels.clone();
        labels.retain(|key, _| self.labels_after.contains_key(key) || !self.labels_before.contains_key(key));
        let changed =
            self.labels_after.iter().filter(|(key, value)| self.labels_before.get(*key) != Some(value));
        labels.extend(changed.chain(&self.bridge).map(|(key, value)| (key.clone(), value.clone())));
        self.to.satisfied_by(&labels, &self.labels_after)
    }

    /// Whether pod labels are only added, and the old selector still matches the result, as when `app=web` becomes
    /// `app=web,team=a`. If so, the pods can be relabelled while the old workload still owns them.
    pub fn only_adds_labels(&self) -> bool {
        self.from.matches(&self.labels_after)
            && self.labels_before.iter().all(|(key, value)| self.labels_after.get(key) == Some(value))
    }
}
