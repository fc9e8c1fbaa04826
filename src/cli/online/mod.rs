//! The commands that need a cluster, or start other programs.

mod check_base;
mod helm;
mod helm_checks;
mod helm_migrate;
mod helm_rollback;
mod helm_upgrade;
mod init;
mod mend;
mod migrate;
mod migration;
pub mod post_renderer;

use super::arguments::{CheckArgs, Command};
use super::delivery::Response;
use super::settings::Settings;
use crate::problem::{Error, Result};

pub fn run(settings: &Settings, command: &Command, response: &mut Response) -> Result<()> {
    match command {
        Command::Check(arguments @ CheckArgs { base: Some(base), .. }) => {
            check_base::run(settings, base, arguments, response)
        }
        Command::Helm(arguments) => helm::run(settings, arguments, response),
        Command::Init(arguments) => init::run(settings, arguments, response),
        Command::Mend(arguments) => mend::run(settings, arguments, response),
        Command::Migrate(arguments) => migrate::run(settings, arguments, response),
        _ => Err(Error::new("this command needs no cluster")),
    }
}
