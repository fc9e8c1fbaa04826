//! The webhook, called by the real API server.

mod clients;
mod holds;
mod server;

use serde_json::{Value, json};

use super::rig::webhook::*;
use super::rig::*;
use crate::support::*;

fn running(kind: &str, selector: &str) -> Rig {
    let rig = Rig::new().guarded("repair");
    rig.apply(&app(kind, selector, "1")).exits(0);
    rig.settle(&format!("{kind}/web"));
    rig
}

fn selector_of(rig: &Rig, resource: &str) -> Value {
    rig.get(resource)["spec"]["selector"].clone()
}

/// The reasons of the webhook's own Events.
fn events(rig: &Rig) -> Vec<String> {
    let all = api().call(
        "GET",
        &format!("/apis/events.k8s.io/v1/namespaces/{}/events", rig.namespace),
        json!(null),
    );
    let own = all["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["reportingController"] == "selector-guard");
    own.map(|event| event["reason"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn await_event(rig: &Rig, reason: &str) {
    eventually(&format!("there is the Event {reason}"), || events(rig).iter().any(|own| own == reason));
}

#[test]
#[ignore = "needs a cluster"]
fn both_operator_examples_are_mended_with_no_delete() {
    let _webhook = Webhook::start("");
    let example = |name: &str| {
        let rig = Rig::new().guarded("repair");
        for file in ["running.yaml", "rendered.yaml"] {
            let text = std::fs::read_to_string(in_repository(&format!("examples/{name}/{file}")))
                .unwrap_or_default();
            let here = objects(&text)
                .into_iter()
                .map(|object| object.with("/metadata/namespace", rig.namespace.as_str()));
            rig.folder.write(file, stream(&here.collect::<Vec<_>>()));
        }
        rig
    };
    let rig = example("kaap");
    rig.sh("kubectl create -f rendered.yaml").exits(0).says("pod-label-added");
    rig.sh("kubectl rollout status statefulsets --timeout 90s").exits(0);
    await_event(&rig, "PodLabelAdded");

    let rig = example("open-data-hub");
    let apply = |file| {
        rig.sh(&format!(
            "kubectl apply --server-side -f {file} && kubectl rollout status deployments --timeout 90s"
        ))
    };
    let uids =
        || Vec::from_iter(rig.list("deployments").iter().map(|workload| workload["metadata"]["uid"].clone()));
    apply("running.yaml").exits(0);
    let before = uids();
    apply("rendered.yaml").exits(0).says("selector-pinned");
    assert_eq!(uids(), before);
    for wanted in
        objects(&rig.folder.read("rendered.yaml")).iter().filter(|object| object["kind"] == "Service")
    {
        let name = wanted["metadata"]["name"].as_str().unwrap();
        eventually("the Service is let go, and has its pods", || {
            selector_of(&rig, &format!("services/{name}")) == wanted["spec"]["selector"]
                && rig.ready_endpoints(name) > 0
        });
    }
}

#[test]
#[ignore = "needs a cluster"]
fn it_acts_only_where_it_is_asked_to() {
    let _webhook = Webhook::start("");
    let rig = running("Deployment", "app=web");
    let changed = app("Deployment", "app=shop", "1");
    rig.folder.write("new.yaml", stream(&changed));
    rig.sh("kubectl apply --dry-run=server -f new.yaml")
        .exits(0)
        .says("selector-held")
        .says("selector-pinned");
    let ignored =
        changed[1].clone().with("/metadata/annotations", json!({"selector-guard.dev/ignore": "true"}));
    rig.apply(&[ignored]).exits(1).says("field is immutable");
    assert_eq!((events(&rig), &rig.get("services/web")["metadata"]["labels"]), (vec![], &json!(null)));

    let rig = rig.guarded("warn");
    rig.apply(&changed).exits(1).says("field is immutable").says("set to warn: [selector-pinned]");
    assert_eq!(selector_of(&rig, "services/web"), labels("app=shop"));

    rig.folder.write(
        "odd.yaml",
        stream(&[deployment("odd", "app=a", "").with("/spec/selector", matching("app=a,b=c"))]),
    );
    for namespace in ["kube-system", "selector-guard"] {
        let label = format!("kubectl label namespace {namespace} selector-guard.dev/guard");
        let line = format!(
            "{label}=repair && sleep 1; kubectl create --dry-run=server -n {namespace} -f odd.yaml; {label}-"
        );
        rig.sh(&line).says("`selector` does not match template `labels`");
    }
    let unlabelled = Rig::new();
    assert!(
        !unlabelled.apply(&objects(&rig.folder.read("odd.yaml"))).exits(1).stderr.contains("selector-guard")
    );
}

#[test]
#[ignore = "needs a cluster"]
fn a_pin_that_would_defeat_a_policy_is_denied_in_either_order() {
    let _webhook = Webhook::start("");
    let (rig, other) = (running("Deployment", "app=web"), Rig::new());
    let renamed = app("Deployment", "app=shop", "1");
    let peer = json!({"namespaceSelector": matching(&format!("kubernetes.io/metadata.name={}", rig.namespace)), "podSelector": matching("app=shop")});
    other.apply(&[policy("grant", json!({}), json!([peer]))]).exits(0);
    rig.folder.write("renamed.yaml", stream(&renamed[1..]));
    rig.sh("kubectl apply --dry-run=server -f renamed.yaml").exits(0).says("policy-defeated");
    rig.apply(&renamed[1..]).exits(1).says("denied the request: [policy-defeated] NetworkPolicy");
    await_event(&rig, "PolicyDefeated");

    other.sh("kubectl delete networkpolicy grant").exits(0);
    rig.apply(&renamed).exits(0);
    rig.apply(&[policy("fence", matching("app=shop"), json!([]))])
        .exits(1)
        .says("would not select the pods of Deployment");
    let both = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["shop", "web"]}]});
    rig.apply(&[policy("fence", both.clone(), json!([]))]).exits(0);
    assert_eq!(rig.get("networkpolicies/fence")["spec"]["podSelector"], both);
}

