//! Writes values as YAML that both YAML 1.1 and YAML 1.2 readers parse back to the same values. For example, the
//! strings `"yes"` and `"1.0"` are quoted.

use std::fmt::Write;

use serde_json::Value;

use super::scalar::is_safe_unquoted;

/// Writes the value as a document in block (indented) style, ending in a newline.
pub fn to_block(value: &Value) -> String {
    if !is_nested(value) {
        return to_flow(value) + "\n";
    }
    lines(value).into_iter().map(|line| line + "\n").collect()
}

/// Writes the value on one line, in flow style, such as `{app: web}`.
pub fn to_flow(value: &Value) -> String {
    inline(value, false)
}

/// Writes the value on one line. With `as_json` every string is quoted, so that a JSON document stays JSON.
pub(super) fn inline(value: &Value, as_json: bool) -> String {
    let list = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::String(text) => string(text, as_json),
        Value::Array(items) => {
            format!("[{}]", list(items.iter().map(|item| inline(item, as_json)).collect()))
        }
        Value::Object(map) => {
            format!(
                "{{{}}}",
                list(map.iter().map(|(key, value)| inline_member(Some(key), value, as_json)).collect())
            )
        }
        other => other.to_string(),
    }
}

/// Writes `key: value` on one line, or only the value if there is no key.
pub(super) fn inline_member(key: Option<&str>, value: &Value, as_json: bool) -> String {
    key.map(|key| string(key, as_json) + ": ").unwrap_or_default() + &inline(value, as_json)
}

fn string(text: &str, always_quoted: bool) -> String {
    if !always_quoted && is_safe_unquoted(text) {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\n' => quoted.push_str("\\n"),
            _ if is_printable(character) => quoted.push(character),
            _ => _ = write!(quoted, "\\u{:04x}", u32::from(character)),
        }
    }
    quoted + "\""
}

pub(super) fn is_printable(character: char) -> bool {
    !character.is_control()
        && !matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Whether the value is a mapping or list that is not empty, and so takes lines of its own in block style.
pub(super) fn is_nested(value: &Value) -> bool {
    value.as_object().is_some_and(|map| !map.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty())
}

/// Returns the lines of a mapping or list in block style, with its own keys or dashes at column 0.
pub(super) fn lines(collection: &Value) -> Vec<String> {
    match collection {
        Value::Object(map) => map.iter().flat_map(|(key, value)| member_lines(Some(key), value)).collect(),
        Value::Array(items) => items.iter().flat_map(|item| member_lines(None, item)).collect(),
        _ => Vec::new(),
    }
}

/// Returns the lines of one mapping entry in block style, or of one list item if `key` is `None`.
pub(super) fn member_lines(key: Option<&str>, value: &Value) -> Vec<String> {
    let indicator = key.map_or_else(|| "-".to_owned(), |key| string(key, false) + ":");
    let (header, body) = match value {
        Value::String(text) if reads_well_as_literal(text) => {
            (indicator + " |", text.lines().map(String::from).collect())
        }
        _ if is_nested(value) => (indicator, lines(value)),
        _ => return vec![format!("{indicator} {}", to_flow(value))],
    };
    let mut body = body.into_iter();
    let header = if header == "-" { format!("- {}", body.next().unwrap_or_default()) } else { header };
    [header].into_iter().chain(body.map(|line: String| format!("  {line}"))).collect()
}

/// Whether a string can be written as a plain `|` block and be read back unchanged. The string must end in one
/// newline, must not start with a space, and must have no blank lines or unprintable characters.
fn reads_well_as_literal(text: &str) -> bool {
    let is_ordinary = |line: &str| !line.trim().is_empty() && line.chars().all(is_printable);
    !text.starts_with(' ') && text.strip_suffix('\n').is_some_and(|body| body.split('\n').all(is_ordinary))
}
