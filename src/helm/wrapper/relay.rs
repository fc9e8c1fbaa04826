//! Redirects the input and the messages of the selector-guard process that Helm or a plugin starts under
//! `selector-guard helm`.

use std::io;
use std::process::{Command, Stdio};

use super::{INSTRUCTIONS_VARIABLE, Instructions, Program};
use crate::system::native::Native;
use crate::system::{Channel, FileLock, System};

/// A [`System`] that differs from [`Native`] in two ways. Stdin is first piped through the user's own
/// post-renderer, if there is one. Stderr goes to the outbox file, which the waiting wrapper prints.
pub struct Relayed {
    pub instructions: Instructions,
}

impl Relayed {
    /// Reads the wrapper's instructions. Returns `None` if this process is not running under `selector-guard helm`.
    pub fn from_environment() -> Option<Self> {
        let file = std::fs::read(Native.variable(INSTRUCTIONS_VARIABLE)?).ok()?;
        Some(Self { instructions: serde_json::from_slice(&file).ok()? })
    }
}

impl System for Relayed {
    fn read(&self, path: Option<&str>) -> io::Result<Vec<u8>> {
        match (path, &self.instructions.post_renderer) {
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

    fn lock_file(&self, path: &str) -> io::Result<FileLock> {
        Native.lock_file(path)
    }

    fn write_to_stderr_of(&self, process: u32, bytes: &[u8]) -> io::Result<()> {
        Native.write_to_stderr_of(process, bytes)
    }

    fn replace(&self, path: &str, contents: &[u8]) -> io::Result<()> {
        Native.replace(path, contents)
    }

    fn write(&self, channel: Channel, bytes: &[u8]) -> io::Result<()> {
        match channel {
            Channel::Stderr => {
                let mut outbox =
                    std::fs::File::options().create(true).append(true).open(&self.instructions.outbox)?;
                io::Write::write_all(&mut outbox, bytes)
            }
            _ => Native.write(channel, bytes),
        }
    }

    fn is_terminal(&self, channel: Channel) -> bool {
        channel == Channel::Stderr && self.instructions.is_for_terminal
    }

    fn variable(&self, name: &str) -> Option<String> {
        Native.variable(name)
    }
}

impl Program {
    /// Runs the user's post-renderer on this process's stdin, and returns its output.
    fn filter_stdin(&self) -> io::Result<Vec<u8>> {
        let name = self.words.first().map_or("", String::as_str);
        let failed = |cause: String| io::Error::other(format!("the post-renderer {name} {cause}"));
        let mut command = Command::new(name);
        command
            .args(self.words.iter().skip(1))
            .envs(self.environment.iter().cloned())
            .env_remove(INSTRUCTIONS_VARIABLE);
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
