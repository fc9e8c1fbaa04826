//! Handles workloads whose selectors match each other's pods. For example, the selector `app=web` also matches a
//! canary's pods with `app=web,track=canary`.
//!
//! A migration may create such an overlap only with `--allow-overlap`. And where there is one, the other workload
//! could adopt the pods while their own workload is deleted, so those pods need protecting.

use indexmap::IndexMap;

use super::{Consent, Move, Refusal};
use crate::baseline::{Entry, Snapshot};
use crate::model::{Id, Labels, Object, Record, Selector};
use crate::selection::{Overlap, Stages};

/// The selector and the pod labels of one workload or bare Pod: as running, as rendered, and after the migration.
struct SelectorAndPods<'p> {
    id: &'p Id,
    selector: Stages<Option<&'p Selector>>,
    /// The labels of the pod template and of the running pods.
    labels: Stages<Vec<&'p Labels>>,
}

/// Refuses any overlap that the migration would create, unless the user has allowed it. Sets `has_rivals` on each
/// move whose orphaned pods another workload would adopt.
pub fn decide(
    moves: &mut [Move],
    render: &[Object],
    snapshot: &Snapshot,
    consent: Consent,
) -> Result<(), Refusal> {
    let moving: IndexMap<_, _> = moves.iter().map(|planned| (&planned.id, planned)).collect();
    let rendered: IndexMap<_, _> =
        render.iter().filter_map(|object| Some((&object.id, Record::of(object)?))).collect();
    let workloads: IndexMap<_, _> = snapshot
        .entries
        .iter()
        .map(|(id, entry)| (id, SelectorAndPods::of(id, entry, rendered.get(id), moving.get(id).copied())))
        .collect();
    let mut has_rivals = Vec::new();
    for planned in moves.iter() {
        let mut rivals = 0;
        if let Some(own) = workloads.get(&planned.id) {
            for other in workloads
                .values()
                .filter(|other| other.id != own.id && other.id.namespace == own.id.namespace)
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
    for (planned, has_rivals) in moves.iter_mut().zip(has_rivals) {
        planned.has_rivals = has_rivals;
    }
    Ok(())
}

/// Refuses if the selector of `wide` will match the pods of `other` after the migration, but does not today.
/// `--allow-overlap` permits that only if the user really asked for the overlap, and `other` is not a bare Pod.
fn refuse_a_new_overlap(
    wide: &SelectorAndPods,
    other: &SelectorAndPods,
    has_a_render: bool,
    consent: Consent,
) -> Result<(), Refusal> {
    let overlap = Overlap::of(&wide.selector, &other.labels).filter(|overlap| !overlap.is_running);
    let (Some(selector), Some(overlap)) = (wide.selector.result, overlap) else { return Ok(()) };
    // The overlap is intended if the render has it too. Without a render, the requested selectors are the only
    // statement of what the user wants.
    let is_intended = !has_a_render || overlap.is_rendered;
    // A bare Pod has no owner, so the workload would adopt it. That can never be allowed.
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
            "add a label to the selector that only this workload's pods have; or allow the overlap with `--allow-overlap`, which leaves every pod with its current owner"
        } else {
            "add a label to the selector that only this workload's pods have"
        },
    })
}

impl<'p> SelectorAndPods<'p> {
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

    /// Whether this workload adopts the kind of object that deleting `other` leaves orphaned. A Deployment adopts
    /// ReplicaSets. StatefulSets and DaemonSets adopt pods and ControllerRevisions.
    fn can_adopt_from(&self, other: &Self) -> bool {
        self.id.kind != "Job" && (self.id.kind == "Deployment") == (other.id.kind == "Deployment")
    }

    /// Whether this workload's selector matches the pods of `other` at any time before, during or after the
    /// migration.
    fn ever_matches(&self, other: &Self) -> bool {
        let pods = || other.labels.running.iter().chain(&other.labels.result);
        [self.selector.running, self.selector.result]
            .into_iter()
            .flatten()
            .any(|selector| pods().any(|labels| selector.matches(labels)))
    }
}
