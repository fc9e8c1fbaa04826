//! Runs the user's own git, kustomize and Helm.

use std::io::ErrorKind;

use std::process::{Command, Stdio};

use crate::problem::{Error, Result};

/// What it printed. It must succeed.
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
