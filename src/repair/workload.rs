//! Tracks each object of the render that has pods, such as a Deployment, a CronJob or a bare Pod, while the steps of
//! the repair change its selector and its pod labels.

use super::foreign_pods::ForeignPods;
use crate::baseline::{Baseline, Entry};
use crate::model::{Id, Labels, Object, Record, Selector};
use crate::selection::{PodIndex, PodSet, Stages};

pub struct Workload<'a> {
    /// The workload's position among the render's objects.
    pub position: usize,
    pub object: &'a Object,
    pub id: &'a Id,
    pub rendered: Record,
    /// The workload's entry in the baseline. It is `None` for a new workload and for a hook.
    pub running: Option<&'a Entry>,

    /// The running selector, where that differs from the rendered one.
    pub pinned: Option<&'a Selector>,
    /// The selector without injected keys, if any key was stripped.
    pub stripped: Option<Selector>,
    /// The selector of a new workload that was given a pinned workload's labels. See `followers.rs`.
    pub followed: Option<Selector>,
    /// The workload is a Job whose pod template loses injected labels.
    pub is_stripped_job: bool,
    /// The pod labels for the output, if the repair had to change them.
    pub relabelled: Option<Labels>,
    /// A field of the workload was pinned, or its pod labels had to change. Selectors over its pods may then need a
    /// repair too.
    pub needs_repair: bool,
    /// An error stops the repair of this workload.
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
                // A hook is created afresh on each run, so its earlier version does not constrain it.
                running: if object.is_hook() { None } else { baseline.of(position) },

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

    /// Whether the workload is compared with the baseline. It must be of a kind with an immutable selector, and be
    /// neither ignored nor a hook.
    pub fn is_compared(&self) -> bool {
        self.object.kind.selector.is_some() && !self.object.is_ignored() && !self.object.is_hook()
    }

    pub fn record_in_baseline(&self) -> Option<&'a Record> {
        self.running?.record.as_ref()
    }

    pub fn selector_in_baseline(&self) -> Option<&'a Selector> {
        self.running?.selector()
    }

    /// Returns the selector that the output will have.
    pub fn selector(&self) -> Option<&Selector> {
        self.pinned.or(self.followed.as_ref()).or(self.stripped.as_ref()).or(self.rendered.selector.as_ref())
    }

    /// Returns the pod labels that the output will have.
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

    /// Describes the workload's pods for the index: as running, as rendered and as repaired so far.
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

/// Builds the index for finding pods by selector. The workloads come first and in order, so `PodSetId(n)` is
/// `workloads[n]`. The pods that only the baseline has come after them.
pub fn index_of<'a>(workloads: &'a [Workload], baseline: &'a Baseline) -> PodIndex<'a> {
    index_with(workloads, &[], baseline)
}

/// Builds the same index as [`index_of`], with the pod templates found in unknown kinds placed after the workloads.
pub fn index_with<'a>(
    workloads: &'a [Workload],
    foreign: &'a [ForeignPods],
    baseline: &'a Baseline,
) -> PodIndex<'a> {
    let sets = workloads.iter().map(Workload::pod_set).chain(foreign.iter().map(ForeignPods::pod_set));
    PodIndex::new(sets.chain(pods_outside_the_render(baseline)).collect(), &baseline.namespaces)
}

/// Returns the pods of the workloads that the baseline has and the render lacks, such as those of another release.
pub fn pods_outside_the_render(baseline: &Baseline) -> impl Iterator<Item = PodSet<'_>> {
    baseline.outside_the_render().map(|(id, entry)| PodSet::running(id, Some(entry))).filter(|set| {
        // A finished Job stays in the cluster, but has no pods left to select.
        let has_finished = set.id.kind == "Job" && set.is_observed && set.pods.is_none();
        set.is_running() && !has_finished
    })
}
