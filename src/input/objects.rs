//! Finds the Kubernetes objects in a parsed document, which is either one object or a list of objects.

use std::sync::Arc;

use super::diagnosis;
use crate::model::{Kind, Object, Origin, Place, group_of};
use crate::problem::{Error, Result};
use crate::yaml::{Node, Path, Source, Step};

/// Where an object is in its stream: the index of its document, and its path in that document. The path is empty for
/// a top-level object, and is `items[2]` for the third item of a list.
pub struct Slot {
    pub document: usize,
    pub path: Path,
}

/// The objects that were found in a stream.
#[derive(Default)]
pub struct Contents {
    /// The objects whose kind was asked for.
    pub objects: Vec<Object>,
    /// `slots[i]` says where `objects[i]` is.
    pub slots: Vec<Slot>,
    /// The number of objects of any kind, including those that are not in `objects`.
    pub total: usize,
}

/// Looks up an API group and a kind in the table of kinds. It returns `None` for a kind that should not be collected.
pub type RowOf<'r> = &'r dyn Fn(Option<&str>, &str) -> Option<Arc<Kind>>;

pub struct Collector<'c> {
    pub source: &'c Arc<Source>,
    pub row_of: RowOf<'c>,
    pub contents: Contents,
}

impl Collector<'_> {
    /// Adds the object at `node` to the contents, or each of its items if `node` is a list. If `node` is itself an
    /// item, `list` is the list that contains it.
    pub fn collect(&mut self, node: &Node, slot: Slot, list: Option<&Node>) -> Result<()> {
        // The API server leaves `kind` and `apiVersion` out of the items of a typed list. The items of a
        // `DeploymentList` are therefore taken to be Deployments.
        let implied_kind = list
            .and_then(kind_of)
            .and_then(|kind| kind.strip_suffix("List"))
            .filter(|kind| !matches!(*kind, "" | "Resource"));
        let kind = kind_of(node).or(if node.is_mapping() { implied_kind } else { None });
        // kubectl treats any object that has `items` as a list, even if its kind does not end in `List`.
        let is_a_list = |items: &&Node| kind.is_none_or(|kind| kind.ends_with("List")) || has_objects(items);
        if let Some(items) = node.get("items").filter(is_a_list) {
            if items.items().is_none() && !items.is_null() {
                return Err(Error::new("`items` must be a list").at(self.source.locate(items.span())));
            }
            for (index, item) in items.items().into_iter().flatten().enumerate() {
                let path = slot.path.join("items").with(Step::Index(index));
                self.collect(item, Slot { document: slot.document, path }, Some(node))?;
            }
            return Ok(());
        }
        let Some(kind) = kind else {
            let was_meant_as_one = ["apiVersion", "kind"].iter().any(|key| node.get(key).is_some())
                && node.get("metadata").is_some();
            let is_data = node.is_null() || (node.is_mapping() && !was_meant_as_one);
            return if is_data { Ok(()) } else { Err(diagnosis::not_an_object(self.source, node)) };
        };
        let api_version = node
            .get("apiVersion")
            .or(implied_kind.and(list).and_then(|list| list.get("apiVersion")))
            .and_then(Node::as_str);
        if let Some(row) = (self.row_of)(api_version.map(group_of), kind) {
            let place = Place::Text { source: self.source.clone(), index: self.contents.total };
            self.contents.objects.push(Object::new(
                row,
                api_version.unwrap_or_default(),
                Origin { node: node.clone(), place },
            ));
            self.contents.slots.push(slot);
        }
        self.contents.total += 1;
        Ok(())
    }
}

fn has_objects(items: &Node) -> bool {
    items.items().into_iter().flatten().any(|item| kind_of(item).is_some())
}

pub fn kind_of(node: &Node) -> Option<&str> {
    node.get("kind")?.as_str()
}

impl Slot {
    /// Returns the slot of the field at `path` inside this object.
    pub fn descend(&self, path: &Path) -> Self {
        Self { document: self.document, path: Path([&self.path.0[..], &path.0].concat()) }
    }
}
