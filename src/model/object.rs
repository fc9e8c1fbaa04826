//! A Kubernetes object from a render, a file or a cluster, and the questions that the rest of the program asks
//! about it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Host, Kind, Kinds, Labels, Origin, Place, labels};
use crate::yaml::{Node, Path};

/// With the value `"true"`, this annotation tells selector-guard to leave the object alone.
pub const IGNORE_ANNOTATION: &str = "selector-guard.dev/ignore";

/// Identifies an object. `namespace` is `None` if the manifest names none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id {
    pub kind: String,
    pub group: String,
    pub name: String,
    pub namespace: Option<String>,
}

/// One Kubernetes object. Fields are read from the parsed document on demand, so that no object is in memory twice.
#[derive(Clone)]
pub struct Object {
    pub id: Id,
    pub api_version: String,
    pub kind: Arc<Kind>,
    pub origin: Origin,
    /// The program that applies the object. It decides which annotations count: Helm ignores those of Argo CD.
    pub host: Host,
}

impl Object {
    /// Wraps a parsed document. `api_version` is passed separately, because the items of a typed list such as a
    /// `DeploymentList` have none of their own.
    pub fn new(kind: Arc<Kind>, api_version: &str, origin: Origin) -> Self {
        let field = |path| labels::text_of(&origin.node.at(path)?.value()).filter(|text| !text.is_empty());
        let id = Id::of(&kind, field("metadata.name").unwrap_or_default(), field("metadata.namespace"));
        Self { id, api_version: api_version.to_owned(), kind, origin, host: Host::default() }
    }

    pub fn body(&self) -> Value {
        self.origin.value()
    }

    /// Returns another version of the same object, with `body` as its content.
    pub fn with_body(&self, body: &Value) -> Self {
        Self { origin: self.origin.descend(&Node::from(body)), ..self.clone() }
    }

    /// The value at this path, or null if the object has none there.
    pub fn get(&self, path: &Path) -> Value {
        self.origin.node.find(path).map(Node::value).unwrap_or_default()
    }

    /// As [`get`](Self::get), for a path that is written with dots, such as `spec.replicas`.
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

    /// The object's `metadata.labels`. Malformed labels count as no labels, since the API server will refuse them
    /// anyway.
    pub fn labels(&self) -> Labels {
        labels::read(&self.field("metadata.labels")).unwrap_or_default()
    }

    pub fn is_ignored(&self) -> bool {
        self.annotation(IGNORE_ANNOTATION) == Some("true")
    }

    /// Whether the object is a Helm or Argo CD hook. A hook is recreated on each run, so none of its fields is
    /// immutable.
    pub fn is_hook(&self) -> bool {
        self.host.is_hook(self)
    }

    /// Whether the object is a hook such as a Job or a Pod. A Deployment that is a hook does not count, because it
    /// keeps running and may well have a Service of its own.
    pub fn is_short_lived_hook(&self) -> bool {
        self.is_hook() && (self.kind.selector.is_none() || self.kind.is_job())
    }

    /// Whether a changed immutable field of this object is neither pinned nor reported as an error. That is so if
    /// the user has told selector-guard to ignore the object, or if the program that applies it never updates it in
    /// place.
    pub fn is_exempt(&self) -> bool {
        self.is_ignored() || !self.host.updates_in_place(self)
    }

    /// Names the Helm release, Argo CD Application, Flux Kustomization or kubectl ApplySet that a live object
    /// belongs to. This matters because each of those tools can delete an object that it once applied and that its
    /// manifests no longer have.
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

    /// The names of the PersistentVolumeClaims that the pod template mounts. Returns `None` if the object has no
    /// pod spec.
    pub fn mounted_claims(&self) -> Option<Vec<String>> {
        let spec = self.origin.node.find(&self.template_path()?)?.get("spec")?;
        let paths = spec.expand("volumes[].persistentVolumeClaim.claimName");
        Some(paths.iter().filter_map(|path| Some(spec.find(path)?.as_str()?.to_owned())).collect())
    }

    /// The name of the Helm release that installed this object, from the annotation that Helm adds as it applies
    /// it.
    pub fn helm_release(&self) -> Option<&str> {
        self.annotation("meta.helm.sh/release-name")
    }

    /// The name of the object's Helm release, even for a rendered object. A render does not have Helm's annotation
    /// yet, but most charts also put the release's name in a label.
    pub fn release(&self) -> Option<&str> {
        let labelled = |tool: &str, release: &str| {
            if self.label(tool) == Some("Helm") { self.label(release) } else { None }
        };
        self.helm_release()
            .or_else(|| labelled("app.kubernetes.io/managed-by", "app.kubernetes.io/instance"))
            .or_else(|| labelled("heritage", "release"))
    }

    /// Whether `selector-guard migrate` can move this workload to another selector.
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

