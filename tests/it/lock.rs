//! The life of a lock.

use serde_json::{Value, json};

use crate::support::*;

const REFRESH: &str = "lock --output lock.yaml";

fn platform(team: &str) -> Vec<Value> {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"password": "hunter2"}});
    let seed = job("seed", &format!("app=seed,{team}"))
        .with("/spec/template/spec/containers/0/env", json!([{"name": "P", "value": "hunter2"}]));
    let web = format!("app=web,{team}");
    let peers = json!([{"podSelector": matching(&web)}]);
    vec![
        secret,
        service("web", &web),
        stateful_set("db", "app=db", team, "1Gi"),
        deployment("web", &web, "canary=false"),
        seed,
        policy("p", matching("app=db"), peers),
    ]
}

/// The fixture is never to be rewritten: every later release must open it.
#[test]
fn a_lock_of_the_first_format_is_as_good_as_its_render() {
    let folder = Folder::new().with("lock.yaml", include_str!("../fixtures/lock-v1alpha1.yaml"));
    let new = platform("team=a");
    let (from_lock, from_render) =
        (folder.guard("--verbose --baseline lock.yaml", stream(&new)).exits(0), upgrade(&platform(""), &new));
    assert_eq!((&from_lock.stdout, from_lock.rules()), (&from_render.stdout, from_render.rules()));
    assert_eq!(from_lock.rules().len(), 5);
    folder.guard("lock --check --output lock.yaml", stream(&platform(""))).exits(0);
    folder
        .guard("--baseline lock.yaml", stream(&[stateful_set("db", "app=db", "", "2Gi")]))
        .refuses("immutable-field");
}

#[test]
fn it_is_sorted_and_has_no_payload() {
    let lock = |objects: &[Value]| Folder::new().guard("lock", stream(objects)).exits(0).stdout;
    let reversed: Vec<_> = platform("").into_iter().rev().collect();
    assert_eq!(lock(&platform("")), lock(&reversed));
    assert!(!lock(&reversed).contains("hunter2") && !lock(&reversed).contains("example.com"));
}

#[test]
fn a_refresh_adds_and_never_changes_a_selector_but_an_update_does() {
    let folder = Folder::new();
    let selectors = || {
        documents(&folder.read("lock.yaml"))[0]["workloads"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["selector"].clone())
            .collect::<Vec<_>>()
    };
    folder
        .guard(REFRESH, stream(&[deployment("gone", "app=gone", ""), deployment("web", "app=web", "")]))
        .exits(0);
    let new = stream(&[deployment("api", "app=api", ""), deployment("web", "app=web,team=a", "")]);
    folder.guard("--baseline lock.yaml", &new).exits(0).says("warning[workload-unlocked]: Deployment api");

    folder.guard(&format!("{REFRESH} --check"), &new).exits(1).says("is out of date");
    assert_eq!(selectors().len(), 2);
    folder.guard(REFRESH, &new).exits(0);
    assert_eq!(selectors(), ["app=api", "app=gone", "app=web"].map(matching));
    folder.guard(&format!("{REFRESH} --check"), &new).exits(0);

    folder.guard(&format!("{REFRESH} --update"), &new).exits(0);
    assert_eq!(selectors(), ["app=api", "app=web,team=a"].map(matching));
}

#[test]
fn a_newer_lock_or_another_file_is_neither_read_nor_overwritten() {
    let render = stream(&platform(""));
    let newer = "apiVersion: selector-guard.dev/v2\nkind: SelectorLock\nentries: []\n";
    for (contents, cause) in [(newer, "upgrade selector-guard"), (&render, "not a SelectorLock")] {
        let folder = Folder::new().with("lock.yaml", contents);
        folder.guard(&format!("{REFRESH} --update"), &render).rejects(cause);
        assert_eq!(folder.read("lock.yaml"), contents);
    }
    Folder::new().with("lock.yaml", newer).guard("--baseline lock.yaml", &render).rejects("lock.yaml:1");
}

