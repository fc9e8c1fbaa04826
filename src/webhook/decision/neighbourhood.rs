//! The pods and workloads that bear on one Service or budget. They are read afresh for each decision.

use indexmap::{IndexMap, IndexSet};

use super::{ClusterReader, Pinned, WORKLOADS};
use crate::baseline::{Namespaces, Rank, Snapshot, workload_of};
use crate::finding::Result;
use crate::model::{Id, Kinds, Labels, Object, Selector};
use crate::selection::{Change, PodIndex, PodSet, Request, translate};

pub struct Neighbourhood<'n> {
    cluster: &'n dyn ClusterReader,
    kinds: &'n Kinds,
    namespace: &'n str,
    /// `None` for a workload that was looked for and is not there.
    objects: IndexMap<Id, Option<Object>>,
    searched: IndexSet<Selector>,
}

/// The best that a selector has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backing {
    Nothing,
    UnreadyPod,
    ReadyPod,
}

pub enum Outlook {
    /// The selector, and the workloads that it is for.
    Translated(Selector, Vec<Id>),
    AsAsked,
    /// No selector picks out the pods of these pinned workloads.
    Impossible(Vec<Id>),
}

impl<'n> Neighbourhood<'n> {
    /// It begins with the pinned workloads, since no search by the labels that they asked for finds their pods.
    pub fn new(cluster: &'n dyn ClusterReader, kinds: &'n Kinds, namespace: &'n str) -> Result<Self> {
        let pinned = cluster.pinned_workloads(Some(namespace))?;
        let objects = pinned.into_iter().map(|workload| (workload.id.clone(), Some(workload))).collect();
        Ok(Self { cluster, kinds, namespace, objects, searched: IndexSet::new() })
    }

    pub fn pins(&self) -> impl Iterator<Item = Pinned> {
        self.objects.values().flatten().filter_map(Pinned::of)
    }

    /// Reads the pods that the selector has, and their workloads. False if that was done before.
    pub fn search(&mut self, selector: &Selector) -> Result<bool> {
        if !self.searched.insert(selector.clone()) {
            return Ok(false);
        }
        for pod in self.cluster.pods(self.namespace, selector)? {
            let is_followed = |owner: &Id| owner.group == "apps" && WORKLOADS.contains(&owner.kind.as_str());
            if let Some(owner) = workload_of(&pod, self.kinds).filter(is_followed) {
                self.read_workload(owner)?;
            }
            self.objects.insert(pod.id.clone(), Some(pod));
        }
        Ok(true)
    }

    fn read_workload(&mut self, id: Id) -> Result<Option<&Object>> {
        if !self.objects.contains_key(&id) {
            self.objects.insert(id.clone(), self.cluster.workload(&id)?);
        }
        Ok(self.objects[&id].as_ref())
    }

    /// The pod labels that were asked for a workload such as `Deployment/web`, if it exists.
    pub fn asked_labels_of(&mut self, workload: &str) -> Result<Option<Labels>> {
        let Some((kind, name)) = workload.split_once('/').filter(|(kind, _)| WORKLOADS.contains(kind)) else {
            return Ok(None);
        };
        let id = Id {
            kind: kind.into(),
            group: "apps".into(),
            name: name.into(),
            namespace: Some(self.namespace.into()),
        };
        Ok(self.read_workload(id)?.and_then(asked_labels))
    }

    /// Among the pods that have been read. One that is terminating gets no traffic.
    pub fn backing(&self, selects: impl Fn(&Labels) -> bool) -> Backing {
        let pods = self.objects.values().flatten().filter(|object| object.kind.is("", "Pod"));
        let selected = pods.filter(|pod| !pod.has("metadata.deletionTimestamp") && selects(&pod.labels()));
        let backing = |pod: &Object| {
            let conditions = pod.field("status.conditions");
            let mut conditions = conditions.as_array().into_iter().flatten();
            let is_ready =
                conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
            if is_ready { Backing::ReadyPod } else { Backing::UnreadyPod }
        };
        selected.map(backing).max().unwrap_or(Backing::Nothing)
    }

    /// The result may select pods that have not been read, so those are read and it is made again.
    pub fn translate(&mut self, request: &Request) -> Result<Outlook> {
        loop {
            let outlook = self.translate_once(request)?;
            match &outlook {
                Outlook::Translated(selector, _) if self.search(selector)? => {}
                _ => return Ok(outlook),
            }
        }
    }

    fn translate_once(&self, request: &Request) -> Result<Outlook> {
        let objects: Vec<_> = self.objects.values().flatten().cloned().collect();
        let snapshot = Snapshot::of_objects("the cluster", Rank::Cluster, &objects, self.kinds);
        let asked: IndexMap<_, _> = objects
            .iter()
            .filter(|object| object.kind.selector.is_some())
            .filter_map(|workload| Some((&workload.id, asked_labels(workload)?)))
            .collect();
        // Each template counts as repaired, since its running pods may be a revision behind it.
        let sets = || {
            let sets = snapshot.entries.iter().map(|(id, entry)| {
                let (rendered, running) = (asked.get(id), PodSet::running(id, Some(entry)));
                let repaired =
                    rendered.and(entry.record.as_ref()).and_then(|record| record.pod_labels.as_ref());
                PodSet { rendered, repaired, is_repaired: rendered.is_some(), ..running }
            });
            sets.filter(PodSet::is_running).collect::<Vec<_>>()
        };
        let namespaces = Namespaces::new();
        let index = PodIndex::new(sets(), &namespaces);
        let translation = translate(request, &index);
        let targets = translation.targets.sets.iter().map(|set| &index[*set]);
        Ok(match &translation.change {
            Change::Translated(translated) if translated.selector != request.rendered => {
                Outlook::Translated(translated.selector.clone(), targets.map(|set| set.id.clone()).collect())
            }
            Change::Impossible { .. } => Outlook::Impossible(
                targets.filter(|set| set.rendered != set.repaired).map(|set| set.id.clone()).collect(),
            ),
            _ => Outlook::AsAsked,
        })
    }
}

fn asked_labels(workload: &Object) -> Option<Labels> {
    Pinned::of(workload).map(|pinned| pinned.asked).or_else(|| workload.pod_labels())
}
