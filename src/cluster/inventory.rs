//! Reads what `audit` looks at from the cluster, page by page.

use std::sync::Arc;

use indicatif::{ProgressBar, ProgressStyle};
use kube_core::params::ListParams;
use serde_json::Value;

use super::live::NOT_ENDED;
use super::{ApiResult, Cluster, Resource, absent_as_none, unless_forbidden};
use crate::audit::{Coverage, HELM_SECRET_TYPE, Inventory, ReadRevision};
use crate::model::{Kind, Kinds, Object};
use crate::problem::{Error, Problem, Result, Rule};

/// Without these, a Service that seems to select nothing may well have pods.
const NEEDED_TO_SEE_ALL_PODS: [&str; 4] = ["Pod", "Deployment", "StatefulSet", "DaemonSet"];

struct Reader<'r> {
    cluster: &'r Cluster,
    /// `None` for all.
    namespace: Option<&'r str>,
    progress: ProgressBar,
    /// The kinds that the account may not list.
    forbidden: Vec<String>,
}

impl Cluster {
    /// Of one namespace, or of all.
    pub fn inventory(
        &self,
        kinds: &Kinds,
        namespace: Option<&str>,
        read_revision: ReadRevision,
    ) -> Result<Inventory> {
        let style = ProgressStyle::with_template("reading {msg:24} {wide_bar} {pos}/{len}");
        let progress = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        let mut reader = Reader { cluster: self, namespace, progress, forbidden: Vec::new() };
        let mut inventory = Inventory::default();
        for kind in kinds.rows().filter(|kind| kind.is_tracked()) {
            inventory.objects.extend(reader.list(kind, |object| object)?);
        }
        if ["Service", "Deployment"]
            .iter()
            .all(|kind| reader.forbidden.iter().any(|forbidden| forbidden == kind))
        {
            let error = Error::new(format!(
                "context {}: this account may list neither Services nor Deployments here",
                self.context
            ));
            return Err(error.with_help(
                "`audit` needs `list` on workloads, Pods and Services, as the `view` role gives it",
            ));
        }
        for kind in &kinds.service_monitors {
            inventory.service_monitors.extend(reader.list(kind, |object| object)?);
        }
        let prometheus = Arc::new(Kind::new("monitoring.coreos.com", "Prometheus"));
        inventory.prometheuses = reader.list(&prometheus, |object| object)?;
        for read in reader.list(&Arc::new(Kind::new("", "Secret")), |secret| read_revision(&secret))? {
            inventory.add_helm_revision(read);
        }
        reader.progress.finish_and_clear();
        if let Some(name) = namespace.filter(|_| inventory.objects.is_empty()) {
            self.require_namespace(name)?;
        }
        inventory.coverage = reader.coverage();
        if !reader.forbidden.is_empty() {
            let what =
                format!("not audited, since this account may not list them: {}", reader.forbidden.join(", "));
            inventory.problems.push(Problem::new(Rule::NotCompared, what));
        }
        Ok(inventory)
    }

    /// Listing in a misspelt namespace succeeds, and would pass for a clean audit.
    fn require_namespace(&self, name: &str) -> Result<()> {
        let resource = Resource { namespaced: false, ..Resource::built_in("", "Namespace") };
        match unless_forbidden(self.get(&resource.url_of(None, name)))? {
            Some(None) => Err(Error::new(format!("context {}: there is no namespace {name}", self.context))),
            _ => Ok(()),
        }
    }
}

impl Reader<'_> {
    /// None of a kind that the cluster lacks, or that is in no namespace while only one is audited.
    fn list<T>(&mut self, kind: &Arc<Kind>, convert: impl Fn(Object) -> T) -> ApiResult<Vec<T>> {
        let resource = self.cluster.discover(&kind.group, &kind.kind)?;
        let Some(resource) = resource.filter(|resource| resource.namespaced || self.namespace.is_none())
        else {
            return Ok(Vec::new());
        };
        let all = ListParams::default();
        let (parameters, name) = match (kind.group.as_str(), kind.kind.as_str()) {
            ("", "Pod") => (all.fields(NOT_ENDED), "Pod"),
            // A Deployment keeps ten old ones, and its Pods can be traced to it by their names.
            ("apps", "ReplicaSet") => {
                (all.labels("!pod-template-hash,!rollouts-pod-template-hash"), "ReplicaSet")
            }
            ("", "Secret") => (
                all.fields(&format!("type={HELM_SECRET_TYPE}")).labels("owner=helm,status!=superseded"),
                "Helm's release Secrets",
            ),
            (_, name) => (all, name),
        };
        self.progress.set_message(resource.plural.clone());
        let object = |body| convert(self.cluster.object(kind, &resource, without_field_sets(body)));
        let listed = self.cluster.list_as(
            &resource.url(self.namespace),
            parameters,
            kind.is("", "Pod"),
            &self.progress,
            |body| body.is_object().then(|| object(body)),
        );
        let listed = unless_forbidden(absent_as_none(listed))?;
        self.forbidden.extend(listed.is_none().then(|| name.to_owned()));
        Ok(listed.flatten().into_iter().flatten().flatten().collect())
    }

    fn coverage(&self) -> Coverage {
        if self.forbidden.iter().any(|kind| NEEDED_TO_SEE_ALL_PODS.contains(&kind.as_str())) {
            return Coverage::Nowhere;
        }
        self.namespace.map_or(Coverage::Cluster, |name| Coverage::Namespace(name.to_owned()))
    }
}

/// Which manager owns which field is half of an object's size, and an audit does not ask.
fn without_field_sets(mut body: Value) -> Value {
    let managers = body.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut);
    for manager in managers.into_iter().flatten().filter_map(Value::as_object_mut) {
        manager.swap_remove("fieldsV1");
    }
    body
}
