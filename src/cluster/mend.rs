//! Sets the selector of an object in the cluster, and leaves each field with the manager that had it.

use std::sync::Arc;

use kube_core::Request;
use kube_core::params::{Patch, PatchParams};
use serde_json::Value;

use super::{ApiResult, Cluster, Resource};
use crate::model::difference::merge_patch;
use crate::model::{Applied, Id, Kind, Object};
use crate::problem::Result;
use crate::yaml::Path;

impl Cluster {
    /// An id with no namespace is taken to be in this connection's.
    pub fn find(&self, id: &Id) -> ApiResult<Option<Object>> {
        let Some(resource) = self.discover(&id.group, &id.kind)? else { return Ok(None) };
        let body = self.get(&resource.url_of(id.namespace.as_deref().or(Some(&self.namespace)), &id.name))?;
        Ok(body
            .filter(Value::is_object)
            .map(|body| self.object(&Arc::new(Kind::new(&id.group, &id.kind)), &resource, body)))
    }

    pub fn lacks_its_namespace(&self) -> bool {
        let resource = Resource { namespaced: false, ..Resource::built_in("", "Namespace") };
        !matches!(self.get(&resource.url_of(None, &self.namespace)), Ok(Some(_)))
    }

    /// Fails if `live` has changed since it was read.
    pub fn set_fields(&self, live: &Object, fields: &[(Path, Value)]) -> Result<()> {
        let Some(resource) = self.discover(&live.id.group, &live.id.kind)? else { return Ok(()) };
        let (before, mut after) = (live.body(), live.body());
        fields.iter().for_each(|(path, value)| path.set(&mut after, value.clone()));
        let managers = &before["metadata"]["managedFields"];
        let author = Applied::author_among(managers);
        let field_manager = author.and_then(|author| author["manager"].as_str()).map(String::from);
        let request = Request::new(resource.url(live.id.namespace.as_deref()));
        let send = |parameters: &PatchParams, patch: &Value| {
            self.send(request.patch(&live.id.name, parameters, &Patch::Merge(patch)))
        };
        let mut patch = merge_patch(&before, &after);
        Path::dotted("metadata.resourceVersion")
            .set(&mut patch, before["metadata"]["resourceVersion"].clone());
        send(&PatchParams { field_manager, ..PatchParams::default() }, &patch)?;
        // To server-side apply, a patch is another manager even under the same name, and so a conflict.
        if author.is_some_and(|author| author["operation"] == "Apply") {
            send(&PatchParams::default(), &serde_json::json!({"metadata": {"managedFields": managers}}))?;
        }
        Ok(())
    }
}
