//! Kustomizations: by themselves, and as Flux and Argo CD build them.

use serde_json::json;

use super::*;

#[test]
#[ignore = "needs kustomize"]
fn only_the_changed_overlay_is_compared_and_the_repository_is_left_alone() {
    let folder = branched(overlays().with("README.md", "# Fleet"));
    folder.guard("check --base main", "").exits(0).says("not reached by this change: dev, prod");
    folder.write("prod/kustomization.yaml", overlay("env: prod, team: a"));
    folder.write("new/kustomization.yaml", overlay("env: new"));
    let state =
        || folder.sh("git status --porcelain --ignored && git worktree list && git stash list").stdout;
    let before = state();
    for paths in ["", "dev new prod README.md", "'*'"] {
        let run = folder.guard(&format!("check --base main --format github {paths}"), "").exits(1);
        assert_eq!(
            run.stdout.matches("::error file=prod/kustomization.yaml,line=4,").count(),
            1,
            "{}",
            run.stdout
        );
        assert_eq!((run.stdout.matches("::error").count(), state()), (1, before.clone()));
    }
    folder.guard("check --base main dev", "").exits(0);
    folder.guard("check --base nowhere", "").rejects("nowhere");
    folder.guard("check --base main absent", "").rejects("absent");
}

#[test]
#[ignore = "needs kustomize"]
fn overlays_with_one_cause_share_a_finding_whose_command_repairs_them_all() {
    let folder = branched(overlays());
    folder.write("base/kustomization.yaml", "resources: [web.yaml]\ncommonLabels:\n  team: a\n");
    let run = folder.guard("check --base main", "").exits(1).says("base/kustomization.yaml:3");
    let run = run.says("`selector-guard patches --base main dev prod`");
    assert!(!run.stdout.contains("/tmp"), "{}", run.stdout);

    folder.guard("patches --base main dev prod", "").exits(0).says("Wrote prod/stable-selectors.yaml");
    folder.guard("check --base main", "").exits(0);
    assert_eq!(folder.sh("kustomize build prod").selector("Deployment", "web"), matching("app=web,env=prod"));
    folder.guard("patches --base main", "").exits(0).says("No patch is needed");
}

#[test]
#[ignore = "needs kustomize"]
fn a_broken_overlay_hides_no_other_and_a_broken_base_commit_blocks_nothing() {
    let folder = branched(overlays());
    folder.write("dev/kustomization.yaml", "resources: [missing.yaml]");
    folder.write("prod/kustomization.yaml", overlay("env: production"));
    folder.guard("check --base main", "").rejects("missing.yaml").says("selector-changed");

    folder.sh(COMMIT).exits(0);
    folder.write("dev/kustomization.yaml", overlay("env: dev"));
    folder.guard("check --base HEAD", "").exits(0).says("the base commit cannot be rendered");
}

#[test]
#[ignore = "needs kustomize"]
fn a_renamed_overlay_and_a_submodule_are_followed() {
    let folder = branched(overlays());
    folder.sh("git mv prod production").exits(0);
    folder.guard("check --base main", "").exits(0).says("compared: production");
    folder.write("production/kustomization.yaml", overlay("env: production"));
    folder.guard("check --base main", "").exits(1);

    let outer = Folder::new().with("site/kustomization.yaml", "resources: [../vendor/base]");
    let add = format!(
        "git -c protocol.file.allow=always submodule add --quiet {} vendor",
        folder.path("").display()
    );
    outer.sh(&format!("git init --quiet --initial-branch main && {add}")).exits(0);
    let outer = branched(outer);
    outer.write("vendor/base/web.yaml", stream(&[deployment("web", "app=shop", "")]));
    outer.guard("check --base main site", "").exits(1).says("vendor/base/web.yaml");
}

#[test]
#[ignore = "needs kustomize"]
fn the_guards_entry_runs_in_process_and_no_function_of_the_branch_runs() {
    let folder = overlays();
    folder.guard("init prod", "").exits(0);
    folder.write("canary/kustomization.yaml", "resources: [../prod]\nnamePrefix: canary-\n");
    let folder = branched(folder);
    replace(&folder, "prod/kustomization.yaml", "env: prod", "env: prod, team: a");
    folder.guard("check --base main canary", "").exits(0).says("compared 1 workload");
    folder.guard("check --base main --format markdown prod", "").exits(0).says("its pods will restart");

    let function = json!({"config.kubernetes.io/function": "exec: {path: ./run.sh}"});
    let config =
        object("example.com/v1", "Stamp", "stamp", json!({})).with("/metadata/annotations", function);
    folder.write("dev/stamp.tpl", stream(&[config]));
    folder.write("dev/run.sh", format!("#!/bin/sh\ntouch {}\ncat\n", folder.path("ran.log").display()));
    folder.sh("chmod +x dev/run.sh && echo 'transformers: [stamp.tpl]' >> dev/kustomization.yaml").exits(0);
    folder.guard("check --base main dev", "").exits(0).says("without its function Stamp");
    assert!(!folder.path("ran.log").exists());
    folder.guard("check --base main --enable-exec dev", "").exits(0);
    assert!(folder.path("ran.log").exists());
}

