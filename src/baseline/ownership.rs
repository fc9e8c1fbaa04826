//! Works out which workload each Pod of a dump or a cluster belongs to.

use indexmap::IndexMap;

use crate::model::{Id, Kinds, Labels, Object, Origin, Pod};

/// The running Pods, by the workload at the top of their chain of controllers, with where the first was read.
pub fn pods_by_workload<'o>(objects: &[&'o Object], kinds: &Kinds) -> IndexMap<Id, (Vec<Pod>, &'o Origin)> {
    let controllers: IndexMap<_, _> =
        objects.iter().filter_map(|object| Some((&object.id, object.controller(kinds)?))).collect();
    let present: IndexMap<_, _> = objects.iter().map(|object| (&object.id, *object)).collect();
    let mut pods = IndexMap::<Id, (Vec<Pod>, &Origin)>::new();
    for pod in objects.iter().filter(|object| object.kind.is("", "Pod") && !object.is_an_ended_pod()) {
        let Some(parent) = controllers.get(&pod.id) else { continue };
        let labels = pod.labels();
        let named = || owner_by_name(parent, &labels, kinds).find(|owner| present.contains_key(owner));
        let owner = controllers.get(parent).cloned().or_else(named).unwrap_or_else(|| parent.clone());
        // A Rollout with `workloadRef` runs another workload's template, so that is where its pods' labels change.
        let lender = present.get(&owner).and_then(|workload| workload.template_lender());
        let lender = lender.and_then(|(kind, name)| {
            Some(Id::of(kinds.find(Some("apps"), kind)?, name.to_owned(), owner.namespace.clone()))
        });
        let (siblings, _) = pods.entry(lender.unwrap_or(owner)).or_insert((Vec::new(), &pod.origin));
        siblings.push(Pod { labels, is_terminating: pod.has("metadata.deletionTimestamp") });
    }
    pods
}

/// The workload that a Pod belongs to, going by names alone.
pub fn workload_of(pod: &Object, kinds: &Kinds) -> Option<Id> {
    let parent = pod.controller(kinds)?;
    let by_name = owner_by_name(&parent, &pod.labels(), kinds).next();
    by_name.or(Some(parent))
}

/// A ReplicaSet is named after its owner and its pods' hash, so it need not be in the baseline itself.
fn owner_by_name(parent: &Id, pod_labels: &Labels, kinds: &Kinds) -> impl Iterator<Item = Id> {
    let hash_keys = [
        ("apps", "Deployment", "pod-template-hash"),
        ("argoproj.io", "Rollout", "rollouts-pod-template-hash"),
    ];
    hash_keys.into_iter().filter(|_| parent.kind == "ReplicaSet").filter_map(|(group, kind, hash_key)| {
        let name = parent.name.strip_suffix(pod_labels.get(hash_key)?.as_str())?.strip_suffix('-')?;
        Some(Id::of(kinds.find(Some(group), kind)?, name.to_owned(), parent.namespace.clone()))
    })
}
