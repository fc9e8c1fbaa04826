//! Follows a repair through to every other selector over the same pods.

mod half_applied;
mod injection;
pub mod outside;
mod refusals;
pub mod unknown;
mod warnings;

use std::fmt;
use std::rc::Rc;

use indexmap::IndexMap;

use self::injection::{Injection, ObjectSelectors};
use self::warnings::NotEditable;
use super::pin::{Pin, job_template_changed};
use super::strip::{ConsumerStripper, change_in_words};
use super::validate::invalid;
use super::workload::Workload;
use super::{Edit, Plan, Strippable};
use crate::baseline::{Baseline, Entry};
use crate::model::{Consumer, Id, Object, Role, Selector, Unreadable};
use crate::problem::{Problem, Risk, Rule};
use crate::selection::{
    AddedPeer, AddedPeers, Change, ConsumerRequest, Context, HostServices, PodIndex, PodSetId, PodSets,
    SelectorRule, Translation, Versions, prove, services_first, translate,
};
use crate::yaml::{Node, Path};

/// A translation with more targets than this is remembered, since a chart may give each of a thousand
/// workloads the same spread term over all of them.
const WORTH_REMEMBERING: usize = 8;

/// A consumer with more targets than this is reported by itself, and not in the summary of each of them.
const WORTH_LISTING: usize = 100;

#[derive(Default)]
pub struct Followed {
    /// For each workload, the other objects whose selectors over its pods were edited.
    pub held: IndexMap<PodSetId, Vec<Id>>,
    /// Workloads whose repair a consumer stands in the way of.
    pub blocked: PodSets,
    /// A consumer without its injected labels, by its object's position and its path. That, and not the
    /// rendered selector, is what it is meant to select.
    pub stripped: IndexMap<(usize, Path), Selector>,
}

pub fn follow_through(
    workloads: &[Workload],
    render: &[Object],
    baseline: &Baseline,
    index: &PodIndex,
    strippable: &Strippable,
    plan: &mut Plan,
) -> Followed {
    let mut follower = Follower {
        workloads,
        baseline,
        index,
        stripper: ConsumerStripper::new(strippable, index, workloads, render),
        injection: Injection::of(workloads),
        services: HostServices::if_needed(render.iter()),
        remembered: IndexMap::new(),
        has_warned_of_injection: false,
        followed: Followed::default(),
        plan,
    };
    if let Some(services) = &mut follower.services {
        services.add_running(baseline);
    }
    for (position, object) in services_first(render) {
        follower.follow_object(position, object);
    }
    follower.followed
}

struct Follower<'f, 'a> {
    workloads: &'f [Workload<'a>],
    baseline: &'f Baseline,
    index: &'f PodIndex<'f>,
    stripper: ConsumerStripper<'f>,
    injection: Injection<'f>,
    services: Option<HostServices>,
    remembered: IndexMap<ConsumerRequest, Rc<Translation>>,
    has_warned_of_injection: bool,
    followed: Followed,
    plan: &'f mut Plan,
}

/// A consumer of the render, with what the baseline knows of it.
struct RenderedConsumer<'s> {
    consumer: &'s Consumer<'s>,
    /// Its object's position in the render.
    position: usize,
    id: &'s Id,
    entry: Option<&'s Entry>,
    request: ConsumerRequest,
    /// An injected label was taken out of the request's rendered selector.
    was_injected: bool,
    baseline: &'s Baseline,
    index: &'s PodIndex<'s>,
}

/// What becomes of one consumer.
#[derive(Default)]
struct Decision {
    selector: Selector,
    added_peers: Vec<AddedPeer>,
    translation: Option<Rc<Translation>>,
    /// The problem for its edit, if that is no ordinary translation.
    reason: Option<Problem>,
    problems: Vec<Problem>,
    /// A failed upgrade has left a key in its selector in the cluster.
    has_leftover_keys: bool,
}

impl RenderedConsumer<'_> {
    fn problem(&self, rule: Rule, what: impl fmt::Display) -> Problem {
        Problem::about(rule, self.consumer.object, &self.consumer.path, what)
            .note("rendered", &self.request.rendered)
    }
}

