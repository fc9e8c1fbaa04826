//! Everything that touches files, streams or a cluster.
//!
//! The commands are written against [`Host`], which the native binary and Node each provide.

mod cli;
#[cfg(feature = "cluster")]
mod cluster;
mod command;
mod delivery;
mod files;
#[cfg(feature = "cluster")]
mod helm;
mod kustomization;
#[cfg(feature = "cluster")]
mod migrate;
#[cfg(not(target_family = "wasm"))]
pub mod native;
mod settings;
#[cfg(target_family = "wasm")]
mod wasm;

use std::io;

use self::cli::Cli;
use self::delivery::Response;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Stdin = 0,
    Stdout = 1,
    Stderr = 2,
    /// The controlling terminal, which is there even when the three others are pipes.
    Terminal = 3,
}

pub trait Host {
    /// Stops reading once there is more than [`crate::source::MAX_BYTES`]. `None` is stdin.
    fn read(&self, path: Option<&str>) -> io::Result<Vec<u8>>;
    /// A folder's entries, those that are folders with a trailing `/`. `None` if the path is no folder.
    fn list(&self, path: &str) -> io::Result<Option<Vec<String>>>;
    /// Atomically.
    fn replace(&self, path: &str, contents: &[u8]) -> io::Result<()>;
    fn write(&self, channel: Channel, bytes: &[u8]) -> io::Result<()>;
    fn is_terminal(&self, channel: Channel) -> bool;
    fn variable(&self, name: &str) -> Option<String>;
}

/// Runs a command line, without the program's name, and returns the exit code.
fn run(host: &dyn Host, arguments: &[String]) -> u8 {
    match Cli::interpret(host, arguments) {
        Ok(cli) => execute(host, &cli),
        Err(answer) => delivery::answer_usage(host, &answer),
    }
}

fn execute(host: &dyn Host, cli: &Cli) -> u8 {
    let mut response = Response::default();
    if let Err(error) = command::dispatch(host, cli, &mut response) {
        response.findings = vec![error.into()];
    }
    delivery::deliver(host, &cli.options, response)
}
