//! `webhook manifests`: builds the objects that install the webhook, from its RBAC rules to its Deployment.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Mode, NAME, TIMEOUT};
use crate::cluster::Resource;
use crate::model::{HoldMark, Kinds, NAME_LABEL};
use crate::webhook::decision::{GUARD_LABEL, is_access_policy};
use crate::yaml::to_block;

pub const PORT: u16 = 8443;

/// Where the server runs.
pub enum Host<'h> {
    Pods { image: &'h str },
    Elsewhere { url: &'h str },
}

/// Returns the manifests as one YAML stream, in the order in which they should be applied.
pub fn render(host: &Host, namespace: &str) -> String {
    let mut objects = Vec::new();
    // Include the Namespace only if it is the default one. Any other namespace may have other people's objects, and
    // `kubectl delete` of these manifests would delete those along with it.
    if namespace == NAME {
        objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    }
    objects.extend(account_and_permissions(namespace));
    // The webhook configuration comes before the Deployment, because the server reads it as it starts.
    objects.push(configuration(host, namespace));
    if let Host::Pods { image } = host {
        objects.extend(server(image, namespace));
    }
    objects.iter().map(|object| format!("---\n{}", to_block(object))).collect()
}

fn own_labels() -> Value {
    json!({"app.kubernetes.io/name": NAME})
}

/// Builds an object with the webhook's name and labels, and merges the fields of `rest` into it.
fn object(api_version: &str, kind: &str, namespace: Option<&str>, rest: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": NAME}});
    if let Some(namespace) = namespace {
        object["metadata"]["namespace"] = namespace.into();
    }
    object["metadata"]["labels"] = own_labels();
    json_patch::merge(&mut object, &rest);
    object
}

/// Returns the resource names of the access policy kinds, such as `networkpolicies`, by API group.
fn policies() -> IndexMap<String, Vec<String>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for kind in Kinds::with(&[]).rows().filter(|kind| is_access_policy(kind)) {
        groups
            .entry(kind.group.clone())
            .or_default()
            .push(Resource::built_in(&kind.group, &kind.kind).plural);
    }
    groups
}

/// Builds the ServiceAccount, its RBAC objects, and the empty Secret for the server's credentials.
fn account_and_permissions(namespace: &str) -> Vec<Value> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let rule = |group: &str, resources: Value, verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let only_its_own = |group, resource, verbs| {
        let mut rule = rule(group, json!([resource]), verbs);
        rule["resourceNames"] = json!([NAME]);
        rule
    };
    let mut rules = vec![
        rule("", json!(["namespaces"]), &["get", "list", "watch"]),
        rule("", json!(["pods"]), &["list"]),
        rule("apps", json!(["deployments", "statefulsets", "daemonsets"]), &["get", "list", "watch"]),
        rule("", json!(["services"]), &["get", "list", "watch", "patch"]),
        rule("policy", json!(["poddisruptionbudgets"]), &["get", "list", "watch", "patch"]),
        rule("events.k8s.io", json!(["events"]), &["create", "patch"]),
        only_its_own(
            "admissionregistration.k8s.io",
            "mutatingwebhookconfigurations",
            &["get", "list", "watch", "update"],
        ),
    ];
    rules.extend(policies().iter().map(|(group, plurals)| rule(group, json!(plurals), &["list"])));
    let rbac = |kind, namespace, rest| object(&format!("{RBAC}/v1"), kind, namespace, rest);
    let binding = |role: &str| {
        json!({
            "roleRef": {"apiGroup": RBAC, "kind": role, "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
        })
    };
    vec![
        object("v1", "ServiceAccount", Some(namespace), json!({})),
        // The Secret is created here and filled in by the server, since RBAC cannot limit `create` to one name.
        object("v1", "Secret", Some(namespace), json!({})),
        rbac("Role", Some(namespace), json!({"rules": [only_its_own("", "secrets", &["get", "update"])]})),
        rbac("RoleBinding", Some(namespace), binding("Role")),
        rbac("ClusterRole", None, json!({"rules": rules})),
        rbac("ClusterRoleBinding", None, binding("ClusterRole")),
    ]
}

