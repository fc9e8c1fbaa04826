//! Lenient YAML reading, for finding the files and objects that a build refers to.
//!
//! A file that cannot be parsed is treated as having no documents. kustomize or Helm gives a better error message
//! when it builds that file.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::input::Stream;
use crate::model::labels;
use crate::yaml::Source;

pub fn documents_in(file: &Path) -> Vec<Value> {
    let source = fs::read(file).ok().and_then(|bytes| Source::decode("", bytes).ok());
    source.map(|source| documents(&source.text)).unwrap_or_default()
}

pub fn documents(text: &str) -> Vec<Value> {
    let stream = Source::from_text("", text).ok().and_then(|source| Stream::read_all(source).ok());
    stream.iter().flat_map(Stream::roots).map(|root| root.value()).collect()
}

/// Returns the items of a list, and nothing for a value that is not a list.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Returns a string, number or boolean as text, such as `1.2` for a version that was written without quotes. Returns
/// `None` for an empty string and for any other value.
pub fn text_of(value: &Value) -> Option<String> {
    labels::text_of(value).filter(|text| !text.is_empty())
}
