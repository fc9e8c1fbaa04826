//! From setting the guard up, through a failed upgrade, to the end of the last pin.

use serde_json::json;

use super::helm::{helm_rig, write_chart};
use super::rig::*;
use crate::support::*;

#[test]
#[ignore = "needs a cluster"]
fn a_failed_upgrade_is_mended_guarded_audited_and_migrated_back_to_plain_helm() {
    for major in [3, 4] {
        let rig = helm_rig(major);
        write_chart(&rig.folder, &app("Deployment", "app=web", "1"));
        rig.sh("helm install web chart").exits(0);
        rig.settle("deployment/web");

        write_chart(&rig.folder, &app("Deployment", "app=shop", "2"));
        rig.sh("helm upgrade web chart").exits(1).says("field is immutable");
        eventually("the Service is cut off", || rig.ready_endpoints("web") == 0);
        rig.sh("selector-guard audit -n $NS").says("half-applied").says("selector-guard mend");
        rig.sh("selector-guard mend").says("{app: web}");
        assert_eq!(
            rig.get("services/web")["spec"]["selector"],
            labels("app=shop"),
            "it did not wait for --yes"
        );
        rig.sh("selector-guard mend --yes").exits(0);
        rig.settle("deployment/web");
        let mut watch = rig.watch("web");

        rig.sh("selector-guard helm upgrade web chart").exits(0).says("selector-pinned");
        rig.settle("deployment/web");
        rig.sh("selector-guard audit -n $NS").exits(0).says("workload-pinned").says("asked for: app=shop");

        rig.sh("selector-guard helm migrate web --yes").exits(0);
        write_chart(&rig.folder, &app("Deployment", "app=shop", "3"));
        rig.sh("helm upgrade web chart").exits(0);
        rig.settle("deployment/web");
        assert_eq!(rig.sh("selector-guard audit -n $NS").exits(0).rules(), [""; 0]);
        assert_eq!(
            (&rig.get("deployments/web")["spec"]["selector"], watch.fewest()),
            (&matching("app=shop"), REPLICAS)
        );
    }
}

#[test]
#[ignore = "needs a cluster"]
fn mend_needs_the_manifests_that_failed_and_then_mends_peers_too() {
    let rig = Rig::new();
    let release = |selector: &str| {
        let fence = policy("fence", matching(selector), json!([{"podSelector": matching(selector)}]));
        let idle = policy("idle", matching("app=web,isolated=true"), json!([]));
        [app("Deployment", selector, "1"), vec![fence, idle]].concat()
    };
    rig.apply(&release("app=web")).exits(0);
    rig.settle("deployment/web");
    rig.folder.write("failed.yaml", stream(&release("name=web")));
    rig.sh("kubectl apply -f failed.yaml").exits(1);
    rig.sh("selector-guard mend --yes").exits(0).says("selector-guard mend PATH");
    assert!(!rig.sh("selector-guard audit -n $NS").stdout.contains("selector-guard mend"));

    rig.sh("selector-guard mend --yes failed.yaml").exits(0).says("Mended 2 objects");
    assert_eq!(rig.get("services/web")["spec"]["selector"], labels("app=web"));
    let peers = rig.get("networkpolicies/fence")["spec"]["ingress"][0]["from"].clone();
    assert!(peers.as_array().unwrap().contains(&json!({"podSelector": matching("app=web")})), "{peers}");
    assert_eq!(rig.get("networkpolicies/idle")["spec"]["podSelector"], matching("app=web,isolated=true"));
}

#[test]
#[ignore = "needs a cluster"]
fn mend_leaves_a_selector_that_has_ready_pods_and_migrate_ends_a_pin_with_no_render() {
    let rig = Rig::new();
    rig.apply(&app("Deployment", "app=web", "1")).exits(0);
    rig.settle("deployment/web");
    rig.folder.write("new.yaml", stream(&app("Deployment", "app=web,team=a", "2")));
    rig.sh("selector-guard --live < new.yaml | kubectl apply -f -").exits(0);
    rig.settle("deployment/web");
    let before = rig.get("services/web");
    rig.sh("selector-guard mend --yes").exits(0);
    assert_eq!(rig.get("services/web"), before);

    rig.sh("selector-guard migrate --pinned --yes && kubectl apply -f new.yaml").exits(0);
    assert_eq!(rig.get("deployments/web")["metadata"]["labels"]["selector-guard.dev/pinned"], json!(null));
}

