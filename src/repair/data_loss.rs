//! Finds the PersistentVolumeClaims (PVCs) and Namespaces that an upgrade deletes, and the data that it leaves behind.
//!
//! Say a chart renames its selector's label, and its PersistentVolumeClaim from `shop-data` to `store-data`.
//! Plain Helm fails on the selector, and never gets as far as deleting `shop-data`. With the selector pinned the
//! upgrade finishes, and the data is gone. Argo CD and Flux prune in the same order.

use indexmap::IndexSet;
use serde_json::json;

use super::Workload;
use crate::baseline::{Baseline, DataHolder, Membership};
use crate::input::Render;
use crate::model::difference::with_pending_values_from;
use crate::model::{Id, Object};
use crate::problem::{Harm, Problem, Risk, Rule, listed};
use crate::yaml::Path;

const PVC_KIND: &str = "PersistentVolumeClaim";

/// Returns a problem for each PVC, Namespace or StatefulSet whose data the upgrade deletes or stops using.
///
/// `is_repaired` says that the upgrade gets past the API server only because this run repairs a selector.
pub fn find(render: &Render, baseline: &Baseline, workloads: &[Workload], is_repaired: bool) -> Vec<Problem> {
    let dropped = Dropped::find(render, baseline, workloads);
    let mut problems = Vec::new();
    let mut deleted_pvcs = IndexSet::new();
    for holder in &dropped.holders {
        let object = &holder.object;
        if !keeps_its_pvcs(object) {
            let risk = dropped.risk_of_deleting(holder, render, is_repaired);
            problems.extend(risk.map(|risk| deleted(holder).risking(risk)));
            if risk.is_some_and(|risk| risk.is_due_to_repair) {
                deleted_pvcs.insert(&object.id.name);
            }
        } else if dropped.has_a_new_stateful_set {
            problems.push(replaced(object, is_repaired));
        }
    }
    let pinned = workloads.iter().filter(|workload| workload.needs_repair);
    problems.extend(pinned.filter_map(|workload| stops_mounting_pvcs(workload, render, &deleted_pvcs)));
    problems
}

/// The objects with data that the baseline has and the render lacks, and the signs that the render has renamed them.
#[derive(Default)]
struct Dropped<'d> {
    /// The PVCs, Namespaces and StatefulSets that the render lacks, except those marked to stay in the cluster.
    holders: Vec<&'d DataHolder>,
    /// The render has a PVC with a name that the baseline lacks.
    has_a_new_pvc: bool,
    /// The render has a StatefulSet with volume claim templates that the baseline lacks.
    has_a_new_stateful_set: bool,
    /// The names of the PVCs that the render's pod templates mount.
    mounted_claims: IndexSet<String>,
}

impl<'d> Dropped<'d> {
    fn find(render: &Render, baseline: &'d Baseline, workloads: &[Workload]) -> Self {
        if baseline.data_holders.is_empty() {
            return Self::default();
        }
        let claims = render.other_objects(&|kind| kind == PVC_KIND, &|_| true);
        let rendered: IndexSet<_> = render
            .objects
            .iter()
            .chain(&claims)
            .filter(|object| [PVC_KIND, "Namespace", "StatefulSet"].contains(&object.id.kind.as_str()))
            .map(|object| object.id.in_namespace(baseline.namespace_of(object)))
            .collect();
        // If the baseline or the render gives an object no namespace, the two are matched by kind and name alone.
        let names: IndexSet<_> = rendered.iter().map(|id| id.in_namespace(None)).collect();
        let is_rendered = |id: &Id| match id.namespace {
            Some(_) => rendered.contains(id) || rendered.contains(&id.in_namespace(None)),
            None => names.contains(id),
        };
        let known: IndexSet<_> = baseline.data_holders.iter().map(|holder| &holder.object.id.name).collect();
        let is_dropped =
            |holder: &&DataHolder| !is_rendered(&holder.object.id) && !render.host.keeps(&holder.object);
        Self {
            holders: baseline.data_holders.iter().filter(is_dropped).collect(),
            has_a_new_pvc: claims.iter().any(|claim| !known.contains(&claim.id.name)),
            has_a_new_stateful_set: workloads
                .iter()
                .any(|workload| workload.running.is_none() && DataHolder::holds_data(workload.object)),
            mounted_claims: workloads
                .iter()
                .filter_map(|workload| workload.object.mounted_claims())
                .flatten()
                .collect(),
        }
    }

    /// Rates the risk that the upgrade deletes `holder`.
    ///
    /// Returns `None` if the object probably belongs to another application that shares the lock file, and this run
    /// repairs no selector.
    fn risk_of_deleting(&self, holder: &DataHolder, render: &Render, is_repaired: bool) -> Option<Risk> {
        let likely = Risk::likely(Harm::DataDeleted);
        let seems_renamed = self.has_a_new_pvc || self.mounted_claims.contains(&holder.object.id.name);
        match holder.membership {
            // A preview renders the chart without Helm's `lookup` function. The chart may use `lookup` to decide
            // whether to include the PVC, so the real upgrade may still have it.
            _ if render.host.is_preview => Some(likely),
            Membership::RunningRelease => Some(Risk::certain(Harm::DataDeleted).due_to_repair(is_repaired)),
            Membership::Lock { may_be_shared: true } if !seems_renamed => is_repaired.then_some(likely),
            _ => Some(likely.due_to_repair(is_repaired)),
        }
    }
}

