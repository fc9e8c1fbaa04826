//! Gives each rule in a list an id that stays the same when the rule moves or its selectors change.
//!
//! The id is a hash of the rule's other fields: the ports of a NetworkPolicy rule, the topology key of an affinity
//! term, or the name of an Istio subset. It is how a rendered selector is paired with its running version.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::kinds::Reach;
use super::{Consumer, Object, Role, defaults, short_hash};
use crate::yaml::{Node, Path, Step};

/// Fields that are left out of a rule's id, because changing them does not change what the rule allows.
const DESCRIPTIVE_FIELDS: [&str; 4] = ["name", "description", "labels", "metadata"];

impl Consumer<'_> {
    /// The rule id of each of one object's selectors, in the same order. A selector that is not in a list has
    /// `None`.
    pub fn rule_ids(consumers: &[Self]) -> Vec<Option<String>> {
        // Cache the hash of each rule, because a rule may have thousands of peers that all need it.
        let mut by_item = IndexMap::<Path, String>::new();
        let mut rule_id = |consumer: &Consumer| {
            let Consumer { object, path, .. } = consumer;
            path.list_item()?;
            let beside = |field: &str| object.get(&path.parent().join(field));
            let fields = if consumer.in_template {
                json!([beside("topologyKey"), beside("whenUnsatisfiable")])
            } else if consumer.reach == Reach::Host {
                beside("name")
            } else {
                let mut items: Vec<_> =
                    std::iter::successors(path.list_item(), |item| item.parent().list_item()).collect();
                // A peer's innermost list item is the peer itself, which is no part of its rule's id.
                if consumer.role == Role::Peer {
                    items.remove(0);
                }
                let hash = |item: Path| {
                    by_item.entry(item).or_insert_with_key(|item| other_fields(object, item)).clone()
                };
                items.into_iter().map(hash).collect()
            };
            Some(short_hash(&fields, 12))
        };
        consumers.iter().map(&mut rule_id).collect()
    }
}

/// Hashes the list item at `item` without its selectors, the lists that hold them, their namespaces, and the
/// [`DESCRIPTIVE_FIELDS`]. For a NetworkPolicy rule, that leaves the ports.
fn other_fields(object: &Object, item: &Path) -> String {
    let (nothing, prefix) = (Node::from(&Value::Null), item.pattern());
    let mut rest = object.origin.node.find(item).unwrap_or(&nothing).clone();
    for within in object.kind.consumers.iter().filter_map(|field| field.path.strip_prefix(&prefix)) {
        let selector = Path::dotted(within.split('[').next().unwrap_or_default());
        for path in
            [selector.parent().join("namespaceSelector"), selector.parent().join("namespaces"), selector]
        {
            rest = rest.with(&[(&path.0, &nothing)]);
        }
    }
    let rest = DESCRIPTIVE_FIELDS
        .iter()
        .fold(rest, |rest, key| rest.with(&[(&[Step::Key((*key).into())], &nothing)]));
    short_hash(&sorted(defaults::pruned(&rest.value())), 32)
}

/// Sorts every list in the value, so that reordering a rule's ports does not change its id.
fn sorted(value: Value) -> Value {
    match value {
        Value::Object(map) => map.into_iter().map(|(key, value)| (key, sorted(value))).collect(),
        Value::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(sorted).collect();
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        scalar => scalar,
    }
}
