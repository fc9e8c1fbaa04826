//! What the Helm wrapper and `--live` learn from dry runs, and what Helm must not lose behind the guard.

use serde_json::{Value, json};

use super::helm::{helm_rig, write_chart};
use super::rig::*;
use crate::support::*;

const GUARDED: &str = "selector-guard helm upgrade --install web chart";

pub fn installed(major: u8, objects: &[Value]) -> Rig {
    let rig = helm_rig(major);
    write_chart(&rig.folder, objects);
    rig.sh("helm install web chart").exits(0);
    rig
}

pub fn settings(value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"mode": value}})
}

#[test]
#[ignore = "needs a cluster"]
fn every_refusal_is_reported_with_its_template_before_anything_is_applied() {
    for major in [3, 4] {
        let rig =
            installed(major, &[settings("old"), service("web", "app=web"), deployment("web", "app=web", "")]);
        let bad_port = service("web", "app=web").with("/spec/ports/0/port", 70000);
        let bad_count = deployment("web", "app=web", "").with("/spec/replicas", -1);
        write_chart(&rig.folder, &[settings("new"), bad_port, bad_count]);
        let run = rig.sh(GUARDED).exits(1).says("web/templates/all.yaml");
        assert_eq!(run.rules(), ["server-refuses"; 2]);
        rig.sh("kubectl get configmap settings --output yaml").says("mode: old");

        rig.sh("selector-guard --no-dry-run helm upgrade web chart").exits(1).says("UPGRADE FAILED");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_refusal_that_the_upgrade_itself_takes_away_blocks_nothing() {
    for major in [3, 4] {
        let quota = |count: &str| object("v1", "ResourceQuota", "few", json!({"hard": {"services": count}}));
        let rig = installed(major, &[quota("1"), service("one", "app=web")]);
        // Helm creates the quota and the Service at once, and the quota's controller may take minutes to see that.
        let counted = json!({"status": {"hard": {"services": "1"}, "used": {"services": "1"}}});
        rig.sh(&format!("kubectl patch quota few --subresource status --type merge --patch '{counted}'"))
            .exits(0);
        write_chart(&rig.folder, &[quota("1"), service("one", "app=web"), service("two", "app=web")]);
        rig.sh(GUARDED).exits(1).says("exceeded quota");
        write_chart(&rig.folder, &[quota("5"), service("one", "app=web"), service("two", "app=web")]);
        rig.sh(&format!("{GUARDED} --dry-run=server")).exits(0);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn live_asks_the_server_unless_the_account_may_only_read() {
    let rig = Rig::new();
    rig.apply(&app("Deployment", "app=web", "1")).exits(0);
    let render = stream(&[deployment("web", "app=shop", "").with("/spec/replicas", -1)]);
    rig.folder.guard("--live --accept Service/*", &render).refuses("server-refuses");
    rig.restrict_to(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]));
    rig.folder.guard("--live --accept Service/*", &render).exits(0).says("selector-pinned");
}

#[test]
#[ignore = "needs a cluster"]
fn a_pin_does_not_let_helm_delete_a_claim() {
    for major in [3, 4] {
        let rig = installed(major, &[claim("data"), deployment("web", "app=web", "")]);
        write_chart(&rig.folder, &[deployment("web", "app=shop", "")]);
        rig.sh(GUARDED).exits(1).says("error[claim-deleted]");
        assert_eq!(rig.list("persistentvolumeclaims").len(), 1);
        rig.sh("selector-guard --accept PersistentVolumeClaim/data helm upgrade web chart").exits(0);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_block_scalar_at_the_end_of_a_template_is_stored_as_plain_helm_stores_it() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: text}\ndata:\n  text: |\n    one";
    for (major, new) in [(3, "app=shop"), (4, "app=shop"), (4, "app=web")] {
        let rig = helm_rig(major);
        rig.folder.write("chart/templates/text.yaml", template);
        let stored_after = |selector, line| {
            write_chart(&rig.folder, &[deployment("web", selector, "")]);
            rig.sh(line).exits(0);
            rig.sh("kubectl get configmap text --output 'jsonpath={.data.text}'").stdout
        };
        assert_eq!(stored_after("app=web", "helm install web chart"), stored_after(new, GUARDED));
    }
}
