//! Chooses the problems to report for a Service, policy or other selector. It also builds the warnings for a repair
//! that rests on a guess, or that postpones a change which the author intended.

use super::RenderedConsumer;
use super::injection::Injection;
use crate::model::{Consumer, IGNORE_ANNOTATION, Role, Selector, Term};
use crate::problem::{Problem, Rule, listed};
use crate::selection::{Change, ConsumerRequest, Evidence, Phase, PodSets, Targets, Translated, Translation};

/// The reason why a selector must stay as it is rendered.
#[derive(Clone, Copy)]
pub enum NotEditable {
    /// Its object has the annotation `selector-guard.dev/ignore`.
    Ignored,
    /// The selector names a cluster, as a Cilium policy can, so it may be meant for pods in another cluster.
    OtherCluster,
    /// The selector is an Istio subset's, and the host Service is in neither the render nor the baseline.
    UnknownHost,
}

impl NotEditable {
    pub fn of(Consumer { object, form, written, .. }: &Consumer, is_host_unknown: bool) -> Option<Self> {
        if object.is_ignored() {
            Some(Self::Ignored)
        } else if form.names_a_cluster(written) {
            Some(Self::OtherCluster)
        } else {
            is_host_unknown.then_some(Self::UnknownHost)
        }
    }
}

