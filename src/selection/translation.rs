//! Translates one selector from the pod labels that it was written for to the labels that the pods will really
//! have.
//!
//! For example, a Service is rendered with `app=pg,role=primary`, and a pin keeps its pods at `app=db`. The
//! translation is `app=db,role=primary`. This file decides whether a selector needs translating, and picks the best
//! candidate.

use super::pod_set::RunningPod;
use super::targets::with_open_keys;
use super::translator::Translator;
use super::{
    AddedPeer, ConsumerRequest, Evidence, Matcher, Objection, Phase, PodIndex, PodSetId, PodSets, Rejected,
    Targets,
};
use crate::model::Selector;
use crate::model::SetAtRunTime;

/// The workloads that a selector is meant for, and what has to happen to the selector.
pub struct Translation {
    pub targets: Targets,
    pub change: Change,
}

/// What has to happen to a selector.
pub enum Change {
    /// No repair affects the selector, so it stays as rendered. `missed` lists the targets with a running pod that
    /// is selected today, and that the rendered selector does not match.
    Unaffected { missed: PodSets },
    /// The selector is not meant for any workload in the render.
    NoTarget(Untargeted),
    /// A repair affects the selector, and a safe selector was found. That may be the rendered selector itself.
    Translated(Translated),
    /// No candidate is safe. Left as rendered, the selector would miss the workloads in `lost` and wrongly match
    /// those in `gained`. `rejected` is the candidate that came nearest.
    Impossible { lost: PodSets, gained: PodSets, rejected: Option<Rejected> },
}

/// How the repair affects a selector that is not meant for any workload in the render.
pub struct Untargeted {
    /// The workloads whose running pods the running selector matches.
    pub selected_before: PodSets,
    /// The workloads that the selector matches only because the repair keeps their old labels.
    pub gained: PodSets,
    /// The workloads that the selector would match for that reason, if their pods got one of its labels at run
    /// time.
    pub may_gain: PodSets,
}

/// The selector to write in place of the rendered one, and what it does to the pods that are running.
#[derive(Default)]
pub struct Translated {
    pub selector: Selector,
    /// The peers to add next to the selector, if it is a peer in a policy rule.
    pub added_peers: Vec<AddedPeer>,
    /// The targets that have a running pod which the new selector does not match.
    pub missed: PodSets,
    /// The targets in `missed` that lose a pod which is selected today.
    pub dropped: PodSets,
    /// The workloads that the selector is meant to exclude, and whose running pods it would begin to select.
    pub not_excluded: PodSets,
    /// A candidate that would have matched all the running pods, and the reason why it cannot be used.
    pub rejected: Option<Rejected>,
    /// Whether the result is a compromise. Either the selector had to be narrowed to keep another workload out, or no
    /// selector could take the rendered one's place without putting a running pod at risk.
    pub is_second_best: bool,
    /// Whether the running selector matches any running pod of a target.
    pub has_pods_today: bool,
    /// The workloads outside the render whose pods the new selector goes on matching, although the rendered one
    /// would not.
    pub strangers: PodSets,
}

impl Translation {
    /// The selector's targets, and the other workloads that the repair would or might make it select.
    pub fn involved(&self) -> impl Iterator<Item = PodSetId> {
        let gained = match &self.change {
            Change::NoTarget(Untargeted { gained, may_gain, .. }) => vec![gained, may_gain],
            Change::Impossible { gained, .. } => vec![gained],
            Change::Translated(translated) => vec![&translated.not_excluded],
            Change::Unaffected { .. } => Vec::new(),
        };
        self.targets.sets.iter().chain(gained.into_iter().flatten()).copied()
    }
}

/// Finds the workloads that the rendered selector is meant for, and decides what has to happen to the selector.
pub fn translate(request: &ConsumerRequest, index: &PodIndex) -> Translation {
    let targets = Targets::find(request, index);
    let translator = Translator::new(request, index, &targets.sets, &targets.open_keys);
    let (lost, gained) = (translator.lost(&request.rendered), translator.gained(&request.rendered));
    let is_affected = targets.sets.iter().chain(&gained).any(|set| index[*set].is_repaired)
        || !lost.is_empty()
        || !translator.excluded.is_empty()
        || request.only_candidate.as_ref().is_some_and(|only| *only != request.rendered);
    let has_targets = match targets.evidence {
        Evidence::Certain => {
            !targets.sets.is_empty() || !request.rendered.and(&request.context.rendered).requires_a_label()
        }
        Evidence::Assumed => is_affected,
        Evidence::Doubtful => false,
    };
    let change = if !has_targets {
        Change::NoTarget(untargeted(&translator))
    } else if !is_affected && gained.is_empty() {
        let mut missed = missed_by_the_rule(&translator, &request.rendered, &[]);
        missed.retain(|pod| translator.is_selected_today(pod));
        Change::Unaffected { missed: missed.iter().map(|pod| pod.set).collect() }
    } else {
        choose(&translator, &lost, &gained)
            .map_or_else(|rejected| Change::Impossible { lost, gained, rejected }, Change::Translated)
    };
    Translation { targets, change }
}

