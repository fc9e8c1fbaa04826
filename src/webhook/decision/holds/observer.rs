//! Reads the pods and workloads that bear on one Service or budget, and translates its selector for them.

use indexmap::{IndexMap, IndexSet};

use super::state::{Backing, Hold, Pods, Translation, WorkloadFacts};
use crate::baseline::{Namespaces, Rank, Snapshot, workload_of};
use crate::model::{Id, Kinds, Labels, Object, PinMark, Selector};
use crate::problem::Result;
use crate::selection::{Change, ConsumerRequest, PodIndex, PodSet, translate};
use crate::webhook::decision::{ClusterReader, Pinned, WORKLOADS};

pub struct Observer<'o> {
    cluster: &'o dyn ClusterReader,
    kinds: &'o Kinds,
    namespace: &'o str,
    /// `None` for one that was looked for and is not there.
    workloads: IndexMap<Id, Option<Object>>,
    pods: IndexMap<Id, Object>,
    searched: IndexSet<Selector>,
    /// Pinned workloads whose pods no selector can pick out.
    pub conflicts: Vec<Id>,
}

impl<'o> Observer<'o> {
    /// It begins with the pinned workloads, since no search by the labels that they asked for finds their pods.
    pub fn new(cluster: &'o dyn ClusterReader, kinds: &'o Kinds, namespace: &'o str) -> Result<Self> {
        let pinned = cluster.pinned_workloads(Some(namespace))?;
        let workloads = pinned.into_iter().map(|workload| (workload.id.clone(), Some(workload))).collect();
        let (pods, searched, conflicts) = Default::default();
        Ok(Self { cluster, kinds, namespace, workloads, pods, searched, conflicts })
    }

    pub fn pins(&self) -> impl Iterator<Item = Pinned> {
        self.workloads.values().flatten().filter_map(Pinned::of)
    }

    /// `request` has the selector that is asked for.
    pub fn observe(&mut self, hold: &Hold, request: &ConsumerRequest) -> Result<Pods> {
        let (asked, stored) = (&request.rendered, hold.stored());
        self.read_pods(asked)?;
        self.read_pods(stored)?;
        let followed: Vec<_> = hold.workloads().iter().map(|name| self.id_of(name)).collect();
        for id in followed.iter().flatten() {
            self.read_workload(id)?;
        }
        // A translation may select pods that have not been read, and those may change it.
        let mut translated = self.translate(request);
        while let Some((selector, _)) = &translated
            && self.read_pods(selector)?
        {
            translated = self.translate(request);
        }
        let translation = translated.map(|(selector, targets)| Translation {
            backing: self.backing(&selector),
            workloads: targets.iter().filter_map(|id| self.describe(id, asked, &selector)).collect(),
            selector,
        });
        let is_rolling_out =
            self.workloads.keys().filter_map(|id| self.describe(id, asked, stored)).any(|workload| {
                workload.asks_for_the_labels
                    && !workload.is_denied_the_labels
                    && workload.has_unselected_ready_pods
            });
        Ok(Pods {
            is_rolling_out,
            of_asked: self.backing(asked),
            of_stored: self.backing(stored),
            translation: translation.filter(|to| !to.workloads.is_empty()),
            followed: followed.iter().map(|id| self.describe(id.as_ref()?, asked, stored)).collect(),
        })
    }

    /// With their workloads. False if there is nothing new to read.
    fn read_pods(&mut self, selector: &Selector) -> Result<bool> {
        if !selector.requires_a_label() || self.searched.iter().any(|wider| selector.is_within(wider)) {
            return Ok(false);
        }
        self.searched.insert(selector.clone());
        for pod in self.cluster.pods(self.namespace, selector)? {
            let owner = workload_of(&pod, self.kinds);
            if pod.is_hook() || owner.as_ref().is_some_and(|owner| owner.kind.ends_with("Job")) {
                continue;
            }
            if let Some(owner) = owner.filter(|id| id.group == "apps" && WORKLOADS.contains(&&*id.kind)) {
                self.read_workload(&owner)?;
            }
            self.pods.insert(pod.id.clone(), pod);
        }
        Ok(true)
    }

