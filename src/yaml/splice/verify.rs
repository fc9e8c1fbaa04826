//! Checks that an edited document has the intended changes and no others.

use indexmap::IndexMap;
use serde_json::Value;

use crate::yaml::node::{Data, Member, Node};
use crate::yaml::path::Path;

/// The wanted value of each node that was to be replaced, keyed by the node's address in the original tree.
type Replaced<'a> = IndexMap<*const Node, &'a Value>;

/// Whether `after` has the wanted values at their paths, and equals `before` everywhere else.
pub fn differs_only_by(before: &Node, after: &Node, wanted: &[(Path, &Value)]) -> bool {
    let (existing, new): (Vec<_>, Vec<_>) = wanted.iter().partition(|(path, _)| before.find(path).is_some());
    let replaced = existing
        .iter()
        .filter_map(|(path, value)| Some((std::ptr::from_ref(before.find(path)?), *value)))
        .collect();
    if new.is_empty() {
        return agrees(before, after, &replaced);
    }
    let is_new = |member: &&Member| {
        new.iter().any(|(path, _)| after.find(path).is_some_and(|node| std::ptr::eq(node, &member.value)))
    };
    let others: Vec<_> = after.members().iter().filter(|member| !is_new(member)).collect();
    new.iter().all(|(path, value)| after.find(path).is_some_and(|node| node.value() == **value))
        && members_agree(before.members(), others.into_iter(), &replaced)
}

fn members_agree<'a>(
    old: &[Member],
    new: impl ExactSizeIterator<Item = &'a Member>,
    replaced: &Replaced,
) -> bool {
    old.len() == new.len()
        && old
            .iter()
            .zip(new)
            .all(|(old, new)| old.key == new.key && agrees(&old.value, &new.value, replaced))
}

fn agrees(before: &Node, after: &Node, replaced: &Replaced) -> bool {
    if let Some(wanted) = replaced.get(&std::ptr::from_ref(before)) {
        return after.value() == **wanted;
    }
    match (&before.data, &after.data) {
        (Data::Scalar(old, _), Data::Scalar(new, _)) => old == new,
        (Data::Mapping(old, _), Data::Mapping(new, _)) | (Data::List(old, _), Data::List(new, _)) => {
            members_agree(old, new.iter(), replaced)
        }
        _ => false,
    }
}