impl Follower<'_, '_> {
    fn follow_object(&mut self, position: usize, object: &Object) {
        let consumers = self.valid_consumers(object);
        let (baseline, index) = (self.baseline, self.index);
        let (id, entry) = (&baseline.ids[position], baseline.of(position));
        let home = id.namespace.as_deref();
        let mut added = AddedPeers::default();
        let others = ObjectSelectors::of(&consumers, entry, home, &self.injection);
        for rule in SelectorRule::all_in(&consumers, entry.and_then(|entry| entry.selectors.as_ref()), home) {
            let mut requests: Vec<_> =
                rule.consumers.iter().map(|consumer| self.request_for(consumer, position)).collect();
            rule.find_running(&mut requests, index);
            let mut was_injected = Vec::new();
            for (consumer, request) in rule.consumers.iter().zip(&mut requests) {
                was_injected.push(self.undo_injection(consumer, position, request, &others));
                request.only_candidate =
                    request.running_selector().filter(|_| consumer.is_immutable).cloned();
            }
            let subjects = rule.consumers.iter().zip(requests).zip(was_injected);
            let mut subjects: Vec<_> = subjects
                .map(|((consumer, request), was_injected)| RenderedConsumer {
                    was_injected,
                    consumer,
                    position,
                    id,
                    entry,
                    request,
                    baseline,
                    index,
                })
                .collect();
            let mut decisions: Vec<_> = subjects.iter().map(|subject| self.decide(subject)).collect();
            // Each peer was proved against its own running version, and the rule as a whole may still lose a
            // pod that two different peers select. Leaving them all as rendered, with others beside them, loses none.
            if rule.is_of_peers() && !self.peers_are_proved(&rule, &subjects, &decisions) {
                subjects.iter_mut().for_each(|subject| {
                    subject.request.only_candidate = Some(subject.request.rendered.clone())
                });
                decisions = subjects.iter().map(|subject| self.decide(subject)).collect();
            }
            if rule.is_of_peers() {
                forget_gains_that_another_peer_has(&mut decisions);
            }
            for (subject, mut decision) in subjects.iter().zip(decisions) {
                if !added.add(subject.consumer, home, &decision.added_peers) {
                    decision.problems = vec![subject.namespace_unknown(&decision.added_peers)];
                }
                let is_changed =
                    decision.selector != subject.request.rendered || !decision.added_peers.is_empty();
                let needs_explaining = (is_changed && rule.running.len() > 1 && !rule.is_of_peers())
                    || decision.problems.iter().any(Problem::is_blocking);
                if rule.is_ambiguous && subject.consumer.role.is_policy() && needs_explaining {
                    decision.problems.push(subject.running_version_unknown());
                }
                self.record(subject, decision);
            }
        }
        for (path, peer) in added.at_the_end_of_their_lists(object) {
            let what = format!(
                "added `{path}`, to let in the pods that keep their old labels, from their own namespace only"
            );
            let problem = Problem::about(Rule::ConsumerAdjusted, object, &path, what);
            self.plan.propose(position, path, &peer, problem);
        }
    }