#[test]
fn a_check_that_fails_says_why_in_every_format() {
    let folder = Folder::new();
    folder.guard(REFRESH, stream(&[deployment("web", "app=web", "")])).exits(0);
    let run = folder
        .guard(&format!("{REFRESH} --check --format json"), stream(&[deployment("api", "app=api", "")]))
        .exits(1);
    let tags = &serde_json::from_str::<Value>(&run.stderr).unwrap()["results"]
        .as_array()
        .unwrap()
        .last()
        .unwrap()["tags"]
        .clone();
    assert_eq!(
        (&tags["rule"], &tags["differs-in"]),
        (&json!("lock-outdated"), &json!("Deployment api: not in the lock"))
    );
}

#[test]
fn an_entry_means_the_same_whatever_kinds_the_config_adds() {
    let release = |app| {
        [
            deployment("web", app, ""),
            deployment("web", app, "").with("/apiVersion", "example.com/v1").with("/metadata/name", "own"),
        ]
    };
    let config = "spec: {kinds: [{group: example.com, kind: Deployment, selector: spec.selector, template: spec.template}]}";
    let folder = Folder::new().with("c.yaml", config);
    let pinned = || {
        folder
            .guard("--verbose --baseline lock.yaml --config c.yaml", stream(&release("app=new")))
            .exits(0)
            .rules()
            .iter()
            .filter(|rule| **rule == "selector-pinned")
            .count()
    };
    folder.guard(REFRESH, stream(&release("app=old"))).exits(0);
    assert_eq!(pinned(), 1);
    folder.guard(&format!("{REFRESH} --config c.yaml"), stream(&release("app=old"))).exits(0);
    assert_eq!(pinned(), 2);

    // Under that config, the first release spelled out the built-in group and left out the added one.
    let entry = |name| json!({"kind": "Deployment", "name": name, "selector": matching("app=old"), "podLabels": labels("app=old")});
    let lock = json!({"apiVersion": "selector-guard.dev/v1alpha1", "kind": "SelectorLock", "workloads": [entry("own"), entry("web").with("/group", "apps")]});
    folder.write("lock.yaml", lock.to_string());
    assert_eq!(pinned(), 2);
    folder.guard(&format!("{REFRESH} --config c.yaml --check"), stream(&release("app=old"))).exits(0);
}

#[test]
fn a_lock_without_the_optional_records_passes_its_check_until_it_lacks_a_consumer() {
    let server =
        object("policy.linkerd.io/v1beta3", "Server", "s", json!({"podSelector": matching("app=web")}));
    let policy =
        policy("p", json!({}), json!([{"namespaceSelector": {}, "podSelector": matching("app=web")}]));
    let render = stream(&[policy.clone(), server]);
    let selectors =
        json!({"spec.ingress[0].from[0].podSelector": matching("app=web"), "spec.podSelector": {}});
    let lock = json!({"apiVersion": "selector-guard.dev/v1alpha1", "kind": "SelectorLock", "consumers": [{"kind": "NetworkPolicy", "name": "p", "selectors": selectors}]});
    let folder = Folder::new().with("lock.yaml", lock.to_string());
    folder.guard(&format!("{REFRESH} --check"), stream(&[policy])).exits(0);
    folder.guard(&format!("{REFRESH} --check"), &render).exits(1).says("Server s: not in the lock");
    folder.guard(REFRESH, &render).exits(0);
    assert!(["namespaces:", "kind: Server"].iter().all(|record| folder.read("lock.yaml").contains(record)));
}

#[test]
fn only_a_pod_label_that_something_selects_on_outdates_a_lock() {
    let render = |labels| stream(&[deployment("web", "app=web", labels), service("web", "app=web,tier=a")]);
    let folder = Folder::new();
    folder.guard("lock --output lock.yaml", render("tier=a,version=1")).exits(0);
    folder.guard("lock --output lock.yaml --check", render("tier=a,version=2")).exits(0);
    folder
        .guard("lock --output lock.yaml --check", render("tier=b,version=1"))
        .exits(1)
        .says("`podLabels.tier`");
}
