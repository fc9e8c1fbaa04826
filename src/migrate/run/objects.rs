//! The few kinds of write that a migration makes.

use kube_core::params::{DeleteParams, ListParams, Preconditions};
use serde_json::{Value, json};

use crate::cluster::{ApiResult, Cluster, Resource, absent_as_none};
use crate::cluster::{Write, WriteOptions};
use crate::migrate::plan::{FIELD_MANAGER, Move};
use crate::model::difference::merge_patch;
use crate::model::{Id, Labels, Selector, labels};
use crate::problem::{Error, Result};
use crate::yaml::Path;

/// An object that exists, by where it is.
pub struct Located {
    collection: String,
    pub body: Value,
}

pub fn resource_of(cluster: &Cluster, id: &Id) -> Result<Resource> {
    cluster
        .discover(&id.group, &id.kind)?
        .ok_or_else(|| Error::new(format!("the cluster no longer has the kind of {id}")))
}

pub fn find(cluster: &Cluster, id: &Id) -> Result<Option<Located>> {
    let (resource, namespace) = (resource_of(cluster, id)?, id.namespace.as_deref());
    Ok(cluster
        .get(&resource.url_of(namespace, &id.name))?
        .map(|body| Located { collection: resource.url(namespace), body }))
}

/// What holds a workload's history, and its pods. In this order, since a changed pod makes a controller look again.
pub fn children_of(planned: &Move) -> [Resource; 2] {
    let history = if planned.id.kind == "Deployment" { "ReplicaSet" } else { "ControllerRevision" };
    [Resource::built_in("apps", history), Resource::built_in("", "Pod")]
}

pub fn select(
    cluster: &Cluster,
    resource: &Resource,
    namespace: Option<&str>,
    selector: &Selector,
) -> ApiResult<Vec<Located>> {
    let collection = resource.url(namespace);
    let items = cluster.list(
        &collection,
        ListParams::default().labels_from(&selector.into()),
        resource.kind == "Pod",
    )?;
    Ok(items.into_iter().map(|body| Located { collection: collection.clone(), body }).collect())
}

/// Whole, where [`select`] has only the metadata of Pods.
pub fn list(
    cluster: &Cluster,
    resource: &Resource,
    namespace: Option<&str>,
    parameters: ListParams,
) -> ApiResult<Vec<Located>> {
    let collection = resource.url(namespace);
    let items = cluster.list(&collection, parameters, false)?;
    Ok(items.into_iter().map(|body| Located { collection: collection.clone(), body }).collect())
}

pub fn create(cluster: &Cluster, workload: &Id, body: &Value, dry_run: bool) -> ApiResult {
    let collection = Resource::built_in("apps", &workload.kind).url(workload.namespace.as_deref());
    cluster.write(&collection, Write::Create(body), as_the_migration(dry_run))
}

/// The webhook knows a migration's writes by their field manager.
pub fn as_the_migration(dry_run: bool) -> WriteOptions<'static> {
    WriteOptions { field_manager: Some(FIELD_MANAGER), dry_run }
}

impl Located {
    pub fn name(&self) -> &str {
        self.body["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.body["metadata"]["uid"].as_str().unwrap_or_default()
    }

    pub fn labels(&self) -> Labels {
        labels::read(&self.body["metadata"]["labels"]).unwrap_or_default()
    }

    pub fn is_ending(&self) -> bool {
        !self.body["metadata"]["deletionTimestamp"].is_null()
    }

    /// The UID of its controller; `None` for an orphan.
    pub fn controller(&self) -> Option<&str> {
        self.body["metadata"]["ownerReferences"]
            .as_array()?
            .iter()
            .find(|owner| owner["controller"] == true)?["uid"]
            .as_str()
    }

    /// A merge patch that turns the field at `pointer` into `wanted`. Nothing is sent if it is that already.
    /// Like every write here, it fails with a 409 if the object has changed since it was read.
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

    /// Gives it another controller and other labels in one write, so that it is never an orphan.
    pub fn pass_to(&self, cluster: &Cluster, controller: &Value, labels: &Labels) -> ApiResult<()> {
        let mut metadata = self.body["metadata"].clone();
        let owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        let others = owners.filter(|owner| owner["controller"] != true);
        let owners = others.chain([controller]).cloned().collect();
        Path::dotted("ownerReferences").set(&mut metadata, owners);
        Path::dotted("labels").set(&mut metadata, json!(labels));
        self.set(cluster, "/metadata", &metadata)
    }

    /// This very object, and none of its dependents.
    pub fn delete(&self, cluster: &Cluster) -> ApiResult<()> {
        self.delete_as(cluster, DeleteParams::orphan())
    }

    pub fn delete_with_dependents(&self, cluster: &Cluster) -> ApiResult<()> {
        self.delete_as(cluster, DeleteParams::background())
    }

    fn delete_as(&self, cluster: &Cluster, parameters: DeleteParams) -> ApiResult<()> {
        if self.is_ending() {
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
