//! Keeps a patch from hitting other objects that once had its object's name.
//!
//! kustomize matches a target against each object's original name and namespace as well as its present
//! ones. So `web` also hits `canary-web`, if that is the same base under a `namePrefix`. A render does not
//! show original names, so every object that could have had this one counts.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::{Patch, literal, merge_patch_for, patches_for, target_of, test_of};
use crate::model::{Id, Object, labels};
use crate::repair::Plan;
use crate::yaml::Path;

/// Set on those objects while the patches run, and taken off again.
const MARK: &str = "selector-guard.dev/not-the-target";

/// A JSON patch, since kustomize turns a merge patch's `null` annotation into the text "null".
fn unmarking() -> Value {
    json!([{"op": "remove", "path": format!("/metadata/annotations/{}", MARK.replace('/', "~1"))}])
}

/// Whether a patch sets the mark or takes it off.
pub fn is_mark(body: &Value) -> bool {
    body["metadata"]["annotations"].get(MARK).is_some() || *body == unmarking()
}

fn longer_names_with(name: &str) -> String {
    format!(".+{name}.*|.*{name}.+")
}

/// The name that a target's pattern was made from.
pub fn name_behind(pattern: &str) -> &str {
    pattern.strip_prefix(".+").and_then(|rest| rest.split_once(".*|")).map_or(pattern, |(name, _)| name)
}

pub struct Namesakes<'n> {
    render: &'n [Object],
    /// By group, kind and name.
    twins: IndexMap<(&'n str, &'n str, &'n str), Twins<'n>>,
    /// Kinds and names that are a part of a longer name of that kind.
    inside_another: IndexSet<(&'n str, &'n str)>,
}

/// The objects of one kind and name, in all namespaces.
#[derive(Default)]
struct Twins<'t> {
    namespaces: BTreeSet<Option<&'t str>>,
    /// The different sets of patches that they get.
    patches: IndexSet<Vec<Value>>,
    /// How many of them have each label.
    labels: IndexMap<(String, String), usize>,
}

impl<'n> Namesakes<'n> {
    pub fn new(render: &'n [Object], plan: &Plan, may_be_renamed: bool) -> Self {
        let key =
            |object: &'n Object| (object.id.group.as_str(), object.id.kind.as_str(), object.id.name.as_str());
        let mut twins = IndexMap::<_, Twins>::new();
        for object in render {
            twins.entry(key(object)).or_default().namespaces.insert(object.id.namespace.as_deref());
        }
        for (position, object) in render.iter().enumerate() {
            let Some(twins) = twins.get_mut(&key(object)).filter(|twins| twins.namespaces.len() > 1) else {
                continue;
            };
            twins.patches.insert(
                plan.edits.get(&position).map(|edits| patches_for(object, edits)).unwrap_or_default(),
            );
            object.labels().into_iter().for_each(|label| *twins.labels.entry(label).or_default() += 1);
        }
        let by_name: IndexSet<_> = twins.keys().map(|(_, kind, name)| (*kind, *name)).collect();
        let lengths: BTreeSet<_> = plan
            .edits
            .keys()
            .map(|position| render[*position].id.name.len())
            .filter(|_| may_be_renamed)
            .collect();
        let mut inside_another = IndexSet::new();
        for (kind, name) in &by_name {
            let parts = lengths.range(..name.len()).flat_map(|length| {
                (0..=name.len() - length).filter_map(move |start| name.get(start..start + length))
            });
            inside_another.extend(parts.map(|part| (*kind, part)).filter(|part| by_name.contains(part)));
        }
        Self { render, twins, inside_another }
    }

    /// The patches with a target that hits only this object, and whatever that takes before and after them.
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
            others.push(like_target("name", longer_names_with(&literal(name))));
        }
        let twins = &self.twins[&(group.as_str(), kind.as_str(), name.as_str())];
        if namespace.as_deref().is_none_or(|name| name == "default") {
            // That is where kustomize takes an object to have been if its base names no namespace.
            let elsewhere: BTreeSet<_> = twins
                .namespaces
                .iter()
                .flatten()
                .copied()
                .filter(|name| *name != "default")
                .map(literal)
                .collect();
            others.extend(
                (!elsewhere.is_empty())
                    .then(|| like_target("namespace", Vec::from_iter(elsewhere).join("|"))),
            );
        } else if twins.patches.len() > 1 {
            // Either may be the other's base, moved by `namespace`. No target can tell which, though a label may.
            match twins.label_of_only(object) {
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

impl Twins<'_> {
    fn label_of_only(&self, object: &Object) -> Option<String> {
        let is_own = |label: &(String, String)| {
            !labels::may_be_volatile(&label.0) && self.labels.get(label) == Some(&1)
        };
        object.labels().into_iter().find(is_own).map(|(key, value)| format!("{key}={value}"))
    }
}