/// How badly a candidate treats the running pods. Less is better, and the fields are compared from first to last.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Damage {
    /// The candidate drops a pod that is selected today, or takes in a pod that is meant to be excluded.
    changes_a_running_pod: bool,
    /// The candidate may be wrong for pods that a stalled rollout has left, and that the baseline does not show.
    is_unsafe_in_a_stall: bool,
    /// The candidate misses a running pod of a target, whether or not that pod is selected today.
    misses_a_running_pod: bool,
}

impl Damage {
    fn of(candidate: &Selector, translator: &Translator) -> Self {
        // Changing an affinity or topology spread term restarts the pods. That is not worth it just to match old pods
        // which the term does not match today, so the running term is not blamed for missing them.
        //
        // The exception is a render that only widens the term, as from `app=web,tier=a` to `app=web`. A retry would switch
        // to the rendered term, so it is better to switch now, while the pods are being replaced anyway.
        let request = translator.request;
        let avoids_a_restart = request.in_template
            && request.running_selector() == Some(candidate)
            && !candidate.is_within(&request.rendered);
        Self {
            changes_a_running_pod: translator
                .missed(candidate)
                .any(|pod| translator.may_be_selected_today(pod))
                || !translator.not_excluded(candidate).is_empty(),
            is_unsafe_in_a_stall: !candidate.terms().all(|term| translator.holds_in_a_stalled_rollout(term))
                || translator.drops_a_needed_exclusion(candidate)
                || translator.may_exclude_stalled_pods(candidate),
            misses_a_running_pod: !avoids_a_restart && translator.missed(candidate).next().is_some(),
        }
    }
}

/// Chooses between replacing the selector and adding peers next to it. If neither works, the error has the
/// candidate that came nearest, if there was one.
///
/// `lost` and `gained` are the workloads that the selector would miss, and wrongly match, if it stayed as rendered.
fn choose(translator: &Translator, lost: &PodSets, gained: &PodSets) -> Result<Translated, Option<Rejected>> {
    let Translator { request, index, .. } = translator;
    let (best, rejected) = best_replacement(translator);
    let wants_peers = best.as_ref().is_none_or(|(damage, _)| *damage != Damage::default());
    // An added peer only admits more pods, so it cannot help if the rendered peer admits too many already.
    let peers = if wants_peers && gained.is_empty() { translator.added_peers() } else { None };
    let (selector, added_peers) = match (peers, best) {
        (Some(peers), Some((_, selector))) if !are_peers_better(translator, &peers, &selector) => {
            (selector, Vec::new())
        }
        (Some(peers), _) => (request.rendered.clone(), peers),
        (None, Some((_, selector))) => (selector, Vec::new()),
        (None, None) if gained.is_empty() && siblings_admit_all(translator, lost) => {
            (request.rendered.clone(), Vec::new())
        }
        (None, None) => return Err(rejected),
    };
    let missed = missed_by_the_rule(translator, &selector, &added_peers);
    let dropped = missed.iter().filter(|pod| translator.may_be_selected_today(pod));
    let extra = translator.extra_pods(&selector).into_iter().map(|pod| pod.set);
    let has_pods_today = translator.pods_to_keep.iter().any(|pod| translator.is_selected_today(pod));

    Ok(Translated {
        dropped: dropped.map(|pod| pod.set).collect(),
        not_excluded: translator.not_excluded(&selector),
        strangers: extra.filter(|set| index[*set].is_someone_elses()).collect(),
        selector,
        added_peers,
        missed: missed.iter().map(|pod| pod.set).collect(),
        rejected,
        is_second_best: wants_peers || !gained.is_empty(),
        has_pods_today,
    })
}

