//! The ways in which kinds write a selector over pods.

use serde::Deserialize;

use super::{NAME_LABEL, Selector, Term, labels};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Form {
    /// `matchLabels` and `matchExpressions`.
    #[default]
    LabelSelector,
    /// A plain map, as in a Service. Empty, it selects nothing in particular.
    Labels,
    /// A label selector whose keys may name a source, as in `k8s:app`, or a namespace.
    Cilium,
    /// An expression in a string, as in `app == 'web'`.
    Calico,
}

pub const CILIUM_NAMESPACE_KEY: &str = "io.kubernetes.pod.namespace";
const CILIUM_CLUSTER_KEY: &str = "io.cilium.k8s.policy.cluster";

/// By default Cilium leaves labels that begin like this out of a pod's identity, so no policy can match them.
const NOT_IN_CILIUM_IDENTITY: [&str; 14] = [
    "annotation",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-completion-index",
    "controller-revision-hash",
    "controller-uid",
    "etcd_node",
    "io.kubernetes",
    "k8s.io",
    "kubernetes.io",
    "pod-template-generation",
    "pod-template-hash",
    "statefulset.kubernetes.io/pod-name",
    "topology.kubernetes.io",
];

impl Form {
    pub fn holds_expressions(self) -> bool {
        self != Self::Labels
    }

    /// Whether a term on this pod label has any effect.
    pub fn honours(self, key: &str) -> bool {
        let is_left_out = key.contains("beta.kubernetes.io")
            || NOT_IN_CILIUM_IDENTITY.iter().any(|start| key.starts_with(start));
        self != Self::Cilium || !is_left_out
    }

    /// The terms about labels that a pod template can have, with their keys as the template spells them.
    pub fn template_terms(self, written: &Selector) -> Selector {
        written.filtered(|key| !self.is_in_no_template(key)).with_keys(|key| self.label_key(key).to_owned())
    }

    /// The other terms. They pick a replica, a revision, a namespace or a service account, and never change.
    pub fn other_terms(self, written: &Selector) -> Selector {
        written.filtered(|key| self.is_in_no_template(key))
    }

    /// The terms that are about the pod's namespace, as a selector over namespaces.
    pub fn namespace_terms(self, written: &Selector) -> Selector {
        let as_namespace_label = |key: &str| match (self, self.label_key(key)) {
            (Self::Cilium, CILIUM_NAMESPACE_KEY) | (Self::Calico, "projectcalico.org/namespace") => {
                Some(NAME_LABEL.to_owned())
            }
            (Self::Cilium, key) => key.strip_prefix("io.cilium.k8s.namespace.labels.").map(String::from),
            _ => None,
        };
        written
            .filtered(|key| as_namespace_label(key).is_some())
            .with_keys(|key| as_namespace_label(key).unwrap_or_default())
    }

    /// It names a cluster of a Cilium mesh. Nothing in a manifest says whether that is this one.
    pub fn names_a_cluster(self, written: &Selector) -> bool {
        let is_about_a_cluster =
            |term: Term| self.label_key(term.key) == CILIUM_CLUSTER_KEY && !term.values.is_empty();
        self == Self::Cilium && written.terms().any(is_about_a_cluster)
    }

    /// `k8s:app` and `any:app` are Cilium's ways to write the pod label `app`.
    pub fn label_key(self, key: &str) -> &str {
        let without_source = key.strip_prefix("k8s:").or_else(|| key.strip_prefix("any:"));
        without_source.filter(|_| self == Self::Cilium).unwrap_or(key)
    }

    fn is_in_no_template(self, key: &str) -> bool {
        let key = self.label_key(key);
        labels::is_per_replica(key)
            || labels::is_per_revision(key)
            || match self {
                Self::Cilium => key == CILIUM_NAMESPACE_KEY || key.starts_with("io.cilium.k8s."),
                Self::Calico => key.starts_with("projectcalico.org/"),
                Self::LabelSelector | Self::Labels => false,
            }
    }
}
