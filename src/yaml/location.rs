//! A position in an input file, for findings and errors. The line number and the excerpt are computed only when they
//! are printed.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::source::Source;

const EXCERPT_LINES: usize = 8;
/// The number of bytes that is taken for the longest ordinary line. It bounds the work on very long lines.
const MAX_LINE_BYTES: usize = 120;

#[derive(Clone)]
pub struct Location {
    source: Arc<Source>,
    span: Range<usize>,
    /// Set by [`Location::in_file`] when this part of the source came from another file. It holds that file's name,
    /// and the number of source lines that come before the part.
    original: Option<Arc<(String, usize)>>,
}

impl Location {
    pub(super) fn new(source: Arc<Source>, span: Range<usize>) -> Self {
        let start = source.text.floor_char_boundary(span.start);
        let end = source.text.floor_char_boundary(span.end.max(start));
        Self { source, span: start..end, original: None }
    }

    pub fn file(&self) -> &str {
        self.original.as_ref().map_or(&self.source.name, |original| &original.0)
    }

    /// Returns the same position, reported as a position in the file `name`, whose text begins at offset `start` of
    /// the source. This lets a finding about Helm's output name the chart template that produced the object.
    pub fn in_file(self, name: &str, start: usize) -> Self {
        let lines_before = self.source.line_at(start.min(self.span.start)).0 - 1;
        Self { original: Some(Arc::new((name.to_owned(), lines_before))), ..self }
    }

    /// Returns the byte offset of this position in `source`, or `None` if the position is in a different source.
    pub fn offset_in(&self, source: &Arc<Source>) -> Option<usize> {
        Arc::ptr_eq(&self.source, source).then_some(self.span.start)
    }

    fn line_of(&self, offset: usize) -> usize {
        self.source.line_at(offset).0 - self.original.as_ref().map_or(0, |original| original.1)
    }

    pub fn line(&self) -> usize {
        self.line_of(self.span.start)
    }

    pub fn end_line(&self) -> usize {
        self.line_of(self.span.end)
    }

    /// Returns the column, counted from 1. Only the last [`MAX_LINE_BYTES`] bytes are counted as characters, and
    /// anything before them as bytes. This keeps many findings on one very long line, as in minified JSON, cheap.
    pub fn column(&self) -> usize {
        let (_, line_start) = self.source.line_at(self.span.start);
        let from = self
            .source
            .text
            .ceil_char_boundary(line_start.max(self.span.start.saturating_sub(MAX_LINE_BYTES)));
        from - line_start + self.source.text[from..self.span.start].chars().count() + 1
    }

    /// Returns the first lines of the field at this position, with their original indentation, or `None` if the field
    /// has no text. Comments and other fields on the same lines are left out, because they could hold a secret.
    pub fn excerpt(&self) -> Option<String> {
        let (text, Range { start, end }) = (&self.source.text, self.span.clone());
        let field = &text[start..text.floor_char_boundary(end.min(start + EXCERPT_LINES * MAX_LINE_BYTES))];
        let indent = Some(self.column() - 1).filter(|indent| *indent < MAX_LINE_BYTES).unwrap_or(0);
        let lines: Vec<_> = field.lines().take(EXCERPT_LINES).map(without_comment).collect();
        (!field.trim().is_empty()).then(|| " ".repeat(indent) + lines.join("\n").trim_end())
    }
}

/// Cuts a line off at its first `#`. Excerpts show labels and selectors, which cannot contain a `#`, so there is no
/// need to check whether the `#` is inside quotes.
fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or_default().trim_end()
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file(), self.line())
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
