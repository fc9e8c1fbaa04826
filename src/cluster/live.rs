//! `--live`: the cluster as a baseline.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use kube_core::params::ListParams;
use serde_json::Value;

use super::{ApiError, ApiResult, Cluster, Resource, unless_forbidden};
use crate::baseline::{Rank, Snapshot};
use crate::input::Render;
use crate::model::Applied;
use crate::model::{Consumer, Kind, Kinds, Object, Origin, PinMark, Place, Record};
use crate::problem::{Problem, Result, Rule};
use crate::yaml::Node;

/// A field selector for Pods.
pub const NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// Namespaces by the kind to list in them.
type Listings<'l> = IndexMap<(&'l str, &'l str), (&'l Arc<Kind>, BTreeSet<&'l str>)>;

impl Cluster {
    /// Lists the render's kinds in the render's namespaces, and the Pods there. If pods are about to get
    /// other labels, it also looks for whatever else selects them.
    pub fn snapshot(&self, whole_render: &Render) -> Result<Snapshot> {
        let (render, kinds) = (&whole_render.objects, whole_render.kinds);
        let mut needed = Listings::new();
        for object in render.iter().filter(|object| object.kind.is_tracked() && !object.is_hook()) {
            let pods = kinds.find(Some(""), "Pod").filter(|_| object.kind.template.is_some());
            for kind in [&object.kind].into_iter().chain(pods) {
                let (_, namespaces) =
                    needed.entry((&kind.group, &kind.kind)).or_insert((kind, BTreeSet::new()));
                namespaces.insert(self.namespace_of(object));
            }
        }
        let (mut objects, mut not_compared) = (Vec::new(), Vec::new());
        for (kind, namespaces) in needed.values() {
            for namespace in namespaces {
                match self.objects_in(kind, &BTreeSet::from([*namespace])) {
                    Ok(listed) => objects.extend(listed),
                    Err(ApiError { status: Some(403), .. }) if kind.template.is_none() => {
                        not_compared.push(format!("{} in namespace {namespace}", kind.kind))
                    }
                    Err(ApiError { status: Some(401 | 403), error, .. }) => {
                        return Err(error
                            .with_help("`--live` needs `list` on the render's workload kinds, and on pods"));
                    }
                    Err(failure) => return Err(failure.error),
                }
            }
        }
        // A kind that is in no namespace has been listed once for each.
        let mut seen = IndexSet::new();
        objects.retain(|object| seen.insert(object.id.clone()));
        let relabelled = self.namespaces_with_new_labels(render, &objects);
        if !relabelled.is_empty() {
            let others = self.bystanders(kinds, &relabelled, &needed, &mut not_compared)?;
            objects.extend(others.into_iter().filter(|object| !seen.contains(&object.id)));
            objects.extend(self.namespace_objects(&relabelled, &objects, &mut not_compared)?);
        }
        let service_monitors = self.service_monitors(whole_render, &objects, &mut not_compared)?;
        let read: BTreeSet<_> =
            needed.values().flat_map(|(_, namespaces)| namespaces.iter().copied()).collect();
        let read = if read.is_empty() { self.namespace.clone() } else { Vec::from_iter(read).join(", ") };
        let mut snapshot = Snapshot::of_objects(
            &format!("context {}, namespace {read}", self.context),
            Rank::Cluster,
            &objects,
            kinds,
        );
        snapshot.service_monitors = service_monitors;
        if !not_compared.is_empty() {
            let what =
                format!("not compared, since this account may not list them: {}", not_compared.join(", "));
            let help = "one of them may select on a label that changes; `list` on it lets that be checked";
            snapshot.problems.push(Problem::new(Rule::NotCompared, what).with_help(help));
        }
        let mut forbidden = IndexSet::new();
        snapshot.immutable = self.immutable_fields(whole_render, &objects, &mut forbidden)?;
        if !forbidden.is_empty() {
            let kinds = Vec::from_iter(forbidden).join(", ");
            let what =
                format!("immutable fields are not compared, since this account may not read them: {kinds}");
            let help =
                "`get` or `list` on a kind lets its immutable fields be checked before anything is applied";
            snapshot.problems.push(Problem::new(Rule::NotCompared, what).with_help(help));
        }
        Ok(snapshot)
    }

