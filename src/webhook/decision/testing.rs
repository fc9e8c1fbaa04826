//! A fake cluster for the decision's tests: the namespace `shop`, kept in memory. Each write goes through [`decide`],
//! as it would on an API server with the webhook installed.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::*;
use crate::model::testing::{labels, selector};
use crate::model::{HoldMark, Origin, PinMark, Place};
use crate::yaml::Node;

pub const WAIT: Duration = Duration::from_secs(300);

/// The objects in the namespace `shop`, with the clock and the webhook's settings.
pub struct Shop {
    pub kinds: Kinds,
    pub objects: Vec<Object>,
    pub now: SystemTime,
    pub is_set_to_warn: bool,
    /// The value of `--hold-for`.
    pub hold_for: Option<Duration>,
    /// The rule name of every problem that has been reported so far.
    pub said: Vec<&'static str>,
}

pub fn manifest(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "shop"}, "spec": spec})
}

/// Builds a Deployment whose selector is `own`, and whose pods have the labels `own` and `more`.
pub fn deployment(name: &str, own: &str, more: &str) -> Value {
    let template = json!({"metadata": {"labels": labels(&format!("{own},{more}"))}});
    manifest("apps/v1", "Deployment", name, json!({"selector": selector(own), "template": template}))
}

pub fn service(own: &str) -> Value {
    manifest("v1", "Service", "web", json!({"selector": labels(own)}))
}

/// Builds a NetworkPolicy that applies to the pods of `subject`, and admits traffic from `peers`.
pub fn policy(subject: &str, peers: &[&str]) -> Value {
    let peers: Vec<_> = peers.iter().map(|peer| json!({"podSelector": selector(peer)})).collect();
    let spec = json!({"podSelector": selector(subject), "ingress": [{"from": peers}]});
    manifest("networking.k8s.io/v1", "NetworkPolicy", "fence", spec)
}

impl Shop {
    /// Starts with the Deployment `web`, one ready pod and a Service. `own` and `more` are as for [`deployment`].
    pub fn running(own: &str, more: &str) -> Self {
        let mut shop = Self {
            kinds: Kinds::with(&[]),
            objects: Vec::new(),
            now: SystemTime::UNIX_EPOCH,
            is_set_to_warn: false,
            hold_for: None,
            said: Vec::new(),
        };
        shop.apply(deployment("web", own, more));
        shop.apply(service(&format!("{own},{more}")));
        shop.start_pod("web", "old", true);
        shop
    }

    pub fn read(&self, body: &Value) -> Object {
        let api_version = body["apiVersion"].as_str().unwrap();
        let kind = self.kinds.find(None, body["kind"].as_str().unwrap()).unwrap();
        let place = Place::Cluster { kubectl_options: Default::default() };
        Object::new(kind.clone(), api_version, Origin { node: Node::from(body), place })
    }

    pub fn get(&self, kind: &str, name: &str) -> &Object {
        self.objects.iter().find(|object| object.id.kind == kind && object.id.name == name).unwrap()
    }

    /// Stores an object without calling the webhook.
    pub fn store(&mut self, body: &Value) {
        let object = self.read(body);
        self.objects.retain(|other| other.id != object.id);
        self.objects.push(object);
    }

    pub fn start_pod(&mut self, workload: &str, hash: &str, is_ready: bool) {
        let mut pod = manifest("v1", "Pod", hash, json!({}));
        pod["metadata"]["labels"] = json!(self.get("Deployment", workload).pod_labels());
        pod["metadata"]["labels"]["pod-template-hash"] = hash.into();
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{workload}-{hash}"), "controller": true}]);
        pod["status"] =
            json!({"conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]});
        self.store(&pod);
    }

    pub fn end_pod(&mut self, name: &str) {
        self.objects.retain(|object| object.id.name != name);
    }

    /// Sends an object through the webhook as the field manager `writer`, and stores the result unless the request is
    /// denied. Returns the rule names of the problems.
    pub fn send(&mut self, writer: &str, body: Value) -> Vec<&'static str> {
        let object = self.read(&body);
        let stored = self.objects.iter().find(|stored| stored.id == object.id).cloned();
        let writer = Writer::new(writer.into(), &object);
        let is_held = stored.as_ref().and_then(HoldMark::of).is_some();
        if self.is_set_to_warn && !is_held {
            self.store(&body);
            return Vec::new();
        }
        let arrival = Arrival {
            object,
            stored,
            writer,
            kinds: &self.kinds,
            now: self.now,
            longest_wait: self.hold_for,
            may_begin_a_hold: !self.is_set_to_warn,
        };
        let decision = decide(&arrival, self).unwrap();
        if !decision.objections.iter().any(|objection| objection.is_blocking()) {
            self.store(decision.object.as_ref().unwrap_or(&body));
        }
        let rules: Vec<_> =
            decision.problems.iter().chain(&decision.objections).map(|problem| problem.rule.name()).collect();
        self.said.extend(&rules);
        rules
    }

    /// Sends an object as Helm 3 does, with a patch that leaves the webhook's marks in place.
    pub fn apply(&mut self, mut body: Value) -> Vec<&'static str> {
        let id = self.read(&body).id;
        if let Some(stored) = self.objects.iter().find(|stored| stored.id == id) {
            let mut metadata = stored.field("metadata");
            json_patch::merge(&mut metadata, &body["metadata"]);
            body["metadata"] = metadata;
        }
        self.send("helm", body)
    }

    /// Returns the Service's selector, followed by ` waiting` or ` following` if the Service is held.
    pub fn selector(&self) -> String {
        let service = self.get("Service", "web");
        let state = HoldMark::of(service)
            .map_or("", |hold| if hold.follows.is_empty() { " waiting" } else { " following" });
        format!(
            "{}{state}",
            Selector::from(crate::model::labels::read(&service.field("spec.selector")).unwrap())
        )
    }

    /// Sends the controller's empty patch to the Service, and then returns its [`selector`](Self::selector).
    pub fn touched(&mut self) -> String {
        self.send(CONTROLLER, self.get("Service", "web").body());
        self.selector()
    }

    pub fn all(&self, is_wanted: impl Fn(&Object) -> bool) -> Result<Vec<Object>> {
        Ok(self.objects.iter().filter(|object| is_wanted(object)).cloned().collect())
    }
}

impl ClusterReader for Shop {
    fn pinned_workloads(&self, _: Option<&str>) -> Result<Vec<Object>> {
        self.all(|object| object.label(PinMark::KEY).is_some())
    }

    fn workload(&self, id: &Id) -> Result<Option<Object>> {
        Ok(self.all(|object| object.id == *id)?.pop())
    }

    fn pods(&self, _: &str, selector: &Selector) -> Result<Vec<Object>> {
        self.all(|object| object.kind.is("", "Pod") && selector.matches(&object.labels()))
    }

    fn policies(&self, _: &str) -> Result<Vec<Object>> {
        self.all(|object| is_access_policy(&object.kind))
    }

    fn namespace(&self, name: &str) -> Result<Option<Object>> {
        let labels = json!({GUARD_LABEL: "repair"});
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
        Ok((name == "shop").then(|| self.read(&namespace)))
    }
}
