//! Reads YAML only to find things in it. A file that cannot be parsed has no documents here, because the
//! program that builds the file gives the better error message.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::input::Stream;
use crate::yaml::Source;

pub fn documents_in(file: &Path) -> Vec<Value> {
    let source = fs::read(file).ok().and_then(|bytes| Source::decode("", bytes).ok());
    source.map(|source| documents(&source.text)).unwrap_or_default()
}

pub fn documents(text: &str) -> Vec<Value> {
    let stream = Source::from_text("", text).ok().and_then(|source| Stream::read_all(source).ok());
    stream.iter().flat_map(Stream::roots).map(|root| root.value()).collect()
}

/// The items of a list. Anything else has none.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A scalar as text, such as `1.2` for a version that was written without quotes. `None` if it is missing or empty.
pub fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
