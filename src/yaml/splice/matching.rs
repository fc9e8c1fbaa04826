//! Compares a mapping or list with its wanted value, and decides which members are kept, changed, removed or added.
//! Anchors, aliases and `<<` merge keys are taken into account, because through them one edit can change several
//! values.

use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::Splicer;
use crate::yaml::node::{Data, Key, Member, Node, merged};

/// What an edit does to an existing mapping entry or list item.
#[derive(Clone, Copy)]
pub(super) enum Fate<'a> {
    Removed,
    Untouched,
    Becomes(&'a Value),
}

/// The key and the value of a member to add. A list item has no key.
pub(super) type Added<'a> = (Option<&'a str>, &'a Value);

impl Splicer<'_> {
    /// Returns the value that `node` has after the edits so far, if its own text is left alone. That can differ from
    /// its original value when it has an alias to an edited anchor.
    ///
    /// Returns `None` if an alias refers to a deleted anchor, or if an alias inside a mapping has changed its value.
    pub(super) fn value_after_edits(&self, node: &Node) -> Option<Value> {
        match &node.data {
            Data::Alias(target) => match target.anchor.and_then(|anchor| self.anchors.get(&anchor)) {
                Some(now) => now.clone(),
                None => Some(target.value()),
            },
            Data::List(items, _) => items.iter().map(|item| self.value_after_edits(&item.value)).collect(),
            Data::Mapping(entries, _) => {
                let is_as_before =
                    |entry: &Member| self.value_after_edits(&entry.value) == Some(entry.value.value());
                entries.iter().all(is_as_before).then(|| node.value())
            }
            Data::Scalar(scalar, _) => Some(scalar.value()),
        }
    }

    /// Records that the anchors on `node` and inside it are deleted, so that aliases to them get rewritten.
    pub(super) fn forget_anchors(&mut self, node: &Node) {
        self.anchors.extend(node.anchor.map(|anchor| (anchor, None)));
        node.members().iter().for_each(|member| self.forget_anchors(&member.value));
    }

    /// Returns the fate of each existing entry of a mapping, and the entries to add, so that the mapping equals
    /// `wanted`.
    pub(super) fn match_entries<'w>(
        &self,
        entries: &[Member],
        wanted: &'w Map<String, Value>,
    ) -> (Vec<Fate<'w>>, Vec<Added<'w>>) {
        let mut fates = vec![Fate::Removed; entries.len()];
        let mut matched = IndexSet::new();
        let mut overridden = IndexSet::new();
        // The entries are visited backwards, because the last of two equal keys is the one that counts.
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

    /// Returns the entries that the `<<` entry `merge` brings in, or `None` if the `<<` entry must be removed. For
    /// example, it must be removed if it brings in a key that is not wanted, because YAML cannot unset a merged key.
    fn inherited(
        &self,
        merge: &Member,
        siblings: &[Member],
        wanted: &Map<String, Value>,
    ) -> Option<Map<String, Value>> {
        let inherited = merged(self.value_after_edits(&merge.value)?);
        // The `<<` may refer to an anchor in an earlier entry of the same mapping. Those entries have not been edited
        // yet, so the `<<` is kept only if none of them that has an anchor or alias is going to change.
        let earlier = siblings.iter().take_while(|sibling| sibling.start < merge.start);
        let may_use_changed_anchor = earlier.into_iter().any(|sibling| {
            let stays = matches!(&sibling.key, Key::Name(name) if wanted.get(&**name) == self.value_after_edits(&sibling.value).as_ref());
            !stays && !is_self_contained(&sibling.value)
        });
        (!may_use_changed_anchor && inherited.keys().all(|key| wanted.contains_key(key))).then_some(inherited)
    }
}

/// Returns the fate of each existing item of a list, and the items to add, so that the list equals `wanted`.
///
/// While the list is too long, an item that differs from the next wanted value is removed. So `[a, b, c]` becomes
/// `[a, c]` by removing `b`. The other items are paired with the wanted values in order.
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

/// Whether there is no anchor and no alias on the node or anywhere inside it.
fn is_self_contained(node: &Node) -> bool {
    node.anchor.is_none()
        && !matches!(node.data, Data::Alias(_))
        && node.members().iter().all(|member| is_self_contained(&member.value))
}
