//! Works out which parts of an object in a cluster its last apply wrote.
//!
//! The rest came from defaults, admission or controllers, and stays when a render does not mention it.

use serde_json::{Map, Value};

use crate::model::{Labels, Object, labels};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Renders often have these as `{}`. To own such a mapping is not to own what was filled into it.
const OFTEN_EMPTY: [&str; 5] =
    ["strategy", "updateStrategy", "rollingUpdate", "resources", "securityContext"];

pub struct Applied {
    pub body: Value,
}

impl Applied {
    /// `None` where the object does not show it, as in a dump without `managedFields`.
    pub fn of(object: &Object) -> Option<Self> {
        let managers = object.field("metadata.managedFields");
        let author = Self::author_among(&managers);
        let is_server_side = author.is_some_and(|author| author["operation"] == "Apply");
        let body = match Self::by_kubectl(object).filter(|_| !is_server_side) {
            Some(body) => body,
            None if is_server_side || object.helm_release().is_some() => {
                owned_part(&object.body(), &author?["fieldsV1"])
            }
            // It was created by other means, so an apply has nothing to take away.
            None => author.map(|_| Value::Null)?,
        };
        Some(Self { body })
    }

    /// What this field manager's server-side apply wrote, if it has made one.
    pub fn by_manager(object: &Object, manager: &str) -> Option<Value> {
        let managers = object.field("metadata.managedFields");
        let is_its_apply = |entry: &&Value| entry["manager"] == manager && entry["operation"] == "Apply";
        Some(owned_part(&object.body(), &managers.as_array()?.iter().find(is_its_apply)?["fieldsV1"]))
    }

    /// The entry of `managedFields` that owns most. Others own only a field here and there.
    pub fn author_among(managers: &Value) -> Option<&Value> {
        let may_be_author = |entry: &&Value| {
            entry["subresource"].is_null()
                && !entry["manager"].as_str().unwrap_or_default().starts_with("kube-")
        };
        let entries = managers.as_array()?.iter();
        entries.filter(may_be_author).max_by_key(|entry| entry["fieldsV1"].to_string().len())
    }

    /// The labels of `live` once `rendered` is applied over it. Those that others have put on it stay.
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

    /// The copy that a client-side apply leaves in an annotation.
    pub fn by_kubectl(object: &Object) -> Option<Value> {
        serde_json::from_str(object.annotation(LAST_APPLIED)?).ok()
    }
}

/// `fields` has `f:KEY` for an entry of a mapping, `k:{"name":"main"}` for an item of a list, and is
/// empty for a value that is owned whole.
fn owned_part(value: &Value, fields: &Value) -> Value {
    let Some(fields) = fields.as_object().filter(|fields| !fields.is_empty()) else { return value.clone() };
    match value {
        Value::Object(map) => {
            let owned = |(key, value): (&String, &Value)| {
                let within = fields.get(&format!("f:{key}"))?;
                let is_only_the_shell =
                    OFTEN_EMPTY.contains(&key.as_str()) && *within == Value::from(Map::new());
                (!is_only_the_shell).then(|| (key.clone(), owned_part(value, within)))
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
