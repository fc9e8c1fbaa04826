//! Whether a pin makes an access policy treat a workload's pods otherwise than their author meant.
//!
//! A policy is never edited here. For each of its selectors, the proof compares the pods that it selects
//! with the labels that they have today, those that were asked for, and those that the pin leaves them.

use indexmap::IndexMap;

use super::{Arrival, ClusterReader, Decision, GUARD_LABEL};
use crate::baseline::namespace_labels;
use crate::model::{Consumer, Id, Labels, Object, PinMark, Role, Scope, Selector, Unreadable, labels};
use crate::problem::{Problem, Result, Risk, Rule};
use crate::selection::{OwnPods, Selection, Versions, prove};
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

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    /// It has the pods today, or names their new labels, and will not have them.
    TakesThemOut,
    /// It has the pods neither today nor as rendered, and will have them.
    LetsThemIn,
    /// It excludes the old labels, as it does today. Helm may be about to delete it.
    KeepsThemOut,
    /// It grants the pods an access that they have today and were to lose. Helm may be about to delete it.
    KeepsThemIn,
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
        differences.iter().any(|one| matches!(one.effect, Effect::TakesThemOut | Effect::KeepsThemOut))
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

    fn difference(&self, list: &[Consumer]) -> Option<Difference> {
        let written: Vec<_> = list.iter().map(Consumer::template_terms).collect();
        let [today, asked, kept] =
            [&self.today, &self.asked, &self.kept].map(|labels| self.selected(&written, labels));
        let (effect, labels) = if !is_covered(&asked, &kept) {
            let named: Vec<_> = written.iter().map(|one| one.retaining(|term| term.is_positive())).collect();
            let names_new_labels =
                !is_covered(&self.selected(&named, &self.asked), &self.selected(&named, &self.kept));
            let is_loss = names_new_labels || !is_covered(&today, &kept);
            (if is_loss { Effect::TakesThemOut } else { Effect::KeepsThemOut }, &self.asked)
        } else if !is_covered(&kept, &[today, asked.clone()].concat()) {
            (Effect::LetsThemIn, &self.kept)
        } else if !is_covered(&kept, &asked) && matches!(list.first()?.role, Role::Peer | Role::Grant) {
            (Effect::KeepsThemIn, &self.kept)
        } else {
            return None;
        };
        let consumer = list.iter().find(|one| !self.selected(&[one.template_terms()], labels).is_empty())?;
        Some(Difference { path: consumer.path.clone(), selector: consumer.written.clone(), effect })
    }

    /// Which of the pods with these labels the selectors have, by the labels that they may get at run time.
    /// Of the pods with `app=db`, the selector `app=db,role=primary` has those with `role=primary`.
    fn selected(&self, selectors: &[Selector], template: &Labels) -> Vec<Selection> {
        let is_known =
            |key: &str| [&self.today, &self.asked, &self.kept].iter().any(|labels| labels.contains_key(key));
        let remainder = |selector: &Selector| {
            let known = selector.filtered(is_known);
            let identifies = known.terms().any(|term| term.is_positive() && !labels::is_generic(term.key));
            let may_select = selector.matches(template) || (identifies && known.matches(template));
            may_select.then(|| Selection {
                selector: selector.filtered(|key| !is_known(key)),
                other_terms: Selector::default(),
                scope: Scope::only(None),
            })
        };
        selectors.iter().filter_map(remainder).collect()
    }

    fn problem(&self, policy: &Object, Difference { path, selector, effect }: &Difference) -> Problem {
        let mut pinned = self.kept.clone();
        pinned.retain(|key, value| self.asked.get(key) != Some(value));
        let (verb, is_certain) = match effect {
            Effect::TakesThemOut => ("would not select", true),
            Effect::LetsThemIn => ("would begin to select", true),
            Effect::KeepsThemOut => ("goes on leaving out", false),
            Effect::KeepsThemIn => ("goes on selecting", false),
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

/// Whether every pod of the first is also a pod of the second. What cannot be proved counts as not.
fn is_covered(output: &[Selection], rendered: &[Selection]) -> bool {
    let within = &Selector::default();
    prove(
        &Versions { running: &[], rendered, output, within, is_policy: false, home: None },
        &OwnPods::of(&[]),
    )
    .is_ok()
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
        let new = differences.iter().filter(|one| one.effect != Effect::KeepsThemIn && !one.is_among(&known));
        problems.extend(new.map(|difference| pinned.problem(policy, difference)));
    }
    Ok(Decision::objecting(problems))
}

fn labels_of_namespace(pinned: &Pinned, cluster: &dyn ClusterReader) -> Result<Labels> {
    let namespace = cluster.namespace(pinned.id.namespace.as_deref().unwrap_or_default())?;
    Ok(namespace_labels(namespace.iter()).into_values().next().unwrap_or_default())
}
