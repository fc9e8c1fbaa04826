//! The selectors that could take a consumer's place, in order of preference.
//!
//! Each is the rendered selector with only the terms replaced that the repair breaks. Say the pods stay
//! `app=db` although the render calls them `app=postgres`:
//!
//! ```text
//! rendered    app=postgres,role=primary
//! candidate   app=db,role=primary
//! ```

use indexmap::{IndexMap, IndexSet};

use super::ConsumerRequest;
use super::proof::RELEASE_KEYS;
use super::translator::Translator;
use crate::model::{Labels, Operator, Requirement, Role, Selector, Term, labels};

impl Translator<'_, '_> {
    /// They are guesses, and none is used before it has been [approved](Self::approve).
    pub fn candidates(&self) -> IndexSet<Selector> {
        let ConsumerRequest { rendered, in_template, only_candidate, .. } = self.request;
        if let Some(only) = only_candidate {
            return IndexSet::from([only.clone()]);
        }
        let (kept, running, pinned) =
            (self.kept_terms(), self.request.running_selector(), self.shared_pinned_terms());
        let mut candidates = IndexSet::from([rendered.clone()]);
        // Any other selector in a pod template, however good, would restart the pods.
        candidates.extend(
            running
                .filter(|running| {
                    *in_template
                        && running.keys().all(|key| self.request.can_use(key))
                        && running.is_within(&kept)
                })
                .cloned(),
        );
        candidates.insert(self.with_values(false));
        for source in running.into_iter().chain(Some(&pinned).filter(|pinned| !pinned.is_empty())) {
            candidates.insert(self.extended(&kept, &source.filtered(|key| self.is_replaceable(key))));
            candidates.insert(self.extended(&kept, source));
        }
        candidates.extend(
            running.map(|running| self.extended(&kept, &running.retaining(|term| self.can_stay(term)))),
        );
        candidates.insert(self.extended(&kept, &self.lasting_labels()));
        candidates.insert(self.with_values(true));
        candidates.insert(self.extended(&kept, &self.pinned_values()));
        if !self.excluded.is_empty() {
            let mut held = Selector::default();
            self.running_exclusions()
                .filter(|term| self.request.can_use(term.key))
                .for_each(|term| held.push(term));
            let with =
                |exclusions: Selector| candidates.iter().map(move |candidate| candidate.and(&exclusions));
            let with_exclusions: Vec<_> =
                [held, self.pinned_exclusions()].into_iter().flat_map(with).collect();
            candidates.extend(with_exclusions);
        }
        candidates.retain(|candidate| self.can_be_written(candidate));
        // The proof lets some consumers take in more of their workload's release than its own pods. That is the
        // last resort. A policy may go only as far as the release's pods under their old name.
        let (mut narrow, wide): (IndexSet<_>, IndexSet<_>) =
            candidates.into_iter().partition(|candidate| !self.needs_the_release(candidate, Role::Peer));
        let role = self.request.role;
        narrow.extend(
            wide.into_iter()
                .filter(|candidate| !role.is_policy() || !self.needs_the_release(candidate, role)),
        );
        narrow
    }

    /// Whether the candidate takes in pods that only their release's label ties to the workload. As a `Role::Peer`
    /// none of those count as its own. As a `Role::Policy` those do that also have its old name.
    fn needs_the_release(&self, candidate: &Selector, role: Role) -> bool {
        let request = self.request;
        if *candidate == request.rendered || candidate.keys().all(|key| !RELEASE_KEYS.contains(&key)) {
            return false;
        }
        // With the rendered selector among the running ones, it is no new consumer, and so has no claim to its release.
        let mut running = if request.is_proved_as_new { Vec::new() } else { request.running.clone() };
        running.push(request.as_rendered());
        let strict = ConsumerRequest { running, is_proved_as_new: false, role, ..request.clone() };
        strict
            .prove(&[request.as_rendered(), request.as_rendered().with_selector(candidate)], self.index)
            .is_err()
    }

    /// The rendered terms that can stay. An exclusion always does, for the sake of pods that no manifest shows.
    pub fn kept_terms(&self) -> Selector {
        self.with_wider_exclusions().retaining(|term| !term.is_positive() || self.can_stay(term))
    }

    /// `kept`, with those of the terms added that are about the targets' templates and that it may hold.
    pub fn extended(&self, kept: &Selector, terms: &Selector) -> Selector {
        let is_about_templates = |key: &str| {
            self.target_sets().any(|set| !set.may_get_at_run_time(key)) || self.is_replaceable(key)
        };
        kept.and(&terms.filtered(|key| self.request.can_use(key) && is_about_templates(key)))
    }

    fn can_be_written(&self, candidate: &Selector) -> bool {
        // A selector that asks for no label is meant for pods outside the render too, and one that asks for
        // a label is not. Neither may turn into the other.
        candidate.requires_a_label() == self.request.rendered.requires_a_label()
            && (self.request.form.holds_expressions() || candidate.match_expressions.is_empty())
    }

