//! The tests that a candidate selector must pass before it replaces a rendered selector.
//!
//! Say a Service is rendered with `app=shop`, and a pin keeps its Deployment's pods at `app=web`. The candidate
//! `app=web` passes if it selects that Deployment's new pods, and takes in no other workload's pods. This file also
//! works out which running pods a candidate should go on selecting during the rollout.

use super::pod_set::RunningPod;
use super::proof::Breach;
use super::{ConsumerRequest, Matcher, PeerList, Phase, PodIndex, PodSet, PodSetId, PodSets, Selection};
use crate::model::SetAtRunTime;
use crate::model::{Labels, Pods, Role, Selector, Term, labels};

/// Tests candidates for one selector, such as a Service's, against the workloads that the repair changes.
pub struct Translator<'t, 'a> {
    pub request: &'t ConsumerRequest,
    pub index: &'t PodIndex<'a>,
    /// The workloads that the rendered selector is meant to select.
    pub targets: &'t PodSets,
    /// The label keys that the selector requires and that the targets' pods only get at run time, such as `role`.
    pub open_keys: &'t [String],
    /// What the author meant to select: the rendered selector, with the implied terms of its
    /// [`Context`](super::Context).
    meant: Matcher<'t>,
    /// The targets' running pods that the selector should go on selecting while the rollout replaces them.
    pub pods_to_keep: Vec<RunningPod<'t>>,
    /// The repaired workloads that the selector would match if it had no exclusion such as `app notin (web)`.
    pub excluded: PodSets,
    /// The targets that may still have older pods than the baseline shows, left over from a rollout that stalled.
    may_have_stalled: Vec<&'t PodSet<'a>>,
    /// The running peers that this peer has taken over, which are all of `request.running` but the first.
    taken_over: PeerList,
}

/// Why a candidate cannot replace the rendered selector.
pub enum Objection {
    /// The candidate lacks this term, which is an exclusion or a term on a label that is set at run time.
    DropsTerm(String),
    /// The candidate does not select the pods of these workloads, although it has to.
    Misses(PodSets),
    /// The candidate selects pods of these workloads, which the rendered selector was not meant for.
    AlsoSelects(PodSets),
    /// The candidate is for a Service, and lacks both a term of the running selector and a key of the rendered one.
    WiderThanBoth,
    /// The proof failed: the candidate is wrong for some pod that could exist, or is too complex to prove.
    Unproved(Breach),
}

