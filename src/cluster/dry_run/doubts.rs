//! When a refused dry run does not mean that the upgrade would be refused.
//!
//! A dry run stores nothing. So a RoleBinding is judged without its new Role, and a claim under the old quota.

use super::Applier;
use crate::cluster::ApiError;
use crate::model::Object;

const RBAC: [&str; 4] = ["Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"];
/// What the server's own admission plugins read.
const LIMITS: [&str; 6] =
    ["Namespace", "ResourceQuota", "LimitRange", "StorageClass", "PriorityClass", "RuntimeClass"];

/// Why the answer proves nothing, if it does not. `changed` is what the upgrade creates or changes.
pub fn about(failure: &ApiError, object: &Object, changed: &[&Object], applier: Applier) -> Option<String> {
    let message = failure.answer["message"].as_str().unwrap_or_default();
    let says = |words: &str| message.contains(words);
    let is_about_rights = failure.status == Some(403) && (says("\" cannot ") || says("attempting to grant"));
    let is_from_a_policy = says("admission webhook") || says("ValidatingAdmissionPolicy");
    match failure.status {
        // Server-side apply answers so to an unknown field, or to a value of the wrong type.
        Some(500) if says("failed to create typed patch object") => {}
        None | Some(401 | 429 | 500..) => return Some("the API server could not answer it".into()),
        _ if says("does not support dry run") => {
            return Some("an admission webhook takes no dry runs".into());
        }
        Some(404) if applier == Applier::Unknown || failure.answer.is_null() => {
            return Some("the cluster does not have the kind or the namespace yet".into());
        }
        _ if is_about_rights && applier == Applier::Unknown => {
            return Some("this account may not make one; `--no-dry-run` stops trying".into());
        }
        _ => {}
    }
    let could_change_it = |other: &&&Object| {
        let (kind, name) = (other.id.kind.as_str(), other.id.name.as_str());
        let is_policy = other.id.group == "admissionregistration.k8s.io"
            || (kind.ends_with("Policy") && kind != "NetworkPolicy");
        let is_named = says(&format!("{name:?}")) && (name != object.id.name || says("not found"));
        match failure.status {
            _ if other.id == object.id => false,
            _ if kind == "CustomResourceDefinition" => other.text("spec.group") == Some(&object.id.group),
            _ if is_about_rights => RBAC.contains(&kind),
            _ if is_from_a_policy => {
                is_policy || is_named || kind == "Namespace" || other.id.group.ends_with("gatekeeper.sh")
            }
            Some(403) => LIMITS.contains(&kind) || is_named,
            Some(404) => is_named,
            _ => kind == "Service" && says("already allocated"),
        }
    };
    let other = changed.iter().find(could_change_it)?;
    Some(format!("the answer may be another once the upgrade has applied {}", other.id))
}
