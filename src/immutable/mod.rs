//! Predicts, without asking the API server, whether it will refuse a change to an immutable field other than a
//! workload's selector, such as a Service's `clusterIP` or a RoleBinding's `roleRef`.
//!
//! A change is an error only where the refusal is sure. Where a default, a conversion between API versions or an
//! admission webhook could explain the difference, it is a warning.
//!
//! `table` lists the fields of each kind, and `exceptions` the changes that are allowed all the same. This file
//! compares one object's fields, and `compare` does so for a whole render.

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

/// One row of the table: a kind, and those of its fields that cannot change.
#[derive(Clone)]
pub struct Row {
    pub kind: Arc<Kind>,
    pub fields: Vec<ImmutableField>,
    /// Other fields that the exceptions need to read, such as a PersistentVolumeClaim's `status.phase`.
    pub context: &'static [&'static str],
    /// The API's documented defaults. Each pair is the end of a field path and its value, such as
    /// `("volumeMode", "Filesystem")`.
    defaults: &'static [(&'static str, &'static str)],
    /// The help line of the finding, which tells the user what to do about a refused change.
    pub remedy: &'static str,
}

/// One immutable field of a kind.
#[derive(Clone)]
pub struct ImmutableField {
    pub path: Cow<'static, str>,
    pub shape: Shape,
    /// True if the cluster may fill the field in by itself, as it does `clusterIP`. A render that leaves such a field
    /// out does not remove the value.
    is_assigned: bool,
    /// True if the field can be compared only with an object from a cluster or a dump, not with a render or a lock.
    needs_cluster: bool,
    /// Predicts what the API server says to a change of this field. It is not called if the value stays the same.
    answer: fn(&FieldUpdate) -> ServerAnswer,
}

/// How a field's value is kept and compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// An ordinary value. A default counts as not set, and quantities are compared by value: `1Gi` is `1024Mi`.
    Plain,
    /// A field of a custom kind, compared like `Plain`. If it is a mapping, a lock has only a hash of its keys.
    FreeForm,
    /// A map of strings, such as a StorageClass's `parameters`, in which even an empty value counts. A lock has only
    /// a hash of its keys.
    Strings,
    /// A list whose order does not count, such as a ResourceQuota's `scopes`.
    Set,
    /// A list of which only the first item is immutable, such as a Service's `ipFamilies`.
    FirstItem,
    /// A Pod's spec or a Job's pod template. A lock has only a hash, which leaves out values that could be secret.
    Pod,
    /// The contents of an immutable ConfigMap, as one hash.
    Contents,
    /// The contents of an immutable Secret, as a hash for each key. These hashes are never written to a lock.
    SecretContents,
}

/// What the API server is expected to say to a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ServerAnswer {
    Accepts,
    Refuses,
    /// The values differ, but a default, an earlier release or an admission webhook could explain that.
    MayRefuse,
    /// The answer depends on a value that the baseline does not show, such as the `clusterIP` that was assigned.
    Unknown,
}

/// One field of one object: `before` is its running value and `after` its rendered value. `running` and `rendered`
/// have the object's other fields, for the exceptions that depend on them.
struct FieldUpdate<'u> {
    path: &'u str,
    running: &'u FieldValues,
    rendered: &'u FieldValues,
    before: &'u Value,
    after: &'u Value,
}

/// A field that the API server would not, or might not, let change.
struct FieldChange {
    answer: ServerAnswer,
    /// The path down to the value that differs, such as `roleRef.name`.
    path: Path,
    /// The running and the rendered value, for the finding to quote. `None` if they may be secret.
    values: Option<(Value, Value)>,
}

impl Row {
    /// Whether any field of this kind can be compared when the baseline is only a render or a lock.
    pub fn works_without_cluster(&self) -> bool {
        self.fields.iter().any(|field| !field.needs_cluster)
    }