/// Whether it is better to add `peers` next to the rendered peer than to replace it with `replacement`. It is if the
/// peers admit every running pod, or at least drop fewer of those that are admitted today.
fn are_peers_better(translator: &Translator, peers: &[AddedPeer], replacement: &Selector) -> bool {
    let dropped =
        |missed: &[RunningPod]| missed.iter().filter(|pod| translator.may_be_selected_today(pod)).count();
    let with_peers = translator.missed_with(&translator.request.rendered, peers);
    with_peers.is_empty() || dropped(&with_peers) < dropped(&translator.missed_with(replacement, &[]))
}

/// Whether a peer misses the new pods of some workloads, `lost`, but other peers of its rule admit all of those. The
/// peer can then stay as it is rendered.
fn siblings_admit_all(translator: &Translator, lost: &PodSets) -> bool {
    !lost.is_empty() && lost.iter().all(|set| translator.sibling_admits_new_pods(*set))
}

/// The targets' running pods that `selector` misses, unless it is a peer and some other peer of its rule admits them.
fn missed_by_the_rule<'t>(
    translator: &Translator<'t, '_>,
    selector: &Selector,
    added_peers: &[AddedPeer],
) -> Vec<RunningPod<'t>> {
    let mut missed = translator.missed_with(selector, added_peers);
    missed.retain(|pod| !translator.sibling_admits(pod));
    missed
}

/// Returns the approved candidate that does the least damage, and the earliest one if there is a tie.
///
/// Unless that candidate does no damage at all, also returns the first candidate that matched all the running pods
/// but was rejected, so that a finding can explain why it was not used.
fn best_replacement(translator: &Translator) -> (Option<(Damage, Selector)>, Option<Rejected>) {
    let (mut best, mut rejected) = (None::<(Damage, Selector)>, None);
    for selector in translator.candidates() {
        let damage = Damage::of(&selector, translator);
        if best.as_ref().is_some_and(|(least, _)| *least <= damage) {
            continue;
        }
        match translator.approve(&selector) {
            Ok(()) if damage == Damage::default() => return (Some((damage, selector)), None),
            Ok(()) => best = Some((damage, selector)),
            Err(Objection::Misses(sets)) if !sets.is_disjoint(translator.targets) => {}
            Err(objection) if !damage.misses_a_running_pod => {
                _ = rejected.get_or_insert(Rejected { selector, objection })
            }
            Err(_) => {}
        }
    }
    (best, rejected)
}

