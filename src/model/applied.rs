//! Works out which fields of a live object were written by its last apply.
//!
//! The other fields came from defaults, admission webhooks or controllers. The difference matters because the next
//! apply removes a field that it wrote before and no longer has, but leaves those other fields alone.

use serde_json::{Map, Value};

use crate::model::{Labels, Object, labels};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Fields that renders often have as `{}`. A field manager that owns such an empty mapping does not own the
/// defaults that were later filled into it.
const OFTEN_EMPTY: [&str; 5] =
    ["strategy", "updateStrategy", "rollingUpdate", "resources", "securityContext"];

/// The part of a live object that its last apply wrote.
pub struct Applied {
    pub body: Value,
}

impl Applied {
    /// Recovers the last apply from kubectl's annotation or from `managedFields`. Returns `None` if the object
    /// shows neither, as in a dump without `managedFields`.
    pub fn of(object: &Object) -> Option<Self> {
        let managers = object.field("metadata.managedFields");
        let author = Self::author_among(&managers);
        let is_server_side = author.is_some_and(|author| author["operation"] == "Apply");
        let client_side_copy = if is_server_side { None } else { Self::by_kubectl(object) };
        let body = match client_side_copy {
            Some(body) => body,
            None if is_server_side || object.helm_release().is_some() => {
                owned_part(&object.body(), &author?["fieldsV1"])
            }
            // The object was created by other means, such as `kubectl create`, so the next apply removes nothing.
            None if author.is_some() => Value::Null,
            None => return None,
        };
        Some(Self { body })
    }

    /// The fields that this field manager wrote with a server-side apply. Returns `None` if it has made no such
    /// apply.
    pub fn by_manager(object: &Object, manager: &str) -> Option<Value> {
        let managers = object.field("metadata.managedFields");
        let is_its_apply = |entry: &&Value| entry["manager"] == manager && entry["operation"] == "Apply";
        Some(owned_part(&object.body(), &managers.as_array()?.iter().find(is_its_apply)?["fieldsV1"]))
    }

    /// Picks the entry of `managedFields` that most likely applied the manifest: the one that owns the most.
    /// Entries for a subresource and those of Kubernetes' own `kube-*` components do not count.
    pub fn author_among(managers: &Value) -> Option<&Value> {
        let may_be_author = |entry: &&Value| {
            entry["subresource"].is_null()
                && !entry["manager"].as_str().unwrap_or_default().starts_with("kube-")
        };
        let entries = managers.as_array()?.iter();
        entries.filter(may_be_author).max_by_key(|entry| entry["fieldsV1"].to_string().len())
    }

    /// The labels that `live` will have once `rendered` is applied over it. Labels that someone else has put on it
    /// stay.
    pub fn labels_after(live: &Object, rendered: &Object) -> Labels {
        let applied = Self::of(live);
        let was_applied = |key: &str| {
            applied.as_ref().is_none_or(|applied| !applied.body["metadata"]["labels"][key].is_null())
        };
        let mut labels = live.labels();
        labels.retain(|key, _| labels::is_generic(key) || !was_applied(key));
        labels.extend(rendered.labels());
        labels
    }

    /// The copy of the manifest that a client-side `kubectl apply` leaves in the `last-applied-configuration`
    /// annotation.
    pub fn by_kubectl(object: &Object) -> Option<Value> {
        serde_json::from_str(object.annotation(LAST_APPLIED)?).ok()
    }
}

/// Returns the part of `value` that a field manager owns, given the `fieldsV1` of its `managedFields` entry.
///
/// `fields` has `f:KEY` for an entry of a mapping, and `k:{"name":"main"}` for an item of a list. It is empty for a
/// value that is owned as a whole.
fn owned_part(value: &Value, fields: &Value) -> Value {
    let Some(fields) = fields.as_object().filter(|fields| !fields.is_empty()) else { return value.clone() };
    match value {
        Value::Object(map) => {
            let owned = |(key, value): (&String, &Value)| {
                let within = fields.get(&format!("f:{key}"))?;
                let owns_only_the_empty_mapping =
                    OFTEN_EMPTY.contains(&key.as_str()) && *within == Value::from(Map::new());
                (!owns_only_the_empty_mapping).then(|| (key.clone(), owned_part(value, within)))
            };
            map.iter().filter_map(owned).collect()
        }
        Value::Array(items) => {
            let identity = |key: &str| serde_json::from_str::<Value>(key.strip_prefix("k:")?).ok();
            let keyed: Vec<_> =
                fields.iter().filter_map(|(key, within)| Some((identity(key)?, within))).collect();
            let owned = |item: &Value| {
                let names_it = |identity: &Value| {
                    identity.as_object().into_iter().flatten().all(|(key, value)| item[key] == *value)
                };
                Some(owned_part(item, keyed.iter().find(|(identity, _)| names_it(identity))?.1))
            };
            items.iter().filter_map(owned).collect()
        }
        scalar => scalar.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_webhook_or_a_default_added_is_nobodys() {
        let live = json!({
            "containers": [{"name": "main", "image": "app", "resources": {"limits": {"cpu": 1}}}, {"name": "proxy"}],
            "nodeSelector": {"zone": "a"},
            "dnsPolicy": "ClusterFirst",
        });
        let fields = json!({
            "f:containers": {r#"k:{"name":"main"}"#: {".": {}, "f:name": {}, "f:image": {}, "f:resources": {}}},
            "f:nodeSelector": {},
        });
        assert_eq!(
            owned_part(&live, &fields),
            json!({"containers": [{"name": "main", "image": "app"}], "nodeSelector": {"zone": "a"}})
        );
    }
}
