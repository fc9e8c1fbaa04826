//! Works out the edits for `selector-guard mend`, which reconnects Services, PodDisruptionBudgets and policies to
//! their running pods after a failed upgrade.
//!
//! A Service with no pods may be an idle canary, and a policy with none may be waiting for a label. So nothing is
//! changed without evidence, namely the manifests of an upgrade that failed. Those manifests get the ordinary
//! repair, with the cluster as the baseline. An edit is kept only if the failed upgrade applied that selector, and
//! the selector matches no pods.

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

/// The manifests of the upgrades that have failed. Each namespaced object has its namespace filled in.
#[derive(Default)]
pub struct Evidence {
    /// The objects that the failed upgrades tried to apply.
    pub attempted: Vec<Object>,
    /// The objects of the last successful revision, where that is known.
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
    /// A problem for each selector that the failed upgrade cut off from its pods, and that cannot be reconnected
    /// safely.
    pub problems: Vec<Problem>,
}

impl Evidence {
    /// Collects the evidence from each Helm release whose latest revision has failed.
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

    /// Takes the manifests that failed to apply as the evidence. `namespace` is used for objects that name none.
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

/// Returns the fields to set in the cluster so that the selectors which the failed upgrades cut off match their
/// running pods again.
pub fn plan_mends(inventory: &Inventory, evidence: &Evidence, kinds: &Kinds) -> Result<Mends> {
    let mut found = Mends::default();
    if evidence.attempted.is_empty() {
        return Ok(found);
    }
    let [live, earlier, attempted] = [&inventory.objects, &evidence.earlier, &evidence.attempted]
        .map(|objects| objects.iter().map(|object| (&object.id, object)).collect::<IndexMap<_, _>>());
    // The repair needs the selectors that the running pods were selected with. Where the failed upgrade has
    // overwritten an object's selectors, use the object from before that upgrade as the baseline.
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
    let pinned_out = keys_that_pins_take_out(&workloads);

    for (position, asked) in render.objects.iter().enumerate() {
        let Some(live) =
            live.get(&asked.id).filter(|live| live.kind.template.is_none() && !live.is_ignored())
        else {
            continue;
        };
        let refusal = refusals.get(&Some(&asked.id));
        let edits = if refusal.is_some() {
            &[][..]
        } else {
            plan.edits.get(&position).map_or(&[][..], Vec::as_slice)
        };
        let mut fields = IndexMap::new();
        for consumer in Consumer::readable_in(live) {
            if !was_applied(&consumer, asked) || has_pods(&consumer, &index) {
                continue;
            }
            let is_for_this_selector = |edit: &&Edit| {
                let is_an_added_peer =
                    consumer.peer_list() == Some(edit.path.parent()) && live.get(&edit.path).is_null();
                edit.path == consumer.path || is_an_added_peer
            };
            let mut own: Vec<_> = edits
                .iter()
                .filter(is_for_this_selector)
                .map(|edit| (edit.path.clone(), edit.value.value()))
                .collect();
            if own.is_empty() && is_meant_for_running_pods(&consumer, &index, &pinned_out) {
                // The repair has no edit for this selector, as when the workload was refused for an invalid value
                // and needs no pin. Fall back on the selector from before the upgrade.
                own.extend(
                    earlier
                        .get(&asked.id)
                        .and_then(|before| value_before_the_upgrade(&consumer, before, &index)),
                );
                if own.is_empty() {
                    found.problems.push(still_cut_off(&consumer, refusal.copied()));
                }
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

/// Whether every selector of the live object has the value that the failed upgrade asked for.
fn has_the_selectors_of(live: &Object, asked: &Object) -> bool {
    Consumer::readable_in(live).iter().all(|consumer| was_applied(consumer, asked))
}

/// Whether the live selector has the value that the failed upgrade asked for. If it does not, the upgrade never
/// applied it or something has changed it since, and it is left alone.
fn was_applied(live: &Consumer, asked: &Object) -> bool {
    live.object.get(&live.path) == asked.get(&live.path)
}

/// Whether the selector matches a running pod. A selector that requires no label always counts, since dropping or
/// renaming a label cannot cut it off.
fn has_pods(consumer: &Consumer, index: &PodIndex) -> bool {
    let (selector, scope) =
        (consumer.template_terms(), consumer.scope(consumer.object.id.namespace.as_deref()));
    !selector.requires_a_label() || index.has_running_pods(&selector, &scope)
}

/// Returns the keys that the failed upgrade tried to add to a running workload's selector.
fn keys_that_pins_take_out<'w>(workloads: &'w [Workload]) -> IndexSet<&'w str> {
    let added = |workload: &'w Workload| {
        let running = workload.running?.selector()?;
        Some(workload.rendered.selector.as_ref()?.keys().filter(|key| !running.has_key(key)))
    };
    workloads.iter().filter_map(added).flatten().collect()
}

/// Whether a selector with no pods was evidently meant for pods that are running. Either it matches the attempted
/// template of a workload that has running pods, or it would match running pods without the keys in `pinned_out`,
/// such as an injected `team`.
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

/// Returns the selector's path and its value before the failed upgrade, if that value matches running pods. A
/// selector inside a list is never restored this way, because the list's items may have been reordered.
fn value_before_the_upgrade(consumer: &Consumer, before: &Object, index: &PodIndex) -> Option<(Path, Value)> {
    let earlier = Consumer::readable_in(before).into_iter().find(|earlier| earlier.path == consumer.path)?;
    let is_usable = consumer.path.list_item().is_none()
        && earlier.written.requires_a_label()
        && has_pods(&earlier, index);
    is_usable.then(|| (consumer.path.clone(), before.get(&consumer.path)))
}

/// Builds the problem for a selector that cannot be reconnected. `refusal` is the error that stopped its repair, if
/// any.
fn still_cut_off(consumer: &Consumer, refusal: Option<&Problem>) -> Problem {
    let what = format!(
        "the failed upgrade has left `{}` with no pods, and no selector that would reconnect it is known to be safe",
        consumer.path
    );
    let mut problem = Problem::about(Rule::HalfApplied, consumer.object, &consumer.path, what)
        .note("selector", &consumer.written);
    problem.notes.extend(refusal.map(|refusal| ("because", refusal.message.clone())));
    problem
        .risking(Risk::certain(Harm::SelectorBroken))
        .with_help("apply the manifests from before the upgrade again, or roll the release back")
}

/// Replaces the help of a problem about lost pods with a `selector-guard mend` command, but only where that command
/// would reconnect the object.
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
