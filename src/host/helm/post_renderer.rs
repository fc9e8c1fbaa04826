//! The process that Helm starts under `selector-guard helm`: the filter, with `--live` on Helm's cluster.

use std::io;
use std::process::{Command, Stdio};

use super::{ORDERS_VARIABLE, Orders, Program};
use crate::host::cli::Cli;
use crate::host::native::{self, Native};
use crate::host::{Channel, Host};

pub fn post_render() -> u8 {
    let orders =
        Native.variable(ORDERS_VARIABLE).and_then(|orders| serde_json::from_str::<Orders>(&orders).ok());
    let Some((Ok(mut cli), orders)) = orders.map(|orders| (Cli::from_arguments(&orders.options), orders))
    else {
        let _ = Native.write(Channel::Stderr, b"error: only `selector-guard helm` may run this\n");
        return 2;
    };
    (cli.options.live, cli.options.helm_target) = (true, Some(orders.target.clone()));
    crate::host::execute(&Relayed(orders), &cli)
}

/// Its stdin comes through the user's own post-renderer, and its stderr goes to the waiting process.
struct Relayed(Orders);

impl Host for Relayed {
    fn read(&self, path: Option<&str>) -> io::Result<Vec<u8>> {
        match (path, &self.0.first) {
            (None, Some(program)) => program.filter_stdin(),
            _ => Native.read(path),
        }
    }

    fn list(&self, path: &str) -> io::Result<Option<Vec<String>>> {
        Native.list(path)
    }

    fn replace(&self, path: &str, contents: &[u8]) -> io::Result<()> {
        Native.replace(path, contents)
    }

    fn write(&self, channel: Channel, bytes: &[u8]) -> io::Result<()> {
        match channel {
            Channel::Stderr => native::replace(&self.0.outbox, bytes, 0o600),
            _ => Native.write(channel, bytes),
        }
    }

    fn is_terminal(&self, channel: Channel) -> bool {
        channel == Channel::Stderr && self.0.is_for_terminal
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
