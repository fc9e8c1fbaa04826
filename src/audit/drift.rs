//! Finds workloads that differ from their Helm release or from their last `kubectl apply`, and Helm releases whose
//! last upgrade failed or is stuck.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::HelmRevision;
use super::{Coverage, Inventory};
use crate::immutable::{WorkloadChange, workload_changes};
use crate::model::Applied;
use crate::model::difference::first_replaced;
use crate::model::{Id, Kinds, Object, PinMark, Record, Selector};
use crate::problem::{Problem, Rule};
use crate::repair::hazards::Survey;
use crate::yaml::Path;

/// The first field in which a live workload differs from what was applied.
struct Difference {
    path: Path,
    /// The field is immutable, so the API server will refuse to set it back to the applied value.
    is_immutable: bool,
}

/// Compares each live workload with the latest revision of its Helm release, or with its last `kubectl apply`.
pub fn find(survey: &Survey, inventory: &Inventory, kinds: &Kinds) -> Vec<Problem> {
    let compared = survey.workloads.iter().filter(|workload| is_compared(workload.object));
    let live: IndexMap<&Id, &Object> = compared.map(|workload| (workload.id, workload.object)).collect();
    let present: IndexSet<&Id> = survey.baseline.ids.iter().collect();
    let mut releases = IndexMap::<_, Vec<&HelmRevision>>::new();
    for revision in &inventory.helm_revisions {
        releases.entry((&revision.secret.id.namespace, &revision.release)).or_default().push(revision);
    }
    let mut problems = Vec::new();
    for revisions in releases.values_mut() {
        revisions.sort_by_key(|revision| revision.number);
        let Some(latest) = revisions.last() else { continue };
        let found = match latest.status.as_str() {
            "deployed" => read(latest, kinds)
                .map(|stored| against_deployed(latest, &stored, &live, &present, &inventory.coverage)),
            "failed" => read(latest, kinds).map(|stored| against_failed(latest, &stored, &live)),
            status if status.starts_with("pending-") => Ok(vec![stuck(latest)]),
            // Any other status, such as `uninstalling`, leaves nothing to compare.
            _ => continue,
        };
        let found = found.unwrap_or_else(|unreadable| vec![*unreadable]);
        problems.extend(
            found
                .into_iter()
                .map(|problem| Problem { release: Some(latest.release.as_str().into()), ..problem }),
        );
    }
    problems.extend(live.values().filter_map(|object| against_last_apply(object)));
    problems
}

/// Whether the object is a workload that should match what was applied.
///
/// Jobs, Pods and hooks come and go, and an operator changes its workloads as it likes. A workload that is marked as
/// pinned differs on purpose, and `marked.rs` reports it.
fn is_compared(object: &Object) -> bool {
    object.kind.template.is_some()
        && !(object.kind.is_job() || object.kind.is("", "Pod"))
        && !(object.is_ignored() || object.is_hook() || object.is_an_operators())
        && PinMark::of(object).is_none()
}

/// Returns the revision's workloads, each in the namespace where Helm puts it.
fn read(revision: &HelmRevision, kinds: &Kinds) -> Result<Vec<Object>, Box<Problem>> {
    // The parser's error is dropped, because it could quote the manifest, which may contain secrets.
    let objects = revision.objects(kinds).map_err(|_| {
        about_release(
            Rule::NotCompared,
            revision,
            "the manifest of this Helm revision cannot be read, so its workloads are not compared with the running ones",
        )
    })?;
    let placed = |object: Object| {
        let namespace = object.id.namespace.as_deref().or(revision.secret.id.namespace.as_deref());
        Object { id: object.id.in_namespace(namespace), ..object }
    };
    Ok(objects.into_iter().filter(is_compared).map(placed).collect())
}

/// Returns a problem for each workload of a deployed revision that differs in the cluster, or is missing from it.
fn against_deployed(
    revision: &HelmRevision,
    stored: &[Object],
    live: &IndexMap<&Id, &Object>,
    present: &IndexSet<&Id>,
    coverage: &Coverage,
) -> Vec<Problem> {
    let source = format!("revision {} of its Helm release", revision.number);
    let mut problems = Vec::new();
    for applied in stored {
        let was_listed = match coverage {
            Coverage::Cluster => true,
            Coverage::Namespace(name) => applied.id.namespace.as_ref() == Some(name),
            Coverage::Files | Coverage::Nowhere => false,
        };
        if let Some(object) = live.get(&applied.id) {
            problems.extend(
                difference(applied, object).map(|difference| drifted(object, applied, &difference, &source)),
            );
        } else if was_listed && applied.id.group == "apps" && !present.contains(&applied.id) {
            let what = format!("it is in {source}, and not in the cluster");
            let problem =
                Problem::about(Rule::WorkloadDrifted, applied, &Path::dotted("metadata.name"), what);
            problems.push(
                Problem { location: None, ..problem }
                    .with_help("the next Helm upgrade creates this workload again"),
            );
        }
    }
    problems
}

