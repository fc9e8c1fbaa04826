//! A list of a policy rule's peers, with an index over the pods that they admit.
//!
//! One rule may have a peer for each of a thousand workloads. Asking every peer about every workload would take
//! quadratic time, so the list can look up the few peers that might admit a given pod.

use std::cell::OnceCell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use super::Selection;
use super::boxes::{Boxes, ExamplePod};
use super::proof::UNKNOWN_NAMESPACE;
use crate::model::Labels;

/// Some peers of one rule. Cloning is cheap, so each peer's [`ConsumerRequest`](super::ConsumerRequest) can hold the
/// whole list.
#[derive(Clone, Default)]
pub struct PeerList(Option<Rc<Indexed>>);

struct Indexed {
    peers: Vec<Selection>,
    /// Built at the first lookup, because most lists are only compared or read from start to end.
    lookup: OnceCell<Lookup>,
}

struct Lookup {
    boxes: Boxes,
    /// For each of `boxes`, the position in the list of the peer that it comes from.
    positions: Vec<usize>,
}

impl Lookup {
    fn of(peers: &[Selection]) -> Self {
        let (mut boxes, mut positions) = (Vec::new(), Vec::new());
        for (position, peer) in peers.iter().enumerate() {
            boxes.extend(peer.boxes());
            positions.resize(boxes.len(), position);
        }
        Self { boxes: Boxes::from_iter(boxes), positions }
    }
}

impl PeerList {
    pub fn all(&self) -> &[Selection] {
        self.0.as_ref().map_or(&[], |indexed| &indexed.peers)
    }

    /// The peers that might admit a pod with these labels, each with its position in the list. The caller still has
    /// to test each of them. A peer that names several namespaces may be listed more than once.
    pub fn near(&self, labels: &Labels, namespace: Option<&str>) -> Vec<(usize, &Selection)> {
        let Some(indexed) = &self.0 else { return Vec::new() };
        let pod = ExamplePod::new(labels, namespace.unwrap_or(UNKNOWN_NAMESPACE));
        let lookup = indexed.lookup.get_or_init(|| Lookup::of(&indexed.peers));
        let positions = lookup.boxes.near(&pod).map(|near| lookup.positions[near]);
        positions.map(|position| (position, &indexed.peers[position])).collect()
    }
}

impl FromIterator<Selection> for PeerList {
    fn from_iter<I: IntoIterator<Item = Selection>>(peers: I) -> Self {
        let peers: Vec<_> = peers.into_iter().collect();
        if peers.is_empty() {
            return Self(None);
        }
        Self(Some(Rc::new(Indexed { peers, lookup: OnceCell::new() })))
    }
}

/// Two clones of one list are equal without comparing their peers, which keeps comparing requests cheap.
impl PartialEq for PeerList {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.all(), other.all()) || self.all() == other.all()
    }
}

impl Eq for PeerList {}

/// Only the first and the last peer are hashed. Every request of a rule is hashed, so hashing the whole list each
/// time would take quadratic time.
impl Hash for PeerList {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.all().first(), self.all().last()).hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Scope;
    use crate::model::testing::labels;
    use crate::selection::testing::selection;

    #[test]
    fn a_long_list_returns_only_the_peers_for_a_pods_labels() {
        let two_namespaces = Scope { named: vec![Some("shop".into()), Some("edge".into())], selected: None };
        let peer = |number| selection(&format!("app=web{number}"), two_namespaces.clone());
        let peers: PeerList = (0..50).map(peer).collect();
        let mut near = peers.near(&labels("app=web7,team=a"), Some("edge"));
        near.dedup();
        assert_eq!(near, [(7, &peer(7))]);
        assert_eq!(PeerList::default().near(&labels("app=web7"), None), []);
    }
}
