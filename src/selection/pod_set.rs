//! The pods of one workload: their labels as running, as rendered and as repaired.
//!
//! The file also has [`Matcher`], which tests a selector against those labels.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::{Relabelling, Stages};
use crate::baseline::Entry;
use crate::model::{Id, Labels, Pod, Pods, Selector, SetAtRunTime, Term, labels};

/// The position of a [`PodSet`] in its [`PodIndex`](super::PodIndex).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodSetId(pub usize);

pub type PodSets = BTreeSet<PodSetId>;

/// Which version of a workload's new pod labels to look at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The labels in the render, which the render's selectors were written for.
    Rendered,
    /// The labels that new pods will really get, after the repair.
    Repaired,
}

/// The pods of one workload, which may be in the baseline, in the render, or in both.
pub struct PodSet<'a> {
    pub id: &'a Id,
    /// The labels of the workload's pod template in the baseline.
    pub running_template: Option<Cow<'a, Labels>>,
    /// The workload's running Pods, if the baseline shows them.
    pub pods: Option<&'a Pods>,
    /// The labels of the rendered pod template. `None` for a workload that only the baseline has, such as another
    /// team's.
    pub rendered: Option<&'a Labels>,
    /// The labels of the pod template after the repair.
    pub repaired: Option<&'a Labels>,
    /// The workload's own selectors: first the one in the output, then the running and the rendered one where they
    /// differ.
    pub owners: Vec<&'a Selector>,
    /// Whether the workload needs a repair, as when the API server would refuse its rendered selector. The
    /// selectors that match its pods are then translated too.
    pub is_repaired: bool,
    /// Whether a Service or a PodDisruptionBudget that matches these pods does so only by accident. An example is a
    /// test hook that has its Deployment's labels. Only a policy is ever meant for such pods.
    pub is_incidental: bool,
    /// Whether the baseline's copy of the workload was read from a cluster, and is not just an earlier render.
    pub is_observed: bool,
}

/// A running Pod from the baseline. If the baseline shows no Pods of a workload, the workload's running template
/// stands in for them, and `is_template` is true.
#[derive(Clone, Copy)]
pub struct RunningPod<'a> {
    pub set: PodSetId,
    pub labels: &'a Labels,
    pub is_template: bool,
    pub is_terminating: bool,
}

impl<'a> PodSet<'a> {
    /// The pods of a workload as the baseline has it, with no rendered or repaired labels filled in yet.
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

    /// Whether the workload is running with another selector than its rendered one, and the repair keeps it that
    /// way.
    pub fn is_pinned(&self) -> bool {
        self.is_repaired && self.is_running() && self.owners.len() > 1
    }

    pub fn labels(&self, phase: Phase) -> Option<&'a Labels> {
        match phase {
            Phase::Rendered => self.rendered,
            Phase::Repaired => self.repaired,
        }
    }

    /// The running, rendered and repaired pod labels. Returns `None` unless the workload is both running and
    /// rendered.
    pub fn relabelling(&self) -> Option<Relabelling<'_>> {
        Some(Relabelling {
            running: self.running_template.as_deref()?,
            rendered: self.rendered?,
            result: self.repaired?,
            pods: self.pods,
        })
    }

    /// The labels of the pod template at each stage. A workload outside the render ends up with the labels that it
    /// runs with.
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

    /// Whether the workload is in the baseline only, and so is not part of this render.
    pub fn is_someone_elses(&self) -> bool {
        self.rendered.is_none()
    }

    /// The labels of the running, the rendered and the repaired pod template, as far as the workload has each.
    pub fn templates(&self) -> impl Iterator<Item = &Labels> {
        self.running_template.as_deref().into_iter().chain(self.rendered).chain(self.repaired)
    }

    /// Whether the running, rendered and repaired templates disagree on the value of this label.
    pub fn changes(&self, key: &str) -> bool {
        let last = self.repaired.and_then(|labels| labels.get(key));
        self.templates().any(|labels| labels.get(key) != last)
    }

    /// How strong the evidence is that these pods get this label while they run, and not from their template.
    pub fn gets_at_run_time(&self, key: &str) -> SetAtRunTime {
        SetAtRunTime::of(key, self.templates(), self.pods)
    }

    /// Whether a controller or an agent, and not the template, may decide this key's value.
    pub fn may_get_at_run_time(&self, key: &str) -> bool {
        self.gets_at_run_time(key) != SetAtRunTime::No
    }

    /// The workload's own selectors, in the order of [`owners`](Self::owners). For a workload that is written
    /// without a selector, such as a Job, its repaired and its rendered pod labels are used as selectors.
    pub fn owning_selectors(&self) -> Vec<Cow<'a, Selector>> {
        if self.owners.is_empty() {
            let labels = self.repaired.into_iter().chain(self.rendered).filter(|labels| !labels.is_empty());
            return labels.map(|labels| Cow::Owned(labels.clone().into())).collect();
        }
        self.owners.iter().map(|selector| Cow::Borrowed(*selector)).collect()
    }

    /// The workload's running Pods or, if the baseline shows none, its running template. `set` is this set's own
    /// id.
    pub fn running_pods(&self, set: PodSetId) -> Vec<RunningPod<'_>> {
        let template = |labels| RunningPod { set, labels, is_template: true, is_terminating: false };
        match self.pods {
            Some(pods) => pods.distinct.iter().map(|pod| RunningPod::seen(set, pod)).collect(),
            None => self.running_template.as_deref().map(template).into_iter().collect(),
        }
    }
}

