//! Holds one repaired upgrade to the promises about its Services, PodDisruptionBudgets and policies.

use selector_guard::Outcome;
use serde_json::{Value, json};

use super::truth::{
    Consumer, Pod, clients, consumers, every_pod, matches, name, pods, short_lived_pods, workloads,
};
use super::world::{KEYS, World};
use super::{Tally, baseline, errors};
use crate::support::*;

/// A broken promise, with a pod that shows it.
#[derive(Debug)]
#[expect(dead_code, reason = "the pods are only printed")]
pub enum Breach {
    /// Promise 2: a new pod is selected although it was not as rendered, or the reverse.
    OtherPods(Pod),
    /// Promise 2: a running pod of a target is lost during the rollout.
    DropsRunning(Pod),
    /// Promise 5.
    Bystander(Pod),
}

/// One consumer, at each stage.
#[derive(Clone, Copy, Debug)]
pub struct Versions<'c> {
    pub before: Option<&'c Consumer>,
    pub authored: &'c Consumer,
    pub rendered: &'c Consumer,
    pub result: &'c Consumer,
}

pub struct Upgrade<'u> {
    pub world: &'u World,
    pub applied: &'u [Value],
    /// The render before any label was injected.
    pub authored: &'u [Value],
    pub render: &'u [Value],
    pub output: &'u [Value],
    pub outcome: &'u Outcome,
}

