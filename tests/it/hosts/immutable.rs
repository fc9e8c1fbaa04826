//! Every row of the table of immutable fields, against the API server's own verdict.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::immutable::{misjudged, named_in, surprises, updates};
use crate::support::*;

/// `apply` is a command that applies `$FILE`, as the first release or as the next.
fn agrees_with_the_server(round: usize, apply: &str, is_server_side: bool) {
    let (rig, mut updates) = (Rig::new(), updates(round));
    updates.retain(|update| is_server_side || update.outcome != "triedServerSide");
    let write = |name, objects: Vec<Value>| rig.folder.write(name, stream(&objects));
    write("old.yaml", updates.iter().map(|update| update.before.clone()).collect());
    write("new.yaml", updates.iter().map(|update| update.after.clone()).collect());
    rig.folder.write("chart/Chart.yaml", "{apiVersion: v2, name: all, version: 1.0.0}");
    rig.apply(&updates.iter().flat_map(|update| update.with.clone()).collect::<Vec<_>>()).exits(0);
    rig.sh(&format!("FILE=old.yaml; {apply}")).exits(0);
    rig.sh("kubectl wait pvc --selector bound --for jsonpath={.status.phase}=Bound --timeout 90s").exits(0);
    rig.sh("kubectl get -f old.yaml -o yaml --show-managed-fields > dump.yaml").exits(0);

    let mut refused = vec!["refused", "refusedInCluster", "refusedWithoutLock"];
    refused.extend(["refusedServerSide", "triedServerSide"].into_iter().filter(|_| is_server_side));
    let check = |baseline: &str, render: &str| {
        rig.sh(&format!("selector-guard check --format json --namespace $NS {baseline} {render}"))
    };
    let mut wrong = Vec::new();
    // Helm 3 leaves no copy of its manifest on an object, so there `--live` can only warn of a removal.
    if !apply.contains("HELM3") {
        wrong.extend(surprises(
            &updates,
            "--live",
            &named_in(&check("--live", "new.yaml"), "error"),
            &refused,
        ));
    }
    for baseline in ["--live", "--live --no-dry-run", "--baseline dump.yaml"] {
        wrong.extend(misjudged(&updates, baseline, &check(baseline, "new.yaml"), &refused));
        wrong.extend(surprises(&updates, "unchanged", &named_in(&check(baseline, "old.yaml"), "error"), &[]));
    }
    // What the cluster filled in must not get into a lock, where it would pass for the author's.
    rig.sh("selector-guard lock --output lock.yaml dump.yaml && ! grep -E 'planted|cGxhbnRlZA' lock.yaml")
        .exits(0);
    let unchanged = check("--baseline lock.yaml", "old.yaml");
    wrong.extend(surprises(&updates, "a lock of the dump", &named_in(&unchanged, "error"), &[]));

    let upgrade = rig.sh(&format!("FILE=new.yaml; {apply}"));
    let complaints: String = upgrade.stderr.lines().filter(|line| !line.starts_with("Warning")).collect();
    wrong.extend(surprises(&updates, "the server", &complaints, &refused));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "needs a cluster"]
fn check_agrees_with_a_client_side_apply() {
    agrees_with_the_server(1, "kubectl apply -f $FILE", false);
}

#[test]
#[ignore = "needs a cluster"]
fn check_agrees_with_a_server_side_apply() {
    agrees_with_the_server(2, "kubectl apply --server-side --force-conflicts -f $FILE", true);
}

#[test]
#[ignore = "needs a cluster and Helm"]
fn check_agrees_with_helm_3() {
    agrees_with_the_server(
        3,
        "install -D $FILE chart/templates/all.yaml && $HELM3 upgrade --install all chart",
        false,
    );
}

fn binding(role: &str) -> Value {
    object("rbac.authorization.k8s.io/v1", "RoleBinding", "web", json!(null))
        .with("/roleRef", json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role}))
}

/// kubectl refuses the `spec: null` of a kind that has none.
fn yaml(objects: &[Value]) -> String {
    stream(objects).replace("spec: null\n", "")
}

#[test]
#[ignore = "needs a cluster and Helm"]
fn the_helm_wrapper_refuses_before_anything_is_applied() {
    for helm in ["HELM3", "HELM4"] {
        let rig = Rig::new();
        rig.folder.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
        let upgrade = |role, selector| {
            rig.folder.write("chart/templates/all.yaml", yaml(&[binding(role), service("web", selector)]));
            rig.sh(&format!("PATH=$(dirname ${helm}):$PATH selector-guard helm upgrade --install web chart"))
        };
        upgrade("viewer", "app=web").exits(0);
        upgrade("editor", "app=shop").exits(1).says("`roleRef.name`").says("give the RoleBinding a new name");
        assert_eq!(rig.get("services/web")["spec"]["selector"], labels("app=web"));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn the_cluster_outranks_a_lock_and_a_narrow_role_stays_enough() {
    let rig = Rig::new();
    rig.folder.write("old.yaml", yaml(&[binding("viewer"), service("web", "app=web")]));
    rig.folder.write("new.yaml", yaml(&[binding("editor"), service("web", "app=web")]));
    rig.sh("selector-guard lock --output lock.yaml old.yaml").exits(0);
    rig.sh("selector-guard check --live --baseline lock.yaml new.yaml").exits(0);
    rig.sh("kubectl apply -f old.yaml && selector-guard check --live new.yaml").exits(1);

    rig.restrict_to(json!([{"apiGroups": [""], "resources": ["pods", "services"], "verbs": ["list"]}]));
    rig.sh("selector-guard check --live new.yaml").exits(0).says("may not read them: RoleBinding");
    rig.sh("selector-guard check --live --baseline lock.yaml new.yaml").exits(1);
}

#[test]
#[ignore = "needs a cluster"]
fn either_get_or_list_is_enough_to_compare_a_kind() {
    for verb in ["get", "list"] {
        let rig = Rig::new();
        rig.folder.write("old.yaml", yaml(&[binding("viewer")]));
        rig.folder.write("new.yaml", yaml(&[binding("editor")]));
        rig.sh("kubectl apply -f old.yaml").exits(0);
        rig.restrict_to(json!([
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
            {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["rolebindings"], "verbs": [verb]},
        ]));
        rig.sh("selector-guard check --live new.yaml").exits(1).says("`roleRef.name`");
    }
}

#[test]
#[ignore = "needs kustomize"]
fn a_reference_that_kustomize_has_yet_to_rename_is_no_change() {
    let role = object("rbac.authorization.k8s.io/v1", "Role", "viewer", json!(null));
    let base = |referent| {
        yaml(&[
            role.clone(),
            binding(referent),
            service("db", "app=db"),
            stateful_set("db", "app=db", "", "1Gi"),
        ])
    };
    let function = "exec: {path: selector-guard}";
    let entry = config(json!({"baseline": ["running.yaml"]}))
        .with("/metadata/annotations/config.kubernetes.io~1function", function);
    let folder = Folder::new()
        .with("all.yaml", base("viewer"))
        .with("guard.yaml", stream(&[entry]))
        .with("kustomization.yaml", "resources: [all.yaml]\nnamePrefix: prod-\n");
    let build = "kustomize build --enable-alpha-plugins --enable-exec";
    folder
        .sh(&format!("{build} > running.yaml && echo 'transformers: [guard.yaml]' >> kustomization.yaml"))
        .exits(0);
    assert_eq!(folder.sh(build).exits(0).stdout, folder.read("running.yaml"));
    folder.write("all.yaml", base("editor"));
    folder.sh(build).exits(1).says("`roleRef.name`");
}
