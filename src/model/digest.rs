//! The hashes by which a baseline remembers a value that it must not spell out, such as a Job's pod template.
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

/// The fields of a pod's spec that name something, or choose among fixed words, and so hold no credential.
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outline {
    /// A pod's spec or template. It keeps its numbers, its switches and its [public fields](PUBLIC_IN_A_POD).
    Pod,
    /// A map in which any value may be a credential, such as a ConfigMap's data. It keeps only its keys.
    Keys,
}

/// The hash of all of a value. It is only ever kept in memory, though a stored lock may have one.
pub fn of_whole(value: &Value) -> String {
    format!("{OF_THE_WHOLE}{}", short_hash(&defaults::canonical(value), 32))
}

pub fn of_outline(value: &Value, outline: Outline) -> String {
    let canonical = if outline == Outline::Pod { defaults::canonical(value) } else { value.clone() };
    format!("{OF_THE_OUTLINE}{}", short_hash(&without_credentials(canonical, outline), 32))
}

/// The hash of `value` that can be compared with `stored`. `None` if `stored` is no hash.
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

pub fn short_hash(value: &Value, digits: usize) -> String {
    format!("{:x}", Sha256::digest(value.to_string())).chars().take(digits).collect()
}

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

/// The keys under which a driver takes any settings, which may be credentials.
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
