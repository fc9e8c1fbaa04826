//! Finds the *outsiders*: Services, PodDisruptionBudgets and policies that select the migrated pods but are not in
//! the render.
//!
//! Applying the render never updates an outsider. So a hand-made Service that selects `tier=front` loses its pods as
//! soon as an apply removes that label, and the plan has to warn about that.

use indexmap::{IndexMap, IndexSet};

use super::impact::labels_after_next_apply;
use super::{Migration, Move};
use crate::baseline::{Namespaces, namespace_labels};
use crate::model::{Consumer, Id, Labels, Object, Selector};
use crate::selection::{Effect, Relabelling};

/// An object outside the render that selects the pods of a migrated workload.
pub struct Outsider {
    pub id: Id,
    /// The migrated workloads whose pods the object selects after the migration.
    pub selects: Vec<Id>,
    /// Whether the migration edits the object's selector.
    pub is_switched: bool,
    /// The terms of the object's selector, such as `tier=front`, that the pods stop matching at the next apply.
    /// Empty if the object keeps its pods.
    pub loses_on: Selector,
}

impl Migration {
    /// Returns the live objects outside the render that select a migrated workload's pods, and says for each what
    /// the next apply will do to it.
    pub fn outsiders(&self, render: &[Object], live: &[Object]) -> Vec<Outsider> {
        let rendered: IndexMap<_, _> = render.iter().map(|object| (&object.id, object)).collect();
        let namespaces = namespace_labels(live.iter());
        let futures: Vec<_> = self
            .moves
            .iter()
            .map(|planned| (planned, labels_after_next_apply(planned, rendered.get(&planned.id).copied())))
            .collect();
        // Without a render, objects of the same Helm release (or other owner) as a migrated workload are not
        // outsiders, because the release's next upgrade changes its Services together with its pods.
        let moving: IndexSet<_> = self.moves.iter().map(|planned| &planned.id).collect();
        let workloads = live.iter().filter(|object| render.is_empty() && moving.contains(&object.id));
        let releases: IndexSet<_> = workloads.filter_map(Object::owner).collect();
        let is_outside = |object: &&Object| {
            let is_of_the_release = object.owner().is_some_and(|owner| releases.contains(&owner));
            !rendered.contains_key(&object.id) && !moving.contains(&object.id) && !is_of_the_release
        };
        let mut outsiders = Vec::new();
        for object in live.iter().filter(is_outside) {
            let mut outsider = Outsider {
                id: object.id.clone(),
                selects: Vec::new(),
                is_switched: false,
                loses_on: Selector::default(),
            };
            let mut body = None;
            for switch in self.switches.iter().filter(|switch| switch.id == object.id) {
                let field = body.get_or_insert_with(|| object.body()).pointer_mut(&switch.pointer);
                if let Some(field) = field {
                    *field = switch.after.clone();
                }
                outsider.is_switched = true;
            }
            let switched = body.map(|body| object.with_body(&body));
            for consumer in Consumer::readable_in(switched.as_ref().unwrap_or(object)) {
                for (planned, next_labels) in &futures {
                    outsider.record_selector(&consumer, planned, next_labels, &namespaces);
                }
            }
            if !outsider.selects.is_empty() {
                outsiders.push(outsider);
            }
        }
        outsiders
    }
}

impl Outsider {
    /// Records whether one of this object's selectors matches the migrated workload's pods, and which of its terms
    /// fail once the pods have `next_labels`. Terms on labels that are set at run time, such as `role=primary`, are
    /// ignored.
    fn record_selector(
        &mut self,
        consumer: &Consumer,
        planned: &Move,
        next_labels: &Labels,
        namespaces: &Namespaces,
    ) {
        let (home, namespace) = (self.id.namespace.as_deref(), planned.id.namespace.as_deref());
        let relabelling = Relabelling {
            running: &planned.labels_after,
            rendered: next_labels,
            result: next_labels,
            pods: None,
        };
        let selector =
            consumer.template_terms().filtered(|key| !relabelling.gets_at_run_time(key).is_likely());
        let reaches =
            consumer.scope(home).reaches(namespace, namespace.and_then(|name| namespaces.get(name)));
        if !reaches || !selector.requires_a_label() || !selector.matches(&planned.labels_after) {
            return;
        }
        if !self.selects.contains(&planned.id) {
            self.selects.push(planned.id.clone());
        }
        if let Some((_, Effect::Loses)) = relabelling.effect_on(std::slice::from_ref(&selector)) {
            self.loses_on = self.loses_on.and(&selector.retaining(|term| !term.holds_for(next_labels)));
        }
    }
}
