//! Finds the running version of each selector of an object.
//!
//! A selector in a list is recognised by the other fields of its rule, such as the ports or the topology key. Its
//! position is no guide, because a chart may insert or reorder rules. In this NetworkPolicy, the second rendered
//! rule is the new version of the running rule, and the first is new:
//!
//! ```text
//! running    from: app=web    ports: 9187
//! rendered   from: app=shop   ports: 5432
//!            from: app=shop   ports: 9187
//! ```

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};

use super::{ConsumerRequest, Matcher, PeerList, PodIndex, Selection, Targets};
use crate::model::{Consumer, Role, RunningSelector, Term};

/// A group of selectors that have the same place in an object. Examples are a policy's one `podSelector`, all the
/// peers that are admitted on the same ports, and all the affinity terms for one topology key.
pub struct SelectorRule<'r> {
    /// The rendered selectors. There is always at least one.
    pub consumers: Vec<&'r Consumer<'r>>,
    /// The selectors that the baseline has in the same place.
    pub running: Vec<Selection>,
    /// Whether some selectors in `running` may belong to another rule. A policy must then pass the proof as if it
    /// were new.
    pub is_ambiguous: bool,
    /// See [`ConsumerRequest::predecessors`].
    predecessors: PeerList,
}

impl<'r> SelectorRule<'r> {
    /// Groups an object's rendered selectors into rules, and finds the running selectors of each rule. `running`
    /// has the object's selectors in the baseline, by path. `home` is the object's namespace.
    pub fn all_in(
        consumers: &'r [Consumer<'r>],
        running: Option<&IndexMap<String, RunningSelector>>,
        home: Option<&str>,
    ) -> Vec<Self> {
        let mut rendered = IndexMap::<_, Vec<_>>::new();
        for (consumer, rule) in consumers.iter().zip(Consumer::rule_ids(consumers)) {
            rendered.entry((consumer.path.pattern(), rule)).or_default().push(consumer);
        }
        let mut in_baseline = IndexMap::<_, Vec<_>>::new();
        for (path, selector) in running.into_iter().flatten() {
            in_baseline
                .entry((without_positions(path), selector.rule.clone()))
                .or_default()
                .push((path, selector));
        }
        // Collect the running peers of the rules that the render no longer has. They are the predecessors of any
        // new rule.
        let mut removed_peers = IndexMap::<String, Vec<Selection>>::new();
        let peer_at: IndexMap<_, _> = rendered
            .iter()
            .filter(|(_, consumers)| consumers[0].role == Role::Peer)
            .map(|((pattern, _), consumers)| (pattern, consumers[0]))
            .collect();
        for (place, selectors) in in_baseline.iter().filter(|(place, _)| !rendered.contains_key(*place)) {
            let Some(peer) = peer_at.get(&place.0) else { continue };
            let selections = selectors.iter().map(|(_, running)| Selection::running(peer, running, home));
            removed_peers.entry(place.0.clone()).or_default().extend(selections);
        }
        let removed_peers: IndexMap<_, _> =
            removed_peers.into_iter().map(|(pattern, peers)| (pattern, PeerList::from_iter(peers))).collect();
        let rule = |((pattern, rule), consumers): ((String, Option<String>), Vec<&'r Consumer<'r>>)| {
            let predecessors = removed_peers.get(&pattern).cloned().unwrap_or_default();
            let known = in_baseline.get(&(pattern.clone(), rule));
            // A lock may not record which rule a selector is in. Then every selector at this kind of path is a
            // possible match.
            let found = known.or(in_baseline.get(&(pattern, None))).map_or(&[][..], Vec::as_slice);
            let (first, paths) = (consumers[0], found.iter().map(|(path, _)| path.as_str()));
            let has_one_meaning =
                span_one_item(paths) || (first.role == Role::Peer && are_interchangeable(first));
            Self {
                running: found
                    .iter()
                    .map(|(_, running)| Selection::running(consumers[0], running, home))
                    .collect(),
                is_ambiguous: !found.is_empty() && (known.is_none() || !has_one_meaning),
                predecessors: if found.is_empty() { predecessors } else { PeerList::default() },
                consumers,
            }
        };
        rendered.into_iter().map(rule).collect()
    }

    /// Whether these selectors are the peers of a policy rule, such as the items of a NetworkPolicy's `from`.
    pub fn is_of_peers(&self) -> bool {
        self.consumers[0].role == Role::Peer
    }

    /// Whether there are several peers, and a pod gets the same access whichever of them matches it.
    ///
    /// That is not certain for peers in separate rules that have an `action`, as in an AdminNetworkPolicy. Such rules
    /// apply in order, and a `Deny` may stand between two `Allow`s.
    pub fn has_alternative_peers(&self) -> bool {
        let first = self.consumers[0];
        if !self.is_of_peers() || self.consumers.len() == 1 {
            return false;
        }
        let action = first.peer_list().map(|list| first.object.get(&list.parent().join("action")));
        let is_ordered = action.is_some_and(|action| !action.is_null());
        let paths: Vec<_> = self.consumers.iter().map(|peer| peer.path.to_string()).collect();
        span_one_item(paths.iter().map(String::as_str)) || (are_interchangeable(first) && !is_ordered)
    }

    /// The running selectors that the proof may rely on. For a policy there are none if they may belong to another
    /// rule.
    pub fn surely_running(&self) -> &[Selection] {
        if self.is_ambiguous && self.consumers[0].role.is_policy() { &[] } else { &self.running }
    }

    /// Pairs each rendered selector with the running selector that does its job today, and stores that in the
    /// request's `running`. `requests` has one request for each of `self.consumers`.
    pub fn find_running(&self, requests: &mut [ConsumerRequest], index: &PodIndex) {
        for request in requests.iter_mut() {
            request.is_proved_as_new = self.surely_running().is_empty();
            request.predecessors = self.predecessors.clone();
        }
        if let ([request], [only]) = (&mut *requests, &self.running[..]) {
            return request.running.push(only.clone());
        }
        let mut unpaired = IndexMap::<&Selection, usize>::new();
        for running in &self.running {
            *unpaired.entry(running).or_default() += 1;
        }
        // First pair the selectors that have not changed. Then pair those that have only gained labels which a pin
        // takes out of the workloads' selectors. kustomize's `commonLabels` adds such a label to every selector.
        for ignores_pinned_out in [false, true] {
            for request in requests.iter_mut().filter(|request| request.running.is_empty()) {
                let mut unchanged = request.as_rendered();
                unchanged
                    .selector
                    .match_labels
                    .retain(|key, value| !(ignores_pinned_out && index.is_pinned_out(key, value)));
                if let Some(count) = unpaired.get_mut(&unchanged).filter(|count| **count > 0) {
                    *count -= 1;
                    request.running.push(unchanged);
                }
            }
        }
        unpaired.retain(|_, count| *count > 0);
        if unpaired.is_empty() {
            return;
        }
        // Pair each changed selector with the most similar running selector among those that select the same pods.
        let changed: PeerList = unpaired.keys().copied().cloned().collect();
        for request in requests.iter_mut().filter(|request| request.running.is_empty()) {
            let mut related = with_the_same_pods(request, &changed, index);
            related.retain(|position, _| unpaired[*position] > 0);
            let closest =
                related.into_iter().min_by_key(|(position, running)| (distance(request, running), *position));
            if let Some((position, running)) = closest {
                unpaired[position] -= 1;
                request.running.push(running.clone());
            }
        }
        unpaired.retain(|_, count| *count > 0);
        // A running peer that is still unpaired may have been added by an earlier repair.
        if self.is_of_peers() {
            let left_over: PeerList = unpaired.keys().copied().cloned().collect();
            for request in requests.iter_mut() {
                hand_over(&left_over, request, index);
            }
        }
        // A selector that matches no pod of the render can still be paired, if exactly one unpaired running
        // selector looks into the same namespaces.
        let mut free_by_scope = IndexMap::<_, Vec<_>>::new();
        for running in unpaired.keys() {
            free_by_scope.entry(&running.scope).or_default().push(*running);
        }
        for request in requests.iter_mut().filter(|request| request.running.is_empty()) {
            if let Some([only]) = free_by_scope.get(&request.scope).map(Vec::as_slice) {
                request.running.push((*only).clone());
            }
        }
    }
}

