//! The table at the end of the text report. It has one row for each workload, which says whether its pods will
//! restart.

use std::io;

use super::inert;
use crate::output::columns::aligned;
use crate::problem::{WorkloadSummary, counted, listed};

const HEADINGS: [&str; 4] = ["WORKLOAD", "RULES", "PODS RESTART", "KEPT ON OLD SELECTOR"];
/// With up to this many workloads, the running and rendered selectors are printed on lines of their own. With more,
/// each workload gets a single line, however long that line becomes.
const MAX_WORKLOADS_IN_FULL: usize = 8;

pub fn write(workloads: &[WorkloadSummary], out: &mut dyn io::Write) -> io::Result<()> {
    let lines = aligned(HEADINGS, workloads.iter().map(cells));
    let width = lines.iter().map(|line| line.chars().count()).max().unwrap_or(0);
    writeln!(out, "{}", lines[0])?;
    for (line, workload) in lines[1..].iter().zip(workloads) {
        match workload
            .selectors
            .as_ref()
            .map(|selectors| selectors.each_ref().map(|selector| inert(selector)))
        {
            None => writeln!(out, "{line}")?,
            Some([running, rendered]) if workloads.len() > MAX_WORKLOADS_IN_FULL => {
                writeln!(out, "{line:width$}  running: {running}  rendered: {rendered}")?
            }
            Some([running, rendered]) => {
                writeln!(out, "{line}\n  running selector:  {running}\n  rendered selector: {rendered}")?
            }
        }
    }
    let count = |restarts| workloads.iter().filter(|workload| workload.restarts == restarts).count();
    let unknown = match count(None) {
        0 => String::new(),
        unknown => format!(", and {unknown} may"),
    };
    writeln!(
        out,
        "\n{}; with the repair, {} will restart for new pod labels or affinity terms{unknown}",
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
