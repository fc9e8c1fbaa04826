//! Consumers that the cluster has and the render does not. They cannot be edited, so a repair that would harm
//! one is refused.

use indexmap::{IndexMap, IndexSet};

use crate::baseline::Baseline;
use crate::model::{Consumer, Labels, Role, Scope, Selector, labels};
use crate::problem::{Harm, Problem, Risk, Rule};
use crate::repair::workload::Workload;
use crate::selection::{HostServices, Matcher, Phase, PodIndex, PodSet, PodSetId, PodSets, SelectorRule};

const HELP: &str = "change it to fit the pods' new labels before this is applied, or leave the label that it selects on as it is";

/// Whether a consumer selects a workload's pods as they run, as they are rendered, and after the repair.
#[derive(Clone, Copy, Default)]
struct Selected {
    running: bool,
    rendered: bool,
    repaired: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Effect {
    Loses,
    Gains,
    /// The render takes the pods out of a policy, and the pin puts them back.
    KeepsAccess,
    /// It is written for the new labels already, and the pods will not get those.
    WaitsInVain,
}

pub fn affected_consumers(workloads: &[Workload], baseline: &Baseline, index: &PodIndex) -> Vec<Problem> {
    let mut problems = Vec::new();
    let services = HostServices::of_baseline(baseline);
    // Helm deletes what a release had and its new chart lacks, so that needs no warning.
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

type Alternative<'a> = (&'a Consumer<'a>, Selector, Scope);

/// The workloads that each effect is on, by the position of the first selector that has a part in it.
fn effects(alternatives: &[Alternative], index: &PodIndex) -> IndexMap<(usize, Effect), PodSets> {
    let mut by_set = IndexMap::<PodSetId, (usize, Selected)>::new();
    for (position, (consumer, selector, scope)) in alternatives.iter().enumerate() {
        // A key that no template has is set at run time if at all, and the upgrade has no bearing on that.
        let on_templates = selector.filtered(|key| index.is_in_a_template(key));
        if on_templates.is_empty()
            && selector.is_empty()
            && consumer.role == Role::Peer
            && *scope == Scope::everywhere()
        {
            return IndexMap::new();
        }
        for set in index.sets_to_examine(&Matcher::exact(&on_templates), scope) {
            let Some(own) = Selected::of(selector, &index[set], index) else { continue };
            if own.running || own.rendered || own.repaired {
                let (_, all) = by_set.entry(set).or_insert((position, Selected::default()));
                *all = Selected {
                    running: all.running || own.running,
                    rendered: all.rendered || own.rendered,
                    repaired: all.repaired || own.repaired,
                };
            }
        }
    }
    let mut effects = IndexMap::<_, PodSets>::new();
    for (set, (position, selected)) in by_set {
        let (consumer, selector, _) = &alternatives[position];
        let effect = match selected {
            Selected { running: true, repaired: false, .. } => Effect::Loses,
            Selected { running: false, repaired: true, .. } => Effect::Gains,
            Selected { rendered: false, repaired: true, .. }
                if consumer.role.is_policy() && is_revoked(selector, &index[set]) =>
            {
                Effect::KeepsAccess
            }
            Selected { rendered: true, repaired: false, .. } if consumer.role.must_keep_its_pods() => {
                Effect::WaitsInVain
            }
            _ => continue,
        };
        effects.entry((position, effect)).or_default().insert(set);
    }
    effects
}

impl Selected {
    /// `None` unless the workload runs and is rendered, and may meet the terms that no template decides.
    fn of(selector: &Selector, set: &PodSet, index: &PodIndex) -> Option<Self> {
        let (open, closed): (Vec<_>, Vec<_>) =
            selector.terms().partition(|term| set.may_get_at_run_time(term.key));
        let meets_open_terms = match set.pods {
            Some(pods) => pods.distinct.iter().any(|pod| open.iter().all(|term| term.holds_for(&pod.labels))),
            None => open.iter().all(|term| !term.is_positive() || !index.is_in_a_template(term.key)),
        };
        let selects = |labels: &Labels| closed.iter().all(|term| term.holds_for(labels));
        let (running, rendered, repaired) = (set.running_template.as_deref()?, set.rendered?, set.repaired?);
        meets_open_terms.then(|| Self {
            running: selects(running),
            rendered: selects(rendered),
            repaired: selects(repaired),
        })
    }
}

/// A chart that renames `app=web` knows nothing of other people's policies, and those should go on working.
/// One that takes `access=db` off its pods means to end what that label gave them.
fn is_revoked(policy: &Selector, set: &PodSet) -> bool {
    let Some(rendered) = set.rendered else { return false };
    policy.terms().any(|term| {
        !term.holds_for(rendered) && !set.may_get_at_run_time(term.key) && !labels::is_descriptive(term.key)
    })
}

fn problem(
    (consumer, selector, scope): &Alternative,
    effect: Effect,
    sets: &PodSets,
    index: &PodIndex,
) -> Problem {
    let Consumer { object, path, role, .. } = consumer;
    let names = index.names(sets);
    let (what, help) = match effect {
        Effect::Loses => (format!("`{path}` will lose the pods of {names} as they are replaced"), HELP),
        Effect::Gains => (format!("`{path}` will gain the pods of {names} as they are replaced"), HELP),
        Effect::KeepsAccess => (
            format!(
                "the render takes the pods of {names} out of `{path}`; the pin would keep them in, since they keep their old labels"
            ),
            "change it to leave those pods out, or move them to their new selector with `selector-guard migrate`",
        ),
        Effect::WaitsInVain => (
            format!("`{path}` is written for labels that the pin keeps off the pods of {names}"),
            "write it for the labels that the pods keep, or move them to their new selector with `selector-guard migrate`",
        ),
    };
    let has_other_pods = || {
        !index.select(selector, scope, Phase::Repaired).is_empty()
            || index.select_running(selector, scope).iter().any(|set| index[*set].is_someone_elses())
    };
    let is_known_damage = match effect {
        Effect::Loses => role.is_policy() || (*role == Role::Service && !has_other_pods()),
        // A label that the render gives the pods would reach the policy without any repair, once they are recreated.
        Effect::Gains => {
            role.is_policy()
                && sets.iter().any(|set| {
                    !Matcher::exact(selector).selects(&index[*set], Phase::Rendered)
                        && Matcher::exact(selector).selects(&index[*set], Phase::Repaired)
                })
        }
        Effect::KeepsAccess => true,
        Effect::WaitsInVain => false,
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
