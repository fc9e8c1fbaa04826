//! Lists the selectors that could replace a rendered selector, in order of preference.
//!
//! Each candidate keeps the rendered terms that still work, and replaces those that the repair breaks. Say the
//! pods stay `app=db` although the render calls them `app=postgres`:
//!
//! ```text
//! rendered    app=postgres,role=primary
//! candidate   app=db,role=primary
//! ```

use indexmap::{IndexMap, IndexSet};

use super::proof::RELEASE_KEYS;
use super::translator::Translator;
use super::{ConsumerRequest, Matcher, PodSet};
use crate::model::{Labels, Operator, Requirement, Role, Selector, Term, labels};

impl Translator<'_, '_> {
    /// Lists the selectors to try, best first. They are only guesses: none is used until [`approve`](Self::approve)
    /// has accepted it.
    pub fn candidates(&self) -> IndexSet<Selector> {
        let ConsumerRequest { rendered, only_candidate, .. } = self.request;
        if let Some(only) = only_candidate {
            return IndexSet::from([only.clone()]);
        }
        let (kept, running, pinned) =
            (self.kept_terms(), self.request.running_selector(), self.shared_pinned_terms());
        let mut candidates = IndexSet::from([rendered.clone()]);
        if let Some(running) = running
            && self.is_worth_keeping(running, &kept)
        {
            candidates.insert(running.clone());
        }
        candidates.insert(self.with_values(false));
        let mut sources = Vec::from_iter(running);
        if !pinned.is_empty() {
            sources.push(&pinned);
        }
        for source in sources {
            candidates.insert(self.extended(&kept, &source.filtered(|key| self.is_replaceable(key))));
            candidates.insert(self.extended(&kept, source));
        }
        if let Some(running) = running {
            candidates.insert(self.extended(&kept, &running.retaining(|term| self.can_stay(term))));
        }
        candidates.insert(self.extended(&kept, &self.lasting_labels()));
        candidates.insert(self.with_values(true));
        candidates.insert(self.extended(&kept, &self.pinned_values()));
        if let Some(running) = running {
            // The narrowest selector leaves out the most pods of other workloads. But it may also leave out pods that
            // both the running and the rendered selector match. So try it with only those two selectors' keys as well,
            // and then with only the running selector's.
            let narrowest = self.lasting_values();
            let on_known_keys = narrowest.filtered(|key| running.has_key(key) || rendered.has_key(key));
            let on_running_keys = narrowest.filtered(|key| running.has_key(key));
            for values in [narrowest, on_known_keys, on_running_keys] {
                candidates.insert(self.extended(&kept, &values));
            }
        }
        if !self.excluded.is_empty() {
            let mut running_exclusions = Selector::default();
            for term in self.running_exclusions().filter(|term| self.request.can_use(term.key)) {
                running_exclusions.push(term);
            }
            let with =
                |exclusions: Selector| candidates.iter().map(move |candidate| candidate.and(&exclusions));
            let with_exclusions: Vec<_> =
                [running_exclusions, self.pinned_exclusions()].into_iter().flat_map(with).collect();
            candidates.extend(with_exclusions);
        }
        candidates.retain(|candidate| self.can_be_written(candidate));
        // The proof allows some selectors to match more of the Helm release than the workload's pods, as
        // `release=prod` does. Such candidates are the last resort, so they go to the end. A policy gets them only
        // if they stay within the release's pods under their old name, such as `release=prod,name=shop`.
        let (mut narrow, wide): (IndexSet<_>, IndexSet<_>) = candidates
            .into_iter()
            .partition(|candidate| !self.relies_on_the_release_label(candidate, Role::Peer));
        let role = self.request.role;
        narrow.extend(
            wide.into_iter()
                .filter(|candidate| !role.is_policy() || !self.relies_on_the_release_label(candidate, role)),
        );
        narrow
    }

