//! Takes an injected label out of policies and other selectors, once a pin has taken it out of a workload's
//! selector.
//!
//! `commonLabels: {team: a}` lands on every selector. The pin takes the label out of the Deployment's selector
//! again. But kustomize has also turned a NetworkPolicy peer for `db-client=true` into `db-client=true,team=a`, and
//! other teams' clients will never have that label. Without selector-guard, the upgrade would fail on the
//! Deployment. With the pin it succeeds, so the label has to come out of that peer too, in this release and in every
//! later one.

use indexmap::{IndexMap, IndexSet};

use super::RenderedConsumer;
use crate::baseline::Entry;
use crate::model::{Consumer, Operator, Selector, SetAtRunTime, Term, labels};
use crate::repair::workload::Workload;
use crate::selection::{
    ConsumerRequest, Phase, PodIndex, Selection, Targets, with_open_keys, without_positions,
};

/// The labels that pins took out of the workloads' selectors.
#[derive(Default)]
pub struct Injection<'a> {
    labels: IndexSet<(&'a str, &'a str)>,
    /// The labels that may be a new name for a workload's pods rather than an injection. They either make up the
    /// whole of a rendered selector, or replace a key of the running one, as when `app=web` becomes `name=web`.
    names: IndexSet<(&'a str, &'a str)>,
    /// The labels that this release is the first to add: a pinned workload's running pods lack them, and no earlier
    /// pin recorded them.
    fresh: IndexSet<(&'a str, &'a str)>,
}

impl<'a> Injection<'a> {
    pub fn of(workloads: &'a [Workload]) -> Self {
        let mut injection = Self::default();
        for workload in workloads {
            let (Some(pinned), Some(rendered)) = (workload.pinned, &workload.rendered.selector) else {
                continue;
            };
            let taken_out = rendered
                .match_labels
                .iter()
                .filter(|(key, value)| pinned.match_labels.get(*key) != Some(value));
            let taken_out: Vec<_> = taken_out.map(|(key, value)| (key.as_str(), value.as_str())).collect();
            let has_lost_a_key =
                pinned.match_labels.keys().any(|key| !rendered.match_labels.contains_key(key));
            if has_lost_a_key || taken_out.len() == rendered.match_labels.len() {
                injection.names.extend(&taken_out);
            }
            let running = workload.record_in_baseline().and_then(|record| record.pod_labels.as_ref());
            let asked_before =
                workload.running.and_then(|entry| entry.asked.as_ref()).map(|asked| &asked.match_labels);
            let is_known = |(key, value): (&str, &str)| {
                running
                    .into_iter()
                    .chain(asked_before)
                    .any(|labels| labels.get(key).is_some_and(|own| own == value))
            };
            injection.fresh.extend(taken_out.iter().filter(|label| !is_known(**label)));
            injection.labels.extend(taken_out);
        }
        injection
    }

    /// Whether the term requires exactly one of the labels that the pins took out.
    pub fn has(&self, term: Term) -> bool {
        matches!((term.operator, term.values), (Operator::In, [value]) if self.labels.contains(&(term.key, value.as_str())))
    }

    /// Whether `subject` is a Service that runs without a selector, and has one in the render only because of the
    /// injection.
    ///
    /// Such a Service has manually managed endpoints, which any selector would replace. A selector that may name a
    /// workload's pods is taken to be deliberate, unless `is_meant_to_have_none` says that the Service cannot use
    /// one.
    pub fn gave_a_service_its_selector(
        &self,
        subject: &RenderedConsumer,
        is_meant_to_have_none: bool,
    ) -> bool {
        let Consumer { object, written, .. } = subject.consumer;
        let runs_with_none =
            subject.entry.and_then(|entry| entry.selectors.as_ref()).is_some_and(IndexMap::is_empty);

        object.kind.is("", "Service")
            && !object.is_ignored()
            && runs_with_none
            && written.terms().all(|term| self.has(term))
            && (is_meant_to_have_none || !self.has_a_name(written))
    }

