//! The objects of a baseline that hold data, and whether they belong with the render.
//!
//! A PersistentVolumeClaim that the render lacks is deleted only if the same release or application applied it.
//! An earlier render shows that by having it. In a cluster, where everybody's PVCs lie side by side, the
//! annotations of Helm, Argo CD or Flux show it.

use indexmap::{IndexMap, IndexSet};

use super::{Rank, Snapshot};
use crate::model::{Id, Object};

/// A PersistentVolumeClaim, a Namespace, or a StatefulSet with volume claim templates.
#[derive(Clone)]
pub struct DataHolder {
    /// For one from a lock, this has only its id and its place in the file.
    pub object: Object,
    pub membership: Membership,
}

/// What shows that an object was applied together with the render's workloads.
#[derive(Clone, PartialEq, Eq)]
pub enum Membership {
    /// Helm's own record of the running release has it.
    RunningRelease,
    EarlierRender,
    /// A lock has it. If the lock also has workloads that the render lacks, it may serve several applications.
    Lock {
        may_be_shared: bool,
    },
    /// It is in the cluster, with this [owner](Object::owner) if it has one.
    Live(Option<String>),
}

impl DataHolder {
    /// `None` for an object that holds no data, or is on its way out already.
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

/// The snapshots come from the lowest rank to the highest, with the namespaces of their entries filled in.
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
            // A file may be out of date. The cluster shows whether a PVC is still there, and whether it is marked to stay.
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