    /// Whether to try the running selector before any other edit, because any other would restart the pods.
    ///
    /// That is so for an affinity or topology spread term, which is part of the pod template. It is also so for a
    /// Service whose pods keep a label only for its sake, since they would lose that label.
    fn is_worth_keeping(&self, running: &Selector, kept: &Selector) -> bool {
        let ConsumerRequest { rendered, role, in_template, .. } = self.request;
        // The author may have dropped a term such as `role notin (replica)`, and then it must not come back.
        let is_outdated = |term: Term| {
            !self.request.can_use(term.key)
                || (!rendered.implies(term)
                    && self.target_sets().any(|set| set.gets_at_run_time(term.key).is_likely()))
        };
        let keeps_a_label_for_it = |set: &PodSet| {
            let is_put_back = |key: &str| {
                value_of(set.rendered, key).is_none() && !set.owners.iter().any(|owner| owner.has_key(key))
            };
            set.running_template.as_deref() == set.repaired && running.keys().any(is_put_back)
        };
        let avoids_a_restart =
            *in_template || (*role == Role::Service && self.target_sets().any(keeps_a_label_for_it));
        avoids_a_restart && running.is_within(kept) && !running.terms().any(is_outdated)
    }

    /// Whether the candidate matches pods that are tied to the workload by nothing but the release label, such as
    /// `release=prod`.
    ///
    /// `role` sets how strict the test is. With `Role::Peer`, every such pod counts against the candidate. With
    /// `Role::Policy`, a pod that also has the workload's old labels does not.
    fn relies_on_the_release_label(&self, candidate: &Selector, role: Role) -> bool {
        let request = self.request;
        if *candidate == request.rendered || candidate.keys().all(|key| !RELEASE_KEYS.contains(&key)) {
            return false;
        }
        // The proof lets only a new selector match the whole release. Listing the rendered selector as running
        // makes this one count as not new, so the proof fails if the candidate needs that allowance.
        let mut running = if request.is_proved_as_new { Vec::new() } else { request.running.clone() };
        running.push(request.as_rendered());
        let strict = ConsumerRequest { running, is_proved_as_new: false, role, ..request.clone() };
        strict
            .prove(&[request.as_rendered(), request.as_rendered().with_selector(candidate)], self.index)
            .is_err()
    }

    /// The rendered terms that can stay in the selector. An exclusion always stays, because it may be there to keep
    /// out pods that no manifest shows.
    pub fn kept_terms(&self) -> Selector {
        self.with_wider_exclusions().retaining(|term| !term.is_positive() || self.can_stay(term))
    }

    /// Returns `kept` with `terms` added. A term is left out if this selector may not use its key, or if it is on a
    /// label that the targets get at run time and that the repair has no reason to touch.
    pub fn extended(&self, kept: &Selector, terms: &Selector) -> Selector {
        let is_about_templates = |key: &str| {
            self.target_sets().any(|set| !set.may_get_at_run_time(key)) || self.is_replaceable(key)
        };
        kept.and(&terms.filtered(|key| self.request.can_use(key) && is_about_templates(key)))
    }

    /// Whether the candidate fits in the selector's field. A Service, for example, cannot have `matchExpressions`.
    fn can_be_written(&self, candidate: &Selector) -> bool {
        // A repair never turns `app=web` into a selector that requires no label, which would match unrelated pods
        // too. It never adds a required label to such a selector either, since that one is meant for pods outside
        // the render. For the same reason `app=db,role=primary` never becomes `role=primary`, which any pod may get at
        // run time.
        let rendered = &self.request.rendered;
        let needs_a_template_label =
            |selector| Matcher::new(selector, self.open_keys).closed_terms().any(Term::is_positive);
        candidate.requires_a_label() == rendered.requires_a_label()
            && (needs_a_template_label(candidate) || !needs_a_template_label(rendered))
            && (self.request.form.holds_expressions() || candidate.match_expressions.is_empty())
    }

