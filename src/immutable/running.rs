//! The immutable fields that the baselines know of, apart from workloads' records.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::{FieldValues, row_of};
use crate::model::{Citation, Id, Kinds, Object};

/// What one baseline knows of one object's immutable fields.
pub struct RunningObject {
    pub id: Id,
    pub is_cluster_wide: bool,
    /// `None` for an object that the cluster was asked for and does not have. Any render of it is a first install.
    pub values: Option<FieldValues>,
    pub citation: Citation,
}

impl RunningObject {
    /// `None` where there is nothing to compare.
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
    /// For each object, what the baselines of the highest rank that has it say.
    by_id: IndexMap<Id, (usize, Vec<Arc<RunningObject>>)>,
    /// The namespaces that have an object of a kind and name. Only needed where no default namespace is given.
    namespaces: IndexMap<Id, IndexSet<Option<String>>>,
    default_namespace: Option<String>,
    kinds: IndexSet<String>,
}

/// Several namespaces of the baseline have an object that the render names none for.
pub struct Ambiguous;

impl RunningObjects {
    /// Each source comes with its rank, from the lowest to the highest.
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

    fn placed(&self, id: &Id, is_cluster_wide: bool) -> Id {
        id.in_namespace(
            id.namespace.as_deref().or(self.default_namespace.as_deref()).filter(|_| !is_cluster_wide),
        )
    }

    pub fn has_kind(&self, kind: &str) -> bool {
        self.kinds.contains(kind)
    }

    /// The id under which the baselines have a rendered object, or would have it.
    pub fn id_of(&self, rendered: &Id, is_cluster_wide: bool) -> Result<Id, Ambiguous> {
        let id = self.placed(rendered, is_cluster_wide);
        // The keys have no namespace, so an id that has one finds nothing and stays as it is.
        match self.namespaces.get(&id).filter(|_| !self.by_id.contains_key(&id)) {
            None => Ok(id),
            Some(only) if only.len() == 1 => Ok(id.in_namespace(only[0].as_deref())),
            Some(_) => Err(Ambiguous),
        }
    }

    pub fn get(&self, id: &Id) -> &[Arc<RunningObject>] {
        self.by_id.get(id).map_or(&[], |(_, known)| known)
    }
}
