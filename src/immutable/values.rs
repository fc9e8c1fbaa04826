//! Extracts the values of an object's immutable fields, in a normal form that can be compared. It also decides which
//! of those values a lock may spell out, and which it has only as a hash.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use super::{ImmutableField, Row, Shape};
use crate::model::digest::{self, Outline, is_free_form};
use crate::model::{Applied, Object, defaults, labels, short_hash};
use crate::yaml::{Node, Path};

/// Values by field path, such as `spec.clusterIP`. A field that is not set, or is set to its default, is left out.
type ByPath = BTreeMap<String, Value>;

/// The key under which an immutable Secret's values record whether the Secret uses `stringData`.
pub const STRING_DATA: &str = "stringData";

/// Appended to the path of a ConfigMap's contents, as in `data keys`, to store the hash of the keys alone. That hash
/// is all that a lock has of the contents.
const KEYS: &str = " keys";

/// The values of one object's immutable fields, and of the other fields that the exceptions read.
#[derive(Clone, Default)]
pub struct FieldValues {
    values: ByPath,
    /// The object's `apiVersion`. Empty if the values came from a lock.
    pub(super) api_version: String,
    /// True if the values were read from a cluster or a dump, and not from a render or a lock.
    pub(super) is_observed: bool,
    pub(super) is_server_side_applied: bool,
    /// The fields that a cluster may fill in, such as `spec.clusterIP`, but that the last apply seems to have
    /// written.
    pub(super) applied_paths: Vec<String>,
}

impl FieldValues {
    /// Reads the values of an object in the render.
    pub(super) fn as_rendered(object: &Object, row: &Row) -> Self {
        let values = read(&object.origin.node, row, true);
        Self { values, api_version: object.api_version.clone(), ..Self::default() }
    }

    /// Reads the values of an object in a baseline. For an object from a cluster, it also records how the object was
    /// last applied.
    pub(super) fn as_running(object: &Object, row: &Row) -> Self {
        let is_observed = object.is_from_a_cluster();
        let managers = object.field("metadata.managedFields");
        let assigned: Vec<_> =
            row.fields.iter().filter(|field| field.is_assigned && object.has(&field.path)).collect();
        let applied = if is_observed && !assigned.is_empty() { Applied::of(object) } else { None };
        let was_applied = |path: &String| {
            applied.as_ref().is_some_and(|applied| !Path::dotted(path).get(&applied.body).is_null())
        };
        Self {
            applied_paths: assigned.iter().map(|field| field.path.to_string()).filter(was_applied).collect(),
            values: read(&object.origin.node, row, is_observed),
            api_version: object.api_version.clone(),
            is_observed,
            is_server_side_applied: Applied::author_among(&managers)
                .is_some_and(|author| author["operation"] == "Apply"),
        }
    }

    pub fn from_lock(values: ByPath) -> Self {
        Self { values, ..Self::default() }
    }

    /// Returns the values to write into a lock: those that a render of this object would have, with a hash in place
    /// of anything that may be secret. A Secret's data is left out altogether.
    pub fn for_lock(object: &Object, row: &Row) -> ByPath {
        let running = Self::as_running(object, row);
        // For an object from a cluster, use what was last applied. Otherwise a value that the cluster filled in, such
        // as `clusterIP`, would look in the lock as if the manifest had it.
        let applied = if running.is_observed { Applied::of(object) } else { None };
        let written = applied.map(|applied| read(&Node::from(&applied.body), row, false));
        let mut locked = ByPath::new();
        for field in row.fields.iter().filter(|field| !field.needs_cluster) {
            let value =
                written.as_ref().unwrap_or(&running.values).get(&*field.path).cloned().unwrap_or_default();
            let value = match field.shape {
                Shape::SecretContents => continue,
                _ if running.is_observed && written.is_none() && field.is_assigned => continue,
                // A cluster adds so much to a Pod's spec that no render would have the same hash.
                Shape::Pod if running.is_observed => continue,
                Shape::Contents => running.get(&format!("{}{KEYS}", field.path)).clone(),
                Shape::Pod | Shape::Strings | Shape::FreeForm if value.is_object() => {
                    digest::of_outline(&value, field.shape.outline()).into()
                }
                _ => with_free_form_maps_hashed(value),
            };
            locked.insert(field.path.to_string(), value);
        }
        for path in row.context.iter().filter(|path| path.starts_with("spec.")) {
            locked.insert((*path).to_owned(), running.get(path).clone());
        }
        locked.retain(|_, value| !value.is_null());
        locked
    }

