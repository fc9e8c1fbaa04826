//! A Kubernetes object of a kind that matters here.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Host, Kind, Kinds, Labels, Origin, Place, labels};
use crate::yaml::{Node, Path};

pub const IGNORE_ANNOTATION: &str = "selector-guard.dev/ignore";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id {
    pub kind: String,
    pub group: String,
    pub name: String,
    pub namespace: Option<String>,
}

/// Its fields are read from the parsed document when they are needed, so no object is held twice.
#[derive(Clone)]
pub struct Object {
    pub id: Id,
    pub api_version: String,
    pub kind: Arc<Kind>,
    pub origin: Origin,
    /// Who applies it, which decides what its annotations mean.
    pub host: Host,
}

impl Object {
    /// `api_version` is given apart, since the items of a typed list do not repeat theirs.
    pub fn new(kind: Arc<Kind>, api_version: &str, origin: Origin) -> Self {
        let field = |path| labels::text_of(&origin.node.at(path)?.value()).filter(|text| !text.is_empty());
        let id = Id::of(&kind, field("metadata.name").unwrap_or_default(), field("metadata.namespace"));
        Self { id, api_version: api_version.to_owned(), kind, origin, host: Host::default() }
    }

    pub fn body(&self) -> Value {
        self.origin.value()
    }

    /// Another version of the same object.
    pub fn with_body(&self, body: &Value) -> Self {
        Self { origin: self.origin.descend(&Node::from(body)), ..self.clone() }
    }

    /// Null where there is nothing.
    pub fn get(&self, path: &Path) -> Value {
        self.origin.node.find(path).map(Node::value).unwrap_or_default()
    }

    /// As [`get`](Self::get), for keys joined by dots.
    pub fn field(&self, keys: &str) -> Value {
        self.origin.node.at(keys).map(Node::value).unwrap_or_default()
    }

    pub fn text(&self, keys: &str) -> Option<&str> {
        self.origin.node.at(keys)?.as_str()
    }

    pub fn has(&self, keys: &str) -> bool {
        self.origin.node.at(keys).is_some_and(|node| !node.is_null())
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.origin.node.at("metadata.annotations")?.get(key)?.as_str()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.origin.node.at("metadata.labels")?.get(key)?.as_str()
    }

    /// Its own labels. One that cannot be read is left for the API server to refuse.
    pub fn labels(&self) -> Labels {
        labels::read(&self.field("metadata.labels")).unwrap_or_default()
    }

    pub fn is_ignored(&self) -> bool {
        self.annotation(IGNORE_ANNOTATION) == Some("true")
    }

    /// Recreated on each run, so nothing about it is immutable.
    pub fn is_hook(&self) -> bool {
        self.host.is_hook(self)
    }

    /// A Job or a Pod that is a hook. A Deployment can be one too, and may well have a Service of its own.
    pub fn is_short_lived_hook(&self) -> bool {
        self.is_hook() && self.kind.selector.as_ref().is_none_or(|_| self.kind.is_job())
    }

    /// Whether it is neither pinned nor refused for a changed immutable field. Either the user has said to
    /// leave it alone, or its host does not update it in place.
    pub fn is_exempt(&self) -> bool {
        self.is_ignored() || !self.host.updates_in_place(self)
    }

    /// The Helm release, Argo CD Application, Flux Kustomization or kubectl ApplySet that a live object belongs
    /// to. Each of them deletes the objects that it applied once, and that its manifests no longer have.
    pub fn owner(&self) -> Option<String> {
        let argo_application = || self.annotation("argocd.argoproj.io/tracking-id")?.split(':').next();
        let flux = |key: &str| self.label(&format!("kustomize.toolkit.fluxcd.io/{key}"));
        if let Some(release) = self.helm_release() {
            let namespace = self.annotation("meta.helm.sh/release-namespace").unwrap_or_default();
            Some(format!("Helm release {namespace}/{release}"))
        } else if let Some(application) = argo_application() {
            Some(format!("Argo CD Application {application}"))
        } else if let Some(name) = flux("name") {
            Some(format!("Flux Kustomization {}/{name}", flux("namespace").unwrap_or_default()))
        } else {
            Some(format!("ApplySet {}", self.label("applyset.kubernetes.io/part-of")?))
        }
    }

    /// The PersistentVolumeClaims that its pod template mounts by name. `None` where the pod's spec is not shown.
    pub fn mounted_claims(&self) -> Option<Vec<String>> {
        let spec = self.origin.node.find(&self.template_path()?)?.get("spec")?;
        let paths = spec.expand("volumes[].persistentVolumeClaim.claimName");
        Some(paths.iter().filter_map(|path| Some(spec.find(path)?.as_str()?.to_owned())).collect())
    }

    /// Helm marks an object with this as it installs it.
    pub fn helm_release(&self) -> Option<&str> {
        self.annotation("meta.helm.sh/release-name")
    }

    /// Its Helm release. A render has no annotation for that yet, but most charts label their objects with it.
    pub fn release(&self) -> Option<&str> {
        let labelled =
            |tool: &str, release: &str| self.label(release).filter(|_| self.label(tool) == Some("Helm"));
        self.helm_release()
            .or_else(|| labelled("app.kubernetes.io/managed-by", "app.kubernetes.io/instance"))
            .or_else(|| labelled("heritage", "release"))
    }

