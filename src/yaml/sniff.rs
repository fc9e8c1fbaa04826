//! Reads one top-level value of a document, such as its `kind`, without parsing the document. This lets the caller
//! skip the documents that it does not need.

use super::lenient::hides_an_unindented_line;
use super::text::{next_line, next_token, unindented_lines};

/// Returns the value of the top-level `key`, if that value is a single word. Returns `None` whenever only the parser
/// could be sure of the value, and also if the document has the top-level key `unless`.
///
/// Only unindented lines are read. The lines of a block scalar are always indented, so they cannot be mistaken for
/// the key. A multi-line quoted string can have an unindented line that looks like `kind: Pod`. But then the real key
/// either appears as a second `kind:` line or is spelled in an unusual way, and both cases give `None`. So the answer
/// can be wrong only for a document that does not have the key at all.
pub fn sole_value_of<'a>(document: &'a str, key: &str, unless: &str) -> Option<&'a str> {
    sole_value_among(document, 0, &Vec::from_iter(unindented_lines(document)), key, unless)
}

/// Does the same as [`sole_value_of`] for the document `text[start..]`, when the caller already has `lines`, the
/// offsets of the unindented lines.
pub fn sole_value_among<'a>(
    text: &'a str,
    start: usize,
    lines: &[usize],
    key: &str,
    unless: &str,
) -> Option<&'a str> {
    let first = next_token(text, start);
    let is_unindented = first == start || text[..first].ends_with('\n');
    if !is_unindented || text[first..].starts_with(['-', '{']) || hides_an_unindented_line(&text[start..]) {
        return None;
    }
    let mut found = None;
    for start in std::iter::once(first).chain(lines.iter().copied().filter(|line| *line > first)) {
        let line = text[start..next_line(text, start)].trim_end_matches(['\r', '\n']);
        if line.is_empty() || line.starts_with('#') || line == "-" || line.starts_with("- ") {
            continue;
        }
        let (name, value) = line.split_once(':')?;
        if !is_word(name) || name == unless {
            return None;
        }
        if name == key && found.replace(word_in(value)?).is_some() {
            return None;
        }
    }
    found
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Returns the single word that follows a key's colon, without quotes or a comment. ` 'Role' # c` gives `Role`.
fn word_in(value: &str) -> Option<&str> {
    let value = value.strip_prefix(' ')?;
    let value = value.split_once(" #").map_or(value, |(before, _)| before).trim_matches(' ');
    let unquoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
    Some(unquoted.unwrap_or(value)).filter(|word| is_word(word))
}

#[cfg(test)]
mod tests {
    fn kind(document: &str) -> Option<&str> {
        super::sole_value_of(document, "kind", "items")
    }

    #[test]
    fn a_plain_key_is_read() {
        assert_eq!(kind("\n# c\nrules:\n- a\nkind: 'Role' # c\r\ndata: |\n  kind: Pod\n"), Some("Role"));
    }

    #[test]
    fn any_doubt_goes_to_the_parser() {
        for document in [
            "kind: A\nkind: B\n",
            "a: \"x\nkind: A\n \"\n\"kind\": B\n",
            "a: 'x\nkind: A\n '\nkind : B\n",
            "kind: A\n<<: {kind: B}\n",
            "  a: \"x\nkind: A\n  \"\n  kind: B\n",
            "{a: \"x\nkind: A\n \", kind: B}\n",
            "kind: A\n? kind\n: B\n",
            "kind: *a\n",
            "kind: A\r---\rkind: B\r",
            "kind: A\na:\n  b: c\rkind: B\n",
            "kind: A\na: b\u{85}kind: B\n",
            "kind: A\n# c\u{2028}kind: B\n",
            "kind:\n  A\n",
            "kind: A\nitems: []\n",
        ] {
            assert_eq!(kind(document), None, "{document}");
        }
    }
}
