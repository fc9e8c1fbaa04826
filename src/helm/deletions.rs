//! The data that goes when Helm deletes what the running release has and the new one lacks.

use indexmap::IndexSet;

use crate::model::{Id, Object};
use crate::problem::{Problem, Rule};
use crate::yaml::Path;

const KEEP: &str = "helm.sh/resource-policy";

/// The claims, and the StatefulSets with claims, that `rendered` no longer has. Their ids have namespaces.
pub fn with_data(previous: &[Object], rendered: &[Object], namespace: &str) -> Vec<Id> {
    let placed = |object: &Object| object.id.in_namespace(object.id.namespace.as_deref().or(Some(namespace)));
    let staying: IndexSet<_> = rendered.iter().map(placed).collect();
    let has_data = |object: &&Object| object.kind.is("", "PersistentVolumeClaim") || has_claims(object);
    previous.iter().filter(has_data).map(placed).filter(|id| !staying.contains(id)).collect()
}

pub fn has_claims(object: &Object) -> bool {
    object.kind.is("apps", "StatefulSet") && !object.field("spec.volumeClaimTemplates")[0].is_null()
}

/// `live` is one of those, as the cluster has it. `is_let_through`: without a repair, the upgrade would stop first.
pub fn problem(
    live: &Object,
    is_let_through: bool,
    has_successor: bool,
    kubectl_options: &[String],
) -> Option<Problem> {
    if live.annotation(KEEP) == Some("keep") || live.has("metadata.deletionTimestamp") {
        return None;
    }
    let name = Path::dotted("metadata.name");
    let deletes_its_claims =
        live.text("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == Some("Delete");
    if has_claims(live) && !deletes_its_claims {
        let what = "the new release has a StatefulSet of another name, which will not use this one's claims";
        let problem = Problem::about(Rule::ClaimsLeftBehind, live, &name, what);
        return has_successor.then(|| {
            problem.with_help("keep its name, or copy the data; the old claims stay until they are deleted")
        });
    }
    let with = if has_claims(live) { "its claims and their data" } else { "perhaps its volume" };
    let what = format!("the new release does not have it, so Helm will delete it, and {with}");
    let (kind, keep) = (live.id.kind.to_ascii_lowercase(), format!("{KEEP}=keep"));
    let namespace = live.id.namespace.as_deref().unwrap_or_default();
    let words = ["kubectl", "annotate", &kind, &live.id.name, &keep, "--namespace", namespace];
    let command =
        shlex::try_join(words.into_iter().chain(kubectl_options.iter().map(String::as_str))).ok()?;
    let problem = Problem::about(Rule::ClaimDeleted, live, &name, what).note("to keep it", command);
    Some(problem.with_help("set the chart's values so that it keeps this name, or have Helm leave it alone with that command").risking(Rule::ClaimDeleted.usual_risk().due_to_repair(is_let_through)))
}