/// Works out what the repair means for a selector that is not meant for any workload in the render.
fn untargeted(translator: &Translator) -> Untargeted {
    let Translator { request, index, .. } = *translator;
    let ConsumerRequest { rendered, scope, context, .. } = request;
    let running = request.running.first();
    let mut selected_before =
        running.map(|running| index.select_running(&running.selector, &running.scope)).unwrap_or_default();
    let after = rendered.and(&context.repaired);
    let mut gained = index.select(&after, scope, Phase::Repaired);
    let (mut may_gain, open_keys) = if gained.is_empty() {
        with_open_keys(&after, scope, Phase::Repaired, index)
    } else {
        Default::default()
    };
    let matters =
        |set: &PodSetId| request.may_target(&index[*set]) && !translator.is_meant_by_a_sibling(*set);
    let is_caused_by_the_repair = |set: &PodSetId| {
        matters(set)
            && !Matcher::within(rendered, &context.rendered, &open_keys)
                .selects(&index[*set], Phase::Rendered)
    };
    gained.retain(is_caused_by_the_repair);
    may_gain.retain(is_caused_by_the_repair);
    // If the missing keys look like run-time labels, as `role` does, then a running selector such as
    // `access=db,role=primary` has been matching these pods all along. They then count as gained for certain.
    let was_selected = |set: &PodSetId| {
        let template = index[*set].running_template.as_ref();
        running.zip(template).is_some_and(|(running, labels)| {
            Matcher::new(&running.selector, &open_keys).selects_template(&index[*set], labels)
        })
    };
    let (had_before, may_gain): (PodSets, PodSets) = may_gain.into_iter().partition(was_selected);
    if open_keys.iter().all(|key| SetAtRunTime::by_name(key).is_likely()) {
        gained.extend(&had_before);
        selected_before.extend(had_before);
    }
    selected_before.retain(matters);
    Untargeted { selected_before, gained, may_gain }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::selector;
    use crate::model::{Form, Role, Scope};
    use crate::selection::Context;
    use crate::selection::testing::{World, request, selection, stranger, web};

    /// Describes the translation: the selector, then each added peer, then the workloads whose running pods are
    /// missed.
    fn result(world: &World, request: &ConsumerRequest) -> String {
        world.with_index(|index| match translate(request, index).change {
            Change::Translated(Translated { selector, added_peers, missed, .. }) => {
                let peers: String = added_peers.iter().map(|peer| format!(" + {}", peer.selector)).collect();
                let gap = if missed.is_empty() {
                    String::new()
                } else {
                    format!(", missing {}", index.names(&missed))
                };
                format!("{selector}{peers}{gap}")
            }
            Change::Impossible { .. } => "impossible".into(),
            Change::Unaffected { .. } => "unaffected".into(),
            Change::NoTarget(_) => "no target".into(),
        })
    }

    fn service(rendered: &str, running: Option<&str>) -> ConsumerRequest {
        ConsumerRequest { form: Form::Labels, role: Role::Service, ..request(rendered, running) }
    }

    fn peer(rendered: &str, running: Option<&str>, scope: Scope) -> ConsumerRequest {
        let running = running.map(|text| selection(text, scope.clone())).into_iter().collect();
        ConsumerRequest { role: Role::Peer, scope, running, ..request(rendered, None) }
    }

    #[test]
    fn only_the_terms_that_the_repair_breaks_are_replaced() {
        for (old, new, rendered, running, expected) in [
            ("app=db", "app=pg", "app=pg,role=primary", Some("app=db,role=primary"), "app=db,role=primary"),
            ("app=db", "app=pg", "app=pg,role=primary", Some("app=db"), "app=db,role=primary"),
            ("app=db", "app=db,team=a", "app=db,team=a,role", None, "app=db,role"),
            ("app=db", "name=db", "name=db,role!=replica", None, "app=db,role notin (replica)"),
            ("app=db,team=a", "app=db", "app=db", Some("app=db,team=a"), "app=db"),
            ("app=db", "app=pg", "app=pg|other", None, "app in (db,other)"),
            ("app=db", "app=db", "app=db", None, "unaffected"),
            ("app=db", "app=pg", "app=elsewhere", None, "no target"),
            ("app=db,old=x", "app=db", "app=db,!old", None, "impossible"),
        ] {
            assert_eq!(
                result(&World::of([web(old, new)]), &request(rendered, running)),
                expected,
                "{rendered}"
            );
        }
    }

    #[test]
    fn a_role_that_the_template_only_starts_with_is_not_given_up() {
        let pods = ["app=db,role=primary,pod-template-hash=a", "app=db,role=replica,pod-template-hash=a"];
        let world = World::of([web("app=db", "app=pg").also("role=replica").with_pods(&pods)]);
        for role in ["primary", "replica"] {
            let request = service(&format!("app=pg,role={role}"), Some("app=db"));
            assert_eq!(result(&world, &request), format!("app=db,role={role}"));
        }
    }

    #[test]
    fn a_replica_that_may_become_the_primary_holds_the_service_back() {
        let pods = ["app=db,role=replica", "app=db,team=a,role=primary"];
        let world = World::of([web("app=db", "app=db,team=a").running_with("team=a").with_pods(&pods)]);
        assert_eq!(
            result(&world, &service("app=db,team=a,role=primary", Some("app=db,role=primary"))),
            "app=db,role=primary"
        );
    }

    #[test]
    fn a_term_is_held_until_the_pods_show_that_it_is_safe() {
        let applied = || web("app=web", "app=web,team=a").running_with("team=a");
        let request = service("app=web,team=a", Some("app=web"));
        let after = |workload| result(&World::of([workload]), &request);
        assert_eq!(after(applied()), "app=web");
        assert_eq!(after(applied().with_pods(&["app=web", "app=web,team=a"])), "app=web");
        assert_eq!(after(applied().with_pods(&["app=web,team=a"])), "app=web,team=a");
    }

    #[test]
    fn a_terminating_pod_holds_back_a_policy_but_no_service() {
        let world = World::of([web("app=web", "app=web,team=a")
            .running_with("team=a")
            .with_pods(&["app=web,ending=", "app=web,team=a"])]);
        assert_eq!(result(&world, &service("app=web,team=a", Some("app=web"))), "app=web,team=a");
        assert_eq!(result(&world, &request("app=web,team=a", Some("app=web"))), "app=web");
    }

    #[test]
    fn someone_elses_pod_stays_selected() {
        let world =
            World::of([web("app=web,zone=dmz", "app=web,zone=public"), stranger("app=proxy,zone=public")]);
        assert_eq!(result(&world, &request("zone=public", Some("zone=dmz"))), "zone in (dmz,public)");
        assert_eq!(result(&world, &service("zone=public", Some("zone=dmz"))), "impossible");
    }

    #[test]
    fn a_new_peer_neither_admits_nor_loses_a_stranger() {
        let world = World::of([web("app=web,zone=dmz", "app=web,zone=public")]);
        let here = || Scope::only(Some("shop"));
        assert_eq!(result(&world, &peer("zone=public", None, here())), "zone=public + app=web,zone=dmz");
        assert_eq!(result(&world, &peer("zone=public", Some("zone=dmz"), here())), "zone=dmz");
    }

    #[test]
    fn a_peer_across_namespaces_is_left_and_gets_a_peer_beside_it() {
        let world = World::of([web("app=web", "app=shop")]);
        let everywhere = |running| peer("app=shop", running, Scope::everywhere());
        assert_eq!(result(&world, &everywhere(None)), "app=shop + app=web");
        assert_eq!(result(&world, &everywhere(Some("app=web"))), "app=web");
        let was_local = ConsumerRequest {
            running: vec![selection("app=web", Scope::only(Some("shop")))],
            ..everywhere(None)
        };
        assert_eq!(result(&world, &was_local), "app=shop + app=web");
        assert_eq!(result(&world, &ConsumerRequest { role: Role::Grant, ..everywhere(None) }), "impossible");
    }

    #[test]
    fn an_added_peer_stays_on_a_retry() {
        let world = World::of([web("app=web", "app=web,team=a").running_with("team=a")]);
        let mut request = peer("app=web,team=a", Some("app=web,team=a"), Scope::everywhere());
        request.running.push(selection("app=web", Scope::only(Some("shop"))));
        assert_eq!(result(&world, &request), "app=web,team=a + app=web");
    }

    #[test]
    fn no_key_is_added_that_the_consumer_cannot_use() {
        let world = World::of([web("app=web,track=stable", "name=web").also("track=stable")]);
        let context = Context { rendered: selector("track=stable"), repaired: selector("track=stable") };
        let spread = ConsumerRequest {
            context,
            forbidden_keys: vec!["track".into()],
            in_template: true,
            ..request("name=web", Some("app=web,track=stable"))
        };
        assert_eq!(result(&world, &spread), "app=web");

        let world = World::of([web("k8s.io/app=web", "app=web")]);
        assert_eq!(
            result(&world, &ConsumerRequest { form: Form::Cilium, ..request("app=web", None) }),
            "app=web, missing Deployment web"
        );
    }

    #[test]
    fn only_a_new_service_may_span_its_release_and_only_if_nothing_narrower_will_do() {
        let both = |shared: &str| {
            World::of([
                web(&format!("app=a,{shared}"), &format!("name=x,part=a,{shared}")),
                web(&format!("app=b,{shared}"), &format!("name=x,part=b,{shared}")).named("b"),
            ])
        };
        assert_eq!(
            result(&both("heritage=Helm"), &service("name=x,heritage=Helm", None)),
            "heritage=Helm,name=x, missing Deployment web, Deployment b"
        );
        assert_eq!(result(&both("release=r"), &service("name=x,release=r", None)), "release=r");
        assert_eq!(result(&both("release=r"), &request("name=x,release=r", None)), "release=r,app in (a,b)");
        let alone = World::of([web("app=a,release=r", "name=x,release=r")]);
        assert_eq!(result(&alone, &service("name=x,release=r", None)), "app=a,release=r");
    }

    #[test]
    fn an_exclusion_keeps_the_running_pods_out_too() {
        let world = World::of([web("app=web", "name=web"), web("app=db", "name=db").named("db")]);
        for running in [Some("app!=web"), None] {
            assert_eq!(result(&world, &request("name!=web", running)), "name notin (web),app notin (web)");
        }
    }

    #[test]
    fn an_added_exclusion_stays_on_a_retry() {
        let world = World::of([web("app=web", "name=web").running_with("name=web")]);
        assert_eq!(
            result(&world, &request("name!=web", Some("name!=web,app!=web"))),
            "name notin (web),app notin (web)"
        );
    }

    #[test]
    fn an_affinity_term_goes_on_leaving_the_old_version_out() {
        let world = World::of([web("app=web", "app=web,team=a").also("version=2").running_with("version=1")]);
        let term =
            |running| ConsumerRequest { in_template: true, ..request("app=web,team=a,version=2", running) };
        assert_eq!(result(&world, &term(Some("app=web,version=1"))), "app=web,version=2");
        assert_eq!(result(&world, &term(None)), "app=web,team=a,version=2");
    }
}
