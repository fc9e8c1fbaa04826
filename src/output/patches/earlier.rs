//! Decides which patches of an existing output may stay.
//!
//! The render may have been built with those patches or without. One that would change nothing in the
//! render may be the reason that it needs no repair, and stays. One that would change it is either among
//! today's patches, or wrong.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::namesakes::{is_mark, name_behind};
use super::{Patch, literal, target_of};
use crate::input::Stream;
use crate::model::{Object, defaults};
use crate::problem::{Problem, Rule};
use crate::yaml::{self, Path, Source, Step};

pub struct Review<'r> {
    /// By kind and by name, as a target writes it, and then by namespace.
    objects: IndexMap<(&'r str, String), IndexMap<Value, Vec<&'r Object>>>,
    /// Of all the render's templates.
    pod_label_keys: IndexSet<String>,
    fresh: &'r [Patch],
    file: &'r str,
    pub problems: Vec<Problem>,
}

impl<'r> Review<'r> {
    pub fn new(render: &'r [Object], fresh: &'r [Patch], file: &'r str) -> Self {
        let mut objects = IndexMap::<_, IndexMap<_, Vec<_>>>::new();
        for object in render {
            let namesakes = objects.entry((object.id.kind.as_str(), literal(&object.id.name))).or_default();
            namesakes.entry(target_of(object)["namespace"].clone()).or_default().push(object);
        }
        let pod_label_keys =
            render.iter().filter_map(Object::pod_labels).flatten().map(|(key, _)| key).collect();
        Self { objects, pod_label_keys, fresh, file, problems: Vec::new() }
    }

    /// Which of the earlier patches stay, and the patches to add after them. `None` is one of the user's own.
    pub fn merge(&mut self, earlier: &[Option<Patch>]) -> (Vec<bool>, Vec<&'r Patch>) {
        let fresh_keys: IndexSet<_> = self.fresh.iter().map(Patch::key).collect();
        let read: Vec<_> = earlier
            .iter()
            .map(|patch| patch.as_ref().and_then(|patch| Some((patch, self.object_of(patch)?))))
            .collect();
        // A patch that is in the file and still has work to do shows that the render was built without the file.
        let is_unpatched = read.iter().flatten().any(|(patch, (object, body))| {
            fresh_keys.contains(&patch.key()) && !is_mark(body) && changes(object, body)
        });
        let mut stays = vec![true; earlier.len()];
        // An object's patches run in order, between marks on its namesakes. If one is new, all of today's are
        // written anew, and so are the marks for that name.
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
                // Marks also guard the earlier patches that stay, so they are only ever added to.
                *stays = is_mark(body) || !renewed.contains(&object.id);
            } else if !is_mark(body)
                && (is_unpatched || changes(object, body) || self.undoes_a_reverted_label(object, body))
            {
                *stays = false;
                let what =
                    format!("took its patch out of {}, since that no longer fits the render", self.file);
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

    /// A patch of a list item first tests for the item as it was rendered. If it asked for a pod label that
    /// the patch takes out and that no pod has any more, the change was taken back, and that test now fails.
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

    /// The render's object that a patch was written for, and the patch's body.
    fn object_of(&self, patch: &Patch) -> Option<(&'r Object, Value)> {
        let body = Stream::single(Source::from_text("patch", patch.patch.as_str()).ok()?).ok()??.value();
        // Whatever is not laid out just as this program writes it is the user's own.
        if yaml::to_block(&body) != patch.patch {
            return None;
        }
        let name = name_behind(patch.target["name"].as_str()?).to_owned();
        let namesakes = self.objects.get(&(patch.target["kind"].as_str()?, name.clone()))?;
        let for_any_namespace = || {
            namesakes
                .first()
                .map(|(_, objects)| objects)
                .filter(|_| is_mark(&body) && patch.target["name"] == name)
        };
        let in_its_namespace = namesakes.get(&patch.target["namespace"]).or_else(for_any_namespace)?;
        let object =
            in_its_namespace.iter().find(|object| target_of(object)["group"] == patch.target["group"])?;
        (is_mark(&body) || is_about_labels(&body)).then_some((*object, body))
    }
}

/// A user's patch of, say, an image may happen to be laid out in the same way.
fn is_about_labels(body: &Value) -> bool {
    match body {
        Value::Array(operations) => operations.first().is_some_and(|first| first["op"] == "test"),
        _ => fields_set_by(body).iter().all(|(path, value)| {
            value["$patch"] == "replace"
                || ["labels", "selector"].iter().any(|field| path.0.contains(&Step::Key((*field).into())))
        }),
    }
}

/// Whether applying it would change the object.
fn changes(object: &Object, body: &Value) -> bool {
    let Value::Array(operations) = body else {
        let differs = |(path, value): &(Path, &Value)| {
            let mut value = (*value).clone();
            value.as_object_mut().into_iter().for_each(|map| drop(map.remove("$patch")));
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

/// The fields that a strategic merge patch sets, its own name aside.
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
