//! A place in an input. Its line and its excerpt are worked out only when it is printed.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::source::Source;

const EXCERPT_LINES: usize = 8;
const EXCERPT_MARGIN: usize = 120;

#[derive(Clone)]
pub struct Location {
    source: Arc<Source>,
    span: Range<usize>,
    /// The file that this part of the source came from, and how many lines of the source are before that part.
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

    /// The same place, in a file whose text begins at this offset of the source.
    pub fn in_file(self, name: &str, start: usize) -> Self {
        let lines_before = self.source.line_at(start.min(self.span.start)).0 - 1;
        Self { original: Some(Arc::new((name.to_owned(), lines_before))), ..self }
    }

    /// `None` if it lies in another source.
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

    /// Far into a very long line this counts bytes, so that many findings in one line stay cheap.
    pub fn column(&self) -> usize {
        let (_, line_start) = self.source.line_at(self.span.start);
        let from = self
            .source
            .text
            .ceil_char_boundary(line_start.max(self.span.start.saturating_sub(EXCERPT_MARGIN)));
        from - line_start + self.source.text[from..self.span.start].chars().count() + 1
    }

    /// The field's own text, indented as it is. It has nothing else of its lines, and no comment, since
    /// either could hold a secret. `None` if there is no text.
    pub fn excerpt(&self) -> Option<String> {
        let (text, Range { start, end }) = (&self.source.text, self.span.clone());
        let field = &text[start..text.floor_char_boundary(end.min(start + EXCERPT_LINES * EXCERPT_MARGIN))];
        let indent = Some(self.column() - 1).filter(|indent| *indent < EXCERPT_MARGIN).unwrap_or(0);
        let lines: Vec<_> = field.lines().take(EXCERPT_LINES).map(without_comment).collect();
        (!field.trim().is_empty()).then(|| " ".repeat(indent) + lines.join("\n").trim_end())
    }
}

/// No label or selector has a `#` in it.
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
