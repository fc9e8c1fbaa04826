//! Decides which patches to keep when `selector-guard patches` updates a file that it wrote earlier.
//!
//! The render may have been built with the earlier patches already applied, or without them. So an earlier patch is
//! judged by what it would do to the render:
//!
//! - If it would change nothing, it may be the reason why the render needs no repair. It is kept, unless there
//!   is a sign that the render was built without it.
//! - If it would change the render, it is kept only if this run produces the same patch. Otherwise it is out of date.
//!
//! A *mark* is a patch that sets or removes a temporary annotation on objects with similar names. See `namesakes.rs`.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::namesakes::{is_mark, name_in_pattern};
use super::{Patch, regex_escaped, target_of};
use crate::input::Stream;
use crate::model::{Object, defaults};
use crate::problem::{Problem, Rule};
use crate::yaml::{self, Path, Source, Step};

/// Compares the patches in an existing file with the render, and with the patches that this run has produced.
pub struct PatchReview<'r> {
    /// The render's objects, keyed by kind and name and then by namespace. Names and namespaces are escaped as in a
    /// patch's `target`, so that a target can be looked up directly.
    objects: IndexMap<(&'r str, String), IndexMap<Value, Vec<&'r Object>>>,
    /// Every label key that any pod template in the render has.
    pod_label_keys: IndexSet<String>,
    /// The patches that this run has produced.
    fresh: &'r [Patch],
    /// The name of the existing file, for messages.
    file: &'r str,
    /// One problem for each earlier patch that was removed as out of date.
    pub problems: Vec<Problem>,
}

impl<'r> PatchReview<'r> {
    pub fn new(render: &'r [Object], fresh: &'r [Patch], file: &'r str) -> Self {
        let mut objects = IndexMap::<_, IndexMap<_, Vec<_>>>::new();
        for object in render {
            let namesakes =
                objects.entry((object.id.kind.as_str(), regex_escaped(&object.id.name))).or_default();
            namesakes.entry(target_of(object)["namespace"].clone()).or_default().push(object);
        }
        let pod_label_keys =
            render.iter().filter_map(Object::pod_labels).flatten().map(|(key, _)| key).collect();
        Self { objects, pod_label_keys, fresh, file, problems: Vec::new() }
    }

    /// Returns whether to keep each of the `earlier` patches, and the patches to append after them. A `None` in
    /// `earlier` stands for a patch that the user wrote, which is always kept.
    pub fn merge(&mut self, earlier: &[Option<Patch>]) -> (Vec<bool>, Vec<&'r Patch>) {
        let fresh_keys: IndexSet<_> = self.fresh.iter().map(Patch::key).collect();
        let read: Vec<_> = earlier
            .iter()
            .map(|patch| patch.as_ref().and_then(|patch| Some((patch, self.object_of(patch)?))))
            .collect();
        // If a patch that is already in the file would still change the render, then the render was built without the
        // file.
        let is_unpatched = read.iter().flatten().any(|(patch, (object, body))| {
            fresh_keys.contains(&patch.key()) && !is_mark(body) && would_change(object, body)
        });
        let mut stays = vec![true; earlier.len()];
        // The patches of one object must run in order, between the marks that protect objects with similar names. So
        // if an object has any new patch, all of its patches from this run are appended again, with the marks for its
        // name.
        let earlier_keys: IndexSet<_> = earlier.iter().flatten().map(Patch::key).collect();
        let renewed: IndexSet<_> = self
            .fresh
            .iter()
            .filter(|patch| !earlier_keys.contains(&patch.key()))
            .filter_map(|patch| Some(&self.object_of(patch)?.0.id))
            .collect();
        let renewed_names: IndexSet<_> = renewed.iter().map(|id| (&id.kind, &id.name)).collect();
        for (stays, (patch, (object, body))) in
            stays.iter_mut().zip(&read).filter_map(|(stays, read)| Some((stays, read.as_ref()?)))
        {
            if fresh_keys.contains(&patch.key()) {
                // A mark is never removed, because earlier patches that are kept may depend on it too.
                *stays = is_mark(body) || !renewed.contains(&object.id);
            } else if !is_mark(body)
                && (is_unpatched || would_change(object, body) || self.undoes_a_reverted_label(object, body))
            {
                *stays = false;
                let what = format!(
                    "removed its patch from {}, because the patch no longer fits the render",
                    self.file
                );
                self.problems.push(Problem::about(
                    Rule::PatchRemoved,
                    object,
                    &Path::dotted("metadata.name"),
                    what,
                ));
            }
        }
        let is_added = |patch: &&Patch| {
            !earlier_keys.contains(&patch.key())
                || self.object_of(patch).is_some_and(|(Object { id, .. }, body)| {
                    renewed.contains(id) || (is_mark(&body) && renewed_names.contains(&(&id.kind, &id.name)))
                })
        };
        (stays, self.fresh.iter().filter(is_added).collect())
    }

