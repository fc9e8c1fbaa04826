//! Checks whether a pin makes an access policy, such as a NetworkPolicy, select other pods than its author meant.
//!
//! Say a release renames `app=web` to `app=shop` in a Deployment and in its NetworkPolicy. The pin keeps `app=web` on
//! the pods, so the new policy would not cover them. The webhook never edits a policy, so it denies the request.
//!
//! Each selector of a policy is tested against three sets of pod labels: those that the pods have today, those that
//! the manifest asks for, and those that the pods get with the pin.

use indexmap::IndexMap;

use super::{Arrival, ClusterReader, Decision, GUARD_LABEL};
use crate::baseline::namespace_labels;
use crate::model::{Consumer, Id, Labels, Object, PinMark, Role, Selector, Unreadable};
use crate::problem::{Problem, Result, Risk, Rule};
use crate::selection::{Effect, Relabelling};
use crate::yaml::Path;

/// The pod labels of a pinned workload, which may differ from the labels that its manifest asks for.
pub struct PinnedLabels {
    pub id: Id,
    /// The labels in the stored pod template, before this request.
    pub today: Labels,
    /// The labels that the manifest asks for.
    pub asked: Labels,
    /// The labels that the pods get with the pin.
    pub kept: Labels,
}

/// A selector that treats the pods differently with the pinned labels than with the labels that were asked for.
struct AffectedSelector {
    path: Path,
    selector: Selector,
    effect: Effect,
}

impl PinnedLabels {
    /// Reads the labels from a stored workload and its pin mark. `None` if the workload is not pinned.
    pub fn of(workload: &Object) -> Option<Self> {
        let kept = workload.pod_labels()?;
        let asked = PinMark::of(workload)?.asked_labels(&kept);
        Some(Self { id: workload.id.clone(), today: kept.clone(), asked, kept })
    }

    /// Whether a Service, PodDisruptionBudget or policy would select this workload's pods with the labels that were
    /// asked for, but misses them because of the pin.
    pub fn misleads(&self, consumer: &Object) -> bool {
        let differences = self.differences(consumer, None);
        differences.iter().any(|one| matches!(one.effect, Effect::NeverGetsNewLabels | Effect::KeepsOut))
    }

