//! Sends the dry runs of `--live`, where there is no Helm command to rehearse. Each object is sent by the method with
//! which it was last applied, because the API server's answer depends on the method.
//!
//! | the object | what is sent |
//! | --- | --- |
//! | does not exist | its creation |
//! | was applied server-side | an apply under the same field manager |
//! | was applied by `kubectl apply` | whatever the real kubectl sends, through the proxy |
//! | any other | nothing, so the table of immutable fields decides |

use std::io::{Seek, Write as _};
use std::process::{Command, Stdio};

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::doubts::Cause;
use super::proxy::{self, Caller};
use super::{DryRunStep, Manifests};
use crate::cluster::{ApiResult, CONCURRENCY, Cluster, Write};
use crate::input::Render;
use crate::model::{Applied, Id, Object};
use crate::problem::{Problem, Rule, listed};
use crate::repair::Plan;
use crate::system::parallel;
use crate::yaml::Path;

/// What came of trying to send one object as a dry run.
enum Outcome {
    Sent(Box<DryRunStep>),
    /// The object was applied client-side, so this body must go through `kubectl apply`.
    ForKubectl(Value),
    /// How the object was applied is not known, so the table of immutable fields decides.
    LeftToTheTable,
    /// There is no answer. The text tells the user why.
    Unknown(&'static str),
}

const NOT_THERE_YET: &str = "the cluster does not have the kind or the namespace yet";
const NOT_ALLOWED: &str =
    "this account lacks the write permission that a dry run needs; pass `--no-dry-run` to skip dry runs";

/// Sends the render's objects, with the plan's edits, as dry runs, and adds the API server's refusals to `plan`.
pub fn review(cluster: &Cluster, render: &Render, plan: &mut Plan) {
    let edited = render
        .objects
        .iter()
        .enumerate()
        .map(|(position, object)| plan.edited(position, object).into_owned());
    let mut objects: Vec<_> = edited.chain(render.objects_in_no_table()).filter(is_sent_as_it_is).collect();
    // An object that the render has twice is sent once. Reporting the duplicate is left to the tool that applies
    // it.
    let mut seen = IndexSet::new();
    objects.retain(|object| seen.insert(object.id.clone()));

    let outcomes = parallel::map(&objects, CONCURRENCY, |object| {
        send(cluster, object).unwrap_or_else(|failure| {
            Outcome::Unknown(if failure.is_forbidden() {
                NOT_ALLOWED
            } else {
                "the API server could not answer the request"
            })
        })
    });
    let (mut steps, mut for_kubectl, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for (object, outcome) in objects.iter().zip(outcomes) {
        match outcome {
            Outcome::Sent(step) => steps.push(*step),
            Outcome::ForKubectl(body) => for_kubectl.push((&object.id, body)),
            Outcome::LeftToTheTable => {}
            Outcome::Unknown(reason) => unknown.push((reason, object.id.clone())),
        }
    }
    match with_kubectl(cluster, &for_kubectl) {
        Ok(sent) => steps.extend(sent),
        Err(_) => unknown
            .extend(for_kubectl.iter().map(|(id, _)| ("`kubectl apply` could not be run", (*id).clone()))),
    }
    // "Forbidden" and "not found" are inconclusive here. This account may be read-only, unlike the account that
    // will apply the render, and another step of the pipeline may create the namespace.
    steps.retain(|step| {
        let reason = match step.refusal.as_ref().map(Cause::of) {
            Some(Cause::Permission) => NOT_ALLOWED,
            Some(Cause::NotFound) => NOT_THERE_YET,
            _ => return true,
        };
        unknown.push((reason, step.id.clone()));
        false
    });
    plan.problems.extend(not_compared(&unknown));

    // The order in which the objects will be applied is not known, so every other step counts as an earlier one. In
    // two copies of the list, all the other steps form one slice that starts after `position`.
    let doubled = [&steps[..], &steps[..]].concat();
    let others = |position: usize| &doubled[position + 1..position + steps.len()];
    super::review(&doubled[..steps.len()], others, &Manifests::new(cluster, objects), plan);
}

/// Whether the object will reach the API server as it is rendered, so that a dry run is meaningful. A hook is
/// deleted and created again, for example, and kustomize still renames references after a function has run.
fn is_sent_as_it_is(object: &Object) -> bool {
    !object.is_exempt()
        && !object.id.name.is_empty()
        && !object.is_in_a_kustomize_build()
        && !object.is_local_config()
}

/// Sends one object as a dry run, by the method that the table at the top of this file gives.
fn send(cluster: &Cluster, object: &Object) -> ApiResult<Outcome> {
    let Some(resource) = cluster.discover_version(&object.api_version, &object.id.kind)? else {
        return Ok(Outcome::Unknown(NOT_THERE_YET));
    };
    let (namespace, name) = (resource.namespaced.then(|| cluster.namespace_of(object)), &object.id.name);
    let mut body = object.body();
    for field in ["resourceVersion", "uid", "managedFields", "creationTimestamp"] {
        Path::dotted("metadata").join(field).set(&mut body, Value::Null);
    }
    Path::dotted("metadata.namespace").set(&mut body, json!(namespace));
    (body["apiVersion"], body["kind"]) = (json!(resource.api_version), json!(resource.kind));

    let live = cluster.get(&resource.url_of(namespace, name))?.unwrap_or_default();
    let author = Applied::author_among(&live["metadata"]["managedFields"])
        .filter(|author| author["operation"] == "Apply");
    let manager = author.and_then(|author| author["manager"].as_str());
    let write = match manager {
        _ if live.is_null() => Write::Create(&body),
        // Whether the real apply forces conflicts is not known, so the dry run forces them and reports none.
        Some(_) => Write::Apply { name, body: &body, force: true },
        None if Applied::by_kubectl(&object.with_body(&live)).is_some() => {
            return Ok(Outcome::ForKubectl(body));
        }
        None => return Ok(Outcome::LeftToTheTable),
    };
    let answer = cluster.dry_run(&resource.url(namespace), write, manager);
    Ok(Outcome::Sent(DryRunStep::new(namespace, live, body, answer).into()))
}

/// Runs `kubectl apply` on the objects through the proxy, and returns the writes that kubectl sent.
fn with_kubectl(cluster: &Cluster, objects: &[(&Id, Value)]) -> anyhow::Result<Vec<DryRunStep>> {
    if objects.is_empty() {
        return Ok(Vec::new());
    }
    // The file has no name, so the Secrets among the objects cannot be left on disk.
    let mut input = tempfile::tempfile()?;
    for (_, body) in objects {
        input.write_all(format!("{body}\n").as_bytes())?;
    }
    input.rewind()?;
    let folder = tempfile::tempdir()?;
    let kubectl = |proxy: &proxy::ProxyAccess| {
        let mut kubectl = Command::new("kubectl");
        kubectl.args(["apply", "--dry-run=server", "--filename=-", "--context", proxy::CONTEXT]);
        kubectl.envs([("KUBECONFIG", &proxy.kubeconfig), ("KUBECACHEDIR", &proxy.cache)]);
        kubectl.stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(kubectl)
    };
    let (status, record) =
        proxy::serve(cluster, Caller::Kubectl, folder.path(), kubectl, |mut kubectl| kubectl.status())?;
    anyhow::ensure!(status?.success() || !record.steps.is_empty(), "kubectl has failed");
    Ok(record.steps)
}

/// Returns one problem for each reason why objects could not be checked.
fn not_compared(unknown: &[(&str, Id)]) -> Vec<Problem> {
    let reasons: IndexSet<_> = unknown.iter().map(|(reason, _)| *reason).collect();
    let problem = |reason: &str| {
        let ids = unknown.iter().filter(|(own, _)| *own == reason).map(|(_, id)| id);
        Problem::new(Rule::NotCompared, format!("a dry run cannot check {}: {reason}", listed(ids)))
    };
    reasons.into_iter().map(problem).collect()
}
