//! Works out the selectors that give cut-off Services, PodDisruptionBudgets and policies their running pods back.
//!
//! A Service with no pods may be an idle canary, and a policy with none may be waiting for a label. So nothing is
//! mended without evidence: the manifests of an upgrade that failed. Those get the ordinary repair against the
//! cluster, and only the edits to selectors that were applied, and have no pods, are kept.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{HelmRevision, Inventory};
use crate::baseline::{Baseline, Rank, Snapshot};
use crate::input::Render;
use crate::model::{Consumer, Host, Id, Kinds, Object};
use crate::problem::{Harm, Problem, Result, Risk, Rule};
use crate::repair::{Edit, Purpose, Strippable, Workload, index_of, plan};
use crate::selection::{Phase, PodIndex};
use crate::yaml::Path;

/// The upgrades that have failed. Each object has its namespace.
#[derive(Default)]
pub struct Evidence {
    pub attempted: Vec<Object>,
    /// What was applied before, where that is known.
    pub earlier: Vec<Object>,
}

/// One object of the cluster, and the fields to set in it.
pub struct Mend {
    pub object: Object,
    pub fields: Vec<(Path, Value)>,
}

#[derive(Default)]
pub struct Mends {
    pub mends: IndexMap<Id, Mend>,
    /// About what the failure has cut off and no mend gives its pods back.
    pub problems: Vec<Problem>,
}

impl Evidence {
    /// From each Helm release whose latest revision has failed.
    pub fn of_helm(inventory: &Inventory, kinds: &Kinds) -> Self {
        let mut releases = IndexMap::<_, Vec<&HelmRevision>>::new();
        for revision in &inventory.helm_revisions {
            releases.entry((&revision.secret.id.namespace, &revision.release)).or_default().push(revision);
        }
        let placed = |revision: &&HelmRevision| {
            let objects = revision.objects(kinds).unwrap_or_default();
            in_namespace(objects, revision.secret.id.namespace.as_deref())
        };
        let mut evidence = Self::default();
        for mut revisions in releases.into_values() {
            revisions.sort_by_key(|revision| revision.number);
            if let Some(failed) = revisions.last().filter(|latest| latest.status == "failed") {
                evidence.attempted.extend(placed(failed));
                let deployed = revisions.iter().rfind(|revision| revision.status == "deployed");
                evidence.earlier.extend(deployed.map(placed).unwrap_or_default());
            }
        }
        evidence
    }

    /// From the manifests that failed. `namespace` is that of objects that name none.
    pub fn of_manifests(objects: Vec<Object>, namespace: &str) -> Self {
        Self { attempted: in_namespace(objects, Some(namespace)), earlier: Vec::new() }
    }
}

fn in_namespace(mut objects: Vec<Object>, namespace: Option<&str>) -> Vec<Object> {
    for object in
        objects.iter_mut().filter(|object| object.id.namespace.is_none() && !object.kind.is_cluster_wide)
    {
        object.id.namespace = namespace.map(String::from);
    }
    objects
}

pub fn plan_mends(inventory: &Inventory, evidence: &Evidence, kinds: &Kinds) -> Result<Mends> {
    let mut found = Mends::default();
    if evidence.attempted.is_empty() {
        return Ok(found);
    }
    let [live, earlier, attempted] = [&inventory.objects, &evidence.earlier, &evidence.attempted]
        .map(|objects| objects.iter().map(|object| (&object.id, object)).collect::<IndexMap<_, _>>());
    // Where the failed attempt has overwritten an object's selectors, the ones before it are the running ones.
    let as_running = |object: &Object| match (earlier.get(&object.id), attempted.get(&object.id)) {
        (Some(before), Some(asked))
            if object.kind.template.is_none() && has_the_selectors_of(object, asked) =>
        {
            (*before).clone()
        }
        _ => object.clone(),
    };
    let running: Vec<_> = inventory.objects.iter().map(as_running).collect();
    let snapshot = Snapshot::of_objects("the cluster", Rank::Cluster, &running, kinds);
    let render = Render::of_objects(
        attempted.values().map(|object| (*object).clone()).collect(),
        kinds,
        Host::default(),
    );
    let baseline = Baseline::merge(&render.objects, vec![snapshot], None, false)?;
    let plan = plan(&render, &baseline, &Strippable::default(), Purpose::Repair);
    let workloads = Workload::all_in(&render.objects, &baseline);
    let index = index_of(&workloads, &baseline);
    let mut refusals = IndexMap::new();
    for problem in plan.problems.iter().filter(|problem| problem.is_blocking()) {
        refusals.entry(problem.object_id()).or_insert(problem);
    }
    let pinned_out = labels_that_pins_take_out(&workloads);

    for (position, asked) in render.objects.iter().enumerate() {
        let Some(live) =
            live.get(&asked.id).filter(|live| live.kind.template.is_none() && !live.is_ignored())
        else {
            continue;
        };
        let refusal = refusals.get(&Some(&asked.id));
        let edits = plan.edits.get(&position).filter(|_| refusal.is_none()).map_or(&[][..], Vec::as_slice);
        let mut fields = IndexMap::new();
        for consumer in Consumer::readable_in(live) {
            if !was_applied(&consumer, asked) || has_pods(&consumer, &index) {
                continue;
            }
            let is_for_it = |edit: &&Edit| {
                let is_an_added_peer =
                    consumer.peer_list() == Some(edit.path.parent()) && live.get(&edit.path).is_null();
                edit.path == consumer.path || is_an_added_peer
            };
            let mut own: Vec<_> =
                edits.iter().filter(is_for_it).map(|edit| (edit.path.clone(), edit.value.value())).collect();
            if own.is_empty() && is_meant_for_running_pods(&consumer, &index, &pinned_out) {
                // No pin explains it, as when the workload was refused for an invalid value.
                own.extend(earlier.get(&asked.id).and_then(|before| as_it_was(&consumer, before, &index)));
                found.problems.extend(own.is_empty().then(|| still_cut_off(&consumer, refusal.copied())));
            }
            fields.extend(own);
        }
        if !fields.is_empty() {
            found.mends.insert(
                asked.id.clone(),
                Mend { object: (*live).clone(), fields: fields.into_iter().collect() },
            );
        }
    }
    Ok(found)
}

