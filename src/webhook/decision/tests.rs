//! Requests against a namespace that is kept in memory.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::*;
use crate::model::testing::{labels, selector};
use crate::model::{HoldMark, Origin, PinMark, Place};
use crate::yaml::Node;

const WAIT: Duration = Duration::from_secs(300);

struct Shop {
    kinds: Kinds,
    objects: Vec<Object>,
    now: SystemTime,
}

fn manifest(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "shop"}, "spec": spec})
}

fn deployment(name: &str, own: &str, more: &str) -> Value {
    let template = json!({"metadata": {"labels": labels(&format!("{own},{more}"))}});
    manifest("apps/v1", "Deployment", name, json!({"selector": selector(own), "template": template}))
}

fn service(own: &str) -> Value {
    manifest("v1", "Service", "web", json!({"selector": labels(own)}))
}

fn policy(subject: &str, peers: &[&str]) -> Value {
    let peers: Vec<_> = peers.iter().map(|peer| json!({"podSelector": selector(peer)})).collect();
    let spec = json!({"podSelector": selector(subject), "ingress": [{"from": peers}]});
    manifest("networking.k8s.io/v1", "NetworkPolicy", "fence", spec)
}

impl Shop {
    /// The Deployment `web` with one ready pod, and its Service.
    fn running(own: &str, more: &str) -> Self {
        let mut shop = Self { kinds: Kinds::with(&[]), objects: Vec::new(), now: SystemTime::UNIX_EPOCH };
        shop.apply(deployment("web", own, more));
        shop.apply(service(&format!("{own},{more}")));
        shop.start_pod("web", "old", true);
        shop
    }

    fn read(&self, body: &Value) -> Object {
        let api_version = body["apiVersion"].as_str().unwrap();
        let kind = self.kinds.find(None, body["kind"].as_str().unwrap()).unwrap();
        let place = Place::Cluster { kubectl_options: Default::default() };
        Object::new(kind.clone(), api_version, Origin { node: Node::from(body), place })
    }

    fn get(&self, kind: &str, name: &str) -> &Object {
        self.objects.iter().find(|object| object.id.kind == kind && object.id.name == name).unwrap()
    }

    fn store(&mut self, body: &Value) {
        let object = self.read(body);
        self.objects.retain(|other| other.id != object.id);
        self.objects.push(object);
    }

    fn start_pod(&mut self, workload: &str, hash: &str, is_ready: bool) {
        let mut pod = manifest("v1", "Pod", hash, json!({}));
        pod["metadata"]["labels"] = json!(self.get("Deployment", workload).pod_labels());
        pod["metadata"]["labels"]["pod-template-hash"] = hash.into();
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{workload}-{hash}"), "controller": true}]);
        pod["status"] =
            json!({"conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]});
        self.store(&pod);
    }

    fn end_pod(&mut self, name: &str) {
        self.objects.retain(|object| object.id.name != name);
    }

    /// Gives the rules of the findings.
    fn send(&mut self, writer: &str, body: Value) -> Vec<&'static str> {
        let object = self.read(&body);
        let stored = self.objects.iter().find(|stored| stored.id == object.id).cloned();
        let writer = Writer::new(writer.into(), &object);
        let arrival =
            Arrival { object, stored, writer, kinds: &self.kinds, now: self.now, longest_wait: WAIT };
        let decision = decide(&arrival, self).unwrap();
        if !decision.findings.iter().any(Finding::is_error) {
            self.store(decision.object.as_ref().unwrap_or(&body));
        }
        decision.findings.iter().map(|finding| finding.rule.name()).collect()
    }

    fn apply(&mut self, body: Value) -> Vec<&'static str> {
        self.send("helm", body)
    }

    /// The Service's selector, with a mark of its state if it is held.
    fn selector(&self) -> String {
        let service = self.get("Service", "web");
        let state = HoldMark::of(service)
            .map_or("", |hold| if hold.follows.is_empty() { " waiting" } else { " following" });
        format!(
            "{}{state}",
            Selector::from(crate::model::labels::read(&service.field("spec.selector")).unwrap())
        )
    }

    /// The same, after the controller's empty patch.
    fn touched(&mut self) -> String {
        self.send(CONTROLLER, self.get("Service", "web").body());
        self.selector()
    }

