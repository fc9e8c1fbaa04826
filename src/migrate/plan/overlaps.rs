//! Workloads whose selectors match each other's pods: which of those overlaps may be made, and whose
//! pods need protecting from adoption.

use indexmap::IndexMap;

use super::{Consent, Move, Refusal};
use crate::baseline::{Entry, Snapshot};
use crate::model::{Id, Labels, Object, Record, Selector};

/// A workload, or a pod that has none, as it is and as the migration leaves it.
struct Party<'p> {
    id: &'p Id,
    selector_before: Option<&'p Selector>,
    selector_after: Option<&'p Selector>,
    /// Of its template and its pods.
    labels_before: Vec<&'p Labels>,
    labels_after: Vec<&'p Labels>,
}

/// Refuses an overlap that is new, unless it was consented to, and marks the moves that have rivals.
pub fn decide(
    moves: &mut [Move],
    render: &[Object],
    snapshot: &Snapshot,
    consent: Consent,
) -> Result<(), Refusal> {
    let moving: IndexMap<_, _> = moves.iter().map(|planned| (&planned.id, planned)).collect();
    let parties: IndexMap<_, _> = snapshot
        .entries
        .iter()
        .map(|(id, entry)| (id, Party::of(id, entry, moving.get(id).copied())))
        .collect();
    let rendered: IndexMap<_, _> =
        render.iter().filter_map(|object| Some((&object.id, Record::of(object)?))).collect();
    let mut has_rivals = Vec::new();
    for planned in moves.iter() {
        let mut rivals = 0;
        if let Some(own) = parties.get(&planned.id) {
            for other in
                parties.values().filter(|other| other.id != own.id && other.id.namespace == own.id.namespace)
            {
                refuse_a_new_overlap(own, other, &rendered, consent)?;
                if other.can_adopt_from(own) {
                    refuse_a_new_overlap(other, own, &rendered, consent)?;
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
    rendered: &IndexMap<&Id, Record>,
    consent: Consent,
) -> Result<(), Refusal> {
    let Some(selector) = wide.selector_after else { return Ok(()) };
    if !matches(wide.selector_after, &other.labels_after)
        || matches(wide.selector_before, &other.labels_before)
    {
        return Ok(());
    }
    let in_render = || {
        let (selector, labels) =
            (rendered.get(wide.id)?.selector.as_ref()?, rendered.get(other.id)?.pod_labels.as_ref()?);
        Some(selector.matches(labels))
    };
    // Where there is no render, the selectors that were asked for are all that there is.
    let is_intended = rendered.is_empty() || in_render() == Some(true);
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

fn matches(selector: Option<&Selector>, labels: &[&Labels]) -> bool {
    selector.is_some_and(|selector| labels.iter().any(|labels| selector.matches(labels)))
}

impl<'p> Party<'p> {
    fn of(id: &'p Id, entry: &'p Entry, planned: Option<&'p Move>) -> Self {
        let template = entry.record.as_ref().and_then(|record| record.pod_labels.as_ref());
        let pods = entry.pods.iter().flat_map(|pods| &pods.distinct).map(|pod| &pod.labels);
        let labels_before: Vec<_> = template.into_iter().chain(pods).collect();
        Self {
            id,
            selector_before: entry.selector(),
            selector_after: planned.map(|planned| &planned.to).or(entry.selector()),
            labels_after: planned
                .map_or_else(|| labels_before.clone(), |planned| vec![&planned.labels_after]),
            labels_before,
        }
    }

    /// A Deployment adopts ReplicaSets. StatefulSets and DaemonSets adopt pods and revisions.
    fn can_adopt_from(&self, other: &Self) -> bool {
        self.id.kind != "Job" && (self.id.kind == "Deployment") == (other.id.kind == "Deployment")
    }

    fn ever_matches(&self, other: &Self) -> bool {
        [self.selector_before, self.selector_after]
            .into_iter()
            .any(|selector| matches(selector, &other.labels_before) || matches(selector, &other.labels_after))
    }
}
