//! What ships beside the program.

use crate::support::*;

#[test]
fn every_file_that_names_the_version_names_this_one() {
    let version = env!("CARGO_PKG_VERSION");
    Folder::new().guard("--version", "").exits(0).says(&format!("selector-guard {version}"));
    for file in ["helm/plugin.yaml", "krm/function.yaml", "krm/Dockerfile", "krm/entries/container.yaml"] {
        assert!(std::fs::read_to_string(in_repository(file)).unwrap().contains(version), "{file}");
    }
}

#[test]
fn the_native_build_prints_completions_and_a_manual_page() {
    let print = |arguments: &[&str]| {
        Run::of(std::process::Command::new(env!("CARGO_BIN_EXE_selector-guard")).args(arguments), b"")
            .exits(0)
    };
    for shell in ["bash", "zsh", "fish", "powershell"] {
        print(&["completions", shell]).says("baseline");
    }
    print(&["man"]).says(".TH selector-guard 1");
}

#[cfg(unix)]
#[test]
fn the_action_annotates_a_change_and_takes_its_inputs_as_text() {
    let release = |selector| stream(&[deployment("web", selector, "")]);
    let folder =
        Folder::new().with("old one.yaml", release("app=old")).with("$(new).yaml", release("app=new"));
    let mut action = folder.command("bash");
    action.arg(in_repository("scripts/action")).envs([
        ("PATHS", "$(new).yaml\n"),
        ("BASELINE", "old one.yaml"),
        ("NAMESPACE", "shop"),
        ("GITHUB_STEP_SUMMARY", "summary"),
    ]);
    Run::of(&mut action, b"").exits(1).says("::error file=$(new).yaml,line=7,");
    assert!(folder.read("summary").contains("selector-changed"));
}
