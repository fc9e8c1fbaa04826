//! Whether a pin makes an access policy treat a workload's pods otherwise than their author meant.
//!
//! A policy is never edited here. For each of its selectors, the proof compares the pods that it selects
//! with the labels that they have today, those that were asked for, and those that the pin leaves them.

use indexmap::IndexMap;

use super::{Arrival, ClusterReader, Decision, GUARD_LABEL};
use crate::baseline::namespace_labels;
use crate::model::{Consumer, Id, Labels, Object, PinMark, Role, Selector, Unreadable};
use crate::problem::{Problem, Result, Risk, Rule};
use crate::selection::{Effect, Relabelling};
use crate::yaml::Path;

/// A workload whose pods get other labels than were asked for.
pub struct Pinned {
    pub id: Id,
    pub today: Labels,
    pub asked: Labels,
    pub kept: Labels,
}

/// A selector that tells the kept labels from those that were asked for.
struct Difference {
    path: Path,
    selector: Selector,
    effect: Effect,
}

impl Pinned {
    pub fn of(workload: &Object) -> Option<Self> {
        let kept = workload.pod_labels()?;
        let asked = PinMark::of(workload)?.asked_labels(&kept);
        Some(Self { id: workload.id.clone(), today: kept.clone(), asked, kept })
    }

    /// Whether a Service or a budget in its namespace is written for labels that the pods will not get.
    pub fn misleads(&self, consumer: &Object) -> bool {
        let differences = self.differences(consumer, None);
        differences.iter().any(|one| matches!(one.effect, Effect::NeverGetsNewLabels | Effect::KeepsOut))
    }

    fn differences(&self, policy: &Object, namespace_labels: Option<&Labels>) -> Vec<Difference> {
        let home = policy.id.namespace.as_deref();
        // The peers of one list are alternatives, so it is the list that selects a pod or does not.
        let mut lists = IndexMap::<_, Vec<_>>::new();
        for consumer in Consumer::readable_in(policy) {
            if consumer.scope(home).reaches(self.id.namespace.as_deref(), namespace_labels) {
                lists
                    .entry(consumer.peer_list().unwrap_or(consumer.path.clone()))
                    .or_default()
                    .push(consumer);
            }
        }
        lists.values().filter_map(|list| self.difference(list)).collect()
    }

    /// What the render itself does to the policy is not the pin's doing, and so none of the webhook's business.
    fn difference(&self, list: &[Consumer]) -> Option<Difference> {
        let relabelling =
            Relabelling { running: &self.today, rendered: &self.asked, result: &self.kept, pods: None };
        let (position, effect) =
            relabelling.effect_on(&list.iter().map(Consumer::template_terms).collect::<Vec<_>>())?;
        let Consumer { path, written, role, .. } = &list[position];
        let effect = match effect {
            Effect::Loses | Effect::Gains => return None,
            Effect::KeepsIn if !matches!(role, Role::Peer | Role::Grant) => return None,
            // Once a pin is in place the first turns into the second, and it is still the same difference.
            Effect::LosesThroughPin => Effect::NeverGetsNewLabels,
            other => other,
        };
        Some(Difference { path: path.clone(), selector: written.clone(), effect })
    }

    fn problem(&self, policy: &Object, Difference { path, selector, effect }: &Difference) -> Problem {
        let mut pinned = self.kept.clone();
        pinned.retain(|key, value| self.asked.get(key) != Some(value));
        let (verb, is_certain) = match effect {
            Effect::Loses | Effect::LosesThroughPin | Effect::NeverGetsNewLabels => {
                ("would not select", true)
            }
            Effect::Gains | Effect::GainsThroughPin => ("would begin to select", true),
            // It does the same today, and Helm may be about to delete it.
            Effect::KeepsOut => ("goes on leaving out", false),
            Effect::KeepsIn => ("goes on selecting", false),
        };
        let what = format!(
            "`{path}` is {selector}, and {verb} the pods of {} only because a pin keeps {} on them",
            self.id,
            Selector::from(pinned)
        );
        let help = "make the policy treat the old and the new labels alike; or `selector-guard migrate` the workload";
        let risk = Risk { is_certain, ..Rule::PolicyDefeated.usual_risk() };
        Problem::about(Rule::PolicyDefeated, policy, path, what).risking(risk).with_help(help)
    }

