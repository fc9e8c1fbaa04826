//! A pod-bearing object of the render, on its way from what was rendered to what is handed on.

use super::foreign_pods::ForeignPods;
use crate::baseline::{Baseline, Entry};
use crate::model::{Id, Labels, Object, Record, Selector};
use crate::selection::{PodIndex, PodSet, Stages};

pub struct Workload<'a> {
    /// Among the render's objects.
    pub position: usize,
    pub object: &'a Object,
    pub id: &'a Id,
    pub rendered: Record,
    pub running: Option<&'a Entry>,

    /// The running selector, where that differs from the rendered one.
    pub pinned: Option<&'a Selector>,
    pub stripped: Option<Selector>,
    /// The selector of a new workload that has taken a pinned one's labels.
    pub followed: Option<Selector>,
    /// It is a Job whose template loses injected labels.
    pub is_stripped_job: bool,
    /// Its pod labels, where they had to change.
    pub relabelled: Option<Labels>,
    /// The API server would refuse it as rendered.
    pub needs_repair: bool,
    /// An error stands in the way of its repair.
    pub is_blocked: bool,
}

impl<'a> Workload<'a> {
    pub fn all_in(render: &'a [Object], baseline: &'a Baseline) -> Vec<Self> {
        let workload = |(position, object): (usize, &'a Object)| {
            Some(Self {
                position,
                object,
                id: &baseline.ids[position],
                rendered: Record::of(object)?,
                // A hook is made afresh each time, so an earlier one says nothing about it.
                running: baseline.of(position).filter(|_| !object.is_hook()),

                pinned: None,
                stripped: None,
                followed: None,
                is_stripped_job: false,
                relabelled: None,
                needs_repair: false,
                is_blocked: false,
            })
        };
        render.iter().enumerate().filter_map(workload).collect()
    }

    pub fn is_compared(&self) -> bool {
        self.object.kind.selector.is_some() && !self.object.is_ignored() && !self.object.is_hook()
    }

    pub fn record_in_baseline(&self) -> Option<&'a Record> {
        self.running?.record.as_ref()
    }

    pub fn selector_in_baseline(&self) -> Option<&'a Selector> {
        self.running?.selector()
    }

    /// As it is handed on.
    pub fn selector(&self) -> Option<&Selector> {
        self.pinned.or(self.followed.as_ref()).or(self.stripped.as_ref()).or(self.rendered.selector.as_ref())
    }

    /// As they are handed on.
    pub fn pod_labels(&self) -> Option<&Labels> {
        self.relabelled.as_ref().or(self.rendered.pod_labels.as_ref())
    }

    pub fn selector_stages(&self) -> Stages<Option<&Selector>> {
        Stages {
            running: self.selector_in_baseline(),
            rendered: self.rendered.selector.as_ref(),
            result: self.selector(),
        }
    }

    pub fn pod_set(&self) -> PodSet<'_> {
        let mut set = PodSet::running(self.id, self.running);
        (set.rendered, set.repaired, set.is_repaired) =
            (self.rendered.pod_labels.as_ref(), self.pod_labels(), self.needs_repair);
        set.is_incidental = self.object.is_short_lived_hook();
        set.owners = self.selector().into_iter().chain(set.owners).chain(&self.rendered.selector).collect();
        set.owners.dedup();
        set
    }
}

/// The workloads in their order, so that a set's id is its workload's position, and then everyone else's pods.
pub fn index_of<'a>(workloads: &'a [Workload], baseline: &'a Baseline) -> PodIndex<'a> {
    index_with(workloads, &[], baseline)
}

pub fn index_with<'a>(
    workloads: &'a [Workload],
    foreign: &'a [ForeignPods],
    baseline: &'a Baseline,
) -> PodIndex<'a> {
    let sets = workloads.iter().map(Workload::pod_set).chain(foreign.iter().map(ForeignPods::pod_set));
    PodIndex::new(sets.chain(someone_elses_pods(baseline)).collect(), &baseline.namespaces)
}

pub fn someone_elses_pods(baseline: &Baseline) -> impl Iterator<Item = PodSet<'_>> {
    baseline.outside_the_render().map(|(id, entry)| PodSet::running(id, Some(entry))).filter(|set| {
        // A Job stays in the cluster after its pods have ended.
        let has_finished = set.id.kind == "Job" && set.is_observed && set.pods.is_none();
        set.is_running() && !has_finished
    })
}
