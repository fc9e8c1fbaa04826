//! Whether an access policy treats a pinned workload's pods otherwise than their author meant.

use indexmap::IndexMap;

use super::{Arrival, ClusterReader, Decision};
use crate::baseline::namespace_labels;
use crate::finding::{Finding, Result, Rule};
use crate::model::{Consumer, Id, Labels, Object, PinMark, Role, Selector, Unreadable, labels};
use crate::yaml::Path;

/// A workload whose pods get other labels than were asked for.
pub struct Pinned {
    pub id: Id,
    pub asked: Labels,
    pub kept: Labels,
}

/// A selector that tells the two apart.
struct Defeat {
    path: Path,
    selector: Selector,
    /// It is a grant that selects the kept labels. Otherwise it selects only those that were asked for.
    lets_them_in: bool,
}

impl Pinned {
    pub fn of(workload: &Object) -> Option<Self> {
        let kept = workload.pod_labels()?;
        Some(Self { id: workload.id.clone(), asked: PinMark::of(workload)?.asked_labels(&kept), kept })
    }

    /// Whether a Service or a budget in its namespace is written for labels that the pods will not get.
    pub fn misleads(&self, consumer: &Object) -> bool {
        self.defeats(consumer, None).iter().any(|defeat| !defeat.lets_them_in)
    }

    fn defeats(&self, policy: &Object, namespace_labels: Option<&Labels>) -> Vec<Defeat> {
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
        let defeat = |list: &Vec<Consumer>| {
            let selecting = |labels| list.iter().find(|consumer| self.may_select(consumer, labels));
            let (consumer, lets_them_in) = match (selecting(&self.asked), selecting(&self.kept)) {
                (Some(consumer), None) => (consumer, false),
                (None, Some(grant)) if matches!(grant.role, Role::Peer | Role::Grant) => (grant, true),
                _ => return None,
            };
            Some(Defeat { path: consumer.path.clone(), selector: consumer.written.clone(), lets_them_in })
        };
        lists.values().filter_map(defeat).collect()
    }

    /// A key that neither version of the template has may be set at run time, as `role` is.
    fn may_select(&self, consumer: &Consumer, labels: &Labels) -> bool {
        let is_known = |key: &str| self.asked.contains_key(key) || self.kept.contains_key(key);
        let whole = consumer.template_terms();
        let known = whole.filtered(is_known);
        let identifies = known.terms().any(|term| term.is_positive() && !labels::is_generic(term.key));
        whole.matches(labels) || (identifies && known.matches(labels))
    }

    fn finding(&self, policy: &Object, Defeat { path, selector, lets_them_in }: &Defeat) -> Finding {
        let mut pinned = self.kept.clone();
        pinned.retain(|key, value| self.asked.get(key) != Some(value));
        let verb = if *lets_them_in { "would select" } else { "would not select" };
        let what = format!(
            "`{path}` is {selector}, and {verb} the pods of {} only because a pin keeps {} on them",
            self.id,
            Selector::from(pinned)
        );
        Finding::about(Rule::PolicyDefeated, policy, path, what).with_help(
            "make the policy treat the old and the new labels alike; or `selector-guard migrate` the workload",
        )
    }

    /// For a Calico expression that says more than a label selector can.
    fn doubt(&self, policy: &Object, path: &Path) -> Option<Finding> {
        let text = policy.get(path).to_string();
        let mut keys = self.asked.keys().chain(self.kept.keys());
        let key =
            keys.find(|key| self.asked.get(*key) != self.kept.get(*key) && text.contains(key.as_str()))?;
        let what = format!(
            "`{path}` cannot be read here, and may select on `{key}`, which is pinned on {}",
            self.id
        );
        Some(Finding::about(Rule::ConsumerUncertain, policy, path, what))
    }
}

impl Defeat {
    fn is_among(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.selector == self.selector && other.lets_them_in == self.lets_them_in)
    }
}

/// For an arriving workload. What its earlier pin defeated already is no reason to stop this request.
pub fn defeated_by(
    pinned: &Pinned,
    before: Option<&Pinned>,
    cluster: &dyn ClusterReader,
) -> Result<Vec<Finding>> {
    let its_labels = labels_of_namespace(pinned, cluster)?;
    let mut findings = Vec::new();
    for policy in cluster.policies(pinned.id.namespace.as_deref().unwrap_or_default())? {
        if policy.is_ignored() {
            continue;
        }
        let known = before.map(|before| before.defeats(&policy, its_labels.as_ref())).unwrap_or_default();
        let defeats = pinned.defeats(&policy, its_labels.as_ref());
        let new = defeats.iter().filter(|defeat| !defeat.is_among(&known));
        findings.extend(new.map(|defeat| pinned.finding(&policy, defeat)));
        for Unreadable { path, .. } in Consumer::all_in(&policy).into_iter().filter_map(|read| read.err()) {
            findings.extend(pinned.doubt(&policy, &path));
        }
    }
    Ok(findings)
}

/// For an arriving policy. One that is written for the labels that the pods really have means just that.
pub fn decide(arrival: &Arrival, cluster: &dyn ClusterReader) -> Result<Decision> {
    let Arrival { object: policy, stored, writer, .. } = arrival;
    let is_unchanged = stored.as_ref().map(Consumer::selectors_of) == Some(Consumer::selectors_of(policy));
    if is_unchanged || writer.is_migration() {
        return Ok(Decision::default());
    }
    let mut findings = Vec::new();
    for pinned in cluster.pinned_workloads(None)?.iter().filter_map(Pinned::of) {
        // Its namespace's labels cost a request, and most pins have nothing to do with this policy.
        if pinned.defeats(policy, None).is_empty() {
            continue;
        }
        let its_labels = labels_of_namespace(&pinned, cluster)?;
        let known =
            stored.as_ref().map(|stored| pinned.defeats(stored, its_labels.as_ref())).unwrap_or_default();
        let defeats = pinned.defeats(policy, its_labels.as_ref());
        let new = defeats.iter().filter(|defeat| !defeat.lets_them_in && !defeat.is_among(&known));
        findings.extend(new.map(|defeat| pinned.finding(policy, defeat)));
    }
    Ok(Decision::unchanged(findings))
}

fn labels_of_namespace(pinned: &Pinned, cluster: &dyn ClusterReader) -> Result<Option<Labels>> {
    let namespace = cluster.namespace(pinned.id.namespace.as_deref().unwrap_or_default())?;
    Ok(namespace_labels(namespace.iter()).into_values().next())
}
