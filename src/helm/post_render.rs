//! Works around two ways in which Helm treats a render differently when a post-renderer is used: it separates YAML
//! aliases from their anchors, and it rejects an empty render.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use crate::input::HELM_4_MARK;
use crate::problem::Result;
use crate::yaml::{self, Budget, Document, Revision, Source};

fn has(text: &str, part: &str) -> bool {
    memchr::memmem::find(text.as_bytes(), part.as_bytes()).is_some()
}

/// Replaces each YAML alias (`*labels`) whose anchor (`&labels`) is in another document by the anchor's value.
///
/// Helm 4 splits a `kind: List` into one document for each item. An anchor is valid only within its document, so an
/// item that refers to another item's anchor can no longer be parsed (<https://github.com/helm/helm/issues/32203>).
pub fn with_stranded_aliases_resolved(source: Arc<Source>) -> Result<Arc<Source>> {
    let text = &source.text;
    let has_alias = |text: &str| has(text, ": *") || has(text, "- *");
    if !has(&text[..text.floor_char_boundary(1 << 20)], HELM_4_MARK) || !has_alias(text) {
        return Ok(source);
    }
    let mut documents = yaml::documents(text, 0..text.len());
    documents.retain(|range| has_alias(&text[range.clone()]) || has(&text[range.clone()], " &"));
    let mut budget = Budget::default();
    let mut parse =
        |text: &str, range: Range<usize>| Document::parse(text, range, &mut budget, &|_| true).ok();
    let is_stranded: Vec<_> = documents
        .iter()
        .map(|range| has_alias(&text[range.clone()]) && parse(text, range.clone()).is_none())
        .collect();
    if !is_stranded.contains(&true) {
        return Ok(source);
    }
    // Join the documents into one YAML list again, so that every alias can see its anchor.
    let as_item = |range: &Range<usize>| {
        text[range.clone()].lines().fold("-\n".to_owned(), |item, line| item + "  " + line + "\n")
    };
    let list: String = documents.iter().map(as_item).collect();
    let Some(Value::Array(items)) = parse(&list, 0..list.len()).map(|list| list.root.value()) else {
        return Ok(source);
    };
    let stranded = documents.into_iter().zip(items).zip(is_stranded).filter(|(_, is_stranded)| *is_stranded);
    let replacements =
        stranded.map(|((range, value), _)| (range, format!("\n{}", yaml::to_block(&value)))).collect();
    Ok(Source::from_text(&source.name, Revision { source: source.clone(), replacements }.text())?)
}

/// Replaces an empty render by `---`. Helm can install a chart that renders nothing, but it treats empty output
/// from a post-renderer as a failure.
pub fn never_empty(source: Arc<Source>) -> Result<Arc<Source>> {
    if source.text.trim().is_empty() { Ok(Source::from_text(&source.name, "---\n")?) } else { Ok(source) }
}