    /// Returns the selectors of `policy` whose result the pin changes. `namespace_labels` are the labels of the
    /// workload's namespace, if they are known.
    fn differences(&self, policy: &Object, namespace_labels: Option<&Labels>) -> Vec<AffectedSelector> {
        let home = policy.id.namespace.as_deref();
        // The peers of one rule are alternatives: a pod is admitted if any peer selects it. So they are judged
        // together.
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

    /// Says how the pin changes what one selector, or one rule's list of peers, selects. `None` if the pin changes
    /// nothing that matters. A change that the manifests would make without any pin is not reported.
    fn difference(&self, list: &[Consumer]) -> Option<AffectedSelector> {
        let relabelling =
            Relabelling { running: &self.today, rendered: &self.asked, result: &self.kept, pods: None };
        let (position, effect) =
            relabelling.effect_on(&list.iter().map(Consumer::template_terms).collect::<Vec<_>>())?;
        let Consumer { path, written, role, .. } = &list[position];
        let effect = match effect {
            Effect::Loses | Effect::Gains => return None,
            Effect::KeepsIn if !matches!(role, Role::Peer | Role::Grant) => return None,
            // Once the pinned workload is stored, `LosesThroughPin` shows up as `NeverGetsNewLabels`. Treat them as
            // one, so that the next request does not see a new difference.
            Effect::LosesThroughPin => Effect::NeverGetsNewLabels,
            other => other,
        };
        Some(AffectedSelector { path: path.clone(), selector: written.clone(), effect })
    }

    /// Words the `policy-defeated` problem. It is an error if the pin takes pods out of the selector or adds pods to
    /// it, and a warning if the selector only goes on doing what it does today.
    fn problem(
        &self,
        policy: &Object,
        AffectedSelector { path, selector, effect }: &AffectedSelector,
    ) -> Problem {
        let mut pinned = self.kept.clone();
        pinned.retain(|key, value| self.asked.get(key) != Some(value));
        let (verb, is_certain) = match effect {
            Effect::Loses | Effect::LosesThroughPin | Effect::NeverGetsNewLabels => {
                ("would not select", true)
            }
            Effect::Gains | Effect::GainsThroughPin => ("would begin to select", true),
            // These two are only warnings: the policy does the same today, and Helm may be about to delete it.
            Effect::KeepsOut => ("goes on leaving out", false),
            Effect::KeepsIn => ("goes on selecting", false),
        };
        let what = format!(
            "`{path}` is {selector}, and {verb} the pods of {} only because a pin keeps {} on them",
            self.id,
            Selector::from(pinned)
        );
        let help = "make the policy treat the old and the new labels alike; or end the pin by running `selector-guard migrate` on the workload";
        let risk = Risk { is_certain, ..Rule::PolicyDefeated.usual_risk() };
        Problem::about(Rule::PolicyDefeated, policy, path, what).risking(risk).with_help(help)
    }

    /// Warns of a selector that cannot be read as a label selector, such as a complex Calico expression, if its text
    /// mentions a label key that the pin affects.
    fn warning_for_unreadable(&self, policy: &Object, path: &Path) -> Option<Problem> {
        let text = policy.get(path).to_string();
        let mut keys = self.asked.keys().chain(self.kept.keys());
        let key =
            keys.find(|key| self.asked.get(*key) != self.kept.get(*key) && text.contains(key.as_str()))?;
        let what = format!(
            "the webhook cannot read `{path}` as a label selector, and it may select on the label `{key}`, which a pin keeps from changing on the pods of {}",
            self.id
        );
        Some(Problem::about(Rule::ConsumerUncertain, policy, path, what))
    }
}

impl AffectedSelector {
    fn is_among(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.selector == self.selector && other.effect == self.effect)
    }
}

/// Checks an arriving workload against the stored policies, and returns a problem for each selector that its pin
/// defeats. `before` is the workload's earlier pin. What that pin did already is no reason to deny this request.
pub fn defeated_by(
    pinned: &PinnedLabels,
    before: Option<&PinnedLabels>,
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
            problems.extend(pinned.warning_for_unreadable(policy, &path));
        }
    }
    Ok(problems)
}

/// Checks an arriving policy against the pinned workloads, and objects if it selects on labels that a pin keeps off
/// their pods. A policy that selects the labels which the pods really have is taken to be deliberate.
pub fn decide(arrival: &Arrival, cluster: &dyn ClusterReader) -> Result<Decision> {
    let Arrival { object: policy, stored, writer, .. } = arrival;
    let is_unchanged = stored.as_ref().map(Consumer::selectors_of) == Some(Consumer::selectors_of(policy));
    if is_unchanged || writer.is_migration() {
        return Ok(Decision::default());
    }
    let mut problems = Vec::new();
    for pinned in cluster.pinned_workloads(None)?.iter().filter_map(PinnedLabels::of) {
        // Test this first, since reading the namespace's labels costs a request and most pins do not affect this
        // policy.
        if !pinned.misleads(policy) {
            continue;
        }
        let its_labels = labels_of_namespace(&pinned, cluster)?;
        // Skip namespaces that are not guarded. The webhook pins nothing there, so anybody could have written the
        // mark in order to block this policy.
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

fn labels_of_namespace(pinned: &PinnedLabels, cluster: &dyn ClusterReader) -> Result<Labels> {
    let namespace = cluster.namespace(pinned.id.namespace.as_deref().unwrap_or_default())?;
    Ok(namespace_labels(namespace.iter()).into_values().next().unwrap_or_default())
}