    pub fn namespace_of<'o>(&'o self, object: &'o Object) -> &'o str {
        object.id.namespace.as_deref().unwrap_or(&self.namespace)
    }

    /// Those in which the render changes a running workload's selector or pod labels.
    fn namespaces_with_new_labels<'r>(&'r self, render: &'r [Object], live: &[Object]) -> BTreeSet<&'r str> {
        let live: IndexMap<_, _> = live.iter().map(|object| (&object.id, object)).collect();
        let labels_and_selector =
            |object: &Object| Record::of(object).map(|record| (record.pod_labels, record.selector));
        let changes = |object: &&Object| {
            let running = live.get(&object.id.in_namespace(Some(self.namespace_of(object))));
            running.is_some_and(|running| labels_and_selector(running) != labels_and_selector(object))
        };
        render.iter().filter(changes).map(|object| self.namespace_of(object)).collect()
    }

    /// The consumers that could select pods in these namespaces, beyond what has been listed already.
    fn bystanders(
        &self,
        kinds: &Kinds,
        namespaces: &BTreeSet<&str>,
        listed: &Listings,
        not_compared: &mut Vec<String>,
    ) -> ApiResult<Vec<Object>> {
        let mut objects = Vec::new();
        for kind in kinds.rows().filter(|kind| !kind.consumers.is_empty()) {
            if kind.reaches_other_namespaces() {
                if let Some(everywhere) = unless_forbidden(self.objects_everywhere(kind))? {
                    objects.extend(everywhere);
                    continue;
                }
                not_compared.push(format!("{} in other namespaces", kind.kind));
            }
            let done =
                listed.get(&(kind.group.as_str(), kind.kind.as_str())).map(|(_, namespaces)| namespaces);
            match unless_forbidden(
                self.objects_in(kind, &done.map_or_else(|| namespaces.clone(), |done| namespaces - done)),
            )? {
                Some(found) => objects.extend(found),
                None => {
                    not_compared.pop_if(|last| last.starts_with(&format!("{} in", kind.kind)));
                    not_compared.push(kind.kind.clone());
                }
            }
        }
        Ok(objects)
    }

    /// The ServiceMonitors, if the render has one or takes a label off a Service.
    fn service_monitors(
        &self,
        render: &Render,
        live: &[Object],
        not_compared: &mut Vec<String>,
    ) -> ApiResult<Vec<Object>> {
        let live: IndexMap<_, _> = live.iter().map(|object| (&object.id, object)).collect();
        let loses_a_label = |service: &&Object| {
            let running = live.get(&service.id.in_namespace(Some(self.namespace_of(service))));
            running.is_some_and(|running| {
                let after = Applied::labels_after(running, service);
                running.labels().iter().any(|(key, value)| after.get(key) != Some(value))
            })
        };
        let services = render.objects.iter().filter(|object| object.kind.is("", "Service"));
        let relabelled: BTreeSet<_> =
            services.filter(loses_a_label).map(|service| self.namespace_of(service)).collect();
        let rendered: Vec<_> =
            render.streams.iter().flat_map(|stream| stream.service_monitors(render.kinds)).collect();
        let mut namespaces = relabelled.clone();
        namespaces.extend(rendered.iter().map(|monitor| self.namespace_of(monitor)));
        let mut monitors = Vec::new();
        for kind in render.kinds.service_monitors.iter().filter(|_| !namespaces.is_empty()) {
            // A monitor often lives beside Prometheus, and looks into other namespaces.
            let mut found =
                if relabelled.is_empty() { None } else { unless_forbidden(self.objects_everywhere(kind))? };
            if found.is_none() {
                found = unless_forbidden(self.objects_in(kind, &namespaces))?;
                let place = if found.is_some() { " in other namespaces" } else { "" };
                not_compared.extend((!relabelled.is_empty()).then(|| format!("{}{place}", kind.kind)));
            }
            monitors.extend(found.into_iter().flatten());
        }
        Ok(monitors)
    }