#[test]
#[ignore = "needs a cluster"]
fn audit_lists_the_pin_and_the_hold_and_migrate_ends_both() {
    let _webhook = Webhook::start("");
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        let rig = running(kind, "app=web");
        let mut watch = rig.watch("web");
        rig.folder.write("new.yaml", stream(&app(kind, "app=shop", "1")));
        rig.sh("kubectl apply -f new.yaml").exits(0);
        assert_eq!(rig.sh("selector-guard audit -n $NS").rules(), ["selector-held", "admission-pinned"]);

        rig.sh("selector-guard migrate new.yaml --yes --timeout 90s && kubectl apply -f new.yaml").exits(0);
        rig.settle(&format!("{kind}/web"));
        assert_eq!(selector_of(&rig, "services/web"), labels("app=shop"));
        assert_eq!(selector_of(&rig, &format!("{}s/web", kind.to_lowercase())), matching("app=shop"));
        assert_eq!(rig.sh("selector-guard audit -n $NS").rules(), [""; 0]);
        assert!(watch.fewest() >= REPLICAS - 1);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn claim_templates_and_a_jobs_labels_are_pinned_and_what_cannot_be_is_named() {
    let _webhook = Webhook::start("");
    let rig = Rig::new().guarded("repair");
    let release = |more: &str, size| {
        [stateful_set("db", "app=db", more, size), job("seed", &format!("app=seed,{more}"))]
    };
    rig.apply(&release("", "1Gi")).exits(0);
    rig.apply(&release("team=a", "1Gi")).exits(0).says("claim-metadata-pinned").says("job-labels-pinned");
    rig.apply(&release("", "2Gi")).exits(1).says("[immutable-field]").says("resources.requests.storage");
}
