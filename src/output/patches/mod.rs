//! A repair as kustomize patches, for hosts that run no plugin.

mod earlier;
mod flux;
mod kustomize;
mod namesakes;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::earlier::Review;
use self::namesakes::Namesakes;
use crate::model::{Object, defaults, group_of};
use crate::problem::{Problem, Result};
use crate::repair::{Edit, Plan};
use crate::yaml::{self, Path, Source, Step};

/// The program that is to apply the patches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Patcher {
    /// Built-in transformers, to list last under `transformers:`
    Kustomize,
    /// The `spec.postRenderers` of a HelmRelease
    Flux,
}

/// The text of the patch file, and a problem for each patch of `existing` that had to go. `document` says which
/// document of `existing` is the HelmRelease to edit, for a file that has several.
pub fn write(
    patcher: Patcher,
    render: &[Object],
    plan: &Plan,
    existing: Option<Arc<Source>>,
    document: Option<usize>,
) -> Result<(String, Vec<Problem>)> {
    // Flux patches a chart's output as it is, so no object there has an earlier name.
    let namesakes = Namesakes::new(render, plan, patcher == Patcher::Kustomize);
    let mut fresh = Vec::new();
    for (position, edits) in &plan.edits {
        fresh.extend(namesakes.aimed_at(*position, patches_for(&render[*position], edits)));
    }
    let mut review = Review::new(render, &fresh, existing.as_ref().map_or("", |source| &source.name));
    let text = match patcher {
        Patcher::Kustomize => kustomize::write(&mut review, existing.clone()),
        Patcher::Flux => flux::write(&mut review, existing.clone(), document),
    };
    Ok((text?, review.problems))
}

/// What to change, and in which objects. Both patchers take these two fields.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    target: Value,
    patch: String,
}

impl Patch {
    fn new(target: Value, patch: &Value) -> Self {
        Self { target, patch: yaml::to_block(patch) }
    }

    /// `None` for a patch in some other form, such as one in a file of its own.
    fn read(value: &Value) -> Option<Self> {
        // A checkout may have changed the line ends.
        Some(Self {
            target: value.get("target")?.clone(),
            patch: value["patch"].as_str()?.replace("\r\n", "\n"),
        })
    }

    fn key(&self) -> String {
        format!("{}\n{}", defaults::pruned(&self.target), self.patch)
    }
}

fn patches_for(object: &Object, edits: &[Edit]) -> Vec<Value> {
    let (by_position, by_key): (Vec<&Edit>, Vec<&Edit>) =
        edits.iter().partition(|edit| edit.path.list_item().is_some());
    let merge = (!by_key.is_empty()).then(|| strategic_merge(object, &by_key));
    // Added peers go first, while the peer that they test for is still as rendered.
    let (added, replaced): (Vec<&Edit>, Vec<&Edit>) =
        by_position.iter().partition(|edit| is_added_item(object, edit));
    let operations = added
        .iter()
        .map(|edit| tested_addition(object, edit))
        .chain(replaced.iter().map(|edit| tested_replacement(object, edit)));
    merge.into_iter().chain(operations).collect()
}

/// kustomize reads a target's fields as regular expressions.
fn literal(text: &str) -> String {
    let escaped =
        |character| r"\.+*?()|[]{}^$".contains(character).then_some('\\').into_iter().chain([character]);
    text.chars().flat_map(escaped).collect()
}

fn target_of(object: &Object) -> Value {
    let mut target = json!({"kind": object.id.kind, "name": literal(&object.id.name)});
    target["group"] =
        match if object.api_version.is_empty() { &object.id.group } else { group_of(&object.api_version) } {
            // An empty group would match every group, and so Knative's Service too.
            "" => "^$".into(),
            group => group.into(),
        };
    Path::dotted("namespace").set(&mut target, json!(object.id.namespace.as_deref().map(literal)));
    target
}

fn merge_patch_for(object: &Object) -> Value {
    json!({"apiVersion": object.api_version, "kind": object.id.kind, "metadata": {"name": object.id.name}})
}

fn strategic_merge(object: &Object, edits: &[&Edit]) -> Value {
    let mut patch = merge_patch_for(object);
    for Edit { path, value } in edits {
        // In a merge patch null deletes, so it has to be written down rather than left out.
        let field = path.0.iter().fold(&mut patch, |parent, step| match step {
            Step::Key(key) => &mut parent[key.as_str()],
            Step::Index(_) => parent,
        });
        *field = value.value();
        if field.is_object() {
            field["$patch"] = "replace".into();
        }
    }
    patch
}

fn is_added_item(object: &Object, edit: &Edit) -> bool {
    matches!(edit.path.0.last(), Some(Step::Index(_))) && object.origin.node.find(&edit.path).is_none()
}

fn test_of(object: &Object, path: &Path) -> Value {
    json!({"op": "test", "path": path.pointer(), "value": object.get(path)})
}

/// A peer is added at the end of a list that still begins as it did.
fn tested_addition(object: &Object, edit: &Edit) -> Value {
    let list = edit.path.parent();
    json!([test_of(object, &list.with(Step::Index(0))), {"op": "add", "path": list.pointer() + "/-", "value": edit.value.value()}])
}

/// These lists have no key that a merge patch could name an item by. So that a later release cannot
/// move another item into this position unnoticed, the patch first tests that it is still the same one.
fn tested_replacement(object: &Object, edit: &Edit) -> Value {
    let item = edit.path.list_item().unwrap_or_default();
    let name = item.join("metadata.name");
    // A Calico rule holds two selectors, and the patch for one must not fail the test for the other.
    let whole = if edit.value.as_str().is_some() { edit.path.clone() } else { item };
    let test = test_of(object, if object.get(&name).is_string() { &name } else { &whole });
    let path = edit.path.pointer();
    match (edit.value.value(), edit.path.0.last()) {
        // A later release may have nothing there to remove, which would be an error.
        (Value::Null, _) => {
            json!([test, {"op": "add", "path": path, "value": {}}, {"op": "remove", "path": path}])
        }
        (value, Some(Step::Index(_))) => json!([test, {"op": "replace", "path": path, "value": value}]),
        // For a key, `add` sets it whether or not it is there.
        (value, _) => json!([test, {"op": "add", "path": path, "value": value}]),
    }
}