#[test]
#[ignore = "needs kustomize"]
fn init_leaves_the_build_as_it_is_and_a_new_common_label_changes_no_selector() {
    let kustomization = "# mine\nresources: [web.yaml]  # all of it\ncommonLabels: {team: a}\n";
    let folder = Folder::new()
        .with("kustomization.yaml", kustomization)
        .with("web.yaml", stream(&[deployment("web", "app=web", ""), service("web", "app=web")]));
    let build = || folder.sh("kustomize build --enable-alpha-plugins --enable-exec").exits(0);
    let before = build().stdout;
    folder.guard("init", "").exits(0).says("--enable-alpha-plugins --enable-exec");
    let set_up = folder.read("kustomization.yaml");
    assert!(set_up.starts_with(kustomization), "{set_up}");
    assert_eq!(build().stdout, before);

    folder.guard("init", "").exits(0);
    assert_eq!(folder.read("kustomization.yaml"), set_up);
    folder.write("kustomization.yaml", set_up.replace("{team: a}", "{team: a, tier: b}"));
    assert_eq!(build().selector("Deployment", "web"), matching("app=web,team=a"));
}

#[test]
#[ignore = "needs kustomize"]
fn a_build_that_skips_the_guard_fails_and_a_second_init_brings_that_to_an_older_entry() {
    let older = super::kustomize::shipped_entry().split("  proveRun").next().unwrap().to_owned();
    let folder = Folder::new().with("kustomization.yaml", "resources: [a, b]\nnamePrefix: all-\n");
    for name in ["a", "b"] {
        folder.write(&format!("{name}/web.yaml"), stream(&[deployment(name, &format!("app={name}"), "")]));
    }
    folder.write("a/kustomization.yaml", "resources: [web.yaml]\ntransformers: [guard.yaml]\n");
    folder.write("a/guard.yaml", older);
    folder.write("b/kustomization.yaml", "resources: [web.yaml]\n");
    folder.sh("kustomize build --enable-alpha-plugins a").exits(0);

    for name in ["a", "b"] {
        folder.guard(&format!("init {name}"), "").exits(0);
        folder
            .sh(&format!("kustomize build --enable-alpha-plugins {name}"))
            .exits(1)
            .says("so-pass-enable-exec");
    }
    let built = folder.sh("kustomize build --enable-alpha-plugins --enable-exec").exits(0);
    assert_eq!(objects(&built.stdout).len(), 2);
    folder.guard("check --config b/selector-guard.yaml b/web.yaml", "").exits(0).says("compared 1 workload");
}

#[test]
#[ignore = "needs a cluster"]
fn migrating_a_kustomization_ends_the_pins_in_its_lock() {
    const APPLY: &str =
        "kustomize build --enable-alpha-plugins --enable-exec app | kubectl apply --filename -";
    let rig = Rig::new();
    rig.folder.write("app/all.yaml", stream(&app("Deployment", "app=web", "1")));
    rig.folder.write("app/kustomization.yaml", "resources:\n  - all.yaml\n");
    rig.sh(&format!(
        "selector-guard init app && echo 'commonLabels: {{team: a}}' >> app/kustomization.yaml && {APPLY}"
    ))
    .exits(0);
    rig.settle("deployment/web");
    assert_eq!(rig.get("deployments/web")["spec"]["selector"], matching("app=web"));

    rig.sh("selector-guard migrate --yes app").exits(0).says("Updated app/selectors.lock.yaml");
    rig.sh(APPLY).exits(0);
    assert_eq!(rig.get("deployments/web")["spec"]["selector"], matching("app=web,team=a"));
}
