//! Finds where a rendered value differs from a running one.
//!
//! A live object has defaults and injected fields that no render has, so plain equality is often too strict. Each
//! function here ignores a different kind of difference.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::model::{Object, defaults, labels};
use crate::yaml::{Path, Step};

/// The path to the first value that differs. The search only descends into mappings, so a difference inside a list
/// gives the path of the list.
pub fn first_difference(one: &Value, other: &Value) -> Path {
    let (Some(ours), Some(theirs)) = (one.as_object(), other.as_object()) else { return Path::default() };
    let key = ours.keys().chain(theirs.keys()).find(|key| one[*key] != other[*key]);
    key.map_or_else(Path::default, |key| {
        prefixed(Step::Key(key.into()), first_difference(&one[key], &other[key]))
    })
}

/// The path of the first value in `part` that `whole` lacks or has differently. Extra fields and list items in
/// `whole` do not count, such as a sidecar that a webhook has added to a pod.
pub fn first_contradiction(part: &Value, whole: &Value) -> Option<Path> {
    contradiction(&defaults::canonical(part), &defaults::canonical(whole))
}

fn contradiction(part: &Value, whole: &Value) -> Option<Path> {
    match (part, whole) {
        (Value::Object(map), _) => map.iter().find_map(|(key, value)| {
            Some(prefixed(Step::Key(key.into()), contradiction(value, &whole[key])?))
        }),
        (Value::Array(items), Value::Array(others)) if items.iter().all(Value::is_object) => {
            // The items must be in the same order in `whole`, but other items may come between them.
            let mut rest = others.iter();
            let position =
                items.iter().position(|item| !rest.any(|other| contradiction(item, other).is_none()))?;
            let namesake = others.iter().find(|other| other["name"] == items[position]["name"]);
            let within = namesake.and_then(|other| contradiction(&items[position], other));
            Some(prefixed(Step::Index(position), within.unwrap_or_default()))
        }
        _ => (part != whole && !part.is_null()).then(Path::default),
    }
}

/// The path of the first field that both values have with different contents. List items are paired by their
/// `name`.
///
/// A field that only one value has does not count, since the API server fills in defaults and drops unknown fields.
pub fn first_replaced(applied: &Value, live: &Value) -> Option<Path> {
    replaced(&defaults::canonical(applied), &defaults::canonical(live))
}

fn replaced(applied: &Value, live: &Value) -> Option<Path> {
    match (applied, live) {
        (Value::Null, _) | (_, Value::Null) => None,
        (Value::Object(map), _) => map
            .iter()
            .find_map(|(key, value)| Some(prefixed(Step::Key(key.into()), replaced(value, &live[key])?))),
        (Value::Array(items), Value::Array(others)) if items.iter().all(Value::is_object) => {
            let (ours, theirs) = (by_unique_name(items), by_unique_name(others));
            theirs.into_iter().find_map(|(name, position)| {
                let within = replaced(&items[*ours.get(name)?], &others[position])?;
                Some(prefixed(Step::Index(position), within))
            })
        }
        (Value::Array(_), _) => (applied != live).then(Path::default),
        _ => (labels::text_of(applied) != labels::text_of(live)).then(Path::default),
    }
}

/// The position of each list item, by its `name`. Items that share a name are left out, because they cannot be
/// paired. That happens when one volume is mounted twice.
fn by_unique_name(items: &[Value]) -> IndexMap<&str, usize> {
    let mut positions = IndexMap::<&str, Option<usize>>::new();
    for (position, item) in items.iter().enumerate() {
        if let Some(name) = item["name"].as_str() {
            positions.entry(name).and_modify(|only| *only = None).or_insert(Some(position));
        }
    }
    positions.into_iter().filter_map(|(name, only)| Some((name, only?))).collect()
}

/// The JSON merge patch (RFC 7386) that turns `before` into `after`.
pub fn merge_patch(before: &Value, after: &Value) -> Value {
    let (Some(old), Some(new)) = (before.as_object(), after.as_object()) else { return after.clone() };
    let changed = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
    changed.map(|key| (key.clone(), merge_patch(&before[key], &after[key]))).collect::<Map<_, _>>().into()
}

fn prefixed(step: Step, rest: Path) -> Path {
    Path([vec![step], rest.0].concat())
}

/// Returns `rendered`, with each value that kustomize may still turn into the running value replaced by that
/// running value.
///
/// kustomize fills in variables and references to other objects only after every function has run. So a function
/// sees `roleRef.name: viewer` where the cluster will get `prod-viewer`, and must not report that as a change.
/// Outside a kustomize build, `rendered` is returned as it is.
pub fn with_pending_values_from(running: &Value, rendered: &Value, object: &Object) -> Value {
    if object.is_in_a_kustomize_build() { resolved(running, rendered, true) } else { rendered.clone() }
}

/// Takes the running value in place of a string that has a variable, or of a name that is part of the running name.
/// `is_name` says whether `rendered` may be an object's name, to which kustomize can add a prefix or a suffix.
fn resolved(running: &Value, rendered: &Value, is_name: bool) -> Value {
    match (rendered, running) {
        (Value::Object(map), _) => {
            let entry = |(key, value): (&String, &Value)| {
                (key.clone(), resolved(&running[key], value, key == "name" || key.ends_with("Name")))
            };
            map.iter().map(entry).collect()
        }
        (Value::Array(items), _) => {
            items.iter().enumerate().map(|(index, item)| resolved(&running[index], item, false)).collect()
        }
        (Value::String(text), _) if text.contains("$(") || text.contains("${") => running.clone(),
        (Value::String(name), Value::String(full)) if is_name && !name.is_empty() && full.contains(name) => {
            running.clone()
        }
        _ => rendered.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_added_sidecar_is_no_contradiction_but_another_image_is() {
        let live =
            json!({"containers": [{"name": "proxy"}, {"name": "main", "image": "app:1", "tty": true}]});
        let rendered = |image| json!({"containers": [{"name": "main", "image": image}]});
        assert_eq!(first_contradiction(&rendered("app:1"), &live), None);
        assert_eq!(
            first_contradiction(&rendered("app:2"), &live).unwrap().to_string(),
            "containers[0].image"
        );
    }

    #[test]
    fn a_replaced_value_counts_and_one_that_the_server_dropped_or_added_does_not() {
        let applied = json!({"containers": [{"name": "main", "image": "app:1", "unknown": 1, "resources": {"limits": {"cpu": 0.5}}}]});
        let live = |image| json!({"containers": [{"name": "proxy"}, {"name": "main", "image": image, "resources": {"limits": {"cpu": "500m"}}}]});
        assert_eq!(first_replaced(&applied, &live("app:1")), None);
        assert_eq!(first_replaced(&applied, &live("app:2")).unwrap().to_string(), "containers[1].image");
    }

    #[test]
    fn only_a_name_may_still_gain_a_prefix() {
        let running = json!({"kind": "ClusterRole", "name": "prod-viewer"});
        let rendered = json!({"kind": "Role", "name": "viewer"});
        assert_eq!(resolved(&running, &rendered, true), json!({"kind": "Role", "name": "prod-viewer"}));
    }
}
