//! What happens when the wrapper is told to stop.
//!
//! A Helm that is changing a release marks it as failed when it is told to stop, so it gets the signal and the time to
//! do so. At any other moment nothing has been changed, and the wrapper cleans up and ends at once.

use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, Output};
use std::sync::{Mutex, MutexGuard, PoisonError};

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
#[cfg(unix)]
pub fn listen(folder: PathBuf) -> io::Result<()> {
    use rustix::process::{Pid, Signal, kill_process};
    use tokio::signal::unix::{SignalKind, signal};

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut handled = vec![(SignalKind::terminate(), Signal::TERM), (SignalKind::interrupt(), Signal::INT)];
    if !is_hangup_ignored() {
        // Helm does not catch SIGHUP, and would leave the release pending.
        handled.push((SignalKind::hangup(), Signal::TERM));
    }
    for (kind, for_helm) in handled {
        let (mut signals, folder) = (runtime.block_on(async { signal(kind) })?, folder.clone());
        runtime.spawn(async move {
            while signals.recv().await.is_some() {
                let running = running();
                let send = |id: u32, signal| {
                    Pid::from_raw(id.cast_signed()).map(|process| kill_process(process, signal))
                };
                if let Some((id, Run::Real)) = *running {
                    send(id, for_helm);
                    continue;
                }
                if let Some((id, Run::Rehearsal)) = *running {
                    send(id, Signal::KILL);
                }
                let _ = std::fs::remove_dir_all(&folder);
                std::process::exit(128 + kind.as_raw_value());
            }
        });
    }
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    Ok(())
}

/// As it is under `nohup`. A handler would undo that, for Helm too. A child process inherits an ignored signal, so
/// this asks one whether it survives.
#[cfg(unix)]
fn is_hangup_ignored() -> bool {
    Command::new("/bin/sh").args(["-c", "kill -HUP $$"]).status().is_ok_and(|status| status.success())
}

/// The console sends Ctrl-C to Helm as well, so while Helm is changing a release it only has to be survived.
#[cfg(not(unix))]
pub fn listen(folder: PathBuf) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::spawn(move || {
        while runtime.block_on(tokio::signal::ctrl_c()).is_ok() {
            if !matches!(*running(), Some((_, Run::Real))) {
                let _ = std::fs::remove_dir_all(&folder);
                std::process::exit(130);
            }
        }
    });
    Ok(())
}
