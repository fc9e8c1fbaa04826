//! Writes the report as a Markdown table, for a pull request comment.

use std::io;

use super::{Report, inert};
use crate::finding::{Finding, Severity};
use crate::output::sources;
use crate::problem::Rule;

/// The most findings that the table shows, because GitHub limits a comment to 65,536 characters.
const MOST_ROWS: usize = 100;

pub fn write(report: Report, out: &mut dyn io::Write) -> io::Result<()> {
    writeln!(
        out,
        "### selector-guard{}",
        report.summary().map(|summary| format!(" {summary}")).unwrap_or_default()
    )?;
    let is_shown = |finding: &&Finding| {
        report.is_verbose
            || finding.severity > Severity::Info
            || matches!(finding.rule, Rule::NotCompared | Rule::SelectorPinned)
    };
    let mut findings: Vec<_> = report.findings.iter().filter(is_shown).collect();
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    if !findings.is_empty() {
        writeln!(out, "\n| | Rule | Where | Finding |\n| --- | --- | --- | --- |")?;
    }
    for finding in findings.iter().take(MOST_ROWS) {
        let place = finding.location.as_ref().map(ToString::to_string);
        let notes = finding
            .notes
            .iter()
            .map(|(label, fact)| (*label, fact.as_str()))
            .chain(finding.help().map(|help| ("help", help)));
        let details: String = notes.map(|(label, fact)| format!("<br>{label}: {}", as_text(fact))).collect();
        let (place, message) = (as_text(&place.unwrap_or_default()), as_text(&finding.message));
        writeln!(
            out,
            "| **{}** | {} | {place} | {message}{details} |",
            finding.severity,
            finding.rule.name()
        )?;
    }
    if findings.len() > MOST_ROWS {
        writeln!(out, "\nAnd {} more, which `--format text` lists.", findings.len() - MOST_ROWS)?;
    }
    for line in sources::lines(report.sources) {
        writeln!(out, "\n{}", as_text(&line))?;
    }
    Ok(())
}

/// Wraps text in a code span for a table cell, so that text from a manifest cannot become a link, an HTML tag or an
/// @mention. The span is delimited by more backticks than any run of backticks in the text.
fn as_text(text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    // A `|` ends a table cell even inside a code span, so it is escaped as `\|`. A backslash that is already in front
    // of a `|` would cancel that escape, so a blank is put between the two first.
    let escaped = inert(text).replace("\\|", "\\ |").replace('|', "\\|");
    if text.is_empty() { String::new() } else { format!("{fence} {escaped} {fence}") }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_leave_its_code_span_or_its_cell() {
        assert_eq!(super::as_text("a``<b>|@c\n"), r"``` a``<b>\|@c\n ```");
    }
}
