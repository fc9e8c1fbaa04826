//! Answers Helm or kubectl as if their writes had been stored, although each was only a dry run, and records the
//! writes.

use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode, header};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::request::{Address, AllowedRequest};
use crate::cluster::dry_run::{Action, Answer, DryRunStep, doubts};
use crate::cluster::{ApiError, Cluster};

/// The prefix of the name of each Secret or ConfigMap in which Helm stores a revision.
const RELEASE_PREFIX: &str = "sh.helm.release.v1.";

/// The program that sends requests to the proxy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Kubectl,
    /// If `sends_dry_runs` is false, writes are recorded and reported as successful, but never reach the API
    /// server.
    Helm {
        sends_dry_runs: bool,
    },
}

/// What the proxy has seen during one run of Helm or kubectl.
#[derive(Default)]
pub struct Recording {
    /// The writes, in the order in which they were answered.
    pub steps: Vec<DryRunStep>,
    /// The body of the request with which Helm created its revision. After that request, a real Helm run starts to
    /// change the release.
    pub revision: Option<Vec<u8>>,
    /// How many of the steps came before the revision. Those steps create the CRDs in `crds/`, and the namespace.
    pub preparations: usize,
    /// The objects that the caller has read or written, by their URL paths.
    objects: IndexMap<String, KnownObject>,
}

/// One object as the caller believes it to be.
#[derive(Default)]
struct KnownObject {
    /// The object, or null if it does not exist.
    body: Value,
    is_written: bool,
    /// How often Helm has read the object since it created its revision.
    reads: usize,
}

impl Recording {
    /// Returns the objects that Helm was probably working on when it failed.
    ///
    /// Helm can fail while it computes a patch, and its error then names no object. Helm reads an object twice to
    /// compute the patch, and then either writes the object or reads it a third time. So an object that was read
    /// exactly twice and never written is a suspect.
    pub fn unfinished(&self) -> impl Iterator<Item = &Value> {
        let is_unfinished =
            |known: &&KnownObject| known.reads == 2 && !known.is_written && known.body.is_object();
        self.objects.values().filter(is_unfinished).map(|known| &known.body)
    }
}

pub struct Recorder {
    cluster: Cluster,
    caller: Caller,
    record: Mutex<Recording>,
}

impl Recorder {
    pub fn new(cluster: Cluster, caller: Caller) -> Self {
        Self { cluster, caller, record: Mutex::default() }
    }

    fn record(&self) -> MutexGuard<'_, Recording> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take_record(&self) -> Recording {
        std::mem::take(&mut self.record())
    }

    /// Answers one request, which is a read, a write of Helm's own revision, or a write of an ordinary object.
    pub async fn answer(&self, request: AllowedRequest) -> Response {
        let Ok(outgoing) = request.for_api_server() else { return failure(400, "the request is malformed") };
        match &request.address {
            Some(address) if request.method != Method::GET => {
                if self.caller != Caller::Kubectl && is_about_a_revision(&request, address) {
                    self.store_revision(&request, address, outgoing).await
                } else {
                    self.write(&request, address, outgoing).await
                }
            }
            _ => self.read(&request, outgoing).await,
        }
    }

    /// Forwards a read to the API server. An object that the caller has written is answered from the recording
    /// instead, because the dry run has not stored it.
    async fn read(&self, request: &AllowedRequest, outgoing: http::Request<Vec<u8>>) -> Response {
        if let Some(known) = self.record().objects.get(&request.path).filter(|known| known.is_written) {
            return if known.body.is_null() {
                failure(404, "not found")
            } else {
                Json(&known.body).into_response()
            };
        }
        let response = match self.cluster.exchange(outgoing).await {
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

    /// Answers a write to one of Helm's release Secrets or ConfigMaps.
    ///
    /// Helm creates its revision, updates it, marks the previous revision as superseded, and deletes old revisions.
    /// Only the creation is sent as a dry run, which shows whether the revision is too large. The other writes are
    /// answered with success, because an update of a revision that was never stored would fail.
    async fn store_revision(
        &self,
        request: &AllowedRequest,
        address: &Address,
        outgoing: http::Request<Vec<u8>>,
    ) -> Response {
        if request.method == Method::DELETE {
            return success();
        }
        if request.method == Method::POST {
            let answer = self.dry_run(outgoing, &json!({})).await;
            let step = DryRunStep::new(address.namespace.as_deref(), Value::Null, json!({}), answer);
            if let Some(refused) = self.sure_refusal(&step) {
                return refused;
            }
            let mut record = self.record();
            (record.revision, record.preparations) = (Some(request.body.clone()), record.steps.len());
        }
        ([(header::CONTENT_TYPE, request.header(header::CONTENT_TYPE))], request.body.clone()).into_response()
    }

    /// Sends a write as a dry run, records it as a step, and answers the caller.
    async fn write(
        &self,
        request: &AllowedRequest,
        address: &Address,
        outgoing: http::Request<Vec<u8>>,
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
        let answer = self.dry_run(outgoing, &sent).await;
        let step = DryRunStep::new(address.namespace.as_deref(), before, sent, answer);

        // A refused write is normally answered as if it had succeeded, so that the caller continues and every
        // refusal is found. Two sorts of refusal are passed on, because Helm may tolerate them and only Helm knows
        // whether it does. Before it stores its revision, Helm accepts that a CRD or a namespace exists already.
        // And Helm 3 continues after a refused deletion.
        let is_preparing = self.caller != Caller::Kubectl && self.record().revision.is_none();
        let refused =
            if is_preparing || step.action == Action::Delete { self.sure_refusal(&step) } else { None };
        let mut record = self.record();
        if let Some(refused) = refused {
            if !is_preparing {
                record.steps.push(step);
            }
            return refused;
        }
        let body = as_if_stored(&step);
        let response = if body.is_null() { success() } else { Json(&body).into_response() };
        record.objects.insert(path, KnownObject { body, is_written: true, reads: 0 });
        record.steps.push(step);
        response
    }

    /// Returns the object at `path` as it is before a write, or null. A client usually reads an object before it
    /// patches it, so the recording has it. An install under server-side apply may not, and then the object is
    /// fetched.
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

    /// Returns the API server's refusal of `step` as a response, unless the step succeeded or the refusal is
    /// inconclusive.
    fn sure_refusal(&self, step: &DryRunStep) -> Option<Response> {
        let failure = step.refusal.as_ref()?;
        doubts::about(step, failure, &self.record().steps).is_none().then(|| refusal(failure))
    }
}

/// Whether the request writes one of Helm's release Secrets or ConfigMaps. A chart could have an object with such a
/// name too, but Helm sends a `fieldManager` for a chart's objects, and none for its revisions.
fn is_about_a_revision(request: &AllowedRequest, address: &Address) -> bool {
    let has_the_name = match &address.name {
        Some(name) => name.starts_with(RELEASE_PREFIX),
        None => memchr::memmem::find(&request.body, RELEASE_PREFIX.as_bytes()).is_some(),
    };
    has_the_name
        && ["secrets", "configmaps"].contains(&address.plural.as_str())
        && !request.has_a_field_manager()
}

/// Returns the object to show to the caller after a write. A new CRD is marked as `Established`, because Helm waits
/// for that condition, and a CRD from a dry run would never get it.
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

/// Builds an error response with a Kubernetes `Status` body.
pub fn failure(code: u16, message: &str) -> Response {
    let reason = if code == 404 { "NotFound" } else { "" };
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message});
    (StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_GATEWAY), Json(status)).into_response()
}
