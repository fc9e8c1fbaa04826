//! Sends one Pod from each new or changed pod template as a dry run.
//!
//! Pod Security, LimitRanges, quotas and most admission policies judge Pods, and not the workloads that make them. So
//! the API server takes a Deployment whose pods it will refuse, and the rollout then never starts.

use serde_json::{Value, json};

use super::rollout::Rollout;
use crate::cluster::dry_run::doubts::{self, Cause};
use crate::cluster::dry_run::{Action, DryRunStep, Manifests, refusal};
use crate::cluster::{ApiError, CONCURRENCY, Cluster, Resource, Write};
use crate::problem::{Harm, Problem, Risk, Rule, listed};
use crate::system::parallel;
use crate::yaml::Path;

/// `is_patient` says that this is a first install which does not wait, so that its pods may as well start later.
pub fn review(
    cluster: &Cluster,
    steps: &[DryRunStep],
    manifests: &Manifests,
    is_patient: bool,
) -> Vec<Problem> {
    // A bare Pod has been a step of its own.
    let with_position =
        |(position, step)| Some((position, Rollout::of(step).filter(|_| step.id.kind != "Pod")?));
    let rollouts: Vec<_> = steps.iter().enumerate().filter_map(with_position).collect();
    // Helm waits for each hook. Any other workload's controller keeps trying, and so gains from later steps too.
    let earlier = |position: usize| if steps[position].is_hook { &steps[..position] } else { steps };
    let pods = parallel::map(&rollouts, CONCURRENCY, |(position, rollout)| {
        try_pod(cluster, rollout, rollout.template, earlier(*position))
    });

    let (mut problems, mut not_tried) = (Vec::new(), Vec::new());
    for ((position, rollout), pod) in rollouts.iter().zip(&pods) {
        let Some(failure) = &pod.refusal else { continue };
        let (object, cause) = (manifests.of(rollout.step), Cause::of(failure));
        // A namespace's `default` ServiceAccount comes a moment after the namespace.
        let lacks_only_the_default = failure.message().contains(r#"serviceaccount "default" not found"#);
        // Helm needs no permission to create Pods, so its lack is not worth a word on every upgrade.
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
                let may_make_room = |((_, other), its_pod): (&(usize, Rollout), &DryRunStep)| {
                    other.stops_an_old_pod_first()
                        || (other.step.action == Action::Update && its_pod.refusal.is_none())
                };
                !rollouts.iter().zip(&pods).any(may_make_room) && !steps.iter().any(scales_down)
            }
            // A policy may treat a person's Pod otherwise than a controller's. That is likely if it also refuses
            // a Pod like those that are running.
            Cause::Policy if rollout.old_template.is_object() => {
                try_pod(cluster, rollout, rollout.old_template, steps).refusal.is_none()
            }
            _ if lacks_an_account(failure) => {
                let may_be_made =
                    earlier(*position).iter().any(|step| step.runs_a_program() && step.id != rollout.step.id);
                !may_be_made && (rollout.step.is_hook || !is_patient)
            }
            _ => true,
        };
        let what = format!("the API server refuses its pods: {}", reason(failure));
        let help = match cause {
            Cause::Quota => {
                "ask for less, have the quota raised, or let an old pod go first with `maxUnavailable: 1`"
            }
            _ => "correct the pod template, or what refuses it; as it is, no new pod would ever start",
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
            "a dry run says nothing about the pods of {}: the upgrade changes what judges them",
            listed(not_tried)
        );
        problems.push(Problem::new(Rule::NotCompared, what));
    }
    problems
}

fn try_pod(cluster: &Cluster, rollout: &Rollout, template: &Value, earlier: &[DryRunStep]) -> DryRunStep {
    let (mut pod, namespace) =
        (pod_from(template, &rollout.step.after), rollout.step.id.namespace.as_deref());
    // A dry run has not stored the release's new ServiceAccount, and its lack would hide every other refusal.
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
    // A policy may be about that very account.
    if borrows_an_account
        && answer.result.as_ref().is_err_and(|failure| {
            failure.message().to_lowercase().replace(' ', "").contains("serviceaccount")
        })
    {
        answer.result = Ok(pod.clone());
    }
    DryRunStep::new(namespace, Value::Null, pod, answer)
}

/// As its controller would make it, as far as admission can tell.
fn pod_from(template: &Value, workload: &Value) -> Value {
    let (name, mut spec) = (workload["metadata"]["name"].as_str().unwrap_or("pod"), template["spec"].clone());
    let mut volumes = spec["volumes"].as_array().cloned().unwrap_or_default();
    for claim in workload["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten() {
        let volume = claim["metadata"]["name"].as_str().unwrap_or_default();
        volumes.retain(|other| other["name"] != volume);
        volumes.push(
            json!({"name": volume, "persistentVolumeClaim": {"claimName": format!("{volume}-{name}-0")}}),
        );
    }
    spec["volumes"] = volumes.into();
    // Policies against bare Pods look for an owner.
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

/// The old pod goes first, and the new one asks for no more than that had.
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

fn lacks_an_account(failure: &ApiError) -> bool {
    failure.message().contains("error looking up service account")
}

/// Without the Pod's made-up name, which nobody could look up.
fn reason(failure: &ApiError) -> String {
    let reason = refusal::reason(&failure.answer, false);
    reason.split_once(" is forbidden: ").map_or(reason.as_str(), |(_, cause)| cause).to_owned()
}
