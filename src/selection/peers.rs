//! Adds a peer to a network policy, so that pods which a pin keeps on their old labels still get through.
//!
//! A peer is one item of a rule's `from` or `to` list. Say a peer admits `app=shop` from every namespace, and the
//! pin keeps those pods at `app=web`. Changing the peer to `app=web` would admit every such pod in the cluster. So
//! the peer stays as rendered, and a second peer is added for `app=web` in the workload's namespace only.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::pod_set::RunningPod;
use super::translator::Translator;
use super::{ConsumerRequest, PeerList, PodSets, Selection};
use crate::model::{Consumer, Labels, Object, Role, Scope, Selector};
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

impl<'t> Translator<'t, '_> {
    /// Works out which peers to add next to the rendered peer, or returns `None` if adding peers cannot help.
    ///
    /// It cannot help if the selector is not a peer, if the peer only has exclusions such as `app notin (db)`, or if no
    /// safe peer admits the new pods of some target.
    pub fn added_peers(&self) -> Option<Vec<AddedPeer>> {
        let rendered = &self.request.rendered;
        if self.request.role != Role::Peer || !rendered.requires_a_label() {
            return None;
        }
        // Workloads with a `spec.selector`, such as Deployments, are handled first. A CronJob or a test Pod has no such
        // field, but usually has a Deployment's labels. The peer that is added for that Deployment then admits its pods
        // too, and it needs no peer of its own.
        let (with_a_selector, without): (Vec<_>, Vec<_>) =
            self.targets.iter().copied().partition(|target| !self.index[*target].owners.is_empty());
        let without_running = ConsumerRequest { running: Vec::new(), ..self.request.clone() };
        let mut peers = IndexSet::new();
        for targets in [with_a_selector, without] {
            let earlier = self.list_of(&peers);
            for target in targets {
                let template = self.index[target].running_template.as_deref();
                let running = self
                    .running_near(target, template.unwrap_or(&Labels::new()))
                    .into_iter()
                    .cloned()
                    .collect();
                let whole = ConsumerRequest { running, ..without_running.clone() };
                let scope = Scope::only(self.index[target].id.namespace.as_deref());
                let (request, only_this) =
                    (ConsumerRequest { scope, ..whole.clone() }, PodSets::from([target]));
                let alone = Translator::new(&request, self.index, &only_this, self.open_keys);
                let is_let_in = |labels| self.is_admitted_by(&earlier, target, labels);
                let has_a_peer = self.index[target].repaired.is_some_and(is_let_in);
                let has_new_pods = has_a_peer || alone.lost(rendered).is_empty();
                let has_running_pods = alone.missed(rendered).all(|pod| is_let_in(pod.labels))
                    && (has_a_peer || rendered.terms().all(|term| alone.holds_in_a_stalled_rollout(term)));
                if has_new_pods && has_running_pods {
                    continue;
                }
                match alone.peer_for_the_target(&whole) {
                    // A peer that admits nothing beyond the rendered peer would only be noise in the policy.
                    Some(peer) if peer.selector.is_within(rendered) => {}
                    Some(peer) => _ = peers.insert(peer),
                    None if has_new_pods => {}
                    None => return None,
                }
            }
        }
        Some(peers.into_iter().collect())
    }

    /// The targets' running pods that are admitted neither by `selector` nor by one of the peers added next to it.
    pub fn missed_with(&self, selector: &Selector, added: &[AddedPeer]) -> Vec<RunningPod<'t>> {
        let added = self.list_of(added);
        self.missed(selector)
            .filter(|pod| !self.is_admitted_by(&added, pod.set, pod.labels))
            .copied()
            .collect()
    }

    fn list_of<'p>(&self, added: impl IntoIterator<Item = &'p AddedPeer>) -> PeerList {
        added.into_iter().map(|peer| peer.selection(self.request)).collect()
    }

    /// Builds a peer for this translator's single target, or returns `None` if no such peer is safe. The peer has
    /// the rendered terms that can stay, plus the terms of one of the target's own selectors. `whole` is the request
    /// for the rendered peer, with all of its namespaces.
    fn peer_for_the_target(&self, whole: &ConsumerRequest) -> Option<AddedPeer> {
        let target = *self.targets.first()?;
        let (set, kept) = (&self.index[target], self.kept_terms());
        let owners = set.owning_selectors();
        let (pinned, other_owners) = owners.split_first()?;

        let mut selectors = vec![self.extended(&kept, pinned)];
        // An earlier repair may have added a peer for this workload. Try that peer's selector too, because it matches
        // both the old and the new pods even if that rollout has stalled.
        for Selection { selector, scope, .. } in &whole.running {
            if selector.is_within(pinned) && self.index.reaches(scope, target) {
                selectors.push(self.extended(&kept, selector));
            }
        }
        selectors.extend(other_owners.iter().map(|owner| self.extended(&kept, owner)));

        let is_safe = |peer: &AddedPeer| {
            self.lost(&peer.selector).is_empty()
                && self.gained(&peer.selector).is_empty()
                && self.extra_pods(&peer.selector).iter().all(|pod| self.is_selected_today(pod))
                && whole.prove(&[whole.as_rendered(), peer.selection(whole)], self.index).is_ok()
        };
        let peers =
            selectors.into_iter().map(|selector| AddedPeer { namespace: set.id.namespace.clone(), selector });
        peers.filter(is_safe).min_by_key(|peer| self.missed(&peer.selector).count())
    }
}

/// The peers to add to one policy, in the syntax of the policy's kind. The key is the path of the list that gets
/// them.
#[derive(Default)]
pub struct AddedPeers(IndexMap<Path, IndexSet<Value>>);

impl AddedPeers {
    /// Records peers to add next to the peer `beside`. `home` is the policy's namespace. Returns false if one of
    /// the peers cannot be written in this kind of policy, and the caller must then refuse the upgrade.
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
