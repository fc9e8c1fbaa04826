//! Produces the output text of a stream, with some of its values changed or some of its documents removed.

use std::ops::Range;

use serde_json::Value;

use super::stream::Part;
use super::{Slot, Stream};
use crate::problem::{Error, Result};
use crate::yaml::{self, Revision};

impl Stream {
    /// Returns the stream with the value at each slot replaced, and every other byte unchanged.
    ///
    /// The changes must be sorted by document. They are consumed one document at a time, so that the new values of a
    /// large stream need not all be in memory at once.
    pub fn rewrite(&self, changes: impl IntoIterator<Item = (Slot, Value)>) -> Result<Revision> {
        let mut revision = self.unchanged();
        let mut changes = changes.into_iter().peekable();
        while let Some(first) = changes.next() {
            let position = first.0.document;
            let Part::Parsed(document) = &self.documents[position] else { continue };
            let mut in_document = vec![first];
            while let Some(change) = changes.next_if(|(slot, _)| slot.document == position) {
                in_document.push(change);
            }
            let wanted: Vec<_> = in_document.iter().map(|(slot, value)| (slot.path.clone(), value)).collect();
            let edits = yaml::splice(&self.source.text, document, &wanted).map_err(|error| {
                let error =
                    Error::new(error.cause.to_string()).at(self.source.locate(error.offset..error.offset));
                error.with_help("write the selectors and labels of this document as plain YAML, without anchors or `?` keys")
            })?;
            revision.replacements.extend(edits);
        }
        Ok(revision)
    }

    /// Returns the stream without the parsed documents whose entry in `stays` is false. A comment at the top of the
    /// file is kept even if the first document is removed.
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
