//! Pinning and validating a workload, and finding its counterpart.

use serde_json::json;

use crate::support::*;

#[test]
fn added_keys_go_removed_keys_return_and_values_revert() {
    let run = upgrade(
        &[deployment("web", "app=web,tier=front", "")],
        &[deployment("web", "app=shop,team=a", "new=label")],
    )
    .exits(0);
    assert_eq!(run.selector("Deployment", "web"), matching("app=web,tier=front"));
    assert_eq!(run.pod_labels("Deployment", "web"), labels("app=web,tier=front,team=a,new=label"));
    assert_eq!(run.rules(), ["selector-pinned", "label-overridden"]);
}

#[test]
fn the_order_of_expression_values_is_restored() {
    let with = |values| {
        deployment("web", "app=web", "tier=a").with(
            "/spec/selector/matchExpressions",
            json!([{"key": "tier", "operator": "In", "values": values}]),
        )
    };
    let run = upgrade(&[with(["a", "b"])], &[with(["b", "a"])]).exits(0);
    assert_eq!(run.selector("Deployment", "web"), with(["a", "b"])["spec"]["selector"]);
}

#[test]
fn empty_and_absent_are_the_same_selector() {
    let new = [deployment("web", "app=web", "").with("/spec/selector/matchExpressions", json!([]))];
    let run = upgrade(&[deployment("web", "app=web", "")], &new).exits(0);
    assert_eq!((run.stdout, run.stderr.as_str()), (stream(&new), ""));
}

#[test]
fn an_edit_does_not_leak_through_an_alias() {
    let render = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  selector:\n    matchLabels: &labels\n      app: web # stays\n      team: a\n  template:\n    metadata:\n      labels:\n        <<: *labels\n        more: x\n";
    let run = Folder::new()
        .with("old.yaml", stream(&[deployment("web", "app=web", "")]))
        .guard("--baseline old.yaml", render)
        .exits(0);
    assert_eq!(run.selector("Deployment", "web"), matching("app=web"));
    assert_eq!(run.pod_labels("Deployment", "web"), labels("app=web,team=a,more=x"));
    run.says("app: web # stays");
}

#[test]
fn claim_labels_are_pinned_and_quantities_compare_by_value() {
    let live = stateful_set("db", "app=db", "release=one", "1Gi")
        .with("/spec/podManagementPolicy", "OrderedReady")
        .with("/spec/volumeClaimTemplates/0/spec/volumeMode", "Filesystem");
    let run = upgrade(&[live], &[stateful_set("db", "app=db", "release=two", "1024Mi")]).exits(0);
    assert_eq!(
        run.object("StatefulSet", "db")["spec"]["volumeClaimTemplates"][0]["metadata"]["labels"],
        labels("release=one")
    );
    assert_eq!(run.rules(), ["claim-metadata-pinned"]);
}

#[test]
fn other_immutable_fields_are_refused_by_name() {
    let old = stateful_set("db", "app=db", "", "1Gi");
    for (pointer, value, field) in [
        ("/spec/serviceName", "other", "`spec.serviceName`"),
        ("/spec/podManagementPolicy", "Parallel", "`spec.podManagementPolicy`"),
        (
            "/spec/volumeClaimTemplates/0/spec/resources/requests/storage",
            "2Gi",
            "[0].spec.resources.requests.storage`",
        ),
        ("/spec/volumeClaimTemplates/0/metadata/name", "logs", "`spec.volumeClaimTemplates`"),
    ] {
        upgrade(std::slice::from_ref(&old), &[old.clone().with(pointer, value)])
            .refuses("immutable-field")
            .says(field)
            .says("old.yaml:2");
    }
}

#[test]
fn a_jobs_labels_are_pinned_only_if_nothing_else_changed() {
    let live = job("seed", "app=seed,controller-uid=1,batch.kubernetes.io/job-name=seed")
        .with("/spec/selector", matching("controller-uid=1"))
        .with("/spec/template/spec/dnsPolicy", "ClusterFirst");
    let run = upgrade(std::slice::from_ref(&live), &[job("seed", "app=seed,team=a")]).exits(0);
    assert_eq!(run.object("Job", "seed"), job("seed", "app=seed"));
    let changed =
        [job("seed", "app=seed,team=a").with("/spec/template/spec/containers/0/image", "example.com/app:2")];
    let run = upgrade(&[live], &changed).exits(0);
    assert_eq!((run.rules(), &run.stdout), (vec!["job-template-changed"], &stream(&changed)));
}

#[test]
fn hooks_and_ignored_workloads_stay_as_rendered() {
    for annotation in
        ["helm.sh/hook=pre-upgrade", "argocd.argoproj.io/hook=PreSync", "selector-guard.dev/ignore=true"]
    {
        let new = [deployment("web", "app=new", "").with("/metadata/annotations", labels(annotation))];
        assert_eq!(upgrade(&[deployment("web", "app=old", "")], &new).exits(0).stdout, stream(&new));
    }
}