impl<'a> RunningPod<'a> {
    /// Wraps an actual Pod from the baseline.
    pub fn seen(set: PodSetId, pod: &'a Pod) -> Self {
        Self { set, labels: &pod.labels, is_template: false, is_terminating: pod.is_terminating }
    }
}

/// A selector together with its *open keys*: the label keys that pods may get at run time.
///
/// `app=db,role=primary` matches no pod template, since a failover agent sets `role` later. With `role` as an open
/// key, it matches every template that has `app=db`. An actual Pod still has to have both labels.
#[derive(Clone)]
pub struct Matcher<'m> {
    pub selector: Cow<'m, Selector>,
    pub open_keys: &'m [String],
}

impl<'m> Matcher<'m> {
    /// A matcher with no open keys, which matches as Kubernetes does.
    pub fn exact(selector: &'m Selector) -> Self {
        Self::new(selector, &[])
    }

    pub fn new(selector: &'m Selector, open_keys: &'m [String]) -> Self {
        Self { selector: Cow::Borrowed(selector), open_keys }
    }

    /// A matcher for the pods that match both `selector` and `context`.
    pub fn within(selector: &'m Selector, context: &Selector, open_keys: &'m [String]) -> Self {
        let selector =
            if context.is_empty() { Cow::Borrowed(selector) } else { Cow::Owned(selector.and(context)) };
        Self { selector, open_keys }
    }

    /// Whether the term requires a label whose key is open. An exclusion is never open.
    pub fn is_open(&self, term: Term) -> bool {
        term.is_positive() && self.open_keys.iter().any(|key| key == term.key)
    }

    /// The terms that a pod template itself has to meet.
    pub fn closed_terms(&self) -> impl Iterator<Item = Term<'_>> {
        self.selector.terms().filter(|term| !self.is_open(*term))
    }

    /// Whether the selector, without its open keys, still singles out a workload. It must require some label other
    /// than one that a tool puts on everything, such as `heritage=Helm`.
    pub fn identifies(&self) -> bool {
        self.closed_terms().any(|term| term.is_positive() && !labels::is_generic(term.key))
    }

    /// Whether the selector matches the workload's rendered or repaired pod template, according to `phase`.
    pub fn selects(&self, set: &PodSet, phase: Phase) -> bool {
        set.labels(phase).is_some_and(|labels| self.selects_template(set, labels))
    }

    /// Whether the selector matches a template of `set` with these labels. A term on an open key counts as met if
    /// the workload's pods may get that key at run time.
    pub fn selects_template(&self, set: &PodSet, labels: &Labels) -> bool {
        self.selector
            .terms()
            .all(|term| term.holds_for(labels) || (self.is_open(term) && set.may_get_at_run_time(term.key)))
    }

    /// Whether the selector matches a running pod. Open keys only help where a template stands in for the pod.
    pub fn selects_pod(&self, set: &PodSet, pod: &RunningPod) -> bool {
        if pod.is_template {
            self.selects_template(set, pod.labels)
        } else {
            self.selector.matches(pod.labels)
        }
    }
}
