//! Maps of labels: how to read and validate them, and what well-known label keys mean.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use litemap::LiteMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// A map of labels, stored as a sorted list. An object has few labels, and a tree would take ten times the memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(LiteMap<String, String>);

impl Labels {
    pub const fn new() -> Self {
        Self(LiteMap::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Written by hand because `LiteMap` serializes an empty map as `[]`, which the API server refuses.
impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self)
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(Self::from_iter)
    }
}

impl Deref for Labels {
    type Target = LiteMap<String, String>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Labels {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl FromIterator<(String, String)> for Labels {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        // `LiteMap` sorts the pairs with code that is compiled anew for each type of iterator. Going through one
        // type leaves one copy of that code, which makes the WebAssembly module smaller.
        Self(Vec::from_iter(pairs).into_iter().collect())
    }
}

impl IntoIterator for Labels {
    type Item = (String, String);
    type IntoIter = <LiteMap<String, String> as IntoIterator>::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'l> IntoIterator for &'l Labels {
    type Item = (&'l String, &'l String);
    type IntoIter = <&'l LiteMap<String, String> as IntoIterator>::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        (&self.0).into_iter()
    }
}

/// The text of a scalar, whatever type YAML gave it. Null is the empty string. Returns `None` for a list or a
/// mapping.
pub fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Null => Some(String::new()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Array(_) | Value::Object(_) => None,
    }
}

/// Reads a map of labels, or says why it cannot be read. A number or a boolean counts as its text, although the API
/// server would refuse it. [`fault_in`] checks for that.
pub fn read(value: &Value) -> Result<Labels, String> {
    let entry = |(key, value): (&String, &Value)| {
        Ok((key.clone(), text_of(value).ok_or_else(|| format!("the value of `{key}` must be a string"))?))
    };
    match value {
        Value::Null => Ok(Labels::new()),
        Value::Object(map) => map.iter().map(entry).collect(),
        _ => Err("labels must be a mapping".into()),
    }
}

/// The value to write in place of `original` so that it has these labels. An empty label that was written as a
/// blank `track:` stays blank, because kubectl drops a blank label but stores `track: ""`.
pub fn written_over(labels: &Labels, original: &Value) -> Value {
    let spelled = |(key, value): (&String, &String)| {
        let is_blank = value.is_empty() && original.get(key).is_some_and(Value::is_null);
        (key.clone(), if is_blank { Value::Null } else { value.as_str().into() })
    };
    Value::Object(labels.iter().map(spelled).collect())
}

/// The reason why the API server would refuse this value as a map of labels, or `None` if it is valid.
pub fn fault_in(value: &Value) -> Option<String> {
    match value {
        Value::Object(map) => {
            map.iter().find_map(|(key, value)| fault_in_key(key).or_else(|| fault_in_value(key, value)))
        }
        other => read(other).err(),
    }
}

pub fn fault_in_key(key: &str) -> Option<String> {
    let is_domain_part =
        |part: &str| is_name(part, "-") && !part.bytes().any(|byte| byte.is_ascii_uppercase());
    let (has_valid_prefix, name) = match key.split_once('/') {
        Some((prefix, name)) => (prefix.len() <= 253 && prefix.split('.').all(is_domain_part), name),
        None => (true, key),
    };
    (!has_valid_prefix || name.len() > 63 || !is_name(name, "-_."))
        .then(|| format!("`{key}` is not a valid label key"))
}

pub fn fault_in_value(key: &str, value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) if text.is_empty() || (text.len() <= 63 && is_name(text, "-_.")) => None,
        Value::String(text) => Some(format!("`{text}` is not a valid value for `{key}`")),
        other => Some(format!("the value of `{key}` reads as {other}, not as a string; quote it")),
    }
}

/// Whether the text starts and ends with a letter or digit, and has only those and `inner_punctuation` in between.
fn is_name(text: &str, inner_punctuation: &str) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|character| is_alphanumeric(character) || inner_punctuation.contains(character))
}

/// Whether the StatefulSet controller adds this label to each pod, so that a selector can pick a single replica.
pub fn is_per_replica(key: &str) -> bool {
    matches!(key, "statefulset.kubernetes.io/pod-name" | "apps.kubernetes.io/pod-index")
}

