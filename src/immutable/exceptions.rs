//! The changes to immutable fields that the API server allows all the same, such as a PVC that grows.
//!
//! `table` attaches these functions to fields. Each is called when the field's rendered value differs from its
//! running value, and predicts the API server's answer.

use serde_json::Value;

use super::values::STRING_DATA;
use super::{FieldUpdate, FieldValues, ServerAnswer};
use crate::model::defaults;
use crate::model::difference::first_contradiction;
use crate::yaml::Path;

fn allowed_if(is_allowed: bool) -> ServerAnswer {
    if is_allowed { ServerAnswer::Accepts } else { ServerAnswer::Refuses }
}

impl FieldUpdate<'_> {
    /// Whether the condition is true of both the running and the rendered object.
    fn both(&self, holds: impl Fn(&FieldValues) -> bool) -> bool {
        holds(self.running) && holds(self.rendered)
    }
}

/// Allows a field to be set if it is not set yet, and refuses any later change.
pub(super) fn set_once(update: &FieldUpdate) -> ServerAnswer {
    allowed_if(update.before.is_null())
}

/// Like [`set_once`], for a field that the cluster may have filled in, such as a PVC's `storageClassName`. If a
/// render or a lock does not have the field, its running value is unknown.
pub(super) fn assigned_once(update: &FieldUpdate) -> ServerAnswer {
    if update.before.is_null() && !update.running.is_observed {
        ServerAnswer::Unknown
    } else {
        set_once(update)
    }
}

fn has_an_address(service: &FieldValues) -> bool {
    service.get("spec.type") != "ExternalName"
}

fn is_load_balancer(service: &FieldValues) -> bool {
    service.get("spec.type") == "LoadBalancer"
}

/// Judges a change to a Service's `clusterIP`. Leaving the field out is allowed, since the Service then keeps its
/// value, even if that is `None`. So is a change to or from the type `ExternalName`, which has no address.
///
/// Making a Service headless (`clusterIP: None`) is refused. If the baseline shows no `clusterIP`, that refusal is
/// not sure, because the Service may have stayed headless since an earlier release.
pub(super) fn cluster_ip(update: &FieldUpdate) -> ServerAnswer {
    if update.after.is_null() || !update.both(has_an_address) {
        ServerAnswer::Accepts
    } else if update.after == "None" && update.before.is_null() && !update.running.is_observed {
        ServerAnswer::MayRefuse
    } else if update.after == "None" {
        ServerAnswer::Refuses
    } else {
        assigned_once(update)
    }
}

/// Refuses to make a headless Service a `NodePort` or a `LoadBalancer`. Those types need a cluster IP, and a headless
/// Service cannot get one.
pub(super) fn service_type(update: &FieldUpdate) -> ServerAnswer {
    let needs_an_address = update.after == "NodePort" || update.after == "LoadBalancer";
    allowed_if(!needs_an_address || update.running.get("spec.clusterIP") != "None")
}

/// Refuses a change to the first of a Service's `ipFamilies` only if both versions set it, and both have a cluster
/// IP.
pub(super) fn primary_ip_family(update: &FieldUpdate) -> ServerAnswer {
    let is_addressed =
        |service: &FieldValues| has_an_address(service) && service.get("spec.clusterIP") != "None";
    allowed_if(update.before.is_null() || update.after.is_null() || !update.both(is_addressed))
}

/// Allows `loadBalancerClass` to change only when the Service's type changes to or from `LoadBalancer`.
pub(super) fn load_balancer_class(update: &FieldUpdate) -> ServerAnswer {
    allowed_if(!update.both(is_load_balancer))
}

/// Judges a change to `healthCheckNodePort`, which is fixed only while the Service is a `LoadBalancer` with
/// `externalTrafficPolicy: Local`. Leaving the field out keeps the assigned port.
pub(super) fn health_check_port(update: &FieldUpdate) -> ServerAnswer {
    let has_one = |service: &FieldValues| {
        is_load_balancer(service) && service.get("spec.externalTrafficPolicy") == "Local"
    };
    if update.after.is_null() || !update.both(has_one) {
        ServerAnswer::Accepts
    } else {
        assigned_once(update)
    }
}

/// Allows a change only while the PersistentVolumeClaim is bound. If the baseline has no status, as a render has not,
/// the PVC is assumed to be bound.
pub(super) fn while_bound(update: &FieldUpdate) -> ServerAnswer {
    let phase = update.running.get("status.phase");
    allowed_if(phase.is_null() || phase == "Bound")
}

