//! `selector-guard helm ...`: runs Helm with this program as its post-renderer.
//!
//! Helm starts that second process itself and hides what it prints. So it gets its orders through
//! the environment, and leaves what it has to say in a file, which this process passes on.

mod arguments;
mod plugin;
mod relay;
pub mod release;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use self::arguments::RENDERING;
use crate::cluster::Target;
use crate::output::inert;
use crate::system::{Channel, System};

pub use arguments::{HelmCall, Route};
pub use relay::Relayed;

/// The one argument of the second process.
pub const POST_RENDER: &str = "--post-render-for-helm-command";
const ORDERS_VARIABLE: &str = "SELECTOR_GUARD_ORDERS";

#[derive(Serialize, Deserialize)]
struct Orders {
    options: Vec<String>,
    target: Target,
    /// The user's own post-renderer.
    first: Option<Program>,
    outbox: PathBuf,
    is_for_terminal: bool,
}

#[derive(Serialize, Deserialize)]
struct Program {
    words: Vec<String>,
    environment: Vec<(String, String)>,
}

/// Returns Helm's exit code. `own_options` are for the guard that Helm starts.
pub fn run(system: &dyn System, arguments: &[String], own_options: &[String]) -> anyhow::Result<u8> {
    let call = HelmCall::read(arguments, |name| system.variable(name));
    let folder = tempfile::Builder::new().prefix("selector-guard-").tempdir()?;
    let outbox = folder.path().join("findings");
    let mut helm = Command::new("helm");
    let warn =
        |what: String| system.write(Channel::Stderr, format!("warning: {}\n", inert(&what)).as_bytes());
    if call.route() != Route::Rendering {
        if let Route::Plugin(name) = call.route() {
            warn(format!(
                "`{name}` is not one of Helm's own commands, and selector-guard guards a plugin only where it is given install, upgrade or template"
            ))?;
        }
        helm.args(arguments);
        return Ok(supervise(system, helm, &outbox)?.exit_code);
    }
    ensure!(
        !call.has_output_dir,
        "with `--output-dir`, Helm writes its files without passing them to a post-renderer, so they would not be guarded; redirect its output to a file instead"
    );
    let executable = std::env::current_exe()?;
    let end_of_options =
        call.arguments.iter().position(|argument| argument == "--").unwrap_or(call.arguments.len());
    helm.args(&call.arguments[..end_of_options]).arg("--post-renderer");
    let mut first =
        if ask_helm(&["version", "--template", "{{.Version}}"])?.trim_start_matches('v').starts_with("3.") {
            helm.arg(&executable).arg(format!("--post-renderer-args={POST_RENDER}"));
            call.post_renderer.map(|path| Program { words: vec![path], environment: Vec::new() })
        } else {
            let installed = ask_helm(&["env", "HELM_PLUGINS"])?;
            helm.arg(plugin::NAME).env(plugin::EXECUTABLE_VARIABLE, &executable);
            let plugins = folder.path().join("plugins");
            plugin::install_in(&plugins, &installed)?;
            helm.env("HELM_PLUGINS", plugins);
            call.post_renderer.map(|name| plugin::find(&name, &installed)).transpose()?
        };
    if let Some(program) = &mut first {
        program.words.extend(call.post_renderer_arguments);
    }
    let is_for_terminal = system.is_terminal(Channel::Stderr);
    let orders = Orders {
        options: own_options.to_vec(),
        target: call.target,
        first,
        outbox: outbox.clone(),
        is_for_terminal,
    };
    helm.args(&call.arguments[end_of_options..]).env(ORDERS_VARIABLE, serde_json::to_string(&orders)?);
    let ended = supervise(system, helm, &outbox)?;
    let command = call.command.unwrap_or_default();
    // Helm itself skips the post-renderer only for a chart with no templates. A plugin may drop the option.
    if !ended.has_guarded && !RENDERING.contains(&command.as_str()) {
        warn(format!(
            "the plugin `{command}` did not run selector-guard as its post-renderer, so nothing was guarded"
        ))?;
    }
    Ok(ended.exit_code)
}

struct Ended {
    exit_code: u8,
    /// The post-renderer ran.
    has_guarded: bool,
}

/// The message names only the command, since its options may hold a token or a password.
fn ask_helm(arguments: &[&str]) -> anyhow::Result<String> {
    let mut helm = Command::new("helm");
    // `--values -` reads stdin.
    let answer =
        helm.args(arguments).stdin(Stdio::inherit()).output().context("cannot run `helm`; is it on PATH?")?;
    ensure!(
        answer.status.success(),
        "`helm {}` failed: {}",
        arguments[0],
        String::from_utf8_lossy(&answer.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&answer.stdout).trim().to_owned())
}

/// Waits for Helm, passing on the findings as soon as they are there, since `--wait` can take minutes.
fn supervise(system: &dyn System, helm: Command, outbox: &Path) -> anyhow::Result<Ended> {
    let mut has_guarded = false;
    let mut relay = || {
        if let Ok(findings) = std::fs::read(outbox) {
            has_guarded = true;
            let _ = (system.write(Channel::Stderr, &findings), std::fs::remove_file(outbox));
        }
    };
    let exit_code = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut stop = StopRequests::listen()?;
        let mut helm =
            tokio::process::Command::from(helm).spawn().context("cannot run `helm`; is it on PATH?")?;
        loop {
            let process = helm.id();
            tokio::select! {
                status = helm.wait() => {
                    relay();
                    return anyhow::Ok(status?.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1));
                }
                () = stop.pass_next_to(process) => {}
                () = tokio::time::sleep(Duration::from_millis(50)) => relay(),
            }
        }
    })?;
    Ok(Ended { exit_code, has_guarded })
}

/// Helm marks a release as failed when it is told to stop, so it must get the signal and the time to do so.
#[cfg(unix)]
struct StopRequests([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl StopRequests {
    fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn pass_next_to(&mut self, process: Option<u32>) {
        use rustix::process::{Pid, Signal, kill_process};
        let [terminate, interrupt] = &mut self.0;
        let signal =
            tokio::select! { _ = terminate.recv() => Signal::TERM, _ = interrupt.recv() => Signal::INT };
        if let Some(process) = process.and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process(process, signal);
        }
    }
}

/// The console sends Ctrl-C to Helm as well, so it only has to be survived.
#[cfg(not(unix))]
struct StopRequests;

#[cfg(not(unix))]
impl StopRequests {
    fn listen() -> std::io::Result<Self> {
        Ok(Self)
    }

    async fn pass_next_to(&mut self, _: Option<u32>) {
        let _ = tokio::signal::ctrl_c().await;
    }
}
