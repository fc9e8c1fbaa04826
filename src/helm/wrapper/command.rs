//! Finds the real Helm, and asks it things.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, ensure};

pub const NO_HELM: &str = "cannot run `helm`; is it on PATH?";
/// With this in its environment, this program only prints that name and ends.
pub const PROBE_VARIABLE: &str = "SELECTOR_GUARD_PROBE";

struct Found {
    path: PathBuf,
    version: String,
}

/// The first `helm` on `PATH` that is not this program. A link or a script of that name may lead back here, so each
/// is asked for its version, and this program answers that with [`PROBE_VARIABLE`].
fn find() -> anyhow::Result<&'static Found> {
    static FOUND: OnceLock<Option<Found>> = OnceLock::new();
    let ask = |path: PathBuf| {
        let mut command = Command::new(&path);
        let answer =
            command.args(["version", "--template", "{{.Version}}"]).env(PROBE_VARIABLE, "1").output().ok()?;
        let version = String::from_utf8_lossy(&answer.stdout).into_owned();
        (!version.contains(PROBE_VARIABLE)).then_some(Found { path, version })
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

/// The message names only the command, since its options may hold a token or a password.
pub fn ask_helm(command: &str, arguments: &[String]) -> anyhow::Result<String> {
    // `--values -` reads stdin.
    let answer = helm()?.args(arguments).stdin(Stdio::inherit()).output().context(NO_HELM)?;
    ensure!(
        answer.status.success(),
        "`helm {command}` failed: {}",
        String::from_utf8_lossy(&answer.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&answer.stdout).trim().to_owned())
}