    fn valid_consumers<'o>(&mut self, object: &'o Object) -> Vec<Consumer<'o>> {
        let mut valid = Vec::new();
        for read in Consumer::all_in(object) {
            let (path, fault) = match read {
                Ok(consumer) => match consumer.fault() {
                    Some(fault) if !object.is_ignored() => (consumer.path, fault),
                    _ => {
                        valid.push(consumer);
                        continue;
                    }
                },
                Err(Unreadable { path, fault: Some(fault) }) if !object.is_ignored() => (path, fault),
                // What says more than a label selector can is searched like a kind in no table.
                Err(_) => continue,
            };
            self.plan.problems.push(invalid(object, &path, &fault));
        }
        valid
    }

    /// With the injected keys stripped from it.
    fn request_for(&mut self, consumer: &Consumer, position: usize) -> ConsumerRequest {
        let mut request = ConsumerRequest::new(consumer, self.baseline.ids[position].namespace.as_deref());
        if let Some(stripped) =
            self.stripper.strip(consumer, &request, self.baseline.of(position), &mut self.plan.problems)
        {
            self.followed.stripped.insert((position, consumer.path.clone()), stripped.clone());
            request.rendered = stripped;
        }
        ConsumerRequest { context: self.context_of(consumer, position).unwrap_or_default(), ..request }
    }

    /// Makes the request ask for what its author meant. False if that is what it asks for already.
    fn undo_injection(
        &mut self,
        consumer: &Consumer,
        position: usize,
        request: &mut ConsumerRequest,
        others: &ObjectSelectors,
    ) -> bool {
        if consumer.is_immutable || NotEditable::of(consumer, false).is_some() {
            return false;
        }
        let Some(meant) = self.injection.undone(consumer, request, others, self.index) else { return false };
        self.followed.stripped.insert((position, consumer.path.clone()), meant.clone());
        request.rendered = meant;
        true
    }

    /// The first selector of a run that loses a label which is new in this release is a warning. Later releases
    /// need the same edit, and so do the other selectors, and nobody would read a warning about each.
    fn restored(&mut self, subject: &RenderedConsumer, rendered: &Selector) -> Problem {
        let is_news =
            !self.has_warned_of_injection && self.injection.is_fresh(rendered, &subject.request.rendered);
        self.has_warned_of_injection |= is_news;
        subject
            .restored(rendered)
            .risking(Risk { is_certain: is_news, ..Rule::ConsumerRestored.usual_risk() })
    }

    /// `None` for a subset whose Service is not known.
    fn context_of(&self, consumer: &Consumer, position: usize) -> Option<Context> {
        if let Some(service) = consumer.host_service(self.baseline.ids[position].namespace.as_deref()) {
            return self.services.as_ref()?.get(&service).cloned();
        }
        let own = self.workloads.binary_search_by_key(&position, |workload| workload.position);
        let own = own.ok().map(|found| &self.workloads[found]).filter(|_| consumer.in_template);
        Some(Context::of_own_labels(
            consumer,
            own.and_then(|own| own.rendered.pod_labels.as_ref().zip(own.pod_labels())),
        ))
    }

    fn decide(&mut self, subject: &RenderedConsumer) -> Decision {
        let RenderedConsumer { consumer, request, position, .. } = subject;
        let mut decision = Decision { selector: request.rendered.clone(), ..Decision::default() };
        if self
            .injection
            .gave_a_service_its_selector(subject, self.stripper.cannot_use_a_selector(consumer.object))
        {
            return Decision { reason: Some(subject.selector_taken_away()), ..Decision::default() };
        }
        // An empty selector selects the same pods whatever their labels.
        if request.rendered.is_empty() && request.only_candidate.as_ref().is_none_or(Selector::is_empty) {
            return decision;
        }
        let translation = self.translate(request);
        let is_host_unknown = !consumer.in_template && self.context_of(consumer, *position).is_none();
        if let Some(reason) = NotEditable::of(consumer, is_host_unknown) {
            decision.problems.extend(subject.left_as_rendered(&translation, reason));
        } else {
            decision.problems = subject.problems(&translation, &self.injection);
            if let Some(half_applied) = subject.half_applied(&translation) {
                decision.problems.push(half_applied);
                decision.has_leftover_keys = true;
            }
            if let Change::Translated(translated) = &translation.change {
                (decision.selector, decision.added_peers) =
                    (translated.selector.clone(), translated.added_peers.clone());
            }
        }
        Decision { translation: Some(translation), ..decision }
    }

    fn translate(&mut self, request: &ConsumerRequest) -> Rc<Translation> {
        if let Some(known) = self.remembered.get(request) {
            return known.clone();
        }
        let translation = Rc::new(translate(request, self.index));
        if translation.targets.sets.len() > WORTH_REMEMBERING {
            self.remembered.insert(request.clone(), translation.clone());
        }
        translation
    }

    fn peers_are_proved(
        &self,
        rule: &SelectorRule,
        subjects: &[RenderedConsumer],
        decisions: &[Decision],
    ) -> bool {
        let rendered: Vec<_> = subjects.iter().map(|subject| subject.request.as_rendered()).collect();
        let mut output = Vec::new();
        for (RenderedConsumer { request, .. }, decision) in subjects.iter().zip(decisions) {
            output.push(request.as_rendered().with_selector(&decision.selector));
            output.extend(decision.added_peers.iter().map(|peer| peer.selection(request)));
        }
        let versions = Versions {
            running: rule.surely_running(),
            rendered: &rendered,
            output: &output,
            within: &Selector::default(),
            role: Role::Peer,
            home: subjects[0].id.namespace.as_deref(),
        };
        output == rendered || prove(&versions, self.index.own_pods()).is_ok()
    }

    /// Writes down the problems, and the edit if there is one.
    fn record(&mut self, subject: &RenderedConsumer, decision: Decision) {
        let RenderedConsumer { consumer, request, position, id, .. } = subject;
        let Consumer { object, path, .. } = consumer;
        let Decision { selector, added_peers, translation, reason, problems, has_leftover_keys } = decision;
        // Before any key was stripped from it.
        let rendered = consumer.template_terms();
        if let Some(services) = self.services.as_mut().filter(|_| object.kind.is("", "Service")) {
            services.insert(id, rendered.clone(), selector.clone());
        }
        if let Some(translation) = &translation {
            if problems.iter().any(Problem::is_blocking) {
                self.followed
                    .blocked
                    .extend(translation.involved().filter(|set| set.0 < self.workloads.len()));
            }
            if !consumer.in_template && (selector != rendered || !added_peers.is_empty()) {
                self.note_held(&object.id, &translation.targets.sets);
            }
        }
        self.plan.problems.extend(problems);
        // A list is replaced whole, so nothing is left over in one.
        if has_leftover_keys && path.list_item().is_none() {
            let edit = Edit { path: path.clone(), value: Node::from(&consumer.write(&selector)) };
            self.plan.leftover_keys.push((*position, edit));
        }
        let changes_template =
            consumer.in_template && request.running_selector().is_some_and(|running| *running != selector);
        if changes_template && object.kind.is_job() && !object.is_exempt() {
            self.plan.predicted_refusals.push(job_template_changed(object, path));
        }
        if selector == rendered {
            return;
        }
        let written = consumer.write(&selector);
        if let Some(fault) = consumer.fault_in(written.clone()) {
            let what =
                format!("it would take a term from the baseline that nothing can be running with: {fault}");
            let refusal = Problem::about(Rule::SelectorInvalid, object, path, what);
            return self.plan.problems.push(refusal.with_help("correct the baseline"));
        }
        if let Some(entry) =
            subject.entry.filter(|_| consumer.is_immutable && request.running_selector() == Some(&selector))
        {
            let pin = Pin::of_selector(
                *position,
                path.clone(),
                &selector,
                Some(&rendered),
                &written,
                &entry.citation,
            );
            return self.plan.pin(
                object,
                pin,
                "every later upgrade needs this pin too, until the object is deleted and created again",
            );
        }
        let is_stripped = reason.is_none() && !subject.was_injected && selector == request.rendered;
        self.plan.has_stripped_a_key |= is_stripped;
        let reason = if subject.was_injected && subject.reaches_other_pods() {
            Some(self.restored(subject, &rendered))
        } else {
            reason
        };
        let problem = reason.unwrap_or_else(|| {
            let (rule, what) = if is_stripped {
                (Rule::SelectorKeyStripped, format!("{} `{path}`", change_in_words(&rendered, &selector)))
            } else {
                (
                    Rule::ConsumerAdjusted,
                    format!(
                        "adjusted `{path}` to go on selecting the same workloads, and their running pods"
                    ),
                )
            };
            Problem::about(rule, object, path, what).note("rendered", &rendered)
        });
        self.plan.propose(*position, path.clone(), &written, problem.note("now", &selector));
    }

    fn note_held(&mut self, consumer: &Id, targets: &PodSets) {
        for target in targets.iter().take_while(|_| targets.len() <= WORTH_LISTING) {
            let held = self.followed.held.entry(*target).or_insert_with(|| Vec::with_capacity(1));
            if held.last() != Some(consumer) {
                held.push(consumer.clone());
            }
        }
    }
}

/// The peers of a rule are alternatives, so pods that one of them is meant for are no gain to another.
fn forget_gains_that_another_peer_has(decisions: &mut [Decision]) {
    let translations = decisions.iter().filter_map(|decision| decision.translation.as_ref());
    let translated = translations.filter(|translation| matches!(translation.change, Change::Translated(_)));
    let meant: PodSets = translated.flat_map(|translation| &translation.targets.sets).copied().collect();
    for decision in decisions {
        if let Some(Change::NoTarget(untargeted)) = decision.translation.as_ref().map(|found| &found.change)
            && !untargeted.gained.is_empty()
            && untargeted.gained.is_subset(&meant)
        {
            decision.problems.clear();
        }
    }
}
