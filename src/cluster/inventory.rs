//! Reads what `audit` and `mend` look at from the cluster.

use std::sync::Arc;

use kube_core::params::ListParams;
use serde_json::Value;

use super::{Cluster, Read, Want, Which};
use crate::audit::{Coverage, HELM_SECRET_TYPE, HelmRevision, Inventory};
use crate::model::{Id, Kind, Kinds, Object, PinMark};
use crate::problem::{Error, Problem, Result, Rule};

/// Without these, a Service that seems to select nothing may well have pods.
const NEEDED_TO_SEE_ALL_PODS: [&str; 4] = ["Pod", "Deployment", "StatefulSet", "DaemonSet"];

impl Cluster {
    /// Of one namespace, or of all.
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
                "`audit` needs `list` on workloads, Pods and Services, as the `view` role gives it",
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

    /// `None` if the account may not ask.
    pub fn has_namespace(&self, name: &str) -> Result<Option<bool>> {
        let kind = Arc::new(Kind::new("", "Namespace"));
        let read =
            self.read(&[Want::one(&kind, &Id::of(&kind, name.to_owned(), None), "")]).unless_failed()?;
        Ok(read.unread.is_empty().then_some(!read.objects.is_empty()))
    }

    /// Those with the label of a pin. With no namespace, in all.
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

fn wanted(kind: &Arc<Kind>, namespace: Option<&str>) -> Want {
    let mut want = Want { pare: without_field_sets, ..Want::new(kind, Which::only_in(namespace)) };
    if kind.is("apps", "ReplicaSet") {
        // A Deployment keeps ten old ones, and its Pods can be traced to it by their names.
        want.parameters = want.parameters.labels("!pod-template-hash,!rollouts-pod-template-hash");
    } else if kind.is("", "Secret") {
        want.parameters = want
            .parameters
            .fields(&format!("type={HELM_SECRET_TYPE}"))
            .labels("owner=helm,status!=superseded");
    }
    want
}

/// Which manager owns which field is half of an object's size, and an audit does not ask.
fn without_field_sets(mut body: Value) -> Value {
    let managers = body.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut);
    for manager in managers.into_iter().flatten().filter_map(Value::as_object_mut) {
        manager.swap_remove("fieldsV1");
    }
    body
}
