//! Who selects whom, worked out pod by pod with nothing of the product's.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::world::{CLIENT, NAMESPACES, ROLES};
use crate::support::With;

#[derive(Clone, Debug)]
pub struct Pod {
    pub workload: String,
    pub namespace: String,
    pub labels: Value,
}

impl Pod {
    pub fn without_a_role(&self) -> Self {
        Self { labels: self.labels.clone().with("/role", Value::Null), ..self.clone() }
    }
}

pub fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

pub fn workloads(objects: &[Value]) -> impl Iterator<Item = &Value> {
    objects.iter().filter(|object| object["kind"] == "Deployment")
}

/// For each workload, a pod in each role.
pub fn pods(objects: &[Value]) -> Vec<Pod> {
    let in_role = |workload: &Value, role: Option<&str>| {
        let labels = workload["spec"]["template"]["metadata"]["labels"].clone();
        Pod {
            workload: name(workload),
            namespace: workload["metadata"]["namespace"].as_str().unwrap().to_owned(),
            labels: role.map_or(labels.clone(), |role| labels.with("/role", role)),
        }
    };
    workloads(objects).flat_map(|workload| ROLES.map(|role| in_role(workload, role))).collect()
}

/// The pods of the hook and of the CronJob, which are made anew each time and so have no running version.
pub fn short_lived_pods(objects: &[Value]) -> Vec<Pod> {
    let pod = |object: &Value| {
        let labels = match object["kind"].as_str()? {
            "Pod" => &object["metadata"]["labels"],
            "CronJob" => &object["spec"]["jobTemplate"]["spec"]["template"]["metadata"]["labels"],
            _ => return None,
        };
        let namespace = object["metadata"]["namespace"].as_str()?.to_owned();
        Some(Pod { workload: name(object), namespace, labels: labels.clone() })
    };
    objects.iter().filter_map(pod).collect()
}

/// Another team's pod in each namespace.
pub fn clients() -> [Pod; 2] {
    NAMESPACES.map(|namespace| Pod {
        workload: String::new(),
        namespace: namespace.into(),
        labels: json!({CLIENT: "yes"}),
    })
}

/// In each namespace, one pod for each mix of labels that these selectors can tell apart.
pub fn every_pod<'s>(selectors: impl Iterator<Item = &'s Value>) -> Vec<Pod> {
    let mut named = BTreeMap::<&str, BTreeSet<&str>>::new();
    for selector in selectors {
        for (key, value) in selector["matchLabels"].as_object().into_iter().flatten() {
            named.entry(key).or_default().extend(value.as_str());
        }
        for term in selector["matchExpressions"].as_array().into_iter().flatten() {
            let values = term["values"].as_array().unwrap().iter().filter_map(Value::as_str);
            named.entry(term["key"].as_str().unwrap()).or_default().extend(values);
        }
    }
    let mut mixes = vec![json!({})];
    for (key, values) in named {
        let with_value =
            |mix: &Value, value: &str| mix.clone().with(&format!("/{}", key.replace('/', "~1")), value);
        let labelled: Vec<_> =
            mixes.iter().flat_map(|mix| values.iter().map(|value| with_value(mix, value))).collect();
        mixes.extend(labelled);
    }
    let pod = |labels: &Value, namespace: &str| Pod {
        workload: String::new(),
        namespace: namespace.into(),
        labels: labels.clone(),
    };
    mixes.iter().flat_map(|labels| NAMESPACES.map(|namespace| pod(labels, namespace))).collect()
}

pub fn matches(selector: &Value, labels: &Value) -> bool {
    let holds = |term: &Value| {
        term["values"].as_array().unwrap().contains(&labels[term["key"].as_str().unwrap()])
            == (term["operator"] == "In")
    };
    selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && selector["matchExpressions"].as_array().into_iter().flatten().all(holds)
}

/// Alternatives, each a selector over namespaces and one over pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Consumer {
    pub alternatives: Vec<(Value, Value)>,
    pub is_policy: bool,
    pub is_service: bool,
    pub is_placement: bool,
}

impl Consumer {
    pub fn selects(&self, pod: &Pod) -> bool {
        let namespace = json!({"kubernetes.io/metadata.name": pod.namespace});
        self.alternatives
            .iter()
            .any(|(namespaces, pods)| matches(namespaces, &namespace) && matches(pods, &pod.labels))
    }
}

/// By their objects' names, and for a policy's peers, by their rule's port too.
pub fn consumers(objects: &[Value]) -> BTreeMap<(String, String), Consumer> {
    let mut found = BTreeMap::new();
    for object in objects {
        let spec = &object["spec"];
        let home = json!({"matchLabels": {"kubernetes.io/metadata.name": object["metadata"]["namespace"]}});
        for rule in spec["ingress"].as_array().into_iter().flatten() {
            let alternative = |peer: &Value| {
                Some((
                    peer.get("namespaceSelector").unwrap_or(&home).clone(),
                    peer.get("podSelector")?.clone(),
                ))
            };
            let alternatives = rule["from"].as_array().unwrap().iter().filter_map(alternative).collect();
            let peers = Consumer { alternatives, is_policy: true, ..Consumer::default() };
            let any_port = vec![Value::Null];
            for port in rule["ports"].as_array().unwrap_or(&any_port) {
                found.insert((name(object), port.to_string()), peers.clone());
            }
        }
        let selector = match object["kind"].as_str().unwrap() {
            "Service" => spec.get("selector").map(|labels| json!({"matchLabels": labels})),
            "Deployment" => spec.pointer("/template/spec/topologySpreadConstraints/0/labelSelector").cloned(),
            _ => spec.get("selector").or(spec.get("podSelector")).cloned(),
        };
        let is_policy = object["kind"] == "NetworkPolicy";
        let consumer = selector.map(|selector| Consumer {
            alternatives: vec![(home, selector)],
            is_policy,
            is_service: object["kind"] == "Service",
            is_placement: object["kind"] == "Deployment",
        });
        found.extend(consumer.map(|consumer| ((name(object), String::new()), consumer)));
    }
    found
}
