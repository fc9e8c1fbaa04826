//! The running Pods of one workload, as a `kubectl get` dump or the cluster shows them.
//!
//! A pod template only says what new pods will get. The Pods also show what a stalled rollout has left behind, and
//! which labels are set at run time.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};

use super::{Labels, labels};

/// The labels of a running Pod. Pods that are alike in both fields are stored only once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pod {
    /// In [`Pods`], these leave out the labels that name a replica or a revision, such as `pod-template-hash`.
    pub labels: Labels,
    pub is_terminating: bool,
}

/// A summary of one workload's running Pods.
#[derive(Clone, Debug, Default)]
pub struct Pods {
    pub distinct: IndexSet<Pod>,
    /// The labels that every Pod has.
    pub shared: Labels,
    /// The labels that every Pod has, not counting the Pods that are terminating.
    pub shared_by_live: Labels,
    /// The label keys that at least one Pod has.
    pub keys: BTreeSet<String>,
    /// The label keys on which two Pods of the same revision differ. Such Pods came from the same template, so
    /// something must set these labels while they run, as a failover agent does with `role=primary`.
    pub run_time_keys: BTreeSet<String>,
}

impl Pods {
    /// Returns these Pods as they would be after the labels in `added` were put on each of them.
    pub fn with_labels(&self, added: &Labels) -> Self {
        let relabelled =
            |pod: &Pod| Pod { labels: pod.labels.clone().into_iter().chain(added.clone()).collect(), ..*pod };
        Self { run_time_keys: self.run_time_keys.clone(), ..self.distinct.iter().map(relabelled).collect() }
    }
}

impl FromIterator<Pod> for Pods {
    fn from_iter<I: IntoIterator<Item = Pod>>(all: I) -> Self {
        let mut pods = Self::default();
        let mut first_of_revision = IndexMap::<String, Labels>::new();
        for mut pod in all {
            let revision =
                pod.labels.iter().find(|(key, _)| labels::is_per_revision(key)).map(|(_, hash)| hash.clone());
            pod.labels.retain(|key, _| !labels::is_per_replica(key) && !labels::is_per_revision(key));
            if let Some(revision) = revision {
                let sibling = first_of_revision.entry(revision).or_insert_with(|| pod.labels.clone());
                let keys = sibling.keys().chain(pod.labels.keys());
                pods.run_time_keys
                    .extend(keys.filter(|key| sibling.get(*key) != pod.labels.get(*key)).cloned());
            }
            pods.keys.extend(pod.labels.keys().cloned());
            pods.distinct.insert(pod);
        }
        pods.shared = labels::shared(pods.distinct.iter().map(|pod| &pod.labels));
        pods.shared_by_live =
            labels::shared(pods.distinct.iter().filter(|pod| !pod.is_terminating).map(|pod| &pod.labels));
        pods
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::labels;

    #[test]
    fn only_a_difference_within_one_revision_shows_a_run_time_label() {
        let pods: Pods = [
            "v=1,role=primary,pod-template-hash=a",
            "v=1,role=replica,pod-template-hash=a",
            "v=2,pod-template-hash=b",
        ]
        .into_iter()
        .map(|text| Pod { labels: labels(&format!("app=db,{text}")), is_terminating: false })
        .collect();
        assert_eq!(Vec::from_iter(pods.run_time_keys), ["role"]);
        assert_eq!(pods.shared, labels("app=db"));
    }
}
