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
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::boxes::{Boxes, ExamplePod};
use super::proof::UNKNOWN_NAMESPACE;
use super::{ConsumerRequest, Matcher, PodIndex, Selection, Targets};
use crate::model::{Consumer, Role, RunningSelector};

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
    predecessors: Arc<[Selection]>,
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
        let removed_peers: IndexMap<_, Arc<[_]>> =
            removed_peers.into_iter().map(|(pattern, peers)| (pattern, peers.into())).collect();
        let rule = |((pattern, rule), consumers): ((String, Option<String>), Vec<&'r Consumer<'r>>)| {
            let lists = pattern.matches('[').count();
            let predecessors = removed_peers.get(&pattern).cloned().unwrap_or_default();
            let known = in_baseline.get(&(pattern.clone(), rule));
            // A lock may not record which rule a selector is in. Then every selector at this kind of path is a
            // possible match.
            let found = known.or(in_baseline.get(&(pattern, None))).map_or(&[][..], Vec::as_slice);
            // The selectors may come from several list items that look alike. For peers that is harmless: two
            // `ingress` rules with the same ports mean the same as one rule with both lists of peers. It is not
            // harmless for the items of Cilium's `specs`, which add a third list to the path, because each item
            // applies to different pods.
            let outermost: IndexSet<_> = found.iter().map(|(path, _)| path.split(']').next()).collect();
            let are_alternatives = consumers[0].role == Role::Peer && lists == 2;
            Self {
                running: found
                    .iter()
                    .map(|(_, running)| Selection::running(consumers[0], running, home))
                    .collect(),
                is_ambiguous: !found.is_empty()
                    && (known.is_none() || (outermost.len() > 1 && !are_alternatives)),
                predecessors: if found.is_empty() { predecessors } else { Arc::default() },
                consumers,
            }
        };
        rendered.into_iter().map(rule).collect()
    }

    /// Whether these selectors are the peers of a policy rule, such as the items of a NetworkPolicy's `from`.
    pub fn is_of_peers(&self) -> bool {
        self.consumers[0].role == Role::Peer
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
        let changed: Vec<_> = unpaired.keys().copied().collect();
        let (positions, boxes): (Vec<_>, Vec<_>) = changed
            .iter()
            .enumerate()
            .flat_map(|(position, one)| one.boxes().map(move |pods| (position, pods)))
            .unzip();
        let boxes = Boxes::from_iter(boxes);
        let related: Vec<_> = requests
            .iter()
            .map(|request| with_the_same_pods(request, &changed, (&boxes, &positions), index))
            .collect();
        // Pair each changed selector with the most similar running selector among those that select the same pods.
        for (request, related) in
            requests.iter_mut().zip(&related).filter(|(request, _)| request.running.is_empty())
        {
            let free = related.iter().copied().filter(|position| unpaired[*position] > 0);
            if let Some(closest) =
                free.min_by_key(|position| (distance(request, changed[*position]), *position))
            {
                unpaired[closest] -= 1;
                request.running.push(changed[closest].clone());
            }
        }
        // A running peer that is still unpaired may have been added by an earlier repair. Give it to each rendered
        // peer that is meant for the same pods.
        if self.is_of_peers() {
            for (request, related) in requests.iter_mut().zip(&related) {
                let free = related.iter().filter(|position| unpaired[**position] > 0);
                request.running.extend(free.map(|position| changed[*position].clone()));
            }
        }
        // A selector that matches no pod of the render can still be paired, if exactly one unpaired running
        // selector looks into the same namespaces.
        let mut free_by_scope = IndexMap::<_, Vec<_>>::new();
        for (running, _) in unpaired.iter().filter(|(_, count)| **count > 0) {
            free_by_scope.entry(&running.scope).or_default().push(*running);
        }
        for request in requests.iter_mut().filter(|request| request.running.is_empty()) {
            if let Some([only]) = free_by_scope.get(&request.scope).map(Vec::as_slice) {
                request.running.push((*only).clone());
            }
        }
    }
}

/// Returns the positions in `running` of the selectors that match the running template of one of the request's
/// targets. If there is none, returns those that have the same scope and match every pod that the rendered selector
/// does.
///
/// `boxes` is an index over `running`, and `positions` gives the position in `running` of each box.
fn with_the_same_pods(
    request: &ConsumerRequest,
    running: &[&Selection],
    (boxes, positions): (&Boxes, &[usize]),
    index: &PodIndex,
) -> IndexSet<usize> {
    let Targets { sets, open_keys, .. } = Targets::find(request, index);
    let open_terms = request.rendered.filtered(|key| open_keys.iter().any(|open| open == key));
    let mut found = IndexSet::new();
    for target in sets {
        let Some(template) = &index[target].running_template else { continue };
        let labels = open_terms.and(&request.other_terms).satisfied_by(template, template);
        let pod =
            ExamplePod::new(&labels, index[target].id.namespace.as_deref().unwrap_or(UNKNOWN_NAMESPACE));
        found.extend(boxes.near(&pod).map(|near| positions[near]).filter(|position| {
            let Selection { selector, scope, .. } = running[*position];
            Matcher::new(selector, &open_keys).selects_template(&index[target], template)
                && index.reaches(scope, target)
        }));
    }
    if found.is_empty() {
        let namespace =
            request.scope.listed().and_then(|names| names.first().copied()).unwrap_or(UNKNOWN_NAMESPACE);
        found.extend(
            boxes
                .near(&ExamplePod::new(&request.rendered.match_labels, namespace))
                .map(|near| positions[near])
                .filter(|position| {
                    running[*position].scope == request.scope
                        && request.rendered.is_within(&running[*position].selector)
                }),
        );
    }
    found
}

/// A sort key that is smaller the more the running selector resembles the rendered one.
///
/// The same scope counts most. Next come shared keys and shared values, since a rename usually keeps one of the
/// two: `app=web` becomes `name=web` or `app=shop`. A similar number of terms breaks a tie.
fn distance(request: &ConsumerRequest, running: &Selection) -> impl Ord {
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
