//! The cluster as the baseline.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::rig::*;
use crate::support::*;

fn running_web() -> Rig {
    let rig = Rig::new();
    rig.apply(&app("Deployment", "app=web", "1")).exits(0);
    rig.settle("deployment/web");
    rig.folder.write("new.yaml", stream(&app("Deployment", "app=web,team=a", BROKEN)));
    rig
}

#[test]
#[ignore = "needs a cluster"]
fn it_brings_the_endpoints_back_after_a_half_applied_upgrade() {
    let rig = running_web();
    rig.sh("kubectl apply -f new.yaml").exits(1).says("field is immutable");
    eventually("the Service is cut off", || rig.ready_endpoints("web") == 0);
    rig.sh("selector-guard --live < new.yaml | kubectl apply -f -").exits(0).says("half-applied");
    eventually("the Service is back", || rig.ready_endpoints("web") == REPLICAS);
}

#[test]
#[ignore = "needs a cluster"]
fn every_command_reads_it_and_it_outranks_a_lock() {
    let rig = running_web();
    rig.sh("selector-guard check --live new.yaml")
        .exits(1)
        .says("selector-changed")
        .says("read context local");
    rig.sh("selector-guard patches --for flux --live new.yaml").exits(0).says("$patch: replace");
    rig.sh("selector-guard lock --output lock.yaml --namespace $NS new.yaml").exits(0);
    rig.folder.write("c.yaml", "spec: {live: true, baseline: [lock.yaml]}");
    assert_eq!(
        rig.sh("selector-guard --config c.yaml < new.yaml")
            .exits(0)
            .says("baseline-stale")
            .selector("Deployment", "web"),
        matching("app=web")
    );
    rig.sh("selector-guard lock --live --update --output lock.yaml new.yaml").exits(0);
    assert_eq!(documents(&rig.folder.read("lock.yaml"))[0]["workloads"][0]["selector"], matching("app=web"));
}

#[test]
#[ignore = "needs a cluster"]
fn what_the_server_fills_in_is_no_change() {
    let rig = Rig::new();
    let container = json!({
        "name": "main", "image": "example.com/seed", "ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}},
        "env": [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}, {"name": "B", "value": ""}],
        "livenessProbe": {"httpGet": {"port": 80}}, "volumeMounts": [{"name": "v", "mountPath": "/v", "readOnly": false}],
    });
    let seed = |labels| {
        job("seed", labels)
            .with("/spec/template/spec/containers/0", container.clone())
            .with("/spec/template/spec/serviceAccountName", "a")
            .with("/spec/template/spec/volumes", json!([{"name": "v", "secret": {"secretName": "s"}}]))
    };
    let render = |labels| [seed(labels), stateful_set("db", "app=db", labels, "1024Mi")];
    rig.apply(&render("app=seed")).exits(0);
    assert_eq!(rig.folder.guard("--live --verbose", stream(&render("app=seed"))).exits(0).rules(), [""; 0]);
    let run = rig.folder.guard("--live --verbose", stream(&render("app=seed,team=a"))).exits(0);
    assert_eq!(run.rules(), ["job-labels-pinned", "claim-metadata-pinned"]);
    rig.apply(&objects(&run.stdout)).exits(0);
}

#[test]
#[ignore = "needs a cluster"]
fn a_missing_namespace_or_kind_is_a_first_install() {
    let render = stream(&[
        deployment("web", "app=web", ""),
        workload("Rollout", "web", "app=x", "").with("/apiVersion", "argoproj.io/v1alpha1"),
    ]);
    let run =
        Rig::new().folder.guard("--live --namespace not-there", &render).exits(0).says("namespace not-there");
    assert_eq!((run.rules(), &run.stdout), (vec!["not-compared"], &render));
}

#[test]
#[ignore = "needs a cluster"]
fn a_custom_kind_is_found_by_discovery() {
    let rig = Rig::new();
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": "Goose", "plural": "geese"}, "versions": [version]});
    rig.apply(&[object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "geese.example.com", spec)])
        .exits(0);
    let goose = |version, selector| {
        [workload("Goose", "web", selector, "").with("/apiVersion", format!("example.com/{version}"))]
    };
    eventually("the kind is served", || rig.apply(&goose("v1", "app=old")).code == 0);
    rig.folder.write("c.yaml", "spec: {kinds: [{group: example.com, kind: Goose, selector: spec.selector, template: spec.template}]}");
    assert_eq!(
        rig.folder
            .guard("--live --config c.yaml", stream(&goose("v2", "app=new")))
            .exits(0)
            .selector("Goose", "web"),
        matching("app=old")
    );
}

