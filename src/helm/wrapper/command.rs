//! Starts Helm, and passes signals and findings on while it runs.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::system::{Channel, System};

const NO_HELM: &str = "cannot run `helm`; is it on PATH?";

/// The first on `PATH` that is not this program, standing in for it under a plugin.
pub fn helm() -> anyhow::Result<Command> {
    let (path, own) = (std::env::var_os("PATH").unwrap_or_default(), std::env::current_exe()?);
    let is_helm =
        |program: &PathBuf| program.is_file() && !same_file::is_same_file(program, &own).unwrap_or(false);
    let mut programs = std::env::split_paths(&path).map(|folder| folder.join(program_name()));
    Ok(Command::new(programs.find(is_helm).context(NO_HELM)?))
}

pub fn program_name() -> String {
    format!("helm{}", std::env::consts::EXE_SUFFIX)
}

pub fn is_helm_3() -> anyhow::Result<bool> {
    Ok(ask_helm(&["version", "--template", "{{.Version}}"])?.trim_start_matches('v').starts_with("3."))
}

/// The message names only the command, since its options may hold a token or a password.
pub fn ask_helm(arguments: &[&str]) -> anyhow::Result<String> {
    // `--values -` reads stdin.
    let answer = helm()?.args(arguments).stdin(Stdio::inherit()).output().context(NO_HELM)?;
    ensure!(
        answer.status.success(),
        "`helm {}` failed: {}",
        arguments[0],
        String::from_utf8_lossy(&answer.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&answer.stdout).trim().to_owned())
}

/// Waits for Helm, passing on the findings as soon as they are there, since `--wait` can take minutes.
pub fn supervise(system: &dyn System, helm: Command, outbox: &Path) -> anyhow::Result<u8> {
    let mut opened = None;
    let mut relay = || {
        let mut findings = Vec::new();
        opened = opened.take().or_else(|| std::fs::File::open(outbox).ok());
        if opened.as_mut().is_some_and(|file| file.read_to_end(&mut findings).is_ok()) {
            let _ = system.write(Channel::Stderr, &findings);
        }
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut stop = StopRequests::listen()?;
        let mut helm = tokio::process::Command::from(helm).spawn().context(NO_HELM)?;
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
    })
}

/// Helm marks a release as failed when it is told to stop, so it must get the signal and the time to do so.
#[cfg(unix)]
struct StopRequests([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl StopRequests {
    fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
            signal(SignalKind::interrupt())?,
        ]))
    }

    async fn pass_next_to(&mut self, process: Option<u32>) {
        use rustix::process::{Pid, Signal, kill_process};
        let [terminate, hang_up, interrupt] = &mut self.0;
        let signal = tokio::select! {
            _ = terminate.recv() => Signal::TERM,
            // Helm does not catch SIGHUP, and would leave the release pending.
            _ = hang_up.recv() => Signal::TERM,
            _ = interrupt.recv() => Signal::INT,
        };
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
