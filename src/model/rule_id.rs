//! Tells the rules of a list apart by what they say besides their selectors, since their positions can change.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::kinds::Reach;
use super::{Consumer, Object, Role, defaults, short_hash};
use crate::yaml::{Node, Path, Step};

/// Changing one of these does not change whom a rule lets in, or to what.
const ONLY_FOR_PEOPLE: [&str; 4] = ["name", "description", "labels", "metadata"];

impl Consumer<'_> {
    /// For each of an object's consumers that lies in a list, a hash of its rule's other fields.
    pub fn rule_ids(consumers: &[Self]) -> Vec<Option<String>> {
        // The peers of one rule share it, and there may be thousands.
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
                items.drain(..usize::from(consumer.role == Role::Peer));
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

/// A hash of the item without its selectors, and without the lists that hold them.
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
    let rest =
        ONLY_FOR_PEOPLE.iter().fold(rest, |rest, key| rest.with(&[(&[Step::Key((*key).into())], &nothing)]));
    short_hash(&sorted(defaults::pruned(&rest.value())), 32)
}

/// The order of a rule's ports does not matter.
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
