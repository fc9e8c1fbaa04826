//! The tests that a selector must pass to take a consumer's place.

use super::pod_set::RunningPod;
use super::proof::Breach;
use super::{ConsumerRequest, Matcher, Phase, PodIndex, PodSet, PodSetId, PodSets, Selection};
use crate::model::SetAtRunTime;
use crate::model::{Pods, Role, Selector, Term, labels};

/// One consumer, facing the repair of its targets.
pub struct Translator<'t, 'a> {
    pub request: &'t ConsumerRequest,
    pub index: &'t PodIndex<'a>,
    pub targets: &'t PodSets,
    pub open_keys: &'t [String],
    /// The rendered selector in its context.
    meant: Matcher<'t>,
    /// The targets' running pods that it should select while they are being replaced.
    pub pods_to_keep: Vec<RunningPod<'t>>,
    /// Repaired workloads that only an exclusion keeps out, as `app notin (web)` does.
    pub excluded: PodSets,
    /// Targets that may have older pods than the baseline shows, left from a rollout that stalled.
    may_have_stalled: Vec<&'t PodSet<'a>>,
}

/// Why a selector cannot take the consumer's place.
pub enum Objection {
    /// It lacks an exclusion or a term on a run-time label.
    DropsTerm(String),
    Misses(PodSets),
    AlsoSelects(PodSets),
    /// It is a Service's, and lacks a term of the running selector and a key of the rendered one.
    WiderThanBoth,
    /// It is wrong for a pod that no manifest shows.
    Unproved(Breach),
}

/// A candidate that would have kept the running pods.
pub struct Rejected {
    pub selector: Selector,
    pub objection: Objection,
}

impl<'t, 'a> Translator<'t, 'a> {
    pub fn new(
        request: &'t ConsumerRequest,
        index: &'t PodIndex<'a>,
        targets: &'t PodSets,
        open_keys: &'t [String],
    ) -> Self {
        let mut translator = Self {
            request,
            index,
            targets,
            open_keys,
            meant: Matcher::within(&request.rendered, &request.context.rendered, open_keys),
            pods_to_keep: Vec::new(),
            excluded: PodSets::new(),
            may_have_stalled: Vec::new(),
        };
        if request.keeps_running_pods {
            translator.pods_to_keep = translator.find_pods_to_keep();
            translator.excluded = translator.find_excluded();
            translator.may_have_stalled = translator.find_stalled();
        }
        translator
    }

