//! Reads the pods, workloads and policies that a decision needs. The webhook keeps no copy of them, and asks the API
//! server each time.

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

/// The server's connection to the cluster, which all requests share.
pub struct Reader {
    pub cluster: Cluster,
    pub kinds: Kinds,
}

/// The reads for one request, which must all finish by one deadline.
pub struct Reading<'r> {
    cluster: Cluster,
    kinds: &'r Kinds,
    /// The options for listing pods and pinned workloads. See [`cached`](Self::cached).
    parameters: ListParams,
}

impl Reader {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, kinds: Kinds::with(&[]) }
    }

    /// Starts the reads for one request. A read that has not finished by `deadline` fails.
    pub fn until(&self, deadline: Instant) -> Reading<'_> {
        Reading {
            cluster: self.cluster.until(deadline),
            kinds: &self.kinds,
            parameters: ListParams::default(),
        }
    }

    /// Reads the UID of the Service or PodDisruptionBudget that a request names. `None` if the object does not exist,
    /// or is of another kind.
    pub async fn uid_of(&self, request: &Request) -> kube::Result<Option<String>> {
        if !HELD.contains(&(&request.kind.group, &request.kind.kind)) {
            return Ok(None);
        }
        let Some(namespace) = request.namespace.as_deref() else { return Ok(None) };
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
    /// Lets the API server answer lists of pods and pinned workloads from its cache, which may be a few milliseconds
    /// old. A consistent list is slower, because the API server first waits up to 100 ms for etcd to confirm that the
    /// cache is current.
    pub fn cached(self) -> Self {
        Self { parameters: ListParams::default().match_any(), ..self }
    }

    /// Lists every object of a kind in a namespace.
    pub fn all(&self, group: &str, kind: &str, namespace: &str) -> Result<Vec<Object>> {
        self.cluster.read(&[Want::new(self.row(group, kind)?, Which::only_in(Some(namespace)))]).whole()
    }

    fn row(&self, group: &str, kind: &str) -> Result<&Arc<Kind>> {
        self.kinds
            .find(Some(group), kind)
            .ok_or_else(|| Error::new(format!("{kind} is not a kind that the webhook knows")))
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
        // Keep only the fields that a hold needs, since a Service may have thousands of pods.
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
