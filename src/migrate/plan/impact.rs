//! Predicts what migrating a workload does to its pods: how many rollouts it takes, whether there is downtime, and
//! whether the next apply replaces the pods again. The user sees this as a table before anything is changed.

use serde_json::Value;

use super::{Move, replacement};
use crate::model::Applied;
use crate::model::difference::first_contradiction;
use crate::model::{Consumer, Id, Labels, Object, Operator, Selector, Term, labels};
use crate::yaml::Path;

/// One workload's row in the plan's table.
pub struct Impact {
    pub id: Id,
    /// The changes for which the workload has to be recreated, such as "selector +team=a".
    pub changes: Vec<String>,
    /// The reason for each rollout that the migration causes, such as "pod labels".
    pub rollouts: Vec<&'static str>,
    /// The downtime that those rollouts cause, such as "yes: Recreate". `None` if there is none.
    pub downtime: Option<&'static str>,
    pub next_apply: NextApply,
}

/// Whether applying the render afterwards replaces the pods again.
#[derive(Debug, PartialEq)]
pub enum NextApply {
    /// There is no render to compare with.
    Unknown,
    Keeps,
    /// The pods are replaced, because this part of the pod template changes.
    Rolls(&'static str),
}

impl Impact {
    pub fn of(planned: &Move, rendered: Option<&Object>) -> Self {
        let rollouts = rollouts(planned);
        Self {
            id: planned.id.clone(),
            changes: changes(planned),
            downtime: if rollouts.is_empty() { None } else { downtime(&planned.original) },
            rollouts,
            next_apply: rendered.map_or(NextApply::Unknown, |rendered| next_apply(planned, rendered)),
        }
    }
}

/// Describes each change to the workload's immutable fields in a few words.
fn changes(planned: &Move) -> Vec<String> {
    let mut changes = Vec::new();
    if planned.from != planned.to {
        changes.push(format!("selector {}", difference(&planned.from, &planned.to)));
    }
    for (keys, value) in &planned.fields {
        let field = keys.trim_start_matches("spec.");
        changes.push(format!(
            "{field} {} to {}",
            text(Path::dotted(keys).get(&planned.original)),
            text(value)
        ));
    }
    let templates = planned.original["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
    for (position, template) in templates.enumerate() {
        let name = text(&template["metadata"]["name"]);
        if let Some(size) = planned.claim_sizes.get(&name) {
            changes.push(format!(
                "volume claim template {name} {} to {}",
                text(&template["spec"]["resources"]["requests"]["storage"]),
                text(size)
            ));
        }
        let Some(claim) = planned.claims.get(position) else { continue };
        for (part, new) in [("labels", &claim.labels), ("annotations", &claim.annotations)] {
            let old = labels::read(&template["metadata"][part]).unwrap_or_default();
            if old != *new {
                changes.push(format!(
                    "volume claim template {name} {part} {}",
                    difference(&old.into(), &new.clone().into())
                ));
            }
        }
    }
    changes
}

fn text(value: &Value) -> String {
    labels::text_of(value).filter(|text| !text.is_empty()).unwrap_or_else(|| "(none)".into())
}

/// Lists the terms that are removed and added, as in "-app=web +name=web".
fn difference(old: &Selector, new: &Selector) -> String {
    let only_in = |one: &Selector, other: &Selector, sign: char| {
        let terms = one.terms().filter(|term| other.terms().all(|theirs| theirs != *term));
        let written = |term: Term| match (term.operator, term.values) {
            (Operator::In, [value]) => format!("{sign}{}={value}", term.key),
            _ => format!("{sign}{term}"),
        };
        terms.map(written).collect::<Vec<_>>()
    };
    let terms = [only_in(old, new, '-'), only_in(new, old, '+')].concat();
    if terms.is_empty() { "written differently".into() } else { terms.join(" ") }
}

/// Whether a change to the pod template replaces any pods. It does not under `OnDelete`, or with zero replicas.
fn rolls_by_itself(workload: &Value) -> bool {
    workload["spec"]["updateStrategy"]["type"] != "OnDelete" && workload["spec"]["replicas"] != 0
}

/// Returns the reason for each rollout. A temporary label costs two: one to add it, and one to remove it.
fn rollouts(planned: &Move) -> Vec<&'static str> {
    let mut rollouts = Vec::new();
    let rolls = rolls_by_itself(&planned.original);
    if rolls && planned.labels_after != planned.labels_before {
        rollouts.push("pod labels");
    } else if rolls && !planned.terms.is_empty() {
        rollouts.push("affinity terms");
    } else if planned.new_service_name().is_some() && planned.original["spec"]["replicas"] != 0 {
        rollouts.push("serviceName");
    }
    if rolls && !planned.bridge.is_empty() {
        rollouts.extend(["temporary label"; 2]);
    }
    rollouts
}

/// Returns the downtime that a rollout of this workload causes, if any. Replacing several pods one at a time does
/// not count. A DaemonSet without `maxSurge` is down on each node in turn.
fn downtime(workload: &Value) -> Option<&'static str> {
    let spec = &workload["spec"];
    let replicas = spec["replicas"].as_u64().unwrap_or(1);
    // Kubernetes rounds a percentage in `maxUnavailable` down.
    let count =
        |value: &Value| match value.as_str().and_then(|text| text.strip_suffix('%')?.parse::<u64>().ok()) {
            Some(percent) => Some(replicas.saturating_mul(percent) / 100),
            None => value.as_u64(),
        };
    let is_zero = |value: &Value| value.is_null() || *value == 0 || *value == "0%";
    let rolling = |strategy: &str, field: &str| &spec[strategy]["rollingUpdate"][field];
    match workload["kind"].as_str()? {
        "Deployment" if spec["strategy"]["type"] == "Recreate" => Some("yes: Recreate"),
        "Deployment" => {
            let unavailable = count(rolling("strategy", "maxUnavailable")).unwrap_or(0);
            let unavailable = unavailable.max(is_zero(rolling("strategy", "maxSurge")).into());
            (unavailable >= replicas).then_some("yes: maxUnavailable")
        }
        "StatefulSet" => (replicas == 1).then_some("yes: one replica"),
        _ => is_zero(rolling("updateStrategy", "maxSurge")).then_some("node by node"),
    }
}

