//! Defines a step: one write of an upgrade that was sent as a dry run, together with the API server's answer.

use std::sync::Arc;

use serde_json::Value;

use crate::cluster::{ApiError, ApiResult, Cluster, Write, WriteOptions, describe};
use crate::model::{Id, Kind, Object, Origin, Place, group_of};
use crate::problem::Error;
use crate::yaml::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    Update,
    Delete,
}

#[derive(Clone)]
pub struct DryRunStep {
    /// The object's id. For a namespaced kind, it has the namespace that the request went to.
    pub id: Id,
    pub action: Action,
    /// The object in the cluster, or null if it does not exist.
    pub before: Value,
    /// The object as the API server would store it, or null for a deletion. If the write was refused, this is the
    /// object that was sent, or the unchanged object if only a patch was sent.
    pub after: Value,
    pub refusal: Option<ApiError>,
    /// The texts of the answer's `Warning` headers.
    pub warnings: Vec<String>,
    pub is_hook: bool,
}

/// The API server's response to a dry run, with the texts of its `Warning` headers.
pub struct Answer {
    pub result: ApiResult,
    pub warnings: Vec<String>,
}

impl DryRunStep {
    /// Builds a step from a request and its answer. `before` is the object in the cluster, or null for a creation.
    /// `sent` is the whole new object, or null for a deletion.
    pub fn new(namespace: Option<&str>, before: Value, sent: Value, answer: Answer) -> Self {
        let action = match (&before, &sent) {
            (_, Value::Null) => Action::Delete,
            (Value::Null, _) => Action::Create,
            _ => Action::Update,
        };
        let body = if before.is_null() { &sent } else { &before };
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let id = Id {
            kind: text(&body["kind"]),
            group: group_of(&text(&body["apiVersion"])).to_owned(),
            name: text(&body["metadata"]["name"]),
            namespace: namespace.map(String::from),
        };
        let (after, refusal) = match answer.result {
            Ok(stored) if action != Action::Delete => (stored, None),
            result => (sent, result.err()),
        };
        Self { id, action, before, after, refusal, warnings: answer.warnings, is_hook: false }
    }

    /// Whether the step changes anything outside `metadata` and `status`. A new chart version changes a label on
    /// every object, and that alone does not count. A refused step always counts, because its result is not known.
    pub fn changes_content(&self) -> bool {
        self.refusal.is_some() || content(&self.before).ne(content(&self.after))
    }

    pub fn changes_metadata(&self, field: &str) -> bool {
        self.before["metadata"][field] != self.after["metadata"][field]
    }

    pub fn is_a_change(&self) -> bool {
        self.changes_content() || self.changes_metadata("labels") || self.changes_metadata("annotations")
    }

    /// Whether the step starts a hook Job or Pod, which can change anything in the cluster while it runs.
    pub fn runs_a_program(&self) -> bool {
        self.is_hook && self.action != Action::Delete && ["Job", "Pod"].contains(&self.id.kind.as_str())
    }

    /// Whether the object's API group is not built into Kubernetes. A built-in group has no dot, like `apps`, or
    /// ends in `.k8s.io`. Some CRDs end in `.k8s.io` too, such as the Gateway API's, so the built-in groups are
    /// listed.
    pub fn is_about_a_custom_resource(&self) -> bool {
        const BUILT_IN: [&str; 12] = [
            "admissionregistration",
            "apiextensions",
            "apiregistration",
            "certificates",
            "coordination",
            "discovery",
            "flowcontrol.apiserver",
            "networking",
            "node",
            "rbac.authorization",
            "scheduling",
            "storage",
        ];
        let group = &self.id.group;
        group.contains('.') && !group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN.contains(&name))
    }

    /// Returns the step's object as the cluster has it, or the new object if it does not exist yet.
    pub fn object_in(&self, cluster: &Cluster) -> Object {
        let body = if self.before.is_null() { &self.after } else { &self.before };
        let place = Place::Cluster { kubectl_options: cluster.kubectl_options.clone() };
        let kind = Arc::new(Kind::new(&self.id.group, &self.id.kind));
        Object::new(
            kind,
            body["apiVersion"].as_str().unwrap_or_default(),
            Origin { node: Node::from(body), place },
        )
    }
}

fn content(body: &Value) -> impl Iterator<Item = (&String, &Value)> {
    body.as_object().into_iter().flatten().filter(|(field, _)| *field != "metadata" && *field != "status")
}

impl Cluster {
    /// Sends one write as a dry run. `collection` is the URL path of the kind in the object's namespace.
    pub fn dry_run(&self, collection: &str, write: Write, field_manager: Option<&str>) -> Answer {
        match write.request(collection, WriteOptions { field_manager, dry_run: true }) {
            Ok(request) => self.runtime.block_on(self.answer_to(request)),
            Err(error) => Answer {
                result: Err(ApiError::unanswered(Error::new(error.to_string()))),
                warnings: Vec::new(),
            },
        }
    }

    /// Sends a request, and returns the result with its warnings.
    ///
    /// After a 500 the request is sent once more. A 500 may be a passing fault, but the API server also gives it
    /// for an admission webhook that is down, and for a field of the wrong type under server-side apply. A second
    /// 500 therefore counts as a refusal.
    pub(super) async fn answer_to(&self, request: http::Request<Vec<u8>>) -> Answer {
        let what = describe(&request);
        let mut response = self.exchange(request.clone()).await;
        if response.as_ref().is_ok_and(|response| response.status() == 500) {
            response = self.exchange(request).await;
        }
        let headers = response.iter().flat_map(|response| response.headers().get_all(http::header::WARNING));
        // A header reads `299 - "unknown field \"spec.size\""`.
        let text = |header: &http::HeaderValue| {
            serde_json::from_str(header.to_str().ok()?.splitn(3, ' ').nth(2)?).ok()
        };
        let warnings = headers.filter_map(text).collect();
        Answer { result: response.and_then(|response| self.interpret(&what, &response)), warnings }
    }
}

#[cfg(test)]
pub mod testing {
    use serde_json::json;

    use super::*;

    pub fn body(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
    }

    pub fn accepted(before: Value, after: Value) -> DryRunStep {
        DryRunStep::new(
            Some("shop"),
            before,
            after.clone(),
            Answer { result: Ok(after), warnings: Vec::new() },
        )
    }

    pub fn refusal(status: u16, message: &str) -> ApiError {
        ApiError {
            status: Some(status),
            answer: json!({"message": message}).into(),
            error: Error::new(message),
        }
    }
}
