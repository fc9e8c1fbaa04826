//! Recognises refused dry runs that do not prove that the real upgrade would be refused.
//!
//! A dry run stores nothing. So the API server checks a RoleBinding without its new Role, and a
//! PersistentVolumeClaim against the old ResourceQuota. A refusal is trusted unless an earlier step changes
//! something that could affect it. For example, a new rule in a Role can undo a "forbidden", but a new version
//! label on that Role cannot.

use super::{Action, DryRunStep};
use crate::cluster::ApiError;

const RBAC: [&str; 4] = ["Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"];

/// Returns the reason, for the user, why the refusal of `step` is inconclusive. Returns `None` if the real request
/// would be refused too. `earlier` has the steps that the upgrade takes before `step`.
pub fn about(step: &DryRunStep, failure: &ApiError, earlier: &[DryRunStep]) -> Option<String> {
    if matches!(failure.status, None | Some(401 | 429 | 501..)) {
        return Some("the API server could not answer the request".into());
    }
    if failure.message().contains("does not support dry run") {
        return Some("an admission webhook does not support dry runs".into());
    }
    let cause = Cause::of(failure);
    let other = earlier.iter().find(|other| may_change_the_answer(other, step, cause, failure))?;
    Some(if other.runs_a_program() {
        format!("the answer may change once the hook {} has run", other.id)
    } else if other.id == step.id {
        "the upgrade writes the object twice, and a dry run does not store the first write".into()
    } else {
        format!("the answer may change once the upgrade has applied {}", other.id)
    })
}

/// Why the API server has refused a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// RBAC does not allow the account to make the request.
    Permission,
    /// An admission webhook or a ValidatingAdmissionPolicy has refused it.
    Policy,
    Quota,
    /// Another built-in admission plugin has refused it, such as Pod Security or LimitRanger.
    Admission,
    /// Another object has the name, the node port or the IP address already.
    Taken,
    NotFound,
    /// The object is invalid, or changes a field that cannot change.
    Invalid,
}

impl Cause {
    pub fn of(failure: &ApiError) -> Self {
        let says = |words: &str| failure.message().contains(words);
        match failure.status {
            _ if says("admission webhook") || says("calling webhook") || says("AdmissionPolicy") => {
                Self::Policy
            }
            Some(403) if says("\" cannot ") || says("attempting to grant") => Self::Permission,
            Some(403) if says("exceeded quota") || says("status unknown for quota") => Self::Quota,
            Some(403) => Self::Admission,
            Some(404) => Self::NotFound,
            _ if says("already exists") || says("already allocated") => Self::Taken,
            _ => Self::Invalid,
        }
    }
}

/// Whether the earlier step `other`, once it is really applied, could change the API server's answer to `step`.
fn may_change_the_answer(other: &DryRunStep, step: &DryRunStep, cause: Cause, failure: &ApiError) -> bool {
    if other.id == step.id {
        // A new object is validated without regard to an earlier object of the same name. Only a name conflict or a
        // quota can depend on that earlier object.
        return step.action != Action::Create || matches!(cause, Cause::Taken | Cause::Quota);
    }
    if other.runs_a_program() {
        // Some charts have hook Jobs that update their CRDs, or that set up or remove their admission webhooks.
        let is_about_a_schema =
            step.is_about_a_custom_resource() && matches!(cause, Cause::Invalid | Cause::NotFound);
        return is_about_a_schema || failure.message().contains("calling webhook");
    }
    let kind = other.id.kind.as_str();
    if kind == "Namespace" && step.id.namespace.as_ref() == Some(&other.id.name) {
        // Pod Security and admission policies depend on a namespace's labels.
        let is_relabelled =
            other.changes_metadata("labels") && matches!(cause, Cause::Policy | Cause::Admission);
        return other.action == Action::Create || is_relabelled;
    }
    // Whether the refusal's message mentions the name of `other`. If both objects have the same name, the mention
    // counts only in a "not found" message.
    let is_named = || {
        let mut words =
            failure.message().split(|character: char| !character.is_alphanumeric() && character != '-');
        let is_only_its_own_name = other.id.name == step.id.name && !failure.message().contains("not found");
        !is_only_its_own_name
            && (words.any(|word| word == other.id.name)
                || failure.message().contains(&format!("{:?}", other.id.name)))
    };
    let is_in_same_namespace = other.id.namespace == step.id.namespace;
    let is_relevant = match cause {
        _ if kind == "CustomResourceDefinition" && other.after["spec"]["group"] == step.id.group => true,
        Cause::Permission => RBAC.contains(&kind),
        Cause::Policy => is_a_policy(other) || is_named(),
        Cause::Quota => {
            is_in_same_namespace && (is_a_limit(kind) || (other.action == Action::Delete && !other.is_hook))
        }
        Cause::Admission if is_a_limit(kind) => {
            is_in_same_namespace && !failure.message().contains("PodSecurity")
        }
        Cause::Admission => (kind == "ServiceAccount" || kind.ends_with("Class")) && is_named(),
        Cause::NotFound => is_named(),
        Cause::Taken => kind == "Service" && step.id.kind == "Service" && other.action != Action::Create,
        Cause::Invalid => kind.starts_with("Mutating"),
    };
    is_relevant && (other.action != Action::Update || other.changes_content())
}

fn is_a_limit(kind: &str) -> bool {
    kind == "ResourceQuota" || kind == "LimitRange"
}

fn is_a_policy(step: &DryRunStep) -> bool {
    let (group, kind) = (&step.id.group, &step.id.kind);
    group == "admissionregistration.k8s.io"
        || group.ends_with("gatekeeper.sh")
        || (step.is_about_a_custom_resource() && kind.contains("Policy") && !kind.contains("Network"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::dry_run::testing::{accepted, body, refusal};

    #[test]
    fn a_new_rule_in_a_role_can_change_forbidden_and_a_new_label_cannot() {
        let role = |rules| body("rbac.authorization.k8s.io/v1", "Role", "app", json!(rules));
        let mut relabelled = role("get");
        relabelled["metadata"]["labels"] = json!({"version": "2"});
        let job = accepted(Value::Null, body("batch/v1", "Job", "seed", json!({})));
        let forbidden = refusal(403, r#"User "ci" cannot create resource "jobs""#);
        assert!(about(&job, &forbidden, &[accepted(role("get"), role("create"))]).is_some());
        assert_eq!(about(&job, &forbidden, &[accepted(role("get"), relabelled)]), None);
    }

    #[test]
    fn a_hook_job_may_change_a_custom_schema_and_no_built_in_one() {
        let hook =
            DryRunStep { is_hook: true, ..accepted(Value::Null, body("batch/v1", "Job", "crds", json!({}))) };
        let doubt = |api_version| {
            let step = accepted(Value::Null, body(api_version, "Thing", "main", json!({})));
            about(&step, &refusal(500, "field not declared in schema"), std::slice::from_ref(&hook))
        };
        assert!(doubt("gateway.networking.k8s.io/v1").is_some());
        assert_eq!(doubt("networking.k8s.io/v1"), None);
    }

    #[test]
    fn a_second_update_is_in_doubt_and_an_invalid_creation_is_not() {
        let site = || body("v1", "ConfigMap", "site", json!({}));
        let (invalid, deletion) = (refusal(422, "is invalid"), [accepted(site(), Value::Null)]);
        assert!(about(&accepted(site(), site()), &invalid, &deletion).is_some());
        assert_eq!(about(&accepted(Value::Null, site()), &invalid, &deletion), None);
    }
}
