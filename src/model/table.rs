//! The built-in table of kinds: where each workload keeps its pod template, and where other kinds keep their
//! selectors.

use super::kinds::{ConsumerField, Reach};
use super::{Form, Kind, Role};

use super::kinds::Reach::{All, Beside, BesideOrAll, Host, Mesh, Monitor, Own};
use super::kinds::Role::{Grant, Other, Peer, Policy, Service};

/// The paths, within a pod template, of the selectors in its affinity and topology spread terms.
pub const PLACEMENT_TERMS: [&str; 5] = [
    "spec.topologySpreadConstraints[].labelSelector",
    "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[].labelSelector",
    "spec.affinity.podAffinity.preferredDuringSchedulingIgnoredDuringExecution[].podAffinityTerm.labelSelector",
    "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[].labelSelector",
    "spec.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution[].podAffinityTerm.labelSelector",
];

/// The built-in rows.
///
/// If two rows have the same kind name, such as `NetworkPolicy`, a lock entry without a group means the first. So
/// Kubernetes' own kinds must stay ahead of custom resources.
#[rustfmt::skip]
pub fn built_in() -> Vec<Kind> {
    use Form::{LabelSelector, Labels};
    let row = Kind::new;
    vec![
        row("apps", "Deployment").workload(),
        row("apps", "DaemonSet").workload(),
        row("apps", "ReplicaSet").workload(),
        Kind { claims: Some("spec.volumeClaimTemplates".into()), ..row("apps", "StatefulSet").stateful() },
        row("batch", "Job").workload(),
        row("argoproj.io", "Rollout").workload(),
        row("apps.kruise.io", "CloneSet").workload(),
        row("apps.kruise.io", "DaemonSet").workload(),
        row("apps.kruise.io", "StatefulSet").stateful(),

        row("", "Pod").pods(""),
        row("", "ReplicationController").pods("spec.template"),
        row("batch", "CronJob").pods("spec.jobTemplate.spec.template"),

        row("", "Service").selects("spec.selector", Labels, Service, Own),
        row("policy", "PodDisruptionBudget").selects("spec.selector", LabelSelector, Other, Own),
        row("networking.k8s.io", "NetworkPolicy")
            .selects("spec.podSelector", LabelSelector, Policy, Own)
            .selects("spec.ingress[].from[].podSelector", LabelSelector, Peer, Beside)
            .selects("spec.egress[].to[].podSelector", LabelSelector, Peer, Beside),
        row("policy.networking.k8s.io", "AdminNetworkPolicy").admin_rules(),
        row("policy.networking.k8s.io", "BaselineAdminNetworkPolicy").admin_rules(),
        row("policy.networking.k8s.io", "ClusterNetworkPolicy").admin_rules(),

        row("monitoring.coreos.com", "PodMonitor").selects("spec.selector", LabelSelector, Other, Monitor),
        row("operator.victoriametrics.com", "VMPodScrape").selects("spec.selector", LabelSelector, Other, Monitor),
        row("monitoring.googleapis.com", "PodMonitoring").selects("spec.selector", LabelSelector, Other, Own),
        row("monitoring.googleapis.com", "ClusterPodMonitoring").selects("spec.selector", LabelSelector, Other, All),

        row("security.istio.io", "AuthorizationPolicy").selects("spec.selector.matchLabels", Labels, Policy, Mesh),
        row("security.istio.io", "RequestAuthentication").selects("spec.selector.matchLabels", Labels, Policy, Mesh),
        row("security.istio.io", "PeerAuthentication").selects("spec.selector.matchLabels", Labels, Policy, Own),
        row("telemetry.istio.io", "Telemetry").selects("spec.selector.matchLabels", Labels, Other, Own),
        row("extensions.istio.io", "WasmPlugin").selects("spec.selector.matchLabels", Labels, Other, Mesh),
        row("networking.istio.io", "ProxyConfig").selects("spec.selector.matchLabels", Labels, Other, Own),
        row("networking.istio.io", "DestinationRule")
            .selects("spec.workloadSelector.matchLabels", Labels, Other, Own)
            .selects("spec.subsets[].labels", Labels, Service, Host),
        row("networking.istio.io", "EnvoyFilter").selects("spec.workloadSelector.labels", Labels, Other, Mesh),
        row("networking.istio.io", "ServiceEntry").selects("spec.workloadSelector.labels", Labels, Service, Own),
        row("networking.istio.io", "Sidecar").selects("spec.workloadSelector.labels", Labels, Other, Own),
        row("networking.istio.io", "Gateway").selects("spec.selector", Labels, Other, All),
        row("policy.linkerd.io", "Server").selects("spec.podSelector", LabelSelector, Policy, Own),

        row("cilium.io", "CiliumNetworkPolicy").cilium_rules(Own),
        row("cilium.io", "CiliumClusterwideNetworkPolicy").cilium_rules(All),
        row("projectcalico.org", "NetworkPolicy").calico_rules(Own),
        row("projectcalico.org", "GlobalNetworkPolicy").calico_rules(All),
        row("crd.projectcalico.org", "NetworkPolicy").calico_rules(Own),
        row("crd.projectcalico.org", "GlobalNetworkPolicy").calico_rules(All),
        row("vpcresources.k8s.aws", "SecurityGroupPolicy").selects("spec.podSelector", LabelSelector, Grant, Own),

        row("policy.kruise.io", "PodUnavailableBudget").selects("spec.selector", LabelSelector, Other, Own).immutably(),
        row("apps.kruise.io", "PodProbeMarker").selects("spec.selector", LabelSelector, Other, Own).immutably(),

        row("autoscaling", "HorizontalPodAutoscaler").scales(),
        row("keda.sh", "ScaledObject").scales(),
        // These kinds select nothing. A Namespace's labels are needed for namespace selectors. Endpoints and
        // EndpointSlices show that a Service is meant to have no selector.
        row("", "Namespace"),
        row("", "Endpoints"),
        row("discovery.k8s.io", "EndpointSlice"),
    ]
}

