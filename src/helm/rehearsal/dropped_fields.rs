//! Reports fields that the API server does not know. Under client-side apply, as in Helm 3, the server drops such a
//! field and only sends a `Warning` header. Under server-side apply it refuses the object.
//!
//! A common cause is a new field in a CRD in the chart's `crds/` folder, because Helm never upgrades those CRDs.

use serde_json::Value;

use crate::cluster::dry_run::{DryRunStep, Manifests};
use crate::helm::wrapper::release::Release;
use crate::input::Stream;
use crate::problem::{Problem, Rule, listed};
use crate::repair::Plan;
use crate::yaml::{Path, Source};

/// Adds a problem for each object that would lose fields. If an object is refused because the cluster's CRD is
/// older than the chart's, the help line of that refusal is changed to say so.
pub fn review(steps: &[DryRunStep], release: &Release, manifests: &Manifests, plan: &mut Plan) {
    for step in steps {
        let dropped: Vec<_> = step
            .warnings
            .iter()
            .filter_map(|text| text.strip_prefix("unknown field \"")?.strip_suffix('"'))
            .collect();
        if let Some(failure) = &step.refusal {
            // The refusal of an unknown field ends like this: `.spec.size: field not declared in schema`.
            let undeclared = failure
                .message()
                .split(": field not declared in schema")
                .filter_map(|before| before.rsplit(' ').next()?.strip_prefix('.'));
            let Some(help) = help_for_outdated_crd(step, &undeclared.collect::<Vec<_>>(), release) else {
                continue;
            };
            let id = manifests.of(step).id;
            for refusal in
                plan.predicted_refusals.iter_mut().filter(|refusal| refusal.object_id() == Some(&id))
            {
                refusal.help = Some(help.clone().into());
            }
        } else if !dropped.is_empty() && !steps.iter().any(|other| may_update_the_crd(other, step)) {
            let what = format!(
                "the API server does not know {}, and will store the object without it",
                listed(dropped.iter().map(|field| format!("`{field}`")))
            );
            let help = help_for_outdated_crd(step, &dropped, release)
                .unwrap_or_else(|| "check the field's spelling and its indentation".into());
            plan.problems.push(
                Problem::about(Rule::FieldDropped, &manifests.of(step), &Path::dotted("metadata.name"), what)
                    .with_help(help),
            );
        }
    }
}

/// Whether the step `other` may add the unknown field to the CRD of `step`'s object. That is so if `other` changes
/// a CRD of the same API group, or is a `pre-` hook Job or Pod, which could do the same.
fn may_update_the_crd(other: &DryRunStep, step: &DryRunStep) -> bool {
    let is_its_crd =
        other.id.kind == "CustomResourceDefinition" && other.after["spec"]["group"] == step.id.group;
    let runs_first = other.runs_a_program()
        && other.after["metadata"]["annotations"]["helm.sh/hook"]
            .as_str()
            .is_some_and(|events| events.contains("pre-"));
    step.is_about_a_custom_resource() && (runs_first || (is_its_crd && other.changes_content()))
}

/// Returns advice to update the CRD, if the chart's `crds/` folder declares one of the `fields` that the API server
/// does not know.
fn help_for_outdated_crd(step: &DryRunStep, fields: &[&str], release: &Release) -> Option<String> {
    if fields.is_empty() || !step.is_about_a_custom_resource() {
        return None;
    }
    release.crd_files().filter(|(_, text)| text.contains(&step.id.group)).find_map(|(file, text)| {
        let stream = Stream::read_all(Source::from_text(file, text).ok()?).ok()?;
        let is_its_crd = |crd: &Value| crd["spec"]["group"] == step.id.group && crd["spec"]["names"]["kind"] == step.id.kind;
        let crd = stream.roots().map(|root| root.value()).find(is_its_crd)?;
        let mut schemas = crd["spec"]["versions"].as_array()?.iter().map(|version| &version["schema"]["openAPIV3Schema"]);
        let name = crd["metadata"]["name"].as_str()?;
        schemas.any(|schema| fields.iter().any(|field| declares(schema, field))).then(|| {
            format!("the cluster's CRD {name} is older than the chart's, and Helm never upgrades `crds/`; first apply the chart's {file} with `kubectl apply --server-side`")
        })
    })
}

/// Whether an OpenAPI schema declares `field`, which is a path such as `spec.ports[0].name`.
fn declares(schema: &Value, field: &str) -> bool {
    let mut inner = schema;
    for part in field.split('.') {
        let (key, has_items) = part.split_once('[').map_or((part, false), |(key, _)| (key, true));
        inner = inner["properties"].get(key).unwrap_or(&inner["additionalProperties"]);
        if has_items {
            inner = &inner["items"];
        }
    }
    inner.is_object()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_field_is_looked_up_through_lists() {
        let schema =
            json!({"properties": {"shelves": {"items": {"properties": {"lining": {"type": "string"}}}}}});
        assert!(super::declares(&schema, "shelves[0].lining"));
        assert!(!super::declares(&schema, "shelves[0].colour") && !super::declares(&schema, "lining"));
    }
}
