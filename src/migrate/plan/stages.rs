//! Describes the cluster's pods at each stage of a migration, as input for `selection::translate`.
//!
//! That function takes a selector that was written for one set of pod labels (`PodSet::rendered`), and adapts it to
//! the labels that the pods really get (`PodSet::repaired`). A migration asks it three different questions by
//! filling in those two fields with the old or the new labels.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::Move;
use crate::baseline::{Namespaces, Snapshot, namespace_labels};
use crate::model::{Id, Labels, Pods, Selector};
use crate::selection::PodSet;

/// The pods of every workload in the cluster, with the old and new labels of the workloads that are migrated.
pub struct PodsByStage<'s> {
    snapshot: &'s Snapshot,
    pub namespaces: Namespaces,
    /// The workloads that are migrated, by id.
    moving: IndexMap<Id, Moving>,
}

/// A workload that is migrated. If bridge labels are in use, its old labels, its new labels and its pods all have
/// them.
struct Moving {
    from: Selector,
    to: Selector,
    labels_before: Labels,
    labels_after: Labels,
    bridges: Vec<Selector>,
    pods: Option<Pods>,
}

impl<'s> PodsByStage<'s> {
    /// `with_bridges` says whether the pods carry their temporary bridge labels.
    pub fn new(snapshot: &'s Snapshot, moves: &[Move], with_bridges: bool) -> Self {
        let pods: IndexMap<_, _> =
            snapshot.entries.iter().filter_map(|(id, entry)| Some((id, entry.pods.as_ref()?))).collect();
        let moving = |planned: &Move| {
            let bridge = if with_bridges { planned.bridge.clone() } else { Labels::new() };
            let bridged = |labels: &Labels| labels.clone().into_iter().chain(bridge.clone()).collect();
            let moving = Moving {
                from: planned.from.clone(),
                to: planned.to.clone(),
                labels_before: bridged(&planned.labels_before),
                labels_after: bridged(&planned.labels_after),
                bridges: bridge.clone().into_iter().map(|label| Labels::from_iter([label]).into()).collect(),
                pods: pods.get(&planned.id).map(|pods| pods.with_labels(&bridge)),
            };
            (planned.id.clone(), moving)
        };
        Self {
            snapshot,
            namespaces: namespace_labels(snapshot.namespaces.iter()),
            moving: moves.iter().map(moving).collect(),
        }
    }

    /// Returns the pod sets for reconnecting a Service that was given the new labels too early. Its selector is
    /// written for the new labels, while the pods keep the old ones.
    pub fn today(&self) -> Vec<PodSet<'_>> {
        self.sets(|set, moving| {
            (set.repaired, set.owners) = (Some(&moving.labels_before), vec![&moving.from, &moving.to])
        })
    }

    /// Returns the pod sets for finding a final selector. The running selector is written for the old labels, and
    /// the pods get the new ones.
    pub fn afterwards(&self) -> Vec<PodSet<'_>> {
        self.sets(|set, moving| {
            (set.rendered, set.owners) = (Some(&moving.labels_before), vec![&moving.to, &moving.from])
        })
    }

    /// Returns the pod sets for finding the selector to use during the rollout. The final selector is written for
    /// the new labels, but pods with the old labels are still running.
    pub fn meanwhile(&self) -> Vec<PodSet<'_>> {
        self.sets(|set, moving| {
            set.owners = [&moving.from, &moving.to].into_iter().chain(&moving.bridges).collect()
        })
    }

    /// Returns a pod set for everything that is running. A migrated workload's set starts out with the new labels as
    /// both `rendered` and `repaired`, and is then passed to `adjust`.
    fn sets<'a>(&'a self, adjust: impl Fn(&mut PodSet<'a>, &'a Moving)) -> Vec<PodSet<'a>> {
        let mut sets = Vec::new();
        for (id, entry) in &self.snapshot.entries {
            let mut set = PodSet::running(id, Some(entry));
            set.rendered = entry.record.as_ref().and_then(|record| record.pod_labels.as_ref());
            set.repaired = set.rendered;
            if let Some(moving) = self.moving.get(id) {
                set.running_template = Some(Cow::Borrowed(&moving.labels_before));
                set.pods = moving.pods.as_ref();
                (set.rendered, set.repaired, set.is_repaired) =
                    (Some(&moving.labels_after), Some(&moving.labels_after), true);
                adjust(&mut set, moving);
            }
            if set.is_running() {
                sets.push(set);
            }
        }
        sets
    }
}
