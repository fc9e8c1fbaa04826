//! Plans the changes to every consumer in the cluster, and the bridge labels that they need.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::route::{Blocked, Leg, Rendered, Router};
use super::stages::Stages;
use super::{BRIDGE_PREFIX, Move, Refusal, Switch};
use crate::baseline::Snapshot;
use crate::input::Accept;
use crate::model::{Consumer, Id, Labels, Object, Selector, short_hash};
use crate::selection::{
    AddedPeers, ConsumerRequest, Context, HostServices, PodIndex, Selection, services_first,
};
use crate::yaml::Path;

/// Gives the moves their bridge labels, and the new values of the terms in their own templates. Also returns
/// the accepted consumers that are left as they are.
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
        let mut carrying: Vec<_> =
            moves.iter_mut().filter(|planned| carriers.contains(&planned.id)).collect();
        let uids: Vec<_> = carrying.iter().map(|planned| planned.uid()).collect();
        let key = format!("{BRIDGE_PREFIX}{}", short_hash(&json!(uids), 8));
        carrying.iter_mut().for_each(|planned| drop(planned.bridge.insert(key.clone(), "true".into())));
    }
    Ok(attempt(moves, render, live, snapshot, accepted, false)?.apply_to(moves))
}

#[derive(Default)]
struct Attempt {
    switches: Vec<Switch>,
    /// For a moving workload's own template: a JSON pointer and its new value.
    terms: Vec<(Id, String, Value)>,
    /// Groups of workloads that each need a bridge label in common.
    bridges: IndexSet<Vec<Id>>,
    /// The workloads from whose pods a Service is cut off today.
    cut_off: IndexSet<Id>,
    left_alone: Vec<Id>,
}

impl Attempt {
    fn apply_to(self, moves: &mut [Move]) -> (Vec<Switch>, Vec<Id>) {
        for (id, pointer, value) in self.terms {
            moves
                .iter_mut()
                .filter(|planned| planned.id == id)
                .for_each(|planned| drop(planned.terms.insert(pointer.clone(), value.clone())));
        }
        // An operator puts its Service's selector back, so the pods meet it halfway where they can.
        for planned in moves {
            planned.labels_pods_first = self.cut_off.contains(&planned.id) && planned.only_adds_labels();
        }
        (self.switches, self.left_alone)
    }
}

