//! Sums up, for each workload that a repair changes, what that does to its pods.

use indexmap::IndexMap;

use super::Plan;
use super::workload::Workload;
use crate::baseline::Baseline;
use crate::model::{Consumer, Id, Object};
use crate::problem::WorkloadSummary;
use crate::selection::PodSetId;

/// `held` has the consumers that were edited for each workload's sake. The rows have no rules yet.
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

fn restarts(workload: &Workload, baseline: &Baseline, plan: &Plan) -> Option<bool> {
    if !rolls_out(workload.object) {
        return Some(false);
    }
    // What a baseline lacks is a first install, unless the baseline is a lock that is behind.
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

/// Whether a change to its template replaces the pods that it has.
fn rolls_out(workload: &Object) -> bool {
    let keeps_its_pods = ["Job", "CronJob", "Pod", "ReplicaSet", "ReplicationController"];
    !keeps_its_pods.contains(&workload.id.kind.as_str())
        && workload.text("spec.updateStrategy.type") != Some("OnDelete")
}
