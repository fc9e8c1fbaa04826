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

/// On the pods and the revision that an idle DaemonSet makes. No scheduler has this name, so those pods never start.
pub const PLACEHOLDER: &str = "selector-guard.dev/placeholder";
const NO_SCHEDULER: &str = "selector-guard-placeholder";

/// The cluster has no such kind, and the garbage collector leaves alone what it cannot look up.
pub fn stand_in(planned: &Move) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "SelectorMigration", "name": planned.id.name, "uid": stand_in_uid(planned), "controller": true})
}

/// It must not be the workload's own UID, or an orphaning delete would take the reference off.
pub fn stand_in_uid(planned: &Move) -> String {
    format!("migration-{}", planned.uid())
}

/// As a controller writes it on what it adopts.
pub fn reference_to(workload: &Value) -> Value {
    let metadata = &workload["metadata"];
    json!({
        "apiVersion": "apps/v1", "kind": workload["kind"], "name": metadata["name"], "uid": metadata["uid"],
        "controller": true, "blockOwnerDeletion": true,
    })
}

/// A StatefulSet needs no change: it cannot make a pod whose name is taken.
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

/// A migration refuses a paused Deployment, so one that is paused was paused by it.
pub fn is_idle(workload: &Value) -> bool {
    workload["spec"]["paused"] == true
        || workload["spec"]["template"]["spec"]["schedulerName"] == NO_SCHEDULER
}

/// An idle workload, with what it had before.
pub fn woken(mut workload: Value, original: &Value) -> Value {
    for path in idling_fields(original) {
        path.set(&mut workload, path.get(original).clone());
    }
    workload
}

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
