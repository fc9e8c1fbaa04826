//! The table of which kind keeps its selectors and pod labels where.

use std::sync::Arc;

use serde::Deserialize;

use super::Form;
use super::table::{built_in, service_monitors};

/// A row of the table. Paths are keys joined by dots, and `key[]` stands for each item of a list.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Kind {
    /// The API group, without a version. Empty for the core group.
    #[serde(default)]
    pub group: String,
    pub kind: String,
    /// The pod template.
    pub template: Option<String>,
    /// The immutable label selector. Leave it out where the selector may change.
    pub selector: Option<String>,
    /// Further fields that can neither change nor be repaired.
    #[serde(default)]
    pub immutable: Vec<String>,
    /// The volume claim templates, if they are immutable.
    pub claims: Option<String>,
    /// Its other selectors over pods.
    #[serde(default)]
    pub consumers: Vec<ConsumerField>,
    /// The `kind` and `name` of the workload that it scales.
    pub scale_target: Option<String>,
    /// Its objects are in no namespace, whatever their `metadata` says.
    #[serde(skip)]
    pub is_cluster_wide: bool,
}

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
    /// It cannot change once the object exists, so it is pinned as a workload's selector is.
    #[serde(default)]
    pub immutable: bool,
}

/// What selecting a pod does, which decides what a change of the selector could break.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// A budget, a monitor or a placement term.
    #[default]
    Other,
    /// It sends traffic to the pods. A terminating pod gets none, so it holds nothing back.
    Service,
    /// A policy applies to the pods.
    Policy,
    /// A policy lets the pods in, or shuts them out.
    Grant,
    /// A grant in a list of alternatives, to which another can be added.
    Peer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Reach {
    /// The object's own namespace.
    #[default]
    Own,
    /// Every namespace.
    All,
    /// As `namespaces` and `namespaceSelector` beside the selector say; without them, its own.
    Beside,
    /// The same, but without them, every namespace.
    BesideOrAll,
    /// As a PodMonitor's `namespaceSelector` says, with `any` or `matchNames`.
    Monitor,
    /// Only the pods of the Service that `spec.host` names, as for an Istio subset.
    Host,
    /// Its own, except that from `istio-system` it applies to all.
    Mesh,
}

impl Role {
    /// It decides access, so one pod too many is as bad as one too few.
    pub fn is_policy(self) -> bool {
        matches!(self, Self::Policy | Self::Grant | Self::Peer)
    }

    /// Losing its pods is an outage, or takes a policy off them.
    pub fn must_keep_its_pods(self) -> bool {
        self != Self::Other
    }
}

pub struct Kinds {
    rows: Vec<Arc<Kind>>,
    /// How many of them, from the first, the config added.
    added: usize,
    /// Rows whose selector is over Services. It is checked, and never repaired.
    pub service_monitors: Vec<Arc<Kind>>,
}

impl Kinds {
    /// The built-in table, under rows that add to it or replace its own.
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

    /// With no group given, the first row of that name.
    pub fn find(&self, group: Option<&str>, kind: &str) -> Option<&Arc<Kind>> {
        let group = match (group, kind) {
            (Some("extensions"), "NetworkPolicy") => Some("networking.k8s.io"),
            (Some("extensions"), _) => Some("apps"),
            _ => group,
        };
        self.rows.iter().find(|row| row.kind == kind && group.is_none_or(|group| row.group == group))
    }

    /// The group of the first built-in row of this name.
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

    /// Its whole pod template is immutable, and its selector is generated unless `manualSelector` is set.
    pub fn is_job(&self) -> bool {
        self.is("batch", "Job")
    }

    /// Its pods run to an end, and serve nothing.
    pub fn is_batch(&self) -> bool {
        self.group == "batch"
    }

    /// Has pods or selects them, as opposed to only telling something about those that do.
    pub fn is_tracked(&self) -> bool {
        self.template.is_some() || self.selector.is_some() || !self.consumers.is_empty()
    }

    pub fn has_subsets(&self) -> bool {
        self.consumers.iter().any(|field| field.namespaces == Reach::Host)
    }

    pub fn reaches_other_namespaces(&self) -> bool {
        self.consumers
            .iter()
            .any(|field| field.namespaces != Reach::Own || matches!(field.form, Form::Cilium | Form::Calico))
    }

    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), ..Self::default() }
    }
}
