//! Data that an upgrade deletes, or leaves behind.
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

const CLAIM: &str = "PersistentVolumeClaim";

/// `is_repaired` says that the upgrade gets past the API server only because this run repairs a selector.
pub fn find(render: &Render, baseline: &Baseline, workloads: &[Workload], is_repaired: bool) -> Vec<Problem> {
    let dropped = Dropped::find(render, baseline, workloads);
    let mut problems = Vec::new();
    let mut deleted_claims = IndexSet::new();
    for holder in &dropped.holders {
        let object = &holder.object;
        if !keeps_its_claims(object) {
            let risk = dropped.risk_of_deleting(holder, render, is_repaired);
            problems.extend(risk.map(|risk| deleted(holder).risking(risk)));
            if risk.is_some_and(|risk| risk.is_due_to_repair) {
                deleted_claims.insert(&object.id.name);
            }
        } else if dropped.has_a_new_stateful_set {
            problems.push(replaced(object, is_repaired));
        }
    }
    let pinned = workloads.iter().filter(|workload| workload.needs_repair);
    problems.extend(pinned.filter_map(|workload| moved_off_its_claims(workload, render, &deleted_claims)));
    problems
}

/// What the baseline has and the render lacks, and what the render has in its place.
#[derive(Default)]
struct Dropped<'d> {
    holders: Vec<&'d DataHolder>,
    has_a_new_claim: bool,
    has_a_new_stateful_set: bool,
    mounted_claims: IndexSet<String>,
}

impl<'d> Dropped<'d> {
    fn find(render: &Render, baseline: &'d Baseline, workloads: &[Workload]) -> Self {
        if baseline.data_holders.is_empty() {
            return Self::default();
        }
        let claims = render.other_objects(&|kind| kind == CLAIM, &|_| true);
        let rendered: IndexSet<_> = render
            .objects
            .iter()
            .chain(&claims)
            .filter(|object| [CLAIM, "Namespace", "StatefulSet"].contains(&object.id.kind.as_str()))
            .map(|object| object.id.in_namespace(baseline.namespace_of(object)))
            .collect();
        // Where either side names no namespace, the name decides.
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
            has_a_new_claim: claims.iter().any(|claim| !known.contains(&claim.id.name)),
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

    /// `None` for one that is more likely another application's, in a run that changes nothing about the upgrade.
    fn risk_of_deleting(&self, holder: &DataHolder, render: &Render, is_repaired: bool) -> Option<Risk> {
        let likely = Risk::likely(Harm::DataDeleted);
        let seems_renamed = self.has_a_new_claim || self.mounted_claims.contains(&holder.object.id.name);
        match holder.membership {
            // A preview renders without `lookup`, which may be what decides whether the chart has the PVC.
            _ if render.host.is_preview => Some(likely),
            Membership::RunningRelease => Some(Risk::certain(Harm::DataDeleted).due_to_repair(is_repaired)),
            Membership::Lock { may_be_shared: true } if !seems_renamed => is_repaired.then_some(likely),
            _ => Some(likely.due_to_repair(is_repaired)),
        }
    }
}

/// The PVCs of a StatefulSet outlive it, unless its retention policy says otherwise.
fn keeps_its_claims(object: &Object) -> bool {
    object.id.kind == "StatefulSet"
        && object.text("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") != Some("Delete")
}

fn deleted(DataHolder { object, membership }: &DataHolder) -> Problem {
    let (rule, with) = match object.id.kind.as_str() {
        "Namespace" => (Rule::NamespaceDeleted, "everything in it"),
        "StatefulSet" => (Rule::ClaimDeleted, "its PersistentVolumeClaims and their data"),
        _ => (Rule::ClaimDeleted, "perhaps its volume"),
    };
    let what = if *membership == Membership::RunningRelease {
        format!("the new release does not have it, so Helm will delete it, and {with}")
    } else {
        format!(
            "the render no longer has it, so Helm, or Argo CD or Flux with pruning, will delete it, and {with}"
        )
    };
    let problem = Problem::about(rule, object, &Path::dotted("metadata.name"), what);
    if object.is_from_a_cluster() && object.helm_release().is_some() {
        return problem
            .note("to keep it", command_to_keep(object))
            .with_help("set the chart's values so that it keeps this name, or have Helm leave it alone with that command");
    }
    problem.with_help(match membership {
        Membership::Lock { .. } => "keep it in the manifests under this name; if it is gone already, take it out of the lock",
        _ => "keep it in the manifests under this name, or first mark it to stay, as `helm.sh/resource-policy: keep` does",
    })
}

fn command_to_keep(object: &Object) -> String {
    let (kind, citation) = (object.id.kind.to_ascii_lowercase(), object.origin.citation());
    let mut words = vec!["kubectl", "annotate", &kind, &object.id.name, "helm.sh/resource-policy=keep"];
    words.extend(object.id.namespace.iter().flat_map(|namespace| ["--namespace", namespace]));
    words.extend(citation.kubectl_options().iter().map(String::as_str));
    shlex::try_join(words).unwrap_or_default()
}

fn replaced(stateful_set: &Object, is_repaired: bool) -> Problem {
    let what = "the render has a StatefulSet of another name in its place, which starts with empty volumes";
    Problem::about(Rule::ClaimsLeftBehind, stateful_set, &Path::dotted("metadata.name"), what)
        .risking(Risk::certain(Harm::DataLeftBehind).due_to_repair(is_repaired))
        .with_help(
            "keep its name, or copy the data; the old PersistentVolumeClaims stay until they are deleted",
        )
}

/// For a pinned workload that stops mounting a PVC. `deleted` has those whose deletion is an error already.
fn moved_off_its_claims(
    workload: &Workload,
    render: &Render,
    deleted: &IndexSet<&String>,
) -> Option<Problem> {
    let (object, entry) = (workload.object, workload.running?);
    let (running, mut rendered) = (entry.mounted_claims.as_ref()?, object.mounted_claims()?);
    let mut dropped = Vec::new();
    for old in running {
        // kustomize has yet to give a function's references their name prefix.
        let is_it = |new: &String| with_pending_values_from(&json!(old), &json!(new), object) == *old;
        let count = rendered.len();
        rendered.retain(|new| !is_it(new));
        if rendered.len() == count && !deleted.contains(old) && !dropped.contains(&old) {
            dropped.push(old);
        }
    }
    if dropped.is_empty() {
        return None;
    }
    let (rule, what) = if !rendered.is_empty() {
        let what =
            format!("its pods would mount {CLAIM} {} in place of {}", listed(rendered), listed(dropped));
        (Rule::ClaimsLeftBehind, what)
    } else if let (Some(owner), false) = (&entry.owner, render.host.shows_the_whole_render()) {
        let what = format!(
            "it stops mounting {CLAIM} {}, which the {owner} may be about to delete",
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