    pub(super) fn get(&self, path: &str) -> &Value {
        self.values.get(path).unwrap_or(&Value::Null)
    }

    /// Returns this object's value of `field`, in the form that can be compared with the `running` value. If a lock
    /// has only the hash of a ConfigMap's keys, this returns the hash of the keys too.
    pub(super) fn comparable_with(&self, running: &Value, field: &ImmutableField) -> &Value {
        if field.shape == Shape::Contents && running.as_str().is_some_and(digest::is_of_outline) {
            return self.get(&format!("{}{KEYS}", field.path));
        }
        self.get(&field.path)
    }

    /// Whether a value in a freshly made lock agrees with the value in the committed lock.
    ///
    /// Where the fresh lock has the hash of a map's outline (see [`digest`]), the committed lock may have the map
    /// itself, which is then hashed the same way. Or it may have a hash of the whole map. The two kinds of hash
    /// cannot be compared, so they count as equal.
    pub fn is_same_in_a_lock(fresh: &Value, stored: &Value) -> bool {
        match (fresh, stored) {
            (Value::String(hash), Value::String(other)) if digest::is_of_outline(hash) => {
                hash == other || !digest::is_of_outline(other)
            }
            (Value::Object(one), Value::Object(other)) => {
                one.keys().chain(other.keys()).all(|key| Self::is_same_in_a_lock(&fresh[key], &stored[key]))
            }
            _ => *fresh == hashed_like(fresh, stored.clone(), Outline::Keys),
        }
    }
}

/// Replaces each map of driver settings, such as `volumeAttributes`, with a hash of its keys, since the values may be
/// credentials.
fn with_free_form_maps_hashed(value: Value) -> Value {
    let entry = |(key, value): (String, Value)| {
        let value = if is_free_form(&key) && value.is_object() {
            digest::of_outline(&value, Outline::Keys).into()
        } else {
            with_free_form_maps_hashed(value)
        };
        (key, value)
    };
    match value {
        Value::Object(map) => map.into_iter().map(entry).collect(),
        Value::Array(items) => items.into_iter().map(with_free_form_maps_hashed).collect(),
        scalar => scalar,
    }
}

/// Returns `value` with a map replaced by its hash wherever `locked` has a hash, so that the two can be compared.
pub(super) fn hashed_like(locked: &Value, value: Value, outline: Outline) -> Value {
    match value {
        Value::Object(_) if locked.is_string() => {
            digest::like(locked.as_str().unwrap_or_default(), &value, outline).map_or(value, Value::from)
        }
        Value::Object(map) => map
            .into_iter()
            .map(|(key, value)| (key.clone(), hashed_like(&locked[key], value, outline)))
            .collect(),
        Value::Array(items) => items
            .into_iter()
            .enumerate()
            .map(|(index, item)| hashed_like(&locked[index], item, outline))
            .collect(),
        scalar => scalar,
    }
}

