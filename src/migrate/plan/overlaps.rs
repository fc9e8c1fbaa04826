//! Workloads whose selectors match each other's pods: which of those overlaps may be made, and whose
//! pods need protecting from adoption.

use indexmap::IndexMap;

use super::{Consent, Move, Refusal};
use crate::baseline::{Entry, Snapshot};
use crate::model::{Id, Labels, Object, Record, Selector};
use crate::selection::{Overlap, Stages};

/// A workload, or a pod that has none, as it is and as the migration leaves it.
struct Party<'p> {
    id: &'p Id,
    selector: Stages<Option<&'p Selector>>,
    /// Of its template and its pods.
    labels: Stages<Vec<&'p Labels>>,
}

/// Refuses an overlap that is new, unless it was consented to, and marks the moves that have rivals.
pub fn decide(
    moves: &mut [Move],
    render: &[Object],
    snapshot: &Snapshot,
    consent: Consent,
) -> Result<(), Refusal> {
    let moving: IndexMap<_, _> = moves.iter().map(|planned| (&planned.id, planned)).collect();
    let rendered: IndexMap<_, _> =
        render.iter().filter_map(|object| Some((&object.id, Record::of(object)?))).collect();
    let parties: IndexMap<_, _> = snapshot
        .entries
        .iter()
        .map(|(id, entry)| (id, Party::of(id, entry, rendered.get(id), moving.get(id).copied())))
        .collect();
    let mut has_rivals = Vec::new();
    for planned in moves.iter() {
        let mut rivals = 0;
        if let Some(own) = parties.get(&planned.id) {
            for other in
                parties.values().filter(|other| other.id != own.id && other.id.namespace == own.id.namespace)
            {
                refuse_a_new_overlap(own, other, !rendered.is_empty(), consent)?;
                if other.can_adopt_from(own) {
                    refuse_a_new_overlap(other, own, !rendered.is_empty(), consent)?;
                    rivals += usize::from(other.ever_matches(own));
                }
            }
        }
        has_rivals.push(rivals > 0);
    }
    moves.iter_mut().zip(has_rivals).for_each(|(planned, has_rivals)| planned.has_rivals = has_rivals);
    Ok(())
}

fn refuse_a_new_overlap(
    wide: &Party,
    other: &Party,
    has_a_render: bool,
    consent: Consent,
) -> Result<(), Refusal> {
    let overlap = Overlap::of(&wide.selector, &other.labels).filter(|overlap| !overlap.is_running);
    let (Some(selector), Some(overlap)) = (wide.selector.result, overlap) else { return Ok(()) };
    // Where there is no render, the selectors that were asked for are all that there is.
    let is_intended = !has_a_render || overlap.is_rendered;
    // A Pod with no workload would be adopted.
    let is_possible = is_intended && other.id.kind != "Pod";
    if is_possible && consent.to_overlap {
        return Ok(());
    }
    Err(Refusal {
        reason: format!(
            "the selector {selector} would take the pods of {} as well as those of {}",
            other.id, wide.id
        ),
        help: if is_possible {
            "add a label to it that only its own pods have; or accept that with `--allow-overlap`, and no pod changes owner"
        } else {
            "add a label to it that only its own pods have"
        },
    })
}

impl<'p> Party<'p> {
    fn of(id: &'p Id, entry: &'p Entry, rendered: Option<&'p Record>, planned: Option<&'p Move>) -> Self {
        let template = entry.record.as_ref().and_then(|record| record.pod_labels.as_ref());
        let pods = entry.pods.iter().flat_map(|pods| &pods.distinct).map(|pod| &pod.labels);
        let labels_before: Vec<_> = template.into_iter().chain(pods).collect();
        Self {
            id,
            selector: Stages {
                running: entry.selector(),
                rendered: rendered.and_then(|record| record.selector.as_ref()),
                result: planned.map(|planned| &planned.to).or(entry.selector()),
            },
            labels: Stages {
                rendered: Vec::from_iter(rendered.and_then(|record| record.pod_labels.as_ref())),
                result: planned.map_or_else(|| labels_before.clone(), |planned| vec![&planned.labels_after]),
                running: labels_before,
            },
        }
    }

    /// A Deployment adopts ReplicaSets. StatefulSets and DaemonSets adopt pods and revisions.
    fn can_adopt_from(&self, other: &Self) -> bool {
        self.id.kind != "Job" && (self.id.kind == "Deployment") == (other.id.kind == "Deployment")
    }

    fn ever_matches(&self, other: &Self) -> bool {
        let pods = || other.labels.running.iter().chain(&other.labels.result);
        [self.selector.running, self.selector.result]
            .into_iter()
            .flatten()
            .any(|selector| pods().any(|labels| selector.matches(labels)))
    }
}
