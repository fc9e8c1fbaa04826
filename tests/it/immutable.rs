//! Immutable fields other than selectors. `hosts/immutable.rs` holds the same cases to the real API server.

use serde_json::{Value, json};

use crate::support::immutable::{misjudged, named_in, surprises, updates};
use crate::support::*;

fn all_updates() -> Folder {
    let (before, after): (Vec<_>, Vec<_>) = updates(0).into_iter().map(|one| (one.before, one.after)).unzip();
    let list = |items: &[Value]| json!({"apiVersion": "v1", "kind": "List", "items": items});
    Folder::new()
        .with("old.yaml", stream(&before))
        .with("old-list.yaml", stream(&[list(&before)]))
        .with("old.json", list(&before).to_string())
        .with("new.yaml", stream(&after))
        .with("new-list.yaml", stream(&[list(&after)]))
        .with("new.json", list(&after).to_string())
}

#[test]
fn a_render_or_a_lock_is_enough_for_most_refusals_and_gives_no_false_one() {
    let folder = all_updates();
    folder.guard("lock --output lock.yaml old.yaml", "").exits(0);
    let (by_render, by_lock) = (&["refused", "refusedWithoutLock"][..], &["refused"][..]);
    for (baseline, render, refused) in [
        ("old.yaml", "new.yaml", by_render),
        ("old-list.yaml", "new-list.yaml", by_render),
        ("old.json", "new.json", by_render),
        ("lock.yaml", "new.yaml", by_lock),
        ("lock.yaml", "old.yaml", &[]),
    ] {
        let check = folder.guard(&format!("check --format json --baseline {baseline} {render}"), "");
        let wrong = misjudged(&updates(0), baseline, &check, refused);
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}

#[test]
fn a_changed_job_that_may_be_gone_is_a_warning() {
    let check = all_updates().guard("check --format json --baseline old.yaml new.yaml", "");
    let jobs: Vec<_> = updates(0).into_iter().filter(|update| update.before["kind"] == "Job").collect();
    let wrong =
        surprises(&jobs, "check", &named_in(&check, "warning"), &["refusedInCluster", "acceptedInCluster"]);
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_service_that_becomes_headless_stops_the_filter_only_if_its_address_is_shown() {
    let (old, new) = (service("web", "app=web"), [service("web", "app=web").with("/spec/clusterIP", "None")]);
    upgrade(std::slice::from_ref(&old), &new).exits(0).says("warning[immutable-field]");
    upgrade(&[old.with("/spec/clusterIP", "10.96.0.7")], &new).refuses("immutable-field");
}

#[test]
fn nothing_of_a_secrets_data_gets_into_a_lock_or_a_finding() {
    let folder = all_updates();
    for format in ["text --verbose", "json", "sarif", "github"] {
        for render in ["new.yaml", "new.json"] {
            let said = folder
                .guard(&format!("check --format {format} --baseline old.yaml {render}"), "")
                .exits(1)
                .stdout;
            assert!(["planted", "cGxhbnRlZA", "b3RoZXI"].iter().all(|data| !said.contains(data)), "{said}");
        }
    }
    let lock = |password: &str| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "immutable": true, "stringData": {password: password}});
        folder.guard("lock", stream(&[secret])).exits(0).stdout
    };
    assert_eq!(lock("one"), lock("other"));
}

fn claim(class: &str) -> Value {
    object("v1", "PersistentVolumeClaim", "uploads", json!({"storageClassName": class}))
}

#[test]
fn the_filter_hands_nothing_on_and_says_what_to_do_for_the_kind() {
    upgrade(&[claim("slow")], &[claim("fast")])
        .refuses("immutable-field")
        .says("`spec.storageClassName`")
        .says("running:  slow")
        .says("add a PVC with a new name and copy the data");
}

#[test]
fn a_crds_line_is_right_though_its_schema_is_never_parsed() {
    let crd = |scope| {
        format!(
            "# first\n---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: a\nspec:\n  versions:\n  - schema:\n      openAPIV3Schema:\n        type: [ not yaml\n  scope: {scope}\n"
        )
    };
    let folder = Folder::new().with("old.yaml", crd("Cluster"));
    folder.guard("--baseline old.yaml", crd("Namespaced")).refuses("immutable-field").says("stdin:12:3");
}