/// Whether it makes no difference which of several alike list items a peer is in.
///
/// Two `ingress` rules with the same ports mean the same as one rule with both lists of peers. That does not hold for
/// the items of Cilium's `specs`, which add a third list to the path, because each item applies to different pods.
fn are_interchangeable(peer: &Consumer) -> bool {
    peer.path.pattern().matches('[').count() == 2
}

/// Whether all these paths lead into the same item of their outermost list, as `specs[0].a` and `specs[0].b` do.
fn span_one_item<'p>(paths: impl Iterator<Item = &'p str>) -> bool {
    paths.map(|path| path.split(']').next()).collect::<IndexSet<_>>().len() <= 1
}

/// Makes a rendered peer responsible for those of the running peers `going` that admit its pods today. These are
/// peers that the rule will no longer have, so the rendered peer has to admit the running pods in their place.
///
/// Returns whether that added any peer to `request.running`.
pub fn hand_over(going: &PeerList, request: &mut ConsumerRequest, index: &PodIndex) -> bool {
    if going.all().is_empty() {
        return false;
    }
    let known: IndexSet<_> = request.running.iter().collect();
    let related = with_the_same_pods(request, going, index).into_values();
    let taken_over: Vec<_> = related.filter(|peer| !known.contains(peer)).cloned().collect();
    let has_changed = !taken_over.is_empty();
    request.running.extend(taken_over);
    has_changed
}

