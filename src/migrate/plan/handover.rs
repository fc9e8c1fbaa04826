//! Passes a workload's pods and revisions to its replacement without their ever being orphans.
//!
//! Two DaemonSets with one selector leave each other's pods alone, but either adopts an orphan at once,
//! and then deletes it as a duplicate. So the children get a stand-in for an owner while the workload is
//! gone. The old workload and the new are both made idle meanwhile, since each would start pods in place
//! of those that it does not own.

use serde_json::{Value, json};

use super::Move;
use crate::input::API_VERSION;
use crate::yaml::{Path, Step};

/// The label on the placeholder pods and the ControllerRevision that an idle DaemonSet creates.
pub const PLACEHOLDER: &str = "selector-guard.dev/placeholder";
/// The `schedulerName` of an idle DaemonSet. No scheduler has this name, so the placeholder pods never start.
const NO_SCHEDULER: &str = "selector-guard-placeholder";

/// Returns the owner reference that the pods and revisions carry while their workload is deleted. It names a kind
/// that the cluster does not have, and the garbage collector does not delete objects whose owner it cannot look up.
pub fn stand_in(planned: &Move) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "SelectorMigration", "name": planned.id.name, "uid": stand_in_uid(planned), "controller": true})
}

/// Returns the UID in the stand-in owner reference. It must differ from the workload's own UID, or deleting the
/// workload with `--cascade=orphan` would remove the reference.
pub fn stand_in_uid(planned: &Move) -> String {
    format!("migration-{}", planned.uid())
}

/// Returns an owner reference to `workload`, in the form that its controller writes on the objects it adopts.
pub fn reference_to(workload: &Value) -> Value {
    let metadata = &workload["metadata"];
    json!({
        "apiVersion": "apps/v1", "kind": workload["kind"], "name": metadata["name"], "uid": metadata["uid"],
        "controller": true, "blockOwnerDeletion": true,
    })
}

/// Returns the workload changed so that it starts no pods. A Deployment is paused. A DaemonSet gets the `OnDelete`
/// strategy and a scheduler that does not exist. A StatefulSet needs no change, because it cannot create a pod whose
/// name is taken.
pub fn idle(mut workload: Value) -> Value {
    let changes = match workload["kind"].as_str() {
        Some("Deployment") => vec![json!(true)],
        Some("DaemonSet") => vec![json!({"type": "OnDelete"}), json!(NO_SCHEDULER), json!("true")],
        _ => Vec::new(),
    };
    for (path, value) in idling_fields(&workload).iter().zip(changes) {
        path.set(&mut workload, value);
    }
    workload
}

/// Whether [`idle`] has changed this workload. A migration refuses to begin on a paused Deployment, so a Deployment
/// that is paused here was paused by the migration.
pub fn is_idle(workload: &Value) -> bool {
    workload["spec"]["paused"] == true
        || workload["spec"]["template"]["spec"]["schedulerName"] == NO_SCHEDULER
}

/// Undoes [`idle`], by setting the fields that it changed back to their values in `original`.
pub fn woken(mut workload: Value, original: &Value) -> Value {
    for path in idling_fields(original) {
        path.set(&mut workload, path.get(original).clone());
    }
    workload
}

/// The fields that [`idle`] changes, in the same order as the values that it gives them.
fn idling_fields(workload: &Value) -> Vec<Path> {
    match workload["kind"].as_str() {
        Some("Deployment") => vec![Path::dotted("spec.paused")],
        Some("DaemonSet") => vec![
            Path::dotted("spec.updateStrategy"),
            Path::dotted("spec.template.spec.schedulerName"),
            Path::dotted("spec.template.metadata.labels").with(Step::Key(PLACEHOLDER.into())),
        ],
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waking_undoes_idling() {
        for kind in ["Deployment", "DaemonSet"] {
            let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"schedulerName": "own"}});
            let workload = json!({"kind": kind, "spec": {"updateStrategy": {"type": "RollingUpdate"}, "template": template}});
            let idle = idle(workload.clone());
            assert!(is_idle(&idle) && !is_idle(&workload));
            assert_eq!(woken(idle, &workload), workload);
        }
    }
}
