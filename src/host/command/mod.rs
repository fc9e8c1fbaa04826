//! One file for each command that both builds have.

mod check;
mod explain;
mod filter;
mod lock;
mod patches;

use super::Host;
use super::cli::{Cli, Command};
use super::delivery::{Audience, Response};
use super::settings::Settings;
use crate::error::Result;

pub fn dispatch(host: &dyn Host, cli: &Cli, response: &mut Response) -> Result<()> {
    let settings = || Settings::read(host, &cli.options);
    response.audience = match &cli.command {
        None | Some(Command::Lock(_) | Command::Patches(_)) => Audience::Stderr,
        Some(Command::Check(_)) => Audience::Stdout,
        Some(_) => Audience::Nobody,
    };
    match &cli.command {
        None => filter::run(host, &cli.options, response),
        Some(Command::Check(render)) => check::run(&settings()?, &render.paths, response),
        Some(Command::Lock(arguments)) => lock::run(&settings()?, arguments, response),
        Some(Command::Patches(arguments)) => patches::run(&settings()?, arguments, response),
        Some(Command::Explain { rule }) => explain::run(rule.as_deref(), response),
        #[cfg(feature = "cluster")]
        Some(Command::Migrate(arguments)) => super::migrate::run(&settings()?, arguments, response),
        #[cfg(feature = "cluster")]
        Some(Command::Helm(arguments)) => super::helm::run(&settings()?, arguments, response),
        #[cfg(not(feature = "cluster"))]
        Some(Command::Migrate(_)) => Err(super::settings::needs_cluster("migrate")),
        #[cfg(not(feature = "cluster"))]
        Some(Command::Helm(_)) => Err(super::settings::needs_cluster("helm")),
        #[cfg(not(target_family = "wasm"))]
        Some(Command::Completions { shell }) => {
            clap_complete::generate(
                *shell,
                &mut <Cli as clap::CommandFactory>::command(),
                "selector-guard",
                &mut response.output,
            );
            Ok(())
        }
        #[cfg(not(target_family = "wasm"))]
        Some(Command::Man) => clap_mangen::Man::new(<Cli as clap::CommandFactory>::command())
            .render(&mut response.output)
            .map_err(|error| super::files::cannot("write", "the manual page", &error)),
    }
}
