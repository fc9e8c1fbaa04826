//! The table of workloads at the end of the text.

use std::io;

use crate::output::columns::aligned;
use crate::problem::{WorkloadSummary, counted, listed};

const HEADINGS: [&str; 4] = ["WORKLOAD", "RULES", "PODS RESTART", "CONSUMERS HELD"];

pub fn write(workloads: &[WorkloadSummary], out: &mut dyn io::Write) -> io::Result<()> {
    for line in aligned(HEADINGS, workloads.iter().map(cells)) {
        writeln!(out, "{line}")?;
    }
    let count = |restarts| workloads.iter().filter(|workload| workload.restarts == restarts).count();
    let unknown = match count(None) {
        0 => String::new(),
        unknown => format!(", and {unknown} may"),
    };
    writeln!(
        out,
        "\n{}; with the repair, {} will restart for new pod labels or placement terms{unknown}",
        counted(workloads.len(), "workload"),
        count(Some(true))
    )
}

fn cells(workload: &WorkloadSummary) -> [String; 4] {
    let restarts = workload.restarts.map_or("unknown", |restarts| if restarts { "yes" } else { "no" });
    let consumers = match &workload.consumers[..] {
        [] => "-".to_owned(),
        held => listed(held.iter().map(|id| format!("{} {}", id.kind, id.name))),
    };
    let rules: Vec<_> = workload.rules.iter().map(|rule| rule.name()).collect();
    [workload.id.to_string(), rules.join(", "), restarts.to_owned(), consumers]
}