/// Whether the object is a StatefulSet whose PVCs stay when it is deleted. They do, unless its
/// `persistentVolumeClaimRetentionPolicy` has `whenDeleted: Delete`.
fn keeps_its_pvcs(object: &Object) -> bool {
    object.id.kind == "StatefulSet"
        && object.text("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") != Some("Delete")
}

/// Builds the problem for a PVC, Namespace or StatefulSet that the upgrade will delete, with advice on how to keep
/// it.
fn deleted(DataHolder { object, membership }: &DataHolder) -> Problem {
    let (rule, with) = match object.id.kind.as_str() {
        "Namespace" => (Rule::NamespaceDeleted, "everything in it"),
        "StatefulSet" => (Rule::ClaimDeleted, "its PersistentVolumeClaims and their data"),
        _ => (Rule::ClaimDeleted, "perhaps its volume"),
    };
    let what = if *membership == Membership::RunningRelease {
        format!("the new release does not have this object, so Helm will delete it, and {with}")
    } else {
        format!(
            "the render no longer has this object, so Helm (or Argo CD or Flux with pruning) will delete it, and {with}"
        )
    };
    let problem = Problem::about(rule, object, &Path::dotted("metadata.name"), what);
    if object.is_from_a_cluster() && object.helm_release().is_some() {
        return problem
            .note("to keep it", command_to_keep(object))
            .with_help("set the chart's values so that the object keeps this name, or run that command so that Helm does not delete it");
    }
    problem.with_help(match membership {
        Membership::Lock { .. } => "keep the object in the manifests under this name; if it has been deleted already, take it out of the lock file",
        _ => "keep the object in the manifests under this name, or first protect it from deletion with an annotation such as `helm.sh/resource-policy: keep`",
    })
}

/// Returns the `kubectl annotate` command that stops Helm from deleting the object.
fn command_to_keep(object: &Object) -> String {
    let (kind, citation) = (object.id.kind.to_ascii_lowercase(), object.origin.citation());
    let mut words = vec!["kubectl", "annotate", &kind, &object.id.name, "helm.sh/resource-policy=keep"];
    words.extend(object.id.namespace.iter().flat_map(|namespace| ["--namespace", namespace]));
    words.extend(citation.kubectl_options().iter().map(String::as_str));
    shlex::try_join(words).unwrap_or_default()
}

/// Builds the problem for a StatefulSet that seems to have been renamed. The names of its PVCs contain the
/// StatefulSet's name, so the new StatefulSet gets new, empty volumes.
fn replaced(stateful_set: &Object, is_repaired: bool) -> Problem {
    let what = "the render has a StatefulSet of another name in its place, which starts with empty volumes";
    Problem::about(Rule::ClaimsLeftBehind, stateful_set, &Path::dotted("metadata.name"), what)
        .risking(Risk::certain(Harm::DataLeftBehind).due_to_repair(is_repaired))
        .with_help(
            "keep the StatefulSet's name, or copy the data; the old PersistentVolumeClaims stay until they are deleted",
        )
}

/// Returns a problem if a repaired workload stops mounting a PVC, and either mounts another PVC in its place or may
/// have the old PVC pruned. `deleted` names the PVCs whose deletion is an error already, which are not reported
/// twice.
fn stops_mounting_pvcs(workload: &Workload, render: &Render, deleted: &IndexSet<&String>) -> Option<Problem> {
    let (object, entry) = (workload.object, workload.running?);
    let (running, mut rendered) = (entry.mounted_claims.as_ref()?, object.mounted_claims()?);
    let mut dropped = Vec::new();
    for old in running {
        // kustomize adds `namePrefix` to references only after its functions have run. As a function, selector-guard
        // may therefore see `data` where the cluster will get `prod-data`.
        let is_same_pvc = |new: &String| with_pending_values_from(&json!(old), &json!(new), object) == *old;
        let count = rendered.len();
        rendered.retain(|new| !is_same_pvc(new));
        if rendered.len() == count && !deleted.contains(old) && !dropped.contains(&old) {
            dropped.push(old);
        }
    }
    if dropped.is_empty() {
        return None;
    }
    let (rule, what) = if !rendered.is_empty() {
        let what =
            format!("its pods would mount {PVC_KIND} {} in place of {}", listed(rendered), listed(dropped));
        (Rule::ClaimsLeftBehind, what)
    } else if let (Some(owner), false) = (&entry.owner, render.host.shows_the_whole_render()) {
        let what = format!(
            "it stops mounting {PVC_KIND} {}, which the {owner} may be about to delete",
            listed(dropped)
        );
        (Rule::ClaimDeleted, what)
    } else {
        return None;
    };
    let problem = Problem::about(rule, object, &object.template_path()?.join("spec.volumes"), what);
    Some(
        problem
            .risking(rule.usual_risk().due_to_repair(true))
            .with_help("go on mounting the PersistentVolumeClaim that has the data, or copy the data first"),
    )
}
