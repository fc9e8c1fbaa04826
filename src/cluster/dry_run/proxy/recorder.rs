//! Answers the proxy's caller as if its writes had been stored, and keeps a record of them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode, header};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::request::{Address, Understood};
use crate::cluster::dry_run::{Action, Answer, DryRunStep, doubts};
use crate::cluster::{ApiError, Cluster};

/// How the name of the Secret or ConfigMap begins in which Helm stores a revision.
const RELEASE_PREFIX: &str = "sh.helm.release.v1.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Kubectl,
    /// With `sends_dry_runs` off, the record tells what Helm would do, and the API server is not asked about it.
    Helm {
        sends_dry_runs: bool,
    },
}

#[derive(Default)]
pub struct Record {
    /// In the order in which they were answered.
    pub steps: Vec<DryRunStep>,
    /// The body with which Helm created its revision. From there on, the real Helm starts to change the release.
    pub revision: Option<Vec<u8>>,
    /// How many of the steps came before that. They create the CRDs of `crds/`, and the namespace.
    pub preparations: usize,
    /// By their paths, the objects as the caller knows them. Null is one that does not exist.
    objects: IndexMap<String, Known>,
}

#[derive(Default)]
struct Known {
    body: Value,
    is_written: bool,
    /// Since Helm created its revision.
    reads: usize,
}

impl Record {
    /// Helm can fail while it works out a patch, and then names no object. It reads an object twice on its way to a
    /// patch, and then either writes to it or reads it a third time. These are the objects where it did neither.
    pub fn unfinished(&self) -> impl Iterator<Item = &Value> {
        let is_unfinished = |known: &&Known| known.reads == 2 && !known.is_written && known.body.is_object();
        self.objects.values().filter(is_unfinished).map(|known| &known.body)
    }
}

pub struct Recorder {
    cluster: Cluster,
    caller: Caller,
    record: Mutex<Record>,
}

