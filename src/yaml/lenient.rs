//! Works around YAML spellings that Helm and kubectl accept but that the parser rejects.
//!
//! The parser is given a copy of the text in which each such spelling is *masked*: replaced by valid YAML of the same
//! length. For example, `"a"#comment` becomes `"a"` followed by blanks. Since the length stays the same, every offset
//! is also correct for the original text, which is the text that gets edited.

use super::text::{byte, line_end};

/// A spelling that can be masked.
#[derive(Clone, Copy)]
pub enum Spelling {
    /// A comment with no blank before it, as in `"a"#comment`.
    TouchingComment,
    /// An unquoted dash as an item in brackets, as in `[-f, -]`.
    LoneDash,
    /// An escaped apostrophe in double quotes, as in `"it\'s"`.
    EscapedApostrophe,
    /// Lines of a `[…]` or a `{…}` that are indented with tabs, as pasted JSON is.
    IndentingTabs,
    /// A `|` or a `>` on a line of its own, in the same column as its key. Helm's `toYaml | indent` writes that.
    HeaderUnderItsKey,
    /// An unescaped DEL or C1 control character. JSON allows these in a string, and YAML does not.
    Control(char),
}

/// Masks the spelling at offset `at`, where the parser reported an error. Returns false, and changes nothing, if the
/// text there is not that spelling.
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

/// Replaces the tabs in the indentation with spaces, from the line at `at` up to the first line whose indentation has
/// no tab. Returns whether anything was replaced.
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

/// Joins the `|` or `>` at offset `header` to the line of its key, by replacing the line break between them with
/// blanks. Returns false if no key comes before the header.
fn join_to_its_key(text: &mut String, header: usize) -> bool {
    let before = text[..header].trim_end();
    let (end, line) = (before.len(), before.rsplit('\n').next().unwrap_or_default());
    let follows_a_key = line.ends_with(':') && !line.contains(" #") && text[end..header].contains('\n');
    if follows_a_key {
        text.replace_range(end..header, &" ".repeat(header - end));
    }
    follows_a_key
}

/// Replaces each `\'` with `\0`, from `at` to the end of the double-quoted string, and returns whether there was any.
/// [`unmask`] turns the resulting NUL characters back into apostrophes.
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

/// Returns the true value of a scalar that was masked. `value` is what the parser read from the masked text, and
/// `original` is the scalar as the input spells it.
pub fn unmask(value: &str, original: &str) -> String {
    if original.starts_with('"') && original.contains("\\'") {
        value.replace('\0', "'")
    } else if original == "-" {
        original.into()
    } else {
        value.into()
    }
}

/// The three Unicode characters that end a line in YAML 1.1 but not in YAML 1.2. Each is paired with its mask, which
/// is an ordinary line break padded to the same number of bytes.
const BREAKS: [(&str, &str); 3] = [("\u{85}", " \n"), ("\u{2028}", "  \n"), ("\u{2029}", "  \n")];

pub fn has_unusual_line_break(text: &str) -> bool {
    // In UTF-8 each of the three characters begins with 0xc2 or 0xe2, so one pass finds them all.
    memchr::memchr2_iter(0xc2, 0xe2, text.as_bytes())
        .any(|at| BREAKS.iter().any(|(unusual, _)| text[at..].starts_with(unusual)))
}

/// Whether an unindented line follows a Unicode line break or a lone carriage return. The parser sees such a line,
/// but a search for `\n` misses it, so the shortcuts that avoid the parser cannot be trusted for this text.
pub fn hides_an_unindented_line(text: &str) -> bool {
    // In UTF-8 each of these line breaks begins with one of these three bytes.
    memchr::memchr3_iter(b'\r', 0xc2, 0xe2, text.as_bytes())
        .filter_map(|at| text[at..].strip_prefix(['\r', '\u{85}', '\u{2028}', '\u{2029}']))
        .any(|after| after.starts_with(|first| !matches!(first, ' ' | '\r' | '\n')))
}

/// Returns a copy of the text with its Unicode line breaks masked by `\n`, or `None` if the text has no such breaks.
pub fn with_plain_line_breaks(text: &str) -> Option<String> {
    has_unusual_line_break(text)
        .then(|| BREAKS.iter().fold(text.to_owned(), |text, (unusual, plain)| text.replace(unusual, plain)))
}
