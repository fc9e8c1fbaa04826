//! What the webhook reads for a decision. It keeps no copy of the cluster, and asks the API server each time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use indicatif::ProgressBar;
use kube_core::DynamicObject;
use kube_core::params::ListParams;
use serde_json::{Value, json};

use super::review::Request;
use crate::cluster::{Cluster, NOT_ENDED, Resource};
use crate::model::{Id, Kind, Kinds, Object, Selector};
use crate::problem::{Error, Result};
use crate::webhook::decision::{ClusterReader, HELD, is_access_policy};

pub struct Reader {
    pub cluster: Cluster,
    pub kinds: Kinds,
}

pub struct Reading<'r> {
    cluster: Cluster,
    kinds: &'r Kinds,
    /// What lists of pods and pinned workloads are made with.
    parameters: ListParams,
}

impl Reader {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, kinds: Kinds::with(&[]) }
    }

    pub fn until(&self, deadline: Instant) -> Reading<'_> {
        Reading {
            cluster: self.cluster.until(deadline),
            kinds: &self.kinds,
            parameters: ListParams::default(),
        }
    }

    /// That of the Service or budget which a request names. `None` for any other kind.
    pub async fn uid_of(&self, request: &Request) -> kube::Result<Option<String>> {
        let is_held_kind = HELD.contains(&(&request.kind.group, &request.kind.kind));
        let Some(namespace) = request.namespace.as_deref().filter(|_| is_held_kind) else { return Ok(None) };
        let url = Resource::built_in(&request.kind.group, &request.kind.kind)
            .url_of(Some(namespace), &request.name);
        let get = http::Request::get(url).body(Vec::new()).map_err(kube::Error::HttpError)?;
        match self.cluster.client.request::<DynamicObject>(get).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            answer => Ok(answer?.metadata.uid),
        }
    }
}

impl Reading<'_> {
    /// Pods and pins then come from the API server's cache as it stands, which is a few milliseconds old. To
    /// prove that cache current, the server waits for etcd's next progress notice, which takes up to 100 ms.
    pub fn cached(self) -> Self {
        Self { parameters: ListParams::default().match_any(), ..self }
    }

    pub fn all(&self, group: &str, kind: &str, namespace: &str) -> Result<Vec<Object>> {
        self.list(group, kind, Some(namespace), ListParams::default(), |body| body)
    }

    fn list(
        &self,
        group: &str,
        kind: &str,
        namespace: Option<&str>,
        parameters: ListParams,
        pare: fn(Value) -> Value,
    ) -> Result<Vec<Object>> {
        let (row, resource) = (self.row(group, kind)?, Resource::built_in(group, kind));
        let convert = |body: Value| body.is_object().then(|| self.cluster.object(row, &resource, pare(body)));
        let url = resource.url(namespace);
        Ok(self
            .cluster
            .list_as(&url, parameters, false, &ProgressBar::hidden(), convert)?
            .into_iter()
            .flatten()
            .collect())
    }

    fn get(
        &self,
        kind: &Arc<Kind>,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Object>> {
        let body = self.cluster.get(&resource.url_of(namespace, name))?.filter(Value::is_object);
        Ok(body.map(|body| self.cluster.object(kind, resource, body)))
    }

    fn row(&self, group: &str, kind: &str) -> Result<&Arc<Kind>> {
        self.kinds.find(Some(group), kind).ok_or_else(|| Error::new(format!("{kind} is in no table")))
    }
}

impl ClusterReader for Reading<'_> {
    fn pinned_workloads(&self, namespace: Option<&str>) -> Result<Vec<Object>> {
        Ok(self.cluster.pinned_workloads(self.kinds, namespace, &self.parameters)?)
    }

    fn workload(&self, id: &Id) -> Result<Option<Object>> {
        let resource = Resource::built_in(&id.group, &id.kind);
        self.get(self.row(&id.group, &id.kind)?, &resource, id.namespace.as_deref(), &id.name)
    }

    fn pods(&self, namespace: &str, selector: &Selector) -> Result<Vec<Object>> {
        let pare = |mut pod: Value| {
            pod["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
            json!({"metadata": pod["metadata"], "status": {"conditions": pod["status"]["conditions"]}})
        };
        self.list(
            "",
            "Pod",
            Some(namespace),
            self.parameters.clone().labels_from(&selector.into()).fields(NOT_ENDED),
            pare,
        )
    }

    fn policies(&self, namespace: &str) -> Result<Vec<Object>> {
        let mut policies = Vec::new();
        for kind in self.kinds.rows().filter(|kind| is_access_policy(kind)) {
            policies.extend(if kind.reaches_other_namespaces() {
                self.cluster.objects_everywhere(kind)?
            } else {
                self.cluster.objects_in(kind, &BTreeSet::from([namespace]))?
            });
        }
        Ok(policies)
    }

    fn namespace(&self, name: &str) -> Result<Option<Object>> {
        self.get(self.row("", "Namespace")?, &Resource::built_in("", "Namespace"), None, name)
    }
}
