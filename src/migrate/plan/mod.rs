//! Plans the move of running workloads to new selectors. `migrate::run` carries it out.
//!
//! The consumers first take selectors that hold for the old pods and the new alike. Then each
//! workload is deleted without its pods and created again, adopts them, and replaces them by its own
//! rollout strategy. Last, the consumers take their final selectors.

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

/// Of a migration's writes. The webhook knows them by it, and lets them through.
pub const FIELD_MANAGER: &str = "selector-guard";
/// The keys of the temporary labels begin with this.
pub const BRIDGE_PREFIX: &str = "selector-guard.dev/bridge-";

/// Why a migration is not begun, or cannot go on.
pub struct Refusal {
    pub reason: String,
    pub help: &'static str,
}

/// What is refused unless it is asked for.
#[derive(Clone, Copy, Default)]
pub struct Consent<'c> {
    pub accepted: &'c [Accept],
    pub to_overlap: bool,
    pub to_expand_claims: bool,
}

/// All that is needed to finish, even when a workload no longer exists. A journal holds one.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Migration {
    pub moves: Vec<Move>,
    pub switches: Vec<Switch>,
    /// The consumers that may lose their pods, which the user has accepted.
    #[serde(skip)]
    pub left_alone: Vec<Id>,
}

/// One workload's change of selector, or of another immutable field. The first journals lack the fields that have a default.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Move {
    pub id: Id,
    pub from: Selector,
    pub to: Selector,
    pub labels_before: Labels,
    pub labels_after: Labels,
    /// Carried by its pods meanwhile, where no other label identifies the old and the new ones.
    pub bridge: Labels,
    /// The claim templates' new metadata.
    pub claims: Vec<Claim>,
    /// New values for the selectors inside its template, by JSON pointer.
    pub terms: BTreeMap<String, Value>,
    /// The object as it was last seen before its deletion.
    pub original: Value,
    /// Who managed its fields before the migration touched any.
    pub managed_fields: Value,
    /// A StatefulSet's new `serviceName` and `podManagementPolicy`, by path.
    #[serde(default)]
    pub fields: BTreeMap<String, Value>,
    /// The new sizes of the claim templates that grow, by name.
    #[serde(default)]
    pub claim_sizes: BTreeMap<String, Value>,
    /// The Service of the new `serviceName`, if only the render has it yet.
    #[serde(default)]
    pub governing_service: Option<Value>,
    /// Its retention policy deletes its claims along with it, so that is suspended for its deletion.
    #[serde(default)]
    pub deletes_its_claims: bool,
    /// Another workload would adopt its orphans, so they are [handed over](handover) instead.
    #[serde(default)]
    pub has_rivals: bool,
    /// A Service is waiting for labels that the pods can be given at once.
    #[serde(default)]
    pub labels_pods_first: bool,
    #[serde(default)]
    pub deletion: Deletion,
}

/// Who has deleted a workload that is gone. The migration creates again only what it has deleted itself.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Deletion {
    /// The journal is from a release that did not record this. It is worked out from the steps that are done.
    #[default]
    Unrecorded,
    NotBegun,
    ByTheMigration,
    BySomebodyElse,
}

/// One consumer's way from its old selector to its new one.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Switch {
    pub id: Id,
    pub pointer: String,
    pub before: Value,
    /// For a Service that is cut off from the running pods, the selector that wins them back.
    #[serde(default)]
    pub restored: Option<Value>,
    pub meanwhile: Value,
    pub after: Value,
    pub managed_fields: Value,
}

impl Migration {
    /// `live` is the workloads, Pods, consumers and Namespaces in the cluster; `render` may be empty.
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
    pub fn uid(&self) -> &str {
        self.original["metadata"]["uid"].as_str().unwrap_or_default()
    }

    pub fn new_service_name(&self) -> Option<&Value> {
        self.fields.get("spec.serviceName")
    }

    /// The labels of one of its pods, revisions or ReplicaSets, brought over to the new selector.
    pub fn relabelled(&self, labels: &Labels) -> Labels {
        let mut labels = labels.clone();
        labels.retain(|key, _| self.labels_after.contains_key(key) || !self.labels_before.contains_key(key));
        let changed =
            self.labels_after.iter().filter(|(key, value)| self.labels_before.get(*key) != Some(value));
        labels.extend(changed.chain(&self.bridge).map(|(key, value)| (key.clone(), value.clone())));
        self.to.satisfied_by(&labels, &self.labels_after)
    }

    /// No label changes its value or goes, so the new ones can be given while the old controller runs.
    pub fn only_adds_labels(&self) -> bool {
        self.from.matches(&self.labels_after)
            && self.labels_before.iter().all(|(key, value)| self.labels_after.get(key) == Some(value))
    }
}
