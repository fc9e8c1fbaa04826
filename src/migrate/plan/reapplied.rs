//! Works out the final selector of a Service that somebody changed while it selected on the temporary bridge label.
//!
//! `kubectl apply` merges the applied selector into the live one, so the Service ends up asking for both `app=shop`
//! and the temporary label. No later apply would remove that label, so the migration has to.

use serde_json::{Map, Value};

use super::{BRIDGE_PREFIX, Switch};

/// Returns the planned final selector, plus whatever somebody else has changed in the live selector, `now`, and
/// without any bridge label. A change back to the old value is not kept, because no pod will have that value.
pub fn without_the_bridge(switch: &Switch, now: &Value) -> Value {
    merged(&switch.before, &switch.meanwhile, now, &switch.after)
}

/// Merges key by key. Where `now` still has the value of `meanwhile` or `before`, the result has the value of
/// `after`. Elsewhere it has the value of `now`.
fn merged(before: &Value, meanwhile: &Value, now: &Value, after: &Value) -> Value {
    if now == meanwhile || now == before {
        return after.clone();
    }
    let Some(fields) = now.as_object() else { return now.clone() };
    let keys = fields
        .keys()
        .chain(after.as_object().into_iter().flat_map(Map::keys))
        .filter(|key| !key.starts_with(BRIDGE_PREFIX));
    let entries =
        keys.map(|key| (key.clone(), merged(&before[key], &meanwhile[key], &now[key], &after[key])));
    entries.filter(|(_, value)| !value.is_null()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn other_peoples_changes_stay_and_the_temporary_label_and_the_old_value_go() {
        let bridge = format!("{BRIDGE_PREFIX}1");
        let result = |now: Value| {
            merged(&json!({"app": "web"}), &json!({&bridge: "true"}), &now, &json!({"app": "shop"}))
        };
        assert_eq!(result(json!({&bridge: "true", "app": "shop"})), json!({"app": "shop"}));
        assert_eq!(result(json!({&bridge: "true", "app": "web"})), json!({"app": "shop"}));
        assert_eq!(
            result(json!({&bridge: "true", "track": "green"})),
            json!({"track": "green", "app": "shop"})
        );
    }
}
