//! Sends one object as its applier will, as a dry run.
//! <https://github.com/helm/helm/blob/v4.0.0/pkg/kube/client.go> (`Update`)

use serde_json::{Value, json};

use super::{Applier, Upgrade, three_way};
use crate::cluster::{ApiError, ApiResult, Cluster, Resource, Write, WriteOptions};
use crate::model::{Applied, Object};
use crate::problem::Error;
use crate::yaml::{Path, Step};

pub struct Outcome {
    pub answer: ApiResult<()>,
    /// The upgrade creates or changes the object.
    pub is_change: bool,
    /// The refusal is only for the removal of fields that may be the server's defaults, and not the last apply's.
    pub rests_on_a_guess: bool,
}

impl Outcome {
    pub fn unchanged() -> Self {
        Self { answer: Ok(()), is_change: false, rests_on_a_guess: false }
    }

    fn of(answer: ApiResult) -> Self {
        Self { answer: answer.map(drop), is_change: true, rests_on_a_guess: false }
    }
}

/// One object, and where it goes.
struct Endpoint<'e> {
    cluster: &'e Cluster,
    collection: String,
    name: &'e str,
}

pub fn send(cluster: &Cluster, upgrade: &Upgrade, object: &Object, previous: Option<&Object>) -> Outcome {
    let resource = cluster.discover_version(&object.api_version, &object.id.kind).and_then(|found| {
        found
            .ok_or_else(|| ApiError { status: Some(404), ..ApiError::unanswered(Error::new("no such kind")) })
    });
    resource
        .and_then(|resource| send_to(cluster, &resource, upgrade, object, previous))
        .unwrap_or_else(|failure| Outcome::of(Err(failure)))
}

fn send_to(
    cluster: &Cluster,
    resource: &Resource,
    upgrade: &Upgrade,
    object: &Object,
    previous: Option<&Object>,
) -> ApiResult<Outcome> {
    let (namespace, name) = (Some(cluster.namespace_of(object)), &object.id.name);
    let endpoint = Endpoint { cluster, collection: resource.url(namespace), name };
    let as_sent = |object: &Object| {
        with_helms_metadata(body_for(resource, object), upgrade.release, &cluster.namespace)
    };
    let (mut body, previous) = (as_sent(object), previous.map(as_sent));
    if let Applier::HelmServerSide { forces_conflicts, takes_over_patches } = upgrade.applier {
        let mut answer = endpoint.apply(&body, "helm", forces_conflicts);
        if takes_over_patches && answer.as_ref().is_err_and(is_a_conflict_with_helm_alone) {
            answer = endpoint.apply(&body, "helm", true);
        }
        return Ok(Outcome { is_change: previous != Some(body), ..Outcome::of(answer) });
    }

    let Some(live) = cluster.get(&resource.url_of(namespace, name))? else {
        return Ok(Outcome::of(endpoint.send(Write::Create(&body), None)));
    };
    let previous = match upgrade.applier {
        Applier::Unknown => Applied::of(&object.with_body(&live)).map(|applied| applied.body),
        _ => previous,
    };
    let is_custom = object.id.group.contains('.') && !object.id.group.ends_with(".k8s.io");
    // Helm compares a custom resource with its stored manifest alone.
    let current =
        previous.as_ref().filter(|_| is_custom && upgrade.applier == Applier::HelmPatch).unwrap_or(&live);
    let patch = three_way::patch(previous.as_ref().unwrap_or(&Value::Null), &body, current, !is_custom);
    let managers = &live["metadata"]["managedFields"];
    let author = Applied::author_among(managers).filter(|author| author["operation"] == "Apply");
    let answer = match (upgrade.applier, author.and_then(|author| author["manager"].as_str())) {
        (Applier::HelmReplace, _) => {
            Path::dotted("metadata.resourceVersion")
                .set(&mut body, live["metadata"]["resourceVersion"].clone());
            endpoint.send(Write::Replace(name, &body), None)
        }
        // Whether that applier forces conflicts is not known, so none is counted.
        (Applier::Unknown, Some(manager)) => endpoint.apply(&body, manager, true),
        _ if patch == json!({}) => return Ok(Outcome::unchanged()),
        // With no copy of the last manifest, only `managedFields` says what it had, and that counts defaults too.
        (Applier::Unknown, None) if Applied::by_kubectl(&object.with_body(&live)).is_none() => {
            let answer = endpoint.merge(&patch);
            let without_removals =
                || endpoint.merge(&three_way::patch(&Value::Null, &body, &live, !is_custom));
            return Ok(Outcome {
                rests_on_a_guess: answer.is_err() && without_removals().is_ok(),
                ..Outcome::of(answer)
            });
        }
        _ => endpoint.merge(&patch),
    };
    Ok(Outcome { is_change: patch != json!({}), ..Outcome::of(answer) })
}

impl Endpoint<'_> {
    fn send(&self, write: Write, field_manager: Option<&str>) -> ApiResult {
        self.cluster.write(&self.collection, write, WriteOptions { field_manager, dry_run: true })
    }

    fn merge(&self, patch: &Value) -> ApiResult {
        self.send(Write::MergePatch(self.name, patch), None)
    }

    fn apply(&self, body: &Value, manager: &str, force: bool) -> ApiResult {
        self.send(Write::Apply { name: self.name, body, force }, Some(manager))
    }
}

/// Less what the server would ignore, or what the applier takes out.
fn body_for(resource: &Resource, object: &Object) -> Value {
    let mut body = object.body();
    Path::dotted("apiVersion").set(&mut body, json!(resource.api_version));
    Path::dotted("kind").set(&mut body, json!(resource.kind));
    for field in ["namespace", "resourceVersion", "uid", "managedFields", "creationTimestamp"] {
        Path::dotted("metadata").join(field).set(&mut body, Value::Null);
    }
    body
}

/// <https://github.com/helm/helm/blob/v4.0.0/pkg/action/validate.go> (`setMetadataVisitor`)
fn with_helms_metadata(mut body: Value, release: Option<&str>, namespace: &str) -> Value {
    let Some(release) = release else { return body };
    for (map, key, value) in [
        ("labels", "app.kubernetes.io/managed-by", "Helm"),
        ("annotations", "meta.helm.sh/release-name", release),
        ("annotations", "meta.helm.sh/release-namespace", namespace),
    ] {
        Path::dotted("metadata").join(map).with(Step::Key(key.into())).set(&mut body, json!(value));
    }
    body
}

fn is_a_conflict_with_helm_alone(failure: &ApiError) -> bool {
    let is_helms =
        |cause: &Value| cause["message"].as_str().is_some_and(|message| message.contains(r#"with "helm""#));
    failure.status == Some(409)
        && failure.answer["details"]["causes"].as_array().is_some_and(|all| all.iter().all(is_helms))
}
