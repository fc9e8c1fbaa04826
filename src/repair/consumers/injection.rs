//! An injected label was not meant in a policy either.
//!
//! `commonLabels: {team: a}` lands on every selector. The pin takes it out of the Deployment's again. But it has
//! also turned a NetworkPolicy peer for `db-client=true` into `db-client=true,team=a`, and other teams' clients will
//! never have that label. Unaided, the upgrade would fail on the Deployment. With the pin it goes through, and so
//! the label has to come out of that peer too, in this release and in every later one.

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
    /// Those of them that are the whole of some workload's rendered selector, or took the place of a key.
    /// They may as well be a new name for its pods.
    names: IndexSet<(&'a str, &'a str)>,
    /// Those that some pinned workload's running pods lack, so that this release is the first to have them.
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

    pub fn has(&self, term: Term) -> bool {
        matches!((term.operator, term.values), (Operator::In, [value]) if self.labels.contains(&(term.key, value.as_str())))
    }

    /// A Service that runs with no selector has endpoints of its own, which any selector would replace. A selector
    /// that names a workload's pods was written on purpose, unless the Service cannot use it.
    pub fn gave_a_service_its_selector(
        &self,
        subject: &RenderedConsumer,
        is_meant_to_have_none: bool,
    ) -> bool {
        let Consumer { object, written, .. } = subject.consumer;
        let runs_with_none =
            subject.entry.and_then(|entry| entry.selectors.as_ref()).is_some_and(IndexMap::is_empty);
        let names_a_workload = || {
            written
                .match_labels
                .iter()
                .any(|(key, value)| self.names.contains(&(key.as_str(), value.as_str())))
        };
        object.kind.is("", "Service")
            && !object.is_ignored()
            && runs_with_none
            && written.terms().all(|term| self.has(term))
            && (is_meant_to_have_none || !names_a_workload())
    }

    /// Whether one of the labels that `meant` no longer has is new in this release.
    pub fn is_fresh(&self, rendered: &Selector, meant: &Selector) -> bool {
        let is_taken_off = |(key, value): &(&String, &String)| meant.match_labels.get(*key) != Some(value);
        rendered
            .match_labels
            .iter()
            .filter(is_taken_off)
            .any(|(key, value)| self.fresh.contains(&(key.as_str(), value.as_str())))
    }

    /// What a selector was before the injection, if that is not what it is now.
    ///
    /// The running selectors are the evidence. Without the injected labels, and with the values that those have
    /// overwritten, the selector must lie within one of them. So no label goes that the running selector has.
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
                // Only a selector that runs as an empty one may become empty, which selects every pod.
                && (meant.requires_a_label() || meant == before.selector);
            fits.then_some((meant, injected, !overwritten.is_empty()))
        };
        let (before, (meant, injected, overwrites)) = match request.running.first() {
            Some(before) => (before, without_injected(before)?),
            // A rule that gains a port counts as a new one, with no running version. The very same peer in another
            // rule then has to do, where the label has landed on every selector of the object, as an injected one does.
            None => {
                let rest = rendered.retaining(|term| !self.has(term));
                object.in_object.get(&(consumer.path.pattern(), rest))?.iter().find_map(|before| {
                    let (meant, injected, overwrites) = without_injected(before)?;
                    let is_the_same_peer =
                        meant == before.selector && !overwrites && object.common.is_within(&injected);
                    is_the_same_peer.then_some((before, (meant, injected, overwrites)))
                })?
            }
        };

        let in_the_render = |selector: &Selector| index.select(selector, &request.scope, Phase::Rendered);
        let targets = in_the_render(rendered);
        let has_a_target = targets
            .iter()
            .any(|set| consumer.namespaces.is_none() || index.is_certain_about(&request.scope, *set));
        let pointed_outside = || {
            let own_pods = index.select_running(&before.selector, &before.scope);
            own_pods.iter().all(|set| index[*set].is_someone_elses())
                && !Targets::find(request, index).were_selected(request, index)
                && with_open_keys(&before.selector, &before.scope, Phase::Repaired, index).0.is_empty()
        };
        let is_injection = if overwrites {
            // A chart that renames its pods also renames the selectors that are meant for them, and those are
            // translated. kustomize gives itself away by putting the label on the object too.
            let is_on_the_object =
                object.common.is_within(&injected) && injected.matches(&consumer.object.labels());
            pointed_outside()
                && (!has_a_target || (is_on_the_object && (request.role.is_policy() || request.in_template)))
        } else if request.role.is_policy() {
            // If the label tells some of the render's workloads from others, its author meant it. No template has a
            // label such as `role=primary`, so that is left out of the question.
            let is_set_at_run_time =
                |key: &str| SetAtRunTime::by_name(key).is_likely() && !index.is_in_a_template(key);
            let by_template =
                |selector: &Selector| in_the_render(&selector.filtered(|key| !is_set_at_run_time(key)));
            in_the_render(&meant) == targets
                && (!Targets::find(request, index).were_selected(request, index)
                    || by_template(&meant) == by_template(rendered))
        } else {
            !has_a_target && in_the_render(&meant) == targets && pointed_outside()
        };
        (is_injection && meant.keys().all(|key| request.can_use(key))).then_some(meant)
    }
}

/// What the rest of an object shows about an injection.
#[derive(Default)]
pub struct ObjectSelectors {
    /// Its running selectors, by their place and by their terms that no injection wrote.
    in_object: IndexMap<(String, Selector), Vec<Selection>>,
    /// The labels that all of its rendered selectors have.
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
