//! Fields other than selectors that the API server refuses to change, judged without asking it.
//!
//! A change is refused only where that is sure. Where a default, a conversion or an admission webhook could
//! explain a difference, it is a warning.

mod compare;
mod exceptions;
mod running;
mod table;
mod unparsed;
mod values;
mod workload;

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use crate::model::difference::{
    first_contradiction, first_difference, first_replaced, with_pending_values_from,
};
use crate::model::digest::{Outline, is_free_form};
use crate::model::{Kind, Object, defaults};
use crate::yaml::Path;

pub use compare::compare;
pub use running::{RunningObject, RunningObjects};
pub use table::row_of;
pub use unparsed::Unparsed;
pub use values::FieldValues;
pub use workload::{WorkloadChange, workload_changes};

/// What cannot change about a kind.
#[derive(Clone)]
pub struct Row {
    pub kind: Arc<Kind>,
    pub fields: Vec<Field>,
    /// Further paths that the exceptions depend on, such as a claim's `status.phase`.
    pub context: &'static [&'static str],
    /// The API's documented defaults, by the last key or keys of their path.
    defaults: &'static [(&'static str, &'static str)],
    /// What to do about a refusal.
    pub remedy: &'static str,
}

#[derive(Clone)]
pub struct Field {
    pub path: Cow<'static, str>,
    pub shape: Shape,
    /// The cluster may give it a value by itself, which a render that leaves it out does not take away.
    is_assigned: bool,
    /// Only an object from a cluster tells enough to judge it.
    needs_cluster: bool,
    /// Asked only when the value differs.
    answer: fn(&Update) -> ServerAnswer,
}

/// How a field's value is kept and compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// After the documented defaults, and quantities by value.
    Plain,
    /// The same for a field of a custom kind. A lock has only a hash of it, if it is a mapping.
    FreeForm,
    /// A map of strings, in which even an empty value counts. A lock has only its hash.
    Strings,
    /// A list whose order does not count.
    Set,
    /// A list of which only the first item counts.
    FirstItem,
    /// A pod's spec or template. A lock has only its hash.
    Pod,
    /// The contents of an immutable ConfigMap, as one hash.
    Contents,
    /// The contents of an immutable Secret, as a hash for each key. They never leave memory.
    SecretContents,
}

/// What the API server is expected to say to a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ServerAnswer {
    Accepts,
    Refuses,
    MayRefuse,
    /// It depends on a value that the cluster assigned, and the baseline does not show that.
    Unknown,
}

/// One field of one object, as it runs and as it is rendered.
struct Update<'u> {
    path: &'u str,
    running: &'u FieldValues,
    rendered: &'u FieldValues,
    before: &'u Value,
    after: &'u Value,
}

/// A field that the API server would not, or might not, let change.
struct Change {
    answer: ServerAnswer,
    /// Down to the value that differs.
    path: Path,
    /// The running and the rendered value, unless they may be secret.
    values: Option<(Value, Value)>,
}

impl Row {
    /// Whether a render or a lock is enough to judge any of its fields.
    pub fn works_without_cluster(&self) -> bool {
        self.fields.iter().any(|field| !field.needs_cluster)
    }

    fn changes(&self, object: &Object, running: &FieldValues) -> Vec<Change> {
        let rendered = FieldValues::as_rendered(object, self);
        let change = |field: &Field| {
            let before = running.get(&field.path);
            let after = &values::hashed_like(
                before,
                with_pending_values_from(before, rendered.comparable_with(before, field), object),
                field.shape.outline(),
            );
            // The server stores no empty mapping, and then takes one in a render for a change.
            let is_empty =
                field.shape == Shape::Strings && object.field(&field.path) == serde_json::json!({});
            if field.shape.is_same(before, after) && !is_empty {
                return None;
            }
            let update = Update { path: &field.path, running, rendered: &rendered, before, after };
            let answer = match (field.answer)(&update) {
                ServerAnswer::Refuses if is_empty => ServerAnswer::MayRefuse,
                ServerAnswer::Refuses if running.is_observed => {
                    self.against_a_cluster(field, object, &update)
                }
                answer => answer,
            };
            (answer != ServerAnswer::Accepts).then(|| self.change(field, answer, before, after))
        };
        self.fields
            .iter()
            .filter(|field| running.is_observed || !field.needs_cluster)
            .filter_map(change)
            .collect()
    }

