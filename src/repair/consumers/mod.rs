//! Repairs the *consumers*: the selectors of Services, PodDisruptionBudgets, policies, affinity terms and the like,
//! which select the pods of a repaired workload.
//!
//! If a pin keeps a Deployment's pods at `app=web` while its Service is rendered with `app=shop`, the Service would
//! have no endpoints. So the Service is *translated* to `app=web` too. The `selection` module finds the new
//! selector. This module turns the result into edits and problems.

mod half_applied;
mod injection;
pub mod outside;
mod peers;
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
use crate::model::{Consumer, Id, Object, Selector, Unreadable};
use crate::problem::{Problem, Risk, Rule};
use crate::selection::{
    AddedPeer, AddedPeers, Change, ConsumerRequest, Context, HostServices, PodIndex, PodSetId, PodSets,
    SelectorRule, Translation, services_first, translate,
};
use crate::yaml::{Node, Path};

/// A translation is cached if its selector is meant for more workloads than this. A chart may give a thousand
/// workloads the same topology spread term over all of them, and translating each copy would take quadratic time.
const CACHE_ABOVE_TARGETS: usize = 8;

/// A selector that is meant for more workloads than this is not listed in each workload's row of the summary table.
/// It still gets its own finding.
const MAX_TARGETS_IN_SUMMARY: usize = 100;

/// What the later steps of the repair need to know about the consumers.
#[derive(Default)]
pub struct RepairedConsumers {
    /// For each workload, the other objects whose selectors over its pods were edited.
    pub held: IndexMap<PodSetId, Vec<Id>>,
    /// The workloads whose repair is stopped by an error about a selector over their pods.
    pub blocked: PodSets,
    /// The selectors from which injected labels were removed, keyed by the object's position in the render and the
    /// selector's path. For these, the stripped selector says which pods the author meant, and the rendered one does
    /// not.
    pub stripped: IndexMap<(usize, Path), Selector>,
}

/// Repairs every consumer in the render, and adds the edits and problems to `plan`. Services go first, because an
/// Istio subset depends on the repaired selector of its host Service.
pub fn repair_all(
    workloads: &[Workload],
    render: &[Object],
    baseline: &Baseline,
    index: &PodIndex,
    strippable: &Strippable,
    plan: &mut Plan,
) -> RepairedConsumers {
    let mut repairer = ConsumerRepairer {
        workloads,
        baseline,
        index,
        stripper: ConsumerStripper::new(strippable, index, workloads, render),
        injection: Injection::of(workloads),
        services: HostServices::if_needed(render.iter()),
        cached_translations: IndexMap::new(),
        has_warned_of_injection: false,
        repaired: RepairedConsumers::default(),
        plan,
    };
    if let Some(services) = &mut repairer.services {
        services.add_running(baseline);
    }
    for (position, object) in services_first(render) {
        repairer.repair_object(position, object);
    }
    repairer.repaired
}

struct ConsumerRepairer<'f, 'a> {
    workloads: &'f [Workload<'a>],
    baseline: &'f Baseline,
    index: &'f PodIndex<'f>,
    stripper: ConsumerStripper<'f>,
    injection: Injection<'f>,
    services: Option<HostServices>,
    cached_translations: IndexMap<ConsumerRequest, Rc<Translation>>,
    has_warned_of_injection: bool,
    repaired: RepairedConsumers,
    plan: &'f mut Plan,
}

/// One selector of a Service, a policy or the like in the render, with what the baseline knows about it.
struct RenderedConsumer<'s> {
    consumer: &'s Consumer<'s>,
    /// The position in the render of the object that has the selector.
    position: usize,
    id: &'s Id,
    entry: Option<&'s Entry>,
    request: ConsumerRequest,
    /// A label that a pin showed to be injected was taken out of `request.rendered`.
    was_injected: bool,
    baseline: &'s Baseline,
    index: &'s PodIndex<'s>,
}

/// What to write for one consumer, and what to report about it.
#[derive(Default)]
struct Decision {
    selector: Selector,
    added_peers: Vec<AddedPeer>,
    translation: Option<Rc<Translation>>,
    /// The finding that explains the edit, if the usual "adjusted" or "stripped" finding does not fit.
    reason: Option<Problem>,
    problems: Vec<Problem>,
    /// A failed upgrade has changed this selector in the cluster, and may have left a key that an apply would not
    /// remove.
    has_leftover_keys: bool,
}

impl RenderedConsumer<'_> {
    fn problem(&self, rule: Rule, what: impl fmt::Display) -> Problem {
        Problem::about(rule, self.consumer.object, &self.consumer.path, what)
            .note("rendered", &self.request.rendered)
    }
}