    /// Returns the changes from `running` to the rendered `object` that the API server is not known to accept.
    fn changes(&self, object: &Object, running: &FieldValues) -> Vec<FieldChange> {
        let rendered = FieldValues::as_rendered(object, self);
        let change = |field: &ImmutableField| {
            let before = running.get(&field.path);
            let after = &values::hashed_like(
                before,
                with_pending_values_from(before, rendered.comparable_with(before, field), object),
                field.shape.outline(),
            );
            // The API server does not store an empty map such as `parameters: {}`. It may then take the same empty
            // map in the next apply for a change.
            let is_empty =
                field.shape == Shape::Strings && object.field(&field.path) == serde_json::json!({});
            if field.shape.is_same(before, after) && !is_empty {
                return None;
            }
            let update = FieldUpdate { path: &field.path, running, rendered: &rendered, before, after };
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

    /// Takes a second look at a predicted refusal when the running object came from a cluster or a dump.
    ///
    /// A stored object has the fields that the API server and its webhooks added, and lacks those that they dropped.
    /// So a change is sure only if both sides have a value, and the two values differ.
    fn against_a_cluster(
        &self,
        field: &ImmutableField,
        object: &Object,
        update: &FieldUpdate,
    ) -> ServerAnswer {
        let FieldUpdate { before, after, .. } = update;
        let written = object.field(&field.path);
        let is_sure = match field.shape {
            // The render leaves out a field that the cluster filled in. An apply removes only the fields that the
            // previous apply wrote, so the value stays.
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

    /// Describes a change for its finding: the exact path that differs, and the two values if they are safe to quote.
    /// A whole mapping, a pod spec, the data of a Secret or ConfigMap, and a driver's options are never quoted.
    fn change(
        &self,
        field: &ImmutableField,
        answer: ServerAnswer,
        before: &Value,
        after: &Value,
    ) -> FieldChange {
        let within = match field.shape {
            Shape::Contents | Shape::SecretContents => Path::default(),
            // Look for the difference in the pod's `spec` before its labels. If a Job changes both its image and its
            // pod labels, the finding should name the image, because the guard can repair the labels but not the image.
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
        FieldChange { answer, path, values: (!may_be_secret).then_some(values) }
    }

    /// Returns the documented default of the field at `path`, if the table has one.
    fn default_at(&self, path: &str) -> Option<&'static str> {
        let ends_with =
            |keys: &str| path.strip_suffix(keys).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        self.defaults.iter().find(|(keys, _)| ends_with(keys)).map(|(_, default)| *default)
    }
}

impl Shape {
    /// Says which parts of a value of this shape go into the hash that a lock keeps.
    fn outline(self) -> Outline {
        if self == Self::Pod { Outline::Pod } else { Outline::Keys }
    }

    fn is_same(self, one: &Value, other: &Value) -> bool {
        let is_by_value = matches!(self, Self::Plain | Self::FreeForm | Self::Pod);
        one == other || (is_by_value && defaults::canonical(one) == defaults::canonical(other))
    }
}

/// Starts the description of a field that can never change. The methods below refine it.
fn field(path: impl Into<Cow<'static, str>>) -> ImmutableField {
    ImmutableField {
        path: path.into(),
        shape: Shape::Plain,
        is_assigned: false,
        needs_cluster: false,
        answer: |_| ServerAnswer::Refuses,
    }
}

impl ImmutableField {
    fn shaped(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    /// Marks a field that the cluster may fill in by itself.
    fn assigned(self) -> Self {
        Self { is_assigned: true, ..self }
    }

    /// Marks a field that is compared only if the running object came from a cluster or a dump.
    fn only_in_a_dump(self) -> Self {
        Self { needs_cluster: true, ..self }
    }

    /// Lets `answer` decide which changes are allowed, instead of refusing them all.
    fn except(self, answer: fn(&FieldUpdate) -> ServerAnswer) -> Self {
        Self { answer, ..self }
    }
}
