//! What a workload's own fields say: the object that replaces it, and whether its rollout is done.

use serde_json::{Map, Value, json};

use super::Move;
use crate::model::PinMark;
use crate::yaml::{Path, Step};

/// The original, with nothing changed but the immutable fields and what they need.
pub fn replacement(planned: &Move) -> Value {
    const KEPT: [&str; 6] = ["name", "namespace", "labels", "annotations", "ownerReferences", "finalizers"];
    let original = &planned.original;
    let mut metadata: Map<_, _> = KEPT
        .iter()
        .filter_map(|field| Some(((*field).to_owned(), original["metadata"].get(field)?.clone())))
        .collect();
    // What the webhook pinned is about to be as it was asked for.
    metadata
        .values_mut()
        .filter_map(Value::as_object_mut)
        .for_each(|map| drop(map.shift_remove(PinMark::KEY)));
    let mut object = json!({"apiVersion": "apps/v1", "kind": planned.id.kind, "metadata": metadata, "spec": original["spec"]});
    let labels =
        planned.labels_after.iter().chain(&planned.bridge).map(|(key, value)| (key.clone(), json!(value)));
    Path::dotted("spec.selector").set(&mut object, json!(planned.to));
    Path::dotted("spec.template.metadata.labels").set(&mut object, labels.collect());
    for (pointer, selector) in &planned.terms {
        object.pointer_mut(pointer).into_iter().for_each(|term| *term = selector.clone());
    }
    for (index, claim) in planned.claims.iter().enumerate() {
        let metadata = Path::dotted("spec.volumeClaimTemplates").with(Step::Index(index)).join("metadata");
        metadata.join("labels").set(&mut object, json!(claim.labels));
        metadata.join("annotations").set(&mut object, json!(claim.annotations));
    }
    for (keys, value) in &planned.fields {
        Path::dotted(keys).set(&mut object, value.clone());
    }
    let templates = object.pointer_mut("/spec/volumeClaimTemplates").and_then(Value::as_array_mut);
    for template in templates.into_iter().flatten() {
        if let Some(size) =
            template["metadata"]["name"].as_str().and_then(|name| planned.claim_sizes.get(name))
        {
            Path::dotted("spec.resources.requests.storage").set(template, size.clone());
        }
    }
    if planned.deletes_its_claims {
        Path::dotted("spec.persistentVolumeClaimRetentionPolicy.whenDeleted")
            .set(&mut object, "Delete".into());
    }
    object
}

/// How many of its pods are not available. One that is down for its own reasons, as on a node that has failed, would
/// otherwise hold a migration up for ever. With no available pod at all, something else is wrong.
pub fn unavailable_pods(workload: &Value) -> i64 {
    let [wanted, _, available, _] = counts(workload);
    if available > 0 { (wanted - available).max(0) } else { 0 }
}

/// The pods that are wanted, up to date, available and present.
fn counts(workload: &Value) -> [i64; 4] {
    let status = &workload["status"];
    let counts = if workload["kind"] == "DaemonSet" {
        ["desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable", "currentNumberScheduled"]
            .map(|field| &status[field])
    } else {
        [
            &workload["spec"]["replicas"],
            &status["updatedReplicas"],
            &status["availableReplicas"],
            &status["replicas"],
        ]
    };
    counts.map(|count| count.as_i64().unwrap_or(0))
}

/// As `kubectl rollout status` judges it, but `may_be_unavailable` pods are not waited for. The error says what is outstanding.
pub fn has_rolled_out(workload: &Value, may_be_unavailable: i64) -> Result<(), String> {
    let (spec, status) = (&workload["spec"], &workload["status"]);
    let count = |value: &Value| value.as_i64().unwrap_or(0);
    if count(&status["observedGeneration"]) < count(&workload["metadata"]["generation"]) {
        return Err("its controller has not seen the last change".into());
    }
    let [wanted, updated, available, present] = counts(workload);
    let strategy = &spec["updateStrategy"];
    let to_update = if strategy["type"] == "OnDelete" {
        0
    } else {
        wanted - count(&strategy["rollingUpdate"]["partition"])
    };
    if updated >= to_update
        && available >= (wanted - may_be_unavailable).max(wanted.min(1))
        && present <= wanted
    {
        return Ok(());
    }
    Err(format!("{wanted} pods wanted, {present} present, {updated} up to date, {available} available"))
}
