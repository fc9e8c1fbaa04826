//! The built-in rows of the kinds table.

use super::kinds::{ConsumerField, Reach};
use super::{Form, Kind, Role};

use super::kinds::Reach::{All, Beside, BesideOrAll, Host, Mesh, Monitor, Own};
use super::kinds::Role::{Grant, Other, Peer, Policy, Service};

/// The selectors inside every pod template.
pub const PLACEMENT_TERMS: [&str; 5] = [
    "spec.topologySpreadConstraints[].labelSelector",
    "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[].labelSelector",
    "spec.affinity.podAffinity.preferredDuringSchedulingIgnoredDuringExecution[].podAffinityTerm.labelSelector",
    "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[].labelSelector",
    "spec.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution[].podAffinityTerm.labelSelector",
];

/// A lock gives no group for the first row of a name, so Kubernetes' own kinds must stay first.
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
        // For namespace selectors, and to tell a Service that is meant to have no selector.
        row("", "Namespace"),
        row("", "Endpoints"),
        row("discovery.k8s.io", "EndpointSlice"),
    ]
}

/// The kinds that select Services by their labels, and not pods.
pub fn service_monitors() -> Vec<Kind> {
    [("monitoring.coreos.com", "ServiceMonitor"), ("operator.victoriametrics.com", "VMServiceScrape")]
        .map(|(group, kind)| {
            Kind::new(group, kind).selects("spec.selector", Form::LabelSelector, Other, Monitor)
        })
        .into()
}

impl Kind {
    fn pods(self, template: &str) -> Self {
        Self { template: Some(template.into()), ..self }
    }

    fn workload(self) -> Self {
        Self { selector: Some("spec.selector".into()), ..self.pods("spec.template") }
    }

    fn stateful(self) -> Self {
        Self {
            immutable: vec!["spec.serviceName".into(), "spec.podManagementPolicy".into()],
            ..self.workload()
        }
    }

    fn selects(mut self, path: &str, form: Form, role: Role, namespaces: Reach) -> Self {
        self.consumers.push(ConsumerField { path: path.into(), form, role, namespaces, immutable: false });
        self
    }

    fn immutably(mut self) -> Self {
        self.consumers.iter_mut().for_each(|field| field.immutable = true);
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
        // A pod must meet every item of `fromRequires`, so those are no peers to which another can be added.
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
