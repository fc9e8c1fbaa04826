//! Every rule has a test that fires it. Those that no test of a feature needs are fired here.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn every_rule_is_named_by_a_test() {
    let integration =
        rust_files_in("tests/it").into_iter().map(|file| std::fs::read_to_string(file).unwrap());
    // The one rule that no input can fire is `internal-fault`. The unit tests of the final check plant a fault.
    let final_check = std::fs::read_to_string(in_repository("src/repair/final_check.rs")).unwrap();
    let tests = integration.collect::<String>() + final_check.split_once("#[cfg(test)]").unwrap().1;
    let code: String = tests.lines().filter(|line| !line.trim_start().starts_with("//")).collect();

    let manual = std::fs::read_to_string(in_repository("src/problem/rules.md")).unwrap();
    let rules: Vec<_> = manual.lines().filter_map(|line| line.strip_prefix("## ")).collect();
    // An Event's reason, and the rule's name in Rust, have no dashes.
    let in_camel_case =
        |rule: &str| rule.split('-').map(|word| word[..1].to_uppercase() + &word[1..]).collect::<String>();
    let untested: Vec<_> =
        rules.iter().filter(|rule| !code.contains(**rule) && !code.contains(&in_camel_case(rule))).collect();
    assert!(rules.len() > 50 && untested.is_empty(), "no test names {untested:?}");
}

#[track_caller]
fn results(old: &[Value], new: &[Value]) -> Vec<String> {
    let folder = Folder::new().with("old.yaml", stream(old));
    folder.guard("--baseline old.yaml --format json", stream(new)).exits(0).results()
}

#[test]
fn a_hook_and_a_new_job_get_the_pinned_labels() {
    let hook =
        job("check", "app=shop").with("/metadata/annotations", json!({"helm.sh/hook": "post-upgrade"}));
    let found = results(
        &[deployment("web", "app=web", "")],
        &[deployment("web", "app=shop", ""), hook, job("seed", "app=shop")],
    );
    for expected in ["hook-relabelled Job check", "pods-relabelled Job seed"] {
        assert!(found.iter().any(|result| result == expected), "{found:?}");
    }
}

#[test]
fn a_service_whose_port_name_no_pod_has_is_named() {
    let with_port = |name: &str| {
        let ports = json!([{"name": name, "containerPort": 8080}]);
        [
            deployment("web", "app=web", "").with("/spec/template/spec/containers/0/ports", ports),
            service("web", "app=web").with("/spec/ports/0/targetPort", "http"),
        ]
    };
    assert_eq!(results(&with_port("http"), &with_port("web")), ["port-not-found Service web"]);
    assert_eq!(results(&with_port("http"), &with_port("http")), [""; 0]);
}

#[test]
fn a_service_monitor_that_loses_the_label_which_prometheus_asks_for_is_named() {
    let release = |label: &str| {
        let asks = json!({"serviceMonitorSelector": matching("release=metrics")});
        [
            deployment("web", "app=web", ""),
            service("web", "app=web").with("/metadata/labels", labels("app=web")),
            service_monitor("web", "app=web").with("/metadata/labels", labels(label)),
            object("monitoring.coreos.com/v1", "Prometheus", "main", asks),
        ]
    };
    let running = release("release=metrics");
    assert_eq!(results(&running, &release("release=web")), ["monitor-not-picked-up ServiceMonitor web"]);
    assert_eq!(results(&running, &running), [""; 0]);
}

#[test]
fn a_patch_that_would_pin_the_wrong_selector_is_removed() {
    let folder = Folder::new();
    let write = |running: &str| {
        folder.write("old.yaml", stream(&[deployment("web", running, "")]));
        let command = "patches --for kustomize --baseline old.yaml --output p.yaml --format json";
        folder.guard(command, stream(&[deployment("web", "app=new", "")])).exits(0).results()
    };
    write("app=web");
    assert!(write("app=new").iter().any(|result| result == "patch-removed Deployment web"));
    assert!(!folder.read("p.yaml").contains("app: web"));
}