/// Builds the MutatingWebhookConfiguration. Each mode has an entry for held objects, which fails closed, and an entry
/// for all other objects, which fails open.
fn configuration(host: &Host, namespace: &str) -> Value {
    let rule = |group: &str, resources: Value, operations: &[&str]| json!({"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": operations, "scope": "Namespaced"});
    let both = &["CREATE", "UPDATE"];
    let mut rules = vec![
        rule("apps", json!(["deployments", "statefulsets", "daemonsets"]), both),
        rule("batch", json!(["jobs"]), &["UPDATE"]),
        rule("", json!(["services"]), both),
        rule("policy", json!(["poddisruptionbudgets"]), both),
    ];
    rules.extend(policies().iter().map(|(group, plurals)| rule(group, json!(plurals), both)));
    let held_rules = vec![
        rule("", json!(["services"]), &["UPDATE"]),
        rule("policy", json!(["poddisruptionbudgets"]), &["UPDATE"]),
    ];
    // An object that is being deleted does not count as held. Removing its finalizers takes updates, and those must
    // succeed while the webhook is down.
    let is_held = format!(
        "oldObject != null && oldObject.kind in ['Service', 'PodDisruptionBudget'] && has(oldObject.metadata.labels) \
         && '{}' in oldObject.metadata.labels && !has(oldObject.metadata.deletionTimestamp)",
        HoldMark::KEY
    );
    let entry = |mode: Mode, path: Option<String>, particular: Value| {
        let mut entry = json!({
            "name": mode.entry(),
            "admissionReviewVersions": ["v1"],
            "clientConfig": client_config(host, namespace, path),
            "timeoutSeconds": TIMEOUT.as_secs(),
            "sideEffects": "NoneOnDryRun",
            "namespaceSelector": {
                "matchLabels": {GUARD_LABEL: mode.name()},
                "matchExpressions": [{"key": NAME_LABEL, "operator": "NotIn", "values": ["kube-system", namespace]}],
            },
        });
        json_patch::merge(&mut entry, &particular);
        entry
    };
    // A request must go to exactly one of a mode's two entries. A second call would see the held selector that the
    // first call wrote, and take it for a rollback.
    let entries = |mode: Mode| {
        let any_other = json!({
            "failurePolicy": "Ignore",
            "matchConditions": [{"name": "is-not-held", "expression": format!("!({is_held})")}],
            "rules": rules,
        });
        // This entry fails closed, because an apply that the webhook does not see would cut a held Service off from
        // its pods.
        let held = json!({
            "name": format!("held.{}", mode.entry()),
            "failurePolicy": "Fail",
            "objectSelector": {"matchExpressions": [{"key": HoldMark::KEY, "operator": "Exists"}]},
            "matchConditions": [{"name": "is-held", "expression": is_held}],
            "rules": held_rules,
        });
        [entry(mode, None, any_other), entry(mode, Some(format!("/held/{}", mode.name())), held)]
    };
    object(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        None,
        json!({"webhooks": Mode::ALL.map(entries).concat()}),
    )
}

/// Builds an entry's `clientConfig`. If `path` is `None`, the server fills in its secret path when it starts.
fn client_config(host: &Host, namespace: &str, path: Option<String>) -> Value {
    match (host, path) {
        (Host::Pods { .. }, None) => json!({"service": {"name": NAME, "namespace": namespace, "port": 443}}),
        (Host::Pods { .. }, Some(path)) => {
            json!({"service": {"name": NAME, "namespace": namespace, "port": 443, "path": path}})
        }
        (Host::Elsewhere { url }, path) => {
            json!({"url": format!("{}{}", url.trim_end_matches('/'), path.unwrap_or_default())})
        }
    }
}

/// Builds the Service, the Deployment and the PodDisruptionBudget that run the server in the cluster.
fn server(image: &str, namespace: &str) -> [Value; 3] {
    let selector = json!({"matchLabels": own_labels()});
    let probe =
        |path| json!({"httpGet": {"scheme": "HTTPS", "port": "https", "path": path}, "periodSeconds": 5});
    let container = json!({
        "name": "webhook",
        "image": image,
        "args": ["webhook", "serve", "--namespace", namespace],
        "ports": [{"name": "https", "containerPort": PORT}],
        "readinessProbe": probe("/readyz"),
        "livenessProbe": probe("/healthz"),
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    });
    let pod = json!({
        "serviceAccountName": NAME,
        // There is no `runAsUser`, so the image's user applies, or on OpenShift a user from the namespace's range.
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "topologySpreadConstraints": [
            {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector},
        ],
        "containers": [container],
    });
    let template = json!({"metadata": {"labels": own_labels()}, "spec": pod});
    let ports = json!([{"name": "https", "port": 443, "targetPort": "https"}]);
    let namespaced =
        |api_version, kind, spec| object(api_version, kind, Some(namespace), json!({"spec": spec}));
    [
        namespaced("v1", "Service", json!({"selector": own_labels(), "ports": ports})),
        namespaced(
            "apps/v1",
            "Deployment",
            json!({"replicas": 2, "selector": selector, "template": template}),
        ),
        namespaced("policy/v1", "PodDisruptionBudget", json!({"selector": selector, "maxUnavailable": 1})),
    ]
}