    /// These namespaces, for their labels. They are read only if a consumer selects namespaces by label.
    pub fn namespace_objects(
        &self,
        names: &BTreeSet<&str>,
        others: &[Object],
        not_compared: &mut Vec<String>,
    ) -> ApiResult<Vec<Object>> {
        let kind = Arc::new(Kind::new("", "Namespace"));
        let resource = Resource { namespaced: false, ..Resource::built_in("", "Namespace") };
        let mut objects = Vec::new();
        let by_label = |consumer: Consumer| {
            consumer.namespaces.is_some_and(|scope| !scope.is_certain_about(Some(""), None))
        };
        for name in names.iter().filter(|_| others.iter().flat_map(Consumer::readable_in).any(by_label)) {
            match unless_forbidden(self.get(&resource.url_of(None, name)))? {
                Some(found) => objects.extend(found.map(|body| self.object(&kind, &resource, body))),
                None => not_compared.push(format!("the labels of Namespace {name}")),
            }
        }
        Ok(objects)
    }

    /// Those with the label of a pin. With no namespace, in all.
    pub fn pinned_workloads(
        &self,
        kinds: &Kinds,
        namespace: Option<&str>,
        parameters: &ListParams,
    ) -> ApiResult<Vec<Object>> {
        let mut pinned = Vec::new();
        for kind in ["Deployment", "StatefulSet", "DaemonSet"]
            .into_iter()
            .filter_map(|kind| kinds.find(Some("apps"), kind))
        {
            let resource = Resource::built_in("apps", &kind.kind);
            let bodies =
                self.list(&resource.url(namespace), parameters.clone().labels(PinMark::KEY), false)?;
            pinned.extend(
                bodies.into_iter().filter(Value::is_object).map(|body| self.object(kind, &resource, body)),
            );
        }
        Ok(pinned)
    }

    /// None if the cluster does not have the kind.
    pub fn objects_in(&self, kind: &Arc<Kind>, namespaces: &BTreeSet<&str>) -> ApiResult<Vec<Object>> {
        let Some(resource) = self.discover(&kind.group, &kind.kind)? else { return Ok(Vec::new()) };
        let mut objects = Vec::new();
        for namespace in namespaces.iter().take(if resource.namespaced { usize::MAX } else { 1 }) {
            objects.extend(self.objects(kind, &resource, Some(namespace))?);
        }
        Ok(objects)
    }

    pub fn objects_everywhere(&self, kind: &Arc<Kind>) -> ApiResult<Vec<Object>> {
        self.discover(&kind.group, &kind.kind)?
            .map_or(Ok(Vec::new()), |resource| self.objects(kind, &resource, None))
    }

    /// Of Pods, only the metadata of those that have not ended.
    fn objects(
        &self,
        kind: &Arc<Kind>,
        resource: &Resource,
        namespace: Option<&str>,
    ) -> ApiResult<Vec<Object>> {
        let is_pod = kind.is("", "Pod");
        let parameters = if is_pod { ListParams::default().fields(NOT_ENDED) } else { ListParams::default() };
        let items = self.list(&resource.url(namespace), parameters, is_pod)?;
        Ok(items.into_iter().filter(Value::is_object).map(|body| self.object(kind, resource, body)).collect())
    }

    pub fn object(&self, kind: &Arc<Kind>, resource: &Resource, mut body: Value) -> Object {
        (body["apiVersion"], body["kind"]) =
            (resource.api_version.as_str().into(), resource.kind.as_str().into());
        let place = Place::Cluster { kubectl_options: self.kubectl_options.clone() };
        Object::new(kind.clone(), &resource.api_version, Origin { node: Node::from(&body), place })
    }
}
