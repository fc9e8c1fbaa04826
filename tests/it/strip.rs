//! Stripping keys by name and by what a kustomization injects.

use serde_json::{Value, json};

use crate::support::*;

fn strip(objects: &[Value]) -> Run {
    Folder::new().guard("--verbose --strip 'example.com/*'", stream(objects)).exits(0)
}

#[test]
fn keys_leave_selectors_and_stay_on_pods() {
    let run = strip(&[
        deployment("web", "app=web,example.com/team=a", ""),
        service("web", "app=web,example.com/team=a"),
    ]);
    assert_eq!(
        (run.selector("Deployment", "web"), run.selector("Service", "web")),
        (matching("app=web"), labels("app=web"))
    );
    assert_eq!(run.pod_labels("Deployment", "web"), labels("app=web,example.com/team=a"));
    assert_eq!(run.rules(), ["selector-key-stripped", "selector-key-stripped", "strip-unconfirmed"]);
}

#[test]
fn a_selector_is_never_emptied_or_made_to_overlap() {
    let render = [
        deployment("only", "example.com/team=a", ""),
        deployment("blue", "app=web,example.com/colour=blue", ""),
        deployment("green", "app=web,example.com/colour=green", ""),
    ];
    let run = strip(&render);
    assert_eq!(
        (run.rules(), &run.stdout),
        (vec!["strip-skipped", "strip-skipped", "strip-skipped", "no-baseline"], &stream(&render))
    );
}

#[test]
fn the_baseline_counts_for_overlap_and_what_it_has_is_pinned_instead() {
    let running = deployment("kept", "app=kept,example.com/team=a", "");
    let folder =
        Folder::new().with("old.yaml", stream(&[deployment("blue", "app=web", ""), running.clone()]));
    let render = stream(&[deployment("green", "app=web,example.com/colour=green", ""), running]);
    let run = folder.guard("--strip 'example.com/*' --baseline old.yaml", &render).exits(0);
    assert_eq!((run.rules(), &run.stdout), (vec!["strip-skipped"], &render));
}

#[test]
fn a_consumer_is_never_widened() {
    let outside = json!([{"namespaceSelector": {}, "podSelector": matching("app=web,example.com/team=a")}]);
    let run = strip(&[
        deployment("web", "app=web,example.com/team=a", "tier=front"),
        deployment("other", "app=other", "tier=front"),
        service("front", "tier=front,example.com/team=a"),
        policy("p", matching("example.com/team=a"), outside.clone()),
    ]);
    assert_eq!(run.selector("Service", "front"), labels("tier=front,example.com/team=a"));
    assert_eq!(run.object("NetworkPolicy", "p"), policy("p", matching("example.com/team=a"), outside));
}

#[test]
fn a_wholly_injected_selector_goes_only_from_a_service_meant_to_have_none() {
    let injected = |name| service(name, "example.com/team=a");
    let render = [
        injected("plain"),
        injected("alias").with("/spec/type", "ExternalName"),
        injected("manual"),
        object("v1", "Endpoints", "manual", json!({})),
        injected("was-bare"),
    ];
    let folder = Folder::new().with("old.yaml", stream(&[service("was-bare", "")]));
    let run = folder.guard("--strip 'example.com/*' --baseline old.yaml", stream(&render)).exits(0);
    assert_eq!(
        ["plain", "alias", "manual", "was-bare"].map(|name| run.selector("Service", name).is_null()),
        [false, true, true, true]
    );
}

#[test]
fn a_remote_base_is_named_and_the_overlays_keys_are_still_stripped() {
    let folder = Folder::new()
        .with("kustomization.yaml", "resources: [https://example.com/base]\ncommonLabels: {team: a}\n");
    let run = folder
        .guard("", resource_list(&[deployment("web", "app=web,team=a", "")], config(json!(null))))
        .exits(0);
    assert_eq!(run.selector("Deployment", "web"), matching("app=web"));
    run.says("warning[strip-skipped]: cannot read the remote base https://example.com/base");
}

#[test]
fn a_kustomization_that_includes_itself_is_an_error() {
    let folder = Folder::new().with("kustomization.yaml", "resources: [.]\ncomponents: [.]\n");
    folder.guard("", resource_list(&[], config(json!(null)))).exits(2).says("includes itself");
}

#[test]
fn labels_that_are_no_mapping_are_an_error() {
    for labels in ["commonLabels:\n  team:\u{a0}shop\n", "labels:\n- pairs: [team]\n"] {
        let folder = Folder::new().with("kustomization.yaml", labels);
        let run = folder.guard("", resource_list(&[], config(json!(null))));
        run.exits(2).says("expected a mapping").says("kustomization.yaml:");
    }
}

#[test]
fn a_second_strip_changes_nothing() {
    let lacks_its_label =
        deployment("worker", "app=web", "").with("/spec/selector", matching("example.com/team=a"));
    let first = strip(&[deployment("web", "app=web,example.com/team=a", ""), lacks_its_label]).stdout;
    assert_eq!(Folder::new().guard("--strip 'example.com/*'", &first).exits(0).stdout, first);
}

#[test]
fn claims_and_jobs_lose_the_keys_too() {
    let render = |added: &str| {
        [
            stateful_set("db", &format!("app=db,{added}"), &format!("backup=daily,{added}"), "1Gi"),
            job("seed", &format!("app=seed,{added}")),
        ]
    };
    assert_eq!(strip(&render("example.com/team=a")).object("Job", "seed"), render("")[1]);
    let other_mode = Folder::new().with("c.yaml", "spec:\n  strip: {allImmutableFields: false}");
    other_mode.guard("--config c.yaml", stream(&render(""))).rejects("c.yaml:2").says("selector-guard lock");

    let folder =
        Folder::new().with("c.yaml", "spec: {strip: {keys: [example.com/team], allImmutableFields: true}}");
    let run = folder.guard("--config c.yaml", stream(&render("example.com/team=a"))).exits(0);
    assert_eq!(
        run.object("StatefulSet", "db")["spec"]["volumeClaimTemplates"],
        render("")[0]["spec"]["volumeClaimTemplates"]
    );
    assert_eq!(run.object("Job", "seed"), render("")[1]);

    let isolated =
        [render("example.com/team=a")[1].clone(), policy("p", matching("example.com/team=a"), json!([]))];
    assert_eq!(
        folder
            .guard("--config c.yaml", stream(&isolated))
            .exits(0)
            .says("NetworkPolicy p selects its pods on that")
            .stdout,
        stream(&isolated)
    );
}

#[cfg(unix)]
#[test]
fn bases_that_link_back_are_a_quick_error() {
    let folder = Folder::new().with("kustomization.yaml", "resources: [one, two]\n");
    folder.sh("ln -s . one && ln -s . two").exits(0);
    folder.guard("", resource_list(&[], config(json!(null)))).exits(2).says("includes itself");
}
