//! Runs the user's own git, kustomize and Helm.

use std::io::ErrorKind;

use std::process::{Command, Stdio};

use crate::problem::{Error, Result};

/// Git gives these to its hooks. They would point every `git` below this process at the user's repository,
/// also the one that kustomize runs to fetch a remote base into a temporary folder.
const HOOK_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

/// A command for a program that is, or may run, Git.
pub fn outside_git_hooks(program: &str) -> Command {
    let mut command = Command::new(program);
    for variable in HOOK_VARIABLES {
        command.env_remove(variable);
    }
    command
}

/// What the program printed on stdout. It is an error if the program fails.
pub fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().to_string_lossy().into_owned();
    let done = command.stdin(Stdio::null()).output().map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::new(format!("cannot run `{program}`: it is not on PATH")),
        _ => Error::new(format!("cannot run `{program}`: {error}")),
    })?;
    if done.status.success() {
        return Ok(done.stdout);
    }
    let said = String::from_utf8_lossy(&done.stderr);
    let lines: Vec<_> = said
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("# Warning"))
        .collect();
    Err(Error::new(format!("`{program}` failed: {}", lines.join(" "))))
}