#[test]
fn a_conflicting_label_is_settled_only_by_a_baseline() {
    let new = [deployment("web", "app=web", "app=other")];
    Folder::new().guard("", stream(&new)).refuses("selector-mismatch");
    assert_eq!(
        upgrade(&[deployment("web", "app=web", "")], &new).exits(0).pod_labels("Deployment", "web"),
        labels("app=web")
    );
}

#[test]
fn invalid_selectors_are_refused() {
    for selector in [
        json!(null),
        json!({"app": "web"}),
        json!({"matchLabels": {"app": 1}}),
        json!({"matchLabels": {"a b": "c"}}),
        json!({"matchExpressions": [{"key": "app", "operator": "In"}]}),
        json!({"matchExpressions": [{"key": "app", "operator": "Is", "values": ["web"]}]}),
        json!("app=web"),
    ] {
        Folder::new()
            .guard("", stream(&[deployment("web", "app=web", "").with("/spec/selector", selector)]))
            .refuses("selector-invalid");
    }
}

#[test]
fn only_a_release_number_makes_a_version_volatile() {
    let rules = |selector| upgrade(&[], &[deployment("web", selector, "")]).exits(0).rules().join(",");
    assert_eq!([rules("helm.sh/chart=web-1.2.3"), rules("app=web,version=v1")], ["volatile-selector", ""]);
}

#[test]
fn an_object_without_a_namespace_matches_its_one_namesake() {
    let placed = |namespace, selector| deployment("web", selector, "").with("/metadata/namespace", namespace);
    let new = stream(&[deployment("web", "app=new", ""), service("web", "app=new")]);
    let folder = Folder::new()
        .with("one.yaml", stream(&[placed("a", "app=a")]))
        .with("two.yaml", stream(&[placed("a", "app=a"), placed("b", "app=b")]));
    assert_eq!(
        folder.guard("--baseline one.yaml", &new).exits(0).selector("Service", "web"),
        labels("app=a")
    );
    folder.guard("--baseline two.yaml", &new).rejects("ambiguous").says("stdin:5");
    assert_eq!(
        folder.guard("--baseline two.yaml --namespace b", &new).exits(0).selector("Service", "web"),
        labels("app=b")
    );
    assert_eq!(
        folder.guard("--baseline two.yaml --namespace c", &new).exits(0).rules(),
        ["baseline-unmatched"]
    );
}

#[test]
fn pins_outrank_files_and_files_must_agree() {
    let pins =
        config(json!({"pins": [{"kind": "Deployment", "name": "web", "selector": matching("app=pinned")}]}));
    let folder = Folder::new()
        .with("old/a.yaml", stream(&[deployment("web", "app=a", "")]))
        .with("old/values.yaml", "replicas: 3\n")
        .with("b.json", deployment("web", "app=b", "").to_string())
        .with("pins.yaml", stream(&[pins]));
    let new = stream(&[deployment("web", "app=new", "")]);
    assert_eq!(
        folder.guard("--baseline old", &new).exits(0).selector("Deployment", "web"),
        matching("app=a")
    );
    assert_eq!(
        folder.guard("--baseline old --config pins.yaml", &new).exits(0).selector("Deployment", "web"),
        matching("app=pinned")
    );
    folder.guard("--baseline old --baseline b.json", &new).rejects("disagree").says("old/a.yaml:2");
}

#[test]
fn a_wider_selector_is_a_warning_until_an_autoscaler_counts_its_pods() {
    let old = [deployment("web", "app=shop", "")];
    let mut new =
        vec![deployment("web", "app=shop,role=web", ""), deployment("worker", "app=shop,role=worker", "")];
    assert_eq!(upgrade(&old, &new).exits(0).rules(), ["selector-pinned", "selector-overlap"]);
    new.push(object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "web",
        json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}}),
    ));
    upgrade(&old, &new).refuses("consumer-conflict");
}

#[test]
fn a_selector_of_hundreds_of_keys_is_pinned_with_the_other_bytes_kept() {
    let keys = |age: &str| Vec::from_iter((0..300).map(|number| format!("{age}{number}=x"))).join(",");
    let render = stream(&[deployment("web", &keys("new"), "")]).replace("name: main", "name: 'main' # mine");
    let folder = Folder::new().with("old.yaml", stream(&[deployment("web", &keys("old"), "")]));
    let run = folder.guard("--baseline old.yaml", render).exits(0).says("name: 'main' # mine");
    assert_eq!(run.selector("Deployment", "web"), matching(&keys("old")));
    assert_eq!(run.pod_labels("Deployment", "web"), labels(&[keys("old"), keys("new")].join(",")));
}
