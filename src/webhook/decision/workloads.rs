//! Pins an arriving workload to the selector of the stored workload, with the same repair that the filter makes.

use super::policies::{self, PinnedLabels};
use super::{Arrival, ClusterReader, Decision, with_mark};
use crate::baseline::{Baseline, Rank, Snapshot};
use crate::input::Render;
use crate::model::{Consumer, Host, Labels, Object, PinMark, Program, Record, Selector};
use crate::problem::{Harm, Problem, Result};
use crate::repair::{PinnedField, Purpose, Strippable, plan};
use crate::yaml::Path;

/// Repairs the arriving workload, and records in its pin mark what the client asked for. It objects if the pin would
/// put data at risk, or would make an access policy select the wrong pods.
pub fn decide(arrival: &Arrival, cluster: &dyn ClusterReader) -> Result<Decision> {
    let Arrival { object, stored, .. } = arrival;
    let Repaired { object: repaired, problems, has_pinned_claims } = repair(arrival, cluster)?;
    // The API server would accept a pinned workload that loses its data, so the webhook has to deny that itself.
    let (mut objections, problems): (Vec<_>, Vec<_>) = problems
        .into_iter()
        .partition(|problem| matches!(problem.risk.harm, Harm::DataDeleted | Harm::DataLeftBehind));
    if problems.iter().any(Problem::is_blocking) {
        return Ok(Decision::unchanged(problems));
    }
    let earlier = stored.as_ref().and_then(PinMark::of);
    let (asked_labels, mark) = what_was_asked(arrival, &repaired, earlier.as_ref(), has_pinned_claims);
    let kept_labels = repaired.pod_labels().unwrap_or_default();
    let is_repeated =
        mark == earlier && stored.as_ref().and_then(Object::pod_labels).as_ref() == Some(&kept_labels);
    if !is_repeated && asked_labels != kept_labels {
        let today = stored.as_ref().and_then(Object::pod_labels).unwrap_or_else(|| asked_labels.clone());
        let pinned = PinnedLabels { id: object.id.clone(), today, asked: asked_labels, kept: kept_labels };
        let before = stored.as_ref().and_then(PinnedLabels::of);
        objections.extend(policies::defeated_by(&pinned, before.as_ref(), cluster)?);
    }
    Ok(Decision {
        object: Some(with_mark(repaired.body(), PinMark::KEY, mark.as_ref())),
        problems,
        objections,
        is_repeated,
    })
}

struct Repaired {
    object: Object,
    problems: Vec<Problem>,
    /// True if the labels or annotations of a StatefulSet's volume claim template were pinned.
    has_pinned_claims: bool,
}

/// Runs the filter's repair, with the arriving workload as the render and the stored workload as the baseline.
fn repair(arrival: &Arrival, cluster: &dyn ClusterReader) -> Result<Repaired> {
    let Arrival { object, stored, kinds, .. } = arrival;
    let (mut objects, mut running) = (vec![object.clone()], Vec::from_iter(stored.clone()));
    // A new affinity or topology spread term may select another workload by labels that a pin keeps off that
    // workload's pods. Add the namespace's pinned workloads, so that the repair can adjust the term.
    if Consumer::selectors_of(object) != stored.as_ref().map(Consumer::selectors_of).unwrap_or_default() {
        let mut others = cluster.pinned_workloads(Some(arrival.namespace()))?;
        others.retain(|other| other.id != object.id);
        objects.extend(others.iter().map(PinMark::as_asked));
        running.extend(others);
    }
    let snapshot = Snapshot::of_objects("the cluster", Rank::Cluster, &running, kinds);
    let baseline = Baseline::merge(&objects, vec![snapshot], None, false)?;
    let render = Render::of_objects(objects, kinds, Host::default().run_by(Program::ApiServer));
    let mut plan = plan(&render, &baseline, &Strippable::default(), Purpose::Repair);
    let repaired = plan.edited(0, object).into_owned();
    // Warn only when the workload is created or edited here. Otherwise a standing warning, such as one about a
    // version label in the selector, would be repeated on every update.
    let is_news = stored.is_none() || plan.edits.contains_key(&0);
    let has_pinned_claims =
        plan.pins.iter().any(|pin| pin.position == 0 && pin.field == PinnedField::ClaimMetadata);
    let mut problems = plan.take_problems();
    problems.retain(|problem| problem.is_blocking() || (is_news && problem.object_id() == Some(&object.id)));
    Ok(Repaired { object: repaired, problems, has_pinned_claims })
}

/// Returns the pod labels that the client asked for, and the pin mark to store if anything is pinned. `earlier` is
/// the stored workload's mark, and `claim_templates` says that volume claim template metadata was pinned.
fn what_was_asked(
    arrival: &Arrival,
    repaired: &Object,
    earlier: Option<&PinMark>,
    claim_templates: bool,
) -> (Labels, Option<PinMark>) {
    let Arrival { object, stored, writer, .. } = arrival;
    let ((mut selector, mut labels), (kept_selector, kept_labels)) =
        (selector_and_pod_labels(object), selector_and_pod_labels(repaired));

    if let (Some(earlier), Some(stored)) = (earlier, stored) {
        let needed_no_pin = selector == kept_selector && labels == kept_labels && !claim_templates;
        // Another client, such as an autoscaler, sends the pinned values back unchanged. That is no rollback, so the
        // mark stays.
        if needed_no_pin && writer.name != earlier.by {
            return (earlier.asked_labels(&labels), Some(earlier.clone()));
        }
        let stored_labels = stored.pod_labels().unwrap_or_default();
        let path = Path::dotted("spec.selector.matchLabels");
        selector = writer.asked_selector(&path, &selector, &kept_selector, &earlier.selector);
        if selector != kept_selector {
            let path = object.pod_labels_path().unwrap_or_default();
            labels =
                writer.asked_labels(&path, &labels, &stored_labels, &earlier.asked_labels(&stored_labels));
        }
    }
    let pod_labels = PinMark::label_changes(&labels, &kept_labels);
    let mark = PinMark { selector, pod_labels, claim_templates, by: writer.name.clone() };
    let is_pinned =
        mark.selector != kept_selector || claim_templates || mark.pod_labels.values().any(Option::is_some);
    (labels, is_pinned.then_some(mark))
}

fn selector_and_pod_labels(workload: &Object) -> (Selector, Labels) {
    let selector = Record::of(workload).and_then(|record| record.selector);
    (selector.unwrap_or_default(), workload.pod_labels().unwrap_or_default())
}
