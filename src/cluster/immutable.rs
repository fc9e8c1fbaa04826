//! Reads the immutable fields of the render's objects from the cluster.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use kube_core::params::ListParams;
use serde_json::Value;

use super::{ApiResult, Cluster, Resource, absent_as_none, unless_forbidden};
use crate::immutable::{self, RunningObject, Unparsed};
use crate::input::Render;
use crate::model::{Id, Kind, Object};

/// For more objects than this of one kind in one namespace, one list is quicker than a request for each.
const FEW: usize = 8;

impl Cluster {
    /// `listed` has the workloads and consumers, which have been read already. The other kinds go beyond
    /// the role that `--live` needs, so one that is forbidden is only added to `not_compared`.
    pub(super) fn immutable_fields(
        &self,
        render: &Render,
        listed: &[Object],
        not_compared: &mut IndexSet<String>,
    ) -> ApiResult<Vec<Arc<RunningObject>>> {
        let unparsed = Unparsed::read(render.streams, render.kinds, &|_| true);
        let mut wanted = IndexMap::<_, (Arc<Kind>, IndexMap<&str, &Object>)>::new();
        let is_compared =
            |object: &&Object| !object.is_hook() && !object.is_ignored() && !object.id.name.is_empty();
        for object in render.objects.iter().chain(&unparsed.objects).filter(is_compared) {
            let Id { group, kind, .. } = &object.id;
            let Some(row) = immutable::row_of(render.kinds, Some(group), kind) else { continue };
            let row = render.kinds.find(Some(group), kind).unwrap_or(&row.kind);
            let namespace = Some(self.namespace_of(object)).filter(|_| !row.is_cluster_wide);
            let (_, by_name) =
                wanted.entry((group, kind, namespace)).or_insert((row.clone(), IndexMap::new()));
            by_name.insert(&object.id.name, object);
        }
        let listed: IndexMap<_, _> = listed.iter().map(|object| (&object.id, object)).collect();
        let mut found = Vec::new();
        for ((.., namespace), (row, rendered)) in wanted {
            // Of Pods, only the metadata has been read.
            let read = if row.is_tracked() && !row.is("", "Pod") {
                Some(IndexMap::new())
            } else {
                self.named(&row, namespace, &rendered.keys().copied().collect())?
            };
            let Some(read) = read else {
                not_compared.insert(row.kind.clone());
                continue;
            };
            for (name, object) in rendered {
                let id = Id::of(&row, name.to_owned(), namespace.map(String::from));
                let running = read.get(name).or(listed.get(&id).copied().filter(|_| !row.is("", "Pod")));
                let absent = || RunningObject {
                    id,
                    is_cluster_wide: row.is_cluster_wide,
                    values: None,
                    citation: object.origin.citation(),
                };
                found.push(Arc::new(
                    running
                        .and_then(|running| RunningObject::of(running, render.kinds))
                        .unwrap_or_else(absent),
                ));
            }
        }
        Ok(found)
    }

    /// Those of these names that exist. `None` if the account may neither list nor get them.
    fn named(
        &self,
        kind: &Arc<Kind>,
        namespace: Option<&str>,
        names: &IndexSet<&str>,
    ) -> ApiResult<Option<IndexMap<String, Object>>> {
        let Some(resource) = self.discover(&kind.group, &kind.kind)? else {
            return Ok(Some(IndexMap::new()));
        };
        let resource = Resource { namespaced: resource.namespaced && !kind.is_cluster_wide, ..resource };
        let list = |parameters| {
            absent_as_none(self.list(&resource.url(namespace), parameters, false))
                .map(Option::unwrap_or_default)
        };
        // Other people's Secrets are never fetched.
        let is_by_name = names.len() <= FEW || kind.is("", "Secret");
        let mut bodies = if is_by_name { None } else { unless_forbidden(list(ListParams::default()))? };
        if bodies.is_none() {
            bodies = for_each_name(names, |name| {
                Ok(Vec::from_iter(self.get(&resource.url_of(namespace, name))?))
            })?;
        }
        if bodies.is_none() && is_by_name {
            bodies = for_each_name(names, |name| {
                list(ListParams::default().fields(&format!("metadata.name={name}")))
            })?;
        }
        let is_wanted =
            |body: &Value| body["metadata"]["name"].as_str().is_some_and(|name| names.contains(name));
        let keyed = |body| {
            let object = self.object(kind, &resource, body);
            (object.id.name.clone(), object)
        };
        Ok(bodies.map(|bodies| bodies.into_iter().filter(is_wanted).map(keyed).collect()))
    }
}

/// `None` as soon as one request is forbidden.
fn for_each_name(
    names: &IndexSet<&str>,
    read: impl Fn(&str) -> ApiResult<Vec<Value>>,
) -> ApiResult<Option<Vec<Value>>> {
    let pages: ApiResult<Vec<_>> = names.iter().map(|name| read(name)).collect();
    Ok(unless_forbidden(pages)?.map(|pages| pages.concat()))
}
