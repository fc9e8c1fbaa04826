//! As a post-renderer under Helm 3 and 4, and as the `helm` command.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use super::rig::*;
use crate::support::*;

/// Puts this major version of Helm first on the folder's PATH.
pub fn install_helm(folder: &Folder, major: u8) {
    std::fs::create_dir_all(folder.path("bin")).unwrap();
    symlink(
        std::env::var(format!("HELM{major}")).expect("see scripts/install-hosts"),
        folder.path("bin/helm"),
    )
    .unwrap();
}

pub fn install_plugin(folder: &Folder, major: u8) {
    if major == 4 {
        Run::of(folder.command("helm plugin install").arg(in_repository("helm")), b"").exits(0);
    }
}

pub fn write_chart(folder: &Folder, objects: &[Value]) {
    folder.write("chart/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    folder.write("chart/templates/all.yaml", stream(objects));
}

pub fn helm_rig(major: u8) -> Rig {
    let rig = Rig::new();
    install_helm(&rig.folder, major);
    rig
}

fn release(rig: &Rig, selector: &str, tag: &str, command: &str) -> Run {
    write_chart(&rig.folder, &app("Deployment", selector, tag));
    rig.sh(command)
}

const UNAIDED: &str = "helm upgrade --install web chart";
const WRAPPED: &str = "selector-guard helm upgrade --install web chart";

#[test]
#[ignore = "needs Helm"]
fn without_a_cluster_the_example_is_repaired_and_findings_reach_the_report() {
    let example = in_repository("examples/nvidia-device-plugin");
    for major in [3, 4] {
        let folder = Folder::new().with("running.yaml", std::fs::read(example.join("running.yaml")).unwrap());
        install_helm(&folder, major);
        install_plugin(&folder, major);
        let template = |chart: &str, options: &str| {
            Run::of(folder.command(&format!("helm template gpu {options}")).arg(example.join(chart)), b"")
        };
        let guarded = |argument: &str| {
            template("chart-new", &format!("--post-renderer selector-guard --post-renderer-args={argument}"))
        };
        for (chart, render) in [("chart-old", "running.yaml"), ("chart-new", "rendered.yaml")] {
            assert_eq!(
                objects(&template(chart, "").stdout),
                objects(&std::fs::read_to_string(example.join(render)).unwrap())
            );
        }
        let run = guarded("--baseline=running.yaml").exits(0);
        assert_eq!(
            run.selector("Service", "gpu-feature-discovery")["app.kubernetes.io/name"],
            "gpu-feature-discovery"
        );
        assert!(folder.read("selector-guard-report.json").contains("label-overridden"));
        guarded("--baseline=missing.yaml").exits(1);
        assert!(folder.read("selector-guard-report.json").contains("cannot read missing.yaml"));
        let told =
            guarded("--basline=running.yaml").exits(1).stderr + &folder.read("selector-guard-report.json");
        assert!(told.contains("unexpected argument '--basline'"));
    }
}

fn upgrades_under_the_post_renderer(major: u8, new: &str) {
    let rig = helm_rig(major);
    install_plugin(&rig.folder, major);
    release(&rig, "app=web", "1", "helm install unaided chart").exits(0);
    release(&rig, new, "2", "helm upgrade unaided chart").exits(1).says("field is immutable");
    rig.sh("helm uninstall unaided").exits(0);
    eventually("its pods are gone", || rig.list("pods").is_empty());

    release(&rig, "app=web", "1", UNAIDED).exits(0);
    rig.settle("deployment/web");
    let (uid, mut watch) = (rig.get("deployments/web")["metadata"]["uid"].clone(), rig.watch("web"));
    let guarded = format!(
        "helm get manifest web > running.yaml && {UNAIDED} --post-renderer selector-guard --post-renderer-args=--baseline=running.yaml"
    );
    for _ in 0..2 {
        release(&rig, new, BROKEN, &guarded).exits(0);
        eventually("the rollout stalls", || rig.list("pods").len() > REPLICAS);
    }
    for tag in ["2", "3"] {
        release(&rig, new, tag, &guarded).exits(0);
        rig.settle("deployment/web");
    }
    for revision in [4, 1] {
        rig.sh(&format!("helm rollback web {revision}")).exits(0);
        rig.settle("deployment/web");
    }
    assert_eq!((&rig.get("deployments/web")["metadata"]["uid"], watch.fewest()), (&uid, REPLICAS));
}

#[test]
#[ignore = "needs a cluster"]
fn helm_3_upgrades_stalls_retries_and_rolls_back() {
    ["app=web,team=a", "app=shop"].into_iter().for_each(|new| upgrades_under_the_post_renderer(3, new));
}

#[test]
#[ignore = "needs a cluster"]
fn helm_4_upgrades_stalls_retries_and_rolls_back() {
    ["app=web,team=a", "app=shop"].into_iter().for_each(|new| upgrades_under_the_post_renderer(4, new));
}

#[test]
#[ignore = "needs a cluster"]
fn one_line_installs_upgrades_and_lets_the_service_go() {
    for major in [3, 4] {
        let rig = helm_rig(major);
        let held = |tag| {
            release(&rig, "app=web,team=a", tag, WRAPPED)
                .exits(0)
                .says("web  selector-pinned")
                .stderr
                .contains("  Service web")
        };
        release(&rig, "app=web", "1", WRAPPED)
            .exits(0)
            .says(&format!("read context local, namespace {}", rig.namespace));
        rig.settle("deployment/web");
        let mut watch = rig.watch("web");
        assert!(held(BROKEN));
        eventually("the rollout stalls", || rig.list("pods").len() > REPLICAS);
        assert!(held("2"));
        rig.settle("deployment/web");
        assert!(!held("2"));
        assert_eq!(
            (&rig.get("services/web")["spec"]["selector"], watch.fewest()),
            (&labels("app=web,team=a"), REPLICAS)
        );
        release(&rig, "app=web", "2", &format!("{WRAPPED} --no-such-option")).exits(1);
        write_chart(&rig.folder, &[deployment("other", "app=a", "app=b")]);
        rig.sh(WRAPPED).exits(1).says("error[selector-mismatch]");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn the_same_line_recovers_from_an_unaided_failure() {
    for (major, new) in [(3, "app=web,team=a"), (3, "app=shop"), (4, "app=web,team=a"), (4, "app=shop")] {
        let rig = helm_rig(major);
        release(&rig, "app=web", "1", UNAIDED).exits(0);
        rig.settle("deployment/web");
        release(&rig, new, BROKEN, UNAIDED).exits(1).says("field is immutable");
        eventually("the Service is cut off", || rig.ready_endpoints("web") == 0);
        rig.sh(WRAPPED).exits(0).says("warning[half-applied]");
        eventually("the Service is back", || rig.ready_endpoints("web") == REPLICAS);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn it_reads_the_cluster_that_helm_was_given() {
    for major in [3, 4] {
        let rig = helm_rig(major);
        release(&rig, "app=web", "1", UNAIDED).exits(0);
        rig.folder.write("only", rig.folder.read("kubeconfig"));
        // The current context leads to a server of this test's that refuses everything.
        let _elsewhere = Proxy::start(&rig, |_| Reaction::Answer(403));
        let elsewhere: Value = serde_json::from_str(&rig.folder.read("proxied")).unwrap();
        rig.edit_kubeconfig(|mut config| {
            config["clusters"]
                .as_array_mut()
                .unwrap()
                .push(elsewhere["clusters"][0].clone().with("/name", "staging"));
            config["contexts"]
                .as_array_mut()
                .unwrap()
                .push(json!({"name": "staging", "context": {"cluster": "staging", "user": "admin"}}));
            config.with("/current-context", "staging")
        });
        let (cluster, user) =
            (&api().kubeconfig["clusters"][0]["cluster"], &api().kubeconfig["users"][0]["user"]);
        let direct = format!(
            "--kube-apiserver {} --kube-ca-file {} --kube-token {} -n $NS",
            cluster["server"], cluster["certificate-authority"], user["token"]
        );
        for line in [
            format!("{WRAPPED} --kube-context local"),
            format!("HELM_KUBECONTEXT=local {WRAPPED}"),
            format!("{WRAPPED} --kubeconfig only"),
            format!("{WRAPPED} {direct}"),
            format!("KUBECONFIG=none {WRAPPED} {direct}"),
        ] {
            release(&rig, "app=shop", "2", &line)
                .exits(0)
                .says("web  selector-pinned")
                .says(&format!("namespace {}", rig.namespace));
        }
        rig.sh("helm template web chart | selector-guard --live").rejects("needs `--namespace`");
        rig.sh("helm template web chart | selector-guard --live -n $NS").rejects("needs `--context`");
        rig.sh("helm template web chart | selector-guard --live -n $NS --context local")
            .exits(0)
            .says("selector-pinned");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn the_users_own_post_renderer_runs_first() {
    for (major, name) in [(3, "./mine/rename"), (4, "mine")] {
        let rig = helm_rig(major);
        rig.folder.write("mine/rename", "#!/bin/sh\nexec sed \"s/app: web/app: $1/\"\n");
        std::fs::set_permissions(rig.folder.path("mine/rename"), PermissionsExt::from_mode(0o755)).unwrap();
        let plugin = std::fs::read_to_string(in_repository("helm/plugin.yaml")).unwrap();
        rig.folder.write(
            "mine/plugin.yaml",
            plugin
                .replace("name: selector-guard", "name: mine")
                .replace("command: selector-guard", "command: $HELM_PLUGIN_DIR/rename"),
        );
        if major == 4 {
            rig.sh("helm plugin install ./mine").exits(0);
        }
        // From a path with a blank in it, which a Helm plugin's command line would split.
        let line = format!(
            "mkdir -p 'a b' && cp \"$(command -v selector-guard)\" 'a b' && './a b'/{WRAPPED} --post-renderer {name} --post-renderer-args"
        );
        release(&rig, "app=web", "1", &format!("{line} first")).exits(0);
        release(&rig, "app=web", "2", &format!("{line} second")).exits(0).says("app=second");
        assert_eq!(rig.get("deployments/web")["spec"]["selector"], matching("app=first"));
    }
}
