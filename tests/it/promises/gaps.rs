//! Decides whether a selector may miss running pods during a rollout.
//!
//! A Service or a policy never may. A PodDisruptionBudget or a spread constraint may, but a warning alone does not
//! excuse that: a search through the selectors that could have been written must also find none that keeps the pods.

use std::collections::BTreeSet;

use selector_guard::Severity;
use serde_json::{Value, json};

use super::truth::{Consumer, Pod, pods, short_lived_pods};
use super::upgrade::{Upgrade, Versions};
use super::world::{INJECTED, KEYS};

impl Upgrade<'_> {
    /// Whether it is acceptable that a repaired selector misses running pods until the rollout has replaced them.
    /// `consumer` is the name of the object that has the selector, such as a PodDisruptionBudget.
    pub fn may_have_a_gap(&self, consumer: &str, versions: &Versions) -> bool {
        let is_announced = self.outcome.findings.iter().any(|finding| {
            finding.rule() == "traffic-gap"
                && finding.severity() > Severity::Info
                && finding.object().is_some_and(|object| object.name == consumer)
        });
        let Versions { before: Some(before), rendered, .. } = *versions else { return false };
        !rendered.is_policy
            && !rendered.is_service
            && is_announced
            && !self.could_have_kept_the_pods(before, rendered)
    }

    /// Whether some selector would have kept every promise, without taking in another workload's pods.
    fn could_have_kept_the_pods(&self, before: &Consumer, rendered: &Consumer) -> bool {
        // The pods that the selector has to match, and the pods that it must not begin to match.
        let (mut wanted, mut unwanted) = (Vec::new(), pods(&self.world.strangers()));
        let running = lasting_pods(self.applied);
        for (meant, new) in lasting_pods(self.render).into_iter().zip(lasting_pods(self.output)) {
            let is_the_same_pod =
                |old: &&Pod| old.workload == new.workload && old.labels["role"] == new.labels["role"];
            let old = running.iter().find(is_the_same_pod).cloned();
            if rendered.selects(&meant) {
                wanted.extend(old.filter(|old| before.selects(old)).into_iter().chain([new]));
            } else {
                unwanted.extend(old.into_iter().chain([new]));
            }
        }

        let (namespaces, as_rendered) = &rendered.alternatives[0];
        selectors_for(&wanted, as_rendered).into_iter().any(|selector| {
            let result = &Consumer { alternatives: vec![(namespaces.clone(), selector)], ..rendered.clone() };
            let is_taken_in =
                |pod: &Pod| result.selects(pod) && !before.selects(pod) && !rendered.selects(pod);
            // The guard cannot see the manifests as they were authored, so this search does not use them either.
            let versions = Versions { before: Some(before), authored: rendered, rendered, result };
            !unwanted.iter().any(is_taken_in)
                && self.broken_promise(before, rendered, result).is_none()
                && self.wronged_bystander(&versions).is_none()
        })
    }
}

/// The pods of the Deployments and of the CronJob. The test Pod is left out, since only a policy is ever meant for it.
fn lasting_pods(objects: &[Value]) -> Vec<Pod> {
    let cron_job = short_lived_pods(objects).into_iter().filter(|pod| pod.workload == "backup");
    pods(objects).into_iter().chain(cron_job).collect()
}

/// The selectors to try. Each of them matches all the `wanted` pods.
///
/// For pods with `app=a,tier=x` and `app=b,tier=x`, the possible terms are `app in (a,b)` and `tier in (x)`. There is one
/// selector for each combination of those terms, and each also keeps the `NotIn` terms of `rendered`.
fn selectors_for(wanted: &[Pod], rendered: &Value) -> Vec<Value> {
    let expressions = rendered["matchExpressions"].as_array().into_iter().flatten();
    let exclusions: Vec<_> = expressions.filter(|term| term["operator"] == "NotIn").cloned().collect();
    let mut choices = vec![exclusions];
    for key in KEYS.into_iter().chain([INJECTED, "role"]) {
        let values: Option<BTreeSet<_>> = wanted.iter().map(|pod| pod.labels[key].as_str()).collect();
        let Some(values) = values else { continue };
        let term = json!({"key": key, "operator": "In", "values": values});
        choices.extend(choices.clone().into_iter().map(|terms| [terms, vec![term.clone()]].concat()));
    }
    choices.into_iter().map(|terms| json!({"matchExpressions": terms})).collect()
}
