//! Builds the problems about a Service, policy or other selector that would lose pods or gain the wrong ones.
//!
//! A repair lets an upgrade succeed that would otherwise have failed. So a repair that is known to cost a Service or
//! a policy its pods is refused. If the pods belong to a workload that needs no repair, the upgrade does the same
//! harm without selector-guard, and the problem is only a warning.

use super::RenderedConsumer;
use crate::model::Role;
use crate::problem::{Harm, Problem, Risk, Rule, listed};
use crate::repair::advice::with_migration;
use crate::selection::{AddedPeer, Objection, PodSetId, PodSets, Rejected, Translated, Untargeted};

impl RenderedConsumer<'_> {
    /// Rates the risk of this selector losing the pods of the workloads `sets`. `to_a_service` is the risk to use if
    /// the selector is a Service's.
    fn risk_of_losing(&self, sets: &PodSets, to_a_service: Risk) -> Risk {
        let risk = match self.request.role {
            Role::Service => to_a_service,
            Role::Policy | Role::Grant | Role::Peer => Risk::certain(Harm::PolicyChanges),
            Role::Other => Risk::certain(Harm::Other),
        };
        risk.due_to_repair(sets.iter().any(|set| self.index[*set].is_repaired))
    }

    /// Builds a `consumer-conflict` error, for a selector that the repair breaks and that no edit can correct.
    fn conflict(&self, what: String) -> Problem {
        let harm = match self.request.role {
            Role::Service => Harm::ServiceLosesPods,
            Role::Policy | Role::Grant | Role::Peer => Harm::PolicyChanges,
            Role::Other => Harm::SelectorBroken,
        };
        self.problem(Rule::ConsumerConflict, what).risking(Risk::certain(harm).due_to_repair(true))
    }

    /// Builds the error for when no selector matches exactly the pods of `targets`. Left as rendered, the selector
    /// would miss the workloads `lost` and wrongly select `gained`. `rejected` is the closest selector that was
    /// tried.
    pub(super) fn impossible(
        &self,
        targets: &PodSets,
        lost: &PodSets,
        gained: &PodSets,
        rejected: Option<&Rejected>,
    ) -> Problem {
        let pods = if self.request.rendered.requires_a_label() {
            format!("of {}", self.index.names(targets))
        } else {
            "that it is meant for".into()
        };
        // A target that needs no pin moves on to the new labels, which the pinned targets never get. One selector
        // then cannot match both, so name that target as an obstacle.
        let mut in_the_way = gained.clone();
        in_the_way.extend(targets.iter().filter(|set| !lost.is_empty() && !self.index[**set].is_repaired));
        if let Some(Rejected { objection: Objection::Misses(sets) | Objection::AlsoSelects(sets), .. }) =
            rejected
        {
            in_the_way.extend(sets);
        }
        let obstacle = if in_the_way.is_empty() {
            String::new()
        } else {
            format!("; the labels of {} stand in the way", self.index.names(&in_the_way))
        };
        let what = format!("after the repair, no selector picks out exactly the pods {pods}{obstacle}");
        let mut problem =
            with_migration(self.conflict(what), &(&(targets | lost) | gained), self.index, self.baseline);
        for (label, sets) in [("would miss", lost), ("would select", gained)] {
            if !sets.is_empty() {
                problem = problem.note(label, self.index.names(sets));
            }
        }
        self.with_nearest_miss(problem, rejected)
    }

    /// Returns an error if the selector is immutable and the render changes it. The caller has already found that
    /// the running selector cannot be kept, because it does not select the intended pods.
    pub(super) fn cannot_be_pinned(&self) -> Option<Problem> {
        let running = self
            .request
            .running_selector()
            .filter(|running| self.consumer.is_immutable && **running != self.request.rendered)?;
        let what = format!(
            "`{}` cannot change, and the running selector does not select the pods that the rendered selector is meant for",
            self.consumer.path
        );
        let problem = self.problem(Rule::ImmutableField, what).note("running", running);
        Some(
            problem
                .with_help("put the running selector back in the manifests; or give the object a new name, or delete it first"),
        )
    }

    /// Returns the `traffic-gap` problem for a selector that no repair affects, but that as rendered misses running
    /// pods of the workloads `missed`.
    pub(super) fn gap_without_repair(&self, missed: PodSets) -> Option<Problem> {
        self.gap(&Translated { missed, ..Translated::default() })
    }

    /// Returns a `traffic-gap` problem if the selector misses running pods until they are replaced, or selects
    /// running pods that it is meant to exclude.
    pub(super) fn gap(&self, translated: &Translated) -> Option<Problem> {
        let Translated { missed, dropped, not_excluded, rejected, .. } = translated;
        let (path, names) = (&self.consumer.path, |sets| self.index.names(sets));
        let what = if !dropped.is_empty() {
            let harm = if self.request.role == Role::Service {
                "sends them no traffic"
            } else {
                "does not apply to them"
            };
            format!(
                "`{path}` would lose the running pods of {}: it {harm}, and selects only their replacements",
                names(dropped)
            )
        } else if !not_excluded.is_empty() {
            format!(
                "`{path}` is meant to leave out {}, but would select the pods that are running now",
                names(not_excluded)
            )
        } else if !missed.is_empty() && self.request.role.must_keep_its_pods() {
            format!("`{path}` does not select the running pods of {}, only their replacements", names(missed))
        } else {
            return None;
        };
        let mut problem = self.problem(Rule::TrafficGap, what);
        let involved = &(missed | dropped) | not_excluded;
        problem = if involved.iter().any(|set| self.index[*set].is_repaired) {
            with_migration(problem, &involved, self.index, self.baseline)
        } else {
            problem
                .with_help("roll out the new pod labels first, and change this selector in a later release")
        };
        // A CronJob has pods only while one of its Jobs runs. Unless the baseline shows such pods, there is no known
        // damage to refuse the upgrade for.
        let mut harmed = dropped | not_excluded;
        harmed.retain(|set| self.index[*set].id.kind != "CronJob" || self.index[*set].pods.is_some());
        let risk = self.risk_of_losing(&harmed, Risk::certain(Harm::TrafficGap));
        Some(self.with_nearest_miss(problem, rejected.as_ref()).risking(risk))
    }

    /// Adds a `tried` note with the closest selector that was rejected and the reason, since the reader is likely to
    /// think of that same selector.
    fn with_nearest_miss(&self, problem: Problem, rejected: Option<&Rejected>) -> Problem {
        let Some(Rejected { selector, objection }) = rejected else { return problem };
        let (why, in_the_way) = match objection {
            Objection::DropsTerm(term) => (format!("lacks the term `{term}`"), None),
            Objection::Misses(sets) => {
                (format!("would miss the pods of {}", self.index.names(sets)), Some(sets))
            }
            Objection::AlsoSelects(sets) => {
                (format!("would also select the pods of {}", self.index.names(sets)), Some(sets))
            }
            Objection::WiderThanBoth => {
                ("is wider than both the running and the rendered selector".to_owned(), None)
            }
            Objection::Unproved(breach) => (breach.to_string(), None),
        };
        let problem = problem.note("tried", format_args!("{selector}, but it {why}"));
        let is_only_in_a_file =
            |set: &PodSetId| self.index[*set].is_someone_elses() && !self.index[*set].is_observed;
        if in_the_way.is_some_and(|sets| sets.iter().all(is_only_in_a_file)) {
            let help = "the baseline has that workload and the render does not; if it is no longer running, take it out of the baseline, for example by running `selector-guard lock --update` on the manifests that are deployed";
            return problem.with_help(help);
        }
        problem
    }

    /// Returns a problem for a selector that matches no workload as rendered, but that would or could match pods
    /// because a pin keeps their old labels. An example is a Service left on `app=web` after the chart renamed its
    /// pods to `app=shop`.
    pub(super) fn gains(
        &self,
        Untargeted { selected_before, gained, may_gain }: &Untargeted,
    ) -> Option<Problem> {
        let new = gained - selected_before;
        let path = &self.consumer.path;
        let doubt = "if it should not select those pods, add a term that they do not match, or move them to their new selector with `selector-guard migrate`";
        if !new.is_empty() {
            let what = format!(
                "`{path}` selects nothing as rendered, but after the repair would select the pods of {}",
                self.index.names(&new)
            );
            // A baseline with no object of this kind may simply not record the kind. The selector may then have had
            // these pods all along, so unless it is a policy's, this is only a warning.
            return Some(if self.request.role.is_policy() || self.baseline.holds_kind_of(self.id) {
                with_migration(self.conflict(what), &new, self.index, self.baseline)
            } else {
                self.problem(Rule::ConsumerUncertain, what).with_help(doubt)
            });
        }
        if !gained.is_empty() {
            let what = format!(
                "the render takes the pods of {} out of `{path}`, and the pin would keep them in, since they keep their old labels",
                self.index.names(gained)
            );
            if self.request.role.is_policy() {
                return Some(with_migration(self.conflict(what), gained, self.index, self.baseline));
            }
            let help = "if it should select those pods, write the selector for their new labels; if not, remove it, or move the pods to their new selector with `selector-guard migrate`";
            return Some(self.problem(Rule::ConsumerSelectsNothing, what).with_help(help));
        }
        if may_gain.is_empty() {
            return None;
        }
        let what = format!(
            "`{path}` selects nothing as rendered, but after the repair could select the pods of {}",
            self.index.names(may_gain)
        );
        Some(self.problem(Rule::ConsumerUncertain, what).with_help(doubt))
    }

    /// Returns a problem for a selector that matched the workloads `selected_before` in the baseline, and matches no
    /// pods as rendered.
    pub(super) fn selects_nothing(&self, selected_before: &PodSets) -> Option<Problem> {
        let (request, index) = (&self.request, self.index);
        // Pods that were seen in the cluster, and whose workload is not in the render, stay after the upgrade. A
        // selector that matches them still has pods.
        let is_outside = |set: &PodSetId| index[*set].is_someone_elses() && index[*set].is_observed;
        if selected_before.is_empty()
            || index.select_running(&request.rendered, &request.scope).iter().any(is_outside)
        {
            return None;
        }
        let what = format!(
            "`{}` selected the pods of {}, and now selects nothing",
            self.consumer.path,
            index.names(selected_before)
        );
        // The loss is not blamed on the repair if the author changed the selector on purpose. That is assumed when a
        // policy's peer is pointed at other pods.
        //
        // It is also assumed when the selector changes in a release that does not change the workloads' labels. Say a
        // Deployment was pinned last month, and is rendered with the same labels today. If its Service now gets a selector
        // that matches nothing, the author made that edit, and the pin did not cause it.
        let asks_for_the_same_labels = |set: &PodSetId| {
            let asked = self.baseline.entries.get(index[*set].id).and_then(|entry| entry.asked.as_ref());
            asked.zip(index[*set].rendered).is_some_and(|(asked, labels)| asked.matches(labels))
        };
        let is_repointed = (matches!(request.role, Role::Peer | Role::Grant)
            || selected_before.iter().all(asks_for_the_same_labels))
            && request.running_selector() != Some(&request.rendered);
        // An unchanged policy may match only pods that are left over from an older template, as on a retry of a stalled
        // rollout. That rollout takes them out of the policy, with or without this upgrade.
        let loses_a_label_now = |set: &PodSetId| {
            let (Some(old), Some(new)) = (&index[*set].running_template, index[*set].repaired) else {
                return true;
            };
            request.rendered.terms().any(|term| term.holds_for(old) && !term.holds_for(new))
        };
        let is_under_way = request.role.is_policy()
            && request.running_selector() == Some(&request.rendered)
            && !selected_before.iter().any(loses_a_label_now);
        let problem = self
            .problem(Rule::ConsumerSelectsNothing, what)
            .with_help("change the selector to match the pods' new labels, or remove it");
        // The outage is certain only if the cluster shows that the Service has ready pods today, and the render
        // still has their workload.
        let has_pods_that_stay = |set: &PodSetId| {
            let has_ready_pods =
                self.baseline.entries.get(index[*set].id).is_some_and(|entry| entry.has_ready_pods);
            has_ready_pods && !index[*set].is_someone_elses()
        };
        let is_certain =
            self.consumer.object.kind.is("", "Service") && selected_before.iter().any(has_pods_that_stay);
        let risk =
            self.risk_of_losing(selected_before, Risk { is_certain, ..Risk::likely(Harm::ServiceLosesPods) });
        Some(problem.risking(risk.due_to_repair(risk.is_due_to_repair && !is_repointed && !is_under_way)))
    }

    /// Builds the error for a peer that reaches other namespaces and needs an extra peer for the pinned pods. The
    /// extra peer must be limited to those pods' namespace, and neither the render nor the options name it.
    pub(super) fn namespace_unknown(&self, peers: &[AddedPeer]) -> Problem {
        let what = format!(
            "`{}` reaches other namespaces, so a separate peer must be added for the pods with {}, but their namespace is not known",
            self.consumer.path,
            listed(peers.iter().map(|peer| &peer.selector))
        );
        self.conflict(what).with_help("give their namespace with `--namespace`, or `spec.namespace`")
    }
}
