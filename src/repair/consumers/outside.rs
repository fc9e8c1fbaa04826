//! Reports the Services, policies and other selectors that the cluster has and the render does not, if the upgrade
//! changes which pods they select.
//!
//! For example, another team's Service selects `tier=front`, and the new pods lack that label. An object outside the
//! render cannot be edited, so a repair that would cost such a Service or policy its pods is refused.

use indexmap::{IndexMap, IndexSet};

use crate::baseline::Baseline;
use crate::model::{Consumer, Role, Scope, Selector, labels};
use crate::problem::{Harm, Problem, Risk, Rule};
use crate::repair::workload::Workload;
use crate::selection::{
    Effect, HostServices, Matcher, Phase, PodIndex, PodSet, PodSetId, PodSets, SelectorRule,
};

const HELP: &str = "update this object's selector for the pods' new labels before you apply the render, or leave the pod label that it selects on unchanged";

/// Returns a problem for each selector outside the render that will lose or gain pods, or that a pin keeps from
/// working as intended.
pub fn affected_consumers(workloads: &[Workload], baseline: &Baseline, index: &PodIndex) -> Vec<Problem> {
    let mut problems = Vec::new();
    let services = HostServices::of_baseline(baseline);
    // Helm deletes an object that the release had and the new chart lacks, so such an object needs no warning.
    let own_releases: IndexSet<_> = workloads
        .iter()
        .filter_map(|workload| Some((workload.running?.release.as_ref()?, &workload.id.namespace)))
        .collect();
    for (id, entry) in baseline.outside_the_render() {
        let Some(object) = &entry.object else { continue };
        if entry.release.as_ref().is_some_and(|release| own_releases.contains(&(release, &id.namespace))) {
            continue;
        }
        let (home, consumers) = (id.namespace.as_deref(), Consumer::readable_in(object));
        for rule in SelectorRule::all_in(&consumers, None, home) {
            let selectors: Vec<_> = rule
                .consumers
                .iter()
                .filter_map(|consumer| {
                    let selector = match consumer.host_service(home) {
                        Some(service) => consumer.template_terms().and(&services.get(&service)?.rendered),
                        None => consumer.template_terms(),
                    };
                    Some((*consumer, selector, consumer.scope(home)))
                })
                .collect();
            // The peers of a rule are alternatives: pods that one of them loses and another gains keep their access.
            for alternatives in selectors.chunks(if rule.is_of_peers() { usize::MAX } else { 1 }) {
                for ((position, effect), sets) in effects(alternatives, index) {
                    problems.push(problem(&alternatives[position], effect, &sets, index));
                }
            }
        }
    }
    problems
}

/// A selector outside the render, with the terms that it requires of a pod template and the namespaces that it
/// reaches.
type Alternative<'a> = (&'a Consumer<'a>, Selector, Scope);

/// Works out how the upgrade affects one selector, or the peers of one rule. The result maps the index of the first
/// selector involved, and the effect, to the workloads concerned.
fn effects(alternatives: &[Alternative], index: &PodIndex) -> IndexMap<(usize, Effect), PodSets> {
    // A rule may have thousands of peers, so each workload is tried only against the peers that could select it.
    let mut candidates = IndexMap::<PodSetId, IndexSet<usize>>::new();
    let mut asking_for_no_label = Vec::new();
    for (position, (_, selector, scope)) in alternatives.iter().enumerate() {
        // A key that no pod template has can only be set at run time, and the upgrade does not change such labels.
        let on_templates = selector.filtered(|key| index.is_in_a_template(key));
        for set in index.sets_to_examine(&Matcher::exact(&on_templates), scope) {
            candidates.entry(set).or_default().insert(position);
        }
        if !selector.requires_a_label() {
            asking_for_no_label.push(position);
        }
    }

    let mut effects = IndexMap::<_, PodSets>::new();
    for (set, mut positions) in candidates {
        let Some(relabelling) = index[set].relabelling() else { continue };
        positions.extend(
            asking_for_no_label.iter().filter(|position| index.reaches(&alternatives[**position].2, set)),
        );
        positions.retain(|position| may_meet_run_time_terms(&alternatives[*position].1, &index[set], index));
        let selectors: Vec<_> = positions.iter().map(|position| alternatives[*position].1.clone()).collect();
        let Some((found, effect)) = relabelling.effect_on(&selectors) else { continue };
        let (consumer, selector, _) = &alternatives[positions[found]];
        let matters = match effect {
            Effect::KeepsIn => consumer.role.is_policy() && is_revoked(selector, &index[set]),
            Effect::NeverGetsNewLabels | Effect::KeepsOut => consumer.role.must_keep_its_pods(),
            _ => true,
        };
        if matters {
            effects.entry((positions[found], effect)).or_default().insert(set);
        }
    }
    effects
}

