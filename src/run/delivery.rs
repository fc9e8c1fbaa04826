//! Prints a command's output and findings where the user will see them, and chooses the exit code.
//!
//! That takes care when Helm or helmfile is the caller, because they hide the stderr of the programs that they run.

use std::io;
use std::io::Write;

use super::Options;
use crate::finding::Finding;
use crate::output::sources::CheckedSource;
use crate::output::{Changes, Format, Report, inert};
use crate::problem::{Error, Rule, WorkloadSummary};
use crate::system::helm_process;
use crate::system::{Channel, System, Writer, files};
use crate::yaml::Revision;

/// The file that gets the findings when Helm is the caller and no `--report` is given, since Helm hides a
/// post-renderer's stderr.
const HELM_REPORT: &str = "selector-guard-report.json";

/// The exit code for success, with or without warnings.
const FINE: u8 = 0;
/// The exit code when there is an error finding.
pub const REFUSED: u8 = 1;
/// The exit code when the input or the options cannot be used, or the output cannot be written.
const UNUSABLE: u8 = 2;

/// Everything that a command has produced. The command fills it in, and [`deliver`] prints it.
#[derive(Default)]
pub struct Response {
    /// What to print on stdout, such as a lock or a patch file.
    pub output: Vec<u8>,
    /// The repaired manifests that the filter prints on stdout.
    pub manifests: Option<Revision>,
    pub findings: Vec<Finding>,
    pub workloads: Vec<WorkloadSummary>,
    pub is_verbose: bool,
    /// How many workloads `audit` looked at.
    pub audited: Option<usize>,
    /// How many workloads `check` compared.
    pub compared: Option<usize>,
    /// Which context and namespaces were read.
    pub cluster: Option<String>,
    /// The objects that the Helm command will create, change and delete, as found by rehearsing it with dry runs.
    pub changes: Option<Changes>,
    /// What `check --base` did with each overlay, chart and release.
    pub sources: Vec<CheckedSource>,
    pub audience: Audience,
    /// The exit code to use if no finding is an error, such as the one that Helm returned.
    pub exit_code: Option<u8>,
}

/// Where a command's findings are printed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Audience {
    #[default]
    Stderr,
    /// On stdout, because the findings are the command's output, as for `check` and `audit`.
    Stdout,
    /// Helm runs this process as its post-renderer and hides its stderr. The findings also go to a report file, and
    /// to the terminal or Helm's own stderr.
    Helm,
    /// On stderr, for `selector-guard helm`. helmfile hides stderr after a success, so under helmfile the findings
    /// are also printed as for [`Audience::Helm`], without the report file.
    HelmsUser,
    /// The command normally has no findings, so no report is written. If it does fail, the error goes to stderr.
    Nobody,
}

/// Writes the report file, the output and the findings, and returns the exit code.
pub fn deliver(system: &dyn System, options: &Options, mut response: Response) -> u8 {
    response.is_verbose = options.verbose;
    if response.audience != Audience::Nobody
        && let Some(path) = options.report.as_deref()
    {
        let format = match options.format {
            _ if path.ends_with(".md") => Format::Markdown,
            Format::Sarif => Format::Sarif,
            _ => Format::Json,
        };
        let report = response.report().to_bytes(format, false);
        if files::is_stdout(path) {
            if let Err(error) = system.write(Channel::Stdout, &report) {
                return stdout_failed(system, &error);
            }
        } else if let Err(error) = files::write(system, path, &report) {
            (response.output, response.manifests) = (Vec::new(), None);
            response.findings.push(error.into());
        }
    } else if response.audience == Audience::Helm {
        // The user did not ask for this file, so failing to write it (in a read-only folder, say) must not fail the
        // upgrade.
        let _ = system.replace(HELM_REPORT, &response.report().to_bytes(Format::Json, false));
    }
    // A program that reads JSON from stdout expects to find failures there too. In the text format, an error about
    // unusable input goes only to stderr, where people look for it.
    let is_output = response.audience == Audience::Stdout
        && (options.format != Format::Text || response.status() != UNUSABLE);
    if is_output {
        response.output = response.report().to_bytes(options.format, uses_colour(system, Channel::Stdout));
    }
    if let Err(error) = response.write_output(system) {
        return stdout_failed(system, &error);
    }
    let format = match (is_output, response.status()) {
        (true, FINE | REFUSED) => None,
        (true, _) => Some(Format::Text),
        _ if response.audience == Audience::Nobody && response.findings.is_empty() => None,
        _ => Some(options.format),
    };
    // Helm 3 shows a post-renderer's stderr after a failure, so in that case printing to stderr below is enough.
    if response.audience == Audience::Helm
        && (response.status() == FINE || helm_process::is_helm_plugin(system))
    {
        print_bypassing_helm(system, &response, format);
    }
    if response.audience == Audience::HelmsUser
        && response.status() == FINE
        && helm_process::is_run_by_helmfile(system)
    {
        print_bypassing_helm(system, &response, format);
    }
    let was_printed = response
        .print_findings(buffered(system, Channel::Stderr), format, uses_colour(system, Channel::Stderr))
        .is_ok();
    let status = response.status();
    // The process is about to end, and freeing every finding would only cost time.
    std::mem::forget(response);
    if was_printed || status != FINE { status } else { UNUSABLE }
}

