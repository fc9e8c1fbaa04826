//! Blanks out large blocks of a document that are not needed, such as a CRD's schema, so that the rest is quick to
//! parse.

use super::text::next_line;

/// Returns `text` with everything that is nested under a `key:` line replaced by empty lines. The empty lines keep
/// the line numbers of the remaining text correct.
pub fn without_blocks_under(key: &str, text: &str) -> String {
    let mut kept = String::new();
    let mut heading_indent = None;
    let mut start = 0;
    while start < text.len() {
        let line = &text[start..next_line(text, start)];
        start += line.len();
        // Only the first `heading + 1` bytes are read. These blocks are deeply indented, and it is enough to know
        // that a line is indented further than the `key:` line.
        let is_below = |heading: usize| {
            line.bytes().take(heading + 1).all(|byte| byte.is_ascii_whitespace())
                || line.trim_start().starts_with('#')
        };
        if heading_indent.is_some_and(is_below) {
            kept.push('\n');
            continue;
        }
        let content = line.trim_start_matches(' ');
        let is_heading = content.trim_end().strip_suffix(':') == Some(key);
        heading_indent = is_heading.then_some(line.len() - content.len());
        kept += line;
    }
    kept
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_is_under_the_key_goes_and_lines_keep_their_numbers() {
        let text = "spec:\n  schema:\r\n    a: |\n\n      b\n# c\n    d: e\n  scope: Cluster\n";
        assert_eq!(
            super::without_blocks_under("schema", text),
            "spec:\n  schema:\r\n\n\n\n\n\n  scope: Cluster\n"
        );
    }
}
