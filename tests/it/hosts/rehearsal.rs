//! The rehearsal of a Helm command: that it changes nothing, and what it foresees of hooks and pods.

use serde_json::{Value, json};

use super::dry_run::{installed, settings};
use super::helm::{helm_rig, write_chart};
use super::rig::*;
use crate::support::*;

const GUARDED: &str = "selector-guard helm upgrade web chart";

fn hook(object: Value, events: &str) -> Value {
    object.with("/metadata/annotations", json!({"helm.sh/hook": events}))
}

fn idle(selector: &str) -> Value {
    deployment("web", selector, "").with("/spec/replicas", 0)
}

/// The upgrade is refused by this rule alone, and the ConfigMap beside these objects has not been touched.
fn refused(rig: &Rig, objects: &[Value], rule: &str) -> Run {
    write_chart(&rig.folder, &[objects, &[settings("new")]].concat());
    let run = rig.sh(&format!("{GUARDED} --timeout 10s")).exits(1);
    assert_eq!(run.rules(), [rule], "{}", run.stderr);
    rig.sh("kubectl get configmap settings --output yaml").says("mode: old");
    run
}

#[test]
#[ignore = "needs a cluster"]
fn a_rehearsal_changes_nothing_however_helm_is_told_of_the_cluster() {
    for major in [3, 4] {
        let rig = installed(major, &[settings("old"), service("dropped", "app=web"), idle("app=web")]);
        rig.sh("helm upgrade web chart && helm upgrade web chart && kubectl create configmap greeting")
            .exits(0);
        rig.sh("kubectl rollout status deployment/web").exits(0);
        let greeting = hook(settings("hello").with("/metadata/name", "greeting"), "pre-upgrade");
        write_chart(
            &rig.folder,
            &[settings("new"), service("added", "app=shop"), idle("app=shop"), greeting],
        );
        rig.folder.write("only", rig.folder.read("kubeconfig"));
        let versions = || {
            let columns = "custom-columns=:.kind,:.metadata.name,:.metadata.resourceVersion";
            rig.sh(&format!("kubectl get configmaps,secrets,services,deployments --output {columns}"))
                .exits(0)
                .stdout
        };
        let (before, config) = (versions(), &api().kubeconfig);
        let (cluster, token) = (&config["clusters"][0]["cluster"], &config["users"][0]["user"]["token"]);
        let (server, authority) = (&cluster["server"], &cluster["certificate-authority"]);
        for (variables, options) in [
            (String::new(), String::new()),
            ("KUBECONFIG=none".into(), "--kubeconfig only --kube-context local".into()),
            ("KUBECONFIG=none".into(), "--kubeconfig <(cat only)".into()),
            ("HELM_KUBECONTEXT=local".into(), String::new()),
            (
                "KUBECONFIG=none".into(),
                format!("--kube-apiserver {server} --kube-ca-file {authority} --kube-token {token} -n $NS"),
            ),
            (
                format!(
                    "KUBECONFIG=none HELM_KUBEAPISERVER={server} HELM_KUBECAFILE={authority} HELM_KUBETOKEN={token} HELM_NAMESPACE=$NS"
                ),
                String::new(),
            ),
        ] {
            rig.sh(&format!("{variables} {GUARDED} --dry-run=server --history-max 1 --verbose {options}"))
                .exits(0)
                .says("the upgrade would create 1 object, change 2 and delete 1")
                .says(&format!("delete Service {}/dropped", rig.namespace));
            assert_eq!(versions(), before, "{variables} {options}");
        }
        rig.sh("selector-guard helm rollback web 1 --dry-run --history-max 1").exits(0);
        rig.sh(&format!("{GUARDED} --dry-run=server --report report.json")).exits(0);
        let report: Value = serde_json::from_str(&rig.folder.read("report.json")).unwrap();
        assert_eq!((&report["changes"]["create"][0]["name"], versions()), (&json!("added"), before));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_caller_without_the_runs_secret_gets_nothing() {
    let rig = installed(3, &[settings("old")]);
    // A post-renderer runs during the rehearsal, and is given its kubeconfig.
    let script = r#"#!/bin/sh
        url=$(kubectl config view --output 'jsonpath={.clusters[0].cluster.server}')
        for server in "$url" "${url%/*}" "${url%/*}/guess"; do
          kubectl --server "$server" get configmap settings >/dev/null 2>&1 && echo answered || echo refused
        done >>answers
        exec cat"#;
    rig.folder.write("peek", script);
    rig.sh(&format!("chmod +x peek && {GUARDED} --dry-run=server --post-renderer ./peek")).exits(0);
    assert_eq!(rig.folder.read("answers"), "answered\nrefused\nrefused\n");
}

#[test]
#[ignore = "needs a cluster"]
fn a_hook_that_is_invalid_or_left_over_or_holds_data_stops_the_upgrade() {
    for major in [3, 4] {
        let rig = installed(major, &[settings("old"), claim("data")]);
        let chore = hook(job("chore", "app=chore"), "post-upgrade");
        let invalid = chore.clone().with("/spec/backoffLimit", -1);
        refused(&rig, &[claim("data"), invalid], "server-refuses").says("refuses this hook");

        rig.sh("kubectl create job chore --image example.com/old").exits(0);
        let kept = chore.with("/metadata/annotations/helm.sh~1hook-delete-policy", "hook-succeeded");
        write_chart(&rig.folder, &[claim("data"), kept]);
        rig.sh(GUARDED).exits(1).says("left from an earlier run").says("kubectl delete job chore");

        refused(&rig, &[hook(claim("data"), "pre-upgrade")], "claim-deleted").says("it is a hook");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn pods_that_cannot_start_stop_the_upgrade() {
    for major in [3, 4] {
        let web = deployment("web", "app=web", "").with("/spec/strategy", json!({"type": "Recreate"}));
        let rig = installed(major, &[settings("old"), web.clone()]);
        rig.sh("kubectl rollout status deployment/web").exits(0);
        rig.sh("kubectl label namespace $NS pod-security.kubernetes.io/enforce=baseline").exits(0);
        rig.sh("kubectl create secret generic login --from-literal phrase=made-up").exits(0);
        let with =
            |field: &str, value: Value| [web.clone().with(&format!("/spec/template/spec/{field}"), value)];
        let reading = |key| {
            with(
                "containers/0/env",
                json!([{"name": "P", "valueFrom": {"secretKeyRef": {"name": "login", "key": key}}}]),
            )
        };

        refused(&rig, &with("hostNetwork", json!(true)), "pods-refused").says("PodSecurity");
        refused(&rig, &reading("password"), "reference-missing").says("Secret login has no key `password`");

        // The release itself may bring the ServiceAccount.
        let [workload] = reading("phrase");
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "new"}});
        write_chart(&rig.folder, &[account, workload.with("/spec/template/spec/serviceAccountName", "new")]);
        assert_eq!(rig.sh(GUARDED).exits(0).rules(), [""; 0]);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_field_that_only_the_charts_newer_crd_has_is_blamed_on_the_crd() {
    for major in [3, 4] {
        let rig = helm_rig(major);
        let group = format!("{}.example.com", rig.namespace);
        let release = |field: &str| {
            let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {field: {"type": "string"}}}}});
            let version =
                json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
            let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Box", "plural": "boxes"}, "versions": [version]});
            let crd = object(
                "apiextensions.k8s.io/v1",
                "CustomResourceDefinition",
                &format!("boxes.{group}"),
                spec,
            );
            rig.folder.write("chart/crds/boxes.yaml", stream(&[crd]));
            write_chart(&rig.folder, &[object(&format!("{group}/v1"), "Box", "main", json!({field: "red"}))]);
            rig.sh(&format!("{GUARDED} --install --verbose"))
        };
        release("paint").exits(0).says("it was not rehearsed");
        release("lid").exits(i32::from(major == 4)).says("lid").says("is older than the chart's");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_rollback_that_would_be_half_applied_is_refused() {
    let rig = installed(4, &[settings("new"), idle("app=web")]);
    write_chart(&rig.folder, &[settings("old"), idle("app=web")]);
    rig.sh("helm upgrade web chart && kubectl scale deployment web --replicas 1").exits(0);
    rig.sh("selector-guard helm --debug rollback web 1").exits(1).says("error[server-refuses]");
    rig.sh("kubectl get configmap settings --output yaml").says("mode: old");
    rig.sh("selector-guard helm rollback web 1 --force-conflicts")
        .exits(0)
        .says("the rollback would create 0 objects, change 2");
}

#[test]
#[ignore = "needs a cluster"]
fn a_link_or_a_script_named_helm_is_the_guard_and_finds_the_real_one() {
    let rig = installed(4, &[idle("app=web")]);
    rig.folder.write("script/helm", "#!/bin/sh\nexec selector-guard helm \"$@\"\n");
    rig.sh("chmod +x script/helm && mkdir link && ln -s \"$(command -v selector-guard)\" link/helm").exits(0);
    write_chart(&rig.folder, &[idle("app=shop")]);
    for front in ["$PWD/link:$PWD/script", "$PWD/script:$PWD/link"] {
        let run =
            rig.sh(&format!("echo 'unused: 1' | PATH={front}:$PATH helm upgrade web chart -f -")).exits(0);
        assert_eq!(run.stderr.matches("selector-guard: read").count(), 1, "{}", run.stderr);
    }
    rig.sh("helm get values web").says("unused: 1");
}

#[test]
#[ignore = "needs a cluster"]
fn a_pending_release_is_named_by_the_audit_with_the_way_out() {
    let rig = installed(4, &[settings("old")]);
    write_chart(&rig.folder, &app("Deployment", "app=web", BROKEN));
    // The upgrade ignores the hangup, as plain Helm does under nohup, and is then killed.
    rig.sh(&format!(
        "setsid nohup {GUARDED} --wait >log 2>&1 & until kubectl get deployment web; do sleep 0.2; done; kill -HUP $!; sleep 1; kill -KILL -- -$!"
    ))
    .exits(0);
    let command = format!("selector-guard helm rollback web --namespace {}", rig.namespace);
    rig.sh("selector-guard audit -n $NS").says("warning[release-stuck]").says(&command);
    rig.sh(&command).exits(0);
    assert!(!rig.sh("selector-guard audit -n $NS").stdout.contains("release-stuck"));
}

#[test]
#[ignore = "needs a cluster"]
fn a_misplaced_field_is_named_and_so_is_the_failure_of_helm_3_once_it_changes() {
    // `limits` belongs under `resources`.
    let misplaced = |memory: &str| {
        idle("app=web").with("/spec/template/spec/containers/0/limits", json!({"memory": memory}))
    };
    let rig = helm_rig(3);
    write_chart(&rig.folder, &[settings("old"), misplaced("1Gi")]);
    rig.sh(&format!("{GUARDED} --install")).exits(0).says("warning[field-dropped]").says("limits");
    refused(&rig, &[misplaced("2Gi")], "helm-fails");
}

#[test]
#[ignore = "needs a cluster"]
fn a_first_install_creates_its_namespace_and_audit_names_a_later_failure() {
    for major in [3, 4] {
        let rig = helm_rig(major);
        write_chart(&rig.folder, &[settings("old"), idle("app=web")]);
        rig.sh(&format!("{GUARDED} --install --create-namespace --namespace $NS-new")).exits(0);
        rig.sh("kubectl get deployment web --namespace $NS-new").exits(0);

        let invalid = service("web", "app=web").with("/spec/ports/0/port", 70000);
        write_chart(&rig.folder, &[settings("new"), idle("app=web"), invalid]);
        rig.sh("helm upgrade web chart --namespace $NS-new").exits(1);
        rig.sh("selector-guard audit --namespace $NS-new").exits(0).says("warning[release-failed]");
    }
}