#[test]
#[ignore = "needs a cluster"]
fn listing_is_enough_and_a_forbidden_namespace_is_no_first_install() {
    let rig = running_web();
    rig.restrict_to(json!([{"apiGroups": ["", "apps"], "resources": ["pods", "services", "deployments"], "verbs": ["list"]}]));
    let run = rig
        .sh("selector-guard --live --verbose < new.yaml")
        .exits(0)
        .says("may not list them: PodDisruptionBudget in namespace");
    assert_eq!(run.rules(), ["selector-pinned", "consumer-adjusted", "not-compared", "not-compared"]);
    rig.sh("selector-guard --live --namespace default < new.yaml").rejects("forbidden");
}

#[test]
#[ignore = "needs a cluster"]
fn exec_credentials_work_and_a_stopped_server_is_exit_2() {
    let rig = running_web();
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": api().kubeconfig["users"][0]["user"]});
    rig.folder.write("bin/login", format!("#!/bin/sh\necho '{credential}'\n"));
    std::fs::set_permissions(rig.folder.path("bin/login"), PermissionsExt::from_mode(0o755)).unwrap();
    rig.edit_kubeconfig(|config| {
        config.with(
            "/users/0/user",
            json!({"exec": {"apiVersion": credential["apiVersion"], "command": "login"}}),
        )
    });
    rig.sh("KUBECONFIG=missing:kubeconfig selector-guard --live < new.yaml").exits(0).says("selector-pinned");

    let stopped = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    rig.edit_kubeconfig(|config| config.with("/clusters/0/cluster/server", format!("https://{stopped}")));
    rig.sh("selector-guard --live < new.yaml").rejects("cannot reach");
    rig.sh("selector-guard --live --context other < new.yaml").rejects("no context `other`");
    rig.sh("KUBECONFIG=missing selector-guard --live < new.yaml").rejects("there is no kubeconfig");
}

#[test]
#[ignore = "needs a cluster"]
fn it_only_lists_by_page_and_retries_a_bounded_number_of_times() {
    let rig = running_web();
    for index in 0..260 {
        let filler = deployment(&format!("a{index}"), &format!("app=a{index}"), "")
            .with("/spec/replicas", 0)
            .with("/spec/paused", true);
        api().call("POST", &format!("/apis/apps/v1/namespaces/{}/deployments", rig.namespace), filler);
    }
    let mut failures = vec![503, 504, 429];
    let proxy = Proxy::start(&rig, move |_| failures.pop().map_or(Reaction::Forward, Reaction::Answer));
    rig.sh("selector-guard --live --no-dry-run --kubeconfig proxied < new.yaml")
        .exits(0)
        .says("selector-pinned");
    let requests = proxy.requests();
    assert!(requests.iter().all(|line| line.starts_with("GET ")), "{requests:#?}");
    // Three failures; then the render's Services, Pods and two pages of Deployments; then the Services and
    // PodDisruptionBudgets of others, PVCs, and migrations' journals. NetworkPolicies are listed in all namespaces.
    let count = |part: &str| requests.iter().filter(|line| line.contains(part)).count();
    // Other tests install custom consumers, which are then listed too.
    let built_in: usize = ["/api/v1", "/apis/apps/v1", "/apis/policy/v1"]
        .map(|group| count(&format!("{group}/namespaces/{}/", rig.namespace)))
        .iter()
        .sum();
    assert_eq!((built_in, count("continue="), count("/v1/networkpolicies")), (3 + 8, 1, 1), "{requests:#?}");

    let proxy = Proxy::start(&rig, |_| Reaction::Answer(500));
    rig.sh("selector-guard --live --kubeconfig proxied < new.yaml").rejects("HTTP 500");
    assert_eq!(proxy.requests().len(), 3, "Services, Deployments and Pods, each once");
}

