//! Checks that new pods would be admitted, by sending one Pod from each new or changed pod template as a dry run.
//!
//! Pod Security, LimitRanges, ResourceQuotas and most admission policies check Pods, and not the workloads that
//! create them. So the API server can accept a Deployment and then refuse its pods, and the rollout never starts.

use serde_json::{Value, json};

use super::rollout::Rollout;
use crate::cluster::dry_run::doubts::{self, Cause};
use crate::cluster::dry_run::{Action, DryRunStep, Manifests, refusal};
use crate::cluster::{ApiError, CONCURRENCY, Cluster, Resource, Write};
use crate::problem::{Harm, Problem, Risk, Rule, listed};
use crate::system::parallel;
use crate::yaml::Path;

/// Returns a problem for each workload whose new pods the API server would refuse.
///
/// `pods_may_start_later` is true for a first install without `--wait`. Such an install succeeds even if its pods
/// need a ServiceAccount that someone creates afterwards.
pub fn review(
    cluster: &Cluster,
    steps: &[DryRunStep],
    manifests: &Manifests,
    pods_may_start_later: bool,
) -> Vec<Problem> {
    let mut rollouts = Vec::new();
    for (position, step) in steps.iter().enumerate() {
        // A bare Pod has been sent as a dry run already, in its own step.
        if step.id.kind != "Pod"
            && let Some(rollout) = Rollout::of(step)
        {
            rollouts.push((position, rollout));
        }
    }
    // The steps that can affect a workload's pods. Helm waits for each hook, so only the steps before a hook count.
    // Any other workload's controller keeps retrying, so later steps count too.
    let earlier = |position: usize| if steps[position].is_hook { &steps[..position] } else { steps };
    let pods = parallel::map(&rollouts, CONCURRENCY, |(position, rollout)| {
        try_pod(cluster, rollout, rollout.template, earlier(*position))
    });

    let (mut problems, mut not_tried) = (Vec::new(), Vec::new());
    for ((position, rollout), pod) in rollouts.iter().zip(&pods) {
        let Some(failure) = &pod.refusal else { continue };
        let (object, cause) = (manifests.of(rollout.step), Cause::of(failure));
        // Kubernetes creates a namespace's `default` ServiceAccount a moment after the namespace.
        let lacks_only_the_default = failure.message().contains(r#"serviceaccount "default" not found"#);
        // Helm's account does not need permission to create Pods, so lacking it is not reported on every upgrade.
        if cause == Cause::Permission {
            continue;
        }
        if lacks_only_the_default || doubts::about(pod, failure, earlier(*position)).is_some() {
            not_tried.push(object.id);
            continue;
        }
        let is_certain = match cause {
            Cause::Quota if !rollout.starts_now() || only_takes_an_old_pods_place(rollout) => continue,
            Cause::Quota => {
                // Another workload of the release may free some quota while it rolls out or scales down.
                let may_make_room = |((_, other), its_pod): (&(usize, Rollout), &DryRunStep)| {
                    other.stops_an_old_pod_first()
                        || (other.step.action == Action::Update && its_pod.refusal.is_none())
                };
                !rollouts.iter().zip(&pods).any(may_make_room) && !steps.iter().any(scales_down)
            }
            // A policy may refuse a Pod from the user's account and still admit the same Pod from a controller.
            // That is likely if it also refuses a Pod from the running template, so the refusal is then uncertain.
            Cause::Policy if rollout.old_template.is_object() => {
                try_pod(cluster, rollout, rollout.old_template, steps).refusal.is_none()
            }
            _ if lacks_a_service_account(failure) => {
                // A hook Job or Pod may create the missing ServiceAccount.
                let may_be_made =
                    earlier(*position).iter().any(|step| step.runs_a_program() && step.id != rollout.step.id);
                !may_be_made && (rollout.step.is_hook || !pods_may_start_later)
            }
            _ => true,
        };
        let what = format!("the API server refuses its pods: {}", reason(failure));
        let help = match cause {
            Cause::Quota => {
                "request fewer resources, have the ResourceQuota raised, or set `maxUnavailable: 1` so that an old pod stops first"
            }
            _ => "correct the pod template, or the policy that refuses it; otherwise no new pod will start",
        };
        let risk =
            Risk { is_certain: is_certain && rollout.starts_now(), ..Risk::certain(Harm::UpgradeFails) };
        problems.push(
            Problem::about(Rule::PodsRefused, &object, &Path::dotted("metadata.name"), what)
                .risking(risk)
                .with_help(help),
        );
    }
    if !not_tried.is_empty() {
        let what = format!(
            "a dry run cannot check the pods of {}: the upgrade changes something that their admission depends on",
            listed(not_tried)
        );
        problems.push(Problem::new(Rule::NotCompared, what));
    }
    problems
}

/// Sends a Pod made from `template` as a dry run, and returns the answer as a step.
fn try_pod(cluster: &Cluster, rollout: &Rollout, template: &Value, earlier: &[DryRunStep]) -> DryRunStep {
    let (mut pod, namespace) =
        (pod_from(template, &rollout.step.after), rollout.step.id.namespace.as_deref());
    // A ServiceAccount that the release creates does not exist after a dry run, and "not found" would hide every
    // other refusal. The Pod is sent with the `default` ServiceAccount instead.
    let is_its_new_account = |step: &DryRunStep| {
        let is_new_here = step.action == Action::Create && step.id.namespace.as_deref() == namespace;
        is_new_here && step.id.kind == "ServiceAccount" && pod["spec"]["serviceAccountName"] == step.id.name
    };
    let borrows_an_account = earlier.iter().any(is_its_new_account);
    if borrows_an_account {
        (pod["spec"]["serviceAccountName"], pod["spec"]["serviceAccount"]) = (json!("default"), Value::Null);
    }
    let mut answer =
        cluster.dry_run(&Resource::built_in("", "Pod").url(namespace), Write::Create(&pod), None);
    // A refusal that mentions a ServiceAccount may be caused by the substituted `default`, so it is ignored.
    if borrows_an_account
        && answer.result.as_ref().is_err_and(|failure| {
            failure.message().to_lowercase().replace(' ', "").contains("serviceaccount")
        })
    {
        answer.result = Ok(pod.clone());
    }
    DryRunStep::new(namespace, Value::Null, pod, answer)
}

/// Builds the Pod that the workload's controller would create, in the fields that matter for admission.
fn pod_from(template: &Value, workload: &Value) -> Value {
    let (name, mut spec) = (workload["metadata"]["name"].as_str().unwrap_or("pod"), template["spec"].clone());
    let mut volumes = spec["volumes"].as_array().cloned().unwrap_or_default();
    for claim_template in workload["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten() {
        let volume = claim_template["metadata"]["name"].as_str().unwrap_or_default();
        volumes.retain(|other| other["name"] != volume);
        volumes.push(
            json!({"name": volume, "persistentVolumeClaim": {"claimName": format!("{volume}-{name}-0")}}),
        );
    }
    spec["volumes"] = volumes.into();
    // Policies that forbid bare Pods look for an owner reference, so the Pod gets one.
    let owner_kind = match workload["kind"].as_str() {
        Some("Deployment") => Some("ReplicaSet"),
        Some("CronJob") => Some("Job"),
        kind => kind,
    };
    let uid = workload["metadata"]["uid"].as_str().unwrap_or("unknown");
    let owner = json!({"apiVersion": workload["apiVersion"], "kind": owner_kind, "name": name, "uid": uid, "controller": true});
    let metadata = json!({
        "generateName": format!("{name}-"),
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
        "ownerReferences": [owner],
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// Whether the rollout needs no extra quota: an old pod stops first, and the new pod has the same `resources`.
fn only_takes_an_old_pods_place(rollout: &Rollout) -> bool {
    let resources = |template: &Value| {
        let containers =
            ["initContainers", "containers"].into_iter().filter_map(|list| template["spec"][list].as_array());
        containers.flatten().map(|container| container["resources"].clone()).collect::<Vec<_>>()
    };
    rollout.stops_an_old_pod_first() && resources(rollout.template) == resources(rollout.old_template)
}

fn scales_down(step: &DryRunStep) -> bool {
    let replicas = |body: &Value| body["spec"]["replicas"].as_u64();
    replicas(&step.after) < replicas(&step.before)
}

fn lacks_a_service_account(failure: &ApiError) -> bool {
    failure.message().contains("error looking up service account")
}

/// Returns the API server's reason without the `pods "web-x7k2p" is forbidden:` prefix, because no Pod of that
/// generated name exists.
fn reason(failure: &ApiError) -> String {
    let reason = refusal::reason(&failure.answer, false);
    reason.split_once(" is forbidden: ").map_or(reason.as_str(), |(_, cause)| cause).to_owned()
}
