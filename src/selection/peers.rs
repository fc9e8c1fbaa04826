//! Adds a peer to a network policy, so that pods which a pin keeps on their old labels still get through.
//!
//! A peer is one item of a rule's `from` or `to` list. Say a peer admits `app=shop` from every namespace, and the
//! pin keeps those pods at `app=web`. Changing the peer to `app=web` would admit every such pod in the cluster. So
//! the peer stays as rendered, and a second peer is added for `app=web` in the workload's namespace only.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::translator::Translator;
use super::{ConsumerRequest, PodSets, Selection};
use crate::model::{Consumer, Object, Role, Scope, Selector};
use crate::yaml::{Node, Path, Step};

/// A peer to add to a policy rule. It admits the pods that match `selector` in one namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AddedPeer {
    pub namespace: Option<String>,
    pub selector: Selector,
}

impl AddedPeer {
    /// The pods that this peer selects. `beside` is the rendered peer that it is added next to.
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
    /// Works out which peers to add next to the rendered peer. Also returns the targets that have running pods
    /// which even the added peers miss. Returns `None` if the selector is not a peer, or if adding peers cannot
    /// help.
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
            if has_new_pods
                && has_running_pods
                && rendered.terms().all(|term| alone.holds_in_a_stalled_rollout(term))
            {
                continue;
            }
            match alone.peer_for_the_target(self.request) {
                Some(peer) => {
                    missed.extend(alone.missed(&peer.selector).map(|pod| pod.set));
                    peers.insert(peer);
                }
                None if !has_new_pods => return None,
                None if !has_running_pods => {
                    missed.insert(*target);
                }
                None => {}
            }
        }
        Some((peers.into_iter().collect(), missed))
    }

    /// Builds a peer for this translator's single target, or returns `None` if no such peer is safe. The peer has
    /// the rendered terms that can stay, plus the terms of one of the target's own selectors. `whole` is the
    /// request for the rendered peer, with all of its namespaces.
    fn peer_for_the_target(&self, whole: &ConsumerRequest) -> Option<AddedPeer> {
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
        // An earlier repair may have added a peer for the pinned selector. That peer still matches every pod of a
        // rollout that has stalled since, so try it too, right after the peer for the pinned selector itself.
        let is_for_the_pin = |running: &&Selection| {
            running.scope == self.request.scope
                && owners.first().is_some_and(|pinned| running.selector.is_within(pinned))
        };
        let earlier = whole.running.iter().filter(is_for_the_pin).map(|running| peer(&running.selector));
        let after_the_first = peers.len().min(1);
        peers.splice(after_the_first..after_the_first, earlier);
        peers.into_iter().filter(is_safe).min_by_key(|peer| self.missed(&peer.selector).count())
    }
}

/// The peers to add to one policy, in the syntax of the policy's kind. The key is the path of the list that gets
/// them.
#[derive(Default)]
pub struct AddedPeers(IndexMap<Path, IndexSet<Value>>);

impl AddedPeers {
    /// Records peers to add next to the peer `beside`. `home` is the policy's namespace. Returns false if one of
    /// the peers cannot be written in this kind of policy.
    pub fn add(&mut self, beside: &Consumer, home: Option<&str>, peers: &[AddedPeer]) -> bool {
        for peer in peers {
            let written = beside.write_peer(&peer.selector, peer.namespace.as_deref(), home);
            let (Some(list), Some(written)) = (beside.peer_list(), written) else { return false };
            self.0.entry(list).or_default().insert(written);
        }
        true
    }

    /// Returns each peer with the path that it will have in `object`, after the items that its list already has.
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