/// Whether a controller adds this label to tell one revision's pods from another's. Argo Rollouts also writes its
/// key into the selectors of Services and Istio subsets.
pub fn is_per_revision(key: &str) -> bool {
    matches!(key, "pod-template-hash" | "controller-revision-hash" | "rollouts-pod-template-hash")
}

/// Whether Kubernetes adds this label to a Job's pod template when the Job is created.
pub fn is_added_to_jobs(key: &str) -> bool {
    matches!(key.trim_start_matches("batch.kubernetes.io/"), "controller-uid" | "job-name")
}

/// Whether a service mesh's injector, or Kubernetes itself, adds this label to each pod as the pod is created.
pub fn is_added_at_admission(key: &str) -> bool {
    let prefixes = [
        "service.istio.io/",
        "security.istio.io/",
        "topology.istio.io/",
        "linkerd.io/",
        "topology.kubernetes.io/",
    ];
    prefixes.iter().any(|prefix| key.starts_with(prefix))
}

/// Whether the key suggests a label that changes with each release, such as `helm.sh/chart`. The test errs towards
/// yes, so use it to avoid relying on a label. To warn about a label, use the stricter [`is_volatile`].
pub fn may_be_volatile(key: &str) -> bool {
    ["version", "chart", "hash", "checksum", "revision"].iter().any(|word| key.contains(word))
}

/// Whether this label is almost sure to change with the next release, as `version=1.4.2` or `git-sha=9f8e7d6` is.
/// `version=v1` does not count, since it usually names a long-lived track, as in Istio.
pub fn is_volatile(key: &str, value: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let is_release_number =
        value.as_bytes().windows(3).any(|three| matches!(three, [b'0'..=b'9', b'.', b'0'..=b'9']));
    let is_commit = |word: &str| word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let names_a_build = has(&["commit", "git", "sha", "build", "version", "revision", "tag"]);
    key == "app.kubernetes.io/version"
        || key.contains("checksum")
        || ((may_be_volatile(&name) || names_a_build) && is_release_number)
        || (names_a_build && !has(&["hash", "shard"]) && value.split(['-', '_', '.']).any(is_commit))
}

/// Whether the label only says what a pod is or where it came from, as `app` or `release` does. Removing a label
/// such as `db-client` may be meant to revoke the pod's access, but nobody removes a descriptive label for that
/// reason.
pub fn is_descriptive(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key);
    let names = ["app", "k8s-app", "name", "instance", "release", "component", "part-of", "control-plane"];
    names.contains(&name) || is_generic(key) || may_be_volatile(key)
}

/// Whether a tool puts this label on everything that it installs, as with `heritage=Helm`. Such a label identifies
/// no workload.
pub fn is_generic(key: &str) -> bool {
    matches!(key, "app.kubernetes.io/managed-by" | "managed-by" | "heritage")
}

/// The entries that every one of the maps has.
pub fn shared<'a>(maps: impl IntoIterator<Item = &'a Labels>) -> Labels {
    let mut maps = maps.into_iter();
    let mut shared = maps.next().cloned().unwrap_or_default();
    for other in maps {
        shared.retain(|key, value| other.get(key) == Some(value));
    }
    shared
}

/// Splits a text into the pieces that could be a label's key or value.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !is_in_word(character)).filter(|word| !word.is_empty())
}

/// Whether this character can be part of a label's key or value.
pub fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_./".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_labels_are_written_as_a_mapping_and_the_last_of_two_values_wins() {
        assert_eq!(serde_json::json!(Labels::new()).to_string(), "{}");
        let pairs =
            [("b", "1"), ("a", "1"), ("b", "2"), ("a", "2")].map(|(key, value)| (key.into(), value.into()));
        assert_eq!(serde_json::json!(Labels::from_iter(pairs)).to_string(), r#"{"a":"2","b":"2"}"#);
    }

    #[test]
    fn a_version_a_chart_or_a_commit_is_volatile_and_a_track_is_not() {
        let is = |label: &str| label.split_once('=').is_some_and(|(key, value)| is_volatile(key, value));
        for label in
            ["version=1.4", "helm.sh/chart=db-2.1.0", "git-sha=9f8e7d6", "example.com/Commit=main-0a1b2c3d"]
        {
            assert!(is(label), "{label}");
        }
        for label in [
            "version=v1",
            "app=gitlab-1.2",
            "shard=1234567",
            "stage=beta",
            "controller-revision-hash=db-7545ddf8",
        ] {
            assert!(!is(label), "{label}");
        }
    }
}
