//! Finds the items of a YAML `kind: List` document that are not needed. It looks only at indentation and at the
//! `kind:` lines, which is much faster than parsing the items.

use std::ops::Range;

use memchr::{memchr_iter, memrchr_iter};

use super::cuts::{Cuts, MaySkip};
use super::sniff::sole_value_of;
use super::text::{byte, line_end, lines_indented_by_at_most, next_line, next_token, unindented_lines};

/// Returns the cuts that replace each item that `may_skip` allows with a stub. Returns `None` if the document has no
/// `items:` list that can safely be read line by line. `document` begins at offset `base` of its stream.
pub fn skim(document: &str, base: usize, may_skip: MaySkip) -> Option<Cuts> {
    // The parser treats a lone carriage return as a line break, and this search does not. The search could then miss
    // a key or a whole item.
    if memchr_iter(b'\r', document.as_bytes()).any(|at| byte(document, at + 1) != Some(b'\n')) {
        return None;
    }
    let is_heading = |line: &usize| document[*line..line_end(document, *line)].trim_end() == "items:";
    let first_line = next_line(document, unindented_lines(document).find(is_heading)?);
    let (indent, items) = items_from(document, first_line)?;
    let rest = [&document[..first_line], &document[items.last()?.range.end..]];
    let mut cuts = Cuts::default();
    // The last item is never cut. An edit that adds a field after the list, such as `results`, needs to know where
    // the list really ends.
    for Item { range, outline } in &items[..items.len() - 1] {
        let kind = outline.as_deref().and_then(|outline| sole_value_of(outline, "kind", "items"));
        if let Some(kind) =
            kind.filter(|kind| may_skip(kind, rest) && !may_end_in_quotes(&document[range.clone()]))
        {
            cuts.add(
                base + range.start + indent + "- ".len()..base + range.end,
                kind,
                format!("kind: {kind}\n"),
            );
        }
    }
    Some(cuts)
}

struct Item {
    /// The whole lines that the item occupies.
    range: Range<usize>,
    /// The lines that have the item's top-level keys, without their indentation, so that they can be read like a
    /// document. `None` if the item is laid out in an unusual way.
    outline: Option<String>,
}

/// Splits the block-style list that begins at `first_line` into its items. Also returns the column of the dashes.
fn items_from(document: &str, first_line: usize) -> Option<(usize, Vec<Item>)> {
    let indent = next_token(document, first_line) - first_line;
    let mut items = Vec::<Item>::new();
    for line in lines_indented_by_at_most(&document[first_line..], indent + 2).map(|line| first_line + line) {
        let whole = &document[line..next_line(document, line)];
        let content = whole.trim_start_matches(' ');
        let depth = whole.len() - content.len();
        if content.starts_with(['#', '\r', '\n']) {
            continue;
        }
        if depth > indent {
            let item = items.last_mut()?;
            if depth != indent + 2 {
                item.outline = None;
            } else if let Some(outline) = &mut item.outline {
                outline.push_str(content);
            }
            continue;
        }
        if let Some(previous) = items.last_mut() {
            previous.range.end = line;
        }
        if depth != indent {
            break;
        }
        let Some(first_key) = content.strip_prefix("- ") else { break };
        let is_usual = first_key.starts_with(|first: char| first.is_ascii_alphabetic());
        items.push(Item { range: line..document.len(), outline: is_usual.then(|| first_key.to_owned()) });
    }
    Some((indent, items))
}

/// Whether `text` may end inside a quoted string. A quoted string can continue at any indentation, so the next line
/// that looks like a list item could be part of the string.
///
/// If a string is still open at the end, then the last unescaped quote is the one that opened it. So it is enough to
/// check whether that quote stands where a string can begin.
fn may_end_in_quotes(text: &str) -> bool {
    let could_open =
        |at: usize| text[..at].ends_with(|before: char| before.is_whitespace() || "[{,:?".contains(before));
    let double = memrchr_iter(b'"', text.as_bytes()).find(|at| !text[..*at].ends_with('\\'));
    // Inside single quotes, `''` is an escaped quote. Only a run with an odd number of quotes opens or closes a
    // string.
    let run_length = |at: usize| text[at..].bytes().take_while(|byte| *byte == b'\'').count();
    let single = memrchr_iter(b'\'', text.as_bytes())
        .find(|at| !text[..*at].ends_with('\'') && run_length(*at) % 2 == 1);
    double.into_iter().chain(single).any(could_open)
}
