//! Refuses a `--report` that would overwrite an input, or be mixed into the output.

use super::arguments::{Cli, Command, LockArgs, PatchesArgs};

use crate::problem::{Error, Result};
use crate::system::{System, files};

/// Fails if `--report` names one of the command's input or output files, or names stdout while the command's output
/// goes there. This must be checked before anything else, because the report is written even when the command fails.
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
            Error::new("`--report` would be mixed into the output on stdout").with_help(
                "give `--report` a file name, or use `--format json`, which prints the findings to stderr",
            )
        };
        return if is_stdout_free { Ok(()) } else { Err(error()) };
    }
    let report_file = files::identity(system, report);
    let mut others = paths.iter().chain(output).chain(&cli.options.baseline).chain(&cli.options.config);
    match others.find(|other| files::identity(system, other) == report_file) {
        Some(other) => {
            Err(Error::new(format!("`--report` would overwrite {other}; choose another file for the report")))
        }
        None => Ok(()),
    }
}