/// Predicts whether applying the rendered workload after the migration starts another rollout, and why.
fn next_apply(planned: &Move, rendered: &Object) -> NextApply {
    let migrated = rendered.with_body(&replacement(planned));
    if !rolls_by_itself(&planned.original) {
        NextApply::Keeps
    } else if changes_the_pod_spec(planned, rendered) {
        NextApply::Rolls("template")
    } else if labels_after_next_apply(planned, Some(rendered)) != planned.labels_after {
        NextApply::Rolls("pod labels")
    } else if Consumer::selectors_of(rendered) != Consumer::selectors_of(&migrated) {
        NextApply::Rolls("affinity terms")
    } else {
        NextApply::Keeps
    }
}

/// Whether applying the render changes the pod template, by setting a new value or by removing a field that the last
/// apply set.
fn changes_the_pod_spec(planned: &Move, rendered: &Object) -> bool {
    let comparable = |workload: &Value| {
        let mut template = workload["spec"]["template"].clone();
        // `next_apply` compares the labels and the affinity and topology spread terms separately. `restartPolicy` is
        // left out because the API server fills it in.
        let terms = Consumer::readable_in(&rendered.with_body(workload))
            .into_iter()
            .map(|term| Path(term.path.0[2..].to_vec()))
            .collect::<Vec<_>>();
        for path in terms.into_iter().chain(["metadata.labels", "spec.restartPolicy"].map(Path::dotted)) {
            path.set(&mut template, Value::Null);
        }
        template
    };
    let wanted = comparable(&rendered.body());
    let takes_back = |applied: Applied| first_contradiction(&comparable(&applied.body), &wanted).is_some();
    first_contradiction(&wanted, &comparable(&planned.original)).is_some()
        || Applied::of(&rendered.with_body(&planned.original)).is_some_and(takes_back)
}

/// Predicts the pod labels after the next apply. A migration leaves old labels on the pods, and the next apply
/// removes those that the render no longer has. Labels that somebody other than the applier added stay.
///
/// Without a render, the apply is assumed to remove the keys that the migration took out of the selector.
pub(super) fn labels_after_next_apply(planned: &Move, rendered: Option<&Object>) -> Labels {
    let mut labels = planned.labels_after.clone();
    let Some(rendered) = rendered else {
        labels.retain(|key, _| planned.to.has_key(key) || !planned.from.has_key(key));
        return labels;
    };
    let applied = Applied::of(&rendered.with_body(&planned.original));
    let is_somebody_elses = |key: &str| {
        applied
            .as_ref()
            .is_some_and(|applied| applied.body["spec"]["template"]["metadata"]["labels"][key].is_null())
    };
    labels.retain(|key, _| is_somebody_elses(key));
    labels.extend(rendered.pod_labels().unwrap_or_default());
    labels
}