    fn read_workload(&mut self, id: &Id) -> Result<()> {
        if !self.workloads.contains_key(id) {
            self.workloads.insert(id.clone(), self.cluster.workload(id)?);
        }
        Ok(())
    }

    /// From a name such as `Deployment/web`.
    fn id_of(&self, workload: &str) -> Option<Id> {
        let (kind, name) = workload.split_once('/').filter(|(kind, _)| WORKLOADS.contains(kind))?;
        let namespace = Some(self.namespace.into());
        Some(Id { kind: kind.into(), group: "apps".into(), name: name.into(), namespace })
    }

    fn describe(&self, id: &Id, asked: &Selector, held: &Selector) -> Option<WorkloadFacts> {
        let workload = self.workloads.get(id)?.as_ref()?;
        // The other terms may be on labels that no template has, such as `role=primary`.
        let awaited = asked.retaining(|term| !held.implies(term));
        let asks_for_the_labels = awaited.matches(&asked_labels(workload)?);
        let is_left_out = |pod: &&Object| held.matches(&pod.labels()) && !asked.matches(&pod.labels());
        let mut left_out = self.pods.values().filter(is_left_out);
        Some(WorkloadFacts {
            name: format!("{}/{}", id.kind, id.name),
            is_pinned: PinMark::of(workload).is_some(),
            asks_for_the_labels,
            is_denied_the_labels: asks_for_the_labels && !awaited.matches(&workload.pod_labels()?),
            has_unselected_ready_pods: left_out.any(|pod| {
                backing_of(pod) == Backing::ReadyPod && workload_of(pod, self.kinds).as_ref() == Some(id)
            }),
        })
    }

    fn backing(&self, selector: &Selector) -> Backing {
        let selected =
            self.pods.values().filter(|pod| selector.requires_a_label() && selector.matches(&pod.labels()));
        selected.map(backing_of).max().unwrap_or_default()
    }

    /// The selector to store, and the workloads that it is for.
    fn translate(&mut self, request: &ConsumerRequest) -> Option<(Selector, Vec<Id>)> {
        let workloads = || self.workloads.values().flatten();
        let objects: Vec<_> = workloads().chain(self.pods.values()).cloned().collect();
        let snapshot = Snapshot::of_objects("the cluster", Rank::Cluster, &objects, self.kinds);
        let asked: IndexMap<_, _> = workloads()
            .filter_map(|workload| Some((&workload.id, (asked_labels(workload)?, PinMark::of(workload)))))
            .collect();
        // Each template counts as repaired, since its running pods may be a revision behind it.
        let sets = snapshot.entries.iter().map(|(id, entry)| {
            let mut set = PodSet::running(id, Some(entry));
            if let Some((labels, mark)) = asked.get(id) {
                set.rendered = Some(labels);
                set.repaired = entry.record.as_ref().and_then(|record| record.pod_labels.as_ref());
                set.owners.extend(mark.as_ref().map(|mark| &mark.selector));
                set.is_repaired = true;
            }
            set
        });
        let namespaces = Namespaces::new();
        let index = PodIndex::new(sets.filter(PodSet::is_running).collect(), &namespaces);
        let translation = translate(request, &index);
        let targets = translation.targets.sets.iter().map(|set| &index[*set]);
        match translation.change {
            Change::Translated(translated) if translated.selector != request.rendered => {
                Some((translated.selector, targets.map(|set| set.id.clone()).collect()))
            }
            Change::Impossible { .. } => {
                let pinned = targets.filter(|set| set.rendered != set.repaired);
                self.conflicts = pinned.map(|set| set.id.clone()).collect();
                None
            }
            _ => None,
        }
    }
}

/// A pod that is terminating gets no traffic.
fn backing_of(pod: &Object) -> Backing {
    let conditions = pod.field("status.conditions");
    let mut conditions = conditions.as_array().into_iter().flatten();
    if pod.has("metadata.deletionTimestamp") {
        Backing::Nothing
    } else if conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True") {
        Backing::ReadyPod
    } else {
        Backing::UnreadyPod
    }
}

fn asked_labels(workload: &Object) -> Option<Labels> {
    Pinned::of(workload).map(|pinned| pinned.asked).or_else(|| workload.pod_labels())
}
