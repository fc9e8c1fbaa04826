//! Indexes the running values of immutable fields, from all baselines, by object. A workload's selector and a
//! StatefulSet's immutable fields are not here: they are in the workload's `Record`.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::{FieldValues, row_of};
use crate::model::{Citation, Id, Kinds, Object};

/// What one baseline knows of one object's immutable fields.
pub struct RunningObject {
    pub id: Id,
    pub is_cluster_wide: bool,
    /// `None` if the cluster was asked for the object and does not have it. The render then creates the object, and
    /// may give its fields any values.
    pub values: Option<FieldValues>,
    pub citation: Citation,
}

impl RunningObject {
    /// Reads the immutable fields of a baseline's object. `None` if there is nothing to compare: the kind is not in
    /// the table or needs a cluster, or the object has no name, is a rendered hook, or was created by a workload.
    pub fn of(object: &Object, kinds: &Kinds) -> Option<Self> {
        let row = row_of(kinds, Some(&object.id.group), &object.id.kind)?;
        let is_observed = object.is_from_a_cluster();
        let has_fields = is_observed || row.works_without_cluster();
        let is_lasting = !object.id.name.is_empty() && (is_observed || !object.is_hook());
        (has_fields && is_lasting && object.controller(kinds).is_none()).then(|| Self {
            id: object.id.clone(),
            is_cluster_wide: row.kind.is_cluster_wide,
            values: Some(FieldValues::as_running(object, &row)),
            citation: object.origin.citation(),
        })
    }
}

#[derive(Default)]
pub struct RunningObjects {
    /// For each object, the highest rank of any baseline that has it, and what each baseline of that rank says.
    by_id: IndexMap<Id, (usize, Vec<Arc<RunningObject>>)>,
    /// For each kind and name, the namespaces that have such an object. Empty if there is a default namespace.
    namespaces: IndexMap<Id, IndexSet<Option<String>>>,
    default_namespace: Option<String>,
    kinds: IndexSet<String>,
}

/// The rendered object names no namespace, and the baseline has an object of its kind and name in several.
pub struct Ambiguous;

impl RunningObjects {
    /// Builds the index. Each source is a baseline's rank and its objects, and the lowest rank must come first.
    pub fn new<'s>(
        sources: impl Iterator<Item = (usize, &'s [Arc<RunningObject>])>,
        default_namespace: Option<&str>,
    ) -> Self {
        let mut index = Self { default_namespace: default_namespace.map(String::from), ..Self::default() };
        for (source_rank, objects) in sources {
            for object in objects {
                let id = index.placed(&object.id, object.is_cluster_wide);
                if default_namespace.is_none() && id.namespace.is_some() {
                    index.namespaces.entry(id.in_namespace(None)).or_default().insert(id.namespace.clone());
                }
                index.kinds.insert(id.kind.clone());
                let (rank, known) = index.by_id.entry(id).or_insert((source_rank, Vec::with_capacity(1)));
                if std::mem::replace(rank, source_rank) < source_rank {
                    known.clear();
                }
                known.push(object.clone());
            }
        }
        index
    }

    /// Returns the id with the default namespace filled in, or with no namespace if the kind is cluster-scoped.
    fn placed(&self, id: &Id, is_cluster_wide: bool) -> Id {
        if is_cluster_wide {
            return id.in_namespace(None);
        }
        id.in_namespace(id.namespace.as_deref().or(self.default_namespace.as_deref()))
    }

    pub fn has_kind(&self, kind: &str) -> bool {
        self.kinds.contains(kind)
    }

    /// Returns the id under which the baselines have a rendered object, or would have it. If the object names no
    /// namespace and there is no default, it takes the namespace of the baseline's object of that kind and name.
    pub fn id_of(&self, rendered: &Id, is_cluster_wide: bool) -> Result<Id, Ambiguous> {
        let id = self.placed(rendered, is_cluster_wide);
        if self.by_id.contains_key(&id) {
            return Ok(id);
        }
        // The keys of `namespaces` have no namespace, so an id that has one matches no key and stays as it is.
        match self.namespaces.get(&id) {
            None => Ok(id),
            Some(only) if only.len() == 1 => Ok(id.in_namespace(only[0].as_deref())),
            Some(_) => Err(Ambiguous),
        }
    }

    pub fn get(&self, id: &Id) -> &[Arc<RunningObject>] {
        self.by_id.get(id).map_or(&[], |(_, known)| known)
    }
}
