//! Repairs the peers of one policy rule together.
//!
//! The items of a rule's `from` or `to` list are alternatives: a pod gets through if any one of them matches it. Each
//! peer is first translated by itself, and that is usually enough. This file deals with peers that overlap. Say a
//! Deployment's pods have `tier=front`, and a pin keeps them at `app=web`:
//!
//! ```text
//! running peers    app=web    tier=front
//! rendered peers   app=shop   tier=front
//! ```
//!
//! A pod counts as lost only if no peer admits it, and a workload counts as wrongly admitted only if no rendered peer
//! is meant for it. If the repair narrows `tier=front`, the other peer has to admit the running pods instead.

use indexmap::IndexSet;

use super::{ConsumerRepairer, Decision, RenderedConsumer};
use crate::model::{Role, Selector};
use crate::selection::{Change, PeerList, Selection, SelectorRule, Versions, hand_over, prove};

impl ConsumerRepairer<'_, '_> {
    /// Decides what to write for each of the rule's peers, and what to report about it. `peers` is never empty.
    pub(super) fn decide_peers(
        &mut self,
        rule: &SelectorRule,
        peers: &mut [RenderedConsumer],
    ) -> Vec<Decision> {
        let rendered: PeerList = peers.iter().map(|peer| peer.request.as_rendered()).collect();
        let mut decisions: Vec<_> = peers.iter().map(|peer| self.decide(peer)).collect();

        let are_alternatives = rule.has_alternative_peers();

        // Each pass adds something to the requests, and nothing is ever taken out again, so the loop ends.
        //
        // `show_siblings` lets a peer rely on the others, which is safe only if they are true alternatives. The other two
        // steps make a peer answer for more pods, or edit it less, which is safe for any rule.
        loop {
            let mut changed = Vec::new();
            if are_alternatives {
                changed = show_siblings(peers, &decisions, &rendered);
            }
            if changed.is_empty() && peers.len() > 1 {
                changed = self.hand_over_replaced_peers(rule, peers, &decisions);
            }
            if changed.is_empty() && !self.is_proved(rule, peers, &decisions, &rendered) {
                changed = keep_as_rendered(peers);
            }
            if changed.is_empty() {
                break;
            }
            for position in changed {
                decisions[position] = self.decide(&peers[position]);
            }
        }
        if are_alternatives {
            self.report_only_what_the_rule_misses(peers, &mut decisions);
            drop_repeated_peers(peers, &mut decisions);
        }
        decisions
    }

    /// Works out each peer's problems again, now that every selector is final. A peer that misses some pods is no problem
    /// if another peer admits them.
    fn report_only_what_the_rule_misses(
        &mut self,
        peers: &mut [RenderedConsumer],
        decisions: &mut [Decision],
    ) {
        if decisions.iter().all(|decision| decision.problems.is_empty()) {
            return;
        }
        let output: PeerList = output_of(peers, decisions).collect();
        for (peer, decision) in peers.iter_mut().zip(decisions) {
            if !decision.problems.is_empty() {
                peer.request.siblings.output = output.clone();
                *decision = self.decide(peer);
            }
        }
    }

    /// Finds the running peers that the output no longer has, and makes the rendered peers for the same workloads
    /// responsible for their running pods. Returns the positions of the peers that got such a duty.
    fn hand_over_replaced_peers(
        &self,
        rule: &SelectorRule,
        peers: &mut [RenderedConsumer],
        decisions: &[Decision],
    ) -> Vec<usize> {
        let output: IndexSet<_> = output_of(peers, decisions).collect();
        let replaced: IndexSet<_> = rule.running.iter().filter(|peer| !output.contains(*peer)).collect();
        let replaced: PeerList = replaced.into_iter().cloned().collect();
        positions_changed_by(peers, |_, peer| hand_over(&replaced, &mut peer.request, self.index))
    }

