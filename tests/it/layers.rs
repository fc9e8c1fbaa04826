//! The folders of `src` are layers, and each imports only those before it.

use std::path::PathBuf;

use crate::support::{in_repository, rust_files_in};

const CORE: [&str; 12] = [
    "yaml",
    "model",
    "problem",
    "input",
    "immutable",
    "baseline",
    "selection",
    "repair",
    "audit",
    "finding",
    "output",
    "guard",
];
const FEATURES: [&str; 11] = [
    "system",
    "cluster",
    "run",
    "render",
    "helm",
    "pull_request",
    "mend",
    "migrate",
    "webhook",
    "cli",
    "wasm",
];

/// The parts of features that decide, and leave reading and writing to their neighbours.
const PURE_PARTS: [&str; 2] = ["migrate/plan", "webhook/decision"];

fn assert_none_mentions(folder: &str, forbidden: &[String]) {
    for path in rust_files_in(&format!("src/{folder}")) {
        let text = std::fs::read_to_string(&path).unwrap();
        assert_eq!(forbidden.iter().find(|import| text.contains(*import)), None, "{}", path.display());
    }
}

#[test]
fn every_folder_is_a_layer_and_imports_no_later_one() {
    let layers = [&CORE[..], &FEATURES].concat();
    for entry in std::fs::read_dir(in_repository("src")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            let position = layers.iter().position(|layer| *layer == name).expect(&name);
            let later: Vec<_> =
                layers[position + 1..].iter().map(|later| format!("crate::{later}")).collect();
            assert_none_mentions(&name, &later);
        }
    }
}

#[test]
fn the_core_and_the_pure_parts_do_no_io() {
    let io = ["std::fs", "std::env", "std::process", "std::net", "crate::system", "crate::cluster"];
    for folder in CORE.iter().chain(&PURE_PARTS) {
        assert_none_mentions(folder, &io.map(String::from));
    }
}

#[test]
fn the_files_of_the_command_line_import_each_other_in_no_circle() {
    let mut files = rust_files_in("src/cli");
    files.retain(|path| !path.ends_with("mod.rs"));
    let name = |path: &PathBuf| path.file_stem().unwrap().to_str().unwrap().to_owned();
    let imports = |path: &PathBuf, other: &str| {
        let text = std::fs::read_to_string(path).unwrap();
        let lines = text.lines().filter(|line| line.contains("super::") || line.contains("crate::cli"));
        lines
            .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'))
            .any(|word| word == other)
    };
    while !files.is_empty() {
        let is_leaf =
            |path: &PathBuf| files.iter().all(|other| other == path || !imports(path, &name(other)));
        let leaf = files.iter().position(is_leaf).unwrap_or_else(|| panic!("a circle among {files:?}"));
        files.remove(leaf);
    }
}
