//! Builds the rows of the summary table: for each workload that a repair affects, whether its pods restart and which
//! other objects were edited to go on selecting them.

use indexmap::IndexMap;

use super::Plan;
use super::workload::Workload;
use crate::baseline::Baseline;
use crate::model::{Consumer, Id, Object};
use crate::problem::WorkloadSummary;
use crate::selection::PodSetId;

/// Returns one row for each workload that was edited, or for whose sake another object was edited. `held` lists
/// those other objects by workload. The `rules` of each row are left empty, to be filled in from the findings.
pub fn summarise(
    workloads: &[Workload],
    baseline: &Baseline,
    mut held: IndexMap<PodSetId, Vec<Id>>,
    plan: &Plan,
) -> Vec<WorkloadSummary> {
    let mut rows = Vec::new();
    for (position, workload) in workloads.iter().enumerate() {
        let consumers = held.swap_remove(&PodSetId(position)).unwrap_or_default();
        if consumers.is_empty() && !plan.edits.contains_key(&workload.position) {
            continue;
        }
        let restarts = restarts(workload, baseline, plan);
        let rendered = || workload.rendered.selector.clone().unwrap_or_default().to_string();
        let selectors = workload.pinned.map(|running| [running.to_string(), rendered()]);
        rows.push(WorkloadSummary {
            selectors,
            id: workload.object.id.clone(),
            rules: Vec::new(),
            restarts,
            consumers,
        });
    }
    rows
}

/// Whether applying the output replaces the workload's pods because their labels, or their affinity or topology
/// spread terms, differ from the running ones. Returns `None` if the baseline cannot tell.
fn restarts(workload: &Workload, baseline: &Baseline, plan: &Plan) -> Option<bool> {
    if !rolls_out(workload.object) {
        return Some(false);
    }
    // A workload that the baseline lacks is being installed for the first time, so it has no pods to restart. A lock
    // file may be out of date, though, so its lack of the workload proves nothing.
    let Some(running) = workload.running else {
        return (baseline.is_given && !baseline.has_lock).then_some(false);
    };
    let running_labels = workload.record_in_baseline()?.pod_labels.as_ref()?;
    if Some(running_labels) != workload.pod_labels() {
        return Some(true);
    }
    let terms = Consumer::selectors_of(&plan.edited(workload.position, workload.object));
    match &running.selectors {
        Some(running_terms) => Some(
            running_terms.len() != terms.len()
                || terms.iter().any(|(path, term)| {
                    running_terms.get(path).is_none_or(|old| old.written != term.written)
                }),
        ),
        None => terms.is_empty().then_some(false),
    }
}

/// Whether a change to the workload's pod template replaces its existing pods.
fn rolls_out(workload: &Object) -> bool {
    let keeps_its_pods = ["Job", "CronJob", "Pod", "ReplicaSet", "ReplicationController"];
    !keeps_its_pods.contains(&workload.id.kind.as_str())
        && workload.text("spec.updateStrategy.type") != Some("OnDelete")
}
