//! Finds the objects of a baseline that hold data, and decides which of them were applied with this render.
//!
//! A PersistentVolumeClaim (PVC) that the render lacks is deleted only if the same release or application applied it.
//! If the baseline is an earlier render, having the PVC is proof of that. A cluster has everybody's PVCs side by
//! side, so there the labels and annotations of Helm, Argo CD or Flux tell whose each PVC is.

use indexmap::{IndexMap, IndexSet};

use super::{Rank, Snapshot};
use crate::model::{Id, Object};

/// A PersistentVolumeClaim, a Namespace, or a StatefulSet with volume claim templates.
#[derive(Clone)]
pub struct DataHolder {
    /// If the holder was read from a lock, this object has only its id and its place in the lock file.
    pub object: Object,
    pub membership: Membership,
}

/// The evidence that an object was applied together with the render's workloads.
#[derive(Clone, PartialEq, Eq)]
pub enum Membership {
    /// The object is in Helm's own record of the running release.
    RunningRelease,
    /// The object is in an earlier render that was given as a baseline.
    EarlierRender,
    /// The object is in a lock. `may_be_shared` is set if the lock also has workloads that the render lacks, because
    /// the lock may then cover several applications.
    Lock { may_be_shared: bool },
    /// The object is in the cluster. The string is its [owner](Object::owner), such as a Helm release.
    Live(Option<String>),
}

impl DataHolder {
    /// Returns the object as a data holder. `None` if it holds no data, is a hook, is annotated to be ignored, or is
    /// already being deleted.
    pub fn of(object: &Object) -> Option<Self> {
        let is_lasting =
            !object.is_hook() && !object.is_ignored() && !object.has("metadata.deletionTimestamp");
        if !Self::holds_data(object) || !is_lasting {
            return None;
        }
        let membership = if object.is_from_a_cluster() {
            Membership::Live(object.owner())
        } else {
            Membership::EarlierRender
        };
        Some(Self { object: object.clone(), membership })
    }

    pub fn holds_data(object: &Object) -> bool {
        object.kind.is("", "PersistentVolumeClaim")
            || object.kind.is("", "Namespace")
            || (object.kind.is("apps", "StatefulSet")
                && !object.field("spec.volumeClaimTemplates")[0].is_null())
    }
}

/// Returns the data holders that were applied together with the render's workloads, so that the upgrade may delete
/// them if the render drops them.
///
/// `snapshots` must be sorted from the lowest rank to the highest, with the namespaces of their entries filled in.
pub(super) fn belonging_to(
    rendered: &IndexMap<&Id, &Object>,
    snapshots: &[Snapshot],
    default_namespace: Option<&str>,
) -> Vec<DataHolder> {
    let mut holders = IndexMap::<Id, DataHolder>::new();
    for snapshot in snapshots {
        let placed = |holder: &DataHolder| {
            let Object { id, kind, .. } = &holder.object;
            if kind.is("", "Namespace") {
                return id.in_namespace(None);
            }
            id.in_namespace(id.namespace.as_deref().or(default_namespace))
        };
        if snapshot.rank == Rank::Cluster && snapshot.has_every_claim {
            // A baseline file may be out of date. The cluster shows whether a PVC still exists, and whether it has an
            // annotation such as `helm.sh/resource-policy: keep`.
            let live: IndexMap<_, _> =
                snapshot.data_holders.iter().map(|holder| (placed(holder), holder)).collect();
            holders.retain(|id, holder| match live.get(id) {
                Some(live) => {
                    holder.object = live.object.clone();
                    true
                }
                None => id.kind == "Namespace",
            });
        }

        let workloads = snapshot.entries.iter().filter(|(_, entry)| entry.record.is_some());
        let (matched, others): (Vec<_>, Vec<_>) = workloads.partition(|(id, _)| rendered.contains_key(id));
        let owners: IndexSet<_> = matched.iter().filter_map(|(_, entry)| entry.owner.as_ref()).collect();
        for holder in &snapshot.data_holders {
            let membership = match &holder.membership {
                Membership::RunningRelease => Membership::RunningRelease,
                Membership::Live(Some(owner)) if owners.contains(owner) => holder.membership.clone(),
                Membership::EarlierRender if !matched.is_empty() => Membership::EarlierRender,
                Membership::Lock { .. } if !matched.is_empty() => {
                    Membership::Lock { may_be_shared: !others.is_empty() }
                }
                _ => continue,
            };
            let id = placed(holder);
            holders.insert(
                id.clone(),
                DataHolder { object: Object { id, ..holder.object.clone() }, membership },
            );
        }
    }
    holders.into_values().collect()
}
