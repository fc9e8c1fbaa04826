//! What a run has decided: the edits, the pins and the problems.
//!
//! Every command makes one plan and acts on it. The filter splices its edits into the render, `patches` writes
//! them as patches, and `check` reports its pins as the changes that the API server would refuse.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::early_hooks::EarlyHooks;
use super::pin::Pin;
use super::service_labels::ServiceKeys;
use crate::model::{Labels, Object};
use crate::problem::{Problem, WorkloadSummary};
use crate::yaml::{Node, Path, Step};

const MANY_EDITS: usize = 100;

/// Sets one field. Null removes it, and the position just past the end of a list adds an item.
pub struct Edit {
    pub path: Path,
    /// A node, which is smaller than a value, and which the problem that proposes it shares.
    pub value: Node,
}

/// Objects are named by their positions in the render.
#[derive(Default)]
pub struct Plan {
    pub edits: BTreeMap<usize, Vec<Edit>>,
    pub pins: Vec<Pin>,
    pub problems: Vec<Problem>,
    /// Changes to immutable fields that no pin can undo, as far as that can be told without the API server.
    /// They are kept apart from the other problems, because the answer to a dry run replaces them.
    pub predicted_refusals: Vec<Problem>,
    /// Selectors in the cluster that still have a key from a failed upgrade, with the value that they need.
    /// A client-side apply removes only what the last successful one wrote, so it would leave that key.
    pub leftover_keys: Vec<(usize, Edit)>,
    /// The workloads that have a counterpart in the baseline.
    pub compared: Vec<usize>,
    /// The workloads that the baseline should have, since it is a lock, and does not.
    pub unlocked: Vec<usize>,
    /// The workloads that the API server would refuse as they are rendered.
    pub repaired: BTreeSet<usize>,
    /// The workloads whose repair an error stands in the way of.
    pub blocked: BTreeSet<usize>,
    /// For each workload whose pod labels were made to fit its selector, what the API server would have said.
    pub mismatches: Vec<(usize, Problem)>,
    /// The labels that pods keep, although the render drops them, because a running Service selects on them.
    pub kept_for_services: ServiceKeys,
    pub has_stripped_a_key: bool,
    pub early_hooks: EarlyHooks,
    /// The render may have other values than the upgrade will, so no refusal of it is certain.
    pub is_preview: bool,
    pub workloads: Vec<WorkloadSummary>,
}

impl Plan {
    /// Whether the upgrade gets past the API server only with this plan's edits.
    pub fn repairs_a_selector(&self) -> bool {
        !self.pins.is_empty() || !self.mismatches.is_empty()
    }

    /// Takes all the problems out, for the report.
    pub fn take_problems(&mut self) -> Vec<Problem> {
        for refusal in &mut self.predicted_refusals {
            self.early_hooks.qualify(refusal);
            refusal.risk.is_certain &= !self.is_preview;
        }
        let mut problems = std::mem::take(&mut self.problems);
        problems.append(&mut self.predicted_refusals);
        problems
    }

    /// The object at this position as it will be applied.
    pub fn edited<'o>(&self, position: usize, object: &'o Object) -> Cow<'o, Object> {
        let Some(edits) = self.edits.get(&position) else { return Cow::Borrowed(object) };
        let changes: Vec<_> = edits.iter().map(|edit| (&edit.path.0[..], &edit.value)).collect();
        let node = object.origin.node.with(&changes);
        Cow::Owned(Object { origin: object.origin.descend(&node), ..object.clone() })
    }

    /// The parts of the object that change, with their new values. Each is a part that the object has
    /// already, as the splicer needs, and none lies inside another.
    pub fn changed_parts(&self, position: usize, object: &Object) -> Vec<(Path, Value)> {
        let mut parts = Vec::new();
        let edits = self.edits.get(&position).map_or(&[][..], Vec::as_slice);
        for Edit { path, value } in edits.iter().filter(|_| edits.len() <= MANY_EDITS) {
            // Some edits only repeat what is there, for the sake of exported patches.
            let present = object.origin.node.find(path);
            if present.map_or(value.is_null(), |present| {
                present.as_str().is_some_and(|text| value.as_str() == Some(text))
            }) {
                continue;
            }
            let mut part = if value.is_null() { path.parent() } else { path.clone() };
            while object.origin.node.find(&part).is_none() {
                part.0.pop();
            }
            parts.push(part);
        }
        // Looking each of many keys up in its mapping would take quadratic time. The splicer finds what differs.
        parts.extend((edits.len() > MANY_EDITS).then(Path::default));
        parts.sort();
        parts.dedup_by(|inner, outer| inner.0.starts_with(&outer.0));
        let edited = self.edited(position, object);
        parts.into_iter().map(|part| (part.clone(), edited.get(&part))).collect()
    }

    pub(super) fn set(&mut self, object: usize, path: Path, value: &Value) {
        self.edits.entry(object).or_default().push(Edit { path, value: value.into() });
    }

    /// Makes the change that the problem is about, and records the problem.
    pub(super) fn propose(&mut self, object: usize, path: Path, value: &Value, problem: Problem) {
        let value = Node::from(value);
        self.problems.push(problem.proposing(value.clone()));
        self.edits.entry(object).or_insert_with(|| Vec::with_capacity(2)).push(Edit { path, value });
    }

    /// Key by key, so that a patch made of these leaves a later release's labels alone.
    pub(super) fn relabel(&mut self, object: usize, path: &Path, from: &Labels, to: &Labels) {
        let removed = from.keys().filter(|key| !to.contains_key(*key));
        for key in removed.chain(to.keys().filter(|key| from.get(*key) != to.get(*key))) {
            self.set(object, path.with(Step::Key(key.into())), &json!(to.get(key)));
        }
    }
}