impl Upgrade<'_> {
    pub fn is_repaired(&self, workload: &str) -> bool {
        let selector = |objects| {
            workloads(objects).find(|one| name(one) == workload).map(|one| &one["spec"]["selector"])
        };
        selector(self.applied).is_some_and(|running| Some(running) != selector(self.render))
    }

    /// The policies of which a warning says that they select nothing as rendered, but could take in a pinned
    /// workload's pods if those get a label such as `role=primary` at run time. Nothing tells whether they do.
    fn uncertain_policies(&self) -> Vec<&str> {
        let warnings = self.outcome.findings.iter().filter(|finding| {
            finding.rule() == "consumer-uncertain"
                && finding.message().contains("selects nothing as rendered")
        });
        warnings.filter_map(|finding| Some(finding.object()?.name)).collect()
    }

    /// The case, as the baseline and the render that repeat it by hand, and the output that it gave.
    pub fn inputs(&self) -> String {
        let running = [self.applied, &self.world.strangers()].concat();
        format!(
            "with Pods: {}\nrunning: {}\nrendered: {}\noutput: {}",
            self.world.shows_pods,
            Value::from(running),
            Value::from(self.render),
            Value::from(self.output)
        )
    }

    /// Promise 2, for one consumer.
    pub fn broken_promise(
        &self,
        before: &Consumer,
        rendered: &Consumer,
        result: &Consumer,
    ) -> Option<Breach> {
        let (running, meant, new) = (pods(self.applied), pods(self.render), pods(self.output));
        let has_target = meant.iter().any(|pod| rendered.selects(pod));
        let changed = rendered.alternatives.iter().filter(|one| !before.alternatives.contains(one));
        let changed = Consumer { alternatives: changed.cloned().collect(), ..Consumer::default() };
        for (position, (as_rendered, pod)) in meant.iter().zip(&new).enumerate() {
            let (is_meant, old) = (rendered.selects(as_rendered), running.get(position));
            let was_selected = old.is_some_and(|old| before.selects(old));
            // An unchanged selector on `app=db,role=primary` that has never matched this workload may be meant for
            // an operator's pods. Only the workload's own Pods could show that they get `role`. Such a pod was not selected
            // before, so it loses nothing.
            let may_be_for_other_pods = !was_selected
                && !self.world.shows_pods
                && !changed.selects(as_rendered)
                && !rendered.selects(&as_rendered.without_a_role());
            if is_meant && may_be_for_other_pods {
                continue;
            }
            // A selector that is rendered for no workload may go on matching the pods that a pin leaves unchanged, unless it
            // is a policy's.
            let may_stay_selected = !has_target && was_selected && !rendered.is_policy;
            if result.selects(pod) != is_meant && !may_stay_selected {
                return Some(Breach::OtherPods(pod.clone()));
            }
            // An affinity term that moves from `version=1` to `version=2` with its pods leaves the old ones out on purpose.
            let is_only_for_new_pods = |old: &Pod| {
                let asks_for = |consumer: &Consumer, key: &str| {
                    let selector = &consumer.alternatives[0].1;
                    let mut expressions = selector["matchExpressions"].as_array().into_iter().flatten();
                    !selector["matchLabels"][key].is_null()
                        || expressions.any(|term| term["key"] == key && term["operator"] == "In")
                };
                rendered.is_placement
                    && KEYS.iter().any(|key| {
                        asks_for(before, key) && asks_for(rendered, key) && old.labels[key] != pod.labels[key]
                    })
            };
            if is_meant
                && was_selected
                && !is_only_for_new_pods(&running[position])
                && self.is_repaired(&pod.workload)
                && !result.selects(&running[position])
            {
                return Some(Breach::DropsRunning(running[position].clone()));
            }
        }
        if !rendered.is_policy {
            return None;
        }
        let mut short_lived = short_lived_pods(self.render).into_iter().zip(short_lived_pods(self.output));
        let (_, lost) =
            short_lived.find(|(as_rendered, pod)| rendered.selects(as_rendered) && !result.selects(pod))?;
        Some(Breach::OtherPods(lost))
    }

    /// Promise 5, by trying every pod. No warning excuses a breach of it.
    pub fn wronged_bystander(&self, versions: &Versions) -> Option<Pod> {
        let Versions { before, authored, rendered, result } = *versions;
        let was_admitted = |pod: &Pod| before.is_some_and(|before| before.selects(pod));
        let locked_out = |pod: &Pod| {
            rendered.is_policy && was_admitted(pod) && authored.selects(pod) && !result.selects(pod)
        };
        if let Some(client) = clients().into_iter().find(locked_out) {
            return Some(client);
        }
        if result == rendered {
            return None;
        }
        let strangers = pods(&self.world.strangers());
        let is_dropped =
            |pod: &Pod| pod.labels["role"].is_null() && rendered.selects(pod) && !result.selects(pod);
        if let Some(stranger) = strangers.into_iter().find(is_dropped) {
            return Some(stranger);
        }
        let owners = self.own_selectors();
        let all = before.into_iter().chain([rendered, result]).flat_map(|consumer| &consumer.alternatives);
        every_pod(all.map(|(_, selector)| selector)).into_iter().find(|pod| {
            let (was, meant, is) =
                (before.map(|before| before.selects(pod)), rendered.selects(pod), result.selects(pod));
            let gains = is && !meant && !authored.selects(pod) && was != Some(true);
            let loses = !is && meant && was.unwrap_or(rendered.is_policy);
            let is_own =
                |(namespace, own): &(String, Value)| *namespace == pod.namespace && matches(own, &pod.labels);
            (gains || loses) && !owners.iter().any(is_own)
        })
    }

    /// Whether a policy comes to apply to a running pod that it leaves out today and is meant to go on leaving out.
    pub fn takes_in_a_running_pod(&self) -> bool {
        let (before, after) = (consumers(self.applied), consumers(self.output));
        consumers(self.render).iter().filter(|(_, rendered)| rendered.is_policy).any(|(place, rendered)| {
            pods(self.applied).iter().zip(pods(self.render)).any(|(old, meant)| {
                let was_selected = before.get(place).is_some_and(|before| before.selects(old));
                !was_selected && !rendered.selects(&meant) && after[place].selects(old)
            })
        })
    }

    /// With their namespaces, the selectors of the pods that a repair pins or relabels.
    fn own_selectors(&self) -> Vec<(String, Value)> {
        let is_relabelled = |workload: &str| {
            let labels = |objects| {
                pods(objects).into_iter().find(|pod| pod.workload == workload).map(|pod| pod.labels)
            };
            labels(self.render) != labels(self.output)
        };
        let mut owners = Vec::new();
        for workload in [self.applied, self.render, self.output].into_iter().flat_map(workloads) {
            if self.is_repaired(&name(workload)) || is_relabelled(&name(workload)) {
                let namespace = workload["metadata"]["namespace"].as_str().unwrap();
                owners.push((namespace.to_owned(), workload["spec"]["selector"].clone()));
            }
        }
        for (as_rendered, pod) in short_lived_pods(self.render).into_iter().zip(short_lived_pods(self.output))
        {
            if as_rendered.labels != pod.labels {
                owners.extend(
                    [as_rendered, pod].map(|pod| (pod.namespace, json!({"matchLabels": pod.labels}))),
                );
            }
        }
        owners
    }

    /// What each consumer does wrong, if anything, after a description of that consumer.
    pub fn breaches(&self, tally: &mut Tally) -> Vec<(String, Breach)> {
        let (before, authored, after) =
            (consumers(self.applied), consumers(self.authored), consumers(self.output));
        let mut breaches = Vec::new();
        for (place, rendered) in consumers(self.render) {
            let (before, result) = (before.get(&place), &after[&place]);
            tally.consumers += 1;
            tally.added_peers += u32::from(result.alternatives.len() > rendered.alternatives.len());
            let versions = Versions { before, authored: &authored[&place], rendered: &rendered, result };
            let breach = match self.wronged_bystander(&versions) {
                Some(pod) => Some(Breach::Bystander(pod)),
                None => self.broken_promise(&before.cloned().unwrap_or_default(), &rendered, result),
            };
            match breach {
                Some(Breach::DropsRunning(_)) if self.may_have_a_gap(&place.0, &versions) => {
                    tally.warned += 1
                }
                Some(Breach::OtherPods(gained))
                    if result.selects(&gained)
                        && !gained.labels["role"].is_null()
                        && self.uncertain_policies().contains(&place.0.as_str()) =>
                {
                    tally.warned += 1
                }
                Some(breach) => breaches.push((format!("{place:?} {versions:?}"), breach)),
                None => {}
            }
        }
        breaches
    }

    /// The output was applied, the rollout stalled, and the same render comes again.
    pub fn retry(&self, text: &str, style: u8) {
        let (old_pods, new_pods) = (pods(self.applied), pods(self.output));
        let retried =
            baseline(self.world, self.output, &[old_pods.clone(), new_pods.clone()].concat(), style)
                .build()
                .unwrap()
                .repair(text)
                .unwrap();
        // By now such a policy is running and may admit the pinned pods, which is a reason to refuse.
        if retried.output.is_none() && !self.uncertain_policies().is_empty() {
            return;
        }
        let again = objects(
            retried
                .output
                .as_ref()
                .unwrap_or_else(|| panic!("a retry is refused: {:?}\n{}", errors(&retried), self.inputs())),
        );
        let templates =
            |objects| workloads(objects).map(|workload| &workload["spec"]["template"]).collect::<Vec<_>>();
        assert_eq!(
            templates(&again),
            templates(self.output),
            "4: a retry restarts no pod\n{}",
            self.inputs()
        );
        let (rendered, second) = (consumers(self.render), consumers(&again));
        for (name, first) in consumers(self.output) {
            for ((old, new), meant) in old_pods.iter().zip(&new_pods).zip(pods(self.render)) {
                let was_kept = self.is_repaired(&old.workload)
                    && rendered[&name].selects(&meant)
                    && first.selects(old)
                    && first.selects(new);
                assert!(
                    !was_kept || second[&name].selects(old),
                    "2: on a retry {name:?} goes from {first:?} to {:?}, and drops {old:?}\n{}",
                    second[&name],
                    self.inputs()
                );
            }
        }
    }
}