/// The kinds whose selector matches the labels of Services, and not of pods.
pub fn service_monitors() -> Vec<Kind> {
    [("monitoring.coreos.com", "ServiceMonitor"), ("operator.victoriametrics.com", "VMServiceScrape")]
        .map(|(group, kind)| {
            Kind::new(group, kind).selects("spec.selector", Form::LabelSelector, Other, Monitor)
        })
        .into()
}

impl Kind {
    /// Gives the kind a pod template at this path. The empty path is for a Pod, which is its own template.
    fn pods(self, template: &str) -> Self {
        Self { template: Some(template.into()), ..self }
    }

    /// Gives the kind a pod template and an immutable selector, where a Deployment has them.
    fn workload(self) -> Self {
        Self { selector: Some("spec.selector".into()), ..self.pods("spec.template") }
    }

    /// As [`workload`](Self::workload), with the further immutable fields of a StatefulSet.
    fn stateful(self) -> Self {
        Self {
            immutable: vec!["spec.serviceName".into(), "spec.podManagementPolicy".into()],
            ..self.workload()
        }
    }

    /// Adds a field that selects pods.
    fn selects(mut self, path: &str, form: Form, role: Role, namespaces: Reach) -> Self {
        self.consumers.push(ConsumerField { path: path.into(), form, role, namespaces, immutable: false });
        self
    }

    /// Marks every selector that was added so far as immutable.
    fn immutably(mut self) -> Self {
        for field in &mut self.consumers {
            field.immutable = true;
        }
        self
    }

    fn scales(self) -> Self {
        Self { scale_target: Some("spec.scaleTargetRef".into()), ..self }
    }

    fn admin_rules(self) -> Self {
        self.selects("spec.subject.pods.podSelector", Form::LabelSelector, Policy, BesideOrAll)
            .selects("spec.ingress[].from[].pods.podSelector", Form::LabelSelector, Peer, BesideOrAll)
            .selects("spec.egress[].to[].pods.podSelector", Form::LabelSelector, Peer, BesideOrAll)
    }

    fn cilium_rules(mut self, reach: Reach) -> Self {
        // A pod must meet every item of `fromRequires` or `toRequires`. Adding an item there would admit fewer pods
        // and not more, so those selectors have the role `Grant` and not `Peer`.
        const SELECTORS: [(&str, Role); 9] = [
            ("endpointSelector", Policy),
            ("ingress[].fromEndpoints[]", Peer),
            ("ingress[].fromRequires[]", Grant),
            ("ingressDeny[].fromEndpoints[]", Peer),
            ("ingressDeny[].fromRequires[]", Grant),
            ("egress[].toEndpoints[]", Peer),
            ("egress[].toRequires[]", Grant),
            ("egressDeny[].toEndpoints[]", Peer),
            ("egressDeny[].toRequires[]", Grant),
        ];
        for rule in ["spec", "specs[]"] {
            for (selector, role) in SELECTORS {
                self = self.selects(&format!("{rule}.{selector}"), Form::Cilium, role, reach);
            }
        }
        self
    }

    fn calico_rules(mut self, reach: Reach) -> Self {
        self = self.selects("spec.selector", Form::Calico, Policy, reach);
        for end in ["ingress[].source", "ingress[].destination", "egress[].source", "egress[].destination"] {
            for field in ["selector", "notSelector"] {
                self = self.selects(&format!("spec.{end}.{field}"), Form::Calico, Grant, reach);
            }
        }
        self
    }
}
