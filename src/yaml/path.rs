//! The path to a value inside a document, such as `spec.ingress[0].from`.

use std::fmt;

use serde_json::{Map, Value};
use smol_str::SmolStr;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Key(SmolStr),
    Index(usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(pub Vec<Step>);

impl Path {
    /// Builds a path from keys that are joined by dots, such as `spec.selector`.
    pub fn dotted(keys: &str) -> Self {
        Self::default().join(keys)
    }

    pub fn join(&self, keys: &str) -> Self {
        let added = keys.split('.').filter(|key| !key.is_empty()).map(|key| Step::Key(key.into()));
        Self(self.0.iter().cloned().chain(added).collect())
    }

    pub fn with(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    /// Returns the path of the innermost list item that this path goes through, if any. For
    /// `spec.ingress[0].from[1].podSelector` that is `spec.ingress[0].from[1]`.
    pub fn list_item(&self) -> Option<Self> {
        let depth = self.0.iter().rposition(|step| matches!(step, Step::Index(_)))?;
        Some(Self(self.0[..=depth].to_vec()))
    }

    /// Returns the value at this path in `root`, or null if there is no such value.
    pub fn get<'a>(&self, root: &'a Value) -> &'a Value {
        self.0.iter().fold(root, |value, step| match step {
            Step::Key(key) => &value[key.as_str()],
            Step::Index(index) => &value[index],
        })
    }

    /// Sets the value at this path in `root`, and creates any missing mappings on the way. Setting a key to null
    /// removes the key. Setting the index just past the end of a list appends an item.
    pub fn set(&self, root: &mut Value, value: Value) {
        let mut here = root;
        for (depth, step) in self.0.iter().enumerate() {
            if here.is_null() && matches!(step, Step::Key(_)) {
                *here = Map::new().into();
            }
            here = match (step, here) {
                (Step::Key(key), Value::Object(map)) => {
                    if value.is_null() && depth + 1 == self.0.len() {
                        map.shift_remove(key.as_str());
                        return;
                    }
                    map.entry(key.as_str()).or_insert(Value::Null)
                }
                (Step::Index(index), Value::Array(items)) if *index <= items.len() => {
                    items.resize(items.len().max(index + 1), Value::Null);
                    &mut items[*index]
                }
                _ => return,
            };
        }
        *here = value;
    }

    /// Returns the path with `[]` in place of each index, such as `spec.ingress[].from`. The table of kinds writes
    /// its paths in this form.
    pub fn pattern(&self) -> String {
        let part = |step: &Step| match step {
            Step::Key(key) => format!(".{key}"),
            Step::Index(_) => "[]".to_owned(),
        };
        self.0.iter().map(part).collect::<String>().trim_start_matches('.').to_owned()
    }

    /// Returns the path as an RFC 6901 JSON pointer, such as `/spec/ingress/0/from`.
    pub fn pointer(&self) -> String {
        let part = |step: &Step| match step {
            Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Step::Index(index) => format!("/{index}"),
        };
        self.0.iter().map(part).collect()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(depth, step)| match step {
            Step::Key(key) if depth == 0 => out.write_str(key),
            Step::Key(key) => write!(out, ".{key}"),
            Step::Index(index) => write!(out, "[{index}]"),
        })
    }
}
