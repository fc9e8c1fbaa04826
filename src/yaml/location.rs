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
    /// The object that it lies in, if it is known. An excerpt shows nothing of the object's neighbours.
    within: Option<Range<usize>>,
    /// The file that this part of the source came from, and how many lines of the source are before that part.
    original: Option<Arc<(String, usize)>>,
}

impl Location {
    pub(super) fn new(source: Arc<Source>, span: Range<usize>) -> Self {
        let start = source.text.floor_char_boundary(span.start);
        let end = source.text.floor_char_boundary(span.end.max(start));
        Self { source, span: start..end, within: None, original: None }
    }

    pub fn within(self, object: Range<usize>) -> Self {
        Self { within: Some(object.start.min(self.span.start)..object.end.max(self.span.end)), ..self }
    }

    /// Whether the other has the same [`surroundings`](Self::surroundings), as far as can be told at a glance.
    pub fn is_beside(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.source, &other.source) && self.within.is_some() && self.within == other.within
    }

    /// All the text that an excerpt could be taken from: its object, or else the documents around it.
    pub fn surroundings(&self) -> &str {
        let text = &self.source.text;
        let around = || {
            let from = self.excerpt_start();
            let to = from + self.excerpt().0.len();
            let mut documents = super::split::documents(text, 0..text.len());
            documents.retain(|document| document.start <= to && from <= document.end);
            documents.first().map_or(from, |first| first.start.min(from))
                ..documents.last().map_or(to, |last| last.end.max(to))
        };
        &text[self.within.clone().unwrap_or_else(around)]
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

    /// Enough text to show the place, and where in that text it is.
    pub fn excerpt(&self) -> (&str, Range<usize>) {
        let (text, Range { start, end }) = (&self.source.text, self.span.clone());
        let from = self.excerpt_start();
        let limit =
            text.floor_char_boundary(end.min(start + EXCERPT_LINES * EXCERPT_MARGIN) + EXCERPT_MARGIN);
        let mut line_ends = text[start..limit].match_indices('\n').map(|(at, _)| start + at).enumerate();
        let to = line_ends
            .find(|(index, at)| *at >= end || index + 1 == EXCERPT_LINES)
            .map_or(limit, |(_, at)| at);
        // What follows the object on its last line may be another object, or a comment that belongs to this one.
        let is_a_neighbours = |end: &usize| *end < to && text[*end..to].contains(['{', ':', '"']);
        let to = self.within.as_ref().map(|object| object.end).filter(is_a_neighbours).unwrap_or(to);
        let excerpt = text[from..to].trim_end_matches('\r');
        (excerpt, (start - from).min(excerpt.len())..(end - from).min(excerpt.len()))
    }

    /// At the start of the line, unless that is far off or another object's: JSON often comes as one endless line.
    fn excerpt_start(&self) -> usize {
        let (_, line_start) = self.source.line_at(self.span.start);
        let nearby = self.span.start.saturating_sub(EXCERPT_MARGIN);
        let from = self.source.text.ceil_char_boundary(line_start.max(nearby));
        let is_a_neighbours = |start: &usize| {
            *start > from && !self.source.text[from..*start].trim_matches([' ', '-']).is_empty()
        };
        self.within.as_ref().map(|object| object.start).filter(is_a_neighbours).unwrap_or(from)
    }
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
