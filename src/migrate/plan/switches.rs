//! Plans the edits to every selector in the cluster that matches the migrated pods: those of Services,
//! PodDisruptionBudgets and policies, and the affinity and topology spread terms of the migrated workloads. It also
//! decides which workloads need a temporary bridge label. `route.rs` chooses each single selector.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::route::{Blocked, PlannedSelector, RenderedSelector, SelectorChooser};
use super::stages::PodsByStage;
use super::{BRIDGE_PREFIX, Move, Refusal, Switch};
use crate::baseline::Snapshot;
use crate::input::Accept;
use crate::model::{Consumer, Id, Labels, Object, Selector, short_hash};
use crate::selection::{
    AddedPeers, ConsumerRequest, Context, HostServices, PodIndex, Selection, services_first,
};
use crate::yaml::Path;

/// Returns the selector edits, and the objects that are left unchanged because no selector is safe and the user
/// accepted that. Also fills in `bridge`, `terms` and `labels_pods_first` of the moves.
///
/// The first attempt uses no bridge labels. If some selector turns out to need one, the labels are assigned and
/// everything is planned again.
pub fn plan(
    moves: &mut [Move],
    render: &[Object],
    live: &[Object],
    snapshot: &Snapshot,
    accepted: &[Accept],
) -> Result<(Vec<Switch>, Vec<Id>), Refusal> {
    let first = attempt(moves, render, live, snapshot, accepted, true)?;
    if first.bridges.is_empty() {
        return Ok(first.apply_to(moves));
    }
    for carriers in first.bridges {
        let carrying: Vec<_> = moves.iter_mut().filter(|planned| carriers.contains(&planned.id)).collect();
        let uids: Vec<_> = carrying.iter().map(|planned| planned.uid()).collect();
        let key = format!("{BRIDGE_PREFIX}{}", short_hash(&json!(uids), 8));
        for planned in carrying {
            planned.bridge.insert(key.clone(), "true".into());
        }
    }
    Ok(attempt(moves, render, live, snapshot, accepted, false)?.apply_to(moves))
}

/// The result of one pass over all the selectors in the cluster.
#[derive(Default)]
struct Attempt {
    switches: Vec<Switch>,
    /// The edits to affinity and topology spread terms in migrated workloads: the workload, a JSON pointer and the
    /// new value.
    terms: Vec<(Id, String, Value)>,
    /// Each group of workloads that one selector covers, and that needs a bridge label in common.
    bridges: IndexSet<Vec<Id>>,
    /// The workloads whose Service selects none of their running pods, because it already asks for the new labels.
    cut_off: IndexSet<Id>,
    left_alone: Vec<Id>,
}

impl Attempt {
    /// Stores the results that belong to workloads in their moves, and returns the rest.
    fn apply_to(self, moves: &mut [Move]) -> (Vec<Switch>, Vec<Id>) {
        for (id, pointer, value) in self.terms {
            for planned in moves.iter_mut().filter(|planned| planned.id == id) {
                planned.terms.insert(pointer.clone(), value.clone());
            }
        }
        // An operator may set its Service back to the new selector right after the migration has reconnected it. So
        // where possible the running pods get the new labels early, and then match either selector.
        for planned in moves {
            planned.labels_pods_first = self.cut_off.contains(&planned.id) && planned.only_adds_labels();
        }
        (self.switches, self.left_alone)
    }
}