    /// Whether any label that `rendered` has and `meant` lacks is being injected for the first time in this release.
    pub fn is_fresh(&self, rendered: &Selector, meant: &Selector) -> bool {
        let is_taken_off = |(key, value): &(&String, &String)| meant.match_labels.get(*key) != Some(value);
        rendered
            .match_labels
            .iter()
            .filter(is_taken_off)
            .any(|(key, value)| self.fresh.contains(&(key.as_str(), value.as_str())))
    }

    /// Returns the selector as it was before the injection, or `None` if no injection seems to have changed it.
    ///
    /// The running selector is the evidence. With the injected labels removed, and the values that they overwrote
    /// restored, the result must select no more than the running selector does. A label that the running selector
    /// has is therefore never removed.
    pub fn undone(
        &self,
        consumer: &Consumer,
        request: &ConsumerRequest,
        object: &ObjectSelectors,
        index: &PodIndex,
    ) -> Option<Selector> {
        let rendered = &request.rendered;
        if !rendered.terms().any(|term| self.has(term))
            || request.running.first() == Some(&request.as_rendered())
        {
            return None;
        }
        let without_injected = |before: &Selection| {
            let injected = rendered.retaining(|term| self.has(term) && !before.selector.implies(term));
            let overwritten = before.selector.filtered(|key| injected.has_key(key));
            let meant = rendered.retaining(|term| !injected.implies(term)).and(&overwritten);
            let fits = before.scope == request.scope
                && !injected.is_empty()
                && meant.is_within(&before.selector)
                // An empty selector matches every pod, so a selector may become empty only if it runs that way.
                && (meant.requires_a_label() || meant == before.selector);
            fits.then_some((meant, injected, !overwritten.is_empty()))
        };
        // kustomize also puts an injected label in the object's own metadata.
        let is_on_the_object = |injected: &Selector| {
            object.common.is_within(injected) && injected.matches(&consumer.object.labels())
        };
        let (before, (meant, injected, overwrites)) = match request.running.first() {
            Some(before) => (before, without_injected(before)?),
            // A policy rule that gains a port counts as a new rule, so its peers have no running version. An
            // identical peer in another running rule is then accepted as evidence, but only if the label is on every
            // selector of the object, as an injected label would be.
            //
            // Removing the label also opens the new ports to more pods, so the object's own labels must show the
            // injection too. If it has none, the peer must at least not look as if it was changed along with a workload.
            None => {
                let rest = rendered.retaining(|term| !self.has(term));
                object.in_object.get(&(consumer.path.pattern(), rest))?.iter().find_map(|before| {
                    let (meant, injected, overwrites) = without_injected(before)?;
                    let is_the_same_peer =
                        meant == before.selector && !overwrites && object.common.is_within(&injected);
                    let was_injected = is_the_same_peer
                        && (is_on_the_object(&injected)
                            || (consumer.object.labels().is_empty()
                                && !self.follows_a_workload(request, &injected, index)));
                    was_injected.then_some((before, (meant, injected, overwrites)))
                })?
            }
        };

        let in_the_render = |selector: &Selector| index.select(selector, &request.scope, Phase::Rendered);
        let targets = in_the_render(rendered);
        let has_a_target = targets
            .iter()
            .any(|set| consumer.namespaces.is_none() || index.is_certain_about(&request.scope, *set));
        // Whether the running selector was meant for pods outside the render.
        let pointed_outside = || {
            let own_pods = index.select_running(&before.selector, &before.scope);
            own_pods.iter().all(|set| index[*set].is_someone_elses())
                && !Targets::find(request, index).were_selected(request, index)
                && with_open_keys(&before.selector, &before.scope, Phase::Repaired, index).0.is_empty()
        };
        let is_injection = if overwrites {
            // A selector that goes from `app=cache` to `app=shop` may have been overwritten by `commonLabels`, and then gets
            // its old value back. Or a chart may have renamed it on purpose, and then it must not. `commonLabels` always writes
            // `app=shop` into the object's own `metadata.labels` too, so the value is restored only if that label is there.
            is_on_the_object(&injected)
                && pointed_outside()
                && (!has_a_target || request.role.is_policy() || request.in_template)
        } else if request.role.is_policy() {
            // If the label makes the policy select some of the render's workloads and not others, the author wrote
            // it on purpose. Labels that are set at run time, such as `role=primary`, are in no template, so the
            // second comparison leaves them out.
            let is_set_at_run_time =
                |key: &str| SetAtRunTime::by_name(key).is_likely() && !index.is_in_a_template(key);
            let template_terms = |selector: &Selector| selector.filtered(|key| !is_set_at_run_time(key));
            // A peer such as `role=client` has no other term, and without that one it would select every workload.
            let is_for_other_pods = !template_terms(&meant).requires_a_label()
                && !Targets::find(request, index).were_selected(request, index);
            in_the_render(&meant) == targets
                && (is_for_other_pods
                    || in_the_render(&template_terms(&meant)) == in_the_render(&template_terms(rendered)))
        } else {
            // If the author has narrowed the selector with other labels too, as for pods that an operator makes and
            // labels, then this label was most likely written on purpose along with those.
            let has_only_gained_the_label = before.selector.is_within(&meant);
            has_only_gained_the_label
                && !has_a_target
                && in_the_render(&meant) == targets
                && pointed_outside()
        };
        (is_injection && meant.keys().all(|key| request.can_use(key))).then_some(meant)
    }