/// Whether the workload's pods may satisfy the selector's terms on labels that are set at run time, such as
/// `role=primary`.
///
/// If the baseline shows the Pods, their labels decide. Otherwise the answer is yes, unless a required key is in
/// another workload's template, which suggests that the selector is meant for that workload.
fn may_meet_run_time_terms(selector: &Selector, set: &PodSet, index: &PodIndex) -> bool {
    let open = selector.filtered(|key| set.may_get_at_run_time(key));
    match set.pods {
        Some(pods) => pods.distinct.iter().any(|pod| open.matches(&pod.labels)),
        None => open.terms().all(|term| !term.is_positive() || !index.is_in_a_template(term.key)),
    }
}

/// Whether the render seems to take the pods out of the policy on purpose.
///
/// A chart that takes `access=db` off its pods means to end the access that the label gave them. A chart that
/// renames a descriptive label such as `app=web` knows nothing of other people's policies, and those should go on
/// working.
fn is_revoked(policy: &Selector, set: &PodSet) -> bool {
    let Some(rendered) = set.rendered else { return false };
    policy.terms().any(|term| {
        !term.holds_for(rendered) && !set.may_get_at_run_time(term.key) && !labels::is_descriptive(term.key)
    })
}

/// Builds the `outside-consumer` problem for one effect. It carries a higher risk if a Service is left with no pods,
/// or a policy loses pods or gets them only through the pin.
fn problem(
    (consumer, selector, scope): &Alternative,
    effect: Effect,
    sets: &PodSets,
    index: &PodIndex,
) -> Problem {
    let Consumer { object, path, role, .. } = consumer;
    let names = index.names(sets);
    let (what, help) = match effect {
        Effect::Loses | Effect::LosesThroughPin => {
            (format!("`{path}` will lose the pods of {names} as they are replaced"), HELP)
        }
        Effect::Gains | Effect::GainsThroughPin => {
            (format!("`{path}` will gain the pods of {names} as they are replaced"), HELP)
        }
        Effect::KeepsIn => (
            format!(
                "the render takes the pods of {names} out of `{path}`; the pin would keep them in, since they keep their old labels"
            ),
            "change this selector to leave those pods out, or move the pods to their new selector with `selector-guard migrate`",
        ),
        Effect::NeverGetsNewLabels | Effect::KeepsOut => (
            format!("`{path}` is written for labels that the pin keeps off the pods of {names}"),
            "write this selector for the labels that the pods keep, or move the pods to their new selector with `selector-guard migrate`",
        ),
    };
    let has_other_pods = || {
        !index.select(selector, scope, Phase::Repaired).is_empty()
            || index.select_running(selector, scope).iter().any(|set| index[*set].is_someone_elses())
    };
    let is_known_damage = match effect {
        Effect::Loses | Effect::LosesThroughPin => {
            role.is_policy() || (*role == Role::Service && !has_other_pods())
        }
        Effect::GainsThroughPin | Effect::KeepsIn => role.is_policy(),
        // With `Gains`, the render itself gives the pods the label, so the policy would get them without any repair
        // once they are recreated. With the other two effects, the selector selects the same pods as today.
        Effect::Gains | Effect::NeverGetsNewLabels | Effect::KeepsOut => false,
    };
    let problem =
        Problem::about(Rule::OutsideConsumer, object, path, format!("it is not in the render, and {what}"));
    let harm = match role {
        _ if !is_known_damage || object.is_ignored() => {
            return problem.note("selector", selector).with_help(help);
        }
        Role::Service => Harm::ServiceLosesPods,
        _ => Harm::UneditablePolicyChanges,
    };
    let risk = Risk::likely(harm).due_to_repair(sets.iter().any(|set| index[*set].is_repaired));
    problem.note("selector", selector).with_help(help).risking(risk)
}