/// Plans every selector once. With `may_bridge`, a selector that needs a bridge label is noted in the result.
/// Without it, that selector is treated like any other for which there is no safe value.
fn attempt(
    moves: &[Move],
    render: &[Object],
    live: &[Object],
    snapshot: &Snapshot,
    accepted: &[Accept],
    may_bridge: bool,
) -> Result<Attempt, Refusal> {
    // Bridge labels are removed at the end, so only the interim selectors may use them.
    let (lasting, bridged) =
        (PodsByStage::new(snapshot, moves, false), PodsByStage::new(snapshot, moves, true));
    let namespaces = &lasting.namespaces;
    let pod_labels = render.iter().filter_map(|object| Some((&object.id, object.pod_labels()?))).collect();
    let mut planner = Planner {
        chooser: SelectorChooser {
            today: PodIndex::new(lasting.today(), namespaces),
            afterwards: PodIndex::new(lasting.afterwards(), namespaces),
            meanwhile: PodIndex::new(bridged.meanwhile(), namespaces),
        },
        moves,
        render: render.iter().map(|object| (&object.id, object)).collect(),
        pod_labels: &pod_labels,
        services_afterwards: HostServices::default(),
        services_meanwhile: HostServices::default(),
        accepted,
        may_bridge,
        attempt: Attempt::default(),
    };
    for (_, object) in services_first(live).filter(|(_, object)| !object.is_ignored()) {
        planner.plan_object(object)?;
    }
    Ok(planner.attempt)
}

struct Planner<'p> {
    chooser: SelectorChooser<'p>,
    moves: &'p [Move],
    render: IndexMap<&'p Id, &'p Object>,
    pod_labels: &'p IndexMap<&'p Id, Labels>,
    /// The Services' selectors at each stage. An Istio subset chooses among the pods of a Service, so Services are
    /// planned first.
    services_afterwards: HostServices,
    services_meanwhile: HostServices,
    /// The objects named with `--accept`. If no selector is safe for one of them, it is left unchanged and the
    /// migration goes ahead.
    accepted: &'p [Accept],
    may_bridge: bool,
    attempt: Attempt,
}

impl<'p> Planner<'p> {
    /// Plans the edits to all the selectors of one live object.
    fn plan_object(&mut self, object: &Object) -> Result<(), Refusal> {
        let running = Consumer::selectors_of(object);
        // Running and rendered selectors are paired by path, which includes a peer's position in its list. So the
        // render is only used if it has exactly the same paths.
        let rendered = self
            .render
            .get(&object.id)
            .map(|object| Consumer::selectors_of(object))
            .filter(|rendered| rendered.keys().eq(running.keys()));
        let home = object.id.namespace.as_deref();
        let mut routes = Vec::new();
        let mut restored = None;
        for consumer in Consumer::readable_in(object) {
            let path = consumer.path.to_string();
            let mut current = ConsumerRequest {
                running: vec![Selection::of(&consumer, home)],
                ..ConsumerRequest::new(&consumer, home)
            };
            // The migration writes only the pod selector. It cannot use a rendered one that belongs with other
            // namespaces or another rule.
            let rendered = rendered.as_ref().and_then(|rendered| rendered.get(&path)).filter(|rendered| {
                rendered.namespaces == consumer.namespaces && rendered.rule == running[&path].rule
            });
            let mut rendered = rendered.map(|rendered| consumer.form.template_terms(&rendered.written));
            if consumer.in_template {
                self.plan_term(&consumer, current, rendered);
                continue;
            }
            let restoration =
                if object.kind.is("", "Service") { self.chooser.restoration(&current) } else { None };
            if let Some((selector, workloads)) = restoration {
                // Plan the rest as if the Service already had the restored selector. Its present selector, which
                // asks for the new labels, serves as the rendered one if the render has none.
                rendered = rendered.or(Some(current.rendered.clone()));
                restored = Some(consumer.write(&selector));
                (current.rendered, current.running[0].selector) = (selector.clone(), selector);
                self.attempt.cut_off.extend(workloads);
            }
            match self.route(&consumer, current, rendered, restored.is_some()) {
                Ok(planned_selectors) => {
                    routes.extend(planned_selectors.map(|planned_selectors| (consumer, planned_selectors)))
                }
                Err(Blocked::NeedsBridge(carriers)) if self.may_bridge => {
                    self.attempt.bridges.insert(carriers);
                }
                Err(_) if self.accepted.iter().any(|accept| accept.covers(Some(&object.id))) => {
                    self.attempt.left_alone.push(object.id.clone())
                }
                Err(blocked) => return Err(refusal(&consumer, blocked)),
            }
        }
        let switches = switches_for(object, &routes)?;
        self.attempt
            .switches
            .extend(switches.into_iter().map(|switch| Switch { restored: restored.clone(), ..switch }));
        Ok(())
    }

