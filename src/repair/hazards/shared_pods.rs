//! Finds workloads whose selector, as its author wrote it, matches another workload's pods. For example, a
//! Deployment on `app=shop` also matches a worker's pods with `app=shop,component=worker`. Overlaps that a repair
//! causes are reported by `repair/overlap.rs`.

use indexmap::{IndexMap, IndexSet};

use super::{Survey, outlives_the_upgrade};
use crate::model::{Scope, Selector};
use crate::problem::{Problem, Rule, first_few};
use crate::repair::Workload;
use crate::selection::{Overlap, Phase, PodSetId, Stages};

const HELP: &str = "give each workload a selector label that the other's pods lack; to change the selector of a running workload, see `selector-guard migrate`";

/// Returns a problem for each overlap that the baseline does not have already. An audit gets every overlap.
pub(super) fn find(survey: &Survey, own_releases: &IndexSet<&str>) -> Vec<Problem> {
    // Many workloads may have the same selector, so the matches of each selector are computed once and cached.
    let mut known = IndexMap::new();
    let mut problems = Vec::new();
    let is_anything_new = survey.workloads.iter().enumerate().any(|(position, workload)| {
        survey.earlier_pod_labels(PodSetId(position)) != workload.pod_labels()
            || workload.selector() != workload.selector_in_baseline()
    });
    if !is_anything_new {
        return matched_from_outside(survey, own_releases);
    }
    for (own, workload) in survey.workloads.iter().enumerate() {
        let (Some(selector), Some(path)) = (workload.selector(), workload.object.selector_path()) else {
            continue;
        };
        if !keeps_pods_running(workload)
            || workload.object.is_ignored()
            || survey.widened.contains(&PodSetId(own))
        {
            continue;
        }
        let was_running = !survey.is_audit && workload.selector_in_baseline() == Some(selector);
        let namespace = workload.id.namespace.as_deref();
        let matched = known
            .entry((namespace, selector, was_running))
            .or_insert_with(|| newly_matched(survey, selector, namespace, was_running, own_releases));
        let count = matched.len() - usize::from(matched.contains(&PodSetId(own)));
        let others = matched.iter().filter(|set| **set != PodSetId(own)).map(|set| survey.index[*set].id);
        if count > 0 {
            let names = first_few(others.map(|id| format!("{} {}", id.kind, id.name)), count);
            let what = format!("its selector also matches the pods of {names}");
            let problem = Problem::about(Rule::SelectorOverlap, workload.object, &path, what);
            problems.push(problem.note("selector", selector).with_help(HELP));
        }
    }
    problems.extend(matched_from_outside(survey, own_releases));
    problems
}

/// Whether the workload has long-running pods of its own, so that an overlap with it is worth reporting.
///
/// A Job does not count, because its selector is generated. Nor does an Argo Rollout with `workloadRef`, which is
/// meant to match the pods of the workload that it refers to. Hooks, workloads scaled to zero and workloads that an
/// operator manages are left out too.
fn keeps_pods_running(workload: &Workload) -> bool {
    let object = workload.object;
    workload.selector().is_some()
        && workload.pod_labels().is_some()
        && !(object.kind.is_batch()
            || object.is_hook()
            || object.is_scaled_to_zero()
            || object.is_an_operators())
}

/// Returns the workloads whose pods the selector matches. If the same selector `was_running`, the workloads that it
/// matched in the baseline are left out.
fn newly_matched(
    survey: &Survey,
    selector: &Selector,
    namespace: Option<&str>,
    was_running: bool,
    own_releases: &IndexSet<&str>,
) -> IndexSet<PodSetId> {
    let scope = Scope::only(namespace);
    let mut matched = survey.index.select(selector, &scope, Phase::Repaired);
    matched.retain(|set| {
        keeps_pods_running(&survey.workloads[set.0]) && is_new(survey, selector, was_running, *set)
    });
    if !was_running {
        matched.extend(survey.index.select_running(selector, &scope).into_iter().filter(|set| {
            survey
                .staying(*set, own_releases)
                .is_some_and(|entry| entry.selector().is_some() && !entry.is_scaled_to_zero)
        }));
    }
    matched.into_iter().collect()
}

/// Returns a problem for each workload of the render whose new pods will match the selector of a workload outside
/// the render.
fn matched_from_outside(survey: &Survey, own_releases: &IndexSet<&str>) -> Vec<Problem> {
    let mut problems = IndexMap::new();
    for (id, entry) in survey.baseline.outside_the_render() {
        let Some(selector) = entry.selector() else { continue };
        if !outlives_the_upgrade(entry, own_releases) || entry.is_scaled_to_zero {
            continue;
        }
        for set in survey.index.select(selector, &Scope::only(id.namespace.as_deref()), Phase::Repaired) {
            let workload = &survey.workloads[set.0];

            let Some(path) = workload.object.pod_labels_path() else { continue };
            if keeps_pods_running(workload)
                && is_new(survey, selector, !survey.is_audit, set)
                && !workload.object.is_ignored()
            {
                problems.entry(set).or_insert_with(|| {
                    let what = format!(
                        "its pods also match the selector of {} {}, which is not in the render",
                        id.kind, id.name
                    );
                    Problem::about(Rule::SelectorOverlap, workload.object, &path, what)
                        .note("selector", selector)
                        .with_help(HELP)
                });
            }
        }
    }
    problems.into_values().collect()
}

/// Whether the selector will match these pods and did not match them before. `was_running` says that the baseline
/// has this same selector. If it does not, every match is new.
fn is_new(survey: &Survey, selector: &Selector, was_running: bool, pods: PodSetId) -> bool {
    let stages = Stages { running: was_running.then_some(selector), rendered: None, result: Some(selector) };
    Overlap::of(&stages, &survey.index[pods].label_stages()).is_some_and(|overlap| !overlap.is_running)
}
