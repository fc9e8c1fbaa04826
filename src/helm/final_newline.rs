//! Keeps the line break at the end of a template's last string, which Helm 4 drops under a post-renderer.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::input::{Slot, Stream};
use crate::model::Origin;
use crate::problem::Result;
use crate::yaml::{Path, Source, Step};

/// A string that ends a document of Helm's own render, with the line breaks at its end.
#[derive(Clone, Serialize, Deserialize)]
pub struct FinalString {
    object: [Value; 3],
    /// As a JSON pointer.
    path: String,
    line_breaks: usize,
}

/// Without a post-renderer, Helm ends each document with one line break. Helm 4 hands a post-renderer the
/// template as it is, so a block scalar at the end of a file with no final newline loses its own.
/// <https://github.com/helm/helm/pull/31954>
pub fn final_strings(plain: &Stream) -> Vec<FinalString> {
    let found = |root: Origin| {
        let value = root.value();
        let path = last_path(&value);
        let text = path.get(&value).as_str()?;
        let line_breaks = text.len() - text.trim_end_matches('\n').len();
        (line_breaks > 0).then(|| FinalString { object: identity(&value), path: path.pointer(), line_breaks })
    };
    plain.roots().filter_map(found).collect()
}

pub fn with_final_strings_restored(source: Arc<Source>, wanted: &[FinalString]) -> Result<Arc<Source>> {
    let Some(stream) = (!wanted.is_empty()).then(|| Stream::read_all(source.clone()).ok()).flatten() else {
        return Ok(source);
    };
    let wanted: IndexMap<_, _> = wanted.iter().map(|string| (&string.object, string)).collect();
    let restored = |(document, root): (usize, Origin)| {
        let value = root.value();
        let FinalString { path, line_breaks, .. } = wanted.get(&identity(&value))?;
        let text = value.pointer(path)?.as_str()?;
        let restored = text.trim_end_matches('\n').to_owned() + &"\n".repeat(*line_breaks);
        let step = |path: Path, part: &str| {
            let key = part.replace("~1", "/").replace("~0", "~");
            Some(path.with(if path.get(&value).is_array() {
                Step::Index(key.parse().ok()?)
            } else {
                Step::Key(key.into())
            }))
        };
        let path = path.split('/').skip(1).try_fold(Path::default(), step)?;
        (restored != text).then(|| (Slot { document, path }, restored.into()))
    };
    let changes: Vec<_> = stream.roots().enumerate().filter_map(restored).collect();
    Ok(Source::from_text(&source.name, stream.rewrite(changes)?.text())?)
}

fn identity(object: &Value) -> [Value; 3] {
    [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]].map(Value::clone)
}

fn last_path(mut value: &Value) -> Path {
    let mut path = Path::default();
    loop {
        let last = match value {
            Value::Object(fields) => {
                fields.iter().next_back().map(|(key, inner)| (Step::Key(key.into()), inner))
            }
            Value::Array(items) => items.last().map(|inner| (Step::Index(items.len() - 1), inner)),
            _ => None,
        };
        let Some((step, inner)) = last else { return path };
        path.0.push(step);
        value = inner;
    }
}