    fn in_render(&self, selector: Option<Selector>) -> Option<RenderedSelector<'p>> {
        selector.map(|selector| RenderedSelector { selector, pod_labels: self.pod_labels })
    }

    /// Plans the edit to an affinity or topology spread term in a migrated workload's pod template. A term in any
    /// other workload is left for that workload's next release, because editing it would restart those pods.
    fn plan_term(&mut self, consumer: &Consumer, current: ConsumerRequest, rendered: Option<Selector>) {
        let Some(own) = self.moves.iter().find(|planned| planned.id == consumer.object.id) else { return };
        let context = Context::of_own_labels(consumer, Some((&own.labels_before, &own.labels_after)));
        let current = ConsumerRequest { context, ..current };
        // Use the render's term only if the pods are replaced anyway. Otherwise the labels stay as they are and the
        // running term still works, so changing it is not worth a rollout.
        let rolls_out_anyway = own.labels_after != own.labels_before;
        let rendered =
            rendered.filter(|rendered| rolls_out_anyway && rendered.keys().all(|key| current.can_use(key)));
        let after = self.chooser.destination(&current, self.in_render(rendered));
        if let Some(after) = after.ok().filter(|after| after.selector != current.rendered) {
            self.attempt.terms.push((
                own.id.clone(),
                consumer.path.pointer(),
                consumer.write(&after.selector),
            ));
        }
    }

    /// Returns the interim and the final value of one selector, in that order. Returns `None` if it needs no edit.
    fn route(
        &mut self,
        consumer: &Consumer,
        mut current: ConsumerRequest,
        rendered: Option<Selector>,
        is_restored: bool,
    ) -> Result<Option<[PlannedSelector; 2]>, Blocked> {
        let mut context = Context::default();
        if let Some(service) = consumer.host_service(consumer.object.id.namespace.as_deref()) {
            let (Some(afterwards), Some(meanwhile)) =
                (self.services_afterwards.get(&service), self.services_meanwhile.get(&service))
            else {
                return Ok(None);
            };
            (current.context, context) = (afterwards.clone(), meanwhile.clone());
        }
        if current.rendered.is_empty() {
            return Ok(None);
        }
        let after = self.chooser.destination(&current, self.in_render(rendered))?;
        let meanwhile = self.chooser.interim(&current, &after, context)?;
        if consumer.object.kind.is("", "Service") {
            self.services_afterwards.insert(
                &consumer.object.id,
                current.rendered.clone(),
                after.selector.clone(),
            );
            self.services_meanwhile.insert(
                &consumer.object.id,
                after.selector.clone(),
                meanwhile.selector.clone(),
            );
        }
        let planned_selectors = [meanwhile, after];
        let changes = planned_selectors
            .iter()
            .any(|leg| leg.selector != current.rendered || !leg.added_peers.is_empty());
        if changes && consumer.is_immutable {
            return Err(Blocked::Immutable);
        }
        if changes && consumer.form.names_a_cluster(&consumer.written) {
            return Err(Blocked::NamesACluster);
        }
        Ok((changes || is_restored).then_some(planned_selectors))
    }
}

