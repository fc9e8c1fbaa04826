//! The table of which fields of which kind cannot change, following the update validation of Kubernetes 1.34.
//! <https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/apis/core/validation/validation.go>

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use super::{ImmutableField, Row, Shape, exceptions, field};
use crate::model::{Kind, Kinds};

const RENAME_OR_DELETE: &str = "render the running value; or give the object a new name, or delete it first";

/// The fields of a PersistentVolume's spec that say where its storage is. `csi` is listed separately, because it has
/// an exception.
#[rustfmt::skip]
const VOLUME_SOURCES: [&str; 21] = [
    "awsElasticBlockStore", "azureDisk", "azureFile", "cephfs", "cinder", "fc", "flexVolume", "flocker",
    "gcePersistentDisk", "glusterfs", "hostPath", "iscsi", "local", "nfs", "photonPersistentDisk",
    "portworxVolume", "quobyte", "rbd", "scaleIO", "storageos", "vsphereVolume",
];

/// Returns the immutable fields of a kind, from the config's `spec.kinds` or else from the built-in table. With no
/// `group`, the first kind of that name is taken.
pub fn row_of(kinds: &Kinds, group: Option<&str>, kind: &str) -> Option<Cow<'static, Row>> {
    static BUILT_IN: LazyLock<Vec<Row>> = LazyLock::new(built_in);
    let is_it = |row: &Kind| row.kind == kind && group.is_none_or(|group| row.group == group);
    // A custom workload kind is skipped here, because its `immutable` fields are compared as part of its `Record`.
    let mut added = kinds.added().iter().filter(|row| row.template.is_none() && !row.immutable.is_empty());
    let Some(added) = added.find(|row| is_it(row)) else {
        return BUILT_IN.iter().find(|row| is_it(&row.kind)).map(Cow::Borrowed);
    };
    let fields = added.immutable.iter().map(|path| field(path.clone()).shaped(Shape::FreeForm)).collect();
    Some(Cow::Owned(Row { kind: added.clone(), ..row("", "", RENAME_OR_DELETE, fields) }))
}

