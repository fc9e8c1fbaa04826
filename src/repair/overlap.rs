//! Finds workloads whose selector matches another workload's pods because of a repair.
//!
//! Say a chart narrows a Deployment's selector from `app=shop` to `app=shop,component=web`, and adds a worker whose
//! pods have `app=shop,component=worker`. The pin puts `app=shop` back, which also matches the worker's pods.

use indexmap::IndexMap;

use super::Plan;
use super::advice::with_migration;
use super::workload::Workload;
use crate::baseline::Baseline;
use crate::model::{Object, Scope};
use crate::problem::{Problem, Rule};
use crate::selection::{Overlap, Phase, PodIndex, PodSet, PodSetId, PodSets};
use crate::yaml::Path;

#[derive(Default)]
pub struct Overlaps {
    /// The workloads whose selector the repair makes match another workload's pods.
    pub widened: PodSets,
    /// The workloads whose repair is refused, because an autoscaler would count one workload's pods as the other's.
    pub blocked: PodSets,
}

/// Adds a warning to the plan for each overlap that the repair causes. If the overlap is not running today and an
/// autoscaler targets the workload, it also adds an error, because the autoscaler finds its pods through the
/// workload's selector.
pub fn report(
    workloads: &[Workload],
    render: &[Object],
    baseline: &Baseline,
    index: &PodIndex,
    plan: &mut Plan,
) -> Overlaps {
    let mut overlaps = Overlaps::default();
    if !workloads.iter().any(|workload| workload.needs_repair) {
        return overlaps;
    }
    let mut autoscalers = IndexMap::<_, Vec<_>>::new();
    for (object, id) in render.iter().zip(&baseline.ids) {
        let Some(keys) = object.kind.scale_target.as_deref() else { continue };
        if object.is_ignored() {
            continue;
        }
        let kind = object.text(&format!("{keys}.kind")).unwrap_or("Deployment");
        let name = object.text(&format!("{keys}.name")).unwrap_or_default();
        autoscalers.entry((kind, name)).or_default().push((
            object,
            id.namespace.as_deref(),
            Path::dotted(keys),
        ));
    }
    for (own, workload) in
        workloads.iter().enumerate().filter(|(_, workload)| workload.pod_labels().is_some())
    {
        let (Some(selector), Some(path)) = (workload.selector(), workload.object.selector_path()) else {
            continue;
        };
        let home = workload.id.namespace.as_deref();
        let is_the_repairs_doing = |other: &PodSet| {
            Overlap::of(&workload.selector_stages(), &other.label_stages())
                .is_some_and(|overlap| !overlap.is_rendered)
        };
        let mut gained = index.select(selector, &Scope::only(home), Phase::Repaired);
        gained.retain(|other| {
            index[*other].id != workload.id
                && !index[*other].is_incidental
                && is_the_repairs_doing(&index[*other])
        });
        if gained.is_empty() {
            continue;
        }
        overlaps.widened.insert(PodSetId(own));
        let others = index.names(&gained);
        // An overlap that is running today leaves an autoscaler no worse off than before, so only new overlaps are
        // errors.
        let is_new = |other: &PodSetId| {
            Overlap::of(&workload.selector_stages(), &index[*other].label_stages())
                .is_some_and(|overlap| !overlap.is_running)
        };
        gained.retain(is_new);
        let verb = if gained.is_empty() { "goes on matching" } else { "also matches" };
        let what = format!("after the repair, its selector {verb} the pods of {others}");
        let overlap =
            Problem::about(Rule::SelectorOverlap, workload.object, &path, what).note("selector", selector);
        plan.problems.push(overlap.with_help(
            "each controller can adopt the other's orphaned pods or ReplicaSets; run `selector-guard migrate` to move this workload to its new selector",
        ));
        for (autoscaler, namespace, path) in
            autoscalers.get(&(workload.id.kind.as_str(), workload.id.name.as_str())).into_iter().flatten()
        {
            if gained.is_empty() || namespace.zip(home).is_some_and(|(one, other)| one != other) {
                continue;
            }
            let what = format!(
                "after the repair, this autoscaler would count the pods of {} as those of {}",
                index.names(&gained),
                workload.object.id
            );
            let problem =
                Problem::about(Rule::ConsumerConflict, autoscaler, path, what).note("selector", selector);
            plan.problems.push(with_migration(problem, &[PodSetId(own)].into(), index, baseline));
            overlaps.blocked.extend(gained.iter().copied().chain([PodSetId(own)]));
        }
    }
    overlaps
}
