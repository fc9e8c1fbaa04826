//! What happens when the wrapper is told to stop.
//!
//! A Helm that is changing a release marks it as failed when it is told to stop, so it gets the signal and the time to
//! do so. At any other moment nothing has been changed, and the wrapper cleans up and ends at once.

use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, Output};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::system::signals::{Stop, on_stop};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Run {
    Rehearsal,
    Real,
}

/// The process id of the Helm that is running.
static RUNNING: Mutex<Option<(u32, Run)>> = Mutex::new(None);

fn running() -> MutexGuard<'static, Option<(u32, Run)>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs Helm to its end.
pub fn run(helm: &mut Command, run: Run) -> io::Result<Output> {
    let mut slot = running();
    let child: Child = helm.spawn()?;
    *slot = Some((child.id(), run));
    drop(slot);
    let output = child.wait_with_output();
    *running() = None;
    output
}

/// Listens from now until the process ends. `folder` is removed if a signal ends it.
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

/// The console has sent Ctrl-C to Helm as well.
#[cfg(not(unix))]
fn pass_on(_: Stop, _: u32, _: Run) {}