/// Allows a bound PersistentVolumeClaim to grow. Its request may shrink only to a size above its actual capacity,
/// which takes back part of an expansion that has not happened.
pub(super) fn pvc_size(update: &FieldUpdate) -> ServerAnswer {
    let sizes = [update.before, update.after, update.running.get("status.capacity.storage")];
    match sizes.map(defaults::quantity) {
        [Some(before), Some(after), _] if after == before => ServerAnswer::Accepts,
        [Some(before), Some(after), capacity]
            if after < before && capacity.is_none_or(|size| after <= size) =>
        {
            ServerAnswer::Refuses
        }
        _ => while_bound(update),
    }
}

/// Allows a PVC's `dataSource` to be set to the value that its `dataSourceRef` already has, and the reverse. The API
/// server copies each into the other, so that is no change.
pub(super) fn data_source(update: &FieldUpdate) -> ServerAnswer {
    let twin = if update.path == "spec.dataSource" { "spec.dataSourceRef" } else { "spec.dataSource" };
    allowed_if(update.before.is_null() && update.running.get(twin) == update.after)
}

/// Allows one change to a PersistentVolume's `csi`: adding a `controllerExpandSecretRef`, which expansion needs.
pub(super) fn csi_source(update: &FieldUpdate) -> ServerAnswer {
    let mut rest = update.after.clone();
    Path::dotted("controllerExpandSecretRef").set(&mut rest, Value::Null);
    allowed_if(rest == *update.before)
}

fn is_marked_immutable(object: &FieldValues) -> bool {
    *object.get("immutable") == true
}

/// Allows `immutable: true` to be set on a ConfigMap or a Secret, but never to be taken off.
pub(super) fn immutable_mark(update: &FieldUpdate) -> ServerAnswer {
    allowed_if(!is_marked_immutable(update.running))
}

/// Refuses a change to the data of a ConfigMap that is `immutable` both as it runs and as it is rendered.
pub(super) fn contents(update: &FieldUpdate) -> ServerAnswer {
    allowed_if(!update.both(is_marked_immutable))
}

/// Refuses a change to the data of a Secret that is `immutable` both as it runs and as it is rendered.
pub(super) fn secret_contents(update: &FieldUpdate) -> ServerAnswer {
    if !update.both(is_marked_immutable) {
        return ServerAnswer::Accepts;
    }
    // Only a lock lacks this flag, and a lock records nothing of a Secret's data to compare with.
    if update.running.get(STRING_DATA).is_null() {
        return ServerAnswer::Unknown;
    }
    // A key that is removed from `stringData` stays in the stored Secret, so removing it changes nothing.
    let only_lacks_keys = first_contradiction(update.after, update.before).is_none();
    allowed_if(only_lacks_keys && *update.rendered.get(STRING_DATA) == true)
}

/// Allows an indexed Job's `completions` to change, if the new value equals `parallelism`. It also allows the default
/// of 1 to be written out or left out.
pub(super) fn completions(update: &FieldUpdate) -> ServerAnswer {
    let or_one = |count: &Value| count.as_u64().unwrap_or(1);
    let is_indexed = update.both(|job| job.get("spec.completionMode") == "Indexed");
    // The API server writes `completions: 1` into a Job that sets neither `completions` nor `parallelism`.
    let was_defaulted = !update.running.is_observed && update.running.get("spec.parallelism").is_null();
    let is_still_one =
        or_one(update.before) == or_one(update.after) && (was_defaulted || update.after.is_null());
    allowed_if(
        is_still_one
            || (is_indexed && or_one(update.after) == or_one(update.rendered.get("spec.parallelism"))),
    )
}

/// Allows a change to the pod template of a Job that is suspended and has never started. The API server lets such a
/// Job's scheduling fields change. This function does not check which of the fields differ.
pub(super) fn job_template(update: &FieldUpdate) -> ServerAnswer {
    allowed_if(
        *update.running.get("spec.suspend") == true && update.running.get("status.startTime").is_null(),
    )
}

/// Refuses a change to a Pod's spec, unless the baseline has no spec to compare with. That is so for a lock that was
/// made from a dump.
pub(super) fn pod_spec(update: &FieldUpdate) -> ServerAnswer {
    allowed_if(update.before.is_null())
}

/// Refuses a change to the spec of a ResourceClaim or its template. If the `apiVersion` changes too, the refusal is
/// not sure: API versions write the same request in different ways, and the API server converts between them.
pub(super) fn converted(update: &FieldUpdate) -> ServerAnswer {
    let is_same_version = update.running.api_version == update.rendered.api_version;
    if is_same_version { ServerAnswer::Refuses } else { ServerAnswer::MayRefuse }
}

/// Warns when a workload under server-side apply leaves the default strategy, as for `Recreate`. The API server
/// filled in `rollingUpdate`, and refuses that field beside any other type. Server-side apply removes the field only
/// if the applier owns it.
pub(super) fn strategy_type(update: &FieldUpdate) -> ServerAnswer {
    let may_stay = update.before.is_null() && update.running.is_server_side_applied;
    if may_stay { ServerAnswer::MayRefuse } else { ServerAnswer::Accepts }
}
