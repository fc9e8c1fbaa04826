//! Lets a command handle the signals that ask it to stop: SIGTERM, SIGINT and SIGHUP.

use std::io;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// SIGTERM.
    Terminate,
    /// SIGINT, which Ctrl-C sends.
    Interrupt,
    /// SIGHUP, which is sent when the terminal is closed.
    Hangup,
}

impl Stop {
    /// Returns the exit code that a shell reports for a process that this signal has ended: 128 plus the signal's
    /// number.
    pub fn exit_code(self) -> i32 {
        match self {
            Self::Hangup => 129,
            Self::Interrupt => 130,
            Self::Terminate => 143,
        }
    }
}

/// Calls `handle` on another thread for each stop signal. For the rest of the process's life, these signals do not
/// end the process by themselves.
#[cfg(unix)]
pub fn on_stop(handle: impl Fn(Stop) + Clone + Send + 'static) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut handled =
        vec![(SignalKind::terminate(), Stop::Terminate), (SignalKind::interrupt(), Stop::Interrupt)];
    if !is_hangup_ignored() {
        handled.push((SignalKind::hangup(), Stop::Hangup));
    }
    for (kind, stop) in handled {
        let (mut signals, handle) = (runtime.block_on(async { signal(kind) })?, handle.clone());
        runtime.spawn(async move {
            while signals.recv().await.is_some() {
                handle(stop);
            }
        });
    }
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    Ok(())
}

/// Whether SIGHUP is ignored, as it is under `nohup`. Installing a handler would undo that, for child processes
/// too. A child inherits an ignored signal, so this starts a shell that sends itself SIGHUP, and checks whether it
/// survives.
#[cfg(unix)]
fn is_hangup_ignored() -> bool {
    std::process::Command::new("/bin/sh")
        .args(["-c", "kill -HUP $$"])
        .status()
        .is_ok_and(|status| status.success())
}

#[cfg(not(unix))]
pub fn on_stop(handle: impl Fn(Stop) + Clone + Send + 'static) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::spawn(move || {
        while runtime.block_on(tokio::signal::ctrl_c()).is_ok() {
            handle(Stop::Interrupt);
        }
    });
    Ok(())
}
