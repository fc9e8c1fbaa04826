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

/// With more edits than this in one object, [`Plan::changed_parts`] returns the whole object as one part.
const MANY_EDITS: usize = 100;

/// A change to one field of an object. A null value removes the field. A path that ends just past the last item of a
/// list appends an item.
pub struct Edit {
    pub path: Path,
    /// The new value. It is a `Node` because that takes less memory than a JSON `Value`, and can be shared with the
    /// problem that proposes the edit.
    pub value: Node,
}

/// The edits, pins and problems of one run. Each `usize` in it is the position of an object in the render.
#[derive(Default)]
pub struct Plan {
    pub edits: BTreeMap<usize, Vec<Edit>>,
    pub pins: Vec<Pin>,
    pub problems: Vec<Problem>,
    /// Changes to immutable fields that no pin can undo, as far as that can be told without the API server.
    /// They are kept apart from the other problems, because the answer to a dry run replaces them.
    pub predicted_refusals: Vec<Problem>,
    /// Selectors that still have a key from a failed upgrade in the cluster, each with the edit that corrects it. A
    /// client-side apply removes only the keys that the last successful apply wrote, so it would leave that key in
    /// place.
    pub leftover_keys: Vec<(usize, Edit)>,
    /// The workloads that have a counterpart in the baseline.
    pub compared: Vec<usize>,
    /// The workloads that are missing from the lock file, if the baseline has a lock file.
    pub unlocked: Vec<usize>,
    /// The workloads that were pinned, or whose pod labels had to change.
    pub repaired: BTreeSet<usize>,
    /// The workloads whose repair is stopped by an error.
    pub blocked: BTreeSet<usize>,
    /// The workloads that were not pinned, and whose pod labels were changed to satisfy their selector. Each comes
    /// with the refusal that `check` and `audit` report in place of that repair.
    pub mismatches: Vec<(usize, Problem)>,
    /// The labels that pods keep, although the render drops them, because a running Service selects on them.
    pub kept_for_services: ServiceKeys,
    pub has_stripped_a_key: bool,
    pub early_hooks: EarlyHooks,
    /// The render is a Helm preview, which may have other values than the real upgrade. No predicted refusal is
    /// certain then.
    pub is_preview: bool,
    /// The rows of the summary table.
    pub workloads: Vec<WorkloadSummary>,
}

impl Plan {
    /// Whether the upgrade gets past the API server only with this plan's edits.
    pub fn repairs_a_selector(&self) -> bool {
        !self.pins.is_empty() || !self.mismatches.is_empty()
    }

    /// Removes and returns all the problems, including the predicted refusals. A refusal is marked as uncertain if
    /// the render is a preview, or if a hook seems to delete the object first.
    pub fn take_problems(&mut self) -> Vec<Problem> {
        for refusal in &mut self.predicted_refusals {
            self.early_hooks.qualify(refusal);
            refusal.risk.is_certain &= !self.is_preview;
        }
        let mut problems = std::mem::take(&mut self.problems);
        problems.append(&mut self.predicted_refusals);
        problems
    }

    /// Returns `object`, which is at `position` in the render, with the plan's edits applied.
    pub fn edited<'o>(&self, position: usize, object: &'o Object) -> Cow<'o, Object> {
        let Some(edits) = self.edits.get(&position) else { return Cow::Borrowed(object) };
        let changes: Vec<_> = edits.iter().map(|edit| (&edit.path.0[..], &edit.value)).collect();
        let node = object.origin.node.with(&changes);
        Cow::Owned(Object { origin: object.origin.descend(&node), ..object.clone() })
    }

    /// Returns the parts of the object that change, each with its new value.
    ///
    /// The code that splices edits into YAML text can only replace what exists. So adding or removing a label is
    /// returned as a change to the whole `labels` map. No returned part lies inside another.
    pub fn changed_parts(&self, position: usize, object: &Object) -> Vec<(Path, Value)> {
        let mut parts = Vec::new();
        let edits = self.edits.get(&position).map_or(&[][..], Vec::as_slice);
        if edits.len() > MANY_EDITS {
            // Looking up each of many keys in its mapping would take quadratic time. Return the whole object, and let
            // the splicing code find what differs.
            let whole = Path::default();
            let value = self.edited(position, object).get(&whole);
            return vec![(whole, value)];
        }
        for Edit { path, value } in edits {
            // Skip an edit that changes nothing. Such edits exist so that exported patches also set the value.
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
        parts.sort();
        parts.dedup_by(|inner, outer| inner.0.starts_with(&outer.0));
        let edited = self.edited(position, object);
        parts.into_iter().map(|part| (part.clone(), edited.get(&part))).collect()
    }

    pub(super) fn set(&mut self, object: usize, path: Path, value: &Value) {
        self.edits.entry(object).or_default().push(Edit { path, value: value.into() });
    }

    /// Adds an edit, and records `problem` with the new value as its proposed change.
    pub(super) fn propose(&mut self, object: usize, path: Path, value: &Value, problem: Problem) {
        let value = Node::from(value);
        self.problems.push(problem.proposing(value.clone()));
        self.edits.entry(object).or_insert_with(|| Vec::with_capacity(2)).push(Edit { path, value });
    }

    /// Adds the edits that turn the labels `from` into `to`. There is one edit for each key that differs, so that an
    /// exported patch does not overwrite the other labels of a later release.
    pub(super) fn relabel(&mut self, object: usize, path: &Path, from: &Labels, to: &Labels) {
        let removed = from.keys().filter(|key| !to.contains_key(*key));
        for key in removed.chain(to.keys().filter(|key| from.get(*key) != to.get(*key))) {
            self.set(object, path.with(Step::Key(key.into())), &json!(to.get(key)));
        }
    }
}
