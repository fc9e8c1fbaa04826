//! Builds and sends the requests that change objects: create, patch, apply, delete and evict.

use kube_core::Request;
use kube_core::params::{DeleteParams, Patch, PatchParams, PostParams, ValidationDirective};
use kube_core::subresource::EvictParams;
use serde_json::{Value, json};

use super::{ApiResult, BuiltRequest, Cluster};
use crate::model::difference::merge_patch;
use crate::model::{Applied, Object};
use crate::problem::Result;
use crate::yaml::Path;

/// One write request. The `&str` in a variant is the object's name.
pub enum Write<'w> {
    Create(&'w Value),
    MergePatch(&'w str, &'w Value),
    /// A server-side apply. With `force` it takes fields over from other managers.
    Apply {
        name: &'w str,
        body: &'w Value,
        force: bool,
    },
    Delete(&'w str, DeleteParams),
    /// Deletes a Pod, if its PodDisruptionBudget allows that.
    Evict(&'w str, DeleteParams),
}

#[derive(Clone, Copy, Default)]
pub struct WriteOptions<'w> {
    pub field_manager: Option<&'w str>,
    pub dry_run: bool,
}

impl Write<'_> {
    pub(super) fn request(self, collection: &str, options: WriteOptions) -> BuiltRequest {
        let request = Request::new(collection);
        let (dry_run, field_manager) = (options.dry_run, options.field_manager.map(String::from));
        let post = PostParams { dry_run, field_manager: field_manager.clone() };
        let patch = PatchParams { dry_run, field_manager, ..PatchParams::default() };
        match self {
            Self::Create(body) => request.create(&post, body.to_string().into()),
            Self::MergePatch(name, body) => request.patch(name, &patch, &Patch::Merge(body)),
            Self::Apply { name, body, force } => {
                let patch =
                    PatchParams { force, field_validation: Some(ValidationDirective::Strict), ..patch };
                request.patch(name, &patch, &Patch::Apply(body))
            }

            Self::Delete(name, parameters) => request.delete(name, &DeleteParams { dry_run, ..parameters }),
            Self::Evict(name, parameters) => {
                request.evict(name, &EvictParams { delete_options: Some(parameters), post_options: post })
            }
        }
    }
}

impl Cluster {
    /// Sends one write, and returns the API server's answer. `collection` is the URL path of the kind in the
    /// object's namespace, from [`Resource::url`](super::Resource::url).
    pub fn write(&self, collection: &str, write: Write, options: WriteOptions) -> ApiResult {
        // A PodDisruptionBudget refuses an eviction with a 429, which is a real answer and no reason to retry.
        if matches!(write, Write::Evict(..)) {
            return self.without_retries()?.send(write.request(collection, options));
        }
        self.send(write.request(collection, options))
    }

    /// Patches these fields of the object `live`. The patch is sent under the name of the object's main field
    /// manager, such as `helm`, so that the next apply meets no conflict. Fails if the object has changed since it
    /// was read.
    pub fn set_fields(&self, live: &Object, fields: &[(Path, Value)]) -> Result<()> {
        let Some(resource) = self.discover(&live.id.group, &live.id.kind)? else { return Ok(()) };
        let collection = resource.url(live.id.namespace.as_deref());
        let (before, mut after) = (live.body(), live.body());
        for (path, value) in fields {
            path.set(&mut after, value.clone());
        }
        let managers = &before["metadata"]["managedFields"];
        let author = Applied::author_among(managers);

        let mut patch = merge_patch(&before, &after);
        Path::dotted("metadata.resourceVersion")
            .set(&mut patch, before["metadata"]["resourceVersion"].clone());
        let options = WriteOptions {
            field_manager: author.and_then(|author| author["manager"].as_str()),
            dry_run: false,
        };
        self.write(&collection, Write::MergePatch(&live.id.name, &patch), options)?;
        // Server-side apply counts a patch as a separate manager even under the same name, and the next apply would
        // conflict with it. So the original `managedFields` are put back.
        if author.is_some_and(|author| author["operation"] == "Apply") {
            let patch = json!({"metadata": {"managedFields": managers}});
            self.write(&collection, Write::MergePatch(&live.id.name, &patch), WriteOptions::default())?;
        }
        Ok(())
    }
}
