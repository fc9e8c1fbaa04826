//! Runs the git, kustomize and Helm programs that the user has installed.

use std::io::ErrorKind;
use std::process::{Command, Stdio};

use crate::problem::{Error, Result};

/// The environment variables that Git sets for its hooks, such as pre-commit. They would point every `git` that
/// this process starts at the user's repository, even the `git` that kustomize runs to fetch a remote base.
const HOOK_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

/// Creates a command without [`HOOK_VARIABLES`] in its environment. Use it for Git, and for programs that may run
/// Git.
pub fn outside_git_hooks(program: &str) -> Command {
    let mut command = Command::new(program);
    for variable in HOOK_VARIABLES {
        command.env_remove(variable);
    }
    command
}

/// Runs the command and returns its stdout. If the program fails, the error holds what it printed on stderr.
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