    /// A term on a key that is in play may have to give way to a running pod. Any other term says which of
    /// the pods are meant: a Service for `role=primary` need not keep a replica.
    fn find_pods_to_keep(&self) -> Vec<RunningPod<'t>> {
        let ConsumerRequest { rendered, context, role, .. } = self.request;
        let in_play: Vec<_> =
            rendered.terms().map(|term| self.target_sets().any(|set| self.is_in_play(set, term))).collect();
        let lasting = rendered.terms().zip(&in_play).filter(|(_, is_in_play)| !**is_in_play);
        let mut pods = self.index.running_of(self.targets, lasting.map(|(term, _)| term));
        // A label such as `role=primary` can move to any running pod at any time, so they all count. What
        // they have in common stands in for them, as a template would.
        for set in self.targets.iter().filter(|_| !self.open_keys.is_empty()) {
            let shared = self.index[*set]
                .pods
                .map(|pods| if *role == Role::Service { &pods.shared_by_live } else { &pods.shared });
            let stand_in =
                |labels| RunningPod { set: *set, labels, is_template: true, is_terminating: false };
            pods.extend(shared.filter(|labels| !labels.is_empty()).map(stand_in));
        }
        let context = Matcher::new(&context.repaired, self.open_keys);
        pods.retain(|pod| {
            let set = &self.index[pod.set];
            let is_meant =
                rendered.terms().all(|term| self.holds_on(term, pod) || self.is_in_play(set, term));
            is_meant && context.selects_pod(set, pod) && !(pod.is_terminating && *role == Role::Service)
        });
        pods
    }

    /// Whether the upgrade is what makes this workload's pods differ on the term's key.
    fn is_in_play(&self, set: &PodSet, term: Term) -> bool {
        // The templates agree, but a stalled rollout has left Pods from before them, and the running
        // selector was held back for those Pods' sake.
        let has_older_pods = |pods: &Pods| {
            let value = set.repaired.and_then(|labels| labels.get(term.key));
            !pods.run_time_keys.contains(term.key)
                && value.is_some_and(|value| pods.shared.get(term.key) != Some(value))
                && self.request.running.iter().any(|running| !running.selector.implies(term))
        };
        !self.meant.is_open(term)
            && !self.is_only_for_new_pods(set, term)
            && (set.changes(term.key) || set.pods.is_some_and(has_older_pods))
    }

    /// An anti-affinity term for `version=v2` leaves the old pods out on purpose, so that a new one may start
    /// beside an old one. No traffic depends on a placement term, so it need not keep them.
    fn is_only_for_new_pods(&self, set: &PodSet, term: Term) -> bool {
        if !self.request.in_template
            || !term.is_positive()
            || !set.repaired.is_some_and(|labels| term.holds_for(labels))
        {
            return false;
        }
        let old = set.running_template.as_ref().and_then(|labels| labels.get(term.key));
        let moves_with_the_pods =
            self.request.running_selector().is_none_or(|running| running.has_key(term.key));
        labels::may_be_volatile(term.key)
            || (moves_with_the_pods && old.is_some_and(|old| !term.admits(Some(old))))
    }

    fn find_excluded(&self) -> PodSets {
        if self.request.rendered.terms().all(Term::is_positive) {
            return PodSets::new();
        }
        let positive = self.meant.selector.retaining(|term| term.is_positive());
        let is_excluded = |set: &PodSet| {
            set.is_repaired
                && Matcher::new(&positive, self.open_keys).selects(set, Phase::Rendered)
                && !self.meant.selects(set, Phase::Rendered)
        };
        self.sets_to_examine(&self.meant).filter(|set| is_excluded(&self.index[*set])).collect()
    }

    fn find_stalled(&self) -> Vec<&'t PodSet<'a>> {
        // Letting go of a term in a pod template would restart the pods, so there the Pods decide nothing.
        let may_have_stalled = |id: &PodSetId| {
            let set = &self.index[*id];
            let template = |labels| RunningPod { set: *id, labels, is_template: true, is_terminating: false };
            (set.pods.is_none() || self.request.in_template)
                && set
                    .running_template
                    .as_deref()
                    .is_some_and(|labels| self.is_selected_today(&template(labels)))
        };
        self.targets.iter().filter(|set| may_have_stalled(set)).map(|set| &self.index[*set]).collect()
    }

    pub fn target_sets(&self) -> impl Iterator<Item = &'t PodSet<'a>> + use<'t, 'a> {
        let index = self.index;
        self.targets.iter().map(move |set| &index[*set])
    }

    fn sets_to_examine(&self, matcher: &Matcher) -> impl Iterator<Item = PodSetId> {
        let sets = self.index.sets_to_examine(matcher, &self.request.scope);
        sets.into_iter().filter(|set| self.request.may_target(&self.index[*set]))
    }

    fn in_context<'c>(&'c self, candidate: &'c Selector) -> Matcher<'c> {
        Matcher::within(candidate, &self.request.context.repaired, self.open_keys)
    }

    fn holds_on(&self, term: Term, pod: &RunningPod) -> bool {
        term.holds_for(pod.labels) || (pod.is_template && self.meant.is_open(term))
    }

    /// Whether a rendered term can stay: it holds for the targets' new pods and for their running ones.
    pub fn can_stay(&self, term: Term) -> bool {
        let holds_after = |set: &PodSet| set.repaired.is_some_and(|labels| term.holds_for(labels));
        self.meant.is_open(term)
            || (self.target_sets().all(holds_after)
                && self.pods_to_keep.iter().all(|pod| self.holds_on(term, pod))
                && self.survives_a_stall(term))
    }

    /// All that is sure of a stalled rollout's pods is that their workload's selector matches them, and
    /// that one of the consumer's running ones does.
    pub fn survives_a_stall(&self, term: Term) -> bool {
        let is_guaranteed = |set: &&PodSet| {
            set.owning_selectors().first().is_some_and(|pinned| pinned.implies(term))
                || self.is_only_for_new_pods(set, term)
        };
        !term.is_positive()
            || self.meant.is_open(term)
            || self.request.running.iter().all(|running| running.selector.implies(term))
            || self.may_have_stalled.iter().all(is_guaranteed)
    }

    /// Whether it lets go of a running exclusion that an excluded workload's older pods may still need.
    pub fn drops_a_needed_exclusion(&self, candidate: &Selector) -> bool {
        let may_need_it = |set: &PodSet| {
            let mut pinned = set.owners.iter().take(1).flat_map(|selector| &selector.match_labels);
            let is_surely_out = pinned.any(|(key, value)| {
                candidate.terms().any(|term| term.key == key && !term.admits(Some(value)))
            });
            let mut dropped = self.running_exclusions().filter(|term| !candidate.implies(*term));
            (set.pods.is_none() || self.request.in_template)
                && !is_surely_out
                && dropped.any(|term| !set.may_get_at_run_time(term.key))
        };
        self.excluded.iter().any(|set| may_need_it(&self.index[*set]))
    }

    pub fn running_exclusions(&self) -> impl Iterator<Item = Term<'t>> + use<'t> {
        self.request
            .running_selector()
            .into_iter()
            .flat_map(Selector::terms)
            .filter(|term| !term.is_positive())
    }

    /// The workloads whose new pods it selects although the rendered selector was not meant to.
    pub fn gained(&self, candidate: &Selector) -> PodSets {
        self.differing(candidate, true)
    }

    /// The workloads whose new pods it misses although the rendered selector was meant for them.
    pub fn lost(&self, candidate: &Selector) -> PodSets {
        let matcher = self.in_context(candidate);
        let mut lost = self.targets.clone();
        lost.retain(|set| !matcher.selects(&self.index[*set], Phase::Repaired));
        // A new exclusion may hit workloads that the rendered ones had no bearing on.
        if !matcher.selector.requires_a_label() {
            lost.extend(self.differing(candidate, false));
        }
        lost
    }

    fn differing(&self, candidate: &Selector, is_selected: bool) -> PodSets {
        let matcher = self.in_context(candidate);
        let differs = |set: &PodSet| {
            matcher.selects(set, Phase::Repaired) == is_selected
                && self.meant.selects(set, Phase::Rendered) != is_selected
        };
        self.sets_to_examine(&matcher).filter(|set| differs(&self.index[*set])).collect()
    }

    /// The pods to keep that it does not select.
    pub fn missed<'s>(&'s self, candidate: &'s Selector) -> impl Iterator<Item = &'s RunningPod<'t>> {
        self.pods_to_keep.iter().filter(|pod| !candidate.terms().all(|term| self.holds_on(term, pod)))
    }

    /// The excluded workloads with a running pod that it selects, and that is not selected today.
    pub fn not_excluded(&self, candidate: &Selector) -> PodSets {
        let matcher = self.in_context(candidate);
        let pods = self.excluded.iter().flat_map(|set| self.index[*set].running_pods(*set));
        pods.filter(|pod| matcher.selects_pod(&self.index[pod.set], pod) && !self.is_selected_today(pod))
            .map(|pod| pod.set)
            .collect()
    }

    pub fn is_selected_today(&self, pod: &RunningPod) -> bool {
        self.request.running.iter().any(|Selection { selector, scope, .. }| {
            Matcher::new(selector, self.open_keys).selects_pod(&self.index[pod.set], pod)
                && self.index.reaches(scope, pod.set)
        })
    }

    /// Whether the running selector may match this pod, counting labels such as `role=primary` that are set at run
    /// time and so are in no template. For a peer whose rule has new ports, the peers of the old rule count too.
    pub fn may_be_selected_today(&self, pod: &RunningPod) -> bool {
        let may_select = |Selection { selector, scope, .. }: &Selection| {
            let run_time_keys = selector.keys().filter(|key| SetAtRunTime::by_name(key).is_likely());
            let open_keys: Vec<_> = run_time_keys.map(String::from).collect();
            let (set, matcher) = (&self.index[pod.set], Matcher::new(selector, &open_keys));
            let selects = Matcher::new(selector, self.open_keys).selects_pod(set, pod)
                || (matcher.identifies() && matcher.selects_pod(set, pod));
            selects && self.index.reaches(scope, pod.set)
        };
        self.request.running.iter().chain(self.request.predecessors.iter()).any(may_select)
    }

    /// The running pods of other workloads that it selects and the rendered selector does not.
    pub fn extra_pods(&self, candidate: &Selector) -> Vec<RunningPod<'t>> {
        let matcher = self.in_context(candidate);
        let mut pods = self.index.running_to_examine(&matcher, &self.request.scope);
        pods.retain(|pod| {
            let set = &self.index[pod.set];
            matcher.selects_pod(set, pod)
                && !self.meant.selects_pod(set, pod)
                && !self.meant.selects(set, Phase::Rendered)
        });
        pods
    }

    /// The workloads with a running pod that the rendered selector has and it does not, other than its
    /// targets: those of other people, and those that an added exclusion would hit.
    fn dropped_bystanders(&self, candidate: &Selector) -> PodSets {
        let matcher = self.in_context(candidate);
        let naming = if matcher.selector.requires_a_label() { &self.meant } else { &matcher };
        let must_stay = |pod: &RunningPod| {
            let set = &self.index[pod.set];
            set.is_someone_elses()
                || (!self.targets.contains(&pod.set)
                    && self.meant.selects(set, Phase::Rendered)
                    && self.is_selected_today(pod))
        };
        // Not with the benefit of the doubt: an open key is no reason to take a stranger for meant.
        let is_dropped = |pod: &&RunningPod| {
            self.meant.selector.matches(pod.labels) && !matcher.selector.matches(pod.labels) && must_stay(pod)
        };
        let pods = self.index.running_to_examine(naming, &self.request.scope);
        pods.iter().filter(is_dropped).map(|pod| pod.set).collect()
    }

    /// A Service that runs on `app=web,release=blue` must not fall back on its Deployment's `app=web`. Every such pod
    /// would count as the Deployment's own, and yet the Service has `release` because another release has them too.
    ///
    /// A running selector with no pods is no such evidence: a failed upgrade has left it there.
    fn widens_a_service(&self, candidate: &Selector) -> bool {
        let ConsumerRequest { rendered, role, .. } = self.request;
        let is_wider_than =
            |running: &Selector| running.is_within(candidate) && !candidate.is_within(running);
        *role == Role::Service
            && self.request.running_selector().is_some_and(is_wider_than)
            && rendered.keys().any(|key| !candidate.has_key(key))
            && self
                .pods_to_keep
                .iter()
                .any(|pod| self.index[pod.set].is_pinned() && self.may_be_selected_today(pod))
    }

    /// Tries it on the pods that the manifests show, and then proves it for all others.
    pub fn approve(&self, candidate: &Selector) -> Result<(), Objection> {
        if let Some(term) = self.index.dropped_term(&self.request.rendered, candidate) {
            return Err(Objection::DropsTerm(term.to_string()));
        }
        if self.widens_a_service(candidate) {
            return Err(Objection::WiderThanBoth);
        }
        let missed = &self.lost(candidate) | &self.dropped_bystanders(candidate);
        if !missed.is_empty() {
            return Err(Objection::Misses(missed));
        }
        let mut gained = self.gained(candidate);
        gained.extend(
            self.extra_pods(candidate).iter().filter(|pod| !self.is_selected_today(pod)).map(|pod| pod.set),
        );
        if !gained.is_empty() {
            return Err(Objection::AlsoSelects(gained));
        }
        let output = self.request.as_rendered().with_selector(candidate);
        self.request.prove(&[output], self.index).map_err(Objection::Unproved)
    }
}
