//! Writes a repair as kustomize patches. This is for tools that cannot run selector-guard as a plugin, such as Flux.

mod earlier;
mod flux;
mod kustomize;
mod namesakes;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::earlier::PatchReview;
use self::namesakes::SimilarNames;
use crate::model::{Object, defaults, group_of};
use crate::problem::{Problem, Result};
use crate::repair::{Edit, Plan};
use crate::yaml::{self, Path, Source, Step};

/// The tool that will apply the patches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Patcher {
    /// Built-in transformers, to list last under `transformers:`
    Kustomize,
    /// The `spec.postRenderers` of a HelmRelease
    Flux,
}

/// Returns the text of the patch file for a plan, and a problem for each patch that was removed from `existing` as
/// out of date. If `existing` has several HelmReleases, `document` is the index of the one to edit.
pub fn write(
    patcher: Patcher,
    render: &[Object],
    plan: &Plan,
    existing: Option<Arc<Source>>,
    document: Option<usize>,
) -> Result<(String, Vec<Problem>)> {
    // Only kustomize can have renamed an object, with `namePrefix` or `nameSuffix`. Flux patches a chart's output
    // directly, so every object there still has its original name.
    let similar_names = SimilarNames::new(render, plan, patcher == Patcher::Kustomize);
    let mut fresh = Vec::new();
    for (position, edits) in &plan.edits {
        fresh.extend(similar_names.aimed_at(*position, patches_for(&render[*position], edits)));
    }
    let mut review = PatchReview::new(render, &fresh, existing.as_ref().map_or("", |source| &source.name));
    let text = match patcher {
        Patcher::Kustomize => kustomize::write(&mut review, existing.clone()),
        Patcher::Flux => flux::write(&mut review, existing.clone(), document),
    };
    Ok((text?, review.problems))
}

/// One patch and the `target` that selects its objects. A kustomize `PatchTransformer` and a Flux post-renderer both
/// have these two fields.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    target: Value,
    patch: String,
}

impl Patch {
    fn new(target: Value, patch: &Value) -> Self {
        Self { target, patch: yaml::to_block(patch) }
    }

    /// Reads the `target` and `patch` fields. Returns `None` if either is missing, as when the patch is given by
    /// `path`.
    fn read(value: &Value) -> Option<Self> {
        // Git may have converted the file to CRLF line endings on checkout.
        Some(Self {
            target: value.get("target")?.clone(),
            patch: value["patch"].as_str()?.replace("\r\n", "\n"),
        })
    }

    /// Returns a string that is equal for two patches with the same target and the same body.
    fn key(&self) -> String {
        format!("{}\n{}", defaults::pruned(&self.target), self.patch)
    }
}

/// Turns the edits of one object into patch bodies. The edits outside lists share one strategic merge patch. Each
/// edit inside a list gets a JSON patch, which can address an item by its index.
fn patches_for(object: &Object, edits: &[Edit]) -> Vec<Value> {
    let (by_position, by_key): (Vec<&Edit>, Vec<&Edit>) =
        edits.iter().partition(|edit| edit.path.list_item().is_some());
    let merge = (!by_key.is_empty()).then(|| strategic_merge(object, &by_key));
    // Patches that add a policy peer come first. Each tests the list's first peer, so it must run before another
    // patch changes that peer.
    let (added, replaced): (Vec<&Edit>, Vec<&Edit>) =
        by_position.iter().partition(|edit| is_added_item(object, edit));
    let operations = added
        .iter()
        .map(|edit| tested_addition(object, edit))
        .chain(replaced.iter().map(|edit| tested_replacement(object, edit)));
    merge.into_iter().chain(operations).collect()
}

/// Escapes `text` for a patch's `target`, whose fields kustomize reads as regular expressions. `web.v1` becomes
/// `web\.v1`.
fn regex_escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if r"\.+*?()|[]{}^$".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Returns the patch `target` that selects an object by its group, kind, name and namespace.
fn target_of(object: &Object) -> Value {
    let mut target = json!({"kind": object.id.kind, "name": regex_escaped(&object.id.name)});
    target["group"] =
        match if object.api_version.is_empty() { &object.id.group } else { group_of(&object.api_version) } {
            // An empty `group` matches every group, so a patch for a core Service would also hit a Knative Service.
            "" => "^$".into(),
            group => group.into(),
        };
    Path::dotted("namespace").set(&mut target, json!(object.id.namespace.as_deref().map(regex_escaped)));
    target
}

fn merge_patch_for(object: &Object) -> Value {
    json!({"apiVersion": object.api_version, "kind": object.id.kind, "metadata": {"name": object.id.name}})
}

fn strategic_merge(object: &Object, edits: &[&Edit]) -> Value {
    let mut patch = merge_patch_for(object);
    for Edit { path, value } in edits {
        // `Path::set` cannot be used here, because it removes a key that is set to null. A merge patch needs the
        // explicit null in order to delete the field.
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

/// Returns a JSON patch that appends an item, such as a policy peer, to a list. The patch first tests that the list's
/// first item is still as rendered, so that it fails instead of extending the wrong list.
fn tested_addition(object: &Object, edit: &Edit) -> Value {
    let list = edit.path.parent();
    json!([test_of(object, &list.with(Step::Index(0))), {"op": "add", "path": list.pointer() + "/-", "value": edit.value.value()}])
}

/// Returns a JSON patch that sets or removes a value inside a list item.
///
/// Lists such as a NetworkPolicy's peers have no merge key, so the patch must address the item by its index. A later
/// release could move another item to that index, so the patch first tests that the item is still the same.
fn tested_replacement(object: &Object, edit: &Edit) -> Value {
    let item = edit.path.list_item().unwrap_or_default();
    let name = item.join("metadata.name");
    // A Calico selector is a string, and one Calico rule can have two. Only the edited selector is tested, so that
    // patching the first does not make the test for the second fail.
    let whole = if edit.value.as_str().is_some() { edit.path.clone() } else { item };
    let test = test_of(object, if object.get(&name).is_string() { &name } else { &whole });
    let path = edit.path.pointer();
    match (edit.value.value(), edit.path.0.last()) {
        // `remove` fails if the field is missing, as it may be in a later release. Adding the field first avoids
        // that.
        (Value::Null, _) => {
            json!([test, {"op": "add", "path": path, "value": {}}, {"op": "remove", "path": path}])
        }
        (value, Some(Step::Index(_))) => json!([test, {"op": "replace", "path": path, "value": value}]),
        // `add` sets a key whether or not the key exists, while `replace` fails for a missing key.
        (value, _) => json!([test, {"op": "add", "path": path, "value": value}]),
    }
}