#[rustfmt::skip]
fn built_in() -> Vec<Row> {
    let role_binding = |kind, remedy| row("rbac.authorization.k8s.io", kind, remedy, vec![field("roleRef")])
        .defaulting(&[("apiGroup", "rbac.authorization.k8s.io")]);
    let class = |group, kind, fields| row(group, kind,
        "give the class a new name, or delete it first; objects that were already created with this class do not change", fields,
    ).cluster_wide();
    let strategy = |kind, path| row("apps", kind,
        "server-side apply leaves the defaulted `rollingUpdate` field behind, and the API server refuses that field with this strategy type; first change the type and set `rollingUpdate` to null in one `kubectl patch --type merge`",
        vec![field(path).only_in_a_dump().except(exceptions::strategy_type)],
    ).defaulting(&[("type", "RollingUpdate")]);
    let device_request = |kind| row("resource.k8s.io", kind, RENAME_OR_DELETE, vec![field("spec").except(exceptions::converted)])
        .defaulting(&[("allocationMode", "ExactCount"), ("count", "1"), ("operator", "Equal")]);
    let mark = || field("immutable").except(exceptions::immutable_mark);
    let contents = |path| field(path).shaped(Shape::Contents).except(exceptions::contents);
    let parameters = || field("parameters").shaped(Shape::Strings);
    let mut volume_fields = vec![
        field("spec.csi").except(exceptions::csi_source),
        field("spec.volumeMode"),
        field("spec.nodeAffinity").assigned().except(exceptions::set_once),
    ];
    volume_fields.extend(VOLUME_SOURCES.map(|source| field(format!("spec.{source}"))));
    vec![
        strategy("Deployment", "spec.strategy.type"),
        strategy("StatefulSet", "spec.updateStrategy.type"),
        row("batch", "Job", "give the Job a new name, make it a hook, or delete it first", vec![
            field("spec.template").shaped(Shape::Pod).only_in_a_dump().except(exceptions::job_template),
            field("spec.completions").assigned().except(exceptions::completions),
            field("spec.completionMode"),
            field("spec.podFailurePolicy"),
            field("spec.successPolicy"),
            field("spec.backoffLimitPerIndex"),
            field("spec.managedBy"),
        ]).reading(&["spec.parallelism", "spec.suspend", "status.startTime"])
            .defaulting(&[("completionMode", "NonIndexed"), ("status", "True")]),
        row("", "Pod", "give the Pod a new name, or delete it first", vec![
            field("spec").shaped(Shape::Pod).except(exceptions::pod_spec),
        ]).defaulting(&[("restartPolicy", "Always"), ("enableServiceLinks", "true")]),
        row("", "Service", "render the running value; or give the Service a new name, or delete it first, though either way it loses its IP addresses", vec![
            field("spec.clusterIP").assigned().except(exceptions::cluster_ip),
            field("spec.type").except(exceptions::service_type),
            field("spec.ipFamilies").shaped(Shape::FirstItem).assigned().except(exceptions::primary_ip_family),
            field("spec.loadBalancerClass").assigned().except(exceptions::load_balancer_class),
            field("spec.healthCheckNodePort").assigned().except(exceptions::health_check_port),
        ]).reading(&["spec.externalTrafficPolicy"])
            .defaulting(&[("type", "ClusterIP"), ("externalTrafficPolicy", "Cluster"), ("healthCheckNodePort", "0")]),
        row("discovery.k8s.io", "EndpointSlice", RENAME_OR_DELETE, vec![field("addressType")]),

        role_binding("RoleBinding", "give the RoleBinding a new name, so that the new one exists before the old one is deleted; or delete it first"),
        role_binding("ClusterRoleBinding", "give the ClusterRoleBinding a new name, so that the new one exists before the old one is deleted; or delete it first")
            .cluster_wide(),

        row("", "Secret", "give the Secret a new name and update the workloads that use it, or delete it first", vec![
            field("type"),
            mark(),
            field("data").shaped(Shape::SecretContents).except(exceptions::secret_contents),
        ]).defaulting(&[("type", "Opaque")]),
        row("", "ConfigMap", "give the ConfigMap a new name and update the workloads that use it, or delete it first", vec![
            mark(), contents("data"), contents("binaryData"),
        ]),

        row("", "PersistentVolumeClaim", "render the running value; or add a PVC with a new name and copy the data, since deleting this PVC can delete its volume", vec![
            field("spec.storageClassName").assigned().except(exceptions::assigned_once),
            field("spec.volumeName").assigned().except(exceptions::assigned_once),
            field("spec.accessModes"),
            field("spec.volumeMode"),
            field("spec.selector"),
            field("spec.dataSource").assigned().except(exceptions::data_source),
            field("spec.dataSourceRef").assigned().except(exceptions::data_source),
            field("spec.resources.limits"),
            field("spec.resources.requests.storage").except(exceptions::pvc_size),
            field("spec.volumeAttributesClassName").assigned().except(exceptions::while_bound),
        ]).reading(&["status.phase", "status.capacity.storage"])
            .defaulting(&[("volumeMode", "Filesystem")]),
        row("", "PersistentVolume", "render the running value; or add a PersistentVolume and a PVC with new names, and set `persistentVolumeReclaimPolicy: Retain` on this PersistentVolume before it is deleted", volume_fields)
            .cluster_wide()
            .defaulting(&[
                ("volumeMode", "Filesystem"), ("iscsiInterface", "default"),
                ("azureDisk.cachingMode", "ReadWrite"), ("azureDisk.kind", "Shared"), ("azureDisk.fsType", "ext4"),
                ("rbd.pool", "rbd"), ("rbd.user", "admin"), ("rbd.keyring", "/etc/ceph/keyring"),
                ("scaleIO.storageMode", "ThinProvisioned"), ("scaleIO.fsType", "xfs"),
            ]),

        class("storage.k8s.io", "StorageClass", vec![field("provisioner"), parameters(), field("reclaimPolicy"), field("volumeBindingMode")])
            .defaulting(&[("reclaimPolicy", "Delete"), ("volumeBindingMode", "Immediate")]),
        class("storage.k8s.io", "VolumeAttributesClass", vec![field("driverName"), parameters()]),
        class("scheduling.k8s.io", "PriorityClass", vec![field("value"), field("preemptionPolicy")])
            .defaulting(&[("value", "0"), ("preemptionPolicy", "PreemptLowerPriority")]),
        class("node.k8s.io", "RuntimeClass", vec![field("handler")]),
        class("networking.k8s.io", "IngressClass", vec![field("spec.controller")]),
        row("storage.k8s.io", "CSIDriver", "delete the CSIDriver first; it cannot be renamed, because its name must be the driver's name", vec![
            field("spec.attachRequired"), field("spec.volumeLifecycleModes"),
        ]).cluster_wide().defaulting(&[("attachRequired", "true"), ("volumeLifecycleModes", "Persistent")]),

        row("apiextensions.k8s.io", "CustomResourceDefinition", "render the running value, or define a kind with a new name; deleting a CRD deletes every object of its kind", vec![
            field("spec.scope"), field("spec.names.kind"),
        ]).cluster_wide(),
        row("", "ResourceQuota", RENAME_OR_DELETE, vec![field("spec.scopes").shaped(Shape::Set)]),
        device_request("ResourceClaim"),
        device_request("ResourceClaimTemplate"),
    ]
}

fn row(group: &str, kind: &str, remedy: &'static str, fields: Vec<ImmutableField>) -> Row {
    Row { kind: Arc::new(Kind::new(group, kind)), fields, remedy, context: &[], defaults: &[] }
}

impl Row {
    fn cluster_wide(self) -> Self {
        Self { kind: Arc::new(Kind { is_cluster_wide: true, ..Kind::clone(&self.kind) }), ..self }
    }

    /// Names other fields that this kind's exceptions need to read.
    fn reading(self, context: &'static [&'static str]) -> Self {
        Self { context, ..self }
    }

    /// Gives the API's defaults, so that writing a default out or leaving it out does not count as a change.
    fn defaulting(self, defaults: &'static [(&'static str, &'static str)]) -> Self {
        Self { defaults, ..self }
    }
}
