//! What to tell the user about a consumer whose repair rests on a guess, or puts off what its author meant.

use super::RenderedConsumer;
use super::injection::Injection;
use crate::model::{Consumer, IGNORE_ANNOTATION, Role, Selector, Term};
use crate::problem::{Problem, Rule, listed};
use crate::selection::{Change, ConsumerRequest, Evidence, Phase, PodSets, Targets, Translated, Translation};

/// Why a consumer is never edited.
#[derive(Clone, Copy)]
pub enum NotEditable {
    Ignored,
    OtherCluster,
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
    /// All the warnings and refusals that its translation calls for.
    pub(super) fn problems(&self, translation: &Translation, injection: &Injection) -> Vec<Problem> {
        let problems = match &translation.change {
            Change::Unaffected { missed } => {
                vec![self.unaided_gap(missed.clone())]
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

    /// For one that cannot be edited, if it would have been.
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
            NotEditable::Ignored => (Rule::TrafficGap, "it is ignored", format!("remove its annotation {IGNORE_ANNOTATION}")),
            NotEditable::OtherCluster => (
                Rule::ConsumerUncertain,
                "it names a cluster, which may not be this one",
                "if it means this cluster, select on the labels that the pods keep; if another, check what is pinned there".into(),
            ),
            NotEditable::UnknownHost => (
                Rule::ConsumerUncertain,
                "its host is no Service of the render or the baseline",
                "if the host serves these pods, give the subset the labels that they keep".into(),
            ),
        };
        let what = format!(
            "{why}, so `{}` stays as rendered and does not follow the pods of {pods}",
            self.consumer.path
        );
        Some(self.problem(rule, what).with_help(help))
    }

    /// Whether it selects more than the pods of the workloads that it is meant for.
    pub(super) fn reaches_other_pods(&self) -> bool {
        let (ConsumerRequest { rendered, scope, .. }, index) = (&self.request, self.index);
        let targets = index.select(rendered, scope, Phase::Repaired);
        !targets.iter().flat_map(|set| index[*set].owning_selectors()).any(|owner| rendered.is_within(&owner))
    }

    pub(super) fn restored(&self, rendered: &Selector) -> Problem {
        let Consumer { object, path, .. } = self.consumer;
        let injected = rendered.retaining(|term| !self.request.rendered.implies(term));
        let what = format!(
            "took {injected} out of `{path}`, as the pin takes it out of the workloads' selectors; pods outside these manifests do not get that label"
        );
        Problem::about(Rule::ConsumerRestored, object, path, what).note("rendered", rendered).with_help(
            "if the pods that such a selector is meant for do get the label, annotate its object selector-guard.dev/ignore: \"true\"",
        )
    }

    pub(super) fn selector_taken_away(&self) -> Problem {
        let what = "took its selector away again: it runs with none, and this one has only labels that were pinned out of the workloads' selectors";
        self.problem(Rule::ConsumerAdjusted, what)
    }

    pub(super) fn running_version_unknown(&self) -> Problem {
        let what = format!(
            "cannot tell which of its running rules `{}` belongs to, so it was repaired as a new one, which is stricter",
            self.consumer.path
        );
        self.problem(Rule::ConsumerUncertain, what)
            .with_help("rules are told apart by their other fields, such as their ports; a lock records those once `selector-guard lock --output` has refreshed it")
    }

    /// Workloads that it may be meant for, and that it does not select as things are or will be.
    fn doubted(&self, translation: &Translation) -> PodSets {
        let Targets { sets, open_keys, .. } = &translation.targets;
        let closed = self.request.rendered.without_keys(open_keys);
        sets.iter()
            .copied()
            .filter(|set| {
                self.index[*set].is_repaired
                    && !self.index[*set].templates().all(|labels| closed.matches(labels))
            })
            .collect()
    }

    fn perhaps_meant(&self, translation: &Translation) -> Option<Problem> {
        let doubted = self.doubted(translation);
        if doubted.is_empty() {
            return None;
        }
        let what = format!(
            "it stays as rendered, but if it is meant for pods of {} that get {} at run time, it misses some",
            self.index.names(&doubted),
            quoted(&translation.targets.open_keys)
        );
        Some(
            self.problem(Rule::ConsumerUncertain, what)
                .with_help("if it is, select on the labels that those pods keep"),
        )
    }

    /// It was changed on the strength of something that the manifests do not show.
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
            "took it to be meant for the pods of {}, assuming that they {assumption}",
            self.index.names(&targets.sets)
        );
        Some(self.problem(Rule::ConsumerUncertain, what).with_help(
            "`--live` can confirm that; if it is meant for other pods, annotate it selector-guard.dev/ignore: \"true\"",
        ))
    }

    /// Keeping the running pods has undone what the author set out to do.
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
                "it is held back for its running pods, and so goes on selecting those of {}",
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
                "`{}` does not require {postponed} yet, since running pods may lack that",
                self.consumer.path
            )
        };
        Some(self.problem(Rule::ConsumerHeldBack, what).with_help("once the rollout has finished, apply the render again with `--live`, or with a dump that has the Pods"))
    }
}

fn quoted(keys: &[String]) -> String {
    listed(keys.iter().map(|key| format!("`{key}`")))
}
