//! Hashes for values that a baseline has to compare but must not store in full, such as a Job's pod template.
//!
//! A lock is committed, and a hash is no protection for a weak password: whoever has the public chart can try
//! one password after another until the hash matches. So a lock has only the hash of a value's *outline*, which
//! leaves out everything that could be a credential:
//!
//! ```text
//! value     {image: "db:1", env: [{name: PASSWORD, value: hunter2}], args: [--password, hunter2]}
//! outline   {image: "db:1", env: [{name: PASSWORD, value: ""}],      args: ["", ""]}
//! ```

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::defaults;

const OF_THE_WHOLE: &str = "sha256:";
const OF_THE_OUTLINE: &str = "outline-sha256:";

/// The fields of a pod spec that an outline keeps. They hold names or fixed words, and so never a credential.
const PUBLIC_IN_A_POD: [&str; 19] = [
    "name",
    "image",
    "imagePullPolicy",
    "key",
    "operator",
    "effect",
    "mountPath",
    "subPath",
    "claimName",
    "secretName",
    "serviceAccountName",
    "priorityClassName",
    "restartPolicy",
    "fieldPath",
    "topologyKey",
    "labels",
    "nodeSelector",
    "resources",
    "securityContext",
];

/// How much of a value its outline keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outline {
    /// For a pod spec or template. The outline keeps numbers, booleans and the [public fields](PUBLIC_IN_A_POD).
    Pod,
    /// For a map in which any value may be a credential, such as a ConfigMap's data. The outline keeps only the
    /// keys.
    Keys,
}

/// The hash of a whole value, including any credentials in it. It must not be written to a lock, although a lock
/// that already has such a hash is still understood.
pub fn of_whole(value: &Value) -> String {
    format!("{OF_THE_WHOLE}{}", short_hash(&defaults::canonical(value), 32))
}

/// The hash of a value without anything that could be a credential. It is safe to write to a lock.
pub fn of_outline(value: &Value, outline: Outline) -> String {
    let canonical = if outline == Outline::Pod { defaults::canonical(value) } else { value.clone() };
    format!("{OF_THE_OUTLINE}{}", short_hash(&without_credentials(canonical, outline), 32))
}

/// Hashes `value` in the same way as `stored` was hashed, so that the two can be compared. Returns `None` if
/// `stored` is not a hash.
pub fn like(stored: &str, value: &Value, outline: Outline) -> Option<String> {
    if is_of_outline(stored) {
        Some(of_outline(value, outline))
    } else {
        stored.starts_with(OF_THE_WHOLE).then(|| of_whole(value))
    }
}

pub fn is_of_outline(text: &str) -> bool {
    text.starts_with(OF_THE_OUTLINE)
}

/// The first `digits` hexadecimal digits of the SHA-256 of the value's JSON text.
pub fn short_hash(value: &Value, digits: usize) -> String {
    format!("{:x}", Sha256::digest(value.to_string())).chars().take(digits).collect()
}

/// Builds the outline of a value, by replacing everything that could be a credential with an empty string.
fn without_credentials(value: Value, outline: Outline) -> Value {
    match value {
        Value::Object(mut map) => {
            for (key, value) in &mut map {
                if outline == Outline::Keys || !PUBLIC_IN_A_POD.contains(&key.as_str()) {
                    let within =
                        if is_free_form(key) || key == "annotations" { Outline::Keys } else { outline };
                    *value = without_credentials(value.take(), within);
                }
            }
            map.sort_keys();
            map.into()
        }
        Value::Array(items) => items.into_iter().map(|item| without_credentials(item, outline)).collect(),
        Value::Bool(_) | Value::Number(_) if outline == Outline::Pod => value,
        _ => "".into(),
    }
}

/// Whether this field holds arbitrary settings for a storage driver, any of which may be a credential.
pub fn is_free_form(key: &str) -> bool {
    ["volumeAttributes", "options", "parameters"].contains(&key)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(image: &str, password: &str) -> Value {
        let container =
            json!({"image": image, "args": ["-p", password], "env": [{"name": "P", "value": password}]});
        let volume = json!({"name": "v", "csi": {"volumeAttributes": {"key": password}}});
        json!({"metadata": {"annotations": {"name": password}}, "spec": {"containers": [container], "volumes": [volume]}})
    }

    #[test]
    fn an_outline_tells_images_apart_and_not_passwords() {
        let hash = |image, password| of_outline(&pod(image, password), Outline::Pod);
        assert_eq!(hash("db:1", "hunter2"), hash("db:1", "letmein"));
        assert_ne!(hash("db:1", "hunter2"), hash("db:2", "hunter2"));
    }

    #[test]
    fn a_free_form_map_keeps_only_its_keys() {
        let hash = |map| of_outline(&map, Outline::Keys);
        assert_eq!(hash(json!({"name": "a", "pin": 1234})), hash(json!({"pin": 9999, "name": "b"})));
        assert_ne!(hash(json!({"name": "a"})), hash(json!({"other": "a"})));
    }
}
