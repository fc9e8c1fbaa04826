//! Finds the objects in a document, which may be a list of them.

use std::sync::Arc;

use super::diagnosis;
use crate::model::{Kind, Object, Origin, Place, group_of};
use crate::problem::{Error, Result};
use crate::yaml::{Node, Path, Source, Step};

/// Where an object lies in its stream.
pub struct Slot {
    pub document: usize,
    pub path: Path,
}

#[derive(Default)]
pub struct Contents {
    pub objects: Vec<Object>,
    /// One for each of `objects`.
    pub slots: Vec<Slot>,
    /// Objects of every kind.
    pub total: usize,
}

/// The row for a group and a kind, if objects of that kind are wanted.
pub type RowOf<'r> = &'r dyn Fn(Option<&str>, &str) -> Option<Arc<Kind>>;

pub struct Collector<'c> {
    pub source: &'c Arc<Source>,
    pub row_of: RowOf<'c>,
    pub contents: Contents,
}

impl Collector<'_> {
    /// `list` is the list that the node is an item of.
    pub fn collect(&mut self, node: &Node, slot: Slot, list: Option<&Node>) -> Result<()> {
        // The items of a typed list, as the API server sends it, do not repeat their type.
        let implied_kind = list
            .and_then(kind_of)
            .and_then(|kind| kind.strip_suffix("List"))
            .filter(|kind| !matches!(*kind, "" | "Resource"));
        let kind = kind_of(node).or(implied_kind.filter(|_| node.is_mapping()));
        // kubectl takes anything with a list of `items` for a list, whatever its kind.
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
    /// The slot of a part of what lies here.
    pub fn descend(&self, path: &Path) -> Self {
        Self { document: self.document, path: Path([&self.path.0[..], &path.0].concat()) }
    }
}
