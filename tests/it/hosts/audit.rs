//! `audit` on a real control plane.

use serde_json::{Value, json};

use super::helm::{helm_rig, write_chart};
use super::rig::*;
use super::terminal::at_a_terminal;
use crate::support::*;

/// What it finds in the cluster, after making sure that it finds the same in a dump.
#[track_caller]
fn audit(rig: &Rig) -> Vec<String> {
    let live = rig.sh("selector-guard audit -n $NS --format json").exits(0).results();
    let dump = "kubectl get all,pdb,secrets -o yaml | selector-guard audit --format json";
    assert_eq!(live, rig.sh(dump).exits(0).results());
    live
}

fn upgrade(rig: &Rig, objects: &[Value], helm: &str) -> Run {
    write_chart(&rig.folder, objects);
    rig.sh(&format!("{helm} upgrade --install web chart"))
}

#[test]
#[ignore = "needs a cluster"]
fn a_failed_helm_upgrade_is_found_and_a_guarded_one_leaves_only_its_pin() {
    for (major, kind) in [(3, "Deployment"), (4, "StatefulSet")] {
        let (rig, workload) = (helm_rig(major), format!("{kind}/web"));
        upgrade(&rig, &app(kind, "app=web", "1"), "helm").exits(0);
        rig.settle(&workload);
        assert_eq!(audit(&rig), [""; 0]);

        upgrade(&rig, &app(kind, "app=web,team=a", "1"), "helm").exits(1);
        assert_eq!(audit(&rig), ["half-applied Service web".to_owned(), format!("half-applied {kind} web")]);
        rig.sh("selector-guard audit -A").says(&format!("== namespace {}, Helm release web", rig.namespace));

        upgrade(&rig, &app(kind, "app=web,team=a", "1"), "selector-guard helm").exits(0);
        rig.settle(&workload);
        assert_eq!(audit(&rig), [format!("workload-pinned {kind} web")]);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_release_that_failed_on_another_kind_is_half_applied_too() {
    let rig = helm_rig(3);
    let release = |kind| {
        [deployment("web", "app=web", ""), object("v1", "Secret", "key", json!(null)).with("/type", kind)]
    };
    upgrade(&rig, &release("Opaque"), "helm").exits(0);
    upgrade(&rig, &release("example.com/key"), "helm").exits(1);
    assert_eq!(audit(&rig), ["half-applied Secret sh.helm.release.v1.web.v2"]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_change_by_hand_is_drift_and_scaling_or_a_restart_is_not() {
    let rig = helm_rig(4);
    upgrade(&rig, &[deployment("by-helm", "app=a", ""), deployment("deleted", "app=b", "")], "helm").exits(0);
    rig.apply(&[deployment("by-kubectl", "app=c", "")]).exits(0);
    rig.sh("kubectl scale deployment --all --replicas 2 && kubectl rollout restart deployment").exits(0);
    assert_eq!(audit(&rig), [""; 0]);

    rig.sh("kubectl set image deployment/by-helm deployment/by-kubectl main=example.com/app:2").exits(0);
    assert_eq!(
        audit(&rig),
        ["workload-drifted Deployment by-helm", "workload-drifted Deployment by-kubectl"]
    );
    rig.sh("kubectl delete deployment deleted && selector-guard audit -n $NS")
        .says("deleted: it is in revision 1");
}

#[test]
#[ignore = "needs a cluster"]
fn it_pages_and_only_reads() {
    let rig = Rig::new();
    let mut objects =
        Vec::from_iter((0..260).map(|number| budget(&format!("b-{number}"), matching("app=web"))));
    objects.extend([deployment("web", "app=web", ""), budget("z-on-the-last-page", matching("app=gone"))]);
    rig.apply(&objects).exits(0);
    let groups = json!(["", "apps", "policy"]);
    let resources =
        json!(["pods", "services", "deployments", "statefulsets", "daemonsets", "poddisruptionbudgets"]);
    rig.restrict_to(json!([{"apiGroups": groups, "resources": resources, "verbs": ["list"]}]));
    let run = rig.sh("selector-guard audit -n $NS --format json").exits(0).says("Helm's release Secrets");
    assert_eq!(
        run.results(),
        [
            "consumer-selects-nothing PodDisruptionBudget z-on-the-last-page",
            "budgets-overlap Deployment web",
            "not-compared"
        ]
    );
    assert_eq!(run.stderr.lines().count(), 1, "a progress bar needs a terminal: {}", run.stderr);
    at_a_terminal(&rig.folder, "selector-guard audit", "")
        .exits(0)
        .says("reading ")
        .says("audited 1 workload");
    rig.sh("selector-guard audit -A").rejects("may list neither");
}

#[test]
#[ignore = "needs a cluster"]
fn a_misspelt_namespace_is_no_clean_audit() {
    let rig = Rig::new();
    rig.sh("selector-guard audit -n $NS").exits(0).says("audited 0 workloads");
    rig.sh("selector-guard audit -n $NS-typo").rejects("there is no namespace");
}

#[test]
#[ignore = "needs a cluster"]
fn a_monitor_in_the_cluster_is_missed_by_a_render_that_relabels_its_service() {
    let rig = Rig::new();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    rig.apply(&[object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "servicemonitors.monitoring.coreos.com",
        spec,
    )])
    .exits(0);
    let release = |text| {
        [deployment("web", "app=web", ""), service("web", "app=web").with("/metadata/labels", labels(text))]
    };
    rig.apply(&release("tier=front")).exits(0);
    rig.sh("kubectl label service web added=by-hand").exits(0);
    let monitors = [service_monitor("by-tier", "tier=front"), service_monitor("by-hand", "added=by-hand")];
    eventually("the kind is served", || rig.apply(&monitors).code == 0);

    let expected = ["monitor-selects-nothing ServiceMonitor by-tier"];
    assert_eq!(
        rig.folder.guard("check --live --format json", stream(&release("tier=back"))).exits(0).results(),
        expected
    );
    rig.apply(&release("tier=back")).exits(0);
    assert_eq!(rig.sh("selector-guard audit -n $NS --format json").exits(0).results(), expected);
}
