//! Tells whether a selector has lost its pods.
//!
//! A failed upgrade changes a Service to `app=web,team=a`, and then the API server refuses the Deployment's new
//! selector. The pods still have only `app=web`, so the Service has no endpoints. The filter, `audit` and `mend`
//! all use this file to recognise that state.

use super::{
    ConsumerRequest, Matcher, Phase, PodIndex, PodSetId, PodSets, Selection, Targets, with_open_keys,
};
use crate::model::{Role, Scope, Selector, SetAtRunTime};

/// What a selector matches in the cluster today.
#[derive(Clone)]
pub enum Selected {
    /// The selector matches running pods, or will once a workload is scaled up, a CronJob fires or a replica joins.
    Pods,
    /// The selector matches these workloads' pod templates but none of their running pods, as in a stalled rollout.
    OnlyTemplates(PodSets),
    /// The selector has all the terms of these workloads' selectors, and also requires these keys, which their pods
    /// lack. For example, a Service is on `app=web,team=a` and its Deployment on `app=web`.
    AsksForMore(PodSets, Vec<String>),
    /// The selector matches no pod, and none of the cases above explains why.
    Nothing,
}

impl Selected {
    /// Works out what the selector matches in the namespaces of `scope`.
    pub fn by(selector: &Selector, scope: &Scope, index: &PodIndex) -> Self {
        if index.has_running_pods(selector, scope) {
            return Self::Pods;
        }
        let by_template = index.select(selector, scope, Phase::Repaired);
        if !by_template.is_empty() {
            let all_have_pods =
                by_template.iter().all(|set| index[*set].pods.is_some() && index[*set].id.group != "batch");
            let is_set_at_run_time =
                by_template.iter().any(|set| selector.keys().any(|key| index[*set].may_get_at_run_time(key)));
            return if all_have_pods && !is_set_at_run_time {
                Self::OnlyTemplates(by_template)
            } else {
                Self::Pods
            };
        }
        let (mut closest, lacking) = with_open_keys(selector, scope, Phase::Repaired, index);
        if closest.is_empty() {
            return Self::Nothing;
        }
        // A selector with a label that is set at run time may rightly match nothing. For example, no pod has
        // `role=replica` while a database runs alone, and no template ever has `role`.
        let is_set_at_run_time = |key: &String| {
            closest.iter().any(|set| match index[*set].pods {
                Some(pods) => pods.keys.contains(key),
                None => SetAtRunTime::by_name(key).is_likely(),
            })
        };
        // The exception is a selector for the leader, because a running database always has one. If `role=master`
        // matches no pod, the selector is wrong: the failover agent must be setting another value, such as
        // `primary`.
        let asks_for_the_leader = |key: &String| {
            let has_pods = closest.iter().any(|set| index[*set].pods.is_some());
            has_pods
                && selector
                    .match_labels
                    .get(key)
                    .is_some_and(|value| ["primary", "master", "leader"].contains(&value.as_str()))
        };
        if lacking.iter().all(is_set_at_run_time) && lacking.iter().any(asks_for_the_leader) {
            return Self::Nothing;
        }
        if lacking.iter().all(is_set_at_run_time) {
            return Self::Pods;
        }
        closest.retain(|set| index[*set].owners.iter().any(|own| selector.is_within(own)));
        if closest.is_empty() || lacking.iter().all(|key| SetAtRunTime::by_name(key).is_likely()) {
            Self::Nothing
        } else {
            Self::AsksForMore(closest, lacking)
        }
    }
}

impl PodIndex<'_> {
    pub fn has_running_pods(&self, selector: &Selector, scope: &Scope) -> bool {
        !self.select_running(selector, scope).is_empty()
    }

    /// The running selectors that the proof should compare the output with. Usually that is `running` itself.
    ///
    /// The exception is a Service that a failed upgrade has already given the rendered selector, and that has no
    /// pods as a result. It has nothing to lose, so the result is empty and the proof treats the Service as new.
    pub fn running_for_the_proof<'s>(
        &self,
        role: Role,
        running: &'s [Selection],
        rendered: &[Selection],
    ) -> &'s [Selection] {
        let has_no_pods = |one: &Selection| !self.has_running_pods(&one.selector, &one.scope);
        let is_cut_off = role == Role::Service
            && running == rendered
            && self.shows_pods()
            && running.iter().all(has_no_pods);
        if is_cut_off { &[] } else { running }
    }

    /// The workloads whose running pods `before` matches, provided that `after` matches no running pod at all. The
    /// result is empty if `after` still matches some pod.
    pub fn all_lost_by(&self, before: &Selector, after: &Selector, scope: &Scope) -> PodSets {
        if self.has_running_pods(after, scope) { PodSets::new() } else { self.select_running(before, scope) }
    }
}

/// Finds the workloads that a failed upgrade has cut off from a selector, and that the repaired selector `result`
/// matches again. The running selector must match no running pod, and there must be one of two signs of such an
/// upgrade:
///
/// 1. The running selector is already written for the rendered labels of a workload that needs a pin.
/// 2. The running selector was read from a cluster, and has a key that `result` lacks. A failed Helm 3 upgrade
///    leaves such a key behind, even after the chart has dropped it.
pub fn cut_off_targets(
    request: &ConsumerRequest,
    was_seen_in_cluster: bool,
    result: &Selector,
    targets: &Targets,
    index: &PodIndex,
) -> PodSets {
    let Targets { sets, open_keys, .. } = targets;
    let Some(running) = request.running_selector().filter(|running| *running != result) else {
        return PodSets::new();
    };
    let has_a_leftover_key = was_seen_in_cluster && running.keys().any(|key| !result.has_key(key));
    let shows_a_failure = |set: &PodSetId| {
        has_a_leftover_key
            || (index[*set].is_repaired
                && Matcher::new(running, open_keys).selects(&index[*set], Phase::Rendered))
    };
    let suspects: PodSets = sets.iter().copied().filter(shows_a_failure).collect();
    if suspects.is_empty() {
        return suspects;
    }
    &suspects
        & &index.all_lost_by(
            &result.without_keys(open_keys),
            &running.without_keys(open_keys),
            &request.scope,
        )
}