fn has_the_selectors_of(live: &Object, asked: &Object) -> bool {
    Consumer::readable_in(live).iter().all(|consumer| was_applied(consumer, asked))
}

/// The API server or another applier may have changed it since, and then it is not the failed upgrade's doing.
fn was_applied(live: &Consumer, asked: &Object) -> bool {
    live.object.get(&live.path) == asked.get(&live.path)
}

/// An empty selector has every pod, so no change of labels can cut it off.
fn has_pods(consumer: &Consumer, index: &PodIndex) -> bool {
    let (selector, scope) =
        (consumer.template_terms(), consumer.scope(consumer.object.id.namespace.as_deref()));
    !selector.requires_a_label() || index.has_running_pods(&selector, &scope)
}

/// The labels that the attempt adds to a running workload's selector.
fn labels_that_pins_take_out<'w>(workloads: &'w [Workload]) -> IndexSet<&'w str> {
    let added = |workload: &'w Workload| {
        let running = workload.running?.selector()?;
        Some(workload.rendered.selector.as_ref()?.keys().filter(|key| !running.has_key(key)))
    };
    workloads.iter().filter_map(added).flatten().collect()
}

/// It selects the new pods of a workload that has running ones. Or only a common label keeps it from some pods.
fn is_meant_for_running_pods(consumer: &Consumer, index: &PodIndex, pinned_out: &IndexSet<&str>) -> bool {
    let (selector, scope) =
        (consumer.template_terms(), consumer.scope(consumer.object.id.namespace.as_deref()));
    let without_common_labels = selector.filtered(|key| !pinned_out.contains(key));
    index
        .select(&selector, &scope, Phase::Rendered)
        .iter()
        .any(|set| index[*set].pods.is_some() && !index[*set].is_incidental)
        || (without_common_labels.requires_a_label()
            && index.has_running_pods(&without_common_labels, &scope))
}

/// Its value before the failed upgrade, if that has pods. An item of a list may have changed its place.
fn as_it_was(consumer: &Consumer, before: &Object, index: &PodIndex) -> Option<(Path, Value)> {
    let earlier = Consumer::readable_in(before).into_iter().find(|earlier| earlier.path == consumer.path)?;
    let is_usable = consumer.path.list_item().is_none()
        && earlier.written.requires_a_label()
        && has_pods(&earlier, index);
    is_usable.then(|| (consumer.path.clone(), before.get(&consumer.path)))
}

fn still_cut_off(consumer: &Consumer, refusal: Option<&Problem>) -> Problem {
    let what = format!(
        "the failed upgrade has left `{}` with no pods, and no selector for them is known to be safe",
        consumer.path
    );
    let mut problem = Problem::about(Rule::HalfApplied, consumer.object, &consumer.path, what)
        .note("selector", &consumer.written);
    problem.notes.extend(refusal.map(|refusal| ("because", refusal.message.clone())));
    problem
        .risking(Risk::certain(Harm::SelectorBroken))
        .with_help("apply the manifests from before the upgrade again, or roll the release back")
}

/// Tells the user to run `mend` where that will work, and nowhere else.
pub(super) fn advise(problems: &mut [Problem], inventory: &Inventory, kinds: &Kinds) -> Result<()> {
    let is_about_lost_pods =
        |problem: &Problem| matches!(problem.rule, Rule::HalfApplied | Rule::ConsumerSelectsNothing);
    if !problems.iter().any(is_about_lost_pods) {
        return Ok(());
    }
    let Mends { mends, .. } = plan_mends(inventory, &Evidence::of_helm(inventory, kinds), kinds)?;
    for problem in problems.iter_mut().filter(|problem| is_about_lost_pods(problem)) {
        let Some(Mend { object, .. }) = problem.object_id().and_then(|id| mends.get(id)) else { continue };
        let citation = object.origin.citation();
        let mut words = vec!["selector-guard", "mend"];
        words.extend(object.id.namespace.iter().flat_map(|namespace| ["--namespace", namespace]));
        words.extend(citation.cluster_options());
        problem.help = Some(
            format!("run `{}` to reconnect it to its pods", shlex::try_join(words).unwrap_or_default())
                .into(),
        );
    }
    Ok(())
}
