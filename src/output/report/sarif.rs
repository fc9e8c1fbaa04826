//! Writes the report as SARIF 2.1.0, which tools such as GitHub code scanning read.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Report, in_full};
use crate::finding::{Finding, Severity};
use crate::problem::Rule;
use crate::yaml::Location;

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn render(report: Report) -> String {
    let rule = |rule: &Rule| {
        json!({
            "id": rule.name(),
            "shortDescription": {"text": rule.summary()},
            "help": {"text": rule.explanation(), "markdown": rule.explanation()},
            "defaultConfiguration": {"level": level(rule.severity())},
        })
    };
    let driver = json!({"name": "selector-guard", "version": env!("CARGO_PKG_VERSION"), "rules": Rule::ALL.iter().map(rule).collect::<Value>()});
    let results: Value = report.findings.iter().map(result).collect();
    let properties = json!({"compared": report.compared, "cluster": report.cluster});
    let run = json!({"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results, "properties": properties});
    format!(
        "{:#}\n",
        json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})
    )
}

fn result(finding: &Finding) -> Value {
    json!({
        "ruleId": finding.rule.name(),
        "level": level(finding.severity),
        "message": {"text": without_links(&in_full(finding))},
        "locations": finding.location.iter().map(location).collect::<Value>(),
    })
}

/// Escapes the brackets in a message that contains `](`. SARIF would otherwise show `[text](target)` as a link.
fn without_links(message: &str) -> String {
    if message.contains("](") {
        message.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]")
    } else {
        message.to_owned()
    }
}

fn location(location: &Location) -> Value {
    let path = location.file().replace(std::path::MAIN_SEPARATOR, "/");
    json!({"physicalLocation": {
        "artifactLocation": {"uri": utf8_percent_encode(path.trim_start_matches("./"), ESCAPED_IN_PATHS).to_string()},
        "region": {"startLine": location.line(), "startColumn": location.column(), "endLine": location.end_line()},
    }})
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Info => "note",
        Severity::Warning => "warning",
        Severity::Error => "error",
    }
}