    /// For a Calico expression that says more than a label selector can.
    fn doubt(&self, policy: &Object, path: &Path) -> Option<Problem> {
        let text = policy.get(path).to_string();
        let mut keys = self.asked.keys().chain(self.kept.keys());
        let key =
            keys.find(|key| self.asked.get(*key) != self.kept.get(*key) && text.contains(key.as_str()))?;
        let what = format!(
            "`{path}` cannot be read here, and may select on `{key}`, which is pinned on {}",
            self.id
        );
        Some(Problem::about(Rule::ConsumerUncertain, policy, path, what))
    }
}

impl Difference {
    fn is_among(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.selector == self.selector && other.effect == self.effect)
    }
}

/// For an arriving workload. What its earlier pin did already is no reason to stop this request.
pub fn defeated_by(
    pinned: &Pinned,
    before: Option<&Pinned>,
    cluster: &dyn ClusterReader,
) -> Result<Vec<Problem>> {
    let policies = cluster.policies(pinned.id.namespace.as_deref().unwrap_or_default())?;
    if policies.is_empty() {
        return Ok(Vec::new());
    }
    let its_labels = labels_of_namespace(pinned, cluster)?;
    let mut problems = Vec::new();
    for policy in policies.iter().filter(|policy| !policy.is_ignored()) {
        let known = before.map(|before| before.differences(policy, Some(&its_labels))).unwrap_or_default();
        let differences = pinned.differences(policy, Some(&its_labels));
        let new = differences.iter().filter(|difference| !difference.is_among(&known));
        problems.extend(new.map(|difference| pinned.problem(policy, difference)));
        for Unreadable { path, .. } in Consumer::all_in(policy).into_iter().filter_map(|read| read.err()) {
            problems.extend(pinned.doubt(policy, &path));
        }
    }
    Ok(problems)
}

/// For an arriving policy. One that is written for the labels that the pods really have means just that.
pub fn decide(arrival: &Arrival, cluster: &dyn ClusterReader) -> Result<Decision> {
    let Arrival { object: policy, stored, writer, .. } = arrival;
    let is_unchanged = stored.as_ref().map(Consumer::selectors_of) == Some(Consumer::selectors_of(policy));
    if is_unchanged || writer.is_migration() {
        return Ok(Decision::default());
    }
    let mut problems = Vec::new();
    for pinned in cluster.pinned_workloads(None)?.iter().filter_map(Pinned::of) {
        // Its namespace's labels cost a request, and most pins have nothing to do with this policy.
        if !pinned.misleads(policy) {
            continue;
        }
        let its_labels = labels_of_namespace(&pinned, cluster)?;
        // Elsewhere the webhook keeps no pin up, and anybody may have written the mark.
        if its_labels.get(GUARD_LABEL).is_none() {
            continue;
        }
        let known =
            stored.as_ref().map(|stored| pinned.differences(stored, Some(&its_labels))).unwrap_or_default();
        let differences = pinned.differences(policy, Some(&its_labels));
        let new = differences.iter().filter(|one| one.effect != Effect::KeepsIn && !one.is_among(&known));
        problems.extend(new.map(|difference| pinned.problem(policy, difference)));
    }
    Ok(Decision::objecting(problems))
}

fn labels_of_namespace(pinned: &Pinned, cluster: &dyn ClusterReader) -> Result<Labels> {
    let namespace = cluster.namespace(pinned.id.namespace.as_deref().unwrap_or_default())?;
    Ok(namespace_labels(namespace.iter()).into_values().next().unwrap_or_default())
}
