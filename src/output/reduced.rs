//! Makes a copy of an input that has only kinds, names, labels and selectors, for the playground's share links.
//!
//! A password can be anywhere in a manifest: in an environment variable, an argument, a comment, or a field of a
//! custom resource. Searching for secrets could miss one, so this works the other way round: only the fields that are
//! listed in this file are copied.

use serde_json::{Map, Value, json};

use crate::input::{API_VERSION, Stream};
use crate::model::{Form, Kinds, Object, PLACEMENT_TERMS};
use crate::problem::Result;
use crate::yaml::{Node, Path, Step, to_block};

/// The first line of a reduced copy. The playground also uses this line to recognise such a copy.
const HEADER: &str = "# Cut down to kinds, names, labels and selectors. Not for applying.\n";

// In these patterns, `key[]` stands for each item of a list.
const OF_ANY_OBJECT: [&str; 9] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.labels",
    "metadata.ownerReferences[].apiVersion",
    "metadata.ownerReferences[].kind",
    "metadata.ownerReferences[].name",
    "metadata.ownerReferences[].controller",
    "spec.workloadRef.kind",
    "spec.workloadRef.name",
];
const OF_A_LABEL_SELECTOR: [&str; 4] =
    ["matchLabels", "matchExpressions[].key", "matchExpressions[].operator", "matchExpressions[].values"];
/// The fields beside a selector that say which namespaces it reaches, or which further label keys it uses.
const BESIDE_A_SELECTOR: [&str; 6] = [
    "namespaces",
    "namespaceSelector.any",
    "namespaceSelector.matchNames",
    "matchLabelKeys",
    "mismatchLabelKeys",
    "topologyKey",
];
/// The fields to copy from a pin in the config, or from an entry under `workloads` or `consumers` in a lock file.
const OF_A_RECORD: [&str; 10] = [
    "kind",
    "group",
    "name",
    "namespace",
    "selector",
    "podLabels",
    "volumeClaimTemplates[].name",
    "volumeClaimTemplates[].labels",
    "selectors",
    "namespaces",
];

/// Returns the reduced copy of a stream's objects and lock files, as YAML.
pub fn reduce(stream: &Stream, kinds: &Kinds) -> Result<String> {
    let mut objects = stream.contents(kinds)?.objects;
    objects.retain(|object| !object.is_local_config());
    objects.extend(stream.service_monitors(kinds));
    let mut documents: Vec<_> = objects.iter().map(reduce_object).collect();
    for lock in stream.roots_of_kind("SelectorLock") {
        let mut copy =
            PartialCopy::of(&lock.node, json!({"apiVersion": API_VERSION, "kind": "SelectorLock"}));
        copy.keep_records("workloads");
        copy.keep_records("consumers");
        documents.push(copy.value);
    }
    if documents.is_empty() {
        documents.push(json!({"apiVersion": "v1", "kind": "List", "items": []}));
    }
    Ok(documents.iter().fold(HEADER.to_owned(), |text, document| text + "---\n" + &to_block(document)))
}

/// Returns the reduced copy of a config's `spec`. Only `pins` can hold values from a manifest, so the other fields
/// are copied whole.
pub fn reduce_config(spec: &Value) -> String {
    let (original, mut rest) = (Node::from(spec), spec.clone());
    Path::dotted("pins").set(&mut rest, Value::Null);
    let mut copy = PartialCopy::of(&original, rest);
    copy.keep_records("pins");
    to_block(&json!({"spec": copy.value}))
}

fn reduce_object(object: &Object) -> Value {
    let kind = &object.kind;
    let mut copy = PartialCopy::of(
        &object.origin.node,
        json!({"apiVersion": object.api_version, "kind": object.id.kind}),
    );
    for pattern in OF_ANY_OBJECT {
        copy.keep(pattern);
    }
    for field in &kind.consumers {
        copy.keep_consumers(&field.path, field.form);
    }
    if kind.has_subsets() {
        copy.keep("spec.host");
        copy.keep("spec.subsets[].name");
    }
    if let Some(selector) = &kind.selector {
        copy.keep_label_selector(&Path::dotted(selector));
    }
    if let Some(template) = &kind.template {
        copy.keep(&format!("{template}.metadata.labels"));
        for term in PLACEMENT_TERMS {
            copy.keep_consumers(&format!("{template}.{term}"), Form::LabelSelector);
        }
    }
    if let Some(claims) = &kind.claims {
        copy.keep(&format!("{claims}[].metadata.name"));
        copy.keep(&format!("{claims}[].metadata.labels"));
    }
    copy.value
}

