//! Small manifests. Labels are written `key=value,key=value`.

use serde_json::{Value, json};

pub fn labels(text: &str) -> Value {
    text.split(',').filter_map(|pair| pair.split_once('=')).collect()
}

pub fn matching(text: &str) -> Value {
    json!({"matchLabels": labels(text)})
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn template(pod_labels: &str) -> Value {
    json!({"metadata": {"labels": labels(pod_labels)}, "spec": {"containers": [{"name": "main", "image": "example.com/app:1"}]}})
}

/// Its pods carry the selector's labels, and `more`.
pub fn workload(kind: &str, name: &str, selector: &str, more: &str) -> Value {
    object(
        "apps/v1",
        kind,
        name,
        json!({"selector": matching(selector), "template": template(&format!("{selector},{more}"))}),
    )
}

pub fn deployment(name: &str, selector: &str, more: &str) -> Value {
    workload("Deployment", name, selector, more)
}

pub fn stateful_set(name: &str, selector: &str, claim_labels: &str, size: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    let claim = json!({"metadata": {"name": "data", "labels": labels(claim_labels)}, "spec": spec});
    workload("StatefulSet", name, selector, "")
        .with("/spec/serviceName", name)
        .with("/spec/volumeClaimTemplates", json!([claim]))
}

pub fn job(name: &str, pod_labels: &str) -> Value {
    object("batch/v1", "Job", name, json!({"template": template(pod_labels)}))
        .with("/spec/template/spec/restartPolicy", "Never")
}

pub fn cron_job(pod_labels: &str) -> Value {
    object(
        "batch/v1",
        "CronJob",
        "backup",
        json!({"jobTemplate": {"spec": {"template": template(pod_labels)}}}),
    )
}

pub fn service(name: &str, selector: &str) -> Value {
    object("v1", "Service", name, json!({"selector": labels(selector), "ports": [{"port": 80}]}))
}

pub fn budget(name: &str, selector: Value) -> Value {
    object("policy/v1", "PodDisruptionBudget", name, json!({"selector": selector, "maxUnavailable": 1}))
}

pub fn policy(name: &str, pods: Value, peers: Value) -> Value {
    object(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        name,
        json!({"podSelector": pods, "ingress": [{"from": peers}]}),
    )
}

pub fn service_monitor(name: &str, selector: &str) -> Value {
    object("monitoring.coreos.com/v1", "ServiceMonitor", name, json!({"selector": matching(selector)}))
}

/// As a Deployment's ReplicaSet makes it.
pub fn pod_of(deployment: &str, hash: &str, pod_labels: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{deployment}-{hash}"), "controller": true});
    object("v1", "Pod", &format!("{deployment}-{hash}-x"), json!({}))
        .with("/metadata/labels", labels(&format!("{pod_labels},pod-template-hash={hash}")))
        .with("/metadata/ownerReferences", json!([owner]))
}

pub fn config(spec: Value) -> Value {
    object("selector-guard.dev/v1alpha1", "SelectorGuard", "guard", spec)
}

pub fn resource_list(items: &[Value], function_config: Value) -> String {
    stream(&[
        json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": items, "functionConfig": function_config}),
    ])
}

pub fn stream(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{}", serde_yaml::to_string(object).unwrap()))
        .collect::<Vec<_>>()
        .concat()
        + "# end\n"
}

pub trait With {
    /// Sets the field at a JSON pointer, making the mappings on the way.
    fn with(self, pointer: &str, value: impl Into<Value>) -> Self;
}

impl With for Value {
    fn with(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        let field = pointer.split('/').skip(1).fold(&mut self, |parent, step| match step.parse::<usize>() {
            Ok(index) => &mut parent[index],
            Err(_) => &mut parent[step.replace("~1", "/")],
        });
        *field = value.into();
        self
    }
}

pub fn claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name, spec)
}

pub fn mounting(workload: Value, claim: &str) -> Value {
    workload.with(
        "/spec/template/spec/volumes",
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]),
    )
}
