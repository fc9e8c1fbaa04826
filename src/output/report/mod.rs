//! Writes a report of findings as text, JSON, SARIF, GitHub annotations or Markdown. Each format has its own file.

mod github;
mod json;
mod markdown;
mod sarif;
mod snippet;
mod table;
mod text;

use std::io;

use crate::finding::{Finding, Severity};
use crate::problem::{WorkloadSummary, counted};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Sarif,
    Github,
    Markdown,
}

/// Everything that one run has to report, in any format.
#[derive(Clone, Copy, Default)]
pub struct Report<'a> {
    pub findings: &'a [Finding],
    pub workloads: &'a [WorkloadSummary],
    /// Whether to show every finding in full, as `--verbose` asks.
    pub is_verbose: bool,
    /// How many workloads `audit` looked at. If this is set, the text report groups findings by namespace and
    /// release.
    pub audited: Option<usize>,
    /// How many workloads `check` compared.
    pub compared: Option<usize>,
    /// Which context and namespaces `--live` read.
    pub cluster: Option<&'a str>,
    /// The objects that a Helm command will create, change and delete.
    pub changes: Option<&'a super::Changes>,
    /// What `check --base` did with each overlay, chart or HelmRelease in the repository.
    pub sources: &'a [super::sources::CheckedSource],
}

impl Report<'_> {
    /// Writes the report to `out`. Text and JSON are written one finding at a time, because a report can be several
    /// times the size of its render.
    pub fn write(self, format: Format, colour: bool, out: &mut dyn io::Write) -> io::Result<()> {
        match format {
            Format::Text => text::write(self, colour, out),
            Format::Json => json::write(self, out),
            Format::Sarif => out.write_all(sarif::render(self).as_bytes()),
            Format::Markdown => markdown::write(self, out),
            Format::Github => out.write_all(github::render(self).as_bytes()),
        }
    }

    pub fn to_bytes(self, format: Format, colour: bool) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(format, colour, &mut bytes).expect("writing to memory does not fail");
        bytes
    }

    /// Returns a line such as "compared 3 workloads: 1 error, 0 warnings", or `None` if nothing was compared or
    /// audited.
    fn summary(self) -> Option<String> {
        let count = |severity| self.findings.iter().filter(|finding| finding.severity == severity).count();
        let (errors, warnings) =
            (counted(count(Severity::Error), "error"), counted(count(Severity::Warning), "warning"));
        let (verb, workloads) =
            self.compared.map(|n| ("compared", n)).or(self.audited.map(|n| ("audited", n)))?;
        Some(format!("{verb} {}: {errors}, {warnings}", counted(workloads, "workload")))
    }
}

/// Returns a finding's message, followed by one line for each note and one for the help.
fn in_full(finding: &Finding) -> String {
    let notes = finding.notes.iter().map(|(label, fact)| format!("\n{label}: {fact}"));
    let help = finding.help.iter().map(|help| format!("\nhelp: {help}"));
    notes.chain(help).fold(finding.message.clone(), |text, line| text + &line)
}

/// Escapes line breaks, other control characters and text-direction controls. Text from a manifest then stays on one
/// line, and cannot send escape sequences to a terminal.
pub fn inert(text: &str) -> String {
    let is_active = |character: char| {
        character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut inert = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) { inert.extend(character.escape_default()) } else { inert.push(character) }
    }
    inert
}
