//! The peers of one policy rule are alternatives, so a repair is judged by what they admit together.

use serde_json::{Value, json};

use crate::support::*;

/// A policy with one rule. A peer that is written `*/app=web` looks into every namespace.
fn admitting(peers: &[&str], ports: &[u16]) -> Value {
    let peer = |text: &&str| match text.strip_prefix("*/") {
        Some(labels) => json!({"namespaceSelector": {}, "podSelector": matching(labels)}),
        None => json!({"podSelector": matching(text)}),
    };
    let ports: Vec<_> = ports.iter().map(|port| json!({"port": port})).collect();
    let rule = json!({"from": Vec::from_iter(peers.iter().map(peer)), "ports": ports});
    policy("gate", json!({}), json!([])).with("/spec/ingress", json!([rule]))
}

fn upgrade_in_shop(old: &[Value], new: &[Value]) -> Run {
    Folder::new()
        .with("old.yaml", stream(old))
        .guard("--verbose --namespace shop --baseline old.yaml", stream(new))
}

/// The peers in the output, written as for [`admitting`].
fn peers(run: &Run) -> Vec<String> {
    let written = |peer: &Value| {
        let labels = peer["podSelector"]["matchLabels"].as_object().unwrap();
        let mut labels: Vec<_> =
            labels.iter().map(|(key, value)| format!("{key}={}", value.as_str().unwrap())).collect();
        labels.sort();
        let scope = if peer["namespaceSelector"] == json!({}) { "*/" } else { "" };
        format!("{scope}{}", labels.join(","))
    };
    run.object("NetworkPolicy", "gate")["spec"]["ingress"][0]["from"]
        .as_array()
        .unwrap()
        .iter()
        .map(written)
        .collect()
}

#[test]
fn a_rule_that_admits_all_the_right_pods_stays_as_rendered() {
    // `worker` is admitted today as `tier=back`, and is meant to be admitted as `name=worker` from now on.
    let api = deployment("api", "app=api", "tier=back");
    let old = [api.clone(), deployment("worker", "tier=back", ""), admitting(&["tier=back"], &[80])];
    let new =
        [api, deployment("worker", "name=worker", ""), admitting(&["tier=back", "*/name=worker"], &[80])];
    let run = upgrade_in_shop(&old, &new).exits(0);
    assert_eq!(peers(&run), ["tier=back", "*/name=worker"]);
    assert!(!run.rules().contains(&"traffic-gap"), "{}", run.stderr);
}

#[test]
fn a_running_peer_that_is_replaced_is_taken_over_for_every_workload_that_it_admitted() {
    let old = [
        deployment("web", "app=web", "zone=a"),
        deployment("db", "zone=a", ""),
        admitting(&["zone=a"], &[80]),
    ];
    let new = [
        deployment("web", "app=shop", ""),
        deployment("db", "name=db", ""),
        admitting(&["app=shop", "name=db"], &[80]),
    ];
    let run = upgrade_in_shop(&old, &new).exits(0);
    assert_eq!(peers(&run), ["app=web", "zone=a"]);
    assert_eq!(peers(&upgrade_in_shop(&objects(&run.stdout), &new).exits(0)), peers(&run));
}

#[test]
fn a_peer_may_match_a_pinned_workload_that_another_peer_is_meant_for() {
    let run = pin_the_worker_beside(admitting(&["tier=back", "name=worker"], &[80])).exits(0);
    assert_eq!(peers(&run)[0], "tier=back");
    // A peer for only the primary says that the worker's other pods must stay out.
    pin_the_worker_beside(admitting(&["tier=back", "name=worker,role=primary"], &[80]))
        .refuses("consumer-conflict");
}

#[test]
fn a_cron_job_needs_no_peer_of_its_own_when_its_rule_gains_a_port() {
    let release = |labels: &str, ports| {
        [deployment("db", labels, ""), cron_job(labels), admitting(&[&format!("*/{labels}")], ports)]
    };
    let run = upgrade_in_shop(&release("app=db", &[5432]), &release("name=pg", &[5432, 9187])).exits(0);
    assert_eq!(peers(&run), ["*/name=pg", "app=db"]);
}

#[test]
fn a_new_port_is_not_opened_to_more_pods_unless_the_label_was_injected() {
    let old = [deployment("web", "app=web", ""), admitting(&["*/app=web"], &[80])];
    let tightened = admitting(&["*/app=web,instance=blue"], &[80, 9000]);
    let peers_after = |policy| {
        peers(&upgrade_in_shop(&old, &[deployment("web", "app=web,instance=blue", ""), policy]).exits(0))
    };
    assert_eq!(peers_after(tightened.clone()), ["*/app=web,instance=blue", "app=web"]);
    // kustomize's `commonLabels` also writes the label into the policy's own metadata.
    assert_eq!(peers_after(tightened.with("/metadata/labels", labels("instance=blue"))), ["*/app=web"]);
}

#[test]
fn an_overwritten_value_is_restored_only_if_the_policys_own_labels_show_the_injection() {
    let old = [deployment("web", "app=web", ""), admitting(&["app=gateway,zone=edge"], &[80])];
    let changed = admitting(&["app=shop,zone=edge"], &[80]);
    let peers_after =
        |policy| peers(&upgrade_in_shop(&old, &[deployment("web", "app=shop", ""), policy]).exits(0));
    assert_eq!(
        peers_after(changed.clone().with("/metadata/labels", labels("app=shop"))),
        ["app=gateway,zone=edge"]
    );
    assert!(!peers_after(changed).contains(&"app=gateway,zone=edge".to_owned()));
}

/// An upgrade in which the pin keeps `tier=back` on the worker, although the render takes that label away. `policy`
/// has one peer for `tier=back`, and one for `name=worker`.
fn pin_the_worker_beside(policy: Value) -> Run {
    let api = deployment("api", "app=api", "tier=back");
    let old = [api.clone(), deployment("worker", "app=worker,tier=back", "")];
    upgrade_in_shop(&old, &[api, deployment("worker", "name=worker", ""), policy])
}

#[test]
fn a_peer_in_another_item_of_a_cilium_policys_specs_is_no_alternative() {
    let spec = |subject, peer| json!({"endpointSelector": matching(subject), "ingress": [{"fromEndpoints": [matching(peer)]}]});
    let specs = json!([spec("app=vault", "tier=back"), spec("app=queue", "name=worker")]);
    let policy = json!({"apiVersion": "cilium.io/v2", "kind": "CiliumNetworkPolicy", "metadata": {"name": "gate"}, "specs": specs});
    pin_the_worker_beside(policy).refuses("consumer-conflict");
}

#[test]
fn a_peer_in_a_later_rule_of_an_admin_network_policy_is_no_alternative() {
    let peer = |labels| json!({"pods": {"namespaceSelector": {}, "podSelector": matching(labels)}});
    let policy = |rules| {
        object("policy.networking.k8s.io/v1alpha1", "AdminNetworkPolicy", "gate", json!({"ingress": rules}))
    };
    pin_the_worker_beside(policy(
        json!([{"action": "Allow", "from": [peer("tier=back"), peer("name=worker")]}]),
    ))
    .exits(0);
    let separate = json!([
        {"action": "Allow", "from": [peer("tier=back")]},
        {"action": "Deny", "from": [peer("zone=quarantine")]},
        {"action": "Allow", "from": [peer("name=worker")]},
    ]);
    pin_the_worker_beside(policy(separate)).refuses("consumer-conflict");
}