impl RenderedConsumer<'_> {
    /// Returns all the warnings and errors that this selector's translation calls for.
    pub(super) fn problems(&self, translation: &Translation, injection: &Injection) -> Vec<Problem> {
        let problems = match &translation.change {
            Change::Unaffected { missed } => {
                vec![self.gap_without_repair(missed.clone())]
            }
            Change::NoTarget(untargeted) => {
                let refusal = self.cannot_be_pinned().or_else(|| self.gains(untargeted));
                vec![
                    refusal
                        .or_else(|| self.perhaps_meant(translation))
                        .or_else(|| self.selects_nothing(&untargeted.selected_before)),
                ]
            }
            Change::Translated(translated) => vec![
                self.gap(translated),
                self.held_back(translated, injection, translation),
                self.assumed(translated, &translation.targets),
            ],
            Change::Impossible { lost, gained, rejected } => {
                vec![self.cannot_be_pinned().or_else(|| {
                    Some(self.impossible(&translation.targets.sets, lost, gained, rejected.as_ref()))
                })]
            }
        };
        problems.into_iter().flatten().collect()
    }

    /// Returns a problem if this selector needs a repair but cannot be edited, for the given `reason`.
    pub(super) fn left_as_rendered(&self, translation: &Translation, reason: NotEditable) -> Option<Problem> {
        let is_fine = match &translation.change {
            Change::Unaffected { .. } => true,
            Change::NoTarget(untargeted) => {
                untargeted.gained.is_empty()
                    && untargeted.may_gain.is_empty()
                    && self.doubted(translation).is_empty()
            }
            Change::Translated(translated) => {
                translated.selector == self.request.rendered
                    && translated.added_peers.is_empty()
                    && translated.missed.is_empty()
                    && translated.not_excluded.is_empty()
            }
            Change::Impossible { .. } => false,
        };
        if is_fine {
            return None;
        }
        let pods = self.index.names(&translation.involved().collect());
        let (rule, why, help) = match reason {
            NotEditable::Ignored => (Rule::TrafficGap, "it is ignored", format!("to have this selector repaired, remove the object's annotation {IGNORE_ANNOTATION}")),
            NotEditable::OtherCluster => (
                Rule::ConsumerUncertain,
                "it names a cluster, which may not be this one",
                "if it means this cluster, select on the labels that the pods keep; if it means another cluster, check which labels the pods have there".into(),
            ),
            NotEditable::UnknownHost => (
                Rule::ConsumerUncertain,
                "its host is no Service that the render or the baseline has",
                "if the host serves these pods, give the subset the labels that they keep".into(),
            ),
        };
        let what = format!(
            "{why}, so `{}` stays as rendered and is not adjusted for the pods of {pods}",
            self.consumer.path
        );
        Some(self.problem(rule, what).with_help(help))
    }

    /// Whether the selector may match pods beyond its target workloads' own. That is so unless it is at least as
    /// narrow as the selector of one of those workloads.
    pub(super) fn reaches_other_pods(&self) -> bool {
        let (ConsumerRequest { rendered, scope, .. }, index) = (&self.request, self.index);
        let targets = index.select(rendered, scope, Phase::Repaired);
        !targets.iter().flat_map(|set| index[*set].owning_selectors()).any(|owner| rendered.is_within(&owner))
    }

    /// Builds the finding for a selector from which an injected label was removed. `rendered` is the selector before
    /// the removal.
    pub(super) fn restored(&self, rendered: &Selector) -> Problem {
        let Consumer { object, path, .. } = self.consumer;
        let injected = rendered.retaining(|term| !self.request.rendered.implies(term));
        let what = format!(
            "took {injected} out of `{path}`, as the pin takes it out of the workloads' selectors; pods outside these manifests do not get that label"
        );
        Problem::about(Rule::ConsumerRestored, object, path, what).note("rendered", rendered).with_help(
            "if the pods that this selector is meant for do get the label, annotate the object selector-guard.dev/ignore: \"true\"",
        )
    }

    /// Builds the finding for a Service that runs without a selector, and whose injected selector was removed.
    pub(super) fn selector_taken_away(&self) -> Problem {
        let what = "removed its selector: the running Service has none, and the rendered selector has only labels that the pins took out of the workloads' selectors";
        self.problem(Rule::ConsumerAdjusted, what)
    }

    /// Builds the warning for a policy's selector that could not be paired with one rule of the running policy.
    pub(super) fn running_version_unknown(&self) -> Problem {
        let what = format!(
            "cannot tell which of its running rules `{}` belongs to, so it was repaired as part of a new rule, for which the checks are stricter",
            self.consumer.path
        );
        self.problem(Rule::ConsumerUncertain, what)
            .with_help("rules are told apart by their other fields, such as their ports; if the baseline is a lock file, refresh it with `selector-guard lock --output` so that it records those fields")
    }

    /// Returns the repaired workloads that this selector may be meant for, but whose running, rendered or repaired
    /// pod template it does not match. Keys that are set at run time are left out of the comparison.
    fn doubted(&self, translation: &Translation) -> PodSets {
        let Targets { sets, open_keys, .. } = &translation.targets;
        let without_run_time_keys = self.request.rendered.without_keys(open_keys);
        sets.iter()
            .copied()
            .filter(|set| {
                self.index[*set].is_repaired
                    && !self.index[*set].templates().all(|labels| without_run_time_keys.matches(labels))
            })
            .collect()
    }

    /// Returns a warning for a selector that was left as rendered, although it may be meant for a repaired workload
    /// whose pods get one of its labels at run time.
    fn perhaps_meant(&self, translation: &Translation) -> Option<Problem> {
        let doubted = self.doubted(translation);
        if doubted.is_empty() {
            return None;
        }
        let what = format!(
            "its selector stays as rendered, but if it is meant for pods of {} that get {} at run time, it misses some of those pods",
            self.index.names(&doubted),
            quoted(&translation.targets.open_keys)
        );
        Some(
            self.problem(Rule::ConsumerUncertain, what)
                .with_help("if it is meant for those pods, select on the labels that they keep"),
        )
    }

    /// Returns a warning if the translation rests on something that the manifests do not show: that the pods get a
    /// label at run time, or that they are in a namespace which the selector reaches.
    fn assumed(&self, translated: &Translated, targets: &Targets) -> Option<Problem> {
        let (ConsumerRequest { rendered, scope, .. }, running) =
            (&self.request, self.request.running_selector());
        let is_edited = translated.selector != *rendered;
        let assumption = if targets.evidence == Evidence::Assumed && (is_edited || running.is_some()) {
            format!("get {} at run time", quoted(&targets.open_keys))
        } else if is_edited
            && running.is_none()
            && self.consumer.namespaces.is_some()
            && !targets.sets.iter().all(|set| self.index.is_certain_about(scope, *set))
        {
            "are in a namespace that it reaches".to_owned()
        } else {
            return None;
        };
        let what = format!(
            "treated this selector as meant for the pods of {}, assuming that they {assumption}",
            self.index.names(&targets.sets)
        );
        Some(self.problem(Rule::ConsumerUncertain, what).with_help(
            "`--live` can confirm that; if the selector is meant for other pods, annotate the object selector-guard.dev/ignore: \"true\"",
        ))
    }

    /// Returns a warning if keeping the running pods selected postpones a change that the author intended. For
    /// example, a peer is tightened to also require `db=reader`, but cannot require that label until the running
    /// pods have it.
    fn held_back(
        &self,
        translated: &Translated,
        injection: &Injection,
        translation: &Translation,
    ) -> Option<Problem> {
        let ConsumerRequest { rendered, running, role, .. } = &self.request;
        let lets_pods_in = matches!(role, Role::Peer | Role::Grant);
        let results = || {
            [&translated.selector].into_iter().chain(translated.added_peers.iter().map(|peer| &peer.selector))
        };
        let was_added_on_purpose = |term: Term| {
            let will_hold = || {
                translation
                    .targets
                    .sets
                    .iter()
                    .all(|set| self.index[*set].repaired.is_some_and(|labels| term.holds_for(labels)))
            };
            !running.first().is_some_and(|running| running.selector.implies(term))
                && !injection.has(term)
                && will_hold()
        };
        let what = if !translated.strangers.is_empty() && role.must_keep_its_pods() {
            format!(
                "its selector is held back to keep matching its running pods, and so goes on selecting those of {}",
                self.index.names(&translated.strangers)
            )
        } else {
            let postponed = rendered.retaining(|term| {
                lets_pods_in && !results().all(|result| result.implies(term)) && was_added_on_purpose(term)
            });
            if postponed.is_empty() {
                return None;
            }
            format!(
                "`{}` does not require {postponed} yet, since running pods may lack that label",
                self.consumer.path
            )
        };
        Some(self.problem(Rule::ConsumerHeldBack, what).with_help("once the rollout has finished, apply the render again with `--live`, or with a dump that has the Pods"))
    }
}

fn quoted(keys: &[String]) -> String {
    listed(keys.iter().map(|key| format!("`{key}`")))
}
