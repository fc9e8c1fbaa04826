//! The changes to immutable fields that the API server lets through. Each function judges a value that differs.

use serde_json::Value;

use super::values::STRING_DATA;
use super::{FieldValues, ServerAnswer, Update};
use crate::model::defaults;
use crate::model::difference::first_contradiction;
use crate::yaml::Path;

fn allowed_if(is_allowed: bool) -> ServerAnswer {
    if is_allowed { ServerAnswer::Accepts } else { ServerAnswer::Refuses }
}

impl Update<'_> {
    fn both(&self, holds: impl Fn(&FieldValues) -> bool) -> bool {
        holds(self.running) && holds(self.rendered)
    }
}

/// A field that may be set if it is not set yet.
pub(super) fn set_once(update: &Update) -> ServerAnswer {
    allowed_if(update.before.is_null())
}

/// The same where the cluster may have set it in the meantime, as it does with a claim's class.
pub(super) fn assigned_once(update: &Update) -> ServerAnswer {
    if update.before.is_null() && !update.running.is_observed {
        ServerAnswer::Unknown
    } else {
        set_once(update)
    }
}

fn has_an_address(service: &FieldValues) -> bool {
    service.get("spec.type") != "ExternalName"
}

fn is_balanced(service: &FieldValues) -> bool {
    service.get("spec.type") == "LoadBalancer"
}

/// A Service keeps its address when a render stops naming it, even if that is `None`.
pub(super) fn cluster_ip(update: &Update) -> ServerAnswer {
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

/// A headless Service stays headless, and these two types need an address.
pub(super) fn service_type(update: &Update) -> ServerAnswer {
    let needs_an_address = update.after == "NodePort" || update.after == "LoadBalancer";
    allowed_if(!needs_an_address || update.running.get("spec.clusterIP") != "None")
}

pub(super) fn primary_ip_family(update: &Update) -> ServerAnswer {
    let is_addressed =
        |service: &FieldValues| has_an_address(service) && service.get("spec.clusterIP") != "None";
    allowed_if(update.before.is_null() || update.after.is_null() || !update.both(is_addressed))
}

pub(super) fn load_balancer_class(update: &Update) -> ServerAnswer {
    allowed_if(!update.both(is_balanced))
}

pub(super) fn health_check_port(update: &Update) -> ServerAnswer {
    let has_one =
        |service: &FieldValues| is_balanced(service) && service.get("spec.externalTrafficPolicy") == "Local";
    if update.after.is_null() || !update.both(has_one) {
        ServerAnswer::Accepts
    } else {
        assigned_once(update)
    }
}

/// A baseline with no status is taken to be of a claim that is in use.
pub(super) fn while_bound(update: &Update) -> ServerAnswer {
    let phase = update.running.get("status.phase");
    allowed_if(phase.is_null() || phase == "Bound")
}

/// A claim may grow. It may also take back part of a request to grow that has not been met.
pub(super) fn claim_size(update: &Update) -> ServerAnswer {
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

/// The server copies `dataSource` and `dataSourceRef` into each other.
pub(super) fn data_source(update: &Update) -> ServerAnswer {
    let twin = if update.path == "spec.dataSource" { "spec.dataSourceRef" } else { "spec.dataSource" };
    allowed_if(update.before.is_null() && update.running.get(twin) == update.after)
}

/// A volume may be given the Secret that expanding it needs.
pub(super) fn csi_source(update: &Update) -> ServerAnswer {
    let mut rest = update.after.clone();
    Path::dotted("controllerExpandSecretRef").set(&mut rest, Value::Null);
    allowed_if(rest == *update.before)
}

fn is_marked_immutable(object: &FieldValues) -> bool {
    *object.get("immutable") == true
}

pub(super) fn immutable_mark(update: &Update) -> ServerAnswer {
    allowed_if(!is_marked_immutable(update.running))
}

pub(super) fn contents(update: &Update) -> ServerAnswer {
    allowed_if(!update.both(is_marked_immutable))
}

pub(super) fn secret_contents(update: &Update) -> ServerAnswer {
    if !update.both(is_marked_immutable) {
        return ServerAnswer::Accepts;
    }
    // Only a lock leaves this out.
    if update.running.get(STRING_DATA).is_null() {
        return ServerAnswer::Unknown;
    }
    // A key that is taken out of `stringData` stays in the Secret, which is no change.
    let only_lacks_keys = first_contradiction(update.after, update.before).is_none();
    allowed_if(only_lacks_keys && *update.rendered.get(STRING_DATA) == true)
}

/// An indexed Job may be resized, if `parallelism` moves with it.
pub(super) fn completions(update: &Update) -> ServerAnswer {
    let or_one = |count: &Value| count.as_u64().unwrap_or(1);
    let is_indexed = update.both(|job| job.get("spec.completionMode") == "Indexed");
    // The server writes `completions: 1` into a Job that has neither field.
    let was_defaulted = !update.running.is_observed && update.running.get("spec.parallelism").is_null();
    let is_still_one =
        or_one(update.before) == or_one(update.after) && (was_defaulted || update.after.is_null());
    allowed_if(
        is_still_one
            || (is_indexed && or_one(update.after) == or_one(update.rendered.get("spec.parallelism"))),
    )
}

/// A Job that is suspended and has never started may still change where it is to run.
pub(super) fn job_template(update: &Update) -> ServerAnswer {
    allowed_if(
        *update.running.get("spec.suspend") == true && update.running.get("status.startTime").is_null(),
    )
}

/// A lock that was made from a dump has no hash of the Pod.
pub(super) fn pod_spec(update: &Update) -> ServerAnswer {
    allowed_if(update.before.is_null())
}

/// The versions of the kind write the same request in different ways, and the server converts them.
pub(super) fn converted(update: &Update) -> ServerAnswer {
    let is_same_version = update.running.api_version == update.rendered.api_version;
    if is_same_version { ServerAnswer::Refuses } else { ServerAnswer::MayRefuse }
}

/// The server fills in `rollingUpdate`, and refuses it beside any other type. Server-side apply takes it
/// away only if the applier owns it.
pub(super) fn strategy_type(update: &Update) -> ServerAnswer {
    let may_stay = update.before.is_null() && update.running.is_server_side_applied;
    if may_stay { ServerAnswer::MayRefuse } else { ServerAnswer::Accepts }
}
