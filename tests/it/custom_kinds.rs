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
    let folder = Folder::new().with("old.yaml", stream(&consumers("old")));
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

/// The consumer, as it runs and as rendered, must come out as it runs.
#[track_caller]
fn assert_follows(consumer: impl Fn(&str) -> Vec<Value>) {
    let release = |app: &str| [vec![deployment("web", &format!("app={app}"), "")], consumer(app)].concat();
    let folder = Folder::new().with("old.yaml", stream(&release("old")));
    let run = folder.guard("--baseline old.yaml --namespace shop", stream(&release("new"))).exits(0);
    assert_eq!(objects(&run.stdout), release("old"), "{}", run.stderr);
}

#[test]
fn monitors_budgets_and_policies_of_other_projects_follow() {
    for (api_version, kind, field) in [
        ("policy.linkerd.io/v1beta3", "Server", "podSelector"),
        ("operator.victoriametrics.com/v1beta1", "VMPodScrape", "selector"),
        ("monitoring.googleapis.com/v1", "PodMonitoring", "selector"),
        ("monitoring.googleapis.com/v1", "ClusterPodMonitoring", "selector"),
        ("vpcresources.k8s.aws/v1beta1", "SecurityGroupPolicy", "podSelector"),
        ("policy.kruise.io/v1alpha1", "PodUnavailableBudget", "selector"),
        ("apps.kruise.io/v1alpha1", "PodProbeMarker", "selector"),
    ] {
        assert_follows(|app| {
            vec![object(api_version, kind, "x", json!({field: matching(&format!("app={app}"))}))]
        });
    }
}

#[test]
fn an_admin_policy_follows_and_a_new_one_is_not_spread_over_strangers() {
    let admin = |app: &str| {
        let pods = json!({"pods": {"namespaceSelector": {}, "podSelector": matching(&format!("app={app}"))}});
        object(
            "policy.networking.k8s.io/v1alpha1",
            "AdminNetworkPolicy",
            "a",
            json!({"subject": pods, "egress": [{"action": "Deny", "to": [pods]}]}),
        )
    };
    assert_follows(|app| vec![admin(app)]);
    upgrade(&[deployment("web", "app=old", "")], &[deployment("web", "app=new", ""), admin("new")])
        .refuses("consumer-conflict")
        .says("would also select a pod with app=old in namespace other");
}

#[test]
fn a_calico_selector_is_rewritten_if_it_is_a_conjunction_and_else_named() {
    let calico = |kind, selector: String| {
        let source = json!({"selector": selector, "namespaceSelector": "projectcalico.org/name == 'shop'"});
        object(
            "projectcalico.org/v3",
            kind,
            "c",
            json!({"selector": selector, "ingress": [{"source": source}]}),
        )
    };
    for kind in ["NetworkPolicy", "GlobalNetworkPolicy"] {
        assert_follows(|app| vec![calico(kind, format!("app == '{app}' && !has(canary)"))]);
    }
    let either = calico("NetworkPolicy", "app == 'new' || app == 'db'".into());
    upgrade(&[deployment("web", "app=old", "")], &[deployment("web", "app=new", ""), either])
        .refuses("unknown-selector")
        .says("NetworkPolicy c: `spec.selector`");
    let both = object(
        "projectcalico.org/v3",
        "NetworkPolicy",
        "c",
        json!({"selector": "app == 'new' || app == 'old'"}),
    );
    upgrade(&[deployment("web", "app=old", "")], &[deployment("web", "app=new", ""), both]).exits(0);
}

#[test]
fn a_subset_follows_among_its_services_pods_only() {
    let rule = |host: &str, version: &str| {
        object(
            "networking.istio.io/v1",
            "DestinationRule",
            "r",
            json!({"host": host, "subsets": [{"name": "s", "labels": {"version": version}}]}),
        )
    };
    let release = |host, version: &str| {
        [
            rule(host, version),
            service("web", "app=web"),
            deployment("web", &format!("app=web,version={version}"), ""),
            deployment("db", "app=db,version=v2", ""),
        ]
    };
    for host in ["web", "web.shop.svc.cluster.local"] {
        assert_eq!(
            objects(&upgrade(&release(host, "v1"), &release(host, "v2")).exits(0).stdout),
            release(host, "v1")
        );
    }
    let run = upgrade(&release("api.example.com", "v1")[2..3], &release("api.example.com", "v2")).exits(0);
    assert_eq!(
        run.says("its host is no Service").object("DestinationRule", "r"),
        rule("api.example.com", "v2")
    );
}

#[test]
fn cilium_gets_only_selectors_that_it_would_honour_here() {
    let cilium = |rule: Value| {
        object("cilium.io/v2", "CiliumNetworkPolicy", "c", json!({"endpointSelector": {}, "ingress": [rule]}))
    };
    assert_follows(|app| vec![cilium(json!({"fromRequires": [matching(&format!("app={app}"))]}))]);

    let result = |old, peer: &str| {
        let new = [deployment("web", "app=new", ""), cilium(json!({"fromEndpoints": [matching(peer)]}))];
        Folder::new()
            .with("old.yaml", stream(&[deployment("web", old, "")]))
            .guard("--baseline old.yaml -n shop", stream(&new))
            .exits(0)
    };
    let peers =
        |run: Run| run.object("CiliumNetworkPolicy", "c")["spec"]["ingress"][0]["fromEndpoints"].clone();
    let remote = "app=new,io.cilium.k8s.policy.cluster=east";
    assert_eq!(peers(result("app=old", remote).says("it names a cluster")), json!([matching(remote)]));
    assert_eq!(
        peers(result("kubernetes.io/name=web", "app=new").says("traffic-gap")),
        json!([matching("app=new")])
    );
    let by_label = "k8s:io.cilium.k8s.namespace.labels.team=a";
    assert_eq!(
        peers(result("app=old", &format!("app=new,{by_label}")))[1],
        matching(&format!("app=old,{by_label},k8s:io.kubernetes.pod.namespace=shop"))
    );
}
