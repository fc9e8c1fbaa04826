//! Whether a selector has lost its pods.
//!
//! A failed upgrade changes a Service to `app=web,team=a`, and is then refused the Deployment. The pods still have
//! only `app=web`, so the Service has no endpoints. The filter, `audit` and `mend` all recognise that here.

use super::{
    ConsumerRequest, Matcher, Phase, PodIndex, PodSetId, PodSets, Selection, Targets, with_open_keys,
};
use crate::model::{Role, Scope, Selector, SetAtRunTime};

/// What a selector has in the cluster today.
#[derive(Clone)]
pub enum Selected {
    /// It selects pods, or will once a workload is scaled up, a CronJob fires or a replica joins.
    Pods,
    /// It matches these workloads' templates and none of their running pods.
    OnlyTemplates(PodSets),
    /// It is these workloads' selector and more: their pods lack these keys.
    AsksForMore(PodSets, Vec<String>),
    Nothing,
}

impl Selected {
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
        // `role=replica` has no pod while a database runs alone, and no template ever shows `role`.
        let is_set_at_run_time = |key: &String| {
            closest.iter().any(|set| match index[*set].pods {
                Some(pods) => pods.keys.contains(key),
                None => SetAtRunTime::by_name(key).is_likely(),
            })
        };
        // A database that runs does have a primary, so there the value must be another than the pods' agent sets.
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

    /// The running versions that the proof counts on. A Service that a failed upgrade has already given the rendered
    /// selector, and that has no pods by it, has nothing to lose, and so counts as a new one.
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

    /// The workloads whose running pods `before` selects, if `after` selects no running pod at all.
    pub fn all_lost_by(&self, before: &Selector, after: &Selector, scope: &Scope) -> PodSets {
        if self.has_running_pods(after, scope) { PodSets::new() } else { self.select_running(before, scope) }
    }
}

/// The targets that a consumer's running selector has lost to a failed upgrade, and that `result` has again.
///
/// There are two signs of such an upgrade. The running selector is already written for the rendered labels of a
/// workload that needs a pin. Or, where it was seen in a cluster, it has a key that `result` lacks: a failed Helm 3
/// upgrade leaves such a key behind, even once the chart has dropped it.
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