#[test]
#[ignore = "needs a cluster"]
fn it_finds_consumers_outside_the_render_and_respects_the_namespaces_labels() {
    let (rig, other) = (Rig::new(), Rig::new());
    rig.sh("kubectl label namespace $NS team=retail").exits(0);
    rig.apply(&[
        deployment("web", "app=web", "exposure=public"),
        budget("floor", matching("exposure=public")),
    ])
    .exits(0);
    let grant = |team: &str| {
        let peer = json!({"namespaceSelector": matching(&format!("team={team}")), "podSelector": matching("exposure=public")});
        policy(team, json!({}), json!([peer]))
    };
    other.apply(&[grant("retail"), grant("billing")]).exits(0);
    let run =
        rig.folder.guard("--live --verbose", stream(&[deployment("web", "app=web,team=a", "")])).exits(1);
    assert_eq!(run.rules(), ["selector-pinned", "outside-consumer", "outside-consumer"]);
    run.says("/floor: it is not in the render").says("/retail: it is not in the render");
}

#[test]
#[ignore = "needs a cluster"]
fn a_kubeconfig_that_kubectl_takes_gives_the_same_cluster_and_namespace() {
    let rig = running_web();
    rig.edit_kubeconfig(|config| {
        config.with("/users/0/user/client-key", "").with("/clusters/0/cluster/certificate-authority-data", "")
    });
    rig.folder.write("first", "{kind: Config, current-context: '', users: null}");
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let both = "kubectl get deployment web && selector-guard --live < new.yaml";
    rig.sh(&format!(
        "export KUBECONFIG=first:kubeconfig HTTPS_PROXY=http://{closed} NO_PROXY= no_proxy=; {both}"
    ))
    .exits(0)
    .says("selector-pinned");

    // In a pod, a context with no namespace means the pod's. A private mount stands in for the pod's files.
    rig.edit_kubeconfig(|config| config.with("/contexts/0/context/namespace", ""));
    rig.folder.write("run/secrets/kubernetes.io/serviceaccount/token", "unused");
    rig.folder.write("run/secrets/kubernetes.io/serviceaccount/namespace", &rig.namespace);
    let pod = format!(
        "KUBERNETES_SERVICE_HOST={} KUBERNETES_SERVICE_PORT={} unshare --map-root-user --mount",
        closed.ip(),
        closed.port()
    );
    rig.sh(&format!("{pod} sh -c 'mount --no-mtab --bind run /var/run && {both}'"))
        .exits(0)
        .says("selector-pinned");
}

#[test]
#[ignore = "needs a cluster"]
fn it_comes_back_when_the_server_says_and_starts_an_expired_list_again() {
    let rig = running_web();
    let mut answers = vec![Reaction::Answer(410)];
    answers.extend((0..6).map(|_| Reaction::ComeBackIn(0)));
    let proxy = Proxy::start(&rig, move |_| answers.pop().unwrap_or(Reaction::Forward));
    rig.sh("selector-guard --live --kubeconfig proxied < new.yaml").exits(0).says("selector-pinned");
    // Only the list that has expired is asked for again in one piece. Other lists run beside it, in any order.
    let requests = proxy.requests();
    let is_paged = |line: &&String| line.contains("limit=");
    assert_eq!(requests[..7].iter().filter(is_paged).count(), 7, "{requests:#?}");
    assert_eq!(requests[7..10].iter().filter(is_paged).count(), 2, "{requests:#?}");
}

#[test]
#[ignore = "needs a cluster"]
fn a_former_hook_and_a_workload_with_a_mere_owner_are_pinned() {
    let rig = running_web();
    let owner = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": rig.get("deployments/web")["metadata"]["uid"]}]);
    let hook = deployment("hook", "app=hook", "")
        .with("/metadata/annotations", json!({"helm.sh/hook": "post-install"}));
    rig.apply(&[hook, deployment("owned", "app=owned", "").with("/metadata/ownerReferences", owner)])
        .exits(0);
    let run = rig.folder.guard(
        "--live --verbose",
        stream(&[deployment("hook", "app=hook,team=a", ""), deployment("owned", "app=owned,team=a", "")]),
    );
    assert_eq!(run.exits(0).rules(), ["selector-pinned", "selector-pinned"]);
}
