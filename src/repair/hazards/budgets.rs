//! Finds pods that two PodDisruptionBudgets select. The API server refuses to evict such a pod, so a node drain hangs.
//! <https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/registry/core/pod/storage/eviction.go>

use indexmap::{IndexMap, IndexSet};

use super::{Survey, outlives_the_upgrade};
use crate::baseline::Entry;
use crate::model::{Id, Labels, Scope, Selector};
use crate::problem::{Problem, Rule};
use crate::selection::PodSetId;

/// Returns a problem for each workload whose pods will be under two PodDisruptionBudgets, and were not before.
/// PodDisruptionBudgets outside the render count too, if they will still exist after the upgrade.
pub(super) fn find(survey: &Survey, own_releases: &IndexSet<&str>) -> Vec<Problem> {
    let is_budget = |id: &Id| id.kind == "PodDisruptionBudget" && id.group == "policy";
    let selector_in = |entry: &Entry| Some(entry.selectors.as_ref()?.get("spec.selector")?.written.clone());
    let rendered = survey.baseline.ids.iter().enumerate().filter(|(_, id)| is_budget(id)).filter_map(
        |(position, id)| {
            let edited = survey.edited(position);
            if !edited.has("spec.selector") {
                return None;
            }
            let selector = Selector::read(&edited.field("spec.selector")).ok()?;
            Some((id, selector, survey.earlier(position).and_then(selector_in)))
        },
    );
    let outside = survey
        .baseline
        .outside_the_render()
        .filter(|(id, entry)| is_budget(id) && outlives_the_upgrade(entry, own_releases));
    let outside = outside.filter_map(|(id, entry)| Some((id, selector_in(entry)?, selector_in(entry))));
    let budgets: Vec<_> = rendered.chain(outside).collect();
    let after = first_two_budgets(survey, budgets.iter().map(|(id, selector, _)| (*id, selector)), |set| {
        survey.index[set].repaired
    });
    let earlier = budgets.iter().filter_map(|(id, _, earlier)| Some((*id, earlier.as_ref()?)));
    let before = first_two_budgets(survey, earlier, |set| survey.earlier_pod_labels(set));
    let problem = |(set, budgets): (PodSetId, Vec<&Id>)| {
        let workload = survey.workloads[set.0].object;
        let is_new = before.get(&set).is_none_or(|budgets| budgets.len() < 2);
        let [one, other] = budgets[..] else { return None };
        if !is_new || workload.is_hook() || workload.is_ignored() || workload.kind.is_batch() {
            return None;
        }
        let path = workload.pod_labels_path()?;
        let what = format!(
            "its pods are under both PodDisruptionBudget {} and {}, so none of them can be evicted",
            one.name, other.name
        );
        Some(
            Problem::about(Rule::BudgetsOverlap, workload, &path, what)
                .with_help("remove one of the two PodDisruptionBudgets, or narrow its selector"),
        )
    };
    after.into_iter().filter_map(problem).collect()
}

/// Returns, for each workload, the first two PodDisruptionBudgets that select its pods. Two are enough to show the
/// overlap.
fn first_two_budgets<'b>(
    survey: &Survey,
    budgets: impl Iterator<Item = (&'b Id, &'b Selector)>,
    pod_labels: impl Fn(PodSetId) -> Option<&'b Labels>,
) -> IndexMap<PodSetId, Vec<&'b Id>> {
    let mut found = IndexMap::<PodSetId, Vec<&Id>>::new();
    // PodDisruptionBudgets that differ only in their exclusions may each select nearly every workload. To avoid
    // trying every pair, they share one list of candidate workloads, and a workload leaves the list once two of them
    // select it.
    let mut candidates_by_terms = IndexMap::new();
    for (id, selector) in budgets {
        let namespace = id.namespace.as_deref();
        let required = selector.retaining(|term| term.is_positive());
        let candidates = candidates_by_terms
            .entry((namespace, required.clone()))
            .or_insert_with(|| survey.index.possible_matches(&required, &Scope::only(namespace)));
        candidates.retain(|set| {
            pod_labels(*set).is_some() && found.get(set).is_none_or(|budgets| budgets.len() < 2)
        });
        for set in candidates {
            if pod_labels(*set).is_some_and(|labels| selector.matches(labels)) {
                found.entry(*set).or_default().push(id);
            }
        }
    }
    found
}
