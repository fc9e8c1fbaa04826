//! Writes values so that every YAML reader gets them back unchanged.

use std::fmt::Write;

use serde_json::Value;

use super::scalar::is_safe_unquoted;

/// A document in block style, ending in a newline.
pub fn to_block(value: &Value) -> String {
    if !is_nested(value) {
        return to_flow(value) + "\n";
    }
    lines(value).into_iter().map(|line| line + "\n").collect()
}

/// On one line.
pub fn to_flow(value: &Value) -> String {
    inline(value, false)
}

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

/// A collection with something in it.
pub(super) fn is_nested(value: &Value) -> bool {
    value.as_object().is_some_and(|map| !map.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty())
}

/// The members of a collection in block style, not indented.
pub(super) fn lines(collection: &Value) -> Vec<String> {
    match collection {
        Value::Object(map) => map.iter().flat_map(|(key, value)| member_lines(Some(key), value)).collect(),
        Value::Array(items) => items.iter().flat_map(|item| member_lines(None, item)).collect(),
        _ => Vec::new(),
    }
}

/// An entry, or without a key an item, in block style.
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

fn reads_well_as_literal(text: &str) -> bool {
    let is_ordinary = |line: &str| !line.trim().is_empty() && line.chars().all(is_printable);
    !text.starts_with(' ') && text.strip_suffix('\n').is_some_and(|body| body.split('\n').all(is_ordinary))
}
