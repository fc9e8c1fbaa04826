//! Writes the default text report, which is meant to be read quickly. It has the findings, then one table of
//! workloads, and it prints each distinct help line only once.

use std::io;

use indexmap::{IndexMap, IndexSet};

use super::snippet::Printer;
use super::{Report, inert, table};
use crate::finding::{Finding, Severity};
use crate::model::Id;
use crate::output::sources;
use crate::problem::Rule;

/// If a rule has more findings than this, only the first of them is printed in full.
const MAX_FINDINGS_IN_FULL: usize = 3;

/// How much of a finding is printed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    Full,
    OneLine,
    /// The finding is not printed. Either the table of workloads covers it, or it describes a repair that was not
    /// made because the run was refused.
    Omitted,
}

pub fn write(report: Report, colour: bool, out: &mut dyn io::Write) -> io::Result<()> {
    let printer = Printer::new(colour);
    let mut advised = IndexSet::new();
    let mut heading = None;
    let mut needs_a_gap = false;
    let details = details(report);
    for (finding, detail) in
        report.findings.iter().zip(&details).filter(|(_, detail)| **detail != Detail::Omitted)
    {
        let group =
            group_of(finding).filter(|group| report.audited.is_some() && heading.as_ref() != Some(group));
        if needs_a_gap && (group.is_some() || *detail == Detail::Full) {
            writeln!(out)?;
        }
        if let Some(group) = group {
            writeln!(out, "== {}\n", inert(heading.insert(group)))?;
        }
        let help = finding.help().filter(|help| advised.insert(*help));
        needs_a_gap = *detail == Detail::OneLine;
        match detail {
            Detail::Full => writeln!(out, "{}\n", printer.in_full(finding, help))?,
            _ => writeln!(out, "{}", printer.in_brief(finding, help))?,
        }
    }
    let has_table = !report.workloads.is_empty();
    if needs_a_gap && (has_table || report.summary().is_some()) {
        writeln!(out)?;
    }
    if has_table {
        table::write(report.workloads, out)?;
    }
    let mut advised_rules = IndexSet::new();
    for (finding, _) in report.findings.iter().zip(&details).filter(|(_, detail)| **detail == Detail::Omitted)
    {
        if has_table
            && finding.severity == Severity::Info
            && let Some(help) = finding.help()
            && advised_rules.insert(finding.rule)
            && advised.insert(help)
        {
            writeln!(out, "{}: {}", finding.rule.name(), inert(help))?;
        }
    }
    if details.contains(&Detail::Omitted) {
        writeln!(out, "`--verbose` shows each finding in full")?;
    }
    for line in sources::lines(report.sources) {
        writeln!(out, "{}", inert(&line))?;
    }
    report.summary().map_or(Ok(()), |summary| writeln!(out, "{summary}"))
}

/// Decides how much to print of each finding. The result is in the same order as `report.findings`.
fn details(report: Report) -> Vec<Detail> {
    let rows: IndexSet<&Id> = report.workloads.iter().map(|workload| &workload.id).collect();
    let held: IndexSet<&Id> = report.workloads.iter().flat_map(|workload| &workload.consumers).collect();
    let mut counts = IndexMap::<Rule, usize>::new();
    for finding in report.findings {
        *counts.entry(finding.rule).or_default() += 1;
    }
    let is_refused = report.findings.iter().any(Finding::is_error);
    let mut shown_in_full = IndexSet::new();
    let detail = |finding: &Finding| {
        let is_among = |ids: &IndexSet<&Id>| finding.object_id().is_some_and(|id| ids.contains(id));
        let tells_of_a_repair = finding.severity == Severity::Info && finding.rule != Rule::NotCompared;
        match finding.severity {
            _ if report.is_verbose => Detail::Full,
            Severity::Info if tells_of_a_repair && (is_refused || is_among(&rows) || is_among(&held)) => {
                Detail::Omitted
            }
            Severity::Info => Detail::OneLine,
            _ if counts[&finding.rule] <= MAX_FINDINGS_IN_FULL || shown_in_full.insert(finding.rule) => {
                Detail::Full
            }
            _ if is_among(&rows) => Detail::Omitted,
            _ => Detail::OneLine,
        }
    };
    report.findings.iter().map(detail).collect()
}

/// Returns the heading under which `audit` lists a finding, such as "namespace shop, Helm release web".
fn group_of(finding: &Finding) -> Option<String> {
    let place = match &finding.object_id()?.namespace {
        Some(namespace) => format!("namespace {namespace}"),
        None => "no namespace".to_owned(),
    };
    Some(match &finding.release {
        Some(release) => format!("{place}, Helm release {release}"),
        None => place,
    })
}