    /// Whether `migrate` can move it to another selector.
    pub fn is_migratable(&self) -> bool {
        let is_known =
            ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| self.kind.is("apps", kind));
        is_known && !self.is_ignored() && !self.is_hook()
    }

    pub fn is_an_ended_pod(&self) -> bool {
        self.kind.is("", "Pod") && matches!(self.text("status.phase"), Some("Succeeded" | "Failed"))
    }

    pub fn is_scaled_to_zero(&self) -> bool {
        self.field("spec.replicas") == 0
    }

    /// A controller made it, and will undo whatever a person changes in it.
    pub fn is_an_operators(&self) -> bool {
        let mut owners =
            self.origin.node.at("metadata.ownerReferences").and_then(Node::items).into_iter().flatten();
        owners.any(|owner| owner.get("controller").is_some_and(|flag| flag.value() == true))
    }

    /// It is a function's input, which kustomize has not finished with.
    pub fn is_in_a_kustomize_build(&self) -> bool {
        self.annotation("kustomize.config.k8s.io/id").is_some()
    }

    /// kustomize hands it to functions, and then drops it.
    pub fn is_local_config(&self) -> bool {
        self.annotation("config.kubernetes.io/local-config").is_some_and(|value| value != "false")
    }

    /// A value of this object as the API server will get it, as far as its syntax goes. kustomize fills in
    /// `$(VAR)` only after every function has run, and Flux fills in `${VAR}` later still.
    pub fn as_sent(&self, value: Value) -> Value {
        match value {
            _ if !self.is_in_a_kustomize_build() => value,
            Value::String(text) if text.contains("$(") || text.contains("${") => "filled-in-later".into(),
            Value::Object(map) => map.into_iter().map(|(key, value)| (key, self.as_sent(value))).collect(),
            Value::Array(items) => items.into_iter().map(|item| self.as_sent(item)).collect(),
            other => other,
        }
    }

    /// It came from a cluster, directly or through `kubectl get`, and not from a renderer.
    pub fn is_from_a_cluster(&self) -> bool {
        matches!(self.origin.place, Place::Cluster { .. })
            || self.has("metadata.uid")
            || self.has("metadata.resourceVersion")
            || self.has("metadata.managedFields")
    }

    /// The pod-bearing object that made this one, if one did. An owner that is not its controller only has
    /// it deleted along with itself.
    pub fn controller(&self, kinds: &Kinds) -> Option<Id> {
        self.origin.node.at("metadata.ownerReferences")?.items()?.find_map(|owner| {
            let text = |key| owner.get(key).and_then(Node::as_str);
            let kind = kinds.find(text("apiVersion").map(group_of), text("kind")?)?;
            kind.template
                .as_ref()
                .filter(|_| owner.get("controller").is_some_and(|flag| flag.value() == true))?;
            Some(Id::of(kind, text("name")?.to_owned(), self.id.namespace.clone()))
        })
    }

    /// An Argo Rollout may run another workload's template instead of one of its own: that one's kind and name.
    pub fn template_lender(&self) -> Option<(&str, &str)> {
        if !self.kind.is("argoproj.io", "Rollout") {
            return None;
        }
        Some((
            self.text("spec.workloadRef.kind").unwrap_or("Deployment"),
            self.text("spec.workloadRef.name")?,
        ))
    }

    pub fn template_path(&self) -> Option<Path> {
        self.kind.template.as_deref().filter(|_| self.template_lender().is_none()).map(Path::dotted)
    }

    pub fn pod_labels_path(&self) -> Option<Path> {
        Some(self.template_path()?.join("metadata.labels"))
    }

    /// Labels that cannot be read count as none here; validation reports them.
    pub fn pod_labels(&self) -> Option<Labels> {
        Some(labels::read(&self.get(&self.pod_labels_path()?)).unwrap_or_default())
    }

    /// The names of a Service's target ports, or of a pod template's ports. `None` where those are not shown.
    pub fn port_names(&self) -> Option<Vec<String>> {
        let (spec, patterns) = if self.kind.is("", "Service") {
            (self.origin.node.get("spec")?, &["ports[].targetPort"][..])
        } else {
            let template = self.origin.node.find(&self.template_path()?)?;
            (template.get("spec")?, &["containers[].ports[].name", "initContainers[].ports[].name"][..])
        };
        let paths = patterns.iter().flat_map(|pattern| spec.expand(pattern));
        Some(paths.filter_map(|path| Some(spec.find(&path)?.as_str()?.to_owned())).collect())
    }

    /// Where its immutable selector is, if the author is the one to write it.
    pub fn selector_path(&self) -> Option<Path> {
        let keys = self.kind.selector.as_deref()?;
        let may_be_omitted = self.has_defaulted_selector() || self.template_lender().is_some();
        let is_generated = self.kind.is_job() && self.field("spec.manualSelector") != true;
        let is_omitted = may_be_omitted && !self.has(keys);
        (!is_generated && !is_omitted).then(|| Path::dotted(keys))
    }

    /// Before `apps/v1`, a missing selector was copied from the pod labels.
    pub fn has_defaulted_selector(&self) -> bool {
        matches!(self.api_version.as_str(), "extensions/v1beta1" | "apps/v1beta1")
            && !self.has("spec.selector")
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

impl Id {
    pub fn of(kind: &Kind, name: String, namespace: Option<String>) -> Self {
        Self { kind: kind.kind.clone(), group: kind.group.clone(), name, namespace }
    }

    pub fn in_namespace(&self, namespace: Option<&str>) -> Self {
        let Self { kind, group, name, .. } = self;
        Self {
            kind: kind.clone(),
            group: group.clone(),
            name: name.clone(),
            namespace: namespace.map(String::from),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(out, "{} {namespace}/{}", self.kind, self.name),
            None => write!(out, "{} {}", self.kind, self.name),
        }
    }
}
