//! An index of every workload's pods, by label and by namespace.
//!
//! A render may have thousands of workloads and as many selectors. The index answers "what does this selector
//! match?" without testing every workload. A "set" in this file is a [`PodSet`]: the pods of one workload.

use std::borrow::Cow;
use std::cell::OnceCell;

use indexmap::{IndexMap, IndexSet};

use super::pod_set::RunningPod;
use super::postings::{Lists, Postings, borrowed, length, merged};
use super::proof::OwnPods;
use super::{Matcher, Phase, PodSet, PodSetId, PodSets};
use crate::baseline::Namespaces;
use crate::model::{Labels, Scope, Selector, Term};
use crate::problem::first_few;

/// The pod sets of the render and of the baseline, with lookup tables over their templates and their running Pods.
pub struct PodIndex<'a> {
    sets: Vec<PodSet<'a>>,
    /// Computed on first use, since only the proof needs it.
    own_pods: OnceCell<OwnPods>,
    /// The labels that a repair takes out of some workload's selector, such as `team=a` when `app=web,team=a` is
    /// pinned to `app=web`.
    pinned_out: IndexSet<(&'a str, &'a str)>,
    /// Positions in `sets`, indexed by the labels of their running, rendered and repaired pod templates.
    templates: Postings<'a>,
    /// For each label key, how many rendered sets get its value from their pod template and not at run time.
    template_key_counts: IndexMap<&'a str, usize>,
    /// How many of `sets` are in the render.
    rendered_sets: usize,
    /// The Pods that the baseline shows.
    pods: Vec<RunningPod<'a>>,
    /// Positions in `pods`, indexed by label.
    pods_by_label: Postings<'a>,
    namespaces: &'a Namespaces,
    /// Positions in `namespaces`, indexed by label.
    namespaces_by_label: Postings<'a>,
    by_namespace: IndexMap<&'a str, SetsAndPods>,
    /// The sets and Pods whose namespace is not known. A selector for any namespace may match them.
    in_unknown_namespace: SetsAndPods,
    /// The sets and Pods in namespaces whose labels are not known. Any `namespaceSelector` may match them.
    in_unlabelled_namespaces: SetsAndPods,
}

/// What is in some namespaces, as positions in the `sets` and the `pods` of the [`PodIndex`].
#[derive(Default)]
struct SetsAndPods {
    sets: Vec<usize>,
    pods: Vec<usize>,
}

impl<'a> PodIndex<'a> {
    pub fn new(sets: Vec<PodSet<'a>>, namespaces: &'a Namespaces) -> Self {
        let mut index = Self {
            sets: Vec::new(),
            own_pods: OnceCell::new(),
            pinned_out: IndexSet::new(),
            templates: Postings::default(),
            template_key_counts: IndexMap::new(),
            rendered_sets: 0,
            pods: Vec::new(),
            pods_by_label: Postings::default(),
            namespaces,
            namespaces_by_label: Postings::default(),
            by_namespace: IndexMap::new(),
            in_unknown_namespace: SetsAndPods::default(),
            in_unlabelled_namespaces: SetsAndPods::default(),
        };
        for (position, labels) in namespaces.values().enumerate() {
            index.namespaces_by_label.add(position, borrowed(labels));
        }
        for (position, set) in sets.iter().enumerate() {
            index.add(position, set);
        }
        Self { sets, ..index }
    }

    /// Enters one set and its Pods into every lookup table.
    fn add(&mut self, position: usize, set: &PodSet<'a>) {
        match &set.running_template {
            Some(Cow::Borrowed(labels)) => self.templates.add(position, borrowed(labels)),
            Some(Cow::Owned(labels)) => self
                .templates
                .add(position, labels.clone().into_iter().map(|(key, value)| (key.into(), value.into()))),
            None => {}
        }
        for labels in set.rendered.into_iter().chain(set.repaired) {
            self.templates.add(position, borrowed(labels));
        }
        if let [handed_on, .., rendered] = set.owners[..]
            && set.is_repaired
        {
            let taken_out = rendered
                .match_labels
                .iter()
                .filter(|(key, value)| handed_on.match_labels.get(*key) != Some(value));
            self.pinned_out.extend(taken_out.map(|(key, value)| (key.as_str(), value.as_str())));
        }
        self.rendered_sets += usize::from(set.rendered.is_some());
        for key in set
            .rendered
            .into_iter()
            .flat_map(|labels| labels.keys())
            .filter(|key| !set.may_get_at_run_time(key))
        {
            *self.template_key_counts.entry(key).or_default() += 1;
        }
        let first_pod = self.pods.len();
        for pod in set.pods.into_iter().flat_map(|pods| &pods.distinct) {
            self.pods_by_label.add(self.pods.len(), borrowed(&pod.labels));
            self.pods.push(RunningPod::seen(PodSetId(position), pod));
        }
        let namespace = set.id.namespace.as_deref();
        let is_unlabelled = namespace.is_some_and(|name| !self.namespaces.contains_key(name));
        let home = match namespace {
            Some(name) => self.by_namespace.entry(name).or_default(),
            None => &mut self.in_unknown_namespace,
        };
        let pods = first_pod..self.pods.len();
        home.sets.push(position);
        home.pods.extend(pods.clone());
        if is_unlabelled {
            self.in_unlabelled_namespaces.sets.push(position);
            self.in_unlabelled_namespaces.pods.extend(pods);
        }
    }

