//! Finds out whether Helm or helmfile started selector-guard, by looking at the environment and at the parent
//! processes in `/proc`.

use crate::system::{Channel, System};

/// Whether Helm 4 started this process as a plugin: the plugin in this repository's `helm/` folder, or a copy of
/// it.
pub fn is_helm_plugin(system: &dyn System) -> bool {
    system.variable("HELM_PLUGIN_NAME").is_some_and(|name| name.contains("selector-guard"))
}

/// Whether Helm started this process. Helm 3 sets no variable for a post-renderer, so this looks at the parent
/// processes. Without `/proc`, as on macOS, the answer is a guess: yes, if stderr is not a terminal.
pub fn is_run_by_helm(system: &dyn System) -> bool {
    match parent_of(system, "self") {
        Some(_) => outermost_helm(system).is_some(),
        None => !system.is_terminal(Channel::Stderr),
    }
}

/// Returns the process id of the Helm that started this process, or of the helmfile that started that Helm. The
/// stderr of that outermost process is what the user sees. Up to two scripts may lie between one process and the
/// next.
pub fn outermost_helm(system: &dyn System) -> Option<u32> {
    let helm_above = |process: &String| {
        let ancestors =
            std::iter::successors(parent_of(system, process), |process| parent_of(system, process));
        ancestors.take(3).find(|process| is_helm(system, process))
    };
    std::iter::successors(helm_above(&"self".to_owned()), helm_above).take(4).last()?.parse().ok()
}

/// Whether helmfile started this process, directly or through one script.
pub fn is_run_by_helmfile(system: &dyn System) -> bool {
    let ancestors = std::iter::successors(parent_of(system, "self"), |process| parent_of(system, process));
    ancestors.take(2).any(|process| program_of(system, &process).starts_with("helmfile"))
}

fn is_helm(system: &dyn System, process: &str) -> bool {
    program_of(system, process).contains("helm")
}

/// Returns the file name of the program that a process runs, or an empty string if that cannot be read.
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
