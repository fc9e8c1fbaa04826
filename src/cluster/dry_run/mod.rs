//! Asks the API server whether it would accept each object, before any object is applied.
//!
//! Only the API server knows its defaults, its CRDs' validation rules, its admission policies and quotas, and which
//! manager owns a field. So its answer overrides what selector-guard predicts from its own table of immutable
//! fields. Only Helm or kubectl knows which request it will send, so the real program is run against a [`proxy`]
//! that turns each write into a dry run. The result is a list of [`DryRunStep`]s.

pub mod doubts;
pub mod live;
pub mod proxy;
pub mod refusal;
mod step;

use indexmap::{IndexMap, IndexSet};

use super::Cluster;
use crate::model::{Id, Object};
use crate::problem::{Problem, Rule, listed};
use crate::repair::Plan;

#[cfg(test)]
pub use step::testing;
pub use step::{Action, Answer, DryRunStep};

/// An index of the rendered objects, so that a problem about a step can point at the object's manifest.
pub struct Manifests<'m> {
    cluster: &'m Cluster,
    /// The key is the object's id, and whether the object is a hook.
    by_id: IndexMap<(Id, bool), Object>,
}

impl<'m> Manifests<'m> {
    pub fn new(cluster: &'m Cluster, objects: impl IntoIterator<Item = Object>) -> Self {
        let mut by_id = IndexMap::new();
        for object in objects {
            // Only the API server knows whether a kind is namespaced, so each object is indexed with and without a
            // namespace.
            for namespace in [Some(cluster.namespace_of(&object)), None] {
                by_id.insert((object.id.in_namespace(namespace), object.is_hook()), object.clone());
            }
        }
        Self { cluster, by_id }
    }

    /// Returns the rendered object that `step` writes. If the render does not have it, as for a deletion, returns
    /// the object in the cluster.
    pub fn of(&self, step: &DryRunStep) -> Object {
        let rendered = self.by_id.get(&(step.id.clone(), step.is_hook));
        rendered.cloned().unwrap_or_else(|| step.object_in(self.cluster))
    }
}

/// Replaces the refusals that `plan` predicts for the steps' objects by the API server's real answers. A prediction
/// stays if the dry run is inconclusive, or if no step is about its object.
///
/// `earlier(position)` returns the steps that will have been taken before the step at that position.
pub fn review<'s>(
    steps: &'s [DryRunStep],
    earlier: impl Fn(usize) -> &'s [DryRunStep],
    manifests: &Manifests,
    plan: &mut Plan,
) {
    let mut predictions = IndexMap::<Option<Id>, Vec<Problem>>::new();
    for problem in std::mem::take(&mut plan.predicted_refusals) {
        predictions.entry(problem.object_id().cloned()).or_default().push(problem);
    }
    // An object that is known to be invalid already, as for a malformed selector, has a clearer problem than the
    // API server's refusal would give. It is not reported twice.
    let sure_refusals = plan.problems.iter().filter(|problem| problem.risk.is_sure_refusal());
    let refused: IndexSet<_> = sure_refusals.filter_map(Problem::object_id).cloned().collect();

    let mut unknown = IndexMap::<String, Vec<Id>>::new();
    for (position, step) in steps.iter().enumerate() {
        let object = manifests.of(step);
        // If the next step writes the same object, the predictions are left for that step.
        let is_taken_again = steps[position + 1..].iter().take(1).any(|next| next.id == step.id);
        let predicted = if step.is_hook || is_taken_again {
            None
        } else {
            predictions.swap_remove(&Some(object.id.clone()))
        };
        let (Some(failure), predicted) = (&step.refusal, predicted.unwrap_or_default()) else { continue };
        if let Some(doubt) = doubts::about(step, failure, earlier(position)) {
            unknown.entry(doubt).or_default().push(object.id.clone());
            // An object that is deleted and created again cannot be refused for a changed immutable field.
            let is_made_afresh =
                earlier(position).iter().any(|other| other.id == step.id && other.action == Action::Delete);
            if !is_made_afresh {
                plan.predicted_refusals.extend(predicted);
            }
        } else if !refused.contains(&object.id) {
            plan.predicted_refusals.extend(refusal::problems(
                &object,
                step,
                failure,
                predicted,
                manifests.cluster,
            ));
        }
    }
    plan.predicted_refusals.extend(predictions.into_values().flatten());
    for (doubt, ids) in unknown {
        let what = format!("a dry run cannot check {}: {doubt}", listed(ids));
        plan.problems.push(Problem::new(Rule::NotCompared, what));
    }
}
