//! Handles Ctrl-C, SIGTERM and SIGHUP for `selector-guard helm`.
//!
//! While Helm is changing a release, the wrapper forwards the signal and keeps waiting, so that Helm can mark the
//! release as failed instead of leaving it pending. At any other moment the wrapper kills a rehearsing Helm,
//! removes its temporary folder and exits at once.

use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, Output};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::system::signals::{Stop, on_stop};

/// Whether a Helm process may change the release (`Real`) or changes nothing (`Rehearsal`).
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Run {
    Rehearsal,
    Real,
}

/// The process id of the Helm that is running, and whether that run is real.
static RUNNING: Mutex<Option<(u32, Run)>> = Mutex::new(None);

fn running() -> MutexGuard<'static, Option<(u32, Run)>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs Helm until it exits, and registers the process so that a signal can be forwarded to it.
pub fn run(helm: &mut Command, run: Run) -> io::Result<Output> {
    let mut slot = running();
    let child: Child = helm.spawn()?;
    *slot = Some((child.id(), run));
    drop(slot);
    let output = child.wait_with_output();
    *running() = None;
    output
}

/// Installs the signal handler for the rest of this process's life. If a signal ends the process, the handler
/// removes `folder` first.
pub fn listen(folder: PathBuf) -> io::Result<()> {
    on_stop(move |stop| {
        let running = running();
        if let Some((process, run)) = *running {
            pass_on(stop, process, run);
        }
        if !matches!(*running, Some((_, Run::Real))) {
            let _ = std::fs::remove_dir_all(&folder);
            std::process::exit(stop.exit_code());
        }
    })
}

#[cfg(unix)]
fn pass_on(stop: Stop, process: u32, run: Run) {
    use rustix::process::{Pid, Signal, kill_process};
    let signal = match (run, stop) {
        (Run::Rehearsal, _) => Signal::KILL,
        (Run::Real, Stop::Interrupt) => Signal::INT,
        // Helm does not catch SIGHUP, and would leave the release pending.
        (Run::Real, Stop::Terminate | Stop::Hangup) => Signal::TERM,
    };
    if let Some(process) = Pid::from_raw(process.cast_signed()) {
        let _ = kill_process(process, signal);
    }
}

/// Does nothing, because the Windows console sends Ctrl-C to Helm as well.
#[cfg(not(unix))]
fn pass_on(_: Stop, _: u32, _: Run) {}
