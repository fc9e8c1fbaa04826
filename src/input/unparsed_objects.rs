//! Parses, when they turn out to be needed, the objects that reading a stream left unparsed.

use std::ops::Range;
use std::sync::Arc;

use super::objects::{Collector, Contents, RowOf};
use super::stream::Part;
use super::{Slot, Stream, diagnosis};
use crate::model::{Kind, Kinds, Object};
use crate::problem::Result;
use crate::yaml::{Budget, Document, Path};

/// Which of the unparsed objects to parse now.
#[derive(Clone, Copy)]
pub struct Wanted<'w> {
    pub row_of: RowOf<'w>,
    /// Asked of a kind, before anything is parsed.
    pub is_of_interest: &'w dyn Fn(&str) -> bool,
    /// Asked of a document's text, before it is parsed.
    pub may_matter: &'w dyn Fn(&str) -> bool,
    /// A key whose contents are not needed.
    pub without: Option<&'w str>,
}

impl Stream {
    /// Reads objects that were passed over at first. An error is a document that cannot be read.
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

    /// Those of kinds that have nothing to do with pods, as far as is known, in documents whose text `may_matter`.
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

    /// Those that bear on workloads without having or selecting pods: a Prometheus, and whatever installs a chart.
    pub fn related_objects(&self, kinds: &Kinds) -> impl Iterator<Item = Object> {
        const KINDS: [&str; 5] =
            ["Prometheus", "PrometheusAgent", "HelmRelease", "OCIRepository", "Application"];
        self.objects_in_no_table(kinds, &|_| true, &|kind| KINDS.contains(&kind)).into_iter().flatten()
    }

    /// ServiceMonitors and their like. One that cannot be parsed is left for the API server to refuse.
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
