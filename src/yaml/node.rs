//! The tree of a parsed document. Each node has a value, and the byte offsets at which the value is written.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, Value};
use smol_str::SmolStr;

use super::path::{Path, Step};
use super::scalar::Scalar;

/// A scalar, mapping, list or alias in a document. Cloning is cheap, because the children are shared.
#[derive(Clone, Debug)]
pub struct Node {
    /// The offset just past the `:` or `-` that introduces the node, and so before any anchor or tag.
    pub(super) opening: usize,
    /// The bytes of the value itself. A mapping or list in block style ends with its last value, so a trailing
    /// comment is not included.
    pub(super) span: Range<usize>,
    pub(super) anchor: Option<AnchorId>,
    pub(super) data: Data,
}

pub(super) type AnchorId = std::num::NonZeroU32;

#[derive(Clone, Debug)]
pub(super) enum Data {
    Scalar(Scalar, Quoting),
    Mapping(Arc<[Member]>, Layout),
    List(Arc<[Member]>, Layout),
    Alias(Arc<Node>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quoting {
    Plain,
    Single,
    Double,
    /// A block scalar, which starts with `|` or `>`.
    Block,
    /// The value is omitted (`key:`) or has a tag (`!!str 1`). Replacing only the node's span would not give the
    /// intended value, so an edit must rewrite everything after the `:` or `-`.
    Irregular,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    /// Indented, with one member on each line.
    Block,
    /// In brackets, as in `{app: web}` or `[a, b]`.
    Flow,
    /// The `a: b` of `[a: b]`, a mapping with no braces.
    Pair,
}

/// An entry of a mapping or an item of a list.
#[derive(Clone, Debug)]
pub(super) struct Member {
    /// The offset of the entry's key, or of the item's dash.
    pub start: usize,
    pub key: Key,
    pub value: Node,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Key {
    Name(SmolStr),
    /// The merge key `<<`, which copies in the entries of other mappings.
    Merge,
    /// A list item, which has no key.
    Item,
}

/// The changes to a collection, grouped by the key or index that they go through. Each change has the rest of its
/// path and the new value.
type ChangesByStep<'c> = IndexMap<Step, Vec<(&'c [Step], &'c Node)>>;

/// Returns a copy of a mapping with the changes applied. Setting a key to null removes the key.
fn changed_mapping(members: &[Member], changes: ChangesByStep) -> Data {
    let mut is_present = vec![false; changes.len()];
    let changed = |member: &Member, changes: &[(&[Step], &Node)]| {
        let value = member.value.with(changes);
        (!value.is_null()).then(|| Member { value, key: member.key.clone(), ..*member })
    };
    let mut result = Vec::with_capacity(members.len() + changes.len());
    for member in members {
        let Key::Name(name) = &member.key else { continue };
        match changes.get_full(&Step::Key(name.clone())) {
            Some((position, _, changes)) => {
                is_present[position] = true;
                result.extend(changed(member, changes));
            }
            None => result.push(member.clone()),
        }
    }
    for ((step, changes), _) in changes.iter().zip(is_present).filter(|(_, is_present)| !is_present) {
        let Step::Key(name) = step else { continue };
        result.extend(changed(
            &Member { start: 0, key: Key::Name(name.clone()), value: Node::from(&Value::Null) },
            changes,
        ));
    }
    Data::Mapping(result.into(), Layout::Flow)
}

/// Returns a copy of a list with the changes applied. A change to the index just past the end appends an item.
fn changed_list(items: &[Member], changes: ChangesByStep) -> Data {
    let mut items = items.to_vec();
    for (step, changes) in changes {
        let Step::Index(index) = step else { continue };
        if index == items.len() {
            items.push(Member { start: 0, key: Key::Item, value: Node::from(&Value::Null) });
        }
        if let Some(item) = items.get_mut(index) {
            item.value = item.value.with(&changes);
        }
    }
    Data::List(items.into(), Layout::Flow)
}

impl Node {
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// Converts the node to a JSON value, with aliases and `<<` merge keys resolved. If a key appears twice, the
    /// later entry wins, even if that entry comes from a `<<`.
    pub fn value(&self) -> Value {
        match &self.data {
            Data::Scalar(scalar, _) => scalar.value(),
            Data::Alias(target) => target.value(),
            Data::List(items, _) => items.iter().map(|item| item.value.value()).collect(),
            Data::Mapping(entries, _) => {
                let mut map = Map::with_capacity(entries.len());
                for entry in entries.iter() {
                    match &entry.key {
                        Key::Name(name) => drop(map.insert(name.to_string(), entry.value.value())),
                        Key::Merge | Key::Item => map.extend(merged(entry.value.value())),
                    }
                }
                map.into()
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// Returns the node at a dotted path such as `spec.selector`.
    pub fn at(&self, keys: &str) -> Option<&Node> {
        keys.split(['.']).filter(|key| !key.is_empty()).try_fold(self, Node::get)
    }

    /// Returns every path in this node that matches a dotted pattern, in which `key[]` stands for each item of a
    /// list. For example, `spec.ingress[].from` may give `spec.ingress[0].from` and `spec.ingress[1].from`.
    pub fn expand(&self, pattern: &str) -> Vec<Path> {
        if pattern.is_empty() {
            return vec![Path::default()];
        }
        let (keys, rest) =
            pattern.split_once('[').map(|(keys, rest)| (keys, rest.trim_start_matches(']'))).unzip();
        let keys = keys.unwrap_or(pattern);
        let Some(node) = self.at(keys) else { return Vec::new() };
        let Some(rest) = rest else { return vec![Path::dotted(keys)] };
        let mut paths = Vec::new();
        for (index, item) in node.items().into_iter().flatten().enumerate() {
            let item_path = Path::dotted(keys).with(Step::Index(index));
            paths.extend(
                item.expand(rest).into_iter().map(|inner| Path([item_path.0.clone(), inner.0].concat())),
            );
        }
        paths
    }

    /// Whether this offset lies inside a `[…]` or a `{…}`.
    pub(super) fn is_in_brackets(&self, offset: usize) -> bool {
        match &self.data {
            Data::Mapping(_, Layout::Flow) | Data::List(_, Layout::Flow) => self.span.contains(&offset),
            Data::Mapping(members, _) | Data::List(members, _) => {
                let before = &members[..members.partition_point(|member| member.start <= offset)];
                before.last().is_some_and(|member| member.value.is_in_brackets(offset))
            }
            Data::Scalar(..) | Data::Alias(_) => false,
        }
    }

    /// Returns a copy of this node with the value at each path replaced, in order, as [`Path::set`] would do it.
    ///
    /// Unchanged parts are shared with the original. Each mapping or list that contains a change is copied once,
    /// however many changes it contains.
    pub fn with(&self, changes: &[(&[Step], &Self)]) -> Self {
        if let Some(last) = changes.iter().rposition(|(steps, _)| steps.is_empty()) {
            return changes[last].1.with(&changes[last + 1..]);
        }
        let mut by_step = IndexMap::<Step, Vec<_>>::new();
        for (steps, value) in changes {
            by_step.entry(steps[0].clone()).or_default().push((&steps[1..], *value));
        }
        let data = match (by_step.keys().next(), self.resolved()) {
            (Some(Step::Key(_)), Data::Mapping(members, _))
                if members.iter().any(|member| member.key == Key::Merge) =>
            {
                return Self::from(&self.value()).with(changes);
            }
            (Some(Step::Key(_)), Data::Mapping(members, _)) => changed_mapping(members, by_step),
            (Some(Step::Key(_)), _) if self.is_null() => changed_mapping(&[], by_step),
            (Some(Step::Index(_)), Data::List(items, _)) => changed_list(items, by_step),
            _ => return self.clone(),
        };
        Self { opening: 0, span: 0..0, anchor: None, data }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self.resolved() {
            Data::Scalar(scalar, _) => scalar.as_str(),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.resolved(), Data::Scalar(scalar, _) if scalar.as_str().is_none() && scalar.value().is_null())
    }

    pub fn is_mapping(&self) -> bool {
        matches!(self.resolved(), Data::Mapping(..))
    }

    /// Returns the items of a list, or `None` if the node is not a list.
    pub fn items(&self) -> Option<impl DoubleEndedIterator<Item = &Node>> {
        match self.resolved() {
            Data::List(items, _) => Some(items.iter().map(|item| &item.value)),
            _ => None,
        }
    }

    /// Returns the byte range of the field at `path`, including its key. If the field does not exist, returns the
    /// range of its nearest ancestor that does.
    pub fn span_of(&self, path: &Path) -> Range<usize> {
        let members =
            path.0.iter().scan(self, |node, step| node.member(step).inspect(|next| *node = &next.value));
        members.last().map_or_else(|| self.span(), |member| member.start..member.value.span.end)
    }

    pub fn find(&self, path: &Path) -> Option<&Node> {
        path.0.iter().try_fold(self, |node, step| node.member(step).map(|member| &member.value))
    }

    pub(super) fn members(&self) -> &[Member] {
        match &self.data {
            Data::Mapping(members, _) | Data::List(members, _) => members,
            Data::Scalar(..) | Data::Alias(_) => &[],
        }
    }

    fn resolved(&self) -> &Data {
        match &self.data {
            Data::Alias(target) => &target.data,
            data => data,
        }
    }

    pub(super) fn member(&self, step: &Step) -> Option<&Member> {
        match (step, self.resolved()) {
            (Step::Key(key), _) => self.entry(key),
            (Step::Index(index), Data::List(items, _)) => items.get(*index),
            (Step::Index(_), _) => None,
        }
    }

    /// Finds the mapping entry for `key`, looking through `<<` merge keys too. The search runs backwards, because the
    /// last of two equal keys wins.
    fn entry(&self, key: &str) -> Option<&Member> {
        let Data::Mapping(entries, _) = self.resolved() else { return None };
        for entry in entries.iter().rev() {
            let found = match &entry.key {
                Key::Name(name) => (name == key).then_some(entry),
                Key::Merge | Key::Item => match entry.value.items() {
                    Some(mut sources) => sources.find_map(|source| source.entry(key)),
                    None => entry.value.entry(key),
                },
            };
            if found.is_some() {
                return found;
            }
        }
        None
    }
}

/// Builds a node for a value that has no YAML text, such as a response from the API server. All its spans are empty.
impl From<&Value> for Node {
    fn from(value: &Value) -> Self {
        let member = |key, value| Member { start: 0, key, value: Self::from(value) };
        let scalar =
            |text: &str, is_typed| Data::Scalar(Scalar { text: text.into(), is_typed }, Quoting::Irregular);
        let data = match value {
            Value::Object(map) => Data::Mapping(
                map.iter().map(|(key, value)| member(Key::Name(key.as_str().into()), value)).collect(),
                Layout::Flow,
            ),
            Value::Array(items) => {
                Data::List(items.iter().map(|item| member(Key::Item, item)).collect(), Layout::Flow)
            }
            Value::String(text) => scalar(text, false),
            other => scalar(&other.to_string(), true),
        };
        Self { opening: 0, span: 0..0, anchor: None, data }
    }
}

/// Returns the entries that `<<: source` adds to a mapping. If `source` is a list of mappings and several have the
/// same key, the first of them wins.
pub(super) fn merged(source: Value) -> Map<String, Value> {
    match source {
        Value::Object(map) => map,
        Value::Array(sources) => sources.into_iter().rev().flat_map(merged).collect(),
        _ => Map::new(),
    }
}