    /// Whether a JSON patch is out of date because the label that it removes from a selector is gone from the render.
    ///
    /// Such a patch first tests that a list item is as it was rendered, say a NetworkPolicy peer `app=web,team=a`,
    /// and then removes `team`. If no pod template has `team` any more, the label change was reverted. The patch's
    /// test would then fail the build.
    fn undoes_a_reverted_label(&self, object: &Object, body: &Value) -> bool {
        let (test, change) = (&body[0], &body[1]);
        let (tested, changed) =
            (test["path"].as_str().unwrap_or_default(), change["path"].as_str().unwrap_or_default());
        let rendered = changed.strip_prefix(tested).and_then(|within| test["value"].pointer(within));
        let mut keys = rendered
            .and_then(|selector| selector["matchLabels"].as_object())
            .into_iter()
            .flat_map(|labels| labels.keys());
        object.body().pointer(tested) != Some(&test["value"])
            && keys.any(|key| {
                change["value"]["matchLabels"][key].is_null() && !self.pod_label_keys.contains(key)
            })
    }

    /// Returns the object in the render that a patch targets, and the patch's parsed body. Returns `None` if the
    /// object is not in the render, or if selector-guard did not write the patch.
    fn object_of(&self, patch: &Patch) -> Option<(&'r Object, Value)> {
        let body = Stream::single(Source::from_text("patch", patch.patch.as_str()).ok()?).ok()??.value();
        // A patch that is not formatted exactly as selector-guard formats its patches was written by the user.
        if yaml::to_block(&body) != patch.patch {
            return None;
        }
        let name = name_in_pattern(patch.target["name"].as_str()?).to_owned();
        let namesakes = self.objects.get(&(patch.target["kind"].as_str()?, name.clone()))?;
        // A mark whose target has an exact name may have a pattern for several namespaces, such as `east|west`.
        let for_any_namespace = || {
            if is_mark(&body) && patch.target["name"] == name {
                namesakes.first().map(|(_, objects)| objects)
            } else {
                None
            }
        };
        let in_its_namespace = namesakes.get(&patch.target["namespace"]).or_else(for_any_namespace)?;
        let object =
            in_its_namespace.iter().find(|object| target_of(object)["group"] == patch.target["group"])?;
        (is_mark(&body) || is_about_labels(&body)).then_some((*object, body))
    }
}

/// Whether a patch looks like one of selector-guard's: a JSON patch that starts with a `test`, or a merge patch that
/// only sets labels and selectors or replaces whole fields. The formatting alone is not proof, because a user's
/// patch, such as one that sets an image, may happen to be formatted in the same way.
fn is_about_labels(body: &Value) -> bool {
    match body {
        Value::Array(operations) => operations.first().is_some_and(|first| first["op"] == "test"),
        _ => fields_set_by(body).iter().all(|(path, value)| {
            value["$patch"] == "replace"
                || ["labels", "selector"].iter().any(|field| path.0.contains(&Step::Key((*field).into())))
        }),
    }
}

/// Whether applying the patch `body` would change the object. `body` is a strategic merge patch or a JSON patch.
fn would_change(object: &Object, body: &Value) -> bool {
    let Value::Array(operations) = body else {
        let differs = |(path, value): &(Path, &Value)| {
            let mut value = (*value).clone();
            if let Some(map) = value.as_object_mut() {
                map.remove("$patch");
            }
            object.get(path) != value
        };
        return fields_set_by(body).iter().any(differs);
    };
    let Some(last) = operations.last().filter(|last| last["op"] != "test") else { return false };
    let (rendered, pointer) = (object.body(), last["path"].as_str().unwrap_or_default());
    match pointer.strip_suffix("/-") {
        Some(list) => !rendered
            .pointer(list)
            .and_then(Value::as_array)
            .is_some_and(|items| items.contains(&last["value"])),
        None => {
            defaults::pruned(&json!({"it": rendered.pointer(pointer)}))
                != defaults::pruned(&json!({"it": last["value"]}))
        }
    }
}

/// Returns the path and value of each field that a strategic merge patch sets. `apiVersion`, `kind` and
/// `metadata.name` are left out, because they only identify the object.
fn fields_set_by(body: &Value) -> Vec<(Path, &Value)> {
    let mut fields = Vec::new();
    let mut open = vec![(Path::default(), body)];
    while let Some((path, value)) = open.pop() {
        match value.as_object().filter(|map| !map.contains_key("$patch")) {
            Some(map) => {
                open.extend(map.iter().map(|(key, value)| (path.with(Step::Key(key.into())), value)))
            }
            None if ["apiVersion", "kind", "metadata.name"].contains(&path.to_string().as_str()) => {}
            None => fields.push((path, value)),
        }
    }
    fields
}