    /// The keys in play: those that the upgrade changes for a target, and those of the terms that must go.
    fn is_replaceable(&self, key: &str) -> bool {
        self.targets.iter().chain(&self.excluded).any(|set| self.index[*set].changes(key))
            || self.request.rendered.terms_on(key).any(|term| !self.can_stay(term))
    }

    /// A workload that `app notin (shop)` kept out, and that is pinned to `app=web`, needs `app notin (shop,web)`.
    fn with_wider_exclusions(&self) -> Selector {
        let mut selector = self.request.rendered.clone();
        if selector.terms().all(|term| term.operator != Operator::NotIn) {
            return selector;
        }
        let gained = self.gained(&selector);
        for term in selector.match_expressions.iter_mut().filter(|term| term.operator == Operator::NotIn) {
            let mut values: IndexSet<_> = term.term().values.iter().cloned().collect();
            for set in gained.iter().map(|set| &self.index[*set]) {
                if value_of(set.rendered, &term.key).is_some_and(|value| term.term().lists(value)) {
                    values.extend(value_of(set.repaired, &term.key).cloned());
                }
            }
            term.values = Vec::from_iter(values).into();
        }
        selector
    }

    /// The rendered keys, with the values that the targets' new pods carry. With `old_and_new`, also with
    /// those of their running pods, and the rendered ones.
    fn with_values(&self, old_and_new: bool) -> Selector {
        let rendered = self.with_wider_exclusions();
        let must_change = |term: Term| term.operator == Operator::In && !self.can_stay(term);
        let mut selector = rendered.retaining(|term| !must_change(term));
        for term in rendered.terms().filter(|term| must_change(*term)) {
            let mut values = IndexSet::new();
            if old_and_new {
                values.extend(self.pods_to_keep.iter().filter_map(|pod| pod.labels.get(term.key)));
            }
            let mut carried_for = IndexMap::<_, Vec<_>>::new();
            for set in self.target_sets() {
                carried_for
                    .entry(value_of(set.rendered, term.key))
                    .or_default()
                    .extend(value_of(set.repaired, term.key));
            }
            for listed in term.values {
                let carried = carried_for.swap_remove(&Some(listed)).unwrap_or_default();
                let keeps_listed = old_and_new || carried.is_empty();
                values.extend(carried.into_iter().chain(keeps_listed.then_some(listed)));
            }
            let values: Vec<_> = values.into_iter().cloned().collect();
            // A term stays under `matchExpressions` if that is where it was written.
            if rendered.match_labels.contains_key(term.key) {
                selector.push(Term::new(term.key, term.operator, &values));
            } else {
                selector.match_expressions.push(Requirement {
                    key: term.key.into(),
                    operator: Operator::In,
                    values: values.into(),
                });
            }
        }
        selector
    }

    /// The terms that the pinned selectors of all the targets have.
    fn shared_pinned_terms(&self) -> Selector {
        let pinned: Option<Vec<_>> =
            self.target_sets().map(|set| set.owning_selectors().into_iter().next()).collect();
        let Some([first, rest @ ..]) = pinned.as_deref() else { return Selector::default() };
        first.retaining(|term| rest.iter().all(|other| other.implies(term)))
    }

    /// The labels that the targets' running and new pods all have, less those that the next release may change.
    fn lasting_labels(&self) -> Selector {
        let new = self.target_sets().filter_map(|set| set.repaired);
        let mut shared = labels::shared(new.chain(self.pods_to_keep.iter().map(|pod| pod.labels)));
        shared.retain(|key, _| !labels::may_be_volatile(key));
        shared.into()
    }

    /// For targets that are pinned to `app=read` and `app=write`, `app in (read,write)`.
    fn pinned_values(&self) -> Selector {
        let pinned: Vec<_> =
            self.target_sets().filter_map(|set| set.owning_selectors().into_iter().next()).collect();
        let mut selector = Selector::default();
        for key in pinned.iter().take(1).flat_map(|first| first.match_labels.keys()) {
            let values: Option<IndexSet<_>> =
                pinned.iter().map(|one| one.match_labels.get(key).cloned()).collect();
            if let Some(values) = values {
                selector.push(Term::new(key, Operator::In, &Vec::from_iter(values)));
            }
        }
        selector
    }

    /// `name notin (web)` does not keep out running pods that still have `app=web`, and `app notin (web)` does.
    fn pinned_exclusions(&self) -> Selector {
        let mut values = IndexMap::<&str, IndexSet<String>>::new();
        for set in self.excluded.iter().map(|set| &self.index[*set]) {
            let pinned = set.owners.iter().take(1).flat_map(|selector| &selector.match_labels);
            for (key, value) in pinned.filter(|(key, value)| {
                value_of(set.rendered, key) != Some(value) && self.request.can_use(key)
            }) {
                values.entry(key).or_default().insert(value.clone());
            }
        }
        let mut selector = Selector::default();
        for (key, values) in values {
            selector.push(Term::new(key, Operator::NotIn, &Vec::from_iter(values)));
        }
        selector
    }
}

fn value_of<'l>(labels: Option<&'l Labels>, key: &str) -> Option<&'l String> {
    labels?.get(key)
}
