//! Splits a stream of YAML or JSON into its documents, without running the YAML parser.

use std::ops::Range;

use serde::de::IgnoredAny;

use super::lenient::has_unusual_line_break;
use super::text::{byte, is_blank_or_end, line_end, next_token, unindented_lines};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Returns the byte range of each document in `text[within]`, without the `---` markers. Documents that are empty or
/// have only comments are left out.
pub fn documents(text: &str, within: Range<usize>) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for_each_document(text, within, &mut |document, _| found.push(document));
    found
}

/// Calls `visit` for each document that [`documents`] would return. `visit` also gets the offsets of the unindented
/// lines since the last `---`, which saves the caller a second pass over the text to find each document's `kind`.
pub fn for_each_document(text: &str, within: Range<usize>, visit: &mut dyn FnMut(Range<usize>, &[usize])) {
    let (mut start, mut lines) = (within.start, Vec::new());
    let mut finish = |part: Range<usize>, lines: &[usize]| {
        for document in content_of(text, part) {
            visit(document, lines);
        }
    };
    for line in unindented_lines(&text[within.clone()]).map(|line| line + within.start) {
        let Some(end) = marker_end(&text[..within.end], line) else {
            lines.push(line);
            continue;
        };
        finish(start..line, &lines);
        lines.clear();
        start = end;
    }
    finish(start..within.end, &lines);
}

/// Returns the offset past the byte-order mark at `at`, or `at` if there is none. A mark can appear in the middle of
/// a stream when files were joined with `cat`.
fn past_byte_order_mark(text: &str, at: usize) -> usize {
    if text[at..].starts_with(BYTE_ORDER_MARK) { at + BYTE_ORDER_MARK.len_utf8() } else { at }
}

/// If the line at offset `line` starts with the document marker `---` or `...`, returns the offset past the marker.
fn marker_end(text: &str, line: usize) -> Option<usize> {
    let start = past_byte_order_mark(text, line);
    let end = start + 3;
    let is_marker = text[start..].starts_with("---") || text[start..].starts_with("...");
    // YAML requires a blank between the marker and a comment, but kubectl also accepts `---#comment`.
    (is_marker && (is_blank_or_end(text, end) || byte(text, end) == Some(b'#'))).then_some(end)
}

/// Returns the documents in the text between two markers: none if there are only comments, several for concatenated
/// JSON objects, and otherwise one. Leading byte-order marks and `%YAML` or `%TAG` directives are skipped.
fn content_of(text: &str, mut range: Range<usize>) -> Vec<Range<usize>> {
    let text = &text[..range.end];
    let first = loop {
        let token = next_token(text, range.start);
        if text[token..].starts_with(BYTE_ORDER_MARK) {
            range.start = past_byte_order_mark(text, token);
        } else if text[token..].starts_with("%YAML") || text[token..].starts_with("%TAG") {
            range.start = line_end(text, token);
        } else {
            break token;
        }
    };
    match byte(text, first) {
        // The text seems to have only comments. But a Unicode line break also ends a comment, and content could
        // follow it, so text with such a break is left for the parser.
        None if !has_unusual_line_break(&text[range.clone()]) => Vec::new(),
        Some(b'{') => json_values(text, first).unwrap_or_else(|| vec![range]),
        _ => vec![range],
    }
}

/// Splits concatenated JSON objects, such as `{"a":1}{"b":2}`, which need no `---` between them. Returns `None` if
/// the text is not JSON.
fn json_values(text: &str, mut start: usize) -> Option<Vec<Range<usize>>> {
    let mut values = Vec::new();
    while start < text.len() {
        let mut reader = serde_json::Deserializer::from_str(&text[start..]).into_iter::<IgnoredAny>();
        if !matches!(reader.next(), Some(Ok(_))) {
            // If the first value is invalid, the text may be YAML such as `{a: 1}`. If a later object is invalid,
            // this is broken JSON. The rest then becomes one document, so that the parser's error points at the right
            // place.
            if values.is_empty() || byte(text, start) != Some(b'{') {
                return None;
            }
            values.push(start..text.len());
            break;
        }
        values.push(start..start + reader.byte_offset());
        start = next_token(text, start + reader.byte_offset());
        if byte(text, start).is_some_and(|next| next != b'{') {
            return None;
        }
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    fn split(text: &str) -> Vec<&str> {
        super::documents(text, 0..text.len()).into_iter().map(|range| text[range].trim()).collect()
    }

    #[test]
    fn markers_split_and_blank_documents_vanish() {
        assert_eq!(
            split("%YAML 1.1\n--- # c\na: 1\n...\n---\n# only\n---#x\nb: 2"),
            ["# c\na: 1", "#x\nb: 2"]
        );
        assert_eq!(split("\u{feff}---\r\na: 1\r\n\u{feff}---\r\n\u{feff}b: 2\r\n"), ["a: 1", "b: 2"]);
    }

    #[test]
    fn dashes_inside_a_document_are_no_marker() {
        assert_eq!(split("a: |\n  ---\n----: b\n").len(), 1);
    }

    #[test]
    fn json_values_need_no_marker() {
        assert_eq!(split("{\"a\":\"}{\"}{\"b\":2}\n"), ["{\"a\":\"}{\"}", "{\"b\":2}"]);
        assert_eq!(split("{a: 1}\n"), ["{a: 1}"]);
    }
}