#[test]
#[ignore = "needs kustomize"]
fn an_updated_lock_approves_a_change_and_a_removed_one_does_not() {
    let folder = overlays();
    folder.guard("init prod", "").exits(0);
    replace(&folder, "prod/kustomization.yaml", "env: prod", "env: prod, team: a");
    let folder = branched(folder);
    folder.guard("lock --update --output prod/selectors.lock.yaml prod", "").exits(0);
    folder.guard("check --base main", "").exits(0).says("by the update of prod/selectors.lock.yaml");
    folder
        .guard(
            "lock --update --output prod/selectors.lock.yaml",
            stream(&[deployment("other", "app=other", "")]),
        )
        .exits(0);
    folder.guard("check --base main", "").exits(1);
}

#[test]
#[ignore = "needs kustomize"]
fn a_flux_kustomization_is_built_with_its_components_and_its_variables() {
    let spec = json!({
        "path": "./prod",
        "sourceRef": {"kind": "GitRepository", "name": "flux-system"},
        "targetNamespace": "shop",
        "postBuild": {"substitute": {"TIER": "front"}, "substituteFrom": [{"kind": "Secret", "name": "elsewhere"}]},
    });
    let flux = |spec| stream(&[object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", spec)]);
    let component =
        "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\ncommonLabels: {team: a}\n";
    let folder = branched(
        overlays()
            .with("prod/kustomization.yaml", overlay("tier: '${TIER}', zone: '${ZONE}'"))
            .with("team/kustomization.yaml", component)
            .with("cluster/apps.yaml", flux(spec.clone())),
    );
    folder.write("base/web.yaml", stream(&[deployment("web", "app=web", "extra=label")]));
    folder.guard("check --base main", "").exits(0).says("Kustomization apps in cluster");
    for change in [
        spec.clone().with("/postBuild/substitute/TIER", "back"),
        spec.clone().with("/components", json!(["../team"])),
    ] {
        folder.write("cluster/apps.yaml", flux(change.clone()));
        folder.guard("check --base main", "").exits(1).says("Deployment shop/web").says("zone=${ZONE}");
        folder.write("cluster/apps.yaml", flux(change.with("/force", true)));
        folder.guard("check --base main", "").exits(0);
    }
    folder.write("cluster/apps.yaml", flux(spec) + "half: [typed");
    folder.guard("check --base main", "").exits(0).says("cluster/apps.yaml has changed");
}

#[test]
#[ignore = "needs kustomize"]
fn an_application_is_built_with_its_options_and_what_is_not_rendered_is_named() {
    let source = json!({"repoURL": "https://example.com/fleet.git", "path": "prod"});
    let argo = |source: serde_json::Value, version: &str| {
        stream(&[
            object("argoproj.io/v1alpha1", "Application", "web", json!({"source": source})),
            object("argoproj.io/v1alpha1", "ApplicationSet", "<b>|all", json!({"template": version})),
        ])
    };
    let folder = branched(overlays().with("argo/apps.yaml", argo(source.clone(), "1")));
    let labelled = source.with("/kustomize", json!({"commonLabels": {"team": "a"}}));
    folder.write("prod/.argocd-source.yaml", "kustomize: {commonLabels: {team: a}}");
    folder.guard("check --base main", "").exits(1);
    folder.sh("rm prod/.argocd-source.yaml").exits(0);
    folder.write("argo/apps.yaml", argo(labelled.clone(), "1"));
    folder.guard("check --base main", "").exits(1).says("argo/apps.yaml");
    folder.write("argo/apps.yaml", argo(labelled.with("/kustomize/labelWithoutSelector", true), "2"));
    let run =
        folder.guard("check --base main --format markdown", "").exits(0).says("**warning** | not-compared");
    assert!(
        run.stdout.contains("ApplicationSet <b>\\|all") && !run.stdout.contains("<b>|all"),
        "{}",
        run.stdout
    );
}

#[test]
#[ignore = "needs Git"]
fn plain_manifests_are_an_error_only_where_something_says_that_they_are_deployed() {
    let folder =
        branched(Folder::new().with("examples/web.yaml", stream(&[deployment("web", "app=web", "")])));
    folder.write("examples/web.yaml", stream(&[deployment("web", "app=shop", "")]));
    folder.guard("check --base main", "").exits(0).says("warning[selector-changed]");
    folder.guard("check --base main examples", "").exits(1).says("examples/web.yaml:");

    folder.sh("git mv examples/web.yaml examples/key-values.yaml").exits(0);
    folder.guard("check --base main", "").exits(0).says("warning[selector-changed]");
    folder
        .sh("git mv examples/key-values.yaml examples/web.yaml && echo 'a: [' >> examples/web.yaml")
        .exits(0);
    folder.guard("check --base main", "").exits(0).says("warning[not-compared]");
}

#[test]
#[ignore = "needs kustomize"]
fn a_chart_at_the_root_hides_no_overlay_and_an_unknown_variable_excuses_only_its_own_label() {
    let folder = overlays().with("Chart.yaml", "{apiVersion: v2, name: all, version: 1.0.0}");
    let folder = branched(folder.with("prod/kustomization.yaml", overlay("env: prod, zone: east")));
    folder.write("prod/kustomization.yaml", overlay("env: prod, zone: '${ZONE}'"));
    folder.guard("check --base main", "").exits(0).says("warning[selector-changed]");
    folder.write("prod/kustomization.yaml", overlay("env: live, zone: '${ZONE}'"));
    folder.guard("check --base main", "").exits(1);
}
