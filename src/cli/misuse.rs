//! Options that parse, but that the command would ignore or that would do harm.

use super::arguments::{Cli, Command, LockArgs, Options, PatchesArgs};
use crate::output::Format;
use crate::problem::{Error, Result};
use crate::system::{System, files};

/// An option that does nothing must not look as if it had done something.
pub fn refuse_ignored_options(cli: &Cli) -> Result<()> {
    let (command, honoured): (&str, &[&str]) = match &cli.command {
        None | Some(Command::Check(_) | Command::Lock(_) | Command::Patches(_) | Command::Helm(_)) => {
            return Ok(());
        }
        // Each of its commands has its own.
        #[cfg(feature = "webhook")]
        Some(Command::Webhook(_)) => return Ok(()),
        Some(Command::Audit(_)) => (
            "audit",
            &[
                "--live",
                "--context",
                "--kubeconfig",
                "--namespace",
                "--config",
                "--accept",
                "--report",
                "--format",
                "--verbose",
            ],
        ),
        Some(Command::Migrate(_)) => (
            "migrate",
            &["--live", "--context", "--kubeconfig", "--namespace", "--config", "--accept", "--verbose"],
        ),
        Some(Command::Init(_)) => {
            ("init", &["--live", "--context", "--kubeconfig", "--namespace", "--accept", "--verbose"])
        }
        Some(Command::Mend(_)) => {
            ("mend", &["--live", "--context", "--kubeconfig", "--namespace", "--config", "--verbose"])
        }
        Some(Command::Explain { .. }) => ("explain", &[]),
        #[cfg(not(target_family = "wasm"))]
        Some(Command::Completions { .. }) => ("completions", &[]),
        #[cfg(not(target_family = "wasm"))]
        Some(Command::Man) => ("man", &[]),
    };
    refuse_all_but(&cli.options, command, honoured)
}

pub fn refuse_all_but(options: &Options, command: &str, honoured: &[&str]) -> Result<()> {
    let given = [
        ("--baseline", !options.baseline.is_empty()),
        ("--live", options.live),
        ("--context", options.context.is_some()),
        ("--kubeconfig", options.kubeconfig.is_some()),
        ("--namespace", options.namespace.is_some()),
        ("--strip", !options.strip.is_empty()),
        ("--accept", !options.accept.is_empty()),
        ("--no-dry-run", options.no_dry_run),
        ("--config", options.config.is_some()),
        ("--report", options.report.is_some()),
        ("--format", options.format != Format::Text),
        ("--verbose", options.verbose),
    ];
    match given.into_iter().find(|(option, is_given)| *is_given && !honoured.contains(option)) {
        Some((option, _)) => {
            Err(Error::new(format!("`{option}` has no effect on `{command}`")).with_help("leave it out"))
        }
        None => Ok(()),
    }
}

/// A report is written even after a failure, so this is asked before anything else.
pub fn refuse_harmful_report(system: &dyn System, cli: &Cli) -> Result<()> {
    let Some(report) = &cli.options.report else { return Ok(()) };
    let (paths, output) = match &cli.command {
        Some(Command::Check(render)) => (&render.paths[..], None),
        Some(Command::Audit(audit)) => (&audit.paths[..], None),
        Some(
            Command::Lock(LockArgs { render, output, .. })
            | Command::Patches(PatchesArgs { render, output, .. }),
        ) => (&render.paths[..], output.as_ref()),
        _ => (&[][..], None),
    };
    if files::is_stdout(report) {
        let is_stdout_free = matches!(cli.command, Some(Command::Check(_) | Command::Audit(_)))
            || output.is_some_and(|output| !files::is_stdout(output));
        let error = || {
            Error::new("`--report` would be mixed into the output on stdout")
                .with_help("name a file, or use `--format json`, which prints to stderr")
        };
        return if is_stdout_free { Ok(()) } else { Err(error()) };
    }
    let report_file = files::identity(system, report);
    let mut others = paths.iter().chain(output).chain(&cli.options.baseline).chain(&cli.options.config);
    match others.find(|other| files::identity(system, other) == report_file) {
        Some(other) => Err(Error::new(format!("`--report` would overwrite {other}"))),
        None => Ok(()),
    }
}