    /// Whether the rule as a whole passes the proof that no unrelated pod gains or loses access.
    ///
    /// Each peer has passed that proof by itself, which is not enough. Say the running rule admits a stranger's pod through
    /// `tier=front`, and the rendered rule admits the same pod through `app=shop`. The repair must not lock that pod out.
    /// But no one peer matches it both as running and as rendered, so no one peer's proof would notice.
    fn is_proved(
        &self,
        rule: &SelectorRule,
        peers: &[RenderedConsumer],
        decisions: &[Decision],
        rendered: &PeerList,
    ) -> bool {
        let output: Vec<_> = output_of(peers, decisions).collect();
        let versions = Versions {
            running: rule.surely_running(),
            rendered: rendered.all(),
            output: &output,
            within: &Selector::default(),
            role: Role::Peer,
            home: peers[0].id.namespace.as_deref(),
        };
        output == rendered.all() || prove(&versions, self.index.own_pods()).is_ok()
    }
}

/// Gives the list of all rendered peers to each peer that has a problem or a second-best translation. Returns the
/// positions of the peers that did not have the list yet.
///
/// A peer that is fine by itself does not get the list. Its request then stays equal to that of the same peer in
/// other policies, so that one cached translation serves them all.
fn show_siblings(peers: &mut [RenderedConsumer], decisions: &[Decision], rendered: &PeerList) -> Vec<usize> {
    positions_changed_by(peers, |position, peer| {
        let siblings = &mut peer.request.siblings;
        let needs_them = could_do_better(&decisions[position]) && siblings.rendered != *rendered;
        if needs_them {
            siblings.rendered = rendered.clone();
        }
        needs_them
    })
}

fn could_do_better(decision: &Decision) -> bool {
    let change = decision.translation.as_ref().map(|translation| &translation.change);
    !decision.problems.is_empty()
        || matches!(change, Some(Change::Translated(translated)) if translated.is_second_best)
}

/// The fallback for a rule that failed its proof: every peer must stay exactly as it is rendered.
///
/// The repair may still add a peer, such as `app=web` beside the rendered `app=shop`. That takes access away from
/// nobody. Returns the positions of the peers that were not under this restriction yet.
fn keep_as_rendered(peers: &mut [RenderedConsumer]) -> Vec<usize> {
    positions_changed_by(peers, |_, peer| {
        let request = &mut peer.request;
        let was_free = request.only_candidate.is_none();
        if was_free {
            request.only_candidate = Some(request.rendered.clone());
        }
        was_free
    })
}

/// Takes back each added peer that the rule has already.
fn drop_repeated_peers(peers: &[RenderedConsumer], decisions: &mut [Decision]) {
    let in_place = peers.iter().zip(&*decisions);
    let mut present: IndexSet<_> = in_place
        .map(|(peer, decision)| peer.request.as_rendered().with_selector(&decision.selector))
        .collect();
    for (peer, decision) in peers.iter().zip(decisions) {
        decision.added_peers.retain(|added| present.insert(added.selection(&peer.request)));
    }
}

/// Calls `change` on each peer, and returns the positions at which it returned true.
fn positions_changed_by(
    peers: &mut [RenderedConsumer],
    mut change: impl FnMut(usize, &mut RenderedConsumer) -> bool,
) -> Vec<usize> {
    let mut changed = Vec::new();
    for (position, peer) in peers.iter_mut().enumerate() {
        if change(position, peer) {
            changed.push(position);
        }
    }
    changed
}

/// The peers that the rule will have: each rendered peer as decided, and the peers that are added beside it.
fn output_of(peers: &[RenderedConsumer], decisions: &[Decision]) -> impl Iterator<Item = Selection> {
    peers.iter().zip(decisions).flat_map(|(RenderedConsumer { request, .. }, decision)| {
        let added = decision.added_peers.iter().map(|peer| peer.selection(request));
        [request.as_rendered().with_selector(&decision.selector)].into_iter().chain(added)
    })
}
