//! The pods of one workload, before, in and after a repair.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::{Relabelling, Stages};
use crate::baseline::Entry;
use crate::model::{Id, Labels, Pod, Pods, Selector, SetAtRunTime, Term, labels};

/// The position of a [`PodSet`] in its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodSetId(pub usize);

pub type PodSets = BTreeSet<PodSetId>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The labels that the consumers were written for.
    Rendered,
    /// The labels that new pods will really get.
    Repaired,
}

pub struct PodSet<'a> {
    pub id: &'a Id,
    /// The labels of its template in the baseline.
    pub running_template: Option<Cow<'a, Labels>>,
    /// Its Pods, where the baseline shows them.
    pub pods: Option<&'a Pods>,
    /// `None` for someone else's pods, which only the baseline has.
    pub rendered: Option<&'a Labels>,
    pub repaired: Option<&'a Labels>,
    /// Its selector as it is handed on, and then any other that it has as running or as rendered.
    pub owners: Vec<&'a Selector>,
    /// The API server would refuse the workload as rendered, so its consumers are ours to follow.
    pub is_repaired: bool,
    /// A Service or a budget that matches these pods does so by accident, as with a test hook that has its
    /// Deployment's labels. Only a policy is meant for them.
    pub is_incidental: bool,
    /// It was seen in a cluster, as opposed to having been rendered once.
    pub is_observed: bool,
}

/// A Pod of the baseline, or where that shows none, the baseline's template in its place.
#[derive(Clone, Copy)]
pub struct RunningPod<'a> {
    pub set: PodSetId,
    pub labels: &'a Labels,
    pub is_template: bool,
    pub is_terminating: bool,
}

impl<'a> PodSet<'a> {
    /// The pods of something that the baseline has, before any render is taken into account.
    pub fn running(id: &'a Id, entry: Option<&'a Entry>) -> Self {
        Self {
            id,
            running_template: entry.and_then(|entry| entry.record.as_ref()?.template_labels()),
            pods: entry.and_then(|entry| entry.pods.as_ref()),
            rendered: None,
            repaired: None,
            owners: entry.and_then(Entry::selector).into_iter().collect(),
            is_repaired: false,
            is_incidental: false,
            is_observed: entry.is_some_and(|entry| entry.is_observed),
        }
    }

    /// Whether it runs with another selector than it is rendered with.
    pub fn is_pinned(&self) -> bool {
        self.is_repaired && self.is_running() && self.owners.len() > 1
    }

    pub fn labels(&self, phase: Phase) -> Option<&'a Labels> {
        match phase {
            Phase::Rendered => self.rendered,
            Phase::Repaired => self.repaired,
        }
    }

    /// `None` unless the workload is both running and rendered.
    pub fn relabelling(&self) -> Option<Relabelling<'_>> {
        Some(Relabelling {
            running: self.running_template.as_deref()?,
            rendered: self.rendered?,
            result: self.repaired?,
            pods: self.pods,
        })
    }

    /// The labels of its template. Those of someone else's pods stay as they run.
    pub fn label_stages(&self) -> Stages<Vec<&Labels>> {
        let running = self.running_template.as_deref();
        Stages {
            running: Vec::from_iter(running),
            rendered: Vec::from_iter(self.rendered),
            result: Vec::from_iter(self.repaired.or(running)),
        }
    }

    pub fn is_running(&self) -> bool {
        self.pods.is_some() || self.running_template.is_some()
    }

    pub fn is_someone_elses(&self) -> bool {
        self.rendered.is_none()
    }

    /// Its template in the baseline, in the render, and after the repair.
    pub fn templates(&self) -> impl Iterator<Item = &Labels> {
        self.running_template.as_deref().into_iter().chain(self.rendered).chain(self.repaired)
    }

    /// Whether its templates disagree on this key.
    pub fn changes(&self, key: &str) -> bool {
        let last = self.repaired.and_then(|labels| labels.get(key));
        self.templates().any(|labels| labels.get(key) != last)
    }

    pub fn gets_at_run_time(&self, key: &str) -> SetAtRunTime {
        SetAtRunTime::of(key, self.templates(), self.pods)
    }

    /// Whether a controller or an agent, and not the template, may decide this key's value.
    pub fn may_get_at_run_time(&self, key: &str) -> bool {
        self.gets_at_run_time(key) != SetAtRunTime::No
    }

    /// As [`owners`](Self::owners). A Job has no selector of its own, so its labels stand in.
    pub fn owning_selectors(&self) -> Vec<Cow<'a, Selector>> {
        if self.owners.is_empty() {
            let labels = self.repaired.into_iter().chain(self.rendered).filter(|labels| !labels.is_empty());
            return labels.map(|labels| Cow::Owned(labels.clone().into())).collect();
        }
        self.owners.iter().map(|selector| Cow::Borrowed(*selector)).collect()
    }

    pub fn running_pods(&self, set: PodSetId) -> Vec<RunningPod<'_>> {
        let template = |labels| RunningPod { set, labels, is_template: true, is_terminating: false };
        match self.pods {
            Some(pods) => pods.distinct.iter().map(|pod| RunningPod::seen(set, pod)).collect(),
            None => self.running_template.as_deref().map(template).into_iter().collect(),
        }
    }
}

impl<'a> RunningPod<'a> {
    pub fn seen(set: PodSetId, pod: &'a Pod) -> Self {
        Self { set, labels: &pod.labels, is_template: false, is_terminating: pod.is_terminating }
    }
}

/// A selector, with the keys on which it is given the benefit of the doubt.
///
/// `app=db,role=primary` matches no template, since a failover agent sets `role` later. With `role`
/// among the open keys it selects every template with `app=db`, and those Pods that really have both.
#[derive(Clone)]
pub struct Matcher<'m> {
    pub selector: Cow<'m, Selector>,
    pub open_keys: &'m [String],
}

impl<'m> Matcher<'m> {
    pub fn exact(selector: &'m Selector) -> Self {
        Self::new(selector, &[])
    }

    pub fn new(selector: &'m Selector, open_keys: &'m [String]) -> Self {
        Self { selector: Cow::Borrowed(selector), open_keys }
    }

    /// Together with the terms of its context.
    pub fn within(selector: &'m Selector, context: &Selector, open_keys: &'m [String]) -> Self {
        let selector =
            if context.is_empty() { Cow::Borrowed(selector) } else { Cow::Owned(selector.and(context)) };
        Self { selector, open_keys }
    }

    pub fn is_open(&self, term: Term) -> bool {
        term.is_positive() && self.open_keys.iter().any(|key| key == term.key)
    }

    pub fn closed_terms(&self) -> impl Iterator<Item = Term<'_>> {
        self.selector.terms().filter(|term| !self.is_open(*term))
    }

    /// It asks for more than a label that everything from one installer has.
    pub fn identifies(&self) -> bool {
        self.closed_terms().any(|term| term.is_positive() && !labels::is_generic(term.key))
    }

    pub fn selects(&self, set: &PodSet, phase: Phase) -> bool {
        set.labels(phase).is_some_and(|labels| self.selects_template(set, labels))
    }

    pub fn selects_template(&self, set: &PodSet, labels: &Labels) -> bool {
        self.selector
            .terms()
            .all(|term| term.holds_for(labels) || (self.is_open(term) && set.may_get_at_run_time(term.key)))
    }

    pub fn selects_pod(&self, set: &PodSet, pod: &RunningPod) -> bool {
        if pod.is_template {
            self.selects_template(set, pod.labels)
        } else {
            self.selector.matches(pod.labels)
        }
    }
}
