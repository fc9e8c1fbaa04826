//! Finds pod templates inside custom resources that the kinds table does not describe, such as a KEDA ScaledJob.
//!
//! Such an object is never edited, so its pods get their rendered labels even where the release's Deployment is
//! pinned to the old ones. A policy over the whole release must go on covering those pods. They therefore count
//! among the policy's targets, and the repair either finds a selector for both the old and the new labels, or is
//! refused.

use indexmap::IndexSet;
use serde_json::Value;

use super::Workload;
use crate::baseline::Baseline;
use crate::input::Render;
use crate::model::{Id, Labels, labels};
use crate::selection::PodSet;

/// The labels of one pod template inside the custom resource `id`.
pub struct ForeignPods {
    id: Id,
    labels: Labels,
}

impl ForeignPods {
    /// Returns the pod templates inside the render's custom resources, such as a KEDA ScaledJob. They matter only if a
    /// workload's selector is pinned and the render has a policy, such as a NetworkPolicy, so otherwise the list is
    /// empty. To save time, only documents that mention the value of a pinned workload's pod label are parsed.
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

    /// Describes these pods for the index. They are marked as incidental, so only a policy takes them as a target.
    pub fn pod_set(&self) -> PodSet<'_> {
        PodSet {
            rendered: Some(&self.labels),
            repaired: Some(&self.labels),
            is_incidental: true,
            ..PodSet::running(&self.id, None)
        }
    }
}

/// Returns the labels of every pod template in `value`, which is the field named `key`. A pod template is recognised
/// by its `spec.containers`, or by a field name: `podTemplate`, `podMetadata` or `podLabels`.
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
