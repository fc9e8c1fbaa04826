//! Finds the real Helm on `PATH`, and runs Helm commands that only read, such as `helm history`.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, ensure};

pub const NO_HELM: &str = "cannot run `helm`; is it on PATH?";
/// If this environment variable is set, selector-guard prints the variable's name and exits. That is how [`find`]
/// recognises a `helm` that is really selector-guard.
pub const PROBE_VARIABLE: &str = "SELECTOR_GUARD_PROBE";

struct RealHelm {
    path: PathBuf,
    version: String,
}

/// Returns the first `helm` on `PATH` that is not selector-guard. A link or a script named `helm` may lead back to
/// selector-guard, so each candidate is asked for its version with [`PROBE_VARIABLE`] set.
fn find() -> anyhow::Result<&'static RealHelm> {
    static FOUND: OnceLock<Option<RealHelm>> = OnceLock::new();
    let ask = |path: PathBuf| {
        let mut command = Command::new(&path);
        let answer =
            command.args(["version", "--template", "{{.Version}}"]).env(PROBE_VARIABLE, "1").output().ok()?;
        let version = String::from_utf8_lossy(&answer.stdout).into_owned();
        (!version.contains(PROBE_VARIABLE)).then_some(RealHelm { path, version })
    };
    let search = || {
        std::env::split_paths(&std::env::var_os("PATH")?)
            .map(|folder| folder.join(program_name()))
            .find_map(ask)
    };
    FOUND.get_or_init(search).as_ref().context(NO_HELM)
}

pub fn helm() -> anyhow::Result<Command> {
    Ok(Command::new(&find()?.path))
}

pub fn program_name() -> String {
    format!("helm{}", std::env::consts::EXE_SUFFIX)
}

pub fn is_helm_3() -> anyhow::Result<bool> {
    Ok(find()?.version.trim_start_matches('v').starts_with("3."))
}

/// Runs Helm with `arguments` and returns its trimmed stdout. The error message names only `command`, such as
/// `history`, because the arguments may hold a token or a password.
pub fn ask_helm(command: &str, arguments: &[String]) -> anyhow::Result<String> {
    // Helm inherits stdin, because `--values -` reads it.
    let answer = helm()?.args(arguments).stdin(Stdio::inherit()).output().context(NO_HELM)?;
    ensure!(
        answer.status.success(),
        "`helm {command}` failed: {}",
        String::from_utf8_lossy(&answer.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&answer.stdout).trim().to_owned())
}