impl Recorder {
    pub fn new(cluster: Cluster, caller: Caller) -> Self {
        Self { cluster, caller, record: Mutex::default() }
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take_record(&self) -> Record {
        std::mem::take(&mut self.record())
    }

    pub async fn answer(&self, request: Understood) -> Response {
        let Ok(harmless) = request.harmless() else { return failure(400, "the request is malformed") };
        match &request.address {
            Some(address) if request.method != Method::GET => {
                if self.caller != Caller::Kubectl && is_about_a_revision(&request, address) {
                    self.store_revision(&request, address, harmless).await
                } else {
                    self.write(&request, address, harmless).await
                }
            }
            _ => self.read(&request, harmless).await,
        }
    }

    async fn read(&self, request: &Understood, harmless: http::Request<Vec<u8>>) -> Response {
        if let Some(known) = self.record().objects.get(&request.path).filter(|known| known.is_written) {
            return if known.body.is_null() {
                failure(404, "not found")
            } else {
                Json(&known.body).into_response()
            };
        }
        let response = match self.cluster.exchange(harmless).await {
            Ok(response) => response,
            Err(error) => return refusal(&error),
        };
        if request.address.as_ref().is_some_and(|address| address.name.is_some()) {
            let mut record = self.record();
            let counts = usize::from(record.revision.is_some());
            let known = record.objects.entry(request.path.clone()).or_default();
            known.reads += counts;
            if response.status().is_success() {
                known.body = serde_json::from_slice(response.body()).unwrap_or_default();
            }
        }
        let mut answer = (response.status(), response.body().clone()).into_response();
        if let Some(content_type) = response.headers().get(header::CONTENT_TYPE) {
            answer.headers_mut().insert(header::CONTENT_TYPE, content_type.clone());
        }
        answer
    }

    /// Helm creates its revision and then updates it, supersedes the last one and prunes old ones. The creation is
    /// sent, which tests its size. The rest would only fail, since a dry run has stored nothing.
    async fn store_revision(
        &self,
        request: &Understood,
        address: &Address,
        harmless: http::Request<Vec<u8>>,
    ) -> Response {
        if request.method == Method::DELETE {
            return success();
        }
        if request.method == Method::POST {
            let answer = self.dry_run(harmless, &json!({})).await;
            let step = DryRunStep::new(address.namespace.as_deref(), Value::Null, json!({}), answer);
            if let Some(refused) = self.sure_refusal(&step) {
                return refused;
            }
            let mut record = self.record();
            (record.revision, record.preparations) = (Some(request.body.clone()), record.steps.len());
        }
        ([(header::CONTENT_TYPE, request.header(header::CONTENT_TYPE))], request.body.clone()).into_response()
    }

    async fn write(
        &self,
        request: &Understood,
        address: &Address,
        harmless: http::Request<Vec<u8>>,
    ) -> Response {
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let path = match &address.name {
            Some(_) => request.path.clone(),
            None => format!("{}/{}", request.path, body["metadata"]["name"].as_str().unwrap_or_default()),
        };
        let before = if request.method == Method::POST { Value::Null } else { self.current(&path).await };
        let is_whole =
            request.method != Method::PATCH || request.header(header::CONTENT_TYPE).contains("apply-patch");
        let sent = match request.method {
            Method::DELETE => Value::Null,
            _ if is_whole => body,
            _ => before.clone(),
        };
        let answer = self.dry_run(harmless, &sent).await;
        let step = DryRunStep::new(address.namespace.as_deref(), before, sent, answer);

        // A refused write is answered as if it had succeeded, so that the caller goes on and every refusal is found.
        // But Helm has its own ways with two sorts, and is left to show them. Before it has stored its revision, it
        // takes a CRD or a namespace that exists already. And Helm 3 goes on after a deletion that is refused.
        let is_preparing = self.caller != Caller::Kubectl && self.record().revision.is_none();
        let refused =
            if is_preparing || step.action == Action::Delete { self.sure_refusal(&step) } else { None };
        let mut record = self.record();
        if let Some(refused) = refused {
            record.steps.extend((!is_preparing).then_some(step));
            return refused;
        }
        let body = as_if_stored(&step);
        let response = if body.is_null() { success() } else { Json(&body).into_response() };
        record.objects.insert(path, Known { body, is_written: true, reads: 0 });
        record.steps.push(step);
        response
    }

    /// A client reads an object before it patches it, but an install under server-side apply need not.
    async fn current(&self, path: &str) -> Value {
        if let Some(known) = self.record().objects.get(path) {
            return known.body.clone();
        }
        let Ok(request) = http::Request::get(path).body(Vec::new()) else { return Value::Null };
        self.cluster.answer_to(request).await.result.unwrap_or_default()
    }

    async fn dry_run(&self, request: http::Request<Vec<u8>>, sent: &Value) -> Answer {
        if self.caller == (Caller::Helm { sends_dry_runs: false }) {
            return Answer { result: Ok(sent.clone()), warnings: Vec::new() };
        }
        self.cluster.answer_to(request).await
    }

    fn sure_refusal(&self, step: &DryRunStep) -> Option<Response> {
        let failure = step.refusal.as_ref()?;
        doubts::about(step, failure, &self.record().steps).is_none().then(|| refusal(failure))
    }
}

/// Helm names a field manager for a chart's objects, and none for its own.
fn is_about_a_revision(request: &Understood, address: &Address) -> bool {
    let has_the_name = match &address.name {
        Some(name) => name.starts_with(RELEASE_PREFIX),
        None => memchr::memmem::find(&request.body, RELEASE_PREFIX.as_bytes()).is_some(),
    };
    has_the_name
        && ["secrets", "configmaps"].contains(&address.plural.as_str())
        && !request.has_a_field_manager()
}

/// Helm waits until each CRD from `crds/` is established, which one from a dry run never will be.
fn as_if_stored(step: &DryRunStep) -> Value {
    let mut body = step.after.clone();
    if step.id.kind == "CustomResourceDefinition" && step.action == Action::Create && body.is_object() {
        body["status"] = json!({"conditions": [{"type": "Established", "status": "True"}]});
    }
    body
}

fn success() -> Response {
    Json(json!({"apiVersion": "v1", "kind": "Status", "status": "Success"})).into_response()
}

fn refusal(error: &ApiError) -> Response {
    match error.status.and_then(|code| StatusCode::from_u16(code).ok()) {
        Some(status) if error.answer.is_object() => (status, Json(&error.answer)).into_response(),
        _ => failure(error.status.unwrap_or(502), &error.error.message),
    }
}

pub fn failure(code: u16, message: &str) -> Response {
    let reason = if code == 404 { "NotFound" } else { "" };
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message});
    (StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_GATEWAY), Json(status)).into_response()
}