    #[cfg(target_family = "wasm")]
    pub fn all(&self) -> impl Iterator<Item = (PodSetId, &PodSet<'a>)> {
        self.sets.iter().enumerate().map(|(position, set)| (PodSetId(position), set))
    }

    pub fn own_pods(&self) -> &OwnPods {
        self.own_pods.get_or_init(|| OwnPods::of(&self.sets))
    }

    /// Finds a term of `rendered` that a repair must keep and that `output` has lost. A repair must keep every
    /// exclusion, such as `app notin (db)`, and every term on a key that no pod template has, such as
    /// `role=primary`.
    pub fn dropped_term<'s>(&self, rendered: &'s Selector, output: &Selector) -> Option<Term<'s>> {
        rendered
            .terms()
            .find(|term| (!term.is_positive() || !self.is_in_a_template(term.key)) && !output.implies(*term))
    }

    /// Whether the set's namespace is in the scope. A namespace whose name or labels are unknown is assumed to be.
    pub fn reaches(&self, scope: &Scope, set: PodSetId) -> bool {
        let (name, labels) = self.namespace_of(set);
        scope.reaches(name, labels)
    }

    /// Whether enough is known about the set's namespace that [`reaches`](Self::reaches) does not have to guess.
    pub fn is_certain_about(&self, scope: &Scope, set: PodSetId) -> bool {
        let (name, labels) = self.namespace_of(set);
        scope.is_certain_about(name, labels)
    }

    fn namespace_of(&self, set: PodSetId) -> (Option<&str>, Option<&Labels>) {
        let name = self[set].id.namespace.as_deref();
        (name, name.and_then(|name| self.namespaces.get(name)))
    }

    /// The sets in scope whose pod template matches the selector, as rendered or as repaired according to `phase`.
    pub fn select(&self, selector: &Selector, scope: &Scope, phase: Phase) -> PodSets {
        let is_selected = |set: &PodSetId| Matcher::exact(selector).selects(&self[*set], phase);
        self.possible_matches(selector, scope).into_iter().filter(is_selected).collect()
    }

    /// The sets in scope that have a running pod which the selector matches.
    pub fn select_running(&self, selector: &Selector, scope: &Scope) -> PodSets {
        let pods = if selector.requires_a_label() {
            self.running_to_examine(&Matcher::exact(selector), scope)
        } else {
            self.possible_matches(selector, scope)
                .into_iter()
                .flat_map(|set| self[set].running_pods(set))
                .collect()
        };
        pods.iter().filter(|pod| selector.matches(pod.labels)).map(|pod| pod.set).collect()
    }

    /// The sets in scope that the selector might select, by their running, rendered or repaired template.
    pub fn possible_matches(&self, selector: &Selector, scope: &Scope) -> Vec<PodSetId> {
        if selector.requires_a_label() {
            return self.sets_to_examine(&Matcher::exact(selector), scope);
        }
        let positions = match self.in_scope_lists(scope, |found| &found.sets) {
            Some(lists) => merged(&lists),
            None => (0..self.sets.len()).collect(),
        };
        self.within(scope, positions)
    }

    /// The sets in scope for which the selector's answer has to be worked out one by one.
    ///
    /// For every other set the answer is known. A selector that requires a label matches none of the others. A
    /// selector that only excludes, such as `app notin (web)`, matches all of the others in every phase. So two
    /// selectors of the same sort can be compared on these sets alone, however many other sets there are.
    pub fn sets_to_examine(&self, matcher: &Matcher, scope: &Scope) -> Vec<PodSetId> {
        let by_namespace = self.in_scope_lists(scope, |found| &found.sets);
        self.within(scope, to_examine(&self.templates, matcher.closed_terms().collect(), by_namespace))
    }

    /// As [`sets_to_examine`](Self::sets_to_examine), but returns running pods. Where the baseline shows no Pods of
    /// a workload, its running template stands in for them.
    pub fn running_to_examine(&self, matcher: &Matcher, scope: &Scope) -> Vec<RunningPod<'_>> {
        let unobserved =
            self.sets_to_examine(matcher, scope).into_iter().filter(|set| self[*set].pods.is_none());
        let by_namespace = self.in_scope_lists(scope, |found| &found.pods);
        let observed = to_examine(&self.pods_by_label, matcher.selector.terms().collect(), by_namespace);
        let observed = observed
            .into_iter()
            .map(|position| self.pods[position])
            .filter(|pod| self.reaches(scope, pod.set));
        unobserved.flat_map(|set| self[set].running_pods(set)).chain(observed).collect()
    }

    /// The running pods of these sets. `terms` is only a hint for speed: pods that do not meet the terms may be
    /// left out, or may be returned.
    pub fn running_of<'t>(
        &self,
        sets: &PodSets,
        terms: impl Iterator<Item = Term<'t>>,
    ) -> Vec<RunningPod<'_>> {
        let observed: usize =
            sets.iter().filter_map(|set| self[*set].pods).map(|pods| pods.distinct.len()).sum();
        // Look the pods up by label if that gives fewer. A StatefulSet may have thousands of Pods and a Service for
        // each, and listing all the Pods for every Service would take quadratic time.
        let Some(lists) = self.pods_by_label.narrowest(terms).filter(|lists| length(lists) < observed) else {
            return sets.iter().flat_map(|set| self[*set].running_pods(*set)).collect();
        };
        let unobserved = sets
            .iter()
            .filter(|set| self[**set].pods.is_none())
            .flat_map(|set| self[*set].running_pods(*set));
        let by_label = merged(&lists).into_iter().map(|position| self.pods[position]);
        unobserved.chain(by_label.filter(|pod| sets.contains(&pod.set))).collect()
    }

    /// Whether a repair takes this label out of some workload's selector.
    pub fn is_pinned_out(&self, key: &str, value: &str) -> bool {
        self.pinned_out.contains(&(key, value))
    }

    /// Whether the baseline has actual Pods, and not only pod templates.
    pub fn shows_pods(&self) -> bool {
        !self.pods.is_empty()
    }

    /// Whether any workload's running, rendered or repaired pod template has this label key.
    pub fn is_in_a_template(&self, key: &str) -> bool {
        self.templates.has_key(key)
    }

    /// The sets in scope that might match the selector if their pods got some of its labels at run time. For
    /// `app=db,role=primary`, that includes the sets whose template has only `app=db`.
    pub fn partial_matches(&self, selector: &Selector, scope: &Scope) -> Vec<PodSetId> {
        // If every rendered template sets a key, no workload gets that key at run time. A term on such a key has to
        // hold for the template itself, so the term can narrow the search.
        let settled = selector
            .terms()
            .filter(|term| self.template_key_counts.get(term.key) == Some(&self.rendered_sets));
        let any_term = || {
            selector
                .terms()
                .filter(|term| term.is_positive())
                .flat_map(|term| self.templates.named_by(term))
                .collect()
        };
        let by_label = self.templates.narrowest(settled).unwrap_or_else(any_term);
        let by_namespace = self.in_scope_lists(scope, |found| &found.sets);
        self.within(scope, merged(&shorter(by_label, by_namespace)))
    }

    /// Keeps the sets at these positions whose namespace is in the scope.
    fn within(&self, scope: &Scope, positions: Vec<usize>) -> Vec<PodSetId> {
        positions.into_iter().map(PodSetId).filter(|set| self.reaches(scope, *set)).collect()
    }

    /// Lists the sets or the Pods, as `part` chooses, of every namespace that the scope may reach. Returns `None`
    /// if those namespaces cannot be looked up by name or by label, as with a scope over all namespaces.
    fn in_scope_lists(&self, scope: &Scope, part: fn(&SetsAndPods) -> &[usize]) -> Option<Lists<'_>> {
        let in_namespace = |name: &str| self.by_namespace.get(name);
        let mut homes = vec![&self.in_unknown_namespace];
        if let Some(names) = scope.listed() {
            homes.extend(names.into_iter().filter_map(in_namespace));
            return Some(homes.into_iter().map(part).collect());
        }
        if !scope.named.is_empty() {
            return None;
        }
        let selector = scope.selected.as_ref()?;
        let labelled = merged(&self.namespaces_by_label.narrowest(selector.terms())?);
        homes.extend(
            labelled.into_iter().filter_map(|position| in_namespace(self.namespaces.get_index(position)?.0)),
        );
        homes.push(&self.in_unlabelled_namespaces);
        Some(homes.into_iter().map(part).collect())
    }

    /// Names the first few of these workloads for a message, as in "Deployment web, Job seed".
    pub fn names(&self, sets: &PodSets) -> String {
        first_few(sets.iter().map(|set| format!("{} {}", self[*set].id.kind, self[*set].id.name)), sets.len())
    }
}

impl<'a> std::ops::Index<PodSetId> for PodIndex<'a> {
    type Output = PodSet<'a>;

    fn index(&self, PodSetId(position): PodSetId) -> &PodSet<'a> {
        &self.sets[position]
    }
}

/// The positions that have to be tested against the terms. These are the items with the rarest required label or,
/// if the terms only exclude, the items with an excluded label. `by_namespace` is used instead if it is shorter.
fn to_examine<'p>(postings: &'p Postings, terms: Vec<Term>, by_namespace: Option<Lists<'p>>) -> Vec<usize> {
    let excluded = || terms.iter().flat_map(|term| postings.named_by(*term)).collect();
    merged(&shorter(postings.narrowest(terms.iter().copied()).unwrap_or_else(excluded), by_namespace))
}

fn shorter<'p>(by_label: Lists<'p>, by_namespace: Option<Lists<'p>>) -> Lists<'p> {
    by_namespace.filter(|lists| length(lists) < length(&by_label)).unwrap_or(by_label)
}
