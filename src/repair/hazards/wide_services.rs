//! Finds Services that send a share of their traffic to a Job's pods, or to another release's pods. For example, a
//! Service on `app=shop` also selects the pods of a database migration Job that has `app=shop`.

use indexmap::IndexSet;
use serde_json::Value;

use super::{Service, Survey, selector_path};
use crate::model::{Labels, Object, Scope};
use crate::problem::{Problem, Rule};
use crate::selection::{Phase, PodSetId, PodSets};

const INSTANCE: &str = "app.kubernetes.io/instance";

/// Whether any Service could have this problem. Most renders have one release, no Job and no known neighbours in the
/// cluster, and then the search is skipped.
pub(super) fn are_possible(survey: &Survey) -> bool {
    let releases: IndexSet<_> =
        survey.workloads.iter().filter_map(|workload| install_of(workload.object)).collect();
    releases.len() > 1
        || survey.workloads.iter().any(|workload| workload.object.kind.is_batch())
        || survey.baseline.outside_the_render().any(|(_, entry)| entry.is_observed)
}

/// Returns a problem if the Service selects its own release's pods, and newly also those of a Job or of another
/// release.
pub(super) fn find(survey: &Survey, service: &Service, own_releases: &IndexSet<&str>) -> Option<Problem> {
    let scope = Scope::only(survey.baseline.ids[service.position].namespace.as_deref());
    let (mut jobs, mut of_other_releases) = (PodSets::new(), PodSets::new());
    let mut own_installs = IndexSet::new();
    for set in survey.index.select(&service.selector, &scope, Phase::Repaired) {
        let workload = survey.workloads[set.0].object;
        let releases = install_of(service.object).zip(install_of(workload));
        if !gets_traffic(workload, service.object) {
            continue;
        } else if workload.kind.is_batch() {
            jobs.insert(set);
        } else if releases.is_some_and(|(ours, theirs)| ours != theirs) {
            of_other_releases.insert(set);
        } else {
            own_installs.insert(survey.index[set].repaired.and_then(install_label));
        }
    }
    // A Service that selects only a Job's pods, or only another release's pods, was written for those pods on
    // purpose.
    if own_installs.is_empty() {
        return None;
    }
    for set in survey.index.select_running(&service.selector, &scope) {
        let Some(entry) = survey.staying(set, own_releases).filter(|entry| !entry.is_scaled_to_zero) else {
            continue;
        };
        let install = survey.index[set].running_template.as_deref().and_then(install_label);
        let is_another_install =
            install.is_some() && !own_installs.contains(&None) && !own_installs.contains(&install);
        if survey.index[set].id.group == "batch" {
            jobs.insert(set);
        } else if entry.release.is_some() || is_another_install {
            of_other_releases.insert(set);
        }
    }
    jobs.retain(|set| !was_selected(survey, service, *set) && !is_a_hook_as_before(survey, service, *set));
    of_other_releases.retain(|set| !was_selected(survey, service, *set));
    let (unintended, which) = match (jobs.is_empty(), of_other_releases.is_empty()) {
        (true, true) => return None,
        (false, true) => (jobs, ""),
        (true, false) => (of_other_releases, ", of another release"),
        (false, false) => (&jobs | &of_other_releases, ", which are Jobs or parts of other releases"),
    };
    let what = format!("it also sends traffic to the pods of {}{which}", survey.index.names(&unintended));
    let problem = Problem::about(Rule::ServiceTooWide, service.object, &selector_path(), what);
    Some(problem.note("selector", &service.selector).with_help(
        "select on a label that only the serving pods have, such as `app.kubernetes.io/component`; or take the shared labels off the other pods",
    ))
}

/// Returns the name of the installation that the object belongs to: its Helm release, or else its
/// `app.kubernetes.io/instance` label.
fn install_of(object: &Object) -> Option<&str> {
    object.release().or_else(|| object.label(INSTANCE))
}

fn install_label(labels: &Labels) -> Option<&String> {
    labels.get(INSTANCE).or(labels.get("release"))
}

/// Whether the workload has or will have pods, and the Service can find a target port on them.
fn gets_traffic(workload: &Object, service: &Object) -> bool {
    // `helm create` gives its test Pod the Service's labels. That Pod runs only during `helm test`, so it is not
    // reported.
    let is_test = workload.annotation("helm.sh/hook").is_some_and(|events| events.starts_with("test"));
    // A hook that has finished runs again with the next upgrade.
    let is_over = has_finished(workload) && !workload.is_hook();
    !is_test && !is_over && !workload.is_scaled_to_zero() && has_a_target_port(workload, service)
}

fn has_finished(job: &Object) -> bool {
    let is_end = |condition: &Value| {
        condition["status"] == "True" && matches!(condition["type"].as_str(), Some("Complete" | "Failed"))
    };
    job.field("status.conditions").as_array().is_some_and(|conditions| conditions.iter().any(is_end))
}

/// Whether at least one of the Service's target ports resolves on the workload's pods. A port number resolves on any
/// pod, and a port name only on a pod that declares it.
fn has_a_target_port(workload: &Object, service: &Object) -> bool {
    // Only the metadata of a Pod in a cluster is read, so its ports are unknown. Assume that it has the port.
    let Some(declared) = workload.port_names() else { return true };
    let declares = |name: &str| declared.iter().any(|own| own == name);
    let ports = service.field("spec.ports");
    let ports = ports.as_array().map_or(&[][..], Vec::as_slice);
    ports.is_empty() || ports.iter().any(|port| port["targetPort"].as_str().is_none_or(declares))
}

/// Whether the Service already selected this workload's pods in the baseline.
fn was_selected(survey: &Survey, service: &Service, set: PodSetId) -> bool {
    service
        .earlier
        .zip(survey.earlier_pod_labels(set))
        .is_some_and(|(selector, labels)| selector.matches(labels))
}

/// Whether the workload is a hook, and the Service already selected a hook Job in the baseline. A hook often gets a
/// new name in each release, so any hook of the baseline counts as its earlier version.
fn is_a_hook_as_before(survey: &Survey, service: &Service, set: PodSetId) -> bool {
    let is_hook = survey.workloads.get(set.0).is_some_and(|workload| workload.object.is_hook());
    let mut earlier_hooks = survey.baseline.hook_jobs.iter().filter_map(Object::pod_labels);
    is_hook && service.earlier.is_some_and(|selector| earlier_hooks.any(|labels| selector.matches(&labels)))
}
