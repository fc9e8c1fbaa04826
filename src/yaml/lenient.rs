//! Spellings that Helm and kubectl accept and the parser does not.
//!
//! The parser is shown a copy in which they are masked by text of the same length, so every offset
//! still holds for the original, which is the one that gets edited.

use super::text::{byte, line_end};

#[derive(Clone, Copy)]
pub enum Spelling {
    /// `"a"#comment`
    TouchingComment,
    /// `[-f, -]`
    LoneDash,
    /// `"it\'s"`
    EscapedApostrophe,
    /// Lines of a `[…]` or a `{…}` that are indented with tabs, as pasted JSON is.
    IndentingTabs,
    /// A `|` or a `>` on a line of its own, in the column of its key. `toYaml | indent` writes that.
    HeaderUnderItsKey,
    /// JSON may hold DEL and the C1 controls as they are.
    Control(char),
}

/// Masks the spelling that the parser stopped at. False if that is not what is there.
pub fn mask(text: &mut String, at: usize, spelling: Spelling) -> bool {
    let (end, masked) = match (spelling, byte(text, at)) {
        (Spelling::TouchingComment, Some(b'#')) => (line_end(text, at), " ".repeat(line_end(text, at) - at)),
        (Spelling::LoneDash, Some(b'-')) => (at + 1, "_".to_owned()),
        (Spelling::Control(control), _) if text[at..].starts_with(control) => {
            (at + control.len_utf8(), "_".repeat(control.len_utf8()))
        }
        (Spelling::EscapedApostrophe, Some(b'"')) => return mask_apostrophes(text, at + 1),
        (Spelling::IndentingTabs, _) => return mask_tabs(text, at),
        (Spelling::HeaderUnderItsKey, Some(b'|' | b'>')) => return join_to_its_key(text, at),
        _ => return false,
    };
    text.replace_range(at..end, &masked);
    true
}

/// In the line at `at`, and in those that follow while they are indented in the same way.
fn mask_tabs(text: &mut String, at: usize) -> bool {
    let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    let masked = |line: &str| {
        let content = line.trim_start_matches([' ', '\t']);
        let indent = &line[..line.len() - content.len()];
        indent.contains('\t').then(|| " ".repeat(indent.len()) + content)
    };
    let lines: String = text[start..].split_inclusive('\n').map_while(masked).collect();
    text.replace_range(start..start + lines.len(), &lines);
    !lines.is_empty()
}

fn join_to_its_key(text: &mut String, header: usize) -> bool {
    let before = text[..header].trim_end();
    let (end, line) = (before.len(), before.rsplit('\n').next().unwrap_or_default());
    let follows_a_key = line.ends_with(':') && !line.contains(" #") && text[end..header].contains('\n');
    if follows_a_key {
        text.replace_range(end..header, &" ".repeat(header - end));
    }
    follows_a_key
}

fn mask_apostrophes(text: &mut String, mut at: usize) -> bool {
    let mut found = false;
    while let Some(next) = byte(text, at).filter(|next| *next != b'"') {
        if next == b'\\' && byte(text, at + 1) == Some(b'\'') {
            text.replace_range(at + 1..at + 2, "0");
            found = true;
        }
        at += if next == b'\\' { 2 } else { 1 };
    }
    found
}

/// A scalar's value from the masked text, put right again.
pub fn unmask(value: &str, original: &str) -> String {
    if original.starts_with('"') && original.contains("\\'") {
        value.replace('\0', "'")
    } else if original == "-" {
        original.into()
    } else {
        value.into()
    }
}

/// YAML 1.1 ends a line at three more characters.
const BREAKS: [(&str, &str); 3] = [("\u{85}", " \n"), ("\u{2028}", "  \n"), ("\u{2029}", "  \n")];

pub fn has_unusual_line_break(text: &str) -> bool {
    // One pass finds all three, since each begins with one of two bytes in UTF-8.
    memchr::memchr2_iter(0xc2, 0xe2, text.as_bytes())
        .any(|at| BREAKS.iter().any(|(unusual, _)| text[at..].starts_with(unusual)))
}

/// Whether a line that is not indented follows one of those breaks, or a carriage return alone.
/// A search for `\n` misses such a line, and the parser does not.
pub fn hides_a_margin_line(text: &str) -> bool {
    // A break's first byte in UTF-8 is one of these three.
    memchr::memchr3_iter(b'\r', 0xc2, 0xe2, text.as_bytes())
        .filter_map(|at| text[at..].strip_prefix(['\r', '\u{85}', '\u{2028}', '\u{2029}']))
        .any(|after| after.starts_with(|first| !matches!(first, ' ' | '\r' | '\n')))
}

/// `None` if the text has no other kind.
pub fn with_plain_line_breaks(text: &str) -> Option<String> {
    has_unusual_line_break(text)
        .then(|| BREAKS.iter().fold(text.to_owned(), |text, (unusual, plain)| text.replace(unusual, plain)))
}
