//! Reads a node into a Rust type, with errors that point at their line.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::error::{Error, Result};
use crate::source::Location;
use crate::yaml::{Path, Step};

pub fn read<T: DeserializeOwned>(value: &Value, locate: impl Fn(&Path) -> Option<Location>) -> Result<T> {
    serde_path_to_error::deserialize(without_nulls(value)).map_err(|error| {
        let steps = error.path().iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(Step::Index(*index)),
            Segment::Map { key } => Some(Step::Key(key.clone())),
            Segment::Enum { .. } | Segment::Unknown => None,
        });
        let path = Path(steps.collect());
        reword(&error.into_inner().to_string(), &path).at(locate(&path))
    })
}

/// `spec:` with nothing under it means the same as no `spec`.
fn without_nulls(value: &Value) -> serde_yaml::Value {
    match value {
        Value::Object(map) => {
            let entries = map.iter().filter(|(_, value)| !value.is_null());
            serde_yaml::Value::Mapping(
                entries.map(|(key, value)| (key.as_str().into(), without_nulls(value))).collect(),
            )
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        scalar => serde_yaml::Value::deserialize(scalar).unwrap_or_default(),
    }
}

/// serde lists the names that it knows only in its message: "unknown field `a`, expected one of `b`, `c`".
fn reword(complaint: &str, path: &Path) -> Error {
    let Some((unknown, expected)) =
        complaint.rsplit_once(", expected").filter(|_| complaint.starts_with("unknown "))
    else {
        let error =
            Error::new(if path.0.is_empty() { complaint.to_owned() } else { format!("{path}: {complaint}") });
        return if complaint.ends_with("expected a string") { error.help("put it in quotes") } else { error };
    };
    let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    let given = unknown.split('`').nth(1).unwrap_or_default();
    let unknown = unknown.replacen("variant", "name", 1);
    match nearest(given, known.iter().copied()) {
        Some(nearest) => Error::new(format!("{unknown}; did you mean `{nearest}`?"))
            .help(format!("known here: {}", known.join(", "))),
        None => Error::new(unknown),
    }
}

pub fn nearest<'a>(given: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    known.min_by_key(|name| strsim::osa_distance(&given.to_lowercase(), &name.to_lowercase()))
}