/// A candidate that would have kept the running pods but failed another test. A finding shows it as the nearest
/// miss.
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
            taken_over: request.running.iter().skip(1).cloned().collect(),
        };
        if request.keeps_running_pods {
            translator.pods_to_keep = translator.find_pods_to_keep();
            translator.excluded = translator.find_excluded();
            translator.may_have_stalled = translator.find_stalled();
        }
        translator
    }

    /// Finds the targets' running pods that the selector should go on selecting during the rollout.
    ///
    /// A pod counts even if it fails a term on a label that the upgrade changes, since it is simply an old pod. Any
    /// other term says which pods the author means: a Service for `role=primary` need not keep a replica.
    fn find_pods_to_keep(&self) -> Vec<RunningPod<'t>> {
        let ConsumerRequest { rendered, context, role, .. } = self.request;
        let changed: Vec<_> = rendered
            .terms()
            .map(|term| self.target_sets().any(|set| self.is_changed_by_upgrade(set, term)))
            .collect();
        let lasting = rendered.terms().zip(&changed).filter(|(_, is_changed)| !**is_changed);
        let mut pods = self.index.running_of(self.targets, lasting.map(|(term, _)| term));
        // A label such as `role=primary` can move to any running pod at any time, so every pod has to be kept. One
        // extra entry, with the labels that the pods share, stands in for all of them as a template would.
        if !self.open_keys.is_empty() {
            for set in self.targets {
                let shared = self.index[*set]
                    .pods
                    .map(|pods| if *role == Role::Service { &pods.shared_by_live } else { &pods.shared });
                if let Some(labels) = shared
                    && !labels.is_empty()
                {
                    pods.push(RunningPod { set: *set, labels, is_template: true, is_terminating: false });
                }
            }
        }
        let context = Matcher::new(&context.repaired, self.open_keys);
        pods.retain(|pod| {
            let set = &self.index[pod.set];
            let is_meant = rendered
                .terms()
                .all(|term| self.holds_on(term, pod) || self.is_changed_by_upgrade(set, term));
            is_meant && context.selects_pod(set, pod) && !(pod.is_terminating && *role == Role::Service)
        });
        pods
    }

    /// Whether this workload's old and new pods differ on the term's key because of an upgrade. That is not so for
    /// a label that is set at run time, nor for a term that is meant to match only the new pods.
    fn is_changed_by_upgrade(&self, set: &PodSet, term: Term) -> bool {
        // The templates may all agree on the key while Pods from an earlier template still run, because a rollout
        // stalled. That counts if the running selector lacks the term, as it does when a repair kept it on the old
        // labels.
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

    /// Whether this is part of an affinity or topology spread term that is meant to match only the workload's new
    /// pods.
    ///
    /// For example, an anti-affinity term for `version=v2` leaves the old pods out on purpose, so that a new pod
    /// may start beside an old one. No traffic depends on such a term, so it does not have to keep the old pods.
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

    /// Finds the repaired workloads that meet the rendered selector's required labels, but fail one of its
    /// exclusions.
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
        let sets = self.sets_to_examine(&self.meant);
        sets.filter(|set| is_excluded(&self.index[*set]) && !self.is_meant_by_a_sibling(*set)).collect()
    }

    /// Finds the targets that the running selector matches, and for which a stalled rollout cannot be ruled out.
    fn find_stalled(&self) -> Vec<&'t PodSet<'a>> {
        // If the baseline shows a workload's Pods, there is no need to guess. An affinity or topology spread term
        // is the exception: changing it restarts the pods, so it must not change as the old Pods come and go.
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

    /// As [`PodIndex::sets_to_examine`], without the workloads that this kind of selector is never meant for.
    fn sets_to_examine(&self, matcher: &Matcher) -> impl Iterator<Item = PodSetId> {
        let sets = self.index.sets_to_examine(matcher, &self.request.scope);
        sets.into_iter().filter(|set| self.request.may_target(&self.index[*set]))
    }

    /// The candidate together with the terms that its context implies after the repair.
    fn in_context<'c>(&'c self, candidate: &'c Selector) -> Matcher<'c> {
        Matcher::within(candidate, &self.request.context.repaired, self.open_keys)
    }

    /// Whether a running pod meets the term. A template that stands in for pods meets any term on a run-time label.
    fn holds_on(&self, term: Term, pod: &RunningPod) -> bool {
        term.holds_for(pod.labels) || (pod.is_template && self.meant.is_open(term))
    }

    /// Whether a term can stay in the selector, because both the targets' new pods and their running pods meet it.
    pub fn can_stay(&self, term: Term) -> bool {
        let holds_after = |set: &PodSet| set.repaired.is_some_and(|labels| term.holds_for(labels));
        self.meant.is_open(term)
            || (self.target_sets().all(holds_after)
                && self.pods_to_keep.iter().all(|pod| self.holds_on(term, pod))
                && self.holds_in_a_stalled_rollout(term))
    }

    /// Whether the term is safe for pods that a stalled rollout may have left, and that the baseline does not show.
    ///
    /// Only two things are known about such pods: their workload's selector matches them, and so does the running
    /// version of the selector that is being translated. So a required label is safe if one of those two implies
    /// it.
    pub fn holds_in_a_stalled_rollout(&self, term: Term) -> bool {
        let is_guaranteed = |set: &&PodSet| {
            set.owning_selectors().first().is_some_and(|pinned| pinned.implies(term))
                || self.is_only_for_new_pods(set, term)
        };
        !term.is_positive()
            || self.meant.is_open(term)
            || self.request.running.iter().all(|running| running.selector.implies(term))
            || self.may_have_stalled.iter().all(is_guaranteed)
    }

    /// Whether the candidate drops an exclusion of the running selector that may still be needed. For example,
    /// `app notin (web)` may be all that keeps out the pods that an excluded workload's stalled rollout has left.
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

    /// Whether the candidate adds an exclusion that may shut out pods which a stalled rollout has left.
    ///
    /// Say a PodDisruptionBudget on `app notin (db)` would become `app notin (db,web)`. If the baseline shows no Pods,
    /// some old pod that it covers today may still have `app=web`, although no pod template does any more.
    pub fn may_exclude_stalled_pods(&self, candidate: &Selector) -> bool {
        let rendered = &self.request.rendered;
        let adds_to = |running: &Selector| !rendered.and(running).is_within(candidate);
        !rendered.requires_a_label()
            && !self.index.shows_pods()
            && self.request.running_selector().is_some_and(adds_to)
    }

    /// The `NotIn` and `DoesNotExist` terms of the running selector.
    pub fn running_exclusions(&self) -> impl Iterator<Item = Term<'t>> + use<'t> {
        self.request
            .running_selector()
            .into_iter()
            .flat_map(Selector::terms)
            .filter(|term| !term.is_positive())
    }

    /// The workloads whose new pods the candidate selects, although the rendered selector was not meant for them,
    /// and neither was another peer of its rule.
    pub fn gained(&self, candidate: &Selector) -> PodSets {
        let mut gained = self.differing_from_rendered(candidate, true);
        gained.retain(|set| !self.is_meant_by_a_sibling(*set));
        gained
    }

    /// The workloads whose new pods the candidate misses, although the rendered selector was meant for them.
    pub fn lost(&self, candidate: &Selector) -> PodSets {
        let matcher = self.in_context(candidate);
        let mut lost = self.targets.clone();
        lost.retain(|set| !matcher.selects(&self.index[*set], Phase::Repaired));
        // A selector that only excludes matches nearly every workload, and `targets` does not list them all. So
        // check whether an exclusion that the candidate adds shuts out a workload that is not listed.
        if !matcher.selector.requires_a_label() {
            lost.extend(self.differing_from_rendered(candidate, false));
        }
        lost
    }

    /// The workloads for which the candidate's answer on the repaired labels is `is_selected`, while the rendered
    /// selector's answer on the rendered labels is the opposite.
    fn differing_from_rendered(&self, candidate: &Selector, is_selected: bool) -> PodSets {
        let matcher = self.in_context(candidate);
        let differs = |set: &PodSet| {
            matcher.selects(set, Phase::Repaired) == is_selected
                && self.meant.selects(set, Phase::Rendered) != is_selected
        };
        self.sets_to_examine(&matcher).filter(|set| differs(&self.index[*set])).collect()
    }

    /// The pods among [`pods_to_keep`](Self::pods_to_keep) that the candidate does not select.
    pub fn missed<'s>(&'s self, candidate: &'s Selector) -> impl Iterator<Item = &'s RunningPod<'t>> {
        self.pods_to_keep.iter().filter(|pod| !candidate.terms().all(|term| self.holds_on(term, pod)))
    }

    /// The workloads that are meant to be excluded, but have a running pod that the candidate would begin to
    /// select.
    pub fn not_excluded(&self, candidate: &Selector) -> PodSets {
        let matcher = self.in_context(candidate);
        let pods = self.excluded.iter().flat_map(|set| self.index[*set].running_pods(*set));
        pods.filter(|pod| matcher.selects_pod(&self.index[pod.set], pod) && !self.is_selected_today(pod))
            .map(|pod| pod.set)
            .collect()
    }

    /// The selector's own running version, and those of the peers it has taken over that may match pods of `set` with
    /// these labels. A peer for a whole release may take over a thousand peers, each for one workload.
    pub fn running_near(&self, set: PodSetId, labels: &Labels) -> Vec<&Selection> {
        let mut running = Vec::from_iter(self.request.running.first());
        if !self.taken_over.all().is_empty() {
            let example = self.request.with_run_time_labels(labels, |term| self.meant.is_open(term));
            let near = self.taken_over.near(&example, self.index[set].id.namespace.as_deref());
            running.extend(near.into_iter().map(|(_, peer)| peer));
        }
        running
    }

    /// Whether the running selector matches this pod.
    pub fn is_selected_today(&self, pod: &RunningPod) -> bool {
        self.running_near(pod.set, pod.labels).into_iter().any(|Selection { selector, scope, .. }| {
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
        self.running_near(pod.set, pod.labels)
            .into_iter()
            .chain(self.request.predecessors.all())
            .any(may_select)
    }

    /// The running pods that the candidate selects, although the rendered selector matches neither these pods nor
    /// their workload's rendered template.
    pub fn extra_pods(&self, candidate: &Selector) -> Vec<RunningPod<'t>> {
        let matcher = self.in_context(candidate);
        let mut pods = self.index.running_to_examine(&matcher, &self.request.scope);
        pods.retain(|pod| {
            let set = &self.index[pod.set];
            matcher.selects_pod(set, pod)
                && !self.meant.selects_pod(set, pod)
                && !self.meant.selects(set, Phase::Rendered)
                && !self.is_meant_by_a_sibling(pod.set)
        });
        pods
    }

    /// The workloads other than the targets that have a running pod which the rendered selector matches and the
    /// candidate does not. These are workloads outside the render, and workloads that an added exclusion would shut
    /// out.
    fn dropped_non_targets(&self, candidate: &Selector) -> PodSets {
        let matcher = self.in_context(candidate);
        let naming = if matcher.selector.requires_a_label() { &self.meant } else { &matcher };
        let must_stay = |pod: &RunningPod| {
            let set = &self.index[pod.set];
            set.is_someone_elses()
                || (!self.targets.contains(&pod.set)
                    && self.meant.selects(set, Phase::Rendered)
                    && self.is_selected_today(pod))
        };
        // Match the labels exactly here. That a pod might get a label such as `role=primary` at run time is no
        // reason to think that the selector is meant for another workload's pod.
        let is_dropped = |pod: &&RunningPod| {
            self.meant.selector.matches(pod.labels) && !matcher.selector.matches(pod.labels) && must_stay(pod)
        };
        let pods = self.index.running_to_examine(naming, &self.request.scope);
        pods.iter().filter(is_dropped).map(|pod| pod.set).collect()
    }

    /// Whether the candidate would make a Service wider than both its running and its rendered selector.
    ///
    /// A Service that runs on `app=web,release=blue` must not fall back on its Deployment's `app=web`. The proof
    /// would allow that, since it counts every pod with `app=web` as the Deployment's. But the Service probably has
    /// `release` because another release's pods have `app=web` too.
    ///
    /// This does not apply if the running selector matches no pods, since a failed upgrade may have left it there.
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

    /// Checks that the candidate may replace the rendered selector. The candidate is first tested on the pods that
    /// the render and the baseline show, and then proved for every other pod that could exist.
    pub fn approve(&self, candidate: &Selector) -> Result<(), Objection> {
        if let Some(term) = self.index.dropped_term(&self.request.rendered, candidate) {
            return Err(Objection::DropsTerm(term.to_string()));
        }
        if self.widens_a_service(candidate) {
            return Err(Objection::WiderThanBoth);
        }
        let missed = &self.lost(candidate) | &self.dropped_non_targets(candidate);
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
