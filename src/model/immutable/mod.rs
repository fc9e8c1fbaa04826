//! Fields other than selectors that the API server refuses to change, and when it makes an exception.

mod applied;
mod difference;
pub mod exceptions;
mod values;

use std::borrow::Cow;

use serde_json::{Map, Value};

pub use applied::Applied;
pub use difference::first_contradiction;
pub use difference::{first_difference, first_replaced, with_pending_values_from};
pub use values::FieldValues;

use super::{Object, defaults};
use crate::yaml::Path;

/// The part of a kind's row that says what cannot change about it.
#[derive(Clone, Debug, Default)]
pub struct Immutability {
    pub fields: Vec<FixedField>,
    /// Further paths that the exceptions depend on, such as a claim's `status.phase`.
    pub context: &'static [&'static str],
    /// What the server fills in, by the last key or keys of its path.
    pub defaults: &'static [(&'static str, &'static str)],
    /// What to do about a refusal.
    pub remedy: &'static str,
}

#[derive(Clone, Debug)]
pub struct FixedField {
    pub path: Cow<'static, str>,
    pub shape: Shape,
    /// The cluster may give it a value by itself, which a render that leaves it out does not take away.
    pub is_assigned: bool,
    /// Only an object from a cluster tells enough to judge it.
    pub needs_cluster: bool,
    /// Asked only when the value differs.
    pub verdict: fn(&Update) -> Verdict,
}

/// How a field's value is kept and compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// After the server's defaults, and quantities by value.
    Plain,
    /// A map of strings, in which even an empty value counts.
    Strings,
    /// A list whose order does not count.
    Set,
    /// A list of which only the first item counts.
    FirstItem,
    /// A pod's spec or template. A lock has only its hash, since it can hold secrets.
    Pod,
    /// The contents of an immutable ConfigMap, as one hash.
    Contents,
    /// The contents of an immutable Secret, as a hash for each key. They never leave memory.
    SecretContents,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allowed,
    Refused,
    /// Refused, unless the cluster still has a value from before the baseline's render.
    LikelyRefused,
    /// It depends on a value that the cluster assigned, and the baseline does not show that.
    Unknown,
}

/// One field of one object, as it runs and as it is rendered.
pub struct Update<'u> {
    pub path: &'u str,
    pub running: &'u FieldValues,
    pub rendered: &'u FieldValues,
    pub before: &'u Value,
    pub after: &'u Value,
}

/// A field that the API server would not, or might not, let change.
pub struct Change<'c> {
    pub field: &'c FixedField,
    pub verdict: Verdict,
    /// Down to the value that differs.
    pub path: Path,
    /// The running and the rendered value, unless they must not be shown.
    pub values: Option<(Value, Value)>,
}

impl Immutability {
    pub fn changes(&self, object: &Object, running: &FieldValues) -> Vec<Change<'_>> {
        let mut changes = Vec::new();
        if !running.is_observed && self.fields.iter().all(|field| field.needs_cluster) {
            return changes;
        }
        let rendered = FieldValues::as_rendered(object, self);
        for field in self.fields.iter().filter(|field| running.is_observed || !field.needs_cluster) {
            let before = running.get(&field.path);
            let mut after = with_pending_values_from(before, rendered.get(&field.path), object);
            if field.shape == Shape::Pod && before.is_string() {
                after = values::digest(&after);
            }
            // The server stores no empty mapping, and then takes one in a render for a change.
            if field.shape == Shape::Strings
                && object.field(&field.path).as_object().is_some_and(Map::is_empty)
            {
                after = Map::new().into();
            }
            // An apply takes away only what an earlier apply has written.
            let is_left_alone = after.is_null() && !running.was_written(field);
            if is_left_alone || field.shape.is_same(before, &after) {
                continue;
            }
            let verdict = (field.verdict)(&Update {
                path: &field.path,
                running,
                rendered: &rendered,
                before,
                after: &after,
            });
            if verdict != Verdict::Allowed {
                changes.push(self.change(field, verdict, before, &after));
            }
        }
        changes
    }

    fn change<'c>(
        &self,
        field: &'c FixedField,
        verdict: Verdict,
        before: &Value,
        after: &Value,
    ) -> Change<'c> {
        let (within, is_shown) = match field.shape {
            Shape::Contents | Shape::SecretContents => (Path::default(), false),
            Shape::Pod => (difference::first_contradiction(after, before).unwrap_or_default(), false),
            Shape::Strings => (first_difference(before, after), true),
            _ => (first_difference(&defaults::canonical(before), &defaults::canonical(after)), true),
        };
        let path = Path([Path::dotted(&field.path).0, within.0.clone()].concat());
        let shown = |value| match within.get(value) {
            Value::Null => self.default_at(&path.to_string()).map_or(Value::Null, Value::from),
            value => value.clone(),
        };
        let values = is_shown.then(|| (shown(before), shown(after)));
        Change { field, verdict, path, values }
    }

    fn default_at(&self, path: &str) -> Option<&'static str> {
        let ends_with =
            |keys: &str| path.strip_suffix(keys).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        self.defaults.iter().find(|(keys, _)| ends_with(keys)).map(|(_, default)| *default)
    }
}

impl Shape {
    fn is_same(self, one: &Value, other: &Value) -> bool {
        match self {
            Self::Plain | Self::Pod => one == other || defaults::canonical(one) == defaults::canonical(other),
            _ => one == other,
        }
    }
}

/// A field that can never change.
pub fn field(path: impl Into<Cow<'static, str>>) -> FixedField {
    FixedField {
        path: path.into(),
        shape: Shape::Plain,
        is_assigned: false,
        needs_cluster: false,
        verdict: |_| Verdict::Refused,
    }
}

impl FixedField {
    pub fn shaped(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    pub fn assigned(self) -> Self {
        Self { is_assigned: true, ..self }
    }

    pub fn in_a_cluster(self) -> Self {
        Self { needs_cluster: true, ..self }
    }

    pub fn judged_by(self, verdict: fn(&Update) -> Verdict) -> Self {
        Self { verdict, ..self }
    }
}
