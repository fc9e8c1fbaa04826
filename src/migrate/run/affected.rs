//! Reads from the cluster everything that a migration could disturb.

use std::collections::BTreeSet;

use crate::cluster::{Cluster, Want, wanted_namespaces};
use crate::migrate::plan::WantedSelector;
use crate::model::{Kinds, Object};
use crate::problem::Result;

/// Reads the workloads and Pods in the namespaces of the migration, every object that could select those pods (in
/// the render or not), and the Namespaces whose labels matter. Also returns a description of whatever this account
/// may not read.
pub fn read(
    cluster: &Cluster,
    wanted: &[WantedSelector],
    render: &[Object],
    kinds: &Kinds,
) -> Result<(Vec<Object>, Vec<String>)> {
    let tracked = render.iter().filter(|object| object.kind.is_tracked()).map(|object| &object.id);
    let namespaces: BTreeSet<_> =
        wanted.iter().map(|asked| &asked.id).chain(tracked).filter_map(|id| id.namespace.clone()).collect();
    // Workloads outside the `apps` group, such as Jobs, are not read. Only their pods matter here, and those are
    // read as Pods.
    let workloads =
        kinds.rows().filter(|kind| kind.is("", "Pod") || (kind.group == "apps" && kind.kind != "ReplicaSet"));
    let mut live = cluster
        .read(&workloads.flat_map(|kind| Want::in_each(kind, &namespaces)).collect::<Vec<_>>())
        .whole()?;

    let consumers = kinds.rows().filter(|kind| !kind.consumers.is_empty());
    let consumers = cluster
        .read(&consumers.flat_map(|kind| Want::selecting_in(kind, &namespaces)).collect::<Vec<_>>())
        .unless_failed()?;
    live.extend(consumers.objects);
    let labelled = cluster.read(&wanted_namespaces(&namespaces, &live)).unless_failed()?;
    live.extend(labelled.objects);
    Ok((live, consumers.unread.into_iter().chain(labelled.unread).map(|unread| unread.what).collect()))
}