impl ConsumerRepairer<'_, '_> {
    /// Repairs all the selectors of one object. It works rule by rule, because the peers of one policy rule are
    /// alternatives and have to be judged together.
    fn repair_object(&mut self, position: usize, object: &Object) {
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
                    if consumer.is_immutable { request.running_selector().cloned() } else { None };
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
            let decisions = if rule.is_of_peers() {
                self.decide_peers(&rule, &mut subjects)
            } else {
                subjects.iter().map(|subject| self.decide(subject)).collect()
            };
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
                "added the peer `{path}`, which matches the pods that keep their old labels, in their own namespace only"
            );
            let problem = Problem::about(Rule::ConsumerAdjusted, object, &path, what);
            self.plan.propose(position, path, &peer, problem);
        }
    }

    /// Returns the object's readable, valid selectors, and adds an error to the plan for each invalid one. An
    /// ignored object gets no errors.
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
                // A selector that a label selector cannot express, such as a Calico expression with `||`, cannot be
                // edited. `unknown.rs` searches those for changed labels.
                Err(_) => continue,
            };
            self.plan.problems.push(invalid(object, &path, &fault));
        }
        valid
    }

    /// Builds the request to translate a selector, with the strippable keys already taken out of the selector.
    fn request_for(&mut self, consumer: &Consumer, position: usize) -> ConsumerRequest {
        let mut request = ConsumerRequest::new(consumer, self.baseline.ids[position].namespace.as_deref());
        if let Some(stripped) =
            self.stripper.strip(consumer, &request, self.baseline.of(position), &mut self.plan.problems)
        {
            self.repaired.stripped.insert((position, consumer.path.clone()), stripped.clone());
            request.rendered = stripped;
        }
        ConsumerRequest { context: self.context_of(consumer, position).unwrap_or_default(), ..request }
    }

    /// Takes out of `request.rendered` the labels that the pins show to be injected. Returns whether the selector
    /// changed.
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
        self.repaired.stripped.insert((position, consumer.path.clone()), meant.clone());
        request.rendered = meant;
        true
    }

    /// Builds the finding for a selector that lost an injected label.
    ///
    /// It is a warning only for the first selector of the run that loses a label which is new in this release. The
    /// other selectors, and every later release, need the same edit, and nobody would read a warning about each.
    fn restored(&mut self, subject: &RenderedConsumer, rendered: &Selector) -> Problem {
        let is_news =
            !self.has_warned_of_injection && self.injection.is_fresh(rendered, &subject.request.rendered);
        self.has_warned_of_injection |= is_news;
        subject
            .restored(rendered)
            .risking(Risk { is_certain: is_news, ..Rule::ConsumerRestored.usual_risk() })
    }

    /// Returns the terms that apply together with the selector without being written in it: the host Service's
    /// selector for an Istio subset, or the terms that `matchLabelKeys` stands for. Returns `None` for a subset
    /// whose Service is not known.
    fn context_of(&self, consumer: &Consumer, position: usize) -> Option<Context> {
        if let Some(service) = consumer.host_service(self.baseline.ids[position].namespace.as_deref()) {
            return self.services.as_ref()?.get(&service).cloned();
        }
        let own = self.workloads.binary_search_by_key(&position, |workload| workload.position);
        let own = if consumer.in_template { own.ok().map(|found| &self.workloads[found]) } else { None };
        Some(Context::of_own_labels(
            consumer,
            own.and_then(|own| own.rendered.pod_labels.as_ref().zip(own.pod_labels())),
        ))
    }

    /// Works out the selector to write and the problems to report, without changing the plan.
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
        if let Some(known) = self.cached_translations.get(request) {
            return known.clone();
        }
        let translation = Rc::new(translate(request, self.index));
        if translation.targets.sets.len() > CACHE_ABOVE_TARGETS {
            self.cached_translations.insert(request.clone(), translation.clone());
        }
        translation
    }

    /// Adds the decision's problems to the plan, and also its edit if the selector changes.
    fn record(&mut self, subject: &RenderedConsumer, decision: Decision) {
        let RenderedConsumer { consumer, request, position, id, .. } = subject;
        let Consumer { object, path, .. } = consumer;
        let Decision { selector, added_peers, translation, reason, problems, has_leftover_keys } = decision;
        // This is the selector as the render has it. `request.rendered` may have had keys stripped already.
        let rendered = consumer.template_terms();
        if let Some(services) = &mut self.services
            && object.kind.is("", "Service")
        {
            services.insert(id, rendered.clone(), selector.clone());
        }
        if let Some(translation) = &translation {
            if problems.iter().any(Problem::is_blocking) {
                self.repaired
                    .blocked
                    .extend(translation.involved().filter(|set| set.0 < self.workloads.len()));
            }
            if !consumer.in_template && (selector != rendered || !added_peers.is_empty()) {
                self.note_held(&object.id, &translation.targets.sets);
            }
        }
        self.plan.problems.extend(problems);
        // An apply replaces a list as a whole, so a selector inside a list cannot keep a leftover key.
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
            let what = format!(
                "the repair would copy a term from the baseline into this selector, but the term is invalid and so cannot be running: {fault}"
            );
            let refusal = Problem::about(Rule::SelectorInvalid, object, path, what);
            return self.plan.problems.push(refusal.with_help("correct the baseline"));
        }
        if let Some(entry) = subject.entry
            && consumer.is_immutable
            && request.running_selector() == Some(&selector)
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

    /// Lists the edited object `consumer` in the summary row of each workload that it selects.
    fn note_held(&mut self, consumer: &Id, targets: &PodSets) {
        if targets.len() > MAX_TARGETS_IN_SUMMARY {
            return;
        }
        for target in targets {
            let held = self.repaired.held.entry(*target).or_insert_with(|| Vec::with_capacity(1));
            if held.last() != Some(consumer) {
                held.push(consumer.clone());
            }
        }
    }
}
