//! Reads from the cluster everything that a migration could disturb.

use std::collections::BTreeSet;

use crate::cluster::{ApiError, Cluster, unless_forbidden};
use crate::migrate::plan::WantedSelector;
use crate::model::{Kinds, Object};
use crate::problem::Result;

/// Workloads and Pods in the namespaces concerned, and consumers wherever they are, in the render or not.
/// Also names what this account may not read.
pub fn read(
    cluster: &Cluster,
    wanted: &[WantedSelector],
    render: &[Object],
    kinds: &Kinds,
) -> Result<(Vec<Object>, Vec<String>)> {
    let tracked = render.iter().filter(|object| object.kind.is_tracked()).map(|object| &object.id);
    let namespaces: BTreeSet<_> = wanted
        .iter()
        .map(|asked| &asked.id)
        .chain(tracked)
        .filter_map(|id| id.namespace.as_deref())
        .collect();
    let mut live = Vec::new();
    let mut not_compared = Vec::new();
    for kind in kinds.rows() {
        // The pods of other controllers are seen as Pods, which is all that matters of them here.
        let is_workload = kind.is("", "Pod") || (kind.group == "apps" && kind.kind != "ReplicaSet");
        if !is_workload && kind.consumers.is_empty() {
            continue;
        }
        let everywhere = if kind.reaches_other_namespaces() {
            let found = unless_forbidden(cluster.objects_everywhere(kind))?;
            not_compared.extend(found.is_none().then(|| format!("{} in other namespaces", kind.kind)));
            found
        } else {
            None
        };
        match everywhere.map_or_else(|| cluster.objects_in(kind, &namespaces), Ok) {
            Ok(objects) => live.extend(objects),
            Err(ApiError { status: Some(403), .. }) if !is_workload => not_compared.push(kind.kind.clone()),
            Err(failure) => return Err(failure.into()),
        }
    }
    live.extend(cluster.namespace_objects(&namespaces, &live, &mut not_compared)?);
    Ok((live, not_compared))
}
