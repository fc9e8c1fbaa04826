//! The problems that `audit` reports, where a render brings them in.

use serde_json::{Value, json};

use crate::support::*;

/// What the filter says, after making sure that `check` says the same.
#[track_caller]
fn warnings(old: &[Value], new: &[Value]) -> Vec<String> {
    let folder = Folder::new().with("old.yaml", stream(old));
    let [filter, check] = ["", "check"].map(|command| {
        folder
            .guard(&format!("{command} --baseline old.yaml -n shop --format json"), stream(new))
            .exits(0)
            .results()
    });
    assert_eq!(filter, check);
    filter
}

fn labelled(service: Value, text: &str) -> Value {
    service.with("/metadata/labels", labels(text))
}

fn web() -> Vec<Value> {
    vec![deployment("web", "app=web", "chart=web-1.0"), labelled(service("web", "app=web"), "app=web")]
}

fn hook(name: &str) -> Value {
    job(name, "app=web").with("/metadata/annotations/helm.sh~1hook", "pre-upgrade")
}

#[test]
fn a_problem_is_reported_by_the_upgrade_that_brings_it_in_and_not_by_the_next() {
    for (added, expected) in [
        (job("schema", "app=web"), &["service-too-wide Service web"][..]),
        (hook("schema"), &["service-too-wide Service web"]),
        (deployment("worker", "app=web,part=worker", ""), &["selector-overlap Deployment web"]),
        (stateful_set("db", "app=db", "chart=db-1.0", "1Gi"), &["volatile-claim-label StatefulSet db"]),
        (service("pinned", "app=web,chart=web-1.0"), &["volatile-service-selector Service pinned"]),
        (service_monitor("web", "name=web"), &["monitor-selects-nothing ServiceMonitor web"]),
        (service_monitor("somebody-elses", "app=exporter"), &[]),
    ] {
        let new = [web(), vec![added]].concat();
        assert_eq!(warnings(&web(), &new), expected);
        assert_eq!(warnings(&new, &new), [""; 0]);
    }
}

#[test]
fn budgets_that_exclude_overlap_only_on_the_pods_that_two_of_them_select() {
    let all_but = |app| {
        let term = json!({"key": "app", "operator": "NotIn", "values": [app]});
        budget(app, json!({"matchExpressions": [term]}))
    };
    let apart = vec![deployment("web", "app=web", ""), deployment("db", "app=db", ""), all_but("web")];
    let still_apart = [apart.clone(), vec![all_but("db")]].concat();
    assert_eq!(warnings(&apart, &still_apart), [""; 0]);
    let overlapping = [still_apart.clone(), vec![budget("own", matching("app=db"))]].concat();
    assert_eq!(warnings(&still_apart, &overlapping), ["budgets-overlap Deployment db"]);
    let with_a_third = [overlapping.clone(), vec![all_but("cache")]].concat();
    assert_eq!(warnings(&overlapping, &with_a_third), ["budgets-overlap Deployment web"]);
}

#[test]
fn a_hook_with_a_new_name_is_no_new_problem() {
    let release = |name| [web(), vec![hook(name)]].concat();
    assert_eq!(warnings(&release("schema-1"), &release("schema-2")), [""; 0]);
}

#[test]
fn a_monitor_and_its_service_must_be_renamed_together() {
    let release = |on_service, in_monitor| {
        [
            deployment("web", "app=web", ""),
            labelled(service("web", "app=web"), on_service),
            service_monitor("scrape", in_monitor),
        ]
    };
    let old = release("tier=front", "tier=front");
    for new in [release("layer=front", "tier=front"), release("tier=front", "layer=front")] {
        assert_eq!(warnings(&old, &new), ["monitor-selects-nothing ServiceMonitor scrape"]);
    }
    assert_eq!(warnings(&old, &release("layer=front", "layer=front")), [""; 0]);
}

#[test]
fn another_releases_pods_count_and_those_that_helm_is_about_to_delete_do_not() {
    let running = |release: &str, object: Value| {
        object
            .with("/metadata/uid", "1")
            .with("/metadata/annotations", json!({"meta.helm.sh/release-name": release}))
    };
    let old = |release| {
        [
            running("web", deployment("kept", "app=kept", "")),
            running(release, deployment("other", "app=web,instance=b", "")),
        ]
    };
    let new = [web(), vec![deployment("kept", "app=kept", "")]].concat();
    let about = |release| warnings(&old(release), &new);
    assert_eq!(about("b"), ["selector-overlap Deployment web", "service-too-wide Service web"]);
    assert_eq!(about("web"), [""; 0]);
}
