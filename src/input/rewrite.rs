//! A stream's text again, with some of its objects changed or left out.

use std::ops::Range;

use serde_json::Value;

use super::stream::Part;
use super::{Slot, Stream};
use crate::problem::{Error, Result};
use crate::yaml::{self, Revision};

impl Stream {
    /// The text, with these values spliced in. They must come in the order of their documents, each of
    /// which is done before the next is looked at.
    pub fn rewrite(&self, changes: impl IntoIterator<Item = (Slot, Value)>) -> Result<Revision> {
        let mut revision = self.unchanged();
        let mut changes = changes.into_iter().peekable();
        while let Some(first) = changes.next() {
            let position = first.0.document;
            let Part::Parsed(document) = &self.documents[position] else { continue };
            let mut in_document = vec![first];
            in_document.extend(std::iter::from_fn(|| changes.next_if(|(slot, _)| slot.document == position)));
            let wanted: Vec<_> = in_document.iter().map(|(slot, value)| (slot.path.clone(), value)).collect();
            let edits = yaml::splice(&self.source.text, document, &wanted).map_err(|error| {
                let error =
                    Error::new(error.cause.to_string()).at(self.source.locate(error.offset..error.offset));
                error.with_help("write its selectors and labels out plainly, without anchors or `?` keys")
            })?;
            revision.replacements.extend(edits);
        }
        Ok(revision)
    }

    /// The text with only those documents that are marked to stay. A comment before the first one stays too.
    pub fn with_only_documents(&self, stays: &[bool]) -> Revision {
        let text = &self.source.text;
        let mut revision = self.unchanged();
        for (document, _) in self.parsed().zip(stays).filter(|(_, stays)| !**stays) {
            let Range { start, end } = document.range;
            let start =
                if text[..start].ends_with("---") { start - "---".len() } else { document.root.span().start };
            revision.replacements.push((start..end, String::new()));
        }
        revision
    }

    pub fn unchanged(&self) -> Revision {
        Revision { source: self.source.clone(), replacements: Vec::new() }
    }
}