    /// Whether a repair may rewrite the terms on this key. It may if the upgrade changes that label on a target or
    /// on an excluded workload, or if a rendered term on the key cannot stay.
    fn is_replaceable(&self, key: &str) -> bool {
        self.targets.iter().chain(&self.excluded).any(|set| self.index[*set].changes(key))
            || self.request.rendered.terms_on(key).any(|term| !self.can_stay(term))
    }

    /// The rendered selector, with each `NotIn` term extended to the values that the excluded pods will really
    /// have. If `app notin (shop)` kept a workload out, and that workload is pinned to `app=web`, the term becomes
    /// `app notin (shop,web)`.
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

    /// The rendered selector, with each `In` term that cannot stay changed to the values that the targets' new pods
    /// will have: `app=pg` becomes `app=db`. With `old_and_new`, the term also lists the running pods' values and
    /// the rendered values, as in `app in (db,pg)`.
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
                values.extend(carried);
                if keeps_listed {
                    values.insert(listed);
                }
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

    /// The terms that all the targets' own selectors have in common after the repair.
    fn shared_pinned_terms(&self) -> Selector {
        let pinned: Option<Vec<_>> =
            self.target_sets().map(|set| set.owning_selectors().into_iter().next()).collect();
        let Some([first, rest @ ..]) = pinned.as_deref() else { return Selector::default() };
        first.retaining(|term| rest.iter().all(|other| other.implies(term)))
    }

    /// A selector for the labels that all the targets' running and new pods share. Labels that the next release may
    /// change, such as a version, are left out.
    fn lasting_labels(&self) -> Selector {
        let new = self.target_sets().filter_map(|set| set.repaired);
        let mut shared = labels::shared(new.chain(self.pods_to_keep.iter().map(|pod| pod.labels)));
        shared.retain(|key, _| !labels::may_be_volatile(key));
        shared.into()
    }

    /// A selector that lists, for each label key, every value that the old and the new pods have.
    ///
    /// Say a Deployment's running pods have `app=web,tier=front`, and its new pods get `app=web,tier=edge`. The result is
    /// `app=web,tier in (edge,front)`. Unlike `app=web` alone, that leaves out another workload's `app=web,tier=batch`.
    /// An old pod counts only if the running selector matches it, since no other old pod has anything to lose.
    fn lasting_values(&self) -> Selector {
        let new = self.target_sets().filter_map(|set| set.repaired);
        let old =
            self.pods_to_keep.iter().filter(|pod| self.may_be_selected_today(pod)).map(|pod| pod.labels);
        any_of(&Vec::from_iter(new.chain(old))).filtered(|key| !labels::may_be_volatile(key))
    }

    /// A selector that lists every target's pinned value for each key that they all have. For two targets that are
    /// pinned to `app=read` and `app=write`, it is `app in (read,write)`.
    fn pinned_values(&self) -> Selector {
        let pinned: Vec<_> =
            self.target_sets().filter_map(|set| set.owning_selectors().into_iter().next()).collect();
        any_of(&Vec::from_iter(pinned.iter().map(|selector| &selector.match_labels)))
    }

    /// `NotIn` terms for the old labels that pins keep on the excluded workloads. The rendered `name notin (web)`
    /// does not keep out running pods that only have `app=web`, so this returns `app notin (web)`.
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

/// The narrowest selector of `In` terms that matches all of these label maps. It has one term for each key that they
/// all have, with every value that one of them has for it.
fn any_of(maps: &[&Labels]) -> Selector {
    let mut selector = Selector::default();
    for key in maps.iter().take(1).flat_map(|first| first.keys()) {
        let values: Option<IndexSet<_>> = maps.iter().map(|labels| labels.get(key).cloned()).collect();
        if let Some(values) = values {
            selector.push(Term::new(key, Operator::In, &Vec::from_iter(values)));
        }
    }
    selector
}

fn value_of<'l>(labels: Option<&'l Labels>, key: &str) -> Option<&'l String> {
    labels?.get(key)
}
