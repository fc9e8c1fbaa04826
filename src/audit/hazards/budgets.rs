//! Pods under two PodDisruptionBudgets, which the API server refuses to evict.
//! <https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/registry/core/pod/storage/eviction.go>

use indexmap::{IndexMap, IndexSet};

use super::{Survey, stays};
use crate::baseline::Entry;
use crate::finding::{Finding, Rule};
use crate::model::{Id, Scope, Selector};
use crate::selection::{Phase, PodSetId};

pub(super) fn find(survey: &Survey, own_releases: &IndexSet<&str>) -> Vec<Finding> {
    let is_budget = |id: &Id| id.kind == "PodDisruptionBudget" && id.group == "policy";
    let selector_in = |entry: &Entry| Some(entry.selectors.as_ref()?.get("spec.selector")?.written.clone());
    let rendered = survey.baseline.ids.iter().enumerate().filter(|(_, id)| is_budget(id)).filter_map(
        |(position, id)| {
            let edited = survey.edited(position);
            let selector = edited
                .has("spec.selector")
                .then(|| Selector::read(&edited.field("spec.selector")).ok())??;
            Some((id, selector, survey.earlier(position).and_then(selector_in)))
        },
    );
    let outside = survey
        .baseline
        .outside_the_render()
        .filter(|(id, entry)| is_budget(id) && stays(entry, own_releases));
    let outside = outside.filter_map(|(id, entry)| Some((id, selector_in(entry)?, selector_in(entry))));
    // Many budgets may have one selector, and two of those are enough to show the overlap.
    let mut repeats = IndexMap::<_, usize>::new();
    let mut by_workload = IndexMap::<PodSetId, Vec<(&Id, bool)>>::new();
    for (id, selector, earlier) in rendered.chain(outside) {
        let count = repeats.entry((id.namespace.clone(), selector.clone())).or_default();
        *count += 1;
        for set in (*count <= 2)
            .then(|| survey.index.select(&selector, &Scope::only(id.namespace.as_deref()), Phase::Repaired))
            .into_iter()
            .flatten()
        {
            let was_so = earlier
                .as_ref()
                .zip(survey.earlier_pod_labels(set))
                .is_some_and(|(earlier, labels)| earlier.matches(labels));
            by_workload.entry(set).or_default().push((id, was_so));
        }
    }
    let finding = |(set, budgets): (PodSetId, Vec<(&Id, bool)>)| {
        let workload = survey.workloads[set.0].object;
        let is_new = budgets.iter().filter(|(_, was_so)| *was_so).count() < 2;
        let [(one, _), (other, _), ..] = budgets[..] else { return None };
        let path = workload.pod_labels_path().filter(|_| {
            is_new && !workload.is_hook() && !workload.is_ignored() && !workload.kind.is_batch()
        })?;
        let what = format!(
            "its pods are under both PodDisruptionBudget {} and {}, so none of them can be evicted",
            one.name, other.name
        );
        Some(
            Finding::about(Rule::BudgetsOverlap, workload, &path, what)
                .with_help("remove one budget, or narrow its selector"),
        )
    };
    by_workload.into_iter().filter_map(finding).collect()
}
