//! Following a repair through to Services, budgets, policies and placement terms.

use serde_json::{Value, json};

use crate::support::*;

fn web(selector: &str) -> Vec<Value> {
    vec![deployment("web", selector, ""), service("web", selector)]
}

#[test]
fn a_service_stays_held_on_a_retry_and_is_let_go_once_the_pods_allow() {
    let new = web("app=web,team=a");
    let applied = objects(&upgrade(&web("app=web"), &new).exits(0).stdout);
    let service_after =
        |pods: &[Value]| upgrade(&[&applied, pods].concat(), &new).exits(0).selector("Service", "web");
    let (old_pod, new_pod) = (pod_of("web", "old", "app=web"), pod_of("web", "new", "app=web,team=a"));
    assert_eq!(service_after(&[]), labels("app=web"));
    assert_eq!(service_after(&[old_pod, new_pod.clone()]), labels("app=web"));
    assert_eq!(service_after(&[new_pod]), labels("app=web,team=a"));
}

#[test]
fn a_placement_term_stays_held_even_then() {
    let term = |selector| json!([{"topologyKey": "zone", "labelSelector": matching(selector)}]);
    let spread = |selector| {
        deployment("web", selector, "").with("/spec/template/spec/topologySpreadConstraints", term(selector))
    };
    let new = [spread("app=web,team=a")];
    let first = upgrade(&[spread("app=web")], &new).exits(0);
    let live = [first.object("Deployment", "web"), pod_of("web", "new", "app=web,team=a")];
    assert_eq!(upgrade(&live, &new).exits(0).stdout, first.stdout);
    assert_eq!(live[0]["spec"]["template"]["spec"]["topologySpreadConstraints"], term("app=web"));
}

#[test]
fn a_placement_term_does_not_change_back_once_another_workloads_old_pods_are_gone() {
    let spread = |selector| {
        deployment("web", selector, "").with(
            "/spec/template/spec/topologySpreadConstraints",
            json!([{"labelSelector": matching(selector)}]),
        )
    };
    let new = [deployment("other", "tier=a", ""), spread("app=web")];
    let first = upgrade(&[deployment("other", "tier=a", "app=web"), spread("app=web,tier=b")], &new).exits(0);
    assert_eq!(upgrade(&objects(&first.stdout), &new).exits(0).stdout, first.stdout);
}

#[test]
fn a_budget_over_old_and_new_values_takes_both_and_a_service_cannot() {
    let old = [deployment("web", "app=old", ""), deployment("canary", "app=new,role=canary", "")];
    let new = |consumer| {
        [deployment("web", "app=new", "role=web"), deployment("canary", "app=new,role=canary", ""), consumer]
    };
    let run = upgrade(&old, &new(budget("all", matching("app=new")))).exits(0);
    assert_eq!(
        run.selector("PodDisruptionBudget", "all"),
        json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["old", "new"]}]})
    );
    upgrade(&old, &new(service("all", "app=new"))).refuses("consumer-conflict").says("Service all");
}

#[test]
fn an_exclusion_goes_on_excluding() {
    let not_in = |values: &[&str]| json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": values}]});
    let new = [
        deployment("web", "app=new", ""),
        deployment("db", "app=db", ""),
        policy("p", not_in(&["new"]), json!([])),
    ];
    let run = upgrade(&[deployment("web", "app=old", "")], &new).exits(0);
    assert_eq!(run.object("NetworkPolicy", "p")["spec"]["podSelector"], not_in(&["new", "old"]));
}

#[test]
fn a_policy_that_was_narrowed_is_not_opened_again() {
    let with = |selector, peer| {
        [deployment("web", selector, ""), policy("p", json!({}), json!([{"podSelector": peer}]))]
    };
    let run =
        upgrade(&with("app=web", json!({})), &with("app=web,team=a", matching("app=web,team=a"))).exits(0);
    assert_eq!(
        run.object("NetworkPolicy", "p")["spec"]["ingress"][0]["from"][0]["podSelector"],
        matching("app=web")
    );
}

#[test]
fn peers_respect_namespaces_and_their_labels() {
    let in_shop = |object: Value| object.with("/metadata/namespace", "shop");
    let peer =
        |namespace| json!({"namespaceSelector": matching(namespace), "podSelector": matching("app=new")});
    let peers = json!([
        peer("kubernetes.io/metadata.name=shop"),
        peer("kubernetes.io/metadata.name=other"),
        peer("team=a"),
        peer("team=b")
    ]);
    let namespace = object("v1", "Namespace", "shop", json!({})).with("/metadata/labels", labels("team=a"));
    let run = upgrade(
        &[in_shop(deployment("web", "app=old", ""))],
        &[namespace, in_shop(deployment("web", "app=new", "")), in_shop(policy("p", json!({}), peers))],
    );
    let policy = run.exits(0).object("NetworkPolicy", "p");
    let values: Vec<_> = policy["spec"]["ingress"][0]["from"]
        .as_array()
        .unwrap()
        .iter()
        .map(|peer| &peer["podSelector"]["matchLabels"]["app"])
        .collect();
    assert_eq!(values, ["old", "new", "new", "new", "old"]);
    assert_eq!(
        policy["spec"]["ingress"][0]["from"][4]["namespaceSelector"],
        matching("kubernetes.io/metadata.name=shop,team=a")
    );
}

#[test]
fn a_per_replica_key_stays() {
    let with = |selector: &str| {
        [
            workload("StatefulSet", "db", selector, ""),
            service("db-0", &format!("{selector},apps.kubernetes.io/pod-index=0")),
        ]
    };
    assert_eq!(
        upgrade(&with("app=old"), &with("app=new")).exits(0).selector("Service", "db-0"),
        labels("app=old,apps.kubernetes.io/pod-index=0")
    );
}

#[test]
fn a_consumer_with_no_target_must_not_gain_one() {
    let new = [deployment("web", "app=new", ""), service("stray", "app=old")];
    upgrade(&web("app=old"), &new).refuses("consumer-conflict");
    upgrade(&[deployment("web", "app=old", ""), service("stray", "app=old")], &new).exits(0);
    upgrade(&[deployment("web", "app=old", "")], &new).exits(0);
}

#[test]
fn a_consumers_own_change_is_reported_and_not_edited() {
    for (new, rule) in [
        (vec![deployment("web", "app=web", "tier=a"), service("web", "app=web,tier=a")], "traffic-gap"),
        (
            vec![
                deployment("web", "app=web", ""),
                service("web", "app=typo"),
                service("outside", "app=elsewhere"),
            ],
            "consumer-selects-nothing",
        ),
    ] {
        let run = upgrade(&web("app=web"), &new).exits(0);
        assert_eq!((run.rules(), &run.stdout), (vec![rule], &stream(&new)));
    }
}

#[test]
fn a_half_applied_upgrade_is_mended_and_named() {
    let run = upgrade(
        &[deployment("web", "app=web", ""), service("web", "app=web,team=a").with("/metadata/uid", "1")],
        &web("app=web,team=a"),
    )
    .exits(0);
    assert_eq!(run.selector("Service", "web"), labels("app=web"));
    run.says("warning[half-applied]").says("pods have: app=web").says("`selector-guard mend`");
}

#[test]
fn a_service_of_another_group_is_no_service() {
    let knative = service("web", "app=new").with("/apiVersion", "serving.knative.dev/v1");
    assert_eq!(
        upgrade(&web("app=old"), &[deployment("web", "app=new", ""), knative.clone()])
            .exits(0)
            .object("Service", "web"),
        knative
    );
}
