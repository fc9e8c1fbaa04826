//! The basic API requests of a migration: finding, listing, creating, patching and deleting objects.

use kube_core::params::{DeleteParams, ListParams, Preconditions};
use serde_json::{Value, json};

use crate::cluster::{ApiResult, Cluster, Resource, absent_as_none};
use crate::cluster::{Write, WriteOptions};
use crate::migrate::plan::{FIELD_MANAGER, Move};
use crate::model::difference::merge_patch;
use crate::model::{Id, Labels, Selector, labels};
use crate::problem::{Error, Result};
use crate::yaml::Path;

/// An object as it was read from the cluster, with the URL path of its collection so that it can be written back.
pub struct LiveObject {
    collection: String,
    pub body: Value,
}

pub fn resource_of(cluster: &Cluster, id: &Id) -> Result<Resource> {
    cluster.discover(&id.group, &id.kind)?.ok_or_else(|| {
        Error::new(format!("cannot read {id}, because the API server no longer serves that kind"))
    })
}

/// Reads an object from the cluster. Returns `None` if it does not exist.
pub fn find(cluster: &Cluster, id: &Id) -> Result<Option<LiveObject>> {
    let (resource, namespace) = (resource_of(cluster, id)?, id.namespace.as_deref());
    Ok(cluster
        .get(&resource.url_of(namespace, &id.name))?
        .map(|body| LiveObject { collection: resource.url(namespace), body }))
}

/// Returns the resource of a workload's revision history (ReplicaSets or ControllerRevisions), and that of its pods.
/// Callers edit them in this order, because a change to a pod makes the controller reconcile, and the history should
/// be ready by then.
pub fn children_of(planned: &Move) -> [Resource; 2] {
    let history = if planned.id.kind == "Deployment" { "ReplicaSet" } else { "ControllerRevision" };
    [Resource::built_in("apps", history), Resource::built_in("", "Pod")]
}

/// Lists the objects that match a label selector. For Pods, only the metadata is fetched.
pub fn select(
    cluster: &Cluster,
    resource: &Resource,
    namespace: Option<&str>,
    selector: &Selector,
) -> ApiResult<Vec<LiveObject>> {
    let collection = resource.url(namespace);
    let items = cluster.list(
        &collection,
        ListParams::default().labels_from(&selector.into()),
        resource.kind == "Pod",
    )?;
    Ok(items.into_iter().map(|body| LiveObject { collection: collection.clone(), body }).collect())
}

/// Lists complete objects. Use this instead of [`select`] when a Pod's spec or status is needed.
pub fn list(
    cluster: &Cluster,
    resource: &Resource,
    namespace: Option<&str>,
    parameters: ListParams,
) -> ApiResult<Vec<LiveObject>> {
    let collection = resource.url(namespace);
    let items = cluster.list(&collection, parameters, false)?;
    Ok(items.into_iter().map(|body| LiveObject { collection: collection.clone(), body }).collect())
}

pub fn create(cluster: &Cluster, workload: &Id, body: &Value, dry_run: bool) -> ApiResult {
    let collection = Resource::built_in("apps", &workload.kind).url(workload.namespace.as_deref());
    cluster.write(&collection, Write::Create(body), as_the_migration(dry_run))
}

/// Returns write options with the migration's field manager, by which the webhook recognizes the write and lets it
/// through.
pub fn as_the_migration(dry_run: bool) -> WriteOptions<'static> {
    WriteOptions { field_manager: Some(FIELD_MANAGER), dry_run }
}

impl LiveObject {
    pub fn name(&self) -> &str {
        self.body["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.body["metadata"]["uid"].as_str().unwrap_or_default()
    }

    pub fn labels(&self) -> Labels {
        labels::read(&self.body["metadata"]["labels"]).unwrap_or_default()
    }

    pub fn is_terminating(&self) -> bool {
        !self.body["metadata"]["deletionTimestamp"].is_null()
    }

    /// Returns the UID of the object's controlling owner, or `None` for an orphan.
    pub fn controller(&self) -> Option<&str> {
        self.body["metadata"]["ownerReferences"]
            .as_array()?
            .iter()
            .find(|owner| owner["controller"] == true)?["uid"]
            .as_str()
    }

    /// Sets the field at the JSON pointer to `wanted`, with a merge patch. Nothing is sent if the field is missing
    /// or already has that value. Fails with a 409 Conflict if the object has changed since it was read.
    pub fn set(&self, cluster: &Cluster, pointer: &str, wanted: &Value) -> ApiResult<()> {
        let mut after = self.body.clone();
        let Some(field) = after.pointer_mut(pointer).filter(|field| *field != wanted) else { return Ok(()) };
        *field = wanted.clone();
        let mut patch = merge_patch(&self.body, &after);
        patch["metadata"]["resourceVersion"] = self.body["metadata"]["resourceVersion"].clone();
        absent_as_none(cluster.write(
            &self.collection,
            Write::MergePatch(self.name(), &patch),
            as_the_migration(false),
        ))
        .map(drop)
    }

    pub fn set_labels(&self, cluster: &Cluster, labels: &Labels) -> ApiResult<()> {
        self.set(cluster, "/metadata/labels", &json!(labels))
    }

    /// Replaces the object's controlling owner and its labels in a single write, so that it is never an orphan.
    pub fn pass_to(&self, cluster: &Cluster, controller: &Value, labels: &Labels) -> ApiResult<()> {
        let mut metadata = self.body["metadata"].clone();
        let owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        let others = owners.filter(|owner| owner["controller"] != true);
        let owners = others.chain([controller]).cloned().collect();
        Path::dotted("ownerReferences").set(&mut metadata, owners);
        Path::dotted("labels").set(&mut metadata, json!(labels));
        self.set(cluster, "/metadata", &metadata)
    }

    /// Deletes the object and leaves its dependents, as `kubectl delete --cascade=orphan` does.
    pub fn delete(&self, cluster: &Cluster) -> ApiResult<()> {
        self.delete_as(cluster, DeleteParams::orphan())
    }

    pub fn delete_with_dependents(&self, cluster: &Cluster) -> ApiResult<()> {
        self.delete_as(cluster, DeleteParams::background())
    }

    /// Deletes exactly the version that was read: the request fails with a 409 Conflict if the object has been
    /// changed or replaced since.
    fn delete_as(&self, cluster: &Cluster, parameters: DeleteParams) -> ApiResult<()> {
        if self.is_terminating() {
            return Ok(());
        }
        let resource_version = self.body["metadata"]["resourceVersion"].as_str().map(String::from);
        let parameters =
            parameters.preconditions(Preconditions { uid: Some(self.uid().into()), resource_version });
        absent_as_none(cluster.write(
            &self.collection,
            Write::Delete(self.name(), parameters),
            as_the_migration(false),
        ))
        .map(drop)
    }
}
