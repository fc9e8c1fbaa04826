//! Recognises consumers that were hit by the same injection as the workloads.
//!
//! `commonLabels: {team: shop}` lands on every selector, also on those for pods that will never get the
//! label, such as a peer in another namespace. Unaided, the upgrade fails on the workloads. Once those
//! are pinned it goes through, and so the pin must not leave such a consumer cut off.

use indexmap::{IndexMap, IndexSet};

use super::RenderedConsumer;
use crate::model::{Consumer, Operator, Selector, Term};
use crate::repair::workload::Workload;
use crate::selection::{Change, Evidence, Phase, PodSetId, Translation};

/// The labels that pins took out of the workloads' selectors.
pub struct Injection<'a> {
    labels: IndexSet<(&'a str, &'a str)>,
    /// Those of them that are the whole of some workload's rendered selector, or took the place of a key.
    /// They may as well be a new name for its pods.
    names: IndexSet<(&'a str, &'a str)>,
}

impl<'a> Injection<'a> {
    pub fn of(workloads: &'a [Workload]) -> Self {
        let mut injection = Self { labels: IndexSet::new(), names: IndexSet::new() };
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

    /// The running selector of a consumer with no sure target, if all that it gained is such labels.
    pub fn running_selector_to_restore<'s>(
        &self,
        subject: &'s RenderedConsumer,
        translation: &Translation,
    ) -> Option<&'s Selector> {
        let RenderedConsumer { request, index, .. } = subject;
        let (running, targets) = (request.running_selector()?, &translation.targets);
        let gained = request.rendered.retaining(|term| !running.implies(term));
        if gained.is_empty() || !gained.terms().all(|term| self.has(term)) {
            return None;
        }
        // A peer for `app=proxy` in the namespace `edge` is not meant for a workload whose namespace is not known,
        // just because an injection has given both `app=shop`.
        let is_sure_of = |set: &PodSetId| {
            index.is_certain_about(&request.scope, *set)
                || subject.consumer.namespaces.is_none()
                || index[*set].running_template.as_ref().is_some_and(|labels| running.matches(labels))
        };
        let has_sure_target = targets.evidence == Evidence::Certain
            && !matches!(translation.change, Change::NoTarget(_))
            && (targets.sets.is_empty() || targets.sets.iter().any(is_sure_of));
        let is_safe = || {
            running.keys().all(|key| request.can_use(key))
                && request.only_candidate.as_ref().is_none_or(|only| only == running)
                && index.dropped_term(&request.rendered, running).is_none()
                && index.select(running, &request.scope, Phase::Repaired).is_subset(&targets.sets)
                && request.prove(&[request.as_rendered().with_selector(running)], index).is_ok()
        };
        (!has_sure_target && is_safe()).then_some(running)
    }
}
