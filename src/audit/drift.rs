//! Workloads that are not what their Helm release or their last `kubectl apply` says.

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

struct Difference {
    path: Path,
    /// The API server will refuse to set it back.
    is_immutable: bool,
}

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
            // It is being removed.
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

/// A Job comes and goes, and an operator changes its workloads as it likes. One that the webhook has
/// pinned differs on purpose, and has a problem of its own.
fn is_compared(object: &Object) -> bool {
    object.kind.template.is_some()
        && !(object.kind.is_job() || object.kind.is("", "Pod"))
        && !(object.is_ignored() || object.is_hook() || object.is_an_operators())
        && PinMark::of(object).is_none()
}

/// The revision's workloads, each in the namespace where Helm puts it.
fn read(revision: &HelmRevision, kinds: &Kinds) -> Result<Vec<Object>, Box<Problem>> {
    // The parser's message could quote the manifest, which is a Secret's data.
    let objects = revision.objects(kinds).map_err(|_| {
        about_release(
            Rule::NotCompared,
            revision,
            "its manifest cannot be read, so nothing is compared with it",
        )
    })?;
    let placed = |object: Object| {
        let namespace = object.id.namespace.as_deref().or(revision.secret.id.namespace.as_deref());
        Object { id: object.id.in_namespace(namespace), ..object }
    };
    Ok(objects.into_iter().filter(is_compared).map(placed).collect())
}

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
            problems
                .push(Problem { location: None, ..problem }.with_help("the next upgrade creates it again"));
        }
    }
    problems
}

/// Helm applies object by object, and goes on after one is refused. So the rest of a failed revision is live.
fn against_failed(revision: &HelmRevision, stored: &[Object], live: &IndexMap<&Id, &Object>) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (applied, object) in stored.iter().filter_map(|applied| Some((applied, *live.get(&applied.id)?))) {
        let Some(Difference { path, .. }) = difference(applied, object).filter(|found| found.is_immutable)
        else {
            continue;
        };
        let what = format!(
            "revision {} of its Helm release failed, and was refused this workload's `{path}`",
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
            "this revision failed on a field that cannot change, so it is applied in part",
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

/// Only whoever started it knows whether that Helm is still running.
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
        .with_help("if the Helm that started it is no longer running, run that command")
}

fn about_release(rule: Rule, revision: &HelmRevision, what: &str) -> Problem {
    Problem::about(rule, &revision.secret, &Path::dotted("metadata.name"), what)
}

/// Once Helm or a server-side apply has taken an object over, kubectl's annotation stays behind unchanged.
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

/// Replicas are left out, since autoscalers and people change them by design.
fn difference(applied: &Object, live: &Object) -> Option<Difference> {
    let (wanted, running) = (Record::of(applied)?, Record::of(live)?);
    // Admission may have added to what was applied, such as a default StorageClass. That is no drift.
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
        return problem.with_help("applying the same manifests again would be refused; change them to what is running, or apply them through the filter");
    }
    // A problem repeats the value that it points at, and that of an environment variable may be a secret.
    Problem::about(Rule::WorkloadDrifted, object, &Path::dotted("metadata.name"), what)
        .with_help("the next apply sets it back and replaces the pods; to keep it, put it in the manifests")
}

fn with_selectors(problem: Problem, applied: &Object, live: &Object) -> Problem {
    match [applied, live].map(|object| Record::of(object).and_then(|record| record.selector)) {
        [Some(applied), Some(running)] if applied != running => {
            problem.note("applied", applied).note("running", running)
        }
        _ => problem,
    }
}
