//! The syntaxes in which different kinds write a selector over pods.
//!
//! A Service has a plain map, and most other kinds have `matchLabels` and `matchExpressions`. Cilium and Calico
//! also have special keys that are not pod labels, such as one for the pod's namespace.

use serde::Deserialize;

use super::{NAME_LABEL, Selector, Term, labels};

/// The syntax of a selector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Form {
    /// A label selector with `matchLabels` and `matchExpressions`.
    #[default]
    LabelSelector,
    /// A plain map of labels, as in a Service. An empty map counts as having no selector.
    Labels,
    /// A Cilium selector. Its keys may have a source prefix, as in `k8s:app`, or refer to the pod's namespace.
    Cilium,
    /// A Calico expression in a string, as in `app == 'web'`.
    Calico,
}

pub const CILIUM_NAMESPACE_KEY: &str = "io.kubernetes.pod.namespace";
const CILIUM_CLUSTER_KEY: &str = "io.cilium.k8s.policy.cluster";

/// By default, Cilium leaves labels with these prefixes out of a pod's identity, so no Cilium policy can match
/// them.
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
    /// Whether this syntax can express more than `key=value`, such as `app in (a,b)`.
    pub fn holds_expressions(self) -> bool {
        self != Self::Labels
    }

    /// Whether a selector in this syntax can match on this pod label. Only Cilium ignores some labels.
    pub fn can_match_on(self, key: &str) -> bool {
        let is_left_out = key.contains("beta.kubernetes.io")
            || NOT_IN_CILIUM_IDENTITY.iter().any(|start| key.starts_with(start));
        self != Self::Cilium || !is_left_out
    }

    /// The terms on labels that a pod template can have. Their keys are spelled as in the template, so `k8s:app`
    /// becomes `app`.
    pub fn template_terms(self, written: &Selector) -> Selector {
        written.filtered(|key| !self.is_in_no_template(key)).with_keys(|key| self.label_key(key).to_owned())
    }

    /// The terms on keys that no pod template has. They pick a replica, a revision, a namespace or a service
    /// account, and a repair never changes them.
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

    /// Whether the selector names a cluster in a Cilium ClusterMesh. No manifest says whether that is the local
    /// cluster.
    pub fn names_a_cluster(self, written: &Selector) -> bool {
        let is_about_a_cluster =
            |term: Term| self.label_key(term.key) == CILIUM_CLUSTER_KEY && !term.values.is_empty();
        self == Self::Cilium && written.terms().any(is_about_a_cluster)
    }

    /// The pod label that a selector's key refers to. Cilium can write the label `app` as `k8s:app` or `any:app`.
    pub fn label_key(self, key: &str) -> &str {
        if self != Self::Cilium {
            return key;
        }
        key.strip_prefix("k8s:").or_else(|| key.strip_prefix("any:")).unwrap_or(key)
    }

    /// Whether the key is supplied by a controller or by the network plugin, and so is in no pod template.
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
