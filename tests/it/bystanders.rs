//! A repair leaves other people's pods, other rules and other bytes as they are.

use serde_json::{Value, json};

use crate::support::*;

fn anywhere(pods: &str) -> Value {
    json!({"namespaceSelector": {}, "podSelector": matching(pods)})
}

fn with_rules(rules: &[(u16, Value)]) -> Value {
    let rules: Value =
        rules.iter().map(|(port, peers)| json!({"from": peers, "ports": [{"port": port}]})).collect();
    policy("p", json!({}), json!([])).with("/spec/ingress", rules)
}

fn hook(pod_labels: &str) -> Value {
    object("v1", "Pod", "test", template("")["spec"].clone())
        .with("/metadata/labels", labels(pod_labels))
        .with("/metadata/annotations", json!({"helm.sh/hook": "test"}))
}

#[test]
fn a_rule_is_known_by_its_ports_from_a_render_a_dump_and_a_lock() {
    let old = [deployment("web", "app=web", ""), with_rules(&[(9187, json!([anywhere("app=web")]))])];
    let new = [
        deployment("web", "app=shop", ""),
        with_rules(&[5432, 9187].map(|port| (port, json!([anywhere("app=shop")])))),
    ];
    let dump = [old[0].clone(), old[1].clone().with("/spec/ingress/0/ports/0/protocol", "TCP")];
    let folder = Folder::new().with("old.yaml", stream(&old)).with("dump.yaml", stream(&dump));
    folder.guard("lock -n shop --output lock.yaml old.yaml", "").exits(0);
    let confined =
        anywhere("app=web").with("/namespaceSelector", matching("kubernetes.io/metadata.name=shop"));
    let expected =
        with_rules(&[(5432, json!([anywhere("app=shop"), confined])), (9187, json!([anywhere("app=web")]))]);
    for baseline in ["old.yaml", "dump.yaml", "lock.yaml"] {
        let run = folder.guard(&format!("-n shop --baseline {baseline}"), stream(&new)).exits(0);
        assert_eq!(run.object("NetworkPolicy", "p"), expected, "{baseline}");
    }
}

#[test]
fn a_new_policy_is_not_opened_to_another_releases_pods() {
    let both = |selector: &str, more| {
        ["web", "api"].map(|name| deployment(name, &format!("app={name},{selector}"), more))
    };
    let opening =
        policy("p", matching("part-of=shop,exposure=public"), json!([{"ipBlock": {"cidr": "0.0.0.0/0"}}]));
    let new = [&both("team=a", "part-of=shop,exposure=public")[..], std::slice::from_ref(&opening)].concat();
    assert_eq!(upgrade(&both("", "part-of=shop"), &new).exits(0).object("NetworkPolicy", "p"), opening);
}

#[test]
fn a_hook_follows_its_workload_and_bends_nothing() {
    let release = |name: &str, hook_labels: &str| {
        let own = format!("name={name},instance=prod");
        let fence = policy("p", matching(&own), json!([]));
        [
            deployment("web", &format!("{own},component=server"), ""),
            service("web", &own),
            fence,
            hook(&format!("{own},{hook_labels}")),
        ]
    };
    for hook_labels in ["component=server", "component=test"] {
        let run = upgrade(&release("web", hook_labels), &release("store", hook_labels)).exits(0);
        assert_eq!(objects(&run.stdout), release("web", hook_labels));
    }
}

#[test]
fn an_immutable_consumer_stays_pinned_once_the_pods_have_the_new_label() {
    let budget = |own| {
        object("policy.kruise.io/v1alpha1", "PodUnavailableBudget", "web", json!({"selector": matching(own)}))
    };
    let old =
        [deployment("web", "app=web", "team=a"), budget("app=web"), pod_of("web", "h", "app=web,team=a")];
    let new = [deployment("web", "app=web", "team=a"), budget("app=web,team=a")];
    assert_eq!(upgrade(&old, &new).exits(0).selector("PodUnavailableBudget", "web"), matching("app=web"));
    Folder::new()
        .with("old.yaml", stream(&old))
        .guard("check --baseline old.yaml", stream(&new))
        .exits(1)
        .says("selector-changed");
    upgrade(&old, &[new[0].clone(), deployment("api", "app=api", ""), budget("app=api")])
        .refuses("immutable-field");
}

#[test]
fn a_selector_that_cannot_be_translated_is_named_when_it_misses_the_running_pods() {
    let calico =
        |selector: &str| object("projectcalico.org/v3", "NetworkPolicy", "p", json!({"selector": selector}));
    let unknown = object("example.com/v1", "Shield", "s", json!({"podSelector": matching("name=web")}));
    let policies = [calico("name == 'web' || name == 'api'"), calico("has(name) || has(other)")];
    for (consumer, code) in policies.map(|policy| (policy, 1)).into_iter().chain([(unknown, 0)]) {
        upgrade(&[deployment("web", "app=web", "")], &[deployment("web", "name=web", ""), consumer])
            .exits(code)
            .says("which the running pods of Deployment web do not have");
    }
}

#[test]
fn an_alias_in_a_list_item_of_no_interest_keeps_its_value() {
    let list = "kind: List\nitems:\n- kind: Deployment\n  apiVersion: apps/v1\n  metadata: {name: web}\n  spec:\n    \
        selector: {matchLabels: {app: &app shop}}\n    template: {metadata: {labels: {app: shop}}}\n\
        - kind: ServiceAccount\n  metadata:\n    name: *app\n- kind: ConfigMap\n  metadata: {name: last}\n";
    for running in ["app=web", "name=web"] {
        let folder = Folder::new().with("old.yaml", stream(&[deployment("web", running, "")]));
        let run = folder.guard("--baseline old.yaml", list).exits(0);
        assert_eq!(run.object("ServiceAccount", "shop")["metadata"]["name"], "shop");
    }
}

#[test]
fn a_blank_label_stays_blank() {
    let release = |own| {
        let web = deployment("web", own, "").with("/spec/selector/matchLabels/track", Value::Null);
        [
            web.with("/spec/template/metadata/labels/track", Value::Null),
            service("web", own).with("/spec/selector/track", Value::Null),
        ]
    };
    let run = upgrade(&release("app=web"), &release("app=shop")).exits(0);
    assert_eq!(objects(&run.stdout), release("app=web"));
}

#[test]
fn a_service_that_gets_its_first_selector_keeps_it() {
    let external =
        object("v1", "Service", "db", json!({"type": "ExternalName", "externalName": "db.example.com"}));
    for renamed in ["name=db", "app=pg"] {
        let run = upgrade(
            &[deployment("db", "app=db", ""), external.clone()],
            &[deployment("db", renamed, ""), service("db", renamed)],
        );
        assert_eq!(run.exits(0).selector("Service", "db"), labels("app=db"));
    }
}
