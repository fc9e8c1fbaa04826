//! Tells whether some other peer of a policy rule already admits a workload's pods.
//!
//! The peers of one rule are alternatives, so what matters is what they admit together. Say a rule has a peer for
//! `app=shop` and another for `tier=front`, and both match the same Deployment. If the first peer misses that
//! Deployment's running pods, nothing is lost, because its *sibling* still lets them in.

use super::pod_set::RunningPod;
use super::translator::Translator;
use super::{PeerList, PodSetId};
use crate::model::{Labels, SetAtRunTime, Term};

impl Translator<'_, '_> {
    /// Whether another item of the same `from` or `to` list matches this workload in the render. If so, the author wants
    /// the workload admitted, and it does no harm if the peer that is being repaired comes to match it as well.
    pub fn is_meant_by_a_sibling(&self, set: PodSetId) -> bool {
        let siblings = &self.request.siblings.rendered;
        self.index[set].rendered.is_some_and(|labels| self.is_admitted_by(siblings, set, labels))
    }

    /// Whether another repaired peer of the same rule admits this workload's new pods.
    pub fn sibling_admits_new_pods(&self, set: PodSetId) -> bool {
        let siblings = &self.request.siblings.output;
        self.index[set].repaired.is_some_and(|labels| self.is_admitted_by(siblings, set, labels))
    }

    /// Whether another repaired peer of the same rule admits this running pod.
    pub fn sibling_admits(&self, pod: &RunningPod) -> bool {
        self.is_admitted_by(&self.request.siblings.output, pod.set, pod.labels)
    }

    /// Whether one of `peers` is sure to admit the pods of `set` that have these labels, so that this peer need not.
    ///
    /// A peer does not count if it is stricter than this one about a label that is set at run time. For example, a
    /// peer for `app=db,role=primary` cannot stand in for one that also admits the replicas.
    pub fn is_admitted_by(&self, peers: &PeerList, set: PodSetId, labels: &Labels) -> bool {
        if peers.all().is_empty() {
            return false;
        }
        let (request, index) = (self.request, self.index);
        let can_move_between_pods = |key: &str| {
            let is_expected =
                SetAtRunTime::by_name(key).is_likely() || self.open_keys.iter().any(|open| open == key);
            let is_seen_to_move = index[set].pods.is_some_and(|pods| pods.run_time_keys.contains(key));
            is_seen_to_move || (is_expected && index[set].may_get_at_run_time(key))
        };
        let is_met = |term: Term| {
            if can_move_between_pods(term.key) {
                request.rendered.implies(term) && (term.holds_for(labels) || !index[set].changes(term.key))
            } else {
                term.holds_for(labels)
            }
        };
        let this_peer = request.as_rendered();
        let example = request.with_run_time_labels(labels, |term| can_move_between_pods(term.key));
        peers.near(&example, index[set].id.namespace.as_deref()).into_iter().any(|(_, peer)| {
            *peer != this_peer
                && peer.selector.terms().all(is_met)
                && request.other_terms.is_within(&peer.other_terms)
                && index.reaches(&peer.scope, set)
                && (peer.scope == request.scope || index.is_certain_about(&peer.scope, set))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Scope;
    use crate::model::testing::{labels, selector};
    use crate::selection::testing::{World, request, selection, web};
    use crate::selection::{PodSets, Selection};

    /// Whether `sibling` can admit the pods `app=db,tier=data` in place of a peer that is rendered as `rendered`.
    fn stands_in(sibling: Selection, rendered: &str) -> bool {
        World::of([web("app=db", "app=pg").also("tier=data")]).with_index(|index| {
            let (request, targets) = (request(rendered, None), PodSets::new());
            let translator = Translator::new(&request, index, &targets, &[]);
            translator.is_admitted_by(
                &PeerList::from_iter([sibling]),
                PodSetId(0),
                &labels("app=db,tier=data"),
            )
        })
    }

    fn in_shop(text: &str) -> Selection {
        selection(text, Scope::only(Some("shop")))
    }

    #[test]
    fn a_sibling_must_match_the_pods_in_their_namespace() {
        assert!(stands_in(in_shop("tier=data"), "app=pg"));
        assert!(stands_in(selection("tier=data", Scope::everywhere()), "app=pg"));
        assert!(!stands_in(in_shop("tier=data,zone=a"), "app=pg,zone=a"));
        assert!(!stands_in(selection("tier=data", Scope::only(Some("edge"))), "app=pg"));
        assert!(!stands_in(selection("tier=data", Scope::selected_by(selector("team=a"))), "app=pg"));
    }

    #[test]
    fn a_sibling_for_fewer_replicas_does_not_stand_in() {
        assert!(stands_in(in_shop("tier=data,role=primary"), "app=pg,role=primary"));
        assert!(!stands_in(in_shop("tier=data,role=primary"), "app=pg"));
        assert!(!stands_in(in_shop("tier=data,role!=replica"), "app=pg"));
        let first_replica =
            Selection { other_terms: selector("apps.kubernetes.io/pod-index=0"), ..in_shop("tier=data") };
        assert!(!stands_in(first_replica, "app=pg"));
    }
}