    /// Whether a controller, such as an operator, owns this object. The controller would undo any change that a
    /// person made.
    pub fn is_an_operators(&self) -> bool {
        let mut owners =
            self.origin.node.at("metadata.ownerReferences").and_then(Node::items).into_iter().flatten();
        owners.any(|owner| owner.get("controller").is_some_and(|flag| flag.value() == true))
    }

    /// Whether kustomize passed this object to a KRM function. kustomize may still change the object after the
    /// function has run.
    pub fn is_in_a_kustomize_build(&self) -> bool {
        self.annotation("kustomize.config.k8s.io/id").is_some()
    }

    /// Whether the object is only configuration for the build. kustomize passes it to functions, and leaves it out
    /// of its output.
    pub fn is_local_config(&self) -> bool {
        self.annotation("config.kubernetes.io/local-config").is_some_and(|value| value != "false")
    }

    /// Prepares a value of this object for a syntax check, by replacing each string that has a variable with a
    /// valid placeholder. This only applies inside a kustomize build: kustomize fills in `$(VAR)` after every
    /// function has run, and Flux fills in `${VAR}` later still, so the API server never sees them.
    pub fn as_sent(&self, value: Value) -> Value {
        match value {
            _ if !self.is_in_a_kustomize_build() => value,
            Value::String(text) if text.contains("$(") || text.contains("${") => "filled-in-later".into(),
            Value::Object(map) => map.into_iter().map(|(key, value)| (key, self.as_sent(value))).collect(),
            Value::Array(items) => items.into_iter().map(|item| self.as_sent(item)).collect(),
            other => other,
        }
    }

    /// Whether the object was read from a cluster, directly or through `kubectl get`, and was not rendered.
    pub fn is_from_a_cluster(&self) -> bool {
        matches!(self.origin.place, Place::Cluster { .. })
            || self.has("metadata.uid")
            || self.has("metadata.resourceVersion")
            || self.has("metadata.managedFields")
    }

    /// The workload that controls this object, such as a Pod's ReplicaSet. Only an owner reference with
    /// `controller: true` counts, since any other merely has the object deleted along with its owner.
    pub fn controller(&self, kinds: &Kinds) -> Option<Id> {
        self.origin.node.at("metadata.ownerReferences")?.items()?.find_map(|owner| {
            let text = |key| owner.get(key).and_then(Node::as_str);
            let kind = kinds.find(text("apiVersion").map(group_of), text("kind")?)?;
            let is_controller = owner.get("controller").is_some_and(|flag| flag.value() == true);
            if kind.template.is_none() || !is_controller {
                return None;
            }
            Some(Id::of(kind, text("name")?.to_owned(), self.id.namespace.clone()))
        })
    }

    /// For an Argo Rollout with `spec.workloadRef`, the kind and name of the workload whose pod template the
    /// Rollout runs.
    pub fn template_lender(&self) -> Option<(&str, &str)> {
        if !self.kind.is("argoproj.io", "Rollout") {
            return None;
        }
        Some((
            self.text("spec.workloadRef.kind").unwrap_or("Deployment"),
            self.text("spec.workloadRef.name")?,
        ))
    }

    /// The path of the object's pod template. Returns `None` if it has none, or if it borrows another workload's.
    pub fn template_path(&self) -> Option<Path> {
        let keys = self.kind.template.as_deref()?;
        if self.template_lender().is_some() { None } else { Some(Path::dotted(keys)) }
    }

    pub fn pod_labels_path(&self) -> Option<Path> {
        Some(self.template_path()?.join("metadata.labels"))
    }

    /// The labels of the pod template, or `None` if the object has no template. Malformed labels count as no labels
    /// here, because validation reports them.
    pub fn pod_labels(&self) -> Option<Labels> {
        Some(labels::read(&self.get(&self.pod_labels_path()?)).unwrap_or_default())
    }

    /// The named target ports of a Service, or the names of a pod template's container ports. Returns `None` if the
    /// object has no such spec.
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

    /// The path of the workload's immutable selector. Returns `None` if the manifest is not what sets the selector,
    /// as with a Job, whose selector the API server generates.
    pub fn selector_path(&self) -> Option<Path> {
        let keys = self.kind.selector.as_deref()?;
        let may_be_omitted = self.has_defaulted_selector() || self.template_lender().is_some();
        let is_generated = self.kind.is_job() && self.field("spec.manualSelector") != true;
        let is_omitted = may_be_omitted && !self.has(keys);
        (!is_generated && !is_omitted).then(|| Path::dotted(keys))
    }

    /// Whether the object omits its selector and uses an old API version, in which the API server copied it from
    /// the pod labels.
    pub fn has_defaulted_selector(&self) -> bool {
        matches!(self.api_version.as_str(), "extensions/v1beta1" | "apps/v1beta1")
            && !self.has("spec.selector")
    }
}

/// The API group of an `apiVersion`: `apps` for `apps/v1`, and the empty string for `v1`.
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
