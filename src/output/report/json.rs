//! Writes the report as JSON. The findings are under `results`, in the format of the KRM functions specification.

use std::io;
use std::io::Write;

use serde::Serialize;

use super::Report;
use crate::finding::Finding;
use crate::output::Changes;
use crate::output::sources::CheckedSource;
use crate::problem::WorkloadSummary;

#[derive(Serialize)]
struct Document<'a> {
    results: &'a [Finding],
    workloads: &'a [WorkloadSummary],
    #[serde(skip_serializing_if = "Option::is_none")]
    audited: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compared: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<&'a Changes>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    sources: &'a [CheckedSource],
}

pub fn write(report: Report, out: &mut dyn io::Write) -> io::Result<()> {
    let Report { findings, workloads, audited, compared, cluster, changes, sources, .. } = report;
    let document = Document { results: findings, workloads, audited, compared, cluster, changes, sources };
    let mut out = io::BufWriter::with_capacity(1 << 16, out);
    serde_json::to_writer_pretty(&mut out, &document)?;
    writeln!(out)?;
    out.flush()
}