/// Returns the selectors in `running` that match the running template of one of the request's targets, by their
/// positions. If there is none, returns those that have the same scope and match every pod that the rendered
/// selector does.
fn with_the_same_pods<'r>(
    request: &ConsumerRequest,
    running: &'r PeerList,
    index: &PodIndex,
) -> IndexMap<usize, &'r Selection> {
    let Targets { sets, open_keys, .. } = Targets::find(request, index);
    let is_open = |term: Term| open_keys.iter().any(|open| open == term.key);
    let mut found = IndexMap::new();
    for target in sets {
        let Some(template) = &index[target].running_template else { continue };
        let labels = request.with_run_time_labels(template, is_open);
        let near = running.near(&labels, index[target].id.namespace.as_deref());
        found.extend(near.into_iter().filter(|(_, Selection { selector, scope, .. })| {
            Matcher::new(selector, &open_keys).selects_template(&index[target], template)
                && index.reaches(scope, target)
        }));
    }
    if found.is_empty() {
        let namespace = request.scope.listed().and_then(|names| names.first().copied());
        let near = running.near(&request.rendered.match_labels, namespace);
        found.extend(near.into_iter().filter(|(_, running)| {
            running.scope == request.scope && request.rendered.is_within(&running.selector)
        }));
    }
    found
}

/// A sort key that is smaller the more the running selector resembles the rendered one.
///
/// The same scope counts most. Next come shared keys and shared values, since a rename usually keeps one of the
/// two: `app=web` becomes `name=web` or `app=shop`. A similar number of terms breaks a tie.
fn distance(request: &ConsumerRequest, running: &Selection) -> impl Ord + use<> {
    let likeness = running.selector.terms().map(|old| {
        let alike = request
            .rendered
            .terms()
            .map(|new| usize::from(new.key == old.key) + usize::from(new.values == old.values));
        alike.max().unwrap_or(0)
    });
    let lengths = [&running.selector, &request.rendered].map(|selector| selector.terms().count());
    (running.scope != request.scope, Reverse(likeness.sum::<usize>()), lengths[0].abs_diff(lengths[1]))
}

/// Removes the list indexes from a path: `spec.ingress[0].from[1].podSelector` becomes
/// `spec.ingress[].from[].podSelector`.
pub fn without_positions(path: &str) -> String {
    let parts = path.split('[').enumerate();
    let parts = parts.map(|(number, part)| {
        if number == 0 { part } else { part.trim_start_matches(|digit: char| digit.is_ascii_digit()) }
    });
    parts.collect::<Vec<_>>().join("[")
}
