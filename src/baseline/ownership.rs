//! Works out which workload each Pod of a dump or a cluster belongs to.

use indexmap::IndexMap;

use crate::model::{Id, Kinds, Labels, Object, Origin, Pod};

/// Groups the running Pods by their workload. A Pod of a ReplicaSet, for example, goes under the Deployment that owns
/// the ReplicaSet. Each group comes with the place where its first Pod was read.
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
        // An Argo Rollout with `workloadRef` runs another workload's pod template. Its Pods go under that other
        // workload, because a change to their labels is made there.
        let lender = present.get(&owner).and_then(|workload| workload.template_lender());
        let lender = lender.and_then(|(kind, name)| {
            Some(Id::of(kinds.find(Some("apps"), kind)?, name.to_owned(), owner.namespace.clone()))
        });
        let (siblings, _) = pods.entry(lender.unwrap_or(owner)).or_insert((Vec::new(), &pod.origin));
        siblings.push(Pod { labels, is_terminating: pod.has("metadata.deletionTimestamp") });
    }
    pods
}

/// Returns the workload that a Pod belongs to, judging only by the Pod's owner reference and labels. `None` for a Pod
/// that no workload controls.
pub fn workload_of(pod: &Object, kinds: &Kinds) -> Option<Id> {
    let parent = pod.controller(kinds)?;
    let by_name = owner_by_name(&parent, &pod.labels(), kinds).next();
    by_name.or(Some(parent))
}

/// Returns the Deployment or Argo Rollout that may own a ReplicaSet, going by the ReplicaSet's name. If its Pods have
/// `pod-template-hash=5d4f`, then `web-5d4f` belongs to `web`. So the baseline need not have the ReplicaSet.
fn owner_by_name(parent: &Id, pod_labels: &Labels, kinds: &Kinds) -> impl Iterator<Item = Id> {
    const HASH_KEYS: &[(&str, &str, &str)] = &[
        ("apps", "Deployment", "pod-template-hash"),
        ("argoproj.io", "Rollout", "rollouts-pod-template-hash"),
    ];
    let candidates = if parent.kind == "ReplicaSet" { HASH_KEYS } else { &[] };
    candidates.iter().filter_map(|&(group, kind, hash_key)| {
        let name = parent.name.strip_suffix(pod_labels.get(hash_key)?.as_str())?.strip_suffix('-')?;
        Some(Id::of(kinds.find(Some(group), kind)?, name.to_owned(), parent.namespace.clone()))
    })
}
