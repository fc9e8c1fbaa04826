//! The pod templates inside kinds that are in no table, such as a KEDA ScaledJob.
//!
//! Nothing in such an object is edited, so its pods get their rendered labels whatever is pinned. A policy over the
//! whole release must go on covering them. So they count among the policy's targets, and the repair either finds a
//! selector for the old name and the new one, or is refused.

use indexmap::IndexSet;
use serde_json::Value;

use super::Workload;
use crate::baseline::Baseline;
use crate::input::Render;
use crate::model::{Id, Labels, labels};
use crate::selection::PodSet;

pub struct ForeignPods {
    id: Id,
    labels: Labels,
}

impl ForeignPods {
    /// Only documents that mention a pinned workload's label value are parsed.
    pub fn all_in(render: &Render, baseline: &Baseline, workloads: &[Workload]) -> Vec<Self> {
        let pinned = workloads.iter().filter(|workload| workload.pinned.is_some());
        let values: IndexSet<&str> = pinned
            .flat_map(|workload| workload.rendered.pod_labels.iter().chain(&workload.relabelled))
            .flat_map(|labels| labels.values())
            .map(String::as_str)
            .collect();
        if values.is_empty()
            || !render
                .objects
                .iter()
                .any(|object| object.kind.consumers.iter().any(|field| field.role.is_policy()))
        {
            return Vec::new();
        }
        let has_a_value = |text: &str| labels::words(text).any(|word| values.contains(word));
        let may_have_pods = |kind: &str| !["CustomResourceDefinition", "Secret", "ConfigMap"].contains(&kind);
        let mut found = Vec::new();
        for object in
            render.other_objects(&may_have_pods, &has_a_value).iter().filter(|object| !object.is_ignored())
        {
            let id = object.id.in_namespace(baseline.namespace_of(object));
            found.extend(
                pod_labels_in(&object.field("spec"), "")
                    .into_iter()
                    .map(|labels| Self { id: id.clone(), labels }),
            );
        }
        found
    }

    pub fn pod_set(&self) -> PodSet<'_> {
        PodSet {
            rendered: Some(&self.labels),
            repaired: Some(&self.labels),
            is_incidental: true,
            ..PodSet::running(&self.id, None)
        }
    }
}

/// A pod template is known by its containers, or by a name such as `podTemplate`, `podMetadata` or `podLabels`.
fn pod_labels_in(value: &Value, key: &str) -> Vec<Labels> {
    let labels = match key {
        "podLabels" => value,
        "podMetadata" => &value["labels"],
        _ if key == "podTemplate" || value["spec"]["containers"].is_array() => &value["metadata"]["labels"],
        _ => {
            return match value {
                Value::Object(map) => map.iter().flat_map(|(key, inner)| pod_labels_in(inner, key)).collect(),
                Value::Array(items) => items.iter().flat_map(|item| pod_labels_in(item, key)).collect(),
                _ => Vec::new(),
            };
        }
    };
    labels::read(labels).into_iter().filter(|labels| !labels.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::testing::labels;

    #[test]
    fn the_labels_of_a_secrets_template_are_not_those_of_pods() {
        let template = |app: &str, spec: Value| json!({"metadata": {"labels": {"app": app}}, "spec": spec});
        let spec = json!({
            "jobs": [{"template": template("job", json!({"containers": []}))}],
            "podMetadata": {"labels": {"app": "server"}},
            "target": {"template": template("secret", json!(null))},
        });
        assert_eq!(pod_labels_in(&spec, ""), [labels("app=job"), labels("app=server")]);
    }
}