/// A copy of `original` that is built up field by field.
struct PartialCopy<'c> {
    original: &'c Node,
    value: Value,
}

impl<'c> PartialCopy<'c> {
    fn of(original: &'c Node, start: Value) -> Self {
        Self { original, value: start }
    }

    /// Copies every field that matches a dotted pattern, such as `spec.subsets[].name`.
    fn keep(&mut self, pattern: &str) {
        for path in self.original.expand(pattern) {
            self.keep_at(&path);
        }
    }

    fn keep_at(&mut self, path: &Path) {
        if let Some(node) = self.original.find(path) {
            self.put(path, node.value());
        }
    }

    fn keep_records(&mut self, list: &str) {
        for field in OF_A_RECORD {
            self.keep(&format!("{list}[].{field}"));
        }
    }

    /// Copies each pod selector that matches `pattern`, and the fields beside it such as `namespaceSelector`.
    fn keep_consumers(&mut self, pattern: &str, form: Form) {
        for path in self.original.expand(pattern) {
            self.keep_label_selector(&path.parent().join("namespaceSelector"));
            for keys in BESIDE_A_SELECTOR {
                self.keep_at(&path.parent().join(keys));
            }
            match form {
                Form::Labels | Form::Calico => self.keep_at(&path),
                Form::LabelSelector | Form::Cilium => self.keep_label_selector(&path),
            }
        }
    }

    fn keep_label_selector(&mut self, path: &Path) {
        let Some(selector) = self.original.find(path) else { return };
        if !selector.is_mapping() {
            return self.keep_at(path);
        }
        // An empty selector selects every pod, so `{}` must be copied too, although it has none of the listed fields.
        self.put(path, json!({}));
        for inner in OF_A_LABEL_SELECTOR.into_iter().flat_map(|pattern| selector.expand(pattern)) {
            self.keep_at(&Path([path.0.clone(), inner.0].concat()));
        }
    }

    /// Sets the value at `path` in the copy. Any list on that path is first filled with `{}` to its original length,
    /// so that items keep their indices and a finding about `ingress[2]` is still about `ingress[2]`.
    fn put(&mut self, path: &Path, value: Value) {
        for (depth, step) in path.0.iter().enumerate() {
            let list = Path(path.0[..depth].to_vec());
            if matches!(step, Step::Index(_)) && list.get(&self.value).is_null() {
                let items = self.original.find(&list).and_then(Node::items).into_iter().flatten();
                list.set(&mut self.value, items.map(|_| Value::from(Map::new())).collect());
            }
        }
        path.set(&mut self.value, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::Source;

    #[test]
    fn only_kinds_names_labels_and_selectors_are_copied() {
        let text = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, annotations: {token: hunter2}}
spec:
  serviceName: hunter2
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{args: [hunter2]}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {volumeName: hunter2}}]
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: gpu}, spec: {parameters: hunter2}}
";
        let kinds = Kinds::with(&[]);
        let reduced =
            reduce(&Stream::read(Source::from_text("", text).unwrap(), &kinds).unwrap(), &kinds).unwrap();
        assert!(!reduced.contains("hunter2"), "{reduced}");
        assert_eq!((reduced.matches("app: db").count(), reduced.matches("name: data").count()), (2, 1));

        let pin = json!({"kind": "Job", "name": "seed", "immutable": {"spec.key": "hunter2"}});
        assert_eq!(
            reduce_config(&json!({"pins": [pin]})),
            to_block(&json!({"spec": {"pins": [{"kind": "Job", "name": "seed"}]}}))
        );
    }
}
