//! Hears when this process is told to stop.

use std::io;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Terminate,
    /// Ctrl-C.
    Interrupt,
    /// The terminal has gone.
    Hangup,
}

impl Stop {
    /// What a shell reports for a process that this signal has ended.
    pub fn exit_code(self) -> i32 {
        match self {
            Self::Hangup => 129,
            Self::Interrupt => 130,
            Self::Terminate => 143,
        }
    }
}

/// From now until the process ends, these signals no longer end it. `handle` is called on another thread instead.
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

/// As it is under `nohup`. A handler would undo that, for child processes too. A child inherits an ignored signal, so
/// this asks one whether it survives.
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
