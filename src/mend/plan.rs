//! Works out the selectors that give cut-off Services, budgets and policies their running pods back.
//!
//! A failed upgrade changed those and was refused the workload. So this puts together what that upgrade asked
//! for, and makes the repair that the filter would have made, with the same translation and proof.

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::audit::Inventory;
use crate::baseline::{Baseline, Rank, Snapshot};
use crate::input::Render;
use crate::model::{Consumer, Host, Id, Kinds, Labels, Object, Record, Role, Selector};
use crate::problem::{Problem, Result};
use crate::repair::{Purpose, Strippable, Workload, index_of, plan};
use crate::selection::{Phase, PodIndex, with_open_keys};
use crate::yaml::Path;

/// One object of the cluster, and the fields to set in it.
pub struct Mend {
    pub object: Object,
    pub fields: Vec<(Path, Value)>,
}

pub struct MendPlan {
    pub mends: Vec<Mend>,
    /// Why an object that is cut off cannot be mended.
    pub problems: Vec<Problem>,
}

pub fn plan_mends(inventory: &Inventory, kinds: &Kinds) -> Result<MendPlan> {
    let snapshot = Snapshot::of_objects("the cluster", Rank::Cluster, &inventory.objects, kinds);
    let running: Vec<_> =
        inventory.objects.iter().filter(|object| object.controller(kinds).is_none()).cloned().collect();
    let baseline = Baseline::merge(&running, vec![snapshot.clone()], None, false)?;
    let workloads = Workload::all_in(&running, &baseline);
    let index = index_of(&workloads, &baseline);
    let candidates = running.iter().filter(|object| object.kind.template.is_none() && !object.is_ignored());
    let mut cut_off: IndexMap<_, _> = candidates
        .map(|object| (&object.id, (object, without_pods(object, &index))))
        .filter(|(_, (_, consumers))| !consumers.is_empty())
        .collect();

    let mut attempts = failed_revisions(inventory, kinds);
    attempts.extend(
        cut_off
            .values()
            .filter_map(|(object, consumers)| attempt_behind(object, consumers, &workloads, &index)),
    );
    let mut mending = MendPlan { mends: Vec::new(), problems: Vec::new() };
    for objects in attempts {
        if objects.iter().all(|object| !cut_off.contains_key(&object.id)) {
            continue;
        }
        let baseline = Baseline::merge(&objects, vec![snapshot.clone()], None, false)?;
        let render = Render::of_objects(objects, kinds, Host::default());
        let plan = plan(&render, &baseline, &Strippable::default(), Purpose::Repair);
        for (position, asked) in render.objects.iter().enumerate() {
            let Some((live, consumers)) = cut_off.get(&asked.id) else { continue };
            let is_refusal =
                |problem: &&Problem| problem.object_id() == Some(&asked.id) && problem.is_blocking();
            if let Some(refusal) = plan.problems.iter().find(is_refusal) {
                mending.problems.push(Problem { location: None, ..refusal.clone() });
                cut_off.swap_remove(&asked.id);
                continue;
            }
            let edits = plan.edits.get(&position).into_iter().flatten();
            let is_for_a_cut_off = |path: &Path| {
                let is_its_own = |consumer: &Consumer| {
                    consumer.path == *path
                        || (consumer.peer_list() == Some(path.parent()) && live.get(path).is_null())
                };
                let was_applied = |consumer: &Consumer| asked.get(&consumer.path) == live.get(&consumer.path);
                consumers.iter().any(|consumer| is_its_own(consumer) && was_applied(consumer))
            };
            let fields: Vec<_> = edits
                .filter(|edit| is_for_a_cut_off(&edit.path))
                .map(|edit| (edit.path.clone(), edit.value.value()))
                .collect();
            if !fields.is_empty() {
                mending.mends.push(Mend { object: (*live).clone(), fields });
                cut_off.swap_remove(&asked.id);
            }
        }
    }
    Ok(mending)
}

/// Those of its selectors that no pod matches. Any other is never moved.
fn without_pods<'o>(object: &'o Object, index: &PodIndex) -> Vec<Consumer<'o>> {
    let mut consumers = Consumer::readable_in(object);
    consumers.retain(|consumer| {
        let (selector, scope) = (consumer.template_terms(), consumer.scope(object.id.namespace.as_deref()));
        selector.requires_a_label() && !index.has_running_pods(&selector, &scope)
    });
    consumers
}

/// What Helm set out to apply, for each release whose latest revision failed.
fn failed_revisions(inventory: &Inventory, kinds: &Kinds) -> Vec<Vec<Object>> {
    let mut revisions: Vec<_> = inventory.helm_revisions.iter().collect();
    revisions.sort_by_key(|revision| revision.number);
    let latest: IndexMap<_, _> = revisions
        .into_iter()
        .map(|revision| ((&revision.secret.id.namespace, &revision.release), revision))
        .collect();
    let failed = latest.into_values().filter(|revision| revision.status == "failed");
    let objects = failed.filter_map(|revision| {
        let home = revision.secret.id.namespace.as_deref();
        let placed = |object: Object| Object {
            id: object.id.in_namespace(object.id.namespace.as_deref().or(home)),
            ..object
        };
        Some(revision.objects(kinds).ok()?.into_iter().map(placed).collect())
    });
    objects.collect()
}

/// Where nothing has recorded the upgrade: the object, and its workloads with the labels that it asks for.
fn attempt_behind(
    object: &Object,
    consumers: &[Consumer],
    workloads: &[Workload],
    index: &PodIndex,
) -> Option<Vec<Object>> {
    // A peer is often written for pods that are yet to come.
    let consumer = consumers.iter().find(|consumer| !matches!(consumer.role, Role::Peer | Role::Grant))?;
    let (asked, scope) = (consumer.template_terms(), consumer.scope(object.id.namespace.as_deref()));
    if object.is_an_operators()
        || asked.keys().any(|key| crate::model::SetAtRunTime::by_name(key).is_likely())
    {
        return None;
    }
    // It asks for a workload's selector and more.
    let mut sets = &index.select(&asked, &scope, Phase::Repaired)
        | &with_open_keys(&asked, &scope, Phase::Repaired, index).0;
    sets.retain(|set| index[*set].owners.iter().any(|own| asked.is_within(own)));
    let mut meant: Vec<_> = sets.iter().map(|set| &workloads[set.0]).collect();
    // A label was renamed, and all that still ties the two together is their name.
    if meant.is_empty() {
        let is_namesake = |id: &Id| id.name == object.id.name && id.namespace == object.id.namespace;
        meant.extend(workloads.iter().filter(|workload| is_namesake(workload.id)));
    }
    meant.retain(|workload| workload.running.is_some_and(|entry| entry.pods.is_some()));
    let with_asked_labels = |workload: &&Workload| {
        let Record { pod_labels, selector, .. } = workload.rendered.clone();
        let overlaid =
            |labels: Labels| labels.into_iter().chain(asked.match_labels.clone()).collect::<Labels>();
        let mut body = workload.object.body();
        workload.object.pod_labels_path()?.set(&mut body, json!(overlaid(pod_labels?)));
        workload
            .object
            .selector_path()?
            .set(&mut body, json!(Selector::from(overlaid(selector?.match_labels))));
        Some(workload.object.with_body(&body))
    };
    let asked_workloads: Vec<_> = meant.iter().filter_map(with_asked_labels).collect();
    (!asked_workloads.is_empty()).then(|| [asked_workloads, vec![object.clone()]].concat())
}
