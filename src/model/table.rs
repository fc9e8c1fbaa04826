//! The built-in rows of the kinds table.

use super::immutable::{FixedField, Immutability, Shape, exceptions, field};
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
    let newer = |group, kind| Kind { is_newer: true, ..Kind::new(group, kind) };
    vec![
        row("apps", "Deployment").workload().strategy("spec.strategy.type", &["spec.strategy.rollingUpdate"]),
        row("apps", "DaemonSet").workload(),
        row("apps", "ReplicaSet").workload(),
        Kind { claims: Some("spec.volumeClaimTemplates".into()), ..row("apps", "StatefulSet").stateful() }
            .strategy("spec.updateStrategy.type", &["spec.updateStrategy.rollingUpdate"]),
        row("batch", "Job").workload()
            .fixes("give the Job a new name, make it a hook, or delete it first", vec![
                field("spec.template").shaped(Shape::Pod).in_a_cluster().judged_by(exceptions::job_template),
                field("spec.completions").assigned().judged_by(exceptions::completions),
                field("spec.completionMode"),
                field("spec.podFailurePolicy"),
                field("spec.successPolicy"),
                field("spec.backoffLimitPerIndex"),
                field("spec.managedBy"),
            ])
            .reading(&["spec.parallelism", "spec.suspend", "status.startTime"])
            .defaulting(&[("completionMode", "NonIndexed"), ("status", "True")]),
        row("argoproj.io", "Rollout").workload(),
        row("apps.kruise.io", "CloneSet").workload(),
        row("apps.kruise.io", "DaemonSet").workload(),
        row("apps.kruise.io", "StatefulSet").stateful(),

        row("", "Pod").pods("")
            .fixes("give the Pod a new name, or delete it first", vec![
                field("spec").shaped(Shape::Pod).judged_by(exceptions::pod_spec),
            ])
            .defaulting(&[("restartPolicy", "Always"), ("enableServiceLinks", "true")]),
        row("", "ReplicationController").pods("spec.template"),
        row("batch", "CronJob").pods("spec.jobTemplate.spec.template"),

        row("", "Service").selects("spec.selector", Labels, Service, Own)
            .fixes("render the running value; or give the Service a new name, or delete it first, which gives up its addresses", vec![
                field("spec.clusterIP").assigned().judged_by(exceptions::cluster_ip),
                field("spec.type").judged_by(exceptions::service_type),
                field("spec.ipFamilies").shaped(Shape::FirstItem).assigned().judged_by(exceptions::primary_ip_family),
                field("spec.loadBalancerClass").assigned().judged_by(exceptions::load_balancer_class),
                field("spec.healthCheckNodePort").assigned().judged_by(exceptions::health_check_port),
            ])
            .reading(&["spec.externalTrafficPolicy"])
            .defaulting(&[("type", "ClusterIP"), ("externalTrafficPolicy", "Cluster"), ("healthCheckNodePort", "0")]),
        row("policy", "PodDisruptionBudget").selects("spec.selector", LabelSelector, Other, Own),
        row("networking.k8s.io", "NetworkPolicy")
            .selects("spec.podSelector", LabelSelector, Policy, Own)
            .selects("spec.ingress[].from[].podSelector", LabelSelector, Peer, Beside)
            .selects("spec.egress[].to[].podSelector", LabelSelector, Peer, Beside),
        newer("policy.networking.k8s.io", "AdminNetworkPolicy").admin_rules(),
        newer("policy.networking.k8s.io", "BaselineAdminNetworkPolicy").admin_rules(),
        newer("policy.networking.k8s.io", "ClusterNetworkPolicy").admin_rules(),

        row("monitoring.coreos.com", "PodMonitor").selects("spec.selector", LabelSelector, Other, Monitor),
        newer("operator.victoriametrics.com", "VMPodScrape").selects("spec.selector", LabelSelector, Other, Monitor),
        newer("monitoring.googleapis.com", "PodMonitoring").selects("spec.selector", LabelSelector, Other, Own),
        newer("monitoring.googleapis.com", "ClusterPodMonitoring").selects("spec.selector", LabelSelector, Other, All),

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
        newer("policy.linkerd.io", "Server").selects("spec.podSelector", LabelSelector, Policy, Own),

        row("cilium.io", "CiliumNetworkPolicy").cilium_rules(Own),
        row("cilium.io", "CiliumClusterwideNetworkPolicy").cilium_rules(All),
        newer("projectcalico.org", "NetworkPolicy").calico_rules(Own),
        newer("projectcalico.org", "GlobalNetworkPolicy").calico_rules(All),
        newer("crd.projectcalico.org", "NetworkPolicy").calico_rules(Own),
        newer("crd.projectcalico.org", "GlobalNetworkPolicy").calico_rules(All),
        newer("vpcresources.k8s.aws", "SecurityGroupPolicy").selects("spec.podSelector", LabelSelector, Grant, Own),

        newer("policy.kruise.io", "PodUnavailableBudget").selects("spec.selector", LabelSelector, Other, Own).immutably(),
        newer("apps.kruise.io", "PodProbeMarker").selects("spec.selector", LabelSelector, Other, Own).immutably(),

        row("autoscaling", "HorizontalPodAutoscaler").scales(),
        row("keda.sh", "ScaledObject").scales(),
        // For namespace selectors, and to tell a Service that is meant to have no selector.
        row("", "Namespace"),
        row("", "Endpoints"),
        row("discovery.k8s.io", "EndpointSlice").fixes(RENAME_OR_DELETE, vec![field("addressType")]),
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

const RENAME_OR_DELETE: &str = "render the running value; or give the object a new name, or delete it first";

#[rustfmt::skip]
const VOLUME_SOURCES: [&str; 21] = [
    "awsElasticBlockStore", "azureDisk", "azureFile", "cephfs", "cinder", "fc", "flexVolume", "flocker",
    "gcePersistentDisk", "glusterfs", "hostPath", "iscsi", "local", "nfs", "photonPersistentDisk",
    "portworxVolume", "quobyte", "rbd", "scaleIO", "storageos", "vsphereVolume",
];

/// The kinds of which only the immutable fields matter, as Kubernetes 1.34 validates an update.
#[rustfmt::skip]
pub fn unrelated_to_pods() -> Vec<Kind> {
    let row = Kind::new;
    let cluster_wide = |group, kind| Kind { is_cluster_wide: true, ..Kind::new(group, kind) };
    let binding = |row: Kind| row
        .fixes("give the binding a new name, so that the new one exists before the old one goes; or delete it first", vec![field("roleRef")])
        .defaulting(&[("apiGroup", "rbac.authorization.k8s.io")]);
    let class = |row: Kind, fields| row
        .fixes("give the class a new name, or delete it first; what was made with it stays as it is", fields);
    let device_request = |kind| row("resource.k8s.io", kind)
        .fixes(RENAME_OR_DELETE, vec![field("spec")])
        .defaulting(&[("allocationMode", "ExactCount"), ("count", "1"), ("operator", "Equal")]);
    let mark = || field("immutable").judged_by(exceptions::immutable_mark);
    let contents = |path| field(path).shaped(Shape::Contents).judged_by(exceptions::contents);
    let mut volume_fields = vec![
        field("spec.csi").judged_by(exceptions::csi_source),
        field("spec.volumeMode"),
        field("spec.nodeAffinity").assigned().judged_by(exceptions::set_once),
    ];
    volume_fields.extend(VOLUME_SOURCES.map(|source| field(format!("spec.{source}"))));
    vec![
        binding(row("rbac.authorization.k8s.io", "RoleBinding")),
        binding(cluster_wide("rbac.authorization.k8s.io", "ClusterRoleBinding")),

        row("", "Secret")
            .fixes("give the Secret a new name and point its users at that, or delete it first", vec![
                field("type"),
                mark(),
                field("data").shaped(Shape::SecretContents).judged_by(exceptions::secret_contents),
            ])
            .defaulting(&[("type", "Opaque")]),
        row("", "ConfigMap")
            .fixes("give the ConfigMap a new name and point its users at that, or delete it first", vec![
                mark(), contents("data"), contents("binaryData"),
            ]),

        row("", "PersistentVolumeClaim")
            .fixes("render the running value; or add a claim with a new name and copy the data, since deleting this one can delete its volume", vec![
                field("spec.storageClassName").assigned().judged_by(exceptions::assigned_once),
                field("spec.volumeName").assigned().judged_by(exceptions::assigned_once),
                field("spec.accessModes"),
                field("spec.volumeMode"),
                field("spec.selector"),
                field("spec.dataSource").assigned().judged_by(exceptions::data_source),
                field("spec.dataSourceRef").assigned().judged_by(exceptions::data_source),
                field("spec.resources.limits"),
                field("spec.resources.requests.storage").judged_by(exceptions::claim_size),
                field("spec.volumeAttributesClassName").assigned().judged_by(exceptions::while_bound),
            ])
            .reading(&["status.phase", "status.capacity.storage"])
            .defaulting(&[("volumeMode", "Filesystem")]),
        cluster_wide("", "PersistentVolume")
            .fixes("render the running value; or add a volume and a claim with new names, and set `persistentVolumeReclaimPolicy: Retain` before this one is deleted", volume_fields)
            .defaulting(&[
                ("volumeMode", "Filesystem"), ("iscsiInterface", "default"),
                ("azureDisk.cachingMode", "ReadWrite"), ("azureDisk.kind", "Shared"), ("azureDisk.fsType", "ext4"),
                ("rbd.pool", "rbd"), ("rbd.user", "admin"), ("rbd.keyring", "/etc/ceph/keyring"),
                ("scaleIO.storageMode", "ThinProvisioned"), ("scaleIO.fsType", "xfs"),
            ]),

        class(cluster_wide("storage.k8s.io", "StorageClass"), vec![
            field("provisioner"), field("parameters").shaped(Shape::Strings), field("reclaimPolicy"), field("volumeBindingMode"),
        ]).defaulting(&[("reclaimPolicy", "Delete"), ("volumeBindingMode", "Immediate")]),
        class(cluster_wide("storage.k8s.io", "VolumeAttributesClass"), vec![field("driverName"), field("parameters").shaped(Shape::Strings)]),
        class(cluster_wide("scheduling.k8s.io", "PriorityClass"), vec![field("value"), field("preemptionPolicy")])
            .defaulting(&[("value", "0"), ("preemptionPolicy", "PreemptLowerPriority")]),
        class(cluster_wide("node.k8s.io", "RuntimeClass"), vec![field("handler")]),
        class(cluster_wide("networking.k8s.io", "IngressClass"), vec![field("spec.controller")]),
        cluster_wide("storage.k8s.io", "CSIDriver")
            .fixes("delete the CSIDriver first; its name is the driver's, so it cannot have another", vec![
                field("spec.attachRequired"), field("spec.volumeLifecycleModes"),
            ])
            .defaulting(&[("attachRequired", "true"), ("volumeLifecycleModes", "Persistent")]),

        cluster_wide("apiextensions.k8s.io", "CustomResourceDefinition")
            .fixes("render the running value, or define a kind with a new name; deleting a CRD deletes every object of its kind", vec![
                field("spec.scope"), field("spec.names.kind"),
            ]),
        row("", "ResourceQuota").fixes(RENAME_OR_DELETE, vec![field("spec.scopes").shaped(Shape::Set)]),
        device_request("ResourceClaim"),
        device_request("ResourceClaimTemplate"),
    ]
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

    fn fixes(self, remedy: &'static str, fields: Vec<FixedField>) -> Self {
        Self { fixed: Some(Immutability { fields, remedy, ..Immutability::default() }), ..self }
    }

    fn reading(self, context: &'static [&'static str]) -> Self {
        Self { fixed: self.fixed.map(|fixed| Immutability { context, ..fixed }), ..self }
    }

    fn defaulting(self, defaults: &'static [(&'static str, &'static str)]) -> Self {
        Self { fixed: self.fixed.map(|fixed| Immutability { defaults, ..fixed }), ..self }
    }

    fn strategy(self, kind_of_update: &'static str, settings: &'static [&'static str]) -> Self {
        let remedy = "server-side apply leaves the defaulted `rollingUpdate` behind, and that is refused beside this type; first change the type and set `rollingUpdate` to null in one `kubectl patch --type merge`";
        self.fixes(remedy, vec![field(kind_of_update).in_a_cluster().judged_by(exceptions::strategy_type)])
            .reading(settings)
            .defaulting(&[("type", "RollingUpdate")])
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
