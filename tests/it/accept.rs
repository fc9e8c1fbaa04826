//! Known damage is refused, and `--accept` goes ahead anyway.

use serde_json::{Value, json};

use crate::support::*;

/// Two workloads share a selector. The release parts them, and their Services, by a label that no running pod has.
fn parted(by: fn(&str) -> String) -> Vec<Value> {
    let pair = |name| [deployment(name, &by(name), ""), service(name, &by(name))];
    ["read", "write"].into_iter().flat_map(pair).collect()
}

fn running() -> Folder {
    Folder::new()
        .with("old.yaml", stream(&parted(|_| "app=store".into())))
        .with("new.yaml", stream(&parted(|name| format!("app=store,part={name}"))))
}

fn in_cluster(object: Value) -> Value {
    object.with("/metadata/uid", "1").with("/metadata/namespace", "shop")
}

#[test]
fn a_gap_is_refused_until_it_is_accepted_and_then_the_pins_stay() {
    let folder = running();
    let filter =
        |options: &str| folder.guard(&format!("--baseline old.yaml {options}"), folder.read("new.yaml"));
    filter("")
        .refuses("traffic-gap")
        .says("--accept Service/read")
        .says("would also select the pods of Deployment write");
    filter("--accept Service/read").refuses("traffic-gap");
    folder.write("off.yaml", "spec: {rules: {traffic-gap: \"off\"}}");
    filter("--config off.yaml").refuses("traffic-gap");
    folder.write("c.yaml", "spec: {accept: [Service/read]}");
    for options in [
        "--accept service/read --accept Service/write",
        "--accept '*'",
        "--config c.yaml --accept 'Service/w*'",
    ] {
        let run = filter(options).exits(0).says("warning[traffic-gap]");
        assert_eq!(run.selector("Deployment", "read"), matching("app=store"));
    }
    filter("--accept read").rejects("KIND/NAME");
}

#[test]
fn a_service_that_stops_asking_for_a_role_has_pods_to_lose() {
    let old = [
        deployment("db", "app=db", ""),
        service("db", "app=db,role=primary"),
        deployment("other", "name=pg", ""),
    ];
    upgrade(&old, &[deployment("db", "name=pg", ""), service("db", "name=pg")]).refuses("traffic-gap");
}

#[test]
fn a_peer_that_is_accepted_does_not_fail_the_repair_of_the_one_beside_it() {
    let local = json!({"podSelector": {
        "matchLabels": {"tier": "c"},
        "matchExpressions": [{"key": "role", "operator": "NotIn", "values": ["replica"]}],
    }});
    let peers = json!([local, local.clone().with("/namespaceSelector", json!({}))]);
    let new = [
        deployment("a", "team=c", "app=c"),
        deployment("b", "tier=c", "team=a"),
        policy("p", json!({}), peers),
    ];
    let folder = Folder::new().with("old.yaml", stream(&[deployment("a", "tier=c", "")]));
    let filter =
        |options: &str| folder.guard(&format!("--baseline old.yaml -n shop {options}"), stream(&new));
    filter("").refuses("consumer-conflict");
    filter("--accept NetworkPolicy/p").exits(0);
}

#[test]
fn every_command_takes_it() {
    let folder = running();
    for command in ["check", "lock", "patches --for kustomize"] {
        folder.guard(&format!("{command} --baseline old.yaml new.yaml"), "").exits(1);
        folder.guard(&format!("{command} --baseline old.yaml new.yaml --accept '*'"), "").exits(0);
    }
    folder.guard("--accept '*' --baseline missing.yaml", folder.read("new.yaml")).rejects("missing.yaml");
}

#[test]
fn somebody_elses_service_or_policy_stops_a_repair_and_not_an_ordinary_upgrade() {
    for outside in [service("legacy", "tier=front"), policy("legacy", matching("tier=front"), json!([]))] {
        let old = [in_cluster(deployment("web", "app=web", "tier=front")), in_cluster(outside)];
        upgrade(&old, &[deployment("web", "app=web,team=a", "")])
            .refuses("outside-consumer")
            .says("/legacy`");
        upgrade(&old, &[deployment("web", "app=web", "")]).exits(0).says("warning[outside-consumer]");
    }
}

#[test]
fn an_access_that_the_render_takes_away_is_not_given_back() {
    let fence = |peer| policy("db", matching("app=db"), json!([{"podSelector": matching(peer)}]));
    let (before, after) = (deployment("web", "app=web,access=db", ""), deployment("web", "app=web", ""));
    upgrade(&[before.clone(), fence("access=db")], &[after.clone(), fence("access=db")])
        .refuses("consumer-conflict");
    upgrade(&[in_cluster(before), in_cluster(fence("access=db"))], &[after]).refuses("outside-consumer");
    // A new name is no such thing, and the pin is what keeps somebody else's policy working.
    let old = [in_cluster(deployment("web", "app=web", "")), in_cluster(fence("app=web"))];
    upgrade(&old, &[deployment("web", "app=shop", "")]).exits(0);
}

#[test]
fn nothing_that_was_not_compared_is_called_fine() {
    let folder = Folder::new()
        .with("other.yaml", stream(&[deployment("other", "app=web", "")]))
        .with("cut.yaml", "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n")
        .with("empty.yaml", "");
    let render = stream(&[deployment("web", "app=shop", "")]);
    folder.guard("check --baseline other.yaml", &render).exits(1).says("error[baseline-unmatched]");
    folder.guard("--baseline other.yaml", &render).exits(0).says("warning[baseline-unmatched]");
    folder.guard("--baseline cut.yaml", &render).rejects("it has no selector").says("cut.yaml:1");
    folder.guard("--config empty.yaml", &render).rejects("the config empty.yaml is empty");
}
