//! Reads the pods and workloads that matter to one Service or PodDisruptionBudget. It also translates the new
//! selector, such as `app=web,team=a`, into one that still matches the running pods, such as `app=web`.

use indexmap::{IndexMap, IndexSet};

use super::state::{BestPod, Hold, HoldTranslation, PodFacts, WorkloadFacts};
use crate::baseline::{Namespaces, Rank, Snapshot, workload_of};
use crate::model::{Id, Kinds, Labels, Object, PinMark, Selector};
use crate::problem::Result;
use crate::selection::{Change, ConsumerRequest, PodIndex, PodSet, translate};
use crate::webhook::decision::{ClusterReader, PinnedLabels, WORKLOADS};

/// Collects what one request has read from the cluster, so that nothing is read twice.
pub struct Observer<'o> {
    cluster: &'o dyn ClusterReader,
    kinds: &'o Kinds,
    namespace: &'o str,
    /// The workloads read so far. `None` for a workload that was looked up and does not exist.
    workloads: IndexMap<Id, Option<Object>>,
    pods: IndexMap<Id, Object>,
    /// The selectors whose pods have been listed already.
    searched: IndexSet<Selector>,
    /// The pinned workloads whose pods no selector can match without also matching other pods.
    pub conflicts: Vec<Id>,
}

impl<'o> Observer<'o> {
    /// Starts by reading the namespace's pinned workloads. Their pods may lack the labels that their manifests ask
    /// for, so listing pods by the new selector would not find them.
    pub fn new(cluster: &'o dyn ClusterReader, kinds: &'o Kinds, namespace: &'o str) -> Result<Self> {
        let pinned = cluster.pinned_workloads(Some(namespace))?;
        let workloads = pinned.into_iter().map(|workload| (workload.id.clone(), Some(workload))).collect();
        let (pods, searched, conflicts) = Default::default();
        Ok(Self { cluster, kinds, namespace, workloads, pods, searched, conflicts })
    }

    /// Returns the pod labels of each pinned workload that has been read.
    pub fn pins(&self) -> impl Iterator<Item = PinnedLabels> {
        self.workloads.values().flatten().filter_map(PinnedLabels::of)
    }

    /// Reads the pods of the new and the stored selector, and returns the facts that `transition` needs. The new
    /// selector is `request.rendered`.
    pub fn observe(&mut self, hold: &Hold, request: &ConsumerRequest) -> Result<PodFacts> {
        let (asked, stored) = (&request.rendered, hold.stored());
        self.read_pods(asked)?;
        self.read_pods(stored)?;
        let followed: Vec<_> = hold.workloads().iter().map(|name| self.id_of(name)).collect();
        for id in followed.iter().flatten() {
            self.read_workload(id)?;
        }
        // A translation may match pods that have not been read yet, and those pods may change the translation. So
        // repeat until there is nothing new to read.
        let mut translated = self.translate(request);
        while let Some((selector, _)) = &translated
            && self.read_pods(selector)?
        {
            translated = self.translate(request);
        }
        let translation = translated.map(|(selector, targets)| HoldTranslation {
            best_pod: self.best_pod(&selector),
            workloads: targets.iter().filter_map(|id| self.describe(id, asked, &selector)).collect(),
            selector,
        });
        let is_rolling_out =
            self.workloads.keys().filter_map(|id| self.describe(id, asked, stored)).any(|workload| {
                workload.asks_for_the_labels
                    && !workload.is_denied_the_labels
                    && workload.has_unselected_ready_pods
            });
        Ok(PodFacts {
            is_rolling_out,
            of_asked: self.best_pod(asked),
            of_stored: self.best_pod(stored),
            translation: translation.filter(|to| !to.workloads.is_empty()),
            followed: followed.iter().map(|id| self.describe(id.as_ref()?, asked, stored)).collect(),
        })
    }

    /// Reads the pods that the selector matches, and their workloads, but skips the pods of Jobs and hooks. Returns
    /// false without reading if the selector requires no label, or if an earlier search has covered it.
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

    /// Turns a name such as `Deployment/web`, as a hold mark has it, into an id in this namespace.
    fn id_of(&self, workload: &str) -> Option<Id> {
        let (kind, name) = workload.split_once('/').filter(|(kind, _)| WORKLOADS.contains(kind))?;
        let namespace = Some(self.namespace.into());
        Some(Id { kind: kind.into(), group: "apps".into(), name: name.into(), namespace })
    }

    /// Says how a workload and its pods relate to the `asked` selector while the object has the `held` selector.
    /// `None` if the workload does not exist.
    fn describe(&self, id: &Id, asked: &Selector, held: &Selector) -> Option<WorkloadFacts> {
        let workload = self.workloads.get(id)?.as_ref()?;
        // Test the template only against the terms that the new selector adds. The terms that both selectors share
        // may use labels that are set at run time, such as `role=primary`, which no template has.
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
                readiness_of(pod) == BestPod::ReadyPod && workload_of(pod, self.kinds).as_ref() == Some(id)
            }),
        })
    }

    /// Returns the best of the pods read so far that the selector matches.
    fn best_pod(&self, selector: &Selector) -> BestPod {
        let selected =
            self.pods.values().filter(|pod| selector.requires_a_label() && selector.matches(&pod.labels()));
        selected.map(readiness_of).max().unwrap_or_default()
    }

    /// Returns a selector to store in place of the one that was asked for, and the workloads whose pods it keeps.
    /// `None` if no translation is needed or none is possible. In the latter case it fills in `conflicts`.
    fn translate(&mut self, request: &ConsumerRequest) -> Option<(Selector, Vec<Id>)> {
        let workloads = || self.workloads.values().flatten();
        let objects: Vec<_> = workloads().chain(self.pods.values()).cloned().collect();
        let snapshot = Snapshot::of_objects("the cluster", Rank::Cluster, &objects, self.kinds);
        let asked: IndexMap<_, _> = workloads()
            .filter_map(|workload| Some((&workload.id, (asked_labels(workload)?, PinMark::of(workload)))))
            .collect();
        // Treat every workload as repaired, even without a pin. In a rollout its running pods may lack the labels of
        // its template, and the translation has to keep those pods too.
        let sets = snapshot.entries.iter().map(|(id, entry)| {
            let mut set = PodSet::running(id, Some(entry));
            if let Some((labels, mark)) = asked.get(id) {
                set.rendered = Some(labels);
                set.repaired = entry.record.as_ref().and_then(|record| record.pod_labels.as_ref());
                if let Some(mark) = mark {
                    set.owners.push(&mark.selector);
                }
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

/// Says whether a pod is ready. A terminating pod counts as no pod, since it gets no new traffic.
fn readiness_of(pod: &Object) -> BestPod {
    let conditions = pod.field("status.conditions");
    let mut conditions = conditions.as_array().into_iter().flatten();
    if pod.has("metadata.deletionTimestamp") {
        BestPod::Nothing
    } else if conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True") {
        BestPod::ReadyPod
    } else {
        BestPod::UnreadyPod
    }
}

/// Returns the pod labels that the workload's manifest asks for: from its pin mark, or else from its template.
fn asked_labels(workload: &Object) -> Option<Labels> {
    PinnedLabels::of(workload).map(|pinned| pinned.asked).or_else(|| workload.pod_labels())
}