    fn all(&self, is_wanted: impl Fn(&Object) -> bool) -> Result<Vec<Object>> {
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

    fn namespace(&self, _: &str) -> Result<Option<Object>> {
        Ok(None)
    }
}

#[test]
fn a_service_keeps_its_pods_through_any_change_in_either_order() {
    for ((own, more), bridge, last) in [
        (("app=web,team=a", "tier=a"), "app=web,tier=a", "app=web,team=a,tier=a"),
        (("app=shop", "tier=a"), "app=web,tier=a", "app=web,tier=a following"),
        (("name=web", "tier=a"), "app=web,tier=a", "name=web,tier=a"),
        (("app=web", "tier=b"), "app=web", "app=web,tier=b"),
    ] {
        for is_service_first in [true, false] {
            let mut shop = Shop::running("app=web", "tier=a");
            let (front, back) = (service(&format!("{own},{more}")), deployment("web", own, more));
            if is_service_first {
                shop.apply(front.clone());
                assert_eq!(shop.touched(), "app=web,tier=a waiting");
            }
            shop.apply(back);
            shop.apply(front);
            assert_eq!(shop.touched(), format!("{bridge} following"));
            shop.now += 2 * WAIT;
            shop.start_pod("web", "new", true);
            assert_eq!(shop.touched(), format!("{bridge} following"));
            shop.end_pod("old");
            assert_eq!(shop.touched(), last);
        }
    }
}

#[test]
fn a_hold_that_nothing_follows_ends_in_time_however_often_it_is_asked_for() {
    let mut shop = Shop::running("app=web", "");
    for _ in 0..2 {
        assert_eq!(shop.apply(service("app=none")), ["selector-held"]);
        assert_eq!(shop.touched(), "app=web waiting");
        shop.now += WAIT / 2;
    }
    assert_eq!(shop.send(CONTROLLER, shop.get("Service", "web").body()), ["hold-ended"]);
    assert_eq!(shop.selector(), "app=none");
}

#[test]
fn a_switch_waits_only_while_the_other_pods_are_not_ready() {
    for (is_ready, expected) in [(true, "app=green"), (false, "app=blue waiting")] {
        let mut shop = Shop::running("app=blue", "");
        shop.apply(deployment("green", "app=green", ""));
        shop.start_pod("green", "new", is_ready);
        shop.apply(service("app=green"));
        assert_eq!(shop.selector(), expected);
        shop.start_pod("green", "new", true);
        assert_eq!(shop.touched(), "app=green");
    }
}

#[test]
fn narrowing_to_a_ready_pod_is_not_held_and_a_run_time_label_survives_a_pin() {
    let mut shop = Shop::running("app=db", "");
    shop.start_pod("web", "leader", true);
    let mut leader = shop.get("Pod", "leader").body();
    leader["metadata"]["labels"]["role"] = "primary".into();
    shop.store(&leader);
    assert!(shop.apply(service("app=db,role=primary")).is_empty());
    shop.apply(deployment("web", "app=pg", ""));
    shop.apply(service("app=pg,role=primary"));
    assert_eq!(shop.selector(), "app=db,role=primary following");
}

#[test]
fn only_the_one_who_asked_can_take_a_change_back() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(service("app=shop"));
    shop.apply(deployment("web", "app=shop", ""));
    let marks = |shop: &Shop| (PinMark::of(shop.get("Deployment", "web")).is_some(), shop.selector());
    for (writer, expected) in [("autoscaler", (true, "app=web waiting")), ("helm", (false, "app=web"))] {
        shop.send(writer, service("app=web"));
        shop.send(writer, deployment("web", "app=web", ""));
        assert_eq!(marks(&shop), (expected.0, expected.1.to_owned()));
    }
}

#[test]
fn a_service_is_not_given_labels_that_its_workload_has_given_up() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(service("app=web,tier=b"));
    shop.apply(deployment("web", "app=web", "tier=b"));
    shop.start_pod("web", "new", true);
    assert_eq!(shop.touched(), "app=web following");
    shop.send("kubectl-rollout", deployment("web", "app=web", ""));
    assert_eq!(shop.touched(), "app=web");
}

#[test]
fn a_selector_that_was_changed_while_the_webhook_was_down_stays() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(service("app=shop"));
    let mut changed = shop.get("Service", "web").body();
    changed["spec"]["selector"] = json!(labels("app=other"));
    shop.store(&changed);
    shop.now += WAIT;
    assert_eq!((shop.touched(), shop.get("Service", "web").label(HoldMark::KEY)), ("app=other".into(), None));
}

