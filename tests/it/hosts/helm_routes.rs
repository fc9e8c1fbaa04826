//! The ways into Helm other than a plain upgrade at a terminal: plugins, odd charts, CI and helmfile.

use serde_json::json;

use super::helm::{helm_rig, write_chart};
use super::rig::*;
use crate::support::*;

/// A plugin in the form that both Helms take.
fn add_plugin(rig: &Rig, name: &str, manifest: &str, script: &str) {
    rig.folder.write(&format!("{name}/plugin.yaml"), format!("name: {name}\nversion: 1.0.0\n{manifest}\n"));
    rig.folder.write(&format!("{name}/run"), format!("#!/bin/sh\n{script}\n"));
    rig.sh(&format!("chmod +x {name}/run && helm plugin install ./{name}")).exits(0);
}

fn installed_with_a_new_selector_waiting(major: u8) -> Rig {
    let rig = helm_rig(major);
    write_chart(&rig.folder, &app("Deployment", "app=web", "1"));
    rig.sh("helm install web chart").exits(0);
    write_chart(&rig.folder, &app("Deployment", "app=shop", "2"));
    rig
}

#[test]
#[ignore = "needs a cluster"]
fn a_route_is_guarded_or_said_not_to_be() {
    for major in [3, 4] {
        let rig = installed_with_a_new_selector_waiting(major);
        add_plugin(
            &rig,
            "vault",
            "downloaders: [{command: run, protocols: [vault]}]",
            "echo 'unused: value'",
        );
        add_plugin(&rig, "wrap", "command: $HELM_PLUGIN_DIR/run", r#"exec "$HELM_BIN" "$@""#);
        add_plugin(&rig, "deaf", "command: $HELM_PLUGIN_DIR/run", "true");

        rig.sh("selector-guard helm template web chart --output-dir out").rejects("`--output-dir`");
        rig.sh("selector-guard helm deaf upgrade web chart").exits(0).says("nothing was guarded");
        add_plugin(&rig, "peek", "command: $HELM_PLUGIN_DIR/run", "helm template web chart");
        rig.sh("selector-guard helm peek").exits(0).says("label-overridden");
        assert_eq!(rig.sh("selector-guard helm list").exits(0).stderr, "");
        let run = rig
            .sh("selector-guard helm wrap upgrade web chart --values vault://values")
            .exits(0)
            .says("label-overridden");
        assert!(!run.stderr.contains("nothing was guarded"), "{}", run.stderr);
        assert_eq!(
            rig.get("deployments/web")["spec"]["template"]["spec"]["containers"][0]["image"],
            "example.com/app:2"
        );
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_chart_that_plain_helm_installs_is_installed() {
    for major in [3, 4] {
        let rig = helm_rig(major);
        write_chart(&rig.folder, &[]);
        rig.folder.write("chart/templates/all.yaml", "{{- if false }}\nkind: Nothing\n{{- end }}\n");
        rig.sh("selector-guard helm install empty chart").exits(0).says("STATUS: deployed");

        let item = |name, selector| {
            format!(
                "- apiVersion: v1\n  kind: Service\n  metadata: {{name: {name}}}\n  spec:\n    ports: [{{port: 80}}]\n    selector: {selector}\n"
            )
        };
        let items = [item("one", "&pods {app: web, ready: \"yes\"}"), item("two", "*pods")].concat();
        rig.folder.write("chart/templates/all.yaml", format!("apiVersion: v1\nkind: List\nitems:\n{items}"));
        rig.sh("selector-guard helm install list chart").exits(0);
        assert_eq!(rig.get("services/two")["spec"]["selector"], labels("app=web,ready=yes"));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_key_that_a_failed_upgrade_left_is_removed_after_the_chart_has_dropped_it() {
    let rig = helm_rig(3);
    let upgrade = |selector, line| {
        write_chart(&rig.folder, &app("Deployment", selector, "1"));
        rig.sh(line)
    };
    upgrade("app=web", "helm install web chart").exits(0);
    rig.settle("deployment/web");
    upgrade("app=web,build=7", "helm upgrade web chart").exits(1);
    upgrade("app=web", "selector-guard helm upgrade web chart").exits(0).says("warning[half-applied]");
    eventually("the Service is back", || rig.ready_endpoints("web") == REPLICAS);

    // That has left nothing for a server-side apply to conflict with.
    write_chart(&rig.folder, &[app("Deployment", "app=web", "1").remove(1), service("web", "app=other")]);
    rig.sh("$HELM4 upgrade web chart --server-side=true").exits(0);
}

#[test]
#[ignore = "needs a cluster"]
fn under_server_side_apply_a_retry_gives_the_service_its_pods_back() {
    let rig = installed_with_a_new_selector_waiting(4);
    rig.sh("helm upgrade web chart").exits(1);
    rig.sh("selector-guard helm upgrade web chart").exits(0).says("warning[half-applied]");
    assert_eq!(rig.get("services/web")["spec"]["selector"], labels("app=web"));
}

/// The helmfile in docs/hosts/helmfile.md, with this test's namespace and context.
#[test]
#[ignore = "needs a cluster"]
fn the_helmfile_page_works_and_its_log_shows_the_repair_or_the_refusal() {
    let page = std::fs::read_to_string(in_repository("docs/hosts/helmfile.md")).unwrap();
    let helmfile = page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    for major in [3, 4] {
        let rig = helm_rig(major);
        rig.sh(page.split("```sh\n").nth(1).unwrap().split("```").next().unwrap()).exits(0);
        rig.folder
            .write("helmfile.yaml", helmfile.replace("shop", &rig.namespace).replace("production", "local"));
        let sync = |objects: &[serde_json::Value]| {
            write_chart(&rig.folder, objects);
            rig.sh("setsid --wait helmfile sync")
        };
        sync(&app("Deployment", "app=web", "1")).exits(0);
        sync(&app("Deployment", "app=store", "2")).exits(0).says("warning[label-overridden]");
        assert_eq!(rig.get("services/web")["spec"]["selector"], labels("app=web"));
        let unrepairable = [
            app("Deployment", "app=store", "2"),
            vec![service("bad", "app=store").with("/spec/ports/0/port", json!(70000))],
        ]
        .concat();
        sync(&unrepairable).exits(1).says("error[server-refuses]");
    }
}
