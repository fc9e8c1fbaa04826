//! What is kept of an object to compare its immutable fields.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use super::{Field, Row, Shape};
use crate::model::digest::{self, Outline, is_free_form};
use crate::model::{Applied, Object, defaults, labels, short_hash};
use crate::yaml::{Node, Path};

/// By path. A field that is not set, or is set to its default, is left out.
type ByPath = BTreeMap<String, Value>;

/// Marks the values of a Secret that has `stringData`.
pub const STRING_DATA: &str = "stringData";

/// After the path of a ConfigMap's contents, for the hash of their keys, which is all that a lock has of them.
const KEYS: &str = " keys";

#[derive(Clone, Default)]
pub struct FieldValues {
    values: ByPath,
    /// Empty in a lock.
    pub(super) api_version: String,
    /// They were seen in a cluster, as opposed to having been rendered once.
    pub(super) is_observed: bool,
    pub(super) is_server_side_applied: bool,
    /// Of the fields that a cluster may assign, those that the last apply seems to have written.
    pub(super) applied_paths: Vec<String>,
}

impl FieldValues {
    pub(super) fn as_rendered(object: &Object, row: &Row) -> Self {
        let values = read(&object.origin.node, row, true);
        Self { values, api_version: object.api_version.clone(), ..Self::default() }
    }

    /// Of an object in a baseline.
    pub(super) fn as_running(object: &Object, row: &Row) -> Self {
        let is_observed = object.is_from_a_cluster();
        let managers = object.field("metadata.managedFields");
        let assigned: Vec<_> =
            row.fields.iter().filter(|field| field.is_assigned && object.has(&field.path)).collect();
        let applied = (is_observed && !assigned.is_empty()).then(|| Applied::of(object)).flatten();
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

    /// What a render of this object would say, with a hash for all that may be secret.
    pub fn for_lock(object: &Object, row: &Row) -> ByPath {
        let running = Self::as_running(object, row);
        // What the cluster filled in would pass for the author's in a lock.
        let applied =
            Applied::of(object).filter(|_| running.is_observed).map(|applied| Node::from(&applied.body));
        let written = applied.map(|applied| read(&applied, row, false));
        let mut locked = ByPath::new();
        for field in row.fields.iter().filter(|field| !field.needs_cluster) {
            let value =
                written.as_ref().unwrap_or(&running.values).get(&*field.path).cloned().unwrap_or_default();
            let value = match field.shape {
                Shape::SecretContents => continue,
                _ if running.is_observed && written.is_none() && field.is_assigned => continue,
                // A cluster has added so much to it that no render would have the same hash.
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

    /// The value at `path`, in the form that can be compared with what a baseline has there.
    pub(super) fn comparable_with(&self, running: &Value, field: &Field) -> &Value {
        if field.shape == Shape::Contents && running.as_str().is_some_and(digest::is_of_outline) {
            return self.get(&format!("{}{KEYS}", field.path));
        }
        self.get(&field.path)
    }

    /// Whether a fresh record agrees with a stored one. Where the fresh one has the hash of an outline, a stored
    /// lock may have the map itself or the hash of all of it. Two such hashes cannot be compared, and count as equal.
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

/// `value` with a hash wherever `locked` has one.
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

/// The server leaves out a `false` or a `0` when it stores an object.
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

/// What becomes of a blank value depends on who applies it, and the server joins the lines of base64.
pub(super) fn is_stored_as_written(path: &str, map: &Value) -> bool {
    let is_wrapped =
        |value: &Value| path == "binaryData" && value.as_str().is_some_and(|text| text.contains('\n'));
    map.as_object().into_iter().flat_map(Map::values).all(|value| !value.is_null() && !is_wrapped(value))
}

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
        // An empty class asks for no class, where none asks for the default one.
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
            map.iter_mut().for_each(|(key, value)| {
                *value = without_defaults(&format!("{path}.{key}"), value.take(), row)
            });
            map.retain(|_, value| !value.is_null());
            map.into()
        }
        Value::Array(items) => {
            items.into_iter().map(|item| without_defaults(&format!("{path}[]"), item, row)).collect()
        }
        scalar => scalar,
    }
}

/// With its keys sorted, and each value as the string that the server stores.
fn strings(map: &Value) -> Map<String, Value> {
    let labels = labels::read(map).unwrap_or_default();
    labels.into_iter().map(|(key, text)| (key, text.into())).collect()
}

/// The server encodes `stringData` and writes it over `data`.
fn secret_contents(data: &Value, string_data: &Value) -> Value {
    let mut encoded = labels::read(data).unwrap_or_default();
    for (key, text) in labels::read(string_data).unwrap_or_default() {
        encoded.insert(key, BASE64_STANDARD.encode(text));
    }
    let hash = |text: String| short_hash(&text.replace(['\r', '\n'], "").into(), 32);
    encoded.into_iter().map(|(key, text)| (key, hash(text))).collect()
}

/// A Job's template, or the spec of a Pod without the parts that a Pod may change.
fn comparable_pod(mut pod: Value) -> Value {
    let is_template = pod.get("spec").is_some();
    let spec = if is_template { &mut pod["spec"] } else { &mut pod };
    let Some(spec) = spec.as_object_mut() else { return pod };
    // The server mirrors the deprecated field into the current one.
    if let Some(account) = spec.shift_remove("serviceAccount") {
        spec.insert("serviceAccountName".into(), account);
    }
    if !is_template {
        spec.retain(|key, _| !["activeDeadlineSeconds", "tolerations", "schedulingGates"].contains(&&**key));
        for list in ["containers", "initContainers"] {
            let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            for container in containers.filter_map(Value::as_object_mut) {
                // The default pull policy follows from the image, so it cannot be compared without it.
                container.retain(|key, _| key != "image" && key != "imagePullPolicy");
            }
        }
    }
    pod
}
