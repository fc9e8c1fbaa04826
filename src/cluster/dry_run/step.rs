//! One write of an upgrade, sent as a dry run, with the API server's answer.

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
    /// With the namespace that the request went to, if the kind is in one.
    pub id: Id,
    pub action: Action,
    /// Null if the object does not exist.
    pub before: Value,
    /// Null after a deletion. After a refusal it is what was sent, or for a patch the object as it was.
    pub after: Value,
    pub refusal: Option<ApiError>,
    /// The texts of the answer's `Warning` headers.
    pub warnings: Vec<String>,
    pub is_hook: bool,
}

pub struct Answer {
    pub result: ApiResult,
    pub warnings: Vec<String>,
}

impl DryRunStep {
    /// `sent` is the whole object, or null for a deletion.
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

    /// Whether it changes more than labels and annotations, as a chart's new version label does on every object.
    pub fn changes_content(&self) -> bool {
        self.refusal.is_some() || content(&self.before).ne(content(&self.after))
    }

    pub fn changes_metadata(&self, field: &str) -> bool {
        self.before["metadata"][field] != self.after["metadata"][field]
    }

    pub fn is_a_change(&self) -> bool {
        self.changes_content() || self.changes_metadata("labels") || self.changes_metadata("annotations")
    }

    /// A hook Job or Pod, which can do anything to the cluster while it runs.
    pub fn runs_a_program(&self) -> bool {
        self.is_hook && self.action != Action::Delete && ["Job", "Pod"].contains(&self.id.kind.as_str())
    }

    /// Built-in groups have no dot, as `apps`, or else end in `.k8s.io`. So do a few CRDs, the Gateway API's among them.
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

    /// The object as the cluster has it, or else as it was sent.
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
    pub fn dry_run(&self, collection: &str, write: Write, field_manager: Option<&str>) -> Answer {
        match write.request(collection, WriteOptions { field_manager, dry_run: true }) {
            Ok(request) => self.runtime.block_on(self.answer_to(request)),
            Err(error) => Answer {
                result: Err(ApiError::unanswered(Error::new(error.to_string()))),
                warnings: Vec::new(),
            },
        }
    }

    /// A 500 may be a hiccup. But a webhook that is down gives one too, and so does a wrong type under server-side
    /// apply. So the request is sent once more, and a second 500 is a refusal.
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
