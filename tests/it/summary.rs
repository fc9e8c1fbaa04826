//! The text that a person reads, and the table of workloads in it and in the JSON report.

use serde_json::{Value, json};

use crate::support::*;

/// Thirty workloads, each with a Service. Every third has `team=a` on its pods already.
fn thirty(selector: fn(&str) -> String, runs_already: bool) -> String {
    let pair = |number: usize| {
        let name = format!("app-{number}");
        let more = if runs_already && number.is_multiple_of(3) { "team=a" } else { "" };
        [deployment(&name, &selector(&name), more), service(&name, &selector(&name))]
    };
    stream(&Vec::from_iter((0..30).flat_map(pair)))
}

fn releases() -> Folder {
    Folder::new()
        .with("old.yaml", thirty(|name| format!("app={name}"), true))
        .with("added.yaml", thirty(|name| format!("app={name},team=a"), false))
        .with("renamed.yaml", thirty(|name| format!("app=new-{name}"), false))
}

fn rows(folder: &Folder) -> Vec<Value> {
    documents(&folder.read("report.json"))[0]["workloads"].as_array().unwrap().clone()
}

#[test]
fn thirty_workloads_fit_in_fifty_lines_with_each_piece_of_advice_once() {
    let folder = releases();
    for render in ["added.yaml", "renamed.yaml"] {
        let text = folder.guard("--baseline old.yaml", folder.read(render)).exits(0).stderr;
        assert!(text.lines().count() <= 50, "{text}");
        assert_eq!(text.matches("every later upgrade needs this pin").count(), 1, "{text}");
        assert_eq!(text.lines().filter(|line| line.starts_with("Deployment app-")).count(), 30, "{text}");
    }
    let text = folder.guard("check --baseline old.yaml added.yaml", "").exits(1).stdout;
    assert!(text.lines().count() <= 50, "{text}");
}

#[test]
fn verbose_has_every_finding() {
    let folder = releases();
    let run = folder.guard("--verbose --baseline old.yaml", folder.read("added.yaml")).exits(0);
    assert_eq!(run.rules(), [["selector-pinned"; 30], ["consumer-adjusted"; 30]].concat());
}

#[test]
fn the_table_says_whose_pods_restart_and_which_consumers_were_held() {
    let folder = releases();
    folder
        .guard("--baseline old.yaml --report report.json", folder.read("added.yaml"))
        .exits(0)
        .says("30 workloads; with the repair, 20 will restart");
    let row = |name: &str, restarts: bool| {
        let consumers = [format!("Service {name}")];
        let (running, rendered) = (format!("app={name}"), format!("app={name},team=a"));
        json!({"kind": "Deployment", "name": name, "runningSelector": running, "renderedSelector": rendered, "rules": ["selector-pinned"], "restarts": restarts, "consumers": consumers})
    };
    assert_eq!(rows(&folder)[..2], [row("app-0", false), row("app-1", true)]);
}

#[test]
fn a_restart_is_unknown_where_the_baseline_has_no_pod_labels() {
    let pins = json!({"pins": [{"kind": "Deployment", "name": "web", "selector": matching("app=web")}]});
    let folder = Folder::new().with("config.yaml", stream(&[config(pins)]));
    folder
        .guard(
            "--config config.yaml --report report.json",
            stream(&[deployment("web", "app=web,team=a", "")]),
        )
        .exits(0)
        .says("selector-pinned  unknown");
    assert_eq!(rows(&folder)[0].get("restarts"), Some(&Value::Null));
}

#[test]
fn a_refusal_does_not_list_the_repairs_that_were_not_made() {
    let release = |selector, size| stream(&[stateful_set("db", selector, "", size)]);
    let folder = Folder::new().with("old.yaml", release("app=db", "1Gi"));
    let run = folder.guard("--baseline old.yaml", release("app=db,team=a", "2Gi")).exits(1);
    assert_eq!(run.rules(), ["immutable-field"]);
    assert!(!run.stderr.contains("selector-pinned"), "{}", run.stderr);
}

#[test]
fn a_finding_with_no_position_has_no_gutter() {
    let text = Folder::new().guard("", stream(&[deployment("web", "app=web", "")])).exits(0).stderr;
    assert!(text.starts_with("warning[no-baseline]") && !text.contains(" |"), "{text}");
}
