//! Parses further objects of a stream on demand. `Stream::read` skips the kinds that neither have nor select pods,
//! but some checks need a few of those, such as ServiceMonitors.

use std::ops::Range;
use std::sync::Arc;

use super::objects::{Collector, Contents, RowOf};
use super::stream::Part;
use super::{Slot, Stream, diagnosis};
use crate::model::{Kind, Kinds, Object};
use crate::problem::Result;
use crate::yaml::{Budget, Document, Path};

/// Describes which of the skipped objects to parse.
#[derive(Clone, Copy)]
pub struct Wanted<'w> {
    pub row_of: RowOf<'w>,
    /// Whether objects of a kind are needed. Documents and list items of other kinds stay unparsed.
    pub is_of_interest: &'w dyn Fn(&str) -> bool,
    /// A cheap test of a document's raw text. The document is parsed only if this returns true.
    pub may_matter: &'w dyn Fn(&str) -> bool,
    /// A key whose nested block is not needed, such as a CRD's schema. The block is blanked out before parsing.
    pub without: Option<&'w str>,
}

impl Stream {
    /// Returns the wanted objects, and parses any document that was skipped at first and may hold some. Each `Err` in
    /// the result stands for one document that could not be read.
    pub fn objects_left_unparsed(&self, wanted: &Wanted) -> Vec<Result<Object>> {
        let Wanted { row_of, is_of_interest, may_matter, without } = *wanted;
        let mut budget = Budget::default();
        let mut parse = |range: Range<usize>| {
            let source =
                without.map_or_else(|| self.source.clone(), |key| self.source.abridged(range.clone(), key));
            let range = if without.is_some() { 0..source.text.len() } else { range };
            match Document::parse(&source.text, range.clone(), &mut budget, is_of_interest) {
                Ok(document) => Ok((source, document.root)),
                Err(error) => Err(diagnosis::diagnose(&source, range, &error)),
            }
        };
        let mut found = Vec::new();
        for (index, part) in self.documents.iter().enumerate() {
            let read = match part {
                Part::Parsed(document) if !document.has_unread(is_of_interest) => {
                    Ok((self.source.clone(), document.root.clone()))
                }
                Part::Unread(_, kind) if !is_of_interest(kind) => continue,
                Part::Parsed(Document { range, .. }) | Part::Unread(range, _) => {
                    if !may_matter(&self.source.text[range.clone()]) {
                        continue;
                    }
                    parse(range.clone())
                }
            };
            let collected = read.and_then(|(source, root)| {
                let contents = Contents { total: index, ..Contents::default() };
                let mut collector = Collector { source: &source, row_of, contents };
                collector.collect(&root, Slot { document: index, path: Path::default() }, None)?;
                Ok(collector.contents.objects)
            });
            match collected {
                Ok(objects) => found.extend(objects.into_iter().map(Ok)),
                Err(error) => found.push(Err(error)),
            }
        }
        found
    }

    /// Returns the objects whose kind is not in `kinds` and passes `is_of_interest`. A document that has not been
    /// parsed yet is parsed only if its text passes `may_matter`.
    pub fn objects_in_no_table(
        &self,
        kinds: &Kinds,
        may_matter: &dyn Fn(&str) -> bool,
        is_of_interest: &dyn Fn(&str) -> bool,
    ) -> Vec<Result<Object>> {
        let row_of = |group: Option<&str>, kind: &str| {
            (is_of_interest(kind) && kinds.find(group, kind).is_none())
                .then(|| Arc::new(Kind::new(group.unwrap_or_default(), kind)))
        };
        self.objects_left_unparsed(&Wanted { row_of: &row_of, is_of_interest, may_matter, without: None })
    }

    /// Returns objects that affect workloads without having or selecting pods: Prometheus instances, and the Flux and
    /// Argo CD objects that install a chart.
    pub fn related_objects(&self, kinds: &Kinds) -> impl Iterator<Item = Object> {
        const KINDS: [&str; 5] =
            ["Prometheus", "PrometheusAgent", "HelmRelease", "OCIRepository", "Application"];
        self.objects_in_no_table(kinds, &|_| true, &|kind| KINDS.contains(&kind)).into_iter().flatten()
    }

    /// Returns the ServiceMonitors, and objects of similar kinds that select Services. A document that cannot be
    /// parsed is skipped, since applying it will report the error.
    pub fn service_monitors(&self, kinds: &Kinds) -> impl Iterator<Item = Object> {
        let row_of = |group: Option<&str>, kind: &str| {
            let mut rows = kinds.service_monitors.iter();
            rows.find(|row| row.kind == kind && group.is_none_or(|group| row.group == group)).cloned()
        };
        let is_of_interest = |kind: &str| row_of(None, kind).is_some();
        let wanted =
            Wanted { row_of: &row_of, is_of_interest: &is_of_interest, may_matter: &|_| true, without: None };
        self.objects_left_unparsed(&wanted).into_iter().flatten()
    }
}