#[test]
fn a_document_that_cannot_be_read_is_named_and_handed_on() {
    let broken = "apiVersion: v1\nkind: PersistentVolumeClaim\nspec: [\n";
    let run = Folder::new().with("old.yaml", stream(&[claim("slow")])).guard("--baseline old.yaml", broken);
    assert_eq!(run.exits(0).says("immutable fields are not compared").stdout, broken);
}

#[test]
fn namespaces_are_matched_as_for_workloads() {
    let placed = |class, namespace: &str| claim(class).with("/metadata/namespace", namespace);
    upgrade(&[placed("slow", "a")], &[claim("fast")]).exits(1);
    upgrade(&[claim("slow")], &[placed("fast", "a")]).exits(1);
    upgrade(&[placed("slow", "a")], &[placed("fast", "b")]).exits(0);
    upgrade(&[placed("slow", "a"), placed("slow", "b")], &[claim("fast")]).exits(0).says("`--namespace`");
}

#[test]
fn what_its_host_recreates_is_neither_refused_nor_pinned() {
    let (old, new) = (
        [claim("slow"), deployment("web", "app=web", "")],
        [claim("fast"), deployment("web", "app=shop", "")],
    );
    let argo = "/metadata/annotations/argocd.argoproj.io~1sync-options";
    let marked = |pointer, value: &str| new.clone().map(|object| object.with(pointer, value));
    for exempt in [
        marked(argo, "Replace=true, Force=true"),
        marked("/metadata/annotations/kustomize.toolkit.fluxcd.io~1force", "Enabled"),
        marked("/metadata/labels/kustomize.toolkit.fluxcd.io~1force", "enabled"),
    ] {
        assert_eq!(upgrade(&old, &exempt).exits(0).stdout, stream(&exempt));
    }
    upgrade(&old, &marked(argo, "Replace=true")).refuses("immutable-field");

    let folder =
        Folder::new().with("old.yaml", stream(&old)).with("guard.yaml", "spec: {hostRecreates: true}");
    folder.guard("check --baseline old.yaml --config guard.yaml", stream(&new)).exits(0);
    folder.guard("lock --output lock.yaml old.yaml", "").exits(0);
    folder.guard("lock --output lock.yaml --config guard.yaml", stream(&new)).exits(0);
    folder.guard("check --baseline lock.yaml", stream(&new)).exits(0);
}

#[test]
fn a_row_of_the_config_may_have_only_immutable_fields() {
    let bucket =
        |region: &str| stream(&[object("example.com/v1", "Bucket", "logs", json!({"region": region}))]);
    let folder = Folder::new()
        .with("old.yaml", bucket("north"))
        .with("guard.yaml", "spec: {kinds: [{group: example.com, kind: Bucket, immutable: [spec.region]}]}");
    folder.guard("--config guard.yaml --baseline old.yaml", bucket("north")).exits(0);
    folder.guard("--config guard.yaml --baseline old.yaml", bucket("south")).refuses("immutable-field");
}

#[test]
fn a_lock_without_immutable_fields_passes_until_the_next_write_adds_them() {
    let released =
        "apiVersion: selector-guard.dev/v1alpha1\nkind: SelectorLock\nworkloads: []\nconsumers: []\n";
    let folder = Folder::new().with("lock.yaml", released);
    let (old, new) = (stream(&[claim("slow")]), stream(&[claim("fast")]));
    folder.guard("lock --check --output lock.yaml", &old).exits(0);
    folder.guard("lock --output lock.yaml", &old).exits(0);
    folder.guard("lock --output lock.yaml", &new).refuses("immutable-field");
    folder
        .guard("lock --update --check --output lock.yaml", &new)
        .exits(1)
        .says("PersistentVolumeClaim uploads");
    folder.guard("lock --update --output lock.yaml", &new).exits(0);
    folder.guard("check --baseline lock.yaml", &new).exits(0);
}
