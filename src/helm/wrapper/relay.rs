//! The streams of the process that Helm starts under `selector-guard helm`.

use std::io;
use std::process::{Command, Stdio};

use super::{ORDERS_VARIABLE, Orders, Program};
use crate::cluster::Target;
use crate::system::native::Native;
use crate::system::{Channel, System, Turn, native};

/// Its stdin comes through the user's own post-renderer, and its stderr goes to the waiting process.
pub struct Relayed {
    orders: Orders,
    said: std::cell::RefCell<Vec<u8>>,
}

impl Relayed {
    /// `None` unless `selector-guard helm` left its orders in the environment.
    pub fn from_environment() -> Option<Self> {
        serde_json::from_str(&Native.variable(ORDERS_VARIABLE)?)
            .ok()
            .map(|orders| Self { orders, said: Vec::new().into() })
    }

    /// The options that stood before the word `helm`.
    pub fn options(&self) -> &[String] {
        &self.orders.options
    }

    /// Hands all that was written to stderr to the waiting process, in one piece.
    pub fn send(self) -> io::Result<()> {
        native::replace(&self.orders.outbox, &self.said.borrow(), 0o600)
    }

    pub fn target(&self) -> &Target {
        &self.orders.target
    }
}

impl System for Relayed {
    fn read(&self, path: Option<&str>) -> io::Result<Vec<u8>> {
        match (path, &self.orders.first) {
            (None, Some(program)) => program.filter_stdin(),
            _ => Native.read(path),
        }
    }

    fn list(&self, path: &str) -> io::Result<Option<Vec<String>>> {
        Native.list(path)
    }

    fn real_path(&self, path: &str) -> io::Result<String> {
        Native.real_path(path)
    }

    fn take_turn(&self, path: &str) -> io::Result<Turn> {
        Native.take_turn(path)
    }

    fn write_to_stderr_of(&self, process: u32, bytes: &[u8]) -> io::Result<()> {
        Native.write_to_stderr_of(process, bytes)
    }

    fn replace(&self, path: &str, contents: &[u8]) -> io::Result<()> {
        Native.replace(path, contents)
    }

    fn write(&self, channel: Channel, bytes: &[u8]) -> io::Result<()> {
        match channel {
            Channel::Stderr => io::Write::write_all(&mut *self.said.borrow_mut(), bytes),
            _ => Native.write(channel, bytes),
        }
    }

    fn is_terminal(&self, channel: Channel) -> bool {
        channel == Channel::Stderr && self.orders.is_for_terminal
    }

    fn variable(&self, name: &str) -> Option<String> {
        Native.variable(name)
    }
}

impl Program {
    fn filter_stdin(&self) -> io::Result<Vec<u8>> {
        let name = self.words.first().map_or("", String::as_str);
        let failed = |cause: String| io::Error::other(format!("the post-renderer {name} {cause}"));
        let mut command = Command::new(name);
        command
            .args(self.words.iter().skip(1))
            .envs(self.environment.iter().cloned())
            .env_remove(ORDERS_VARIABLE);
        let done = command
            .stdin(Stdio::inherit())
            .output()
            .map_err(|error| failed(format!("cannot be run: {error}")))?;
        if !done.status.success() {
            return Err(failed(format!(
                "failed ({}): {}",
                done.status,
                String::from_utf8_lossy(&done.stderr).trim()
            )));
        }
        if done.stdout.trim_ascii().is_empty() {
            return Err(failed(
                "printed nothing, which Helm would take as an order to delete the release's objects".into(),
            ));
        }
        Ok(done.stdout)
    }
}