    /// Whether a peer seems to have got the labels `gained` because a chart changed one of the workloads that it selects.
    ///
    /// One sign is that the peer repeats that workload's whole rendered selector. The other is that a gained label is
    /// part of a rename, as `name=web` is when a workload's `app=web` becomes `name=web`.
    fn follows_a_workload(&self, request: &ConsumerRequest, gained: &Selector, index: &PodIndex) -> bool {
        let targets = Targets::find(request, index).sets;
        let mut selectors = targets.iter().filter_map(|set| index[*set].owners.last());
        selectors.any(|selector| request.rendered.is_within(selector))
            || (!targets.is_empty() && self.has_a_name(gained))
    }

    /// Whether one of the selector's labels may be a new name for a workload's pods.
    fn has_a_name(&self, selector: &Selector) -> bool {
        selector.match_labels.iter().any(|(key, value)| self.names.contains(&(key.as_str(), value.as_str())))
    }
}

/// The evidence about an injection that the other selectors of the same object give.
#[derive(Default)]
pub struct ObjectSelectors {
    /// The object's running selectors. The key is the selector's path without list indexes, and the selector without
    /// injected labels.
    in_object: IndexMap<(String, Selector), Vec<Selection>>,
    /// The labels that all of the object's rendered selectors share, not counting selectors with no labels.
    common: Selector,
}

impl ObjectSelectors {
    pub fn of(
        consumers: &[Consumer],
        running: Option<&Entry>,
        home: Option<&str>,
        injection: &Injection,
    ) -> Self {
        if injection.labels.is_empty() {
            return Self::default();
        }
        let with_labels = consumers
            .iter()
            .map(|consumer| &consumer.written.match_labels)
            .filter(|labels| !labels.is_empty());
        let mut selectors = Self { common: labels::shared(with_labels).into(), ..Self::default() };
        let by_place: IndexMap<_, _> =
            consumers.iter().map(|consumer| (consumer.path.pattern(), consumer)).collect();
        for (path, selector) in running.and_then(|entry| entry.selectors.as_ref()).into_iter().flatten() {
            let place = without_positions(path);
            let Some(consumer) = by_place.get(&place) else { continue };
            let selection = Selection::running(consumer, selector, home);
            let rest = selection.selector.retaining(|term| !injection.has(term));
            selectors.in_object.entry((place, rest)).or_default().push(selection);
        }
        selectors
    }
}
