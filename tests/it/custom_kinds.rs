//! Custom resources, built in and added by the config.

use serde_json::{Value, json};

use crate::support::*;

fn custom(api_version: &str, kind: &str, selector: &str) -> Value {
    workload(kind, "web", selector, "").with("/apiVersion", api_version)
}

#[test]
fn built_in_workloads_are_pinned_and_mutable_selectors_are_not() {
    for (api_version, kind, expected) in [
        ("argoproj.io/v1alpha1", "Rollout", "app=old"),
        ("apps.kruise.io/v1alpha1", "CloneSet", "app=old"),
        ("apps.kruise.io/v1beta1", "StatefulSet", "app=old"),
        ("apps.kruise.io/v1alpha1", "DaemonSet", "app=old"),
        ("v1", "ReplicationController", "app=new"),
        ("example.com/v1", "Deployment", "app=new"),
    ] {
        let run = upgrade(&[custom(api_version, kind, "app=old")], &[custom(api_version, kind, "app=new")])
            .exits(0);
        assert_eq!(run.selector(kind, "web"), matching(expected), "{kind}");
    }
}

#[test]
fn mesh_and_monitoring_selectors_follow() {
    let consumers = |value: &str| {
        let app = format!("app={value}");
        let cilium = json!({"endpointSelector": matching(&format!("k8s:{app}")), "egress": [{"toEndpoints": [
            matching(&format!("{app},k8s:io.kubernetes.pod.namespace=shop")),
            matching("app=new,k8s:io.kubernetes.pod.namespace=other"),
        ]}]});
        vec![
            object("security.istio.io/v1", "AuthorizationPolicy", "a", json!({"selector": matching(&app)})),
            object(
                "networking.istio.io/v1",
                "Sidecar",
                "s",
                json!({"workloadSelector": {"labels": labels(&app)}}),
            ),
            object("networking.istio.io/v1", "Gateway", "g", json!({"selector": labels(&app)}))
                .with("/metadata/namespace", "edge"),
            object(
                "monitoring.coreos.com/v1",
                "PodMonitor",
                "m",
                json!({"selector": matching(&app), "namespaceSelector": {"any": true}}),
            ),
            object("cilium.io/v2", "CiliumNetworkPolicy", "c", cilium),
            deployment("web", &app, ""),
        ]
    };
    let folder = Folder::new().with("old.yaml", stream(&[deployment("web", "app=old", "")]));
    assert_eq!(
        objects(
            &folder.guard("--baseline old.yaml --namespace shop", stream(&consumers("new"))).exits(0).stdout
        ),
        consumers("old")
    );
}

#[test]
fn the_config_adds_rows() {
    let kinds = json!([
        {"group": "example.com", "kind": "Worker", "selector": "spec.selector", "template": "spec.template"},
        {"group": "example.com", "kind": "Route", "consumers": [{"path": "spec.backends[].pods", "form": "labels"}]},
    ]);
    let with = |app| {
        [
            custom("example.com/v1", "Worker", app),
            object("example.com/v1", "Route", "r", json!({"backends": [{"pods": labels(app)}]})),
        ]
    };
    let folder = Folder::new()
        .with("old.yaml", stream(&with("app=old")))
        .with("c.yaml", stream(&[config(json!({"kinds": kinds}))]));
    assert_eq!(
        folder.guard("--baseline old.yaml --config c.yaml", stream(&with("app=new"))).exits(0).stdout,
        stream(&with("app=old"))
    );
}

#[test]
fn a_rollout_that_borrows_its_template_is_pinned_only_if_that_fits() {
    let rollout = |selector| {
        object(
            "argoproj.io/v1alpha1",
            "Rollout",
            "web",
            json!({"selector": matching(selector), "workloadRef": {"kind": "Deployment", "name": "web"}}),
        )
    };
    let run =
        upgrade(&[rollout("app=web")], &[rollout("app=web,team=a"), deployment("web", "app=web,team=a", "")])
            .exits(0);
    assert_eq!(run.object("Rollout", "web"), rollout("app=web"));
    upgrade(&[rollout("app=web")], &[rollout("app=new"), deployment("web", "app=new", "")])
        .refuses("selector-mismatch");
}
