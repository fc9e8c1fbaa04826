//! Builds the object that replaces a deleted workload, and tells from a workload's status whether its rollout is
//! done.

use serde_json::{Map, Value, json};

use super::Move;
use crate::model::PinMark;
use crate::yaml::{Path, Step};

/// Returns the workload to create in place of the original. Only the immutable fields change, with the pod labels
/// and the affinity and topology spread terms that depend on them. The image, the replica count and the rest stay.
pub fn replacement(planned: &Move) -> Value {
    const KEPT: [&str; 6] = ["name", "namespace", "labels", "annotations", "ownerReferences", "finalizers"];
    let original = &planned.original;
    let mut metadata: Map<_, _> = KEPT
        .iter()
        .filter_map(|field| Some(((*field).to_owned(), original["metadata"].get(field)?.clone())))
        .collect();
    // The replacement has the selector that was asked for, so it loses the `pinned` label and annotation.
    for map in metadata.values_mut().filter_map(Value::as_object_mut) {
        map.shift_remove(PinMark::KEY);
    }
    let mut object = json!({"apiVersion": "apps/v1", "kind": planned.id.kind, "metadata": metadata, "spec": original["spec"]});
    let labels =
        planned.labels_after.iter().chain(&planned.bridge).map(|(key, value)| (key.clone(), json!(value)));
    Path::dotted("spec.selector").set(&mut object, json!(planned.to));
    Path::dotted("spec.template.metadata.labels").set(&mut object, labels.collect());
    for (pointer, selector) in &planned.terms {
        if let Some(term) = object.pointer_mut(pointer) {
            *term = selector.clone();
        }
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
    // The original was saved with `Retain`, which the migration set for the deletion. Restore the user's policy.
    if planned.deletes_its_claims {
        Path::dotted("spec.persistentVolumeClaimRetentionPolicy.whenDeleted")
            .set(&mut object, "Delete".into());
    }
    object
}

/// Returns how many of the workload's pods are unavailable, which is how many a migration does not wait for.
/// Otherwise a pod that is down for an unrelated reason, such as a failed node, would block the migration forever.
///
/// Returns 0 if no pod is available at all, because then the workload itself is broken.
pub fn unavailable_pods(workload: &Value) -> i64 {
    let [wanted, _, available, _] = counts(workload);
    if available > 0 { (wanted - available).max(0) } else { 0 }
}

/// Returns the numbers of pods that are desired, up to date, available and present, in that order.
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

/// Checks whether the workload's rollout is complete, as `kubectl rollout status` does, except that up to
/// `may_be_unavailable` pods need not be available. The error describes what is still missing, for the user.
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
