//! `check --base`, with the real Git, kustomize and Helm.

use serde_json::json;

use super::helm::{install_helm, write_chart};
use crate::support::*;

const COMMIT: &str =
    "git add --all && git -c user.name=test -c user.email=test@example.com commit --quiet -m change";

fn overlay(labels: &str) -> String {
    format!("resources: [../base]\nlabels: [{{pairs: {{{labels}}}, includeSelectors: true}}]\n")
}

/// Two overlays of one base, committed to `main`.
fn repository() -> Folder {
    let folder = Folder::new()
        .with("base/kustomization.yaml", "resources: [web.yaml]")
        .with("base/web.yaml", stream(&[deployment("web", "app=web", "")]))
        .with("dev/kustomization.yaml", overlay("env: dev"))
        .with("prod/kustomization.yaml", overlay("env: prod"));
    folder.sh(&format!("git init --quiet --initial-branch main && {COMMIT}")).exits(0);
    folder
}

#[test]
#[ignore = "needs kustomize"]
fn each_overlay_is_judged_against_its_own_past_and_the_repository_is_left_alone() {
    let folder = repository();
    folder.guard("check --base main dev prod", "").exits(0);
    folder.write("prod/kustomization.yaml", overlay("env: prod, team: a"));
    folder.write("new/kustomization.yaml", overlay("env: new"));
    let state = || folder.sh("git status --porcelain && git worktree list && git stash list").stdout;
    let before = state();
    let run = folder.guard("check --base main --format github dev new prod", "").exits(1);
    assert_eq!(run.stdout.matches("::error file=prod/kustomization.yaml").count(), 1, "{}", run.stdout);
    assert_eq!((run.stdout.matches("::error").count(), state()), (1, before));

    folder.guard("check --base nowhere prod", "").rejects("nowhere");
    folder.write("prod/kustomization.yaml", "resources: [missing.yaml]");
    folder.guard("check --base main prod", "").rejects("missing.yaml");
}

#[test]
#[ignore = "needs Helm"]
fn a_chart_is_rendered_with_each_values_file() {
    let folder = repository().with("a.yaml", "name: web").with("b.yaml", "name: other");
    install_helm(&folder, 4);
    write_chart(&folder, &[deployment("web", "app={{ .Values.name }}", "")]);
    folder.sh(COMMIT).exits(0);
    write_chart(&folder, &[deployment("web", "app=web", "")]);
    folder.guard("check --base main --values a.yaml chart", "").exits(0);
    let run =
        folder.guard("check --base main --values a.yaml --values b.yaml chart", "").exits(1).says("b.yaml");
    assert_eq!(run.rules(), ["selector-changed"]);
}

#[test]
#[ignore = "needs Git"]
fn a_chart_bump_in_a_helm_release_is_named_and_a_name_stays_text_in_markdown() {
    let release = |version: &str| {
        let spec = json!({"chart": {"spec": {"chart": "web", "version": version}}});
        stream(&[object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "<b>|web", spec)])
    };
    let folder = repository().with("flux/web.yaml", release("1.0.0"));
    folder.sh(COMMIT).exits(0);
    folder.write("flux/web.yaml", release("2.0.0"));
    let run = folder.guard("check --base main --format markdown flux", "").exits(0).says("not-compared");
    assert!(!run.stdout.contains("<b>|web"), "{}", run.stdout);
}
