//! Keeps a kustomize patch from also hitting other objects that originally had the same name.
//!
//! kustomize matches a patch's `target` against each object's original name and namespace as well as its current
//! ones. So the target `web` also hits `canary-web`, if that object is the same base under a `namePrefix`. A render
//! does not show original names, so every object whose name contains `web` is treated as being at risk.
//!
//! Those objects are *marked* with a temporary annotation, the real patch skips objects that have the annotation, and
//! a last patch removes the annotation again.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::{Patch, merge_patch_for, patches_for, regex_escaped, target_of, test_of};
use crate::model::{Id, Object, labels};
use crate::repair::Plan;
use crate::yaml::Path;

/// The annotation that other objects carry while an object's patches run, so that the patches skip them.
const MARK: &str = "selector-guard.dev/not-the-target";

/// Returns the patch that removes the [`MARK`] annotation. It is a JSON patch, because kustomize turns a `null`
/// annotation in a merge patch into the string "null" instead of deleting the annotation.
fn unmarking() -> Value {
    json!([{"op": "remove", "path": format!("/metadata/annotations/{}", MARK.replace('/', "~1"))}])
}

/// Whether a patch sets or removes the [`MARK`] annotation.
pub fn is_mark(body: &Value) -> bool {
    body["metadata"]["annotations"].get(MARK).is_some() || *body == unmarking()
}

/// Returns a regular expression for the names that contain `name` and are longer, such as `canary-web` for `web`.
fn longer_names_with(name: &str) -> String {
    format!(".+{name}.*|.*{name}.+")
}

/// Returns the name from which `longer_names_with` built a pattern. Any other pattern is returned unchanged.
pub fn name_in_pattern(pattern: &str) -> &str {
    pattern.strip_prefix(".+").and_then(|rest| rest.split_once(".*|")).map_or(pattern, |(name, _)| name)
}

/// Knows which objects of a render a patch's `target` could confuse with each other.
pub struct SimilarNames<'n> {
    render: &'n [Object],
    /// The render's objects, grouped by API group, kind and name.
    same_name: IndexMap<(&'n str, &'n str, &'n str), SameName<'n>>,
    /// Each kind and name that is contained in a longer name of the same kind, as `web` is in `canary-web`.
    inside_another: IndexSet<(&'n str, &'n str)>,
}

/// The objects that have the same kind and name, in different namespaces.
#[derive(Default)]
struct SameName<'t> {
    namespaces: BTreeSet<Option<&'t str>>,
    /// The distinct lists of patches that these objects need. If there is only one, a patch may safely hit them all.
    patches: IndexSet<Vec<Value>>,
    /// For each label, the number of these objects that have it.
    labels: IndexMap<(String, String), usize>,
}

impl<'n> SimilarNames<'n> {
    /// Indexes the render. `may_be_renamed` says whether a `namePrefix` or `nameSuffix` could have changed any name.
    pub fn new(render: &'n [Object], plan: &Plan, may_be_renamed: bool) -> Self {
        let key =
            |object: &'n Object| (object.id.group.as_str(), object.id.kind.as_str(), object.id.name.as_str());
        let mut same_name = IndexMap::<_, SameName>::new();
        for object in render {
            same_name.entry(key(object)).or_default().namespaces.insert(object.id.namespace.as_deref());
        }
        for (position, object) in render.iter().enumerate() {
            let Some(same_name) =
                same_name.get_mut(&key(object)).filter(|same_name| same_name.namespaces.len() > 1)
            else {
                continue;
            };
            same_name.patches.insert(
                plan.edits.get(&position).map(|edits| patches_for(object, edits)).unwrap_or_default(),
            );
            for label in object.labels() {
                *same_name.labels.entry(label).or_default() += 1;
            }
        }
        let by_name: IndexSet<_> = same_name.keys().map(|(_, kind, name)| (*kind, *name)).collect();
        // Only the names of patched objects matter, so only substrings of their lengths are looked up.
        let lengths: BTreeSet<_> = if may_be_renamed {
            plan.edits.keys().map(|position| render[*position].id.name.len()).collect()
        } else {
            BTreeSet::new()
        };
        let mut inside_another = IndexSet::new();
        for (kind, name) in &by_name {
            let parts = lengths.range(..name.len()).flat_map(|length| {
                (0..=name.len() - length).filter_map(move |start| name.get(start..start + length))
            });
            inside_another.extend(parts.map(|part| (*kind, part)).filter(|part| by_name.contains(part)));
        }
        Self { render, same_name, inside_another }
    }

    /// Gives the patches of the object at `position` a target that hits only that object. If other objects could
    /// match the target too, the result starts with patches that mark them, and ends with patches that unmark them.
    pub fn aimed_at(&self, position: usize, mut patches: Vec<Value>) -> Vec<Patch> {
        let object = &self.render[position];
        let Id { group, kind, name, namespace } = &object.id;
        let mut target = target_of(object);
        let like_target = |field: &str, pattern: String| {
            let mut other = target_of(object);
            other[field] = pattern.into();
            other
        };
        let mut others = Vec::new();
        if self.inside_another.contains(&(kind.as_str(), name.as_str())) {
            others.push(like_target("name", longer_names_with(&regex_escaped(name))));
        }
        let same_name = &self.same_name[&(group.as_str(), kind.as_str(), name.as_str())];
        if namespace.as_deref().is_none_or(|name| name == "default") {
            // kustomize treats `default` as the original namespace of any object whose base names no namespace. So
            // this target could also hit objects of the same name in every other namespace.
            let elsewhere: BTreeSet<_> = same_name
                .namespaces
                .iter()
                .flatten()
                .copied()
                .filter(|name| *name != "default")
                .map(regex_escaped)
                .collect();
            if !elsewhere.is_empty() {
                others.push(like_target("namespace", Vec::from_iter(elsewhere).join("|")));
            }
        } else if same_name.patches.len() > 1 {
            // An object of the same name in another namespace may have started in this namespace, and been moved by
            // an overlay's `namespace:`. The target would then hit both. Narrow the target by a label that only this
            // object has. If there is none, test the namespace, so that the build fails instead of patching the wrong
            // object.
            match same_name.unique_label_of(object) {
                Some(label) => target["labelSelector"] = label.into(),
                None => patches.insert(0, json!([test_of(object, &Path::dotted("metadata.namespace"))])),
            }
        }
        if !others.is_empty() {
            target["annotationSelector"] = format!("!{MARK}").into();
        }
        let marks = others.iter().map(|other| {
            let mut patch = merge_patch_for(object);
            patch["metadata"]["annotations"][MARK] = "true".into();
            Patch::new(other.clone(), &patch)
        });
        let own = patches.iter().map(|patch| Patch::new(target.clone(), patch));
        let unmarks = others.iter().map(|other| {
            let mut marked = other.clone();
            marked["annotationSelector"] = MARK.into();
            Patch::new(marked, &unmarking())
        });
        marks.chain(own).chain(unmarks).collect()
    }
}

impl SameName<'_> {
    /// Returns a label, as `key=value`, that `object` has and no other object of this name has. Labels that may
    /// change with a release, such as a version, are not used.
    fn unique_label_of(&self, object: &Object) -> Option<String> {
        let is_own = |label: &(String, String)| {
            !labels::may_be_volatile(&label.0) && self.labels.get(label) == Some(&1)
        };
        object.labels().into_iter().find(is_own).map(|(key, value)| format!("{key}={value}"))
    }
}
