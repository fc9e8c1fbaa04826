//! Consumers of the moving pods that the render lacks. No later apply changes those, so one that selects
//! on an old label loses the pods as soon as that label goes.

use indexmap::{IndexMap, IndexSet};

use super::impact::labels_after_next_apply;
use super::{Migration, Move};
use crate::baseline::{Namespaces, namespace_labels};
use crate::model::{Consumer, Id, Labels, Object, Selector};
use crate::selection::{Effect, Relabelling};

pub struct Outsider {
    pub id: Id,
    /// The workloads whose pods it selects after the migration.
    pub selects: Vec<Id>,
    /// The migration edits it.
    pub is_switched: bool,
    /// Its terms that the pods no longer meet after the next apply.
    pub loses_on: Selector,
}

impl Migration {
    pub fn outsiders(&self, render: &[Object], live: &[Object]) -> Vec<Outsider> {
        let rendered: IndexMap<_, _> = render.iter().map(|object| (&object.id, object)).collect();
        let namespaces = namespace_labels(live.iter());
        let futures: Vec<_> = self
            .moves
            .iter()
            .map(|planned| (planned, labels_after_next_apply(planned, rendered.get(&planned.id).copied())))
            .collect();
        // With no render, the next upgrade of a Helm release changes its Services together with its pods.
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
                field.into_iter().for_each(|field| *field = switch.after.clone());
                outsider.is_switched = true;
            }
            let switched = body.map(|body| object.with_body(&body));
            for consumer in Consumer::readable_in(switched.as_ref().unwrap_or(object)) {
                for (planned, next_labels) in &futures {
                    outsider.look_at(&consumer, planned, next_labels, &namespaces);
                }
            }
            outsiders.extend((!outsider.selects.is_empty()).then_some(outsider));
        }
        outsiders
    }
}

impl Outsider {
    fn look_at(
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
