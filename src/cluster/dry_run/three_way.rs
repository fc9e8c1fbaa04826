//! What a client-side apply changes, as a JSON merge patch.
//!
//! kubectl and Helm 3 compare three versions. What the last apply had and the render lacks is removed, what
//! the render has is set, and what only the cluster has stays:
//!
//! ```text
//! previous   readinessProbe: {httpGet: ...}
//! rendered   readinessProbe: {tcpSocket: ...}
//! patch      readinessProbe: {httpGet: null, tcpSocket: ...}
//! ```
//! <https://github.com/kubernetes/apimachinery/blob/v0.34.0/pkg/util/strategicpatch/patch.go>

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::model::difference::merge_patch;
use crate::yaml::Path;

/// With `has_merge_keys`, as for a built-in kind, lists such as `containers` are merged item by item.
pub fn patch(previous: &Value, rendered: &Value, live: &Value, has_merge_keys: bool) -> Value {
    let mut merged = merged(previous, rendered, live, has_merge_keys);
    // A Deployment's `strategy` keeps only the keys that the render has, once its type changes.
    if rendered["kind"] == "Deployment"
        && merged["spec"]["strategy"]["type"] != live["spec"]["strategy"]["type"]
    {
        Path::dotted("spec.strategy").set(&mut merged, rendered["spec"]["strategy"].clone());
    }
    merge_patch(live, &merged)
}

fn merged(previous: &Value, rendered: &Value, live: &Value, has_merge_keys: bool) -> Value {
    let (Some(fields), Some(live_fields)) = (rendered.as_object(), live.as_object()) else {
        return rendered.clone();
    };
    let mut result = live_fields.clone();
    result.retain(|key, _| previous[key].is_null() || fields.contains_key(key));
    for (key, value) in fields {
        let by_item = has_merge_keys.then(|| merged_list(key, &previous[key], value, &live[key])).flatten();
        match by_item.unwrap_or_else(|| merged(&previous[key], value, &live[key], has_merge_keys)) {
            Value::Null => drop(result.shift_remove(key)),
            // The server stores none of these, so sending one again changes nothing.
            empty
                if live[key].is_null()
                    && [json!({}), json!([])].contains(&empty)
                    && previous[key] == empty => {}
            value => drop(result.insert(key.clone(), value)),
        }
    }
    Map::into(result)
}

/// `None` for a list that is replaced whole.
fn merged_list(field: &str, previous: &Value, rendered: &Value, live: &Value) -> Option<Value> {
    let key = match field {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "secrets" | "webhooks" => {
            "name"
        }
        "volumeMounts" => "mountPath",
        "ports" if rendered[0]["containerPort"].is_null() => "port",
        "ports" => "containerPort",
        _ => return None,
    };
    let (rendered, live) = (by_key(rendered, key)?, by_key(live, key)?);
    let previous = by_key(previous, key).unwrap_or_default();
    let item = |items: &IndexMap<&Value, &Value>, name: &Value| {
        items.get(name).map_or(Value::Null, |item| (*item).clone())
    };
    let mut own =
        rendered.iter().map(|(name, value)| merged(&item(&previous, name), value, &item(&live, name), true));
    // The render's items come in its order, and one that a webhook added keeps its place among them.
    let mut items = Vec::new();
    for (name, value) in &live {
        if rendered.contains_key(name) {
            items.extend(own.next());
        } else if !previous.contains_key(name) {
            items.push((*value).clone());
        }
    }
    Some(items.into_iter().chain(own).collect())
}

fn by_key<'v>(list: &'v Value, key: &str) -> Option<IndexMap<&'v Value, &'v Value>> {
    let items = list.as_array()?;
    let keyed: IndexMap<_, _> = items.iter().filter_map(|item| Some((item.get(key)?, item))).collect();
    (keyed.len() == items.len()).then_some(keyed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_cluster_added_is_no_change() {
        let rendered = json!({"containers": [{"name": "main", "image": "app"}]});
        let live = json!({"containers": [{"name": "proxy"}, {"name": "main", "image": "app", "tty": true}], "dnsPolicy": "None"});
        assert_eq!(patch(&rendered, &rendered, &live, true), json!({}));
    }

    #[test]
    fn a_probe_that_changes_its_type_loses_the_old_one() {
        let pod = |probe| json!({"containers": [{"name": "main", "probe": probe}]});
        let (old, new) = (pod(json!({"httpGet": {"port": 80}})), pod(json!({"tcpSocket": {"port": 80}})));
        let live = pod(json!({"httpGet": {"port": 80, "path": "/"}, "periodSeconds": 10}));
        assert_eq!(
            patch(&old, &new, &live, true),
            pod(json!({"periodSeconds": 10, "tcpSocket": {"port": 80}}))
        );
    }

    #[test]
    fn a_blank_field_is_a_removal() {
        let (blank, bound) = (json!({"volumeName": null}), json!({"volumeName": "disk"}));
        assert_eq!(patch(&blank, &blank, &bound, true), blank);
    }
}
