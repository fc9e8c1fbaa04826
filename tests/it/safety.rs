//! The guard stops before known damage, whichever command makes the pin.

use serde_json::{Value, json};

use crate::support::*;

fn web(selector: &str) -> Value {
    deployment("web", selector, "")
}

fn live(object: Value, release: &str) -> Value {
    object
        .with("/metadata/uid", "1")
        .with("/metadata/annotations", json!({"meta.helm.sh/release-name": release}))
}

#[test]
fn a_pin_lets_no_claim_be_deleted_under_any_command_or_baseline() {
    let folder = Folder::new().with("old.yaml", stream(&[claim("data"), web("app=web")])).with(
        "dump.yaml",
        stream(&[live(claim("data"), "shop"), live(claim("theirs"), "other"), live(web("app=web"), "shop")]),
    );
    folder.guard("lock --output lock.yaml old.yaml", "").exits(0);
    let renamed = stream(&[claim("store"), web("app=shop")]);
    for baseline in ["old.yaml", "dump.yaml", "lock.yaml"] {
        for command in ["", "check", "patches --for kustomize"] {
            let run = folder.guard(&format!("{command} --baseline {baseline}"), &renamed);
            let run = run
                .exits(1)
                .says("error[claim-deleted]: PersistentVolumeClaim data")
                .says("is deleted with the data");
            assert!(!run.stderr.contains("theirs") && !run.stdout.contains("theirs"));
        }
        folder
            .guard(&format!("--baseline {baseline} --accept PersistentVolumeClaim/data"), &renamed)
            .exits(0);
    }
}

#[test]
fn without_a_repair_a_likely_deletion_is_a_warning_and_a_kept_claim_is_none() {
    upgrade(&[claim("data"), web("app=web")], &[web("app=web")]).exits(0).says("warning[claim-deleted]");
    let kept = claim("data").with("/metadata/annotations", json!({"helm.sh/resource-policy": "keep"}));
    assert_eq!(
        upgrade(&[kept, web("app=web")], &[web("app=web,team=a")]).exits(0).rules(),
        ["selector-pinned"]
    );
}

#[test]
fn a_lock_that_serves_two_applications_refuses_neither_for_the_others_claim() {
    let folder = Folder::new()
        .with("both.yaml", stream(&[claim("data"), deployment("db", "app=db", ""), web("app=web")]));
    folder.guard("lock --output lock.yaml both.yaml", "").exits(0);
    assert_eq!(folder.guard("--baseline lock.yaml", stream(&[web("app=web")])).exits(0).rules(), [""; 0]);
    folder.guard("--baseline lock.yaml", stream(&[web("app=web,team=a")])).exits(0);
}

#[test]
fn a_pin_lets_no_namespace_be_deleted() {
    let namespace = object("v1", "Namespace", "shop", json!({}));
    upgrade(&[namespace, web("app=web")], &[web("app=shop")]).refuses("namespace-deleted");
}

#[test]
fn a_pin_lets_no_workload_start_on_other_volumes() {
    upgrade(&[mounting(web("app=web"), "data")], &[mounting(web("app=shop"), "store")])
        .refuses("claims-left-behind");
    upgrade(&[mounting(web("app=web"), "data")], &[mounting(web("app=web"), "store")]).exits(0);

    let db = |name| stateful_set(name, &format!("app={name}"), "", "1Gi");
    upgrade(&[db("db"), web("app=web")], &[db("pg"), web("app=shop")]).refuses("claims-left-behind");
    upgrade(&[db("db"), web("app=web")], &[db("pg"), web("app=web")])
        .exits(0)
        .says("warning[claims-left-behind]");
}

#[test]
fn a_hook_that_deletes_a_pinned_workload_is_an_error() {
    let hook = |script: &str| {
        job("clean", "job=clean")
            .with("/metadata/annotations", json!({"helm.sh/hook": "pre-upgrade"}))
            .with("/spec/template/spec/containers/0/args", json!([script]))
    };
    upgrade(&[web("app=web")], &[web("app=shop"), hook("kubectl delete deployment web")])
        .refuses("hook-deletes-workload");
    upgrade(&[web("app=web")], &[web("app=shop"), hook("kubectl delete secret web")]).exits(0);
}

#[test]
fn a_service_with_ready_pods_is_not_moved_off_them() {
    let running = |ready: u64| {
        [
            live(web("app=web"), "shop").with("/status/readyReplicas", ready),
            live(service("web", "app=web"), "shop"),
        ]
    };
    let slip = [web("app=web"), service("web", "app=wbe")];
    upgrade(&running(2), &slip).refuses("consumer-selects-nothing").says("left with no pods");
    upgrade(&running(0), &slip).exits(0).says("warning[consumer-selects-nothing]");
}

#[test]
fn input_that_was_cut_short_is_not_handed_on() {
    let folder = Folder::new().with("old.yaml", stream(&[web("app=web")]));
    folder.guard("--baseline old.yaml", "").rejects("the render is empty");
    let without_template = object("apps/v1", "Deployment", "web", json!({"selector": matching("app=web")}));
    upgrade(&[without_template], &[web("app=web,tier=front")]).rejects("it has no pod template");
}

#[test]
fn a_lock_is_the_same_whatever_the_passwords_are() {
    let lock = |password: &str, image: &str| {
        let container = json!({"name": "main", "image": image, "args": [password], "env": [{"name": "P", "value": password}]});
        let render = [
            job("seed", "job=seed").with("/spec/template/spec/containers/0", container.clone()),
            object("v1", "Pod", "once", json!({"containers": [container]})),
            object("v1", "ConfigMap", "fixed", json!(null))
                .with("/immutable", true)
                .with("/data/p", password),
            object("storage.k8s.io/v1", "StorageClass", "fast", json!(null)).with("/parameters/p", password),
        ];
        Folder::new().guard("lock", stream(&render)).exits(0).stdout
    };
    assert_eq!(lock("hunter2", "db:1"), lock("letmein", "db:1"));
    assert_ne!(lock("hunter2", "db:1"), lock("hunter2", "db:2"));
}
