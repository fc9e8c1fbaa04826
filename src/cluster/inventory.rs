//! Reads the objects that the `audit` and `mend` commands examine: workloads, Pods, the objects that select pods,
//! and Helm's release Secrets.

use std::sync::Arc;

use kube_core::params::ListParams;
use serde_json::Value;

use super::{Cluster, Read, Want, Which};
use crate::audit::{Coverage, HELM_SECRET_TYPE, HelmRevision, Inventory};
use crate::model::{Id, Kind, Kinds, Object, PinMark};
use crate::problem::{Error, Problem, Result, Rule};

/// If one of these kinds cannot be listed, a Service that seems to select nothing may have pods after all.
const NEEDED_TO_SEE_ALL_PODS: [&str; 4] = ["Pod", "Deployment", "StatefulSet", "DaemonSet"];

impl Cluster {
    /// Reads the inventory of one namespace, or of the whole cluster if `namespace` is `None`. Kinds that the
    /// account may not list are named in a problem, unless both Services and Deployments are forbidden, which is an
    /// error.
    pub fn inventory(&self, kinds: &Kinds, namespace: Option<&str>) -> Result<Inventory> {
        let extra = [("monitoring.coreos.com", "Prometheus"), ("", "Secret")]
            .map(|(group, kind)| Arc::new(Kind::new(group, kind)));
        let all = kinds.rows().filter(|kind| kind.is_tracked()).chain(&kinds.service_monitors).chain(&extra);
        let wants: Vec<_> = all.map(|kind| wanted(kind, namespace)).collect();
        let Read { objects, unread } = self.with_progress().read(&wants).unless_failed()?;

        let forbidden: Vec<_> = unread.iter().map(|unread| unread.kind.kind.as_str()).collect();
        if forbidden.contains(&"Service") && forbidden.contains(&"Deployment") {
            let error = Error::new(format!(
                "context {}: this account may list neither Services nor Deployments here",
                self.context
            ));
            return Err(error.with_help(
                "`audit` needs the `list` permission on workloads, Pods and Services; the `view` ClusterRole grants it",
            ));
        }

        let mut inventory = Inventory::default();
        for object in objects {
            if object.kind.is("", "Secret") {
                inventory.add_helm_revision(HelmRevision::read(&object));
            } else if object.kind.is("monitoring.coreos.com", "Prometheus") {
                inventory.prometheuses.push(object);
            } else if kinds.service_monitors.iter().any(|kind| Arc::ptr_eq(kind, &object.kind)) {
                inventory.service_monitors.push(object);
            } else {
                inventory.objects.push(object);
            }
        }
        // Listing in a misspelt namespace succeeds, and would pass for a clean audit.
        if let Some(name) = namespace
            && inventory.objects.is_empty()
            && self.has_namespace(name)? == Some(false)
        {
            return Err(Error::new(format!("context {}: there is no namespace {name}", self.context)));
        }
        inventory.coverage = match namespace {
            _ if forbidden.iter().any(|kind| NEEDED_TO_SEE_ALL_PODS.contains(kind)) => Coverage::Nowhere,
            Some(name) => Coverage::Namespace(name.to_owned()),
            None => Coverage::Cluster,
        };
        inventory.problems.extend(self.unfinished_migrations_in(namespace));
        if !forbidden.is_empty() {
            let names =
                forbidden.iter().map(|kind| if *kind == "Secret" { "Helm's release Secrets" } else { kind });
            let what = format!(
                "not audited, since this account may not list them: {}",
                Vec::from_iter(names).join(", ")
            );
            inventory.problems.push(Problem::new(Rule::NotCompared, what));
        }
        Ok(inventory)
    }

    /// Whether the namespace exists. Returns `None` if the account may not read Namespaces.
    pub fn has_namespace(&self, name: &str) -> Result<Option<bool>> {
        let kind = Arc::new(Kind::new("", "Namespace"));
        let read =
            self.read(&[Want::one(&kind, &Id::of(&kind, name.to_owned(), None), "")]).unless_failed()?;
        Ok(read.unread.is_empty().then_some(!read.objects.is_empty()))
    }

    /// Lists the Deployments, StatefulSets and DaemonSets that carry the label of a pin, in one namespace or in
    /// all.
    pub fn pinned_workloads(
        &self,
        kinds: &Kinds,
        namespace: Option<&str>,
        parameters: &ListParams,
    ) -> Result<Vec<Object>> {
        let rows = ["Deployment", "StatefulSet", "DaemonSet"]
            .into_iter()
            .filter_map(|kind| kinds.find(Some("apps"), kind));
        let want = |kind| Want {
            parameters: parameters.clone().labels(PinMark::KEY),
            ..Want::new(kind, Which::only_in(namespace))
        };
        self.read(&rows.map(want).collect::<Vec<_>>()).whole()
    }
}

/// Says what the inventory reads of one kind.
fn wanted(kind: &Arc<Kind>, namespace: Option<&str>) -> Want {
    let mut want = Want { pare: without_field_sets, ..Want::new(kind, Which::only_in(namespace)) };
    if kind.is("apps", "ReplicaSet") {
        // Skip the ReplicaSets of Deployments and Argo Rollouts. A Deployment keeps ten old ReplicaSets by default,
        // and its Pods can be traced to it by their names.
        want.parameters = want.parameters.labels("!pod-template-hash,!rollouts-pod-template-hash");
    } else if kind.is("", "Secret") {
        want.parameters = want
            .parameters
            .fields(&format!("type={HELM_SECRET_TYPE}"))
            .labels("owner=helm,status!=superseded");
    }
    want
}

/// Removes `fieldsV1` from each `managedFields` entry. It makes up half of an object's size, and an audit does not
/// need to know which manager owns which field.
fn without_field_sets(mut body: Value) -> Value {
    let managers = body.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut);
    for manager in managers.into_iter().flatten().filter_map(Value::as_object_mut) {
        manager.swap_remove("fieldsV1");
    }
    body
}
