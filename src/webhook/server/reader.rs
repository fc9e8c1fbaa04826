//! What the webhook reads for a decision. It keeps no copy of the cluster, and asks the API server each time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use kube_core::DynamicObject;
use kube_core::params::ListParams;
use serde_json::{Value, json};

use super::review::Request;
use crate::cluster::{Cluster, Resource, Want, Which};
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
        self.cluster.read(&[Want::new(self.row(group, kind)?, Which::only_in(Some(namespace)))]).whole()
    }

    fn row(&self, group: &str, kind: &str) -> Result<&Arc<Kind>> {
        self.kinds.find(Some(group), kind).ok_or_else(|| Error::new(format!("{kind} is in no table")))
    }
}

impl ClusterReader for Reading<'_> {
    fn pinned_workloads(&self, namespace: Option<&str>) -> Result<Vec<Object>> {
        self.cluster.pinned_workloads(self.kinds, namespace, &self.parameters)
    }

    fn workload(&self, id: &Id) -> Result<Option<Object>> {
        self.cluster.find(self.row(&id.group, &id.kind)?, id)
    }

    fn pods(&self, namespace: &str, selector: &Selector) -> Result<Vec<Object>> {
        // Only what a hold asks about is kept, since a Service may have thousands of pods.
        let pare = |pod: Value| {
            let kept = ["name", "namespace", "uid", "labels", "ownerReferences", "deletionTimestamp"];
            let present = |field| Some((field, pod["metadata"].get(field)?.clone()));
            let mut metadata: Value = kept.into_iter().filter_map(present).collect();
            for key in ["helm.sh/hook", "argocd.argoproj.io/hook"] {
                if let Some(events) = pod["metadata"]["annotations"].get(key) {
                    metadata["annotations"][key] = events.clone();
                }
            }
            let conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            let ready: Vec<_> = conditions.filter(|condition| condition["type"] == "Ready").collect();
            json!({"metadata": metadata, "status": {"conditions": ready}})
        };
        let want = Want::new(self.row("", "Pod")?, Which::only_in(Some(namespace)));
        let parameters =
            ListParams { field_selector: want.parameters.field_selector.clone(), ..self.parameters.clone() };
        self.cluster
            .read(&[Want {
                parameters: parameters.labels_from(&selector.into()),
                only_metadata: false,
                pare,
                ..want
            }])
            .whole()
    }

    fn policies(&self, namespace: &str) -> Result<Vec<Object>> {
        let namespaces = BTreeSet::from([namespace.to_owned()]);
        let kinds = self.kinds.rows().filter(|kind| is_access_policy(kind));
        self.cluster
            .read(&kinds.flat_map(|kind| Want::selecting_in(kind, &namespaces)).collect::<Vec<_>>())
            .whole()
    }

    fn namespace(&self, name: &str) -> Result<Option<Object>> {
        let kind = self.row("", "Namespace")?;
        self.cluster.find(kind, &Id::of(kind, name.to_owned(), None))
    }
}
