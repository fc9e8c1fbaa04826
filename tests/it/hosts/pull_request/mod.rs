//! `check --base` and `patches --base`, with the real Git, kustomize and Helm.

mod charts;
mod overlays;

use crate::support::*;

const COMMIT: &str =
    "git add --all && git -c user.name=test -c user.email=test@example.com commit --quiet -m change";

fn overlay(labels: &str) -> String {
    format!("resources: [../base]\nlabels:\n  - includeSelectors: true\n    pairs: {{{labels}}}\n")
}

/// Two overlays of one base.
fn overlays() -> Folder {
    Folder::new()
        .with("base/kustomization.yaml", "resources: [web.yaml]\n")
        .with("base/web.yaml", stream(&[deployment("web", "app=web", "")]))
        .with("dev/kustomization.yaml", overlay("env: dev"))
        .with("prod/kustomization.yaml", overlay("env: prod"))
}

/// Commits the folder to `main`, and begins a branch. The folder is also the home folder of Helm.
fn branched(folder: Folder) -> Folder {
    folder.write(".gitignore", "bin\n.cache\n.config\n*.log\n");
    folder
        .sh(&format!("git init --quiet --initial-branch main && {COMMIT} && git checkout --quiet -b change"))
        .exits(0);
    folder
}

fn replace(folder: &Folder, file: &str, old: &str, new: &str) {
    assert!(folder.read(file).contains(old), "{file} lacks {old}");
    folder.write(file, folder.read(file).replace(old, new));
}
