//! Finds Services, PodDisruptionBudgets and policies that select no pod, and tells which of them look like the
//! result of a failed upgrade.

use indexmap::IndexMap;

use super::Visibility;
use crate::model::{Consumer, Object, Role, Selector, Unreadable, labels};
use crate::problem::{Problem, Rule};
use crate::repair::hazards::Survey;
use crate::selection::PodSets;
use crate::selection::Selected;

/// Returns a problem for each selector that should have pods and has none. It is `half-applied` if the selector
/// matches a workload's template but not its running pods, or requires more labels than those pods have. Otherwise
/// it is `consumer-selects-nothing`.
pub fn find(survey: &Survey, visibility: &mut Visibility) -> Vec<Problem> {
    let mut problems = Vec::new();
    // Many PodDisruptionBudgets and policies may share one selector that matches many workloads, so the result for
    // each selector is cached.
    let mut known = IndexMap::new();
    for (object, id) in
        survey.objects.iter().zip(&survey.baseline.ids).filter(|(object, _)| !object.is_ignored())
    {
        for read in Consumer::all_in(object) {
            let consumer = match read {
                Ok(consumer) if is_meant_to_have_pods(&consumer) => consumer,
                Ok(_) => continue,
                Err(unreadable) => {
                    problems.push(not_audited(object, &unreadable));
                    continue;
                }
            };
            let selector = consumer.template_terms().filtered(|key| !is_in_no_template(key));
            let scope = consumer.scope(id.namespace.as_deref());
            if !selector.requires_a_label() {
                continue;
            }
            let selected_by = known
                .entry((selector.clone(), scope.clone()))
                .or_insert_with(|| Selected::by(&selector, &scope, survey.index));
            let cut_off = |sets: &PodSets, cause: String| {
                let pod = sets
                    .first()
                    .and_then(|set| Some(survey.index[*set].running_pods(*set).first()?.labels.clone()));
                let what = format!(
                    "it is cut off from the pods of {}, as after a failed upgrade: {cause}",
                    survey.index.names(sets)
                );
                Problem::about(Rule::HalfApplied, object, &consumer.path, what)
                    .note("selector", &consumer.written)
                    .note("pods have", Selector::from(pod.unwrap_or_default()))
                    .with_help("if an upgrade has failed, run it again through selector-guard; `selector-guard explain half-applied` describes a quicker way to reconnect the pods")
            };
            match &*selected_by {
                Selected::Pods => {}
                Selected::OnlyTemplates(sets) => problems.push(cut_off(
                    sets,
                    "their pod template has the labels that it selects on, but the running pods do not"
                        .into(),
                )),
                Selected::AsksForMore(sets, keys) if object.is_from_a_cluster() => {
                    problems.push(cut_off(sets, format!("they lack `{}`", keys.join("`, `"))));
                }
                // An operator creates its Services before their pods, and keeps the Services while the pods are
                // stopped.
                _ if object.is_an_operators() => {}
                _ if visibility.has_all_pods_for(object, &selector, &scope) => {
                    problems.push(selects_nothing(&consumer))
                }
                _ => {}
            }
        }
    }
    problems
}

/// Whether it is a mistake for this selector to match no pod.
///
/// It is not for a policy's peer, an Istio subset or an affinity term, which are often written for pods that do not
/// exist yet. Nor is it for a ServiceEntry or a GlobalNetworkPolicy, which can select machines, or for an
/// `ExternalName` Service.
fn is_meant_to_have_pods(consumer: &Consumer) -> bool {
    let object = consumer.object;
    let may_select_machines = object.id.kind == "ServiceEntry" || object.id.kind == "GlobalNetworkPolicy";
    !consumer.in_template
        && !matches!(consumer.role, Role::Peer | Role::Grant)
        && consumer.host_service(None).is_none()
        && !may_select_machines
        && object.text("spec.type") != Some("ExternalName")
}

/// Whether a controller or an admission webhook adds this label to pods, as with `pod-template-hash`, so that no pod
/// template is expected to have it.
fn is_in_no_template(key: &str) -> bool {
    labels::is_per_replica(key)
        || labels::is_per_revision(key)
        || labels::is_added_to_jobs(key)
        || labels::is_added_at_admission(key)
}

fn selects_nothing(consumer: &Consumer) -> Problem {
    let what = format!("`{}` selects no pod, and no workload's template", consumer.path);
    Problem::about(Rule::ConsumerSelectsNothing, consumer.object, &consumer.path, what)
        .note("selector", &consumer.written)
        .with_help("change the selector to the labels that the intended pods have, or remove the object")
}

fn not_audited(object: &Object, Unreadable { path, fault }: &Unreadable) -> Problem {
    let cause = fault.as_deref().unwrap_or("it cannot be expressed as a label selector");
    Problem::about(Rule::NotCompared, object, path, format!("`{path}` is not audited: {cause}"))
}