/// Turns the planned selectors of one object into edits, one for each selector. If peers are added to a list, the
/// whole list becomes a single edit.
fn switches_for(
    object: &Object,
    routes: &[(Consumer, [PlannedSelector; 2])],
) -> Result<Vec<Switch>, Refusal> {
    let mut bodies = Vec::new();
    let mut grown = IndexSet::new();
    // Stage 0 is the interim selector, and stage 1 the final one.
    for stage in 0..2 {
        let mut body = if routes.is_empty() { Value::Null } else { object.body() };
        let mut added = AddedPeers::default();
        for (consumer, planned_selectors) in routes {
            consumer.path.set(&mut body, consumer.write(&planned_selectors[stage].selector));
            if !added.add(consumer, object.id.namespace.as_deref(), &planned_selectors[stage].added_peers) {
                return Err(refusal(consumer, Blocked::Impossible(None)));
            }
        }
        for (path, peer) in added.at_the_end_of_their_lists(object) {
            path.set(&mut body, peer);
            grown.insert(path.parent());
        }
        if let Some((consumer, _)) = routes.first()
            && !reads_back(&object.with_body(&body), routes, stage)
        {
            return Err(refusal(consumer, Blocked::NotAsProved));
        }
        bodies.push(body);
    }
    let path_of = |consumer: &Consumer| {
        consumer.peer_list().filter(|list| grown.contains(list)).unwrap_or_else(|| consumer.path.clone())
    };
    let paths: IndexSet<_> = routes.iter().map(|(consumer, _)| path_of(consumer)).collect();
    let switch = |path: Path| Switch {
        id: object.id.clone(),
        pointer: path.pointer(),
        before: object.get(&path),
        restored: None,
        meanwhile: path.get(&bodies[0]).clone(),
        after: path.get(&bodies[1]).clone(),
        managed_fields: object.field("metadata.managedFields"),
    };
    Ok(paths.into_iter().map(switch).collect())
}

/// Whether each selector, read back from the edited object, means the same as the one that was planned for this
/// stage. This guards against a bug in the code that writes selectors.
fn reads_back(written: &Object, routes: &[(Consumer, [PlannedSelector; 2])], stage: usize) -> bool {
    let selectors = Consumer::selectors_of(written);
    routes.iter().all(|(consumer, planned_selectors)| {
        let read =
            selectors.get(&consumer.path.to_string()).map(|read| consumer.form.template_terms(&read.written));
        read.is_some_and(|read| {
            read.is_within(&planned_selectors[stage].selector)
                && planned_selectors[stage].selector.is_within(&read)
        })
    })
}

/// Explains to the user why a selector blocks the migration, and what to do about it.
fn refusal(consumer: &Consumer, blocked: Blocked) -> Refusal {
    let what = format!("`{}` of {}", consumer.path, consumer.object.id);
    let accept = Accept::option_for(&consumer.object.id);
    match blocked {
        Blocked::Impossible(Some(why)) => Refusal {
            reason: format!(
                "no selector keeps {what} on the same pods throughout the migration: {why}. To migrate anyway and leave it unchanged, pass `{accept}`"
            ),
            help: "make this selector as narrow as the selector of the workload that it is meant for, and run this again",
        },
        Blocked::Impossible(None) | Blocked::NeedsBridge(_) => Refusal {
            reason: format!(
                "no selector keeps {what} on the same pods throughout the migration. To migrate anyway and leave it unchanged, pass `{accept}`"
            ),
            help: "give the pods that this selector is meant for a label that no other pod has, select on that label, and run this again",
        },
        Blocked::Immutable => Refusal {
            reason: format!(
                "{what} would have to change, but it is immutable. To migrate anyway and leave it unchanged, pass `{accept}`"
            ),
            help: "delete the object before the migration, and apply it again afterwards",
        },
        Blocked::NamesACluster => Refusal {
            reason: format!("{what} would have to change, but it names a cluster, which may not be this one"),
            help: "make the selector match both the old and the new pod labels, or annotate the object with selector-guard.dev/ignore: \"true\"",
        },
        Blocked::NotAsProved => Refusal {
            reason: format!(
                "the plan for {what} failed its own check: the selector that would be written differs from the one that was verified"
            ),
            help: "this is a bug in selector-guard; please report it. Nothing was changed",
        },
    }
}