/// Returns `value` without the fields that are `false` or `0`, which the API server usually omits when it stores an
/// object.
pub(super) fn without_zeroes(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            let set = map.iter().filter(|(_, value)| **value != false && **value != 0);
            set.map(|(key, value)| (key.clone(), without_zeroes(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_zeroes).collect(),
        scalar => scalar.clone(),
    }
}

/// Whether the API server stores this map of strings exactly as it is written. It may not if a value is null, which
/// clients treat in different ways, or if base64 in `binaryData` has line breaks, which the server removes.
pub(super) fn is_stored_as_written(path: &str, map: &Value) -> bool {
    let is_wrapped =
        |value: &Value| path == "binaryData" && value.as_str().is_some_and(|text| text.contains('\n'));
    map.as_object().into_iter().flat_map(Map::values).all(|value| !value.is_null() && !is_wrapped(value))
}

/// Reads the row's fields from an object, each in the normal form of its [`Shape`]. The fields that can be compared
/// only with a cluster are read only if `with_cluster_fields` is set.
fn read(body: &Node, row: &Row, with_cluster_fields: bool) -> ByPath {
    let mut values = ByPath::new();
    let mut keep = |path: &str, value: Value| {
        if !is_unset(&value) {
            values.insert(path.to_owned(), value);
        }
    };
    let at = |path: &str| body.at(path).map(Node::value).unwrap_or_default();
    let plain = |path: &str| without_defaults(path, defaults::pruned(&at(path)), row);
    for field in row.fields.iter().filter(|field| with_cluster_fields || !field.needs_cluster) {
        let path = &*field.path;
        let value = match field.shape {
            Shape::Plain | Shape::FreeForm => plain(path),
            Shape::Strings => strings(&at(path)).into(),
            Shape::Set => {
                let items = at(path).as_array().cloned().unwrap_or_default();
                let mut texts: Vec<_> = items.iter().filter_map(labels::text_of).collect();
                texts.sort_unstable();
                texts.dedup();
                texts.into()
            }
            Shape::FirstItem => at(path)[0].clone(),
            Shape::Pod => comparable_pod(plain(path)),
            Shape::Contents | Shape::SecretContents if at("immutable") != true => continue,
            Shape::Contents => {
                let contents = strings(&at(path)).into();
                keep(&format!("{path}{KEYS}"), digest::of_outline(&contents, Outline::Keys).into());
                short_hash(&contents, 32).into()
            }
            Shape::SecretContents => {
                keep(STRING_DATA, (!is_unset(&at(STRING_DATA))).into());
                secret_contents(&at(path), &at(STRING_DATA))
            }
        };
        // An empty string counts as not set, except in `storageClassName`. There `""` asks for no StorageClass,
        // whereas leaving the field out asks for the default class.
        if value != "" || path.ends_with("storageClassName") {
            keep(path, value);
        }
    }
    for path in row.context {
        keep(path, plain(path));
    }
    values
}

fn is_unset(value: &Value) -> bool {
    value.is_null()
        || value.as_object().is_some_and(Map::is_empty)
        || value.as_array().is_some_and(Vec::is_empty)
}

/// Returns `value`, which is at `path`, without the fields that have their documented default.
fn without_defaults(path: &str, value: Value, row: &Row) -> Value {
    let is_default = |default: &str| match &value {
        Value::Array(items) => *items == [default],
        scalar => labels::text_of(scalar).is_some_and(|text| text == default),
    };
    if row.default_at(path).is_some_and(is_default) {
        return Value::Null;
    }
    match value {
        Value::Object(mut map) => {
            for (key, value) in &mut map {
                *value = without_defaults(&format!("{path}.{key}"), value.take(), row);
            }
            map.retain(|_, value| !value.is_null());
            map.into()
        }
        Value::Array(items) => {
            items.into_iter().map(|item| without_defaults(&format!("{path}[]"), item, row)).collect()
        }
        scalar => scalar,
    }
}

/// Returns the map with its keys sorted, and with each value as the string that the API server stores.
fn strings(map: &Value) -> Map<String, Value> {
    let labels = labels::read(map).unwrap_or_default();
    labels.into_iter().map(|(key, text)| (key, text.into())).collect()
}

/// Returns a hash for each key of a Secret as it will be stored. The API server encodes `stringData` as base64 and
/// writes it over `data`, so this does the same first.
fn secret_contents(data: &Value, string_data: &Value) -> Value {
    let mut encoded = labels::read(data).unwrap_or_default();
    for (key, text) in labels::read(string_data).unwrap_or_default() {
        encoded.insert(key, BASE64_STANDARD.encode(text));
    }
    let hash = |text: String| short_hash(&text.replace(['\r', '\n'], "").into(), 32);
    encoded.into_iter().map(|(key, text)| (key, hash(text))).collect()
}

/// Prepares a Job's pod template or a Pod's spec for comparison. A Pod's spec loses the fields that may change on a
/// running Pod, such as images and tolerations. A Job's template keeps them.
fn comparable_pod(mut pod: Value) -> Value {
    let is_template = pod.get("spec").is_some();
    let spec = if is_template { &mut pod["spec"] } else { &mut pod };
    let Some(spec) = spec.as_object_mut() else { return pod };
    // The API server copies the deprecated `serviceAccount` into `serviceAccountName`.
    if let Some(account) = spec.shift_remove("serviceAccount") {
        spec.insert("serviceAccountName".into(), account);
    }
    if !is_template {
        spec.retain(|key, _| !["activeDeadlineSeconds", "tolerations", "schedulingGates"].contains(&&**key));
        for list in ["containers", "initContainers"] {
            let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            for container in containers.filter_map(Value::as_object_mut) {
                // The default `imagePullPolicy` depends on the image's tag, so the policy is left out along with the
                // image.
                container.retain(|key, _| key != "image" && key != "imagePullPolicy");
            }
        }
    }
    pod
}
