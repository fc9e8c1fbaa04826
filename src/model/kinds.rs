//! The table that says where each kind keeps its selectors and its pod template.
//!
//! The built-in rows are in `table.rs`, and a config can add more. The doc comments on the types that a config can
//! contain are also the descriptions in `krm/selector-guard.schema.json`.

use std::sync::Arc;

use serde::Deserialize;

use super::Form;
use super::table::{built_in, service_monitors};

/// Describes where one kind keeps its selectors and its pod template. A path is a list of keys joined by dots, and
/// `key[]` stands for each item of a list, as in `spec.ingress[].from[].podSelector`.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Kind {
    /// The API group, without a version. Empty for the core group.
    #[serde(default)]
    pub group: String,
    pub kind: String,
    /// The path of the pod template, such as `spec.template`.
    pub template: Option<String>,
    /// The path of the workload's immutable label selector. Leave it out if the selector may change.
    pub selector: Option<String>,
    /// The paths of other immutable fields. A change to one of them is reported, and cannot be repaired.
    #[serde(default)]
    pub immutable: Vec<String>,
    /// The path of the volume claim templates, if they are immutable.
    pub claims: Option<String>,
    /// The kind's other selectors over pods, such as a Service's `spec.selector`.
    #[serde(default)]
    pub consumers: Vec<ConsumerField>,
    /// For an autoscaler, the path of the mapping that has the `kind` and `name` of the workload that it scales.
    pub scale_target: Option<String>,
    /// Whether objects of this kind are in no namespace, whatever their `metadata.namespace` says.
    #[serde(skip)]
    pub is_cluster_wide: bool,
}

/// A field that selects pods, other than a workload's own selector.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ConsumerField {
    pub path: String,
    #[serde(default)]
    pub form: Form,
    #[serde(default)]
    pub role: Role,
    #[serde(default)]
    pub namespaces: Reach,
    /// Whether the selector cannot change once the object exists. If so, it is pinned as a workload's selector is.
    #[serde(default)]
    pub immutable: bool,
}

/// What the selector does to the pods that it matches. This decides what a change of the selector could break.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// The selector decides neither traffic nor access, as in a PodDisruptionBudget, a PodMonitor or an affinity
    /// term.
    #[default]
    Other,
    /// The selector sends traffic to the pods. Terminating pods get no traffic, so it does not have to go on
    /// matching them.
    Service,
    /// The selector chooses the pods that a policy applies to, as a NetworkPolicy's `spec.podSelector` does.
    Policy,
    /// The selector chooses the pods that a policy allows or denies.
    Grant,
    /// Like `grant`, but the selector is in a list of alternatives, such as a NetworkPolicy's `from`. A repair may
    /// add another item to that list.
    Peer,
}

/// The namespaces in which a selector matches pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Reach {
    /// The object's own namespace.
    #[default]
    Own,
    /// Every namespace.
    All,
    /// The namespaces given by the `namespaces` and `namespaceSelector` fields next to the selector. Without those
    /// fields, the object's own namespace.
    Beside,
    /// Like `beside`, but without those fields, every namespace.
    BesideOrAll,
    /// The namespaces given by a `namespaceSelector` with `any` or `matchNames`, as in a PodMonitor.
    Monitor,
    /// Only the pods of the Service that `spec.host` names, as for an Istio subset.
    Host,
    /// The object's own namespace, or every namespace if the object is in `istio-system`.
    Mesh,
}

impl Role {
    /// Whether the selector decides access. If so, matching one pod too many is as bad as matching one too few.
    pub fn is_policy(self) -> bool {
        matches!(self, Self::Policy | Self::Grant | Self::Peer)
    }

    /// Whether it is serious for the selector to stop matching its pods: that would cause an outage, or take a
    /// policy off them.
    pub fn must_keep_its_pods(self) -> bool {
        self != Self::Other
    }
}

/// Every kind that selector-guard knows: the config's rows first, and then the built-in rows.
pub struct Kinds {
    rows: Vec<Arc<Kind>>,
    /// How many rows at the start of `rows` came from the config.
    added: usize,
    /// The kinds that select Services and not pods, such as ServiceMonitor. Their selectors are checked, but never
    /// repaired.
    pub service_monitors: Vec<Arc<Kind>>,
}

impl Kinds {
    /// The built-in table plus the config's rows. A row from the config overrides a built-in row for the same kind.
    pub fn with(added: &[Kind]) -> Self {
        let mut rows: Vec<_> = added.iter().cloned().map(Arc::new).collect();
        rows.extend(built_in().into_iter().map(Arc::new));
        Self {
            rows,
            added: added.len(),
            service_monitors: service_monitors().into_iter().map(Arc::new).collect(),
        }
    }

    /// The rows that the config added.
    pub fn added(&self) -> &[Arc<Kind>] {
        &self.rows[..self.added]
    }

    /// Finds the row for a kind. If `group` is `None`, the first row with that kind's name is taken. The old
    /// `extensions` group is treated as the group that replaced it.
    pub fn find(&self, group: Option<&str>, kind: &str) -> Option<&Arc<Kind>> {
        let group = match (group, kind) {
            (Some("extensions"), "NetworkPolicy") => Some("networking.k8s.io"),
            (Some("extensions"), _) => Some("apps"),
            _ => group,
        };
        self.rows.iter().find(|row| row.kind == kind && group.is_none_or(|group| row.group == group))
    }

    /// The API group of the first built-in row for this kind. A lock means that group when it gives none.
    pub fn built_in_group(&self, kind: &str) -> Option<&str> {
        self.rows[self.added..].iter().find(|row| row.kind == kind).map(|row| row.group.as_str())
    }

    pub fn rows(&self) -> impl Iterator<Item = &Arc<Kind>> {
        self.rows.iter()
    }
}

impl Kind {
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group == group
    }

    /// Whether this is the Job kind, which is special in two ways. A Job's whole pod template is immutable, and its
    /// selector is generated unless `manualSelector` is set.
    pub fn is_job(&self) -> bool {
        self.is("batch", "Job")
    }

    /// Whether this is a Job or a CronJob, whose pods run to completion and serve no traffic.
    pub fn is_batch(&self) -> bool {
        self.group == "batch"
    }

    /// Whether objects of this kind have pods or select pods. Other kinds in the table, such as Namespace or
    /// HorizontalPodAutoscaler, only supply information about those that do.
    pub fn is_tracked(&self) -> bool {
        self.template.is_some() || self.selector.is_some() || !self.consumers.is_empty()
    }

    /// Whether this kind selects among a Service's pods, as the subsets of an Istio DestinationRule do.
    pub fn has_subsets(&self) -> bool {
        self.consumers.iter().any(|field| field.namespaces == Reach::Host)
    }

    /// Whether a selector of this kind can match pods outside its object's namespace.
    pub fn reaches_other_namespaces(&self) -> bool {
        self.consumers
            .iter()
            .any(|field| field.namespaces != Reach::Own || matches!(field.form, Form::Cilium | Form::Calico))
    }

    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), ..Self::default() }
    }
}
