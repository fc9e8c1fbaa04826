//! Decides which members of a collection stay, change or go, minding anchors and merge keys.

use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::Splicer;
use crate::yaml::node::{Data, Key, Member, Node, merged};

/// What becomes of an existing member of a collection.
#[derive(Clone, Copy)]
pub(super) enum Fate<'a> {
    Removed,
    Untouched,
    Becomes(&'a Value),
}

/// A new member: an entry, or without a key an item.
pub(super) type Added<'a> = (Option<&'a str>, &'a Value);

impl Splicer<'_> {
    /// The value that an untouched node has after the edits so far.
    pub(super) fn meaning(&self, node: &Node) -> Option<Value> {
        match &node.data {
            Data::Alias(target) => match target.anchor.and_then(|anchor| self.anchors.get(&anchor)) {
                Some(now) => now.clone(),
                None => Some(target.value()),
            },
            Data::List(items, _) => items.iter().map(|item| self.meaning(&item.value)).collect(),
            Data::Mapping(entries, _) => {
                let is_as_before = |entry: &Member| self.meaning(&entry.value) == Some(entry.value.value());
                entries.iter().all(is_as_before).then(|| node.value())
            }
            Data::Scalar(scalar, _) => Some(scalar.value()),
        }
    }

    pub(super) fn forget_anchors(&mut self, node: &Node) {
        self.anchors.extend(node.anchor.map(|anchor| (anchor, None)));
        node.members().iter().for_each(|member| self.forget_anchors(&member.value));
    }

    pub(super) fn match_entries<'w>(
        &self,
        entries: &[Member],
        wanted: &'w Map<String, Value>,
    ) -> (Vec<Fate<'w>>, Vec<Added<'w>>) {
        let mut fates = vec![Fate::Removed; entries.len()];
        let mut matched = IndexSet::new();
        let mut overridden = IndexSet::new();
        // Backwards, since of equal keys the last one counts.
        for (entry, fate) in entries.iter().zip(&mut fates).rev() {
            if let Key::Name(name) = &entry.key {
                let Some((key, value)) = wanted.get_key_value(&**name) else { continue };
                *fate = if overridden.contains(key) {
                    Fate::Removed
                } else if matched.insert(key) {
                    Fate::Becomes(value)
                } else if is_self_contained(&entry.value) {
                    Fate::Untouched
                } else {
                    Fate::Removed
                };
            } else if let Some(inherited) = self.inherited(entry, entries, wanted) {
                *fate = Fate::Untouched;
                for (key, value) in wanted.iter().filter(|(key, _)| inherited.contains_key(*key)) {
                    if !matched.contains(key) && !overridden.contains(key) {
                        if inherited[key] == *value { &mut matched } else { &mut overridden }.insert(key);
                    }
                }
            }
        }
        let added = wanted.iter().filter(|(key, _)| !matched.contains(key));
        (fates, added.map(|(key, value)| (Some(key.as_str()), value)).collect())
    }

    /// What a `<<` entry brings in, or `None` if it has to go: no entry can hide a merged key.
    fn inherited(
        &self,
        merge: &Member,
        siblings: &[Member],
        wanted: &Map<String, Value>,
    ) -> Option<Map<String, Value>> {
        let inherited = merged(self.meaning(&merge.value)?);
        // The siblings' fates are not known yet, so neither is the meaning of their anchors.
        let earlier = siblings.iter().take_while(|sibling| sibling.start < merge.start);
        let may_lean_on_sibling = earlier.into_iter().any(|sibling| {
            let stays = matches!(&sibling.key, Key::Name(name) if wanted.get(&**name) == self.meaning(&sibling.value).as_ref());
            !stays && !is_self_contained(&sibling.value)
        });
        (!may_lean_on_sibling && inherited.keys().all(|key| wanted.contains_key(key))).then_some(inherited)
    }
}

/// Drops items where that is all it takes; otherwise pairs them off in order.
pub(super) fn match_items<'w>(items: &[Member], wanted: &'w [Value]) -> (Vec<Fate<'w>>, Vec<Added<'w>>) {
    let mut spare = items.len().saturating_sub(wanted.len());
    let mut rest = wanted.iter().peekable();
    let fate = |item: &Member| {
        if spare > 0 && rest.peek().is_none_or(|next| **next != item.value.value()) {
            spare -= 1;
            return Fate::Removed;
        }
        rest.next().map_or(Fate::Removed, Fate::Becomes)
    };
    (items.iter().map(fate).collect(), rest.map(|value| (None, value)).collect())
}

/// Holds no anchor and no alias.
fn is_self_contained(node: &Node) -> bool {
    node.anchor.is_none()
        && !matches!(node.data, Data::Alias(_))
        && node.members().iter().all(|member| is_self_contained(&member.value))
}
