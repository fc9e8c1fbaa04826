//! Gets the output and the findings to where they will be seen, and picks the exit code.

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

/// Where findings go when Helm, which hides a post-renderer's stderr, is the caller.
const HELM_REPORT: &str = "selector-guard-report.json";

const FINE: u8 = 0;
pub const REFUSED: u8 = 1;
const UNUSABLE: u8 = 2;

#[derive(Default)]
pub struct Response {
    pub output: Vec<u8>,
    /// The filter's output.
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
    /// What the Helm command will do, as its rehearsal has shown.
    pub changes: Option<Changes>,
    /// What `check --base` did with each overlay, chart and release.
    pub sources: Vec<CheckedSource>,
    pub audience: Audience,
    /// For a command whose outcome is not told by its findings.
    pub exit_code: Option<u8>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Audience {
    #[default]
    Stderr,
    /// The findings are the output.
    Stdout,
    Helm,
    /// Stderr, unless helmfile is the caller, which hides that after a success.
    HelmsUser,
    /// The command has no findings to report, though it may fail.
    Nobody,
}

pub fn deliver(system: &dyn System, options: &Options, mut response: Response) -> u8 {
    response.is_verbose = options.verbose;
    if let Some(path) = options.report.as_deref().filter(|_| response.audience != Audience::Nobody) {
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
        // Nobody asked for it, so a read-only folder must not fail the upgrade.
        let _ = system.replace(HELM_REPORT, &response.report().to_bytes(Format::Json, false));
    }
    // Machines read a failure where they read a result, but people look for it on stderr.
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
    // Helm 3 does show stderr, but only after a failure.
    if response.audience == Audience::Helm
        && (response.status() == FINE || helm_process::is_helm_plugin(system))
    {
        tell_past_helm(system, &response, format);
    }
    if response.audience == Audience::HelmsUser
        && response.status() == FINE
        && helm_process::is_run_by_helmfile(system)
    {
        tell_past_helm(system, &response, format);
    }
    let was_told = response
        .tell(buffered(system, Channel::Stderr), format, uses_colour(system, Channel::Stderr))
        .is_ok();
    let status = response.status();
    // The process is about to end, and freeing every finding would only cost time.
    std::mem::forget(response);
    if was_told || status != FINE { status } else { UNUSABLE }
}

/// Helm hides a post-renderer's stderr. So the findings go to the terminal; or, with none, as in CI, to
/// wherever Helm's own stderr goes.
fn tell_past_helm(system: &dyn System, response: &Response, format: Option<Format>) {
    if response
        .tell(buffered(system, Channel::Terminal), format, uses_colour(system, Channel::Terminal))
        .is_ok()
    {
        return;
    }
    let mut text = Vec::new();
    if let Some(helm) = helm_process::outermost_helm(system) {
        // The report file has them too, so a log that cannot be reached does not fail the upgrade.
        let _ = response.tell(&mut text, format, false).and_then(|()| system.write_to_stderr_of(helm, &text));
    }
}

fn buffered(system: &dyn System, channel: Channel) -> impl Write {
    io::BufWriter::with_capacity(1 << 16, Writer(system, channel))
}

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

    /// Prints the findings in `format`, if one is given. People are also told which cluster was read.
    fn tell(&self, mut out: impl Write, format: Option<Format>, colour: bool) -> io::Result<()> {
        let is_for_people = !matches!(format, Some(Format::Json | Format::Sarif));
        if let Some(cluster) = self.cluster.as_ref().filter(|_| is_for_people) {
            writeln!(out, "selector-guard: read {}", inert(cluster))?;
        }
        if let Some(changes) = self.changes.as_ref().filter(|_| is_for_people) {
            let objects = if self.is_verbose { changes.in_full() } else { String::new() };
            write!(out, "selector-guard: {changes}\n{objects}")?;
        }
        if let Some(format) = format {
            self.report().write(format, colour, &mut out)?;
        }

        out.flush()
    }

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

/// Help, the version, or what is wrong with the arguments.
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