fn attempt(
    moves: &[Move],
    render: &[Object],
    live: &[Object],
    snapshot: &Snapshot,
    accepted: &[Accept],
    may_bridge: bool,
) -> Result<Attempt, Refusal> {
    // A bridge label is gone in the end, so no final selector may rest on one.
    let (lasting, bridged) = (Stages::new(snapshot, moves, false), Stages::new(snapshot, moves, true));
    let namespaces = &lasting.namespaces;
    let pod_labels = render.iter().filter_map(|object| Some((&object.id, object.pod_labels()?))).collect();
    let mut planner = Planner {
        router: Router {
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
    router: Router<'p>,
    moves: &'p [Move],
    render: IndexMap<&'p Id, &'p Object>,
    pod_labels: &'p IndexMap<&'p Id, Labels>,
    services_afterwards: HostServices,
    services_meanwhile: HostServices,
    /// One of these that no selector will do for is left as it is.
    accepted: &'p [Accept],
    may_bridge: bool,
    attempt: Attempt,
}

impl<'p> Planner<'p> {
    fn plan_object(&mut self, object: &Object) -> Result<(), Refusal> {
        let running = Consumer::selectors_of(object);
        // Lists of peers are matched by position, which only means something while they keep their length.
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
            // Only the selector is written, so one that is meant for other namespaces cannot be taken.
            let rendered = rendered.as_ref().and_then(|rendered| rendered.get(&path)).filter(|rendered| {
                rendered.namespaces == consumer.namespaces && rendered.rule == running[&path].rule
            });
            let mut rendered = rendered.map(|rendered| consumer.form.template_terms(&rendered.written));
            if consumer.in_template {
                self.plan_term(&consumer, current, rendered);
                continue;
            }
            let restoration =
                object.kind.is("", "Service").then(|| self.router.restoration(&current)).flatten();
            if let Some((selector, workloads)) = restoration {
                // From here on it is planned as if it had the restored selector, and its present one were rendered.
                rendered = rendered.or(Some(current.rendered.clone()));
                restored = Some(consumer.write(&selector));
                (current.rendered, current.running[0].selector) = (selector.clone(), selector);
                self.attempt.cut_off.extend(workloads);
            }
            match self.route(&consumer, current, rendered, restored.is_some()) {
                Ok(legs) => routes.extend(legs.map(|legs| (consumer, legs))),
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

    fn in_render(&self, selector: Option<Selector>) -> Option<Rendered<'p>> {
        selector.map(|selector| Rendered { selector, pod_labels: self.pod_labels })
    }

    /// Another workload's template is left to its own next release, since changing it restarts its pods.
    fn plan_term(&mut self, consumer: &Consumer, current: ConsumerRequest, rendered: Option<Selector>) {
        let Some(own) = self.moves.iter().find(|planned| planned.id == consumer.object.id) else { return };
        let context = Context::of_own_labels(consumer, Some((&own.labels_before, &own.labels_after)));
        let current = ConsumerRequest { context, ..current };
        // While the old labels stay on the pods the term still holds, and it is not worth a rollout of its own.
        let rolls_out_anyway = own.labels_after != own.labels_before;
        let rendered =
            rendered.filter(|rendered| rolls_out_anyway && rendered.keys().all(|key| current.can_use(key)));
        let after = self.router.destination(&current, self.in_render(rendered));
        if let Some(after) = after.ok().filter(|after| after.selector != current.rendered) {
            self.attempt.terms.push((
                own.id.clone(),
                consumer.path.pointer(),
                consumer.write(&after.selector),
            ));
        }
    }

    /// What it has meanwhile and afterwards. `None` if it is not touched.
    fn route(
        &mut self,
        consumer: &Consumer,
        mut current: ConsumerRequest,
        rendered: Option<Selector>,
        is_restored: bool,
    ) -> Result<Option<[Leg; 2]>, Blocked> {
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
        let after = self.router.destination(&current, self.in_render(rendered))?;
        let meanwhile = self.router.interim(&current, &after, context)?;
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
        let legs = [meanwhile, after];
        let changes = legs.iter().any(|leg| leg.selector != current.rendered || !leg.added_peers.is_empty());
        if changes && consumer.is_immutable {
            return Err(Blocked::Immutable);
        }
        if changes && consumer.form.names_a_cluster(&consumer.written) {
            return Err(Blocked::NamesACluster);
        }
        Ok((changes || is_restored).then_some(legs))
    }
}

/// One switch for each selector. Where peers are added to a list, one for that whole list.
fn switches_for(object: &Object, routes: &[(Consumer, [Leg; 2])]) -> Result<Vec<Switch>, Refusal> {
    let mut bodies = Vec::new();
    let mut grown = IndexSet::new();
    for stage in 0..2 {
        let mut body = if routes.is_empty() { Value::Null } else { object.body() };
        let mut added = AddedPeers::default();
        for (consumer, legs) in routes {
            consumer.path.set(&mut body, consumer.write(&legs[stage].selector));
            if !added.add(consumer, object.id.namespace.as_deref(), &legs[stage].added_peers) {
                return Err(refusal(consumer, Blocked::Impossible(None)));
            }
        }
        for (path, peer) in added.at_the_end_of_their_lists(object) {
            path.set(&mut body, peer);
            grown.insert(path.parent());
        }
        if let Some((consumer, _)) =
            routes.first().filter(|_| !reads_back(&object.with_body(&body), routes, stage))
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

/// Whether each selector, as it was written, is the one that was proved.
fn reads_back(written: &Object, routes: &[(Consumer, [Leg; 2])], stage: usize) -> bool {
    let selectors = Consumer::selectors_of(written);
    routes.iter().all(|(consumer, legs)| {
        let read =
            selectors.get(&consumer.path.to_string()).map(|read| consumer.form.template_terms(&read.written));
        read.is_some_and(|read| {
            read.is_within(&legs[stage].selector) && legs[stage].selector.is_within(&read)
        })
    })
}

fn refusal(consumer: &Consumer, blocked: Blocked) -> Refusal {
    let what = format!("`{}` of {}", consumer.path, consumer.object.id);
    let accept = Accept::option_for(&consumer.object.id);
    match blocked {
        Blocked::Impossible(Some(why)) => Refusal {
            reason: format!(
                "no selector keeps {what} on the same pods throughout: {why}. `{accept}` leaves it as it is"
            ),
            help: "first make it as narrow as its workload's own selector",
        },
        Blocked::Impossible(None) | Blocked::NeedsBridge(_) => Refusal {
            reason: format!(
                "no selector keeps {what} on the same pods throughout. `{accept}` leaves it as it is"
            ),
            help: "give just the pods that it is meant for a label in common, and select on that first",
        },
        Blocked::Immutable => Refusal {
            reason: format!(
                "{what} would have to change, but it is immutable. `{accept}` leaves it as it is"
            ),
            help: "delete it for the time of the migration, and apply it again afterwards",
        },
        Blocked::NamesACluster => Refusal {
            reason: format!("{what} would have to change, but it names a cluster, which may not be this one"),
            help: "make it fit both the old and the new labels, or annotate it selector-guard.dev/ignore: \"true\"",
        },
        Blocked::NotAsProved => Refusal {
            reason: format!("the plan for {what} failed its own check: it is not written as it was proved"),
            help: "this is a fault in selector-guard; please report it. Nothing was changed",
        },
    }
}
