//! Restores the line break at the end of a template's last string, which Helm 4 drops under a post-renderer.
//!
//! Without a post-renderer, Helm ends each document with one line break. Helm 4 hands a post-renderer the template
//! as it is. So if a template file ends in a block scalar (`config: |`) and has no final newline, the string loses
//! its last line break, and the ConfigMap changes only because selector-guard was used.
//! <https://github.com/helm/helm/pull/31954>

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::input::{Slot, Stream};
use crate::model::Origin;
use crate::problem::Result;
use crate::yaml::{Path, Source, Step};

/// Records how many line breaks the last string of one document ends with when Helm uses no post-renderer.
#[derive(Clone, Serialize, Deserialize)]
pub struct FinalString {
    /// The object's kind, namespace and name.
    object: [Value; 3],
    /// Where the string is in the object, as a JSON pointer such as `/data/config`.
    path: String,
    line_breaks: usize,
}

/// Finds the documents whose last value is a string that ends in a line break. `plain` is what Helm rendered
/// without selector-guard as its post-renderer.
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

/// Returns `source` with each `wanted` string ending in the recorded number of line breaks. A source that cannot be
/// parsed is returned unchanged.
pub fn with_final_strings_restored(source: Arc<Source>, wanted: &[FinalString]) -> Result<Arc<Source>> {
    if wanted.is_empty() {
        return Ok(source);
    }
    let Ok(stream) = Stream::read_all(source.clone()) else {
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

/// Returns the path of the value that is written last in the document.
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
