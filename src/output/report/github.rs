//! Writes findings as GitHub Actions workflow commands, such as `::error file=…::message`. GitHub shows them as
//! annotations on the files.

use super::{Report, in_full, inert};
use crate::finding::{Finding, Severity};

pub fn render(report: Report) -> String {
    report.findings.iter().map(command).chain(report.summary()).map(|line| line + "\n").collect()
}

fn command(finding: &Finding) -> String {
    let name = match finding.severity {
        Severity::Info => "notice",
        Severity::Warning => "warning",
        Severity::Error => "error",
    };
    let place = finding.location.as_ref().filter(|location| location.file() != "stdin").map(|location| {
        let file = escape(location.file().trim_start_matches("./")).replace(':', "%3A").replace(',', "%2C");
        format!("file={file},line={},endLine={},", location.line(), location.end_line())
    });
    format!(
        "::{name} {}title={}::{}",
        place.unwrap_or_default(),
        finding.rule.name(),
        escape(&in_full(finding))
    )
}

fn escape(text: &str) -> String {
    inert(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A"))
}
