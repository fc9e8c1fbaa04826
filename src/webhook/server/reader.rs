//! What the webhook reads for a decision. It asks the API server each time, so that nothing is out of date.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use indicatif::ProgressBar;
use kube_core::params::ListParams;
use serde_json::{Value, json};

use crate::cluster::{Cluster, NOT_ENDED, Resource};
use crate::finding::{Error, Result};
use crate::model::{Id, Kind, Kinds, Object, Selector};
use crate::webhook::decision::{ClusterReader, is_access_policy};

pub struct Reader {
    pub cluster: Cluster,
    pub kinds: Kinds,
}

pub struct Reading<'r> {
    cluster: Cluster,
    kinds: &'r Kinds,
}

impl Reader {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, kinds: Kinds::with(&[]) }
    }

    pub fn until(&self, deadline: Instant) -> Reading<'_> {
        Reading { cluster: self.cluster.until(deadline), kinds: &self.kinds }
    }
}

impl Reading<'_> {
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
        Ok(self.cluster.pinned_workloads(self.kinds, namespace)?)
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
            ListParams::default().labels_from(&selector.into()).fields(NOT_ENDED),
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
