//! The cluster's pods as the translation needs to see them, at each stage of a migration.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::Move;
use crate::baseline::{Namespaces, Snapshot, namespace_labels};
use crate::model::{Id, Labels, Pods, Selector};
use crate::selection::PodSet;

pub struct Stages<'s> {
    snapshot: &'s Snapshot,
    pub namespaces: Namespaces,
    /// By the workload's id.
    moving: IndexMap<Id, Moving>,
}

/// A workload that moves, with any bridge labels added to what it has before and after.
struct Moving {
    from: Selector,
    to: Selector,
    labels_before: Labels,
    labels_after: Labels,
    bridges: Vec<Selector>,
    pods: Option<Pods>,
}

impl<'s> Stages<'s> {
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

    /// For a Service that was given the new labels too early: the pods still have the old, as under a pin.
    pub fn today(&self) -> Vec<PodSet<'_>> {
        self.sets(|set, moving| {
            (set.repaired, set.owners) = (Some(&moving.labels_before), vec![&moving.from, &moving.to])
        })
    }

    /// For where a consumer ends up: it was written for today's labels, and the pods get the new ones.
    pub fn afterwards(&self) -> Vec<PodSet<'_>> {
        self.sets(|set, moving| {
            (set.rendered, set.owners) = (Some(&moving.labels_before), vec![&moving.to, &moving.from])
        })
    }

    /// For the time in between: its final selector is written for the new labels, and the old pods still run.
    pub fn meanwhile(&self) -> Vec<PodSet<'_>> {
        self.sets(|set, moving| {
            set.owners = [&moving.from, &moving.to].into_iter().chain(&moving.bridges).collect()
        })
    }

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
            sets.extend(set.is_running().then_some(set));
        }
        sets
    }
}