/// Prints the findings where Helm cannot hide them: directly on the terminal, or, if there is no terminal (as in
/// CI), wherever Helm's own stderr goes.
fn print_bypassing_helm(system: &dyn System, response: &Response, format: Option<Format>) {
    if response
        .print_findings(buffered(system, Channel::Terminal), format, uses_colour(system, Channel::Terminal))
        .is_ok()
    {
        return;
    }
    let mut text = Vec::new();
    if let Some(helm) = helm_process::outermost_helm(system) {
        // This is a best effort: being unable to reach Helm's stderr must not fail the upgrade.
        let _ = response
            .print_findings(&mut text, format, false)
            .and_then(|()| system.write_to_stderr_of(helm, &text));
    }
}

fn buffered(system: &dyn System, channel: Channel) -> impl Write {
    io::BufWriter::with_capacity(1 << 16, Writer(system, channel))
}

/// Reports on stderr that stdout could not be written, and returns the exit code for that.
fn stdout_failed(system: &dyn System, error: &io::Error) -> u8 {
    let _ = system.write(
        Channel::Stderr,
        format!("error: {}\n", files::cannot("write to", "stdout", error)).as_bytes(),
    );
    UNUSABLE
}

impl Response {
    fn write_output(&self, system: &dyn System) -> std::io::Result<()> {
        let mut stdout = buffered(system, Channel::Stdout);
        if let Some(revision) = &self.manifests {
            revision.write(&mut stdout)?;
        }
        stdout.write_all(&self.output)?;
        stdout.flush()
    }

    fn report(&self) -> Report<'_> {
        Report {
            findings: &self.findings,
            workloads: &self.workloads,
            is_verbose: self.is_verbose,
            audited: self.audited,
            compared: self.compared,
            cluster: self.cluster.as_deref(),
            changes: self.changes.as_ref(),
            sources: &self.sources,
        }
    }

    /// Prints the findings in `format`, if one is given. Unless the format is JSON or SARIF, first prints which
    /// cluster was read and what Helm will change.
    fn print_findings(&self, mut out: impl Write, format: Option<Format>, colour: bool) -> io::Result<()> {
        let is_for_people = !matches!(format, Some(Format::Json | Format::Sarif));
        if is_for_people && let Some(cluster) = &self.cluster {
            writeln!(out, "selector-guard: read {}", inert(cluster))?;
        }
        if is_for_people && let Some(changes) = &self.changes {
            let objects = if self.is_verbose { changes.in_full() } else { String::new() };
            write!(out, "selector-guard: {changes}\n{objects}")?;
        }
        if let Some(format) = format {
            self.report().write(format, colour, &mut out)?;
        }

        out.flush()
    }

    /// Returns the exit code that the findings call for.
    fn status(&self) -> u8 {
        if self.findings.iter().any(|finding| finding.rule == Rule::UnusableInput) {
            UNUSABLE
        } else if self.findings.iter().any(Finding::is_error) {
            REFUSED
        } else {
            self.exit_code.unwrap_or(FINE)
        }
    }
}

fn uses_colour(system: &dyn System, channel: Channel) -> bool {
    (channel == Channel::Terminal || system.is_terminal(channel))
        && system.variable("NO_COLOR").is_none_or(|value| value.is_empty())
        && system.variable("TERM").is_none_or(|name| name != "dumb")
}

/// Prints what clap returned instead of parsed arguments (the help text, the version or a usage error), and returns
/// the exit code. Under the Helm plugin a usage error is delivered as a finding, since Helm would hide it.
pub fn answer_usage(system: &dyn System, answer: &clap::Error) -> u8 {
    let is_help = answer.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
    let text = answer.to_string();
    let complaint = text.strip_prefix("error: ").unwrap_or(&text);
    if answer.use_stderr() && helm_process::is_helm_plugin(system) {
        let findings = vec![Error::new(complaint.lines().next().unwrap_or_default()).into()];
        return deliver(
            system,
            &Options::default(),
            Response { findings, audience: Audience::Helm, ..Response::default() },
        );
    }
    let channel = if answer.use_stderr() { Channel::Stderr } else { Channel::Stdout };
    match system.write(channel, if is_help { complaint } else { &text }.as_bytes()) {
        _ if answer.use_stderr() => UNUSABLE,
        Ok(()) => FINE,
        Err(error) => stdout_failed(system, &error),
    }
}
