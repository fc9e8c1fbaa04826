//! Every set of pods, indexed by label and by namespace.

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

pub struct PodIndex<'a> {
    sets: Vec<PodSet<'a>>,
    own_pods: OnceCell<OwnPods>,
    /// The labels that a rendered selector has and the one that is handed on does not.
    pinned_out: IndexSet<(&'a str, &'a str)>,
    /// Positions in `sets`, by the labels of any of their templates.
    templates: Postings<'a>,
    /// For each key, how many sets of the render are sure to get it from their template.
    settled_keys: IndexMap<&'a str, usize>,
    rendered_sets: usize,
    pods: Vec<RunningPod<'a>>,
    /// Positions in `pods`.
    pods_by_label: Postings<'a>,
    namespaces: &'a Namespaces,
    /// Positions in `namespaces`.
    namespaces_by_label: Postings<'a>,
    by_namespace: IndexMap<&'a str, Residents>,
    /// Those whose namespace is not known, which any scope may reach.
    in_unknown_namespace: Residents,
    /// Those in namespaces whose labels are not known, which any namespace selector may reach.
    in_unlabelled_namespaces: Residents,
}

/// Positions in `sets` and in `pods`.
#[derive(Default)]
struct Residents {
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
            settled_keys: IndexMap::new(),
            rendered_sets: 0,
            pods: Vec::new(),
            pods_by_label: Postings::default(),
            namespaces,
            namespaces_by_label: Postings::default(),
            by_namespace: IndexMap::new(),
            in_unknown_namespace: Residents::default(),
            in_unlabelled_namespaces: Residents::default(),
        };
        for (position, labels) in namespaces.values().enumerate() {
            index.namespaces_by_label.add(position, borrowed(labels));
        }
        for (position, set) in sets.iter().enumerate() {
            index.add(position, set);
        }
        Self { sets, ..index }
    }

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
            *self.settled_keys.entry(key).or_default() += 1;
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
        let homes = [Some(home), is_unlabelled.then_some(&mut self.in_unlabelled_namespaces)];
        for residents in homes.into_iter().flatten() {
            residents.sets.push(position);
            residents.pods.extend(first_pod..self.pods.len());
        }
    }

    #[cfg(target_family = "wasm")]
    pub fn all(&self) -> impl Iterator<Item = (PodSetId, &PodSet<'a>)> {
        self.sets.iter().enumerate().map(|(position, set)| (PodSetId(position), set))
    }

    pub fn own_pods(&self) -> &OwnPods {
        self.own_pods.get_or_init(|| OwnPods::of(&self.sets))
    }

    /// An exclusion, or a term on a label that can only be set at run time, that `output` no longer has.
    pub fn dropped_term<'s>(&self, rendered: &'s Selector, output: &Selector) -> Option<Term<'s>> {
        rendered
            .terms()
            .find(|term| (!term.is_positive() || !self.is_in_a_template(term.key)) && !output.implies(*term))
    }

    pub fn reaches(&self, scope: &Scope, set: PodSetId) -> bool {
        let (name, labels) = self.namespace_of(set);
        scope.reaches(name, labels)
    }

    /// Whether the set's namespace is known well enough to say that the scope reaches it.
    pub fn is_certain_about(&self, scope: &Scope, set: PodSetId) -> bool {
        let (name, labels) = self.namespace_of(set);
        scope.is_certain_about(name, labels)
    }

    fn namespace_of(&self, set: PodSetId) -> (Option<&str>, Option<&Labels>) {
        let name = self[set].id.namespace.as_deref();
        (name, name.and_then(|name| self.namespaces.get(name)))
    }

    /// The sets whose new pods are selected.
    pub fn select(&self, selector: &Selector, scope: &Scope, phase: Phase) -> PodSets {
        let is_selected = |set: &PodSetId| Matcher::exact(selector).selects(&self[*set], phase);
        self.possible_matches(selector, scope).into_iter().filter(is_selected).collect()
    }

    /// The sets with a running pod that is selected.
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
        let positions = match self.residents(scope, |residents| &residents.sets) {
            Some(lists) => merged(&lists),
            None => (0..self.sets.len()).collect(),
        };
        self.within(scope, positions)
    }

    /// The sets in scope about which the selector could say something particular.
    ///
    /// If it asks for a label, it selects no set outside these. If it only excludes, as `app notin (web)`
    /// does, it selects every set outside these, in every phase. So two selectors of the same sort can be
    /// compared on these sets alone, however many others there are.
    pub fn sets_to_examine(&self, matcher: &Matcher, scope: &Scope) -> Vec<PodSetId> {
        let by_namespace = self.residents(scope, |residents| &residents.sets);
        self.within(scope, to_examine(&self.templates, matcher.closed_terms().collect(), by_namespace))
    }

    /// The same for running pods.
    pub fn running_to_examine(&self, matcher: &Matcher, scope: &Scope) -> Vec<RunningPod<'_>> {
        let unobserved =
            self.sets_to_examine(matcher, scope).into_iter().filter(|set| self[*set].pods.is_none());
        let by_namespace = self.residents(scope, |residents| &residents.pods);
        let observed = to_examine(&self.pods_by_label, matcher.selector.terms().collect(), by_namespace);
        let observed = observed
            .into_iter()
            .map(|position| self.pods[position])
            .filter(|pod| self.reaches(scope, pod.set));
        unobserved.flat_map(|set| self[set].running_pods(set)).chain(observed).collect()
    }

    /// The running pods of these sets. Some that do not meet `terms` may be left out.
    pub fn running_of<'t>(
        &self,
        sets: &PodSets,
        terms: impl Iterator<Item = Term<'t>>,
    ) -> Vec<RunningPod<'_>> {
        let observed: usize =
            sets.iter().filter_map(|set| self[*set].pods).map(|pods| pods.distinct.len()).sum();
        // A StatefulSet may have thousands of Pods, and a Service for each.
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

    pub fn is_pinned_out(&self, key: &str, value: &str) -> bool {
        self.pinned_out.contains(&(key, value))
    }

    /// Whether the baseline has Pods, and not only templates.
    pub fn shows_pods(&self) -> bool {
        !self.pods.is_empty()
    }

    pub fn is_in_a_template(&self, key: &str) -> bool {
        self.templates.has_key(key)
    }

    /// The sets that could meet the selector if they got some of its keys at run time.
    pub fn partial_matches(&self, selector: &Selector, scope: &Scope) -> Vec<PodSetId> {
        // A key that every template settles is open for none of them, so its term must hold as it is.
        let settled =
            selector.terms().filter(|term| self.settled_keys.get(term.key) == Some(&self.rendered_sets));
        let any_term = || {
            selector
                .terms()
                .filter(|term| term.is_positive())
                .flat_map(|term| self.templates.named_by(term))
                .collect()
        };
        let by_label = self.templates.narrowest(settled).unwrap_or_else(any_term);
        let by_namespace = self.residents(scope, |residents| &residents.sets);
        self.within(scope, merged(&shorter(by_label, by_namespace)))
    }

    fn within(&self, scope: &Scope, positions: Vec<usize>) -> Vec<PodSetId> {
        positions.into_iter().map(PodSetId).filter(|set| self.reaches(scope, *set)).collect()
    }

    /// Everything that the scope could reach, where that is quicker to list than to test.
    fn residents(&self, scope: &Scope, part: fn(&Residents) -> &[usize]) -> Option<Lists<'_>> {
        let in_namespace = |name: &str| self.by_namespace.get(name);
        let mut homes = vec![&self.in_unknown_namespace];
        if let Some(names) = scope.listed() {
            homes.extend(names.into_iter().filter_map(in_namespace));
            return Some(homes.into_iter().map(part).collect());
        }
        let selector = scope.selected.as_ref().filter(|_| scope.named.is_empty())?;
        let labelled = merged(&self.namespaces_by_label.narrowest(selector.terms())?);
        homes.extend(
            labelled.into_iter().filter_map(|position| in_namespace(self.namespaces.get_index(position)?.0)),
        );
        homes.push(&self.in_unlabelled_namespaces);
        Some(homes.into_iter().map(part).collect())
    }

    /// As in "Deployment web, Job seed", for a message.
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

fn to_examine<'p>(postings: &'p Postings, terms: Vec<Term>, by_namespace: Option<Lists<'p>>) -> Vec<usize> {
    let excluded = || terms.iter().flat_map(|term| postings.named_by(*term)).collect();
    merged(&shorter(postings.narrowest(terms.iter().copied()).unwrap_or_else(excluded), by_namespace))
}

fn shorter<'p>(by_label: Lists<'p>, by_namespace: Option<Lists<'p>>) -> Lists<'p> {
    by_namespace.filter(|lists| length(lists) < length(&by_label)).unwrap_or(by_label)
}