/// Returns the problems of a release whose latest revision failed.
///
/// Helm applies one object at a time, and carries on after the API server refuses one. So a workload whose immutable
/// field differs from the failed revision was refused, while the rest of that revision is live.
fn against_failed(revision: &HelmRevision, stored: &[Object], live: &IndexMap<&Id, &Object>) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (applied, object) in stored.iter().filter_map(|applied| Some((applied, *live.get(&applied.id)?))) {
        let Some(Difference { path, .. }) = difference(applied, object).filter(|found| found.is_immutable)
        else {
            continue;
        };
        let what = format!(
            "revision {} of its Helm release failed, because the API server refused to change this workload's `{path}`",
            revision.number
        );
        let problem = Problem::about(Rule::HalfApplied, object, &path, what);
        let problem = problem.note("pods have", Selector::from(object.pod_labels().unwrap_or_default()));
        problems.push(
            with_selectors(problem, applied, object).with_help(
                "upgrade again with `selector-guard helm upgrade`, which keeps the running selector",
            ),
        );
    }
    if problems.is_empty() && revision.met_an_immutable_field {
        let problem = about_release(
            Rule::HalfApplied,
            revision,
            "this Helm revision failed on a field that cannot change, so only some of its objects were applied",
        );
        problems.push(problem.with_help("`helm history` has the error; `selector-guard helm upgrade` names the field before anything is applied"));
    } else if problems.is_empty() {
        let what = format!(
            "the last upgrade of the Helm release {}, revision {}, failed",
            revision.release, revision.number
        );
        problems.push(
            about_release(Rule::ReleaseFailed, revision, &what)
                .with_help("`helm history` has the error; upgrade again with `selector-guard helm upgrade`"),
        );
    }
    problems
}

/// Builds the problem for a release that is in a `pending-*` status. The help is conditional, because the cluster
/// does not show whether the Helm process is still running.
fn stuck(revision: &HelmRevision) -> Problem {
    let HelmRevision { release, number, status, secret, .. } = revision;
    let what = format!(
        "revision {number} of the Helm release {release} is {status}, so every upgrade fails with \"another operation is in progress\""
    );
    let mut words = if *number == 1 {
        vec!["helm", "uninstall", release]
    } else {
        vec!["selector-guard", "helm", "rollback", release]
    };
    words.extend(secret.id.namespace.iter().flat_map(|namespace| ["--namespace", namespace]));
    let citation = secret.origin.citation();
    words.extend(
        citation.cluster_options().map(|word| if word == "--context" { "--kube-context" } else { word }),
    );
    about_release(Rule::ReleaseStuck, revision, &what)
        .note("command", shlex::try_join(words).unwrap_or_default())
        .with_help("if the Helm process that started this revision is no longer running, run that command")
}

fn about_release(rule: Rule, revision: &HelmRevision, what: &str) -> Problem {
    Problem::about(rule, &revision.secret, &Path::dotted("metadata.name"), what)
}

/// Returns a problem if the workload differs from its `last-applied-configuration` annotation.
///
/// An object that Helm or a server-side apply has taken over is skipped, because the annotation is then out of date.
fn against_last_apply(object: &Object) -> Option<Problem> {
    let is_server_side =
        |manager: &Value| manager["operation"] == "Apply" && manager["subresource"].is_null();
    let managers = object.field("metadata.managedFields");
    if object.helm_release().is_some()
        || managers.as_array().is_some_and(|all| all.iter().any(is_server_side))
    {
        return None;
    }
    let applied = object.with_body(&Applied::by_kubectl(object)?);
    Some(drifted(object, &applied, &difference(&applied, object)?, "its last `kubectl apply`"))
}

/// Returns the first difference between the applied and the live workload, looking at the immutable fields and then
/// at the pod template. The replica count is not compared, since autoscalers and people change it by design.
fn difference(applied: &Object, live: &Object) -> Option<Difference> {
    let (wanted, running) = (Record::of(applied)?, Record::of(live)?);
    // Admission may have added to what was applied, such as a default StorageClass. Such an addition is not drift.
    let is_drift = |change: &WorkloadChange| match change {
        WorkloadChange::Selector => wanted.selector.is_some(),
        WorkloadChange::ClaimSpec { running, rendered, .. } => running
            .spec
            .as_ref()
            .zip(rendered.spec.as_ref())
            .is_some_and(|(live, applied)| first_replaced(applied, live).is_some()),
        WorkloadChange::ClaimMetadata { part, .. } => *part == "labels",
        WorkloadChange::Field { .. } | WorkloadChange::ClaimNames { .. } => true,
    };
    if let Some(change) = workload_changes(&running, &wanted, None).into_iter().find(is_drift) {
        return Some(Difference { path: change.path(live), is_immutable: true });
    }
    let running_labels = running.pod_labels?;
    let path = if wanted.pod_labels?.keys().all(|key| running_labels.contains_key(key)) {
        let template = live.template_path()?;
        let within = first_replaced(&applied.get(&template), &live.get(&template))?;
        Path([template.0, within.0].concat())
    } else {
        live.pod_labels_path()?
    };
    Some(Difference { path, is_immutable: false })
}

/// Builds the `workload-drifted` problem. `source` names what the workload was compared with, such as "its last
/// `kubectl apply`".
fn drifted(
    object: &Object,
    applied: &Object,
    Difference { path, is_immutable }: &Difference,
    source: &str,
) -> Problem {
    let what = format!("`{path}` differs from {source}");
    if *is_immutable {
        let problem =
            with_selectors(Problem::about(Rule::WorkloadDrifted, object, path, what), applied, object);
        return problem.with_help("applying the same manifests again would be refused; change them to what is running, or pipe them through `selector-guard --live`");
    }
    // Point at the name and not at the field that differs. A problem quotes the value that it points at, and the
    // value of an environment variable may be a secret.
    Problem::about(Rule::WorkloadDrifted, object, &Path::dotted("metadata.name"), what)
        .with_help("the next apply sets this field back and replaces the pods; to keep the running value, put it in the manifests")
}

/// Adds the applied and the running selector to the problem as notes, if they differ.
fn with_selectors(problem: Problem, applied: &Object, live: &Object) -> Problem {
    match [applied, live].map(|object| Record::of(object).and_then(|record| record.selector)) {
        [Some(applied), Some(running)] if applied != running => {
            problem.note("applied", applied).note("running", running)
        }
        _ => problem,
    }
}