    /// A stored object has what the server and its webhooks added, and lacks what they dropped. So only a
    /// value that both sides have is sure to be a change.
    fn against_a_cluster(&self, field: &Field, object: &Object, update: &Update) -> ServerAnswer {
        let Update { before, after, .. } = update;
        let written = object.field(&field.path);
        let is_sure = match field.shape {
            // An apply takes away only what the last one wrote.
            _ if written.is_null()
                && field.is_assigned
                && !update.running.applied_paths.iter().any(|path| *path == field.path) =>
            {
                return ServerAnswer::Accepts;
            }
            _ if written.is_null() && field.shape != Shape::SecretContents => false,
            Shape::Plain | Shape::FreeForm | Shape::Pod if after.is_object() && before.is_object() => {
                if first_contradiction(&values::without_zeroes(after), before).is_none() {
                    return ServerAnswer::Accepts;
                }
                field.shape != Shape::Pod && first_replaced(after, before).is_some()
            }
            Shape::Strings | Shape::Contents => values::is_stored_as_written(&field.path, &written),
            _ => !before.is_null() || self.default_at(&field.path).is_some(),
        };
        if is_sure { ServerAnswer::Refuses } else { ServerAnswer::MayRefuse }
    }

    fn change(&self, field: &Field, answer: ServerAnswer, before: &Value, after: &Value) -> Change {
        let within = match field.shape {
            Shape::Contents | Shape::SecretContents => Path::default(),
            // A Job's labels alone would be repaired, so they are not the reason if anything else differs.
            Shape::Pod => first_contradiction(&serde_json::json!({"spec": after["spec"]}), before)
                .or_else(|| first_contradiction(after, before))
                .unwrap_or_default(),
            Shape::Strings => first_difference(before, after),
            _ => first_difference(&defaults::canonical(before), &defaults::canonical(after)),
        };
        let path = Path([Path::dotted(&field.path).0, within.0.clone()].concat());
        let shown = |value| match within.get(value) {
            Value::Null => self.default_at(&path.to_string()).map_or(Value::Null, Value::from),
            value => value.clone(),
        };
        let values = (shown(before), shown(after));
        let may_be_secret = match field.shape {
            Shape::FreeForm => before.is_object() || after.is_object(),
            Shape::Plain | Shape::Set | Shape::FirstItem => {
                path.to_string().split('.').any(is_free_form) || values.0.is_object() || values.1.is_object()
            }
            _ => true,
        };
        Change { answer, path, values: (!may_be_secret).then_some(values) }
    }

    fn default_at(&self, path: &str) -> Option<&'static str> {
        let ends_with =
            |keys: &str| path.strip_suffix(keys).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        self.defaults.iter().find(|(keys, _)| ends_with(keys)).map(|(_, default)| *default)
    }
}

impl Shape {
    fn outline(self) -> Outline {
        if self == Self::Pod { Outline::Pod } else { Outline::Keys }
    }

    fn is_same(self, one: &Value, other: &Value) -> bool {
        let is_by_value = matches!(self, Self::Plain | Self::FreeForm | Self::Pod);
        one == other || (is_by_value && defaults::canonical(one) == defaults::canonical(other))
    }
}

/// A field that can never change.
fn field(path: impl Into<Cow<'static, str>>) -> Field {
    Field {
        path: path.into(),
        shape: Shape::Plain,
        is_assigned: false,
        needs_cluster: false,
        answer: |_| ServerAnswer::Refuses,
    }
}

impl Field {
    fn shaped(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    fn assigned(self) -> Self {
        Self { is_assigned: true, ..self }
    }

    fn only_in_a_dump(self) -> Self {
        Self { needs_cluster: true, ..self }
    }

    fn except(self, answer: fn(&Update) -> ServerAnswer) -> Self {
        Self { answer, ..self }
    }
}
