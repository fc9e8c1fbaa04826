//! `selector-guard helm` stops before known damage, and asks for no more than Helm does.

use serde_json::json;

use super::helm::{helm_rig, write_chart};
use super::rig::*;
use crate::support::*;

const GUARDED: &str = "selector-guard helm upgrade web chart";

#[test]
#[ignore = "needs a cluster"]
fn helm_deletes_no_claim_even_where_nothing_is_repaired() {
    let (rig, web) = (helm_rig(4), mounting(deployment("web", "app=web", ""), "data"));
    write_chart(&rig.folder, &[claim("data"), web.clone()]);
    rig.sh("helm install web chart").exits(0);
    write_chart(&rig.folder, &[web]);
    rig.sh(GUARDED).exits(1).says("error[claim-deleted]");
    rig.sh("kubectl annotate persistentvolumeclaim data helm.sh/resource-policy=keep").exits(0);
    rig.sh(GUARDED).exits(0);
    assert_eq!(rig.list("persistentvolumeclaims").len(), 1);
}

#[test]
#[ignore = "needs a cluster"]
fn a_failed_request_does_not_let_helm_run_unjudged() {
    let rig = helm_rig(3);
    write_chart(&rig.folder, &[claim("data"), deployment("web", "app=web", "")]);
    rig.sh("helm install web chart").exits(0);
    write_chart(&rig.folder, &[deployment("web", "app=shop", "")]);
    let mut has_failed = false;
    let _proxy = Proxy::start(&rig, move |request| {
        let fails = request.contains("/secrets") && !std::mem::replace(&mut has_failed, true);
        if fails { Reaction::Answer(500) } else { Reaction::Forward }
    });
    assert_ne!(rig.sh(&format!("{GUARDED} --kubeconfig proxied")).code, 0);
    assert!(rig.get("persistentvolumeclaims/data")["metadata"]["deletionTimestamp"].is_null());
}

#[test]
#[ignore = "needs a cluster"]
fn argo_cds_annotation_does_not_stop_a_pin_under_helm() {
    let rig = helm_rig(4);
    let forced = |selector| {
        deployment("web", selector, "")
            .with("/metadata/annotations", json!({"argocd.argoproj.io/sync-options": "Force=true"}))
    };
    write_chart(&rig.folder, &[forced("app=web")]);
    rig.sh("helm install web chart").exits(0);
    write_chart(&rig.folder, &[forced("app=shop")]);
    rig.sh(GUARDED).exits(0).says("selector-pinned");
}

#[test]
#[ignore = "needs a cluster"]
fn an_upgrade_with_no_repair_needs_no_more_rights_than_helm_and_says_nothing_of_them() {
    let rig = helm_rig(3);
    write_chart(&rig.folder, &[deployment("web", "app=web", "version=1")]);
    rig.sh("helm install web chart").exits(0);
    rig.restrict_to(json!([
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "patch"]},
    ]));
    write_chart(&rig.folder, &[deployment("web", "app=web", "version=2")]);
    assert_eq!(rig.sh(GUARDED).exits(0).rules(), [""; 0]);
    write_chart(&rig.folder, &[deployment("web", "app=web,team=a", "version=2")]);
    rig.sh(GUARDED).exits(0).says("may not list them: Pod in namespace");
}

#[test]
#[ignore = "needs a cluster"]
fn an_automatic_rollback_that_would_cut_a_service_off_is_refused() {
    let rig = helm_rig(3);
    write_chart(&rig.folder, &app("Deployment", "app=web", "1"));
    rig.sh("helm install web chart").exits(0);
    rig.settle("deployment/web");
    write_chart(&rig.folder, &app("Deployment", "app=shop", "1"));
    rig.sh("selector-guard helm migrate web chart --yes").exits(0);
    rig.sh(&format!("{GUARDED} --atomic")).exits(1).says("error[rollback-unsafe]: Service web");
    rig.sh(&format!("{GUARDED} --wait")).exits(0);
    rig.sh(&format!("{GUARDED} --atomic")).exits(0);
}
