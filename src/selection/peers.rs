//! Lets held-back pods through a policy's peer without widening it.
//!
//! A peer admits `app=shop` from every namespace, and the pin keeps those pods at `app=web`. Writing
//! `app=web` there would admit every such pod of the cluster. So the peer stays, and another is added
//! for the workload's own pods in its own namespace.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::translator::Translator;
use super::{ConsumerRequest, PodSets, Selection};
use crate::model::{Consumer, Object, Role, Scope, Selector};
use crate::yaml::{Node, Path, Step};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AddedPeer {
    pub namespace: Option<String>,
    pub selector: Selector,
}

impl AddedPeer {
    pub fn selection(&self, beside: &ConsumerRequest) -> Selection {
        let scope = if beside.scope.is_one_namespace() {
            beside.scope.clone()
        } else {
            Scope::only(self.namespace.as_deref())
        };
        Selection { selector: self.selector.clone(), other_terms: beside.other_terms.clone(), scope }
    }
}

impl Translator<'_, '_> {
    /// The peers that the rendered one needs beside it, and the targets whose running pods even those
    /// miss. `None` if adding cannot help.
    pub fn added_peers(&self) -> Option<(Vec<AddedPeer>, PodSets)> {
        let rendered = &self.request.rendered;
        if self.request.role != Role::Peer
            || !rendered.requires_a_label()
            || !self.gained(rendered).is_empty()
        {
            return None;
        }
        let mut peers = IndexSet::new();
        let mut missed = PodSets::new();
        for target in self.targets {
            let request = ConsumerRequest {
                scope: Scope::only(self.index[*target].id.namespace.as_deref()),
                ..self.request.clone()
            };
            let only_this = PodSets::from([*target]);
            let alone = Translator::new(&request, self.index, &only_this, self.open_keys);
            let has_new_pods = alone.lost(rendered).is_empty();
            let has_running_pods = alone.missed(rendered).next().is_none();
            if has_new_pods && has_running_pods && rendered.terms().all(|term| alone.survives_a_stall(term)) {
                continue;
            }
            match alone.own_pods_only(self.request) {
                Some(peer) => {
                    missed.extend(alone.missed(&peer.selector).map(|pod| pod.set));
                    peers.insert(peer);
                }
                None if has_new_pods => missed.extend((!has_running_pods).then_some(*target)),
                None => return None,
            }
        }
        Some((peers.into_iter().collect(), missed))
    }

    /// The terms that can stay, with a selector that owns the one target's pods. `whole` is the rendered peer.
    fn own_pods_only(&self, whole: &ConsumerRequest) -> Option<AddedPeer> {
        let (set, kept) = (self.target_sets().next()?, self.kept_terms());
        let peer = |owner: &Selector| AddedPeer {
            namespace: set.id.namespace.clone(),
            selector: self.extended(&kept, owner),
        };
        let is_safe = |peer: &AddedPeer| {
            self.lost(&peer.selector).is_empty()
                && self.gained(&peer.selector).is_empty()
                && self.extra_pods(&peer.selector).iter().all(|pod| self.is_selected_today(pod))
                && whole.prove(&[whole.as_rendered(), peer.selection(whole)], self.index).is_ok()
        };
        let owners = set.owning_selectors();
        let mut peers: Vec<_> = owners.iter().map(|owner| peer(owner)).collect();
        // A peer that an earlier repair added for the pinned selector has every pod of a rollout that has stalled since.
        let is_for_the_pin = |running: &&Selection| {
            running.scope == self.request.scope
                && owners.first().is_some_and(|pinned| running.selector.is_within(pinned))
        };
        let earlier = whole.running.iter().filter(is_for_the_pin).map(|running| peer(&running.selector));
        peers.splice(peers.len().min(1)..peers.len().min(1), earlier);
        peers.into_iter().filter(is_safe).min_by_key(|peer| self.missed(&peer.selector).count())
    }
}

/// The peers to add to one object, as its kind writes them, by their list.
#[derive(Default)]
pub struct AddedPeers(IndexMap<Path, IndexSet<Value>>);

impl AddedPeers {
    /// `home` is the namespace of the consumer's object. False if one of them cannot be written.
    pub fn add(&mut self, beside: &Consumer, home: Option<&str>, peers: &[AddedPeer]) -> bool {
        for peer in peers {
            let written = beside.write_peer(&peer.selector, peer.namespace.as_deref(), home);
            let (Some(list), Some(written)) = (beside.peer_list(), written) else { return false };
            self.0.entry(list).or_default().insert(written);
        }
        true
    }

    /// Each with the path that it gets in the object.
    pub fn at_the_end_of_their_lists(self, object: &Object) -> Vec<(Path, Value)> {
        let mut placed = Vec::new();
        for (list, peers) in self.0 {
            let length = object.origin.node.find(&list).and_then(Node::items).map_or(0, Iterator::count);
            placed.extend(
                peers
                    .into_iter()
                    .enumerate()
                    .map(|(index, peer)| (list.with(Step::Index(length + index)), peer)),
            );
        }
        placed
    }
}