#[test]
fn a_merged_second_apply_stores_the_same_objects() {
    let mut shop = Shop::running("app=web", "");
    let mut stored = Vec::new();
    for arriving in ["name=web", "app=web,name=web"] {
        shop.apply(service(arriving));
        shop.apply(deployment("web", arriving, ""));
        shop.touched();
        stored.push(["Service", "Deployment"].map(|kind| shop.get(kind, "web").body()));
        shop.now += WAIT;
    }
    assert_eq!(stored[0], stored[1]);
}

#[test]
fn a_pin_is_denied_exactly_where_a_policy_tells_the_labels_apart() {
    for (fence, is_denied) in [
        (policy("app=shop", &[]), true),
        (policy("app=shop,role=primary", &[]), true),
        (policy("app=db", &["app=shop"]), true),
        (policy("app=db", &["app=web"]), true),
        (policy("app=db", &["app!=shop"]), true),
        (policy("app=web", &[]), false),
        (policy("app=shop|web", &[]), false),
        (policy("app=db", &["app=shop", "app=web"]), false),
        (policy("", &["role=primary"]), false),
    ] {
        let mut shop = Shop::running("app=web", "");
        shop.apply(fence.clone());
        assert_eq!(
            shop.apply(deployment("web", "app=shop", "")).contains(&"policy-defeated"),
            is_denied,
            "{fence}"
        );
    }
}

#[test]
fn a_policy_that_comes_after_the_pin_is_denied_unless_it_is_written_for_the_real_labels() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(deployment("web", "app=shop", ""));
    assert_eq!(shop.apply(policy("app=shop", &[])), ["policy-defeated"]);
    assert!(shop.apply(policy("app=db", &["app=web"])).is_empty());
    assert!(!shop.apply(deployment("web", "app=shop", "version=2")).contains(&"policy-defeated"));
}

#[test]
fn a_placement_term_follows_another_workloads_pin() {
    let mut shop = Shop::running("app=web", "");
    shop.apply(deployment("web", "app=shop", ""));
    let mut cache = deployment("cache", "app=cache", "");
    let terms = Path::dotted(
        "spec.template.spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution",
    );
    terms.set(&mut cache, json!([{"labelSelector": selector("app=shop")}]));
    shop.apply(cache);
    assert_eq!(shop.get("Deployment", "cache").get(&terms), json!([{"labelSelector": selector("app=web")}]));
}

#[test]
fn an_ignored_object_is_left_alone() {
    let mut shop = Shop::running("app=web", "");
    for mut body in [service("app=shop"), deployment("web", "app=shop", "")] {
        body["metadata"]["annotations"] = json!({crate::model::IGNORE_ANNOTATION: "true"});
        assert!(shop.apply(body.clone()).is_empty());
        assert_eq!(shop.get(body["kind"].as_str().unwrap(), "web").body(), body);
    }
}

#[test]
fn no_value_in_any_field_makes_a_decision_fail() {
    fn pointers(value: &Value, here: &str) -> Vec<String> {
        let within: Vec<(String, &Value)> = match value {
            Value::Object(map) => map.iter().map(|(key, inner)| (key.replace('/', "~1"), inner)).collect(),
            Value::Array(items) => {
                items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
            }
            _ => Vec::new(),
        };
        let deeper = within.into_iter().flat_map(|(key, inner)| pointers(inner, &format!("{here}/{key}")));
        deeper.chain([here.to_owned()]).collect()
    }
    for (kind, name) in [("Service", "web"), ("Deployment", "web"), ("NetworkPolicy", "fence")] {
        let mut shop = Shop::running("app=web", "");
        for body in [deployment("web", "app=shop", ""), service("app=shop"), policy("app=db", &["app=web"])] {
            shop.apply(body);
        }
        let (objects, sound) = (shop.objects.clone(), shop.get(kind, name).body());
        for pointer in pointers(&sound, "").into_iter().filter(|pointer| pointer.matches('/').count() > 1) {
            for odd in [json!(null), json!(7), json!("\u{1b}{"), json!([{}]), json!({"a": []})] {
                let mut body = sound.clone();
                *body.pointer_mut(&pointer).unwrap() = odd;
                // As the arriving object, and then as the stored one.
                shop.objects = objects.clone();
                shop.apply(body.clone());
                shop.store(&body);
                assert!(!shop.apply(sound.clone()).contains(&"internal-fault"), "{body}");
            }
        }
    }
}
