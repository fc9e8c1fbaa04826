//! Finds the Helm that started this program as its post-renderer.

use crate::system::{Channel, System};

/// Helm 4 runs the plugin in `helm/`, or a copy of it.
pub fn is_helm_plugin(system: &dyn System) -> bool {
    system.variable("HELM_PLUGIN_NAME").is_some_and(|name| name.contains("selector-guard"))
}

/// Helm 3 gives a post-renderer no sign, so this looks at who started it.
/// Where processes cannot be looked at, a hidden stderr has to do.
pub fn is_run_by_helm(system: &dyn System) -> bool {
    match parent_of(system, "self") {
        Some(_) => outermost_helm(system).is_some(),
        None => !system.is_terminal(Channel::Stderr),
    }
}

/// The process id of Helm, or of the helmfile that runs it: the one whose stderr is the user's log.
/// A script or two may lie between one and the next.
pub fn outermost_helm(system: &dyn System) -> Option<u32> {
    let helm_above = |process: &String| {
        let ancestors =
            std::iter::successors(parent_of(system, process), |process| parent_of(system, process));
        ancestors.take(3).find(|process| is_helm(system, process))
    };
    std::iter::successors(helm_above(&"self".to_owned()), helm_above).take(4).last()?.parse().ok()
}

/// Directly, or through a script.
pub fn is_run_by_helmfile(system: &dyn System) -> bool {
    let ancestors = std::iter::successors(parent_of(system, "self"), |process| parent_of(system, process));
    ancestors.take(2).any(|process| program_of(system, &process).starts_with("helmfile"))
}

fn is_helm(system: &dyn System, process: &str) -> bool {
    program_of(system, process).contains("helm")
}

fn program_of(system: &dyn System, process: &str) -> String {
    let command_line = read(system, process, "cmdline").unwrap_or_default();
    command_line
        .split('\0')
        .next()
        .and_then(|program| program.rsplit('/').next())
        .unwrap_or_default()
        .to_owned()
}

fn parent_of(system: &dyn System, process: &str) -> Option<String> {
    Some(
        read(system, process, "status")?
            .lines()
            .find_map(|line| line.strip_prefix("PPid:"))?
            .trim()
            .to_owned(),
    )
}

fn read(system: &dyn System, process: &str, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&system.read(Some(&format!("/proc/{process}/{file}"))).ok()?).into_owned())
}
