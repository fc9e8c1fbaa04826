//! Generates a history of releases, in a cluster that has more than its manifests show.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::support::*;

pub type Labels = BTreeMap<String, String>;

pub const NAMESPACES: [&str; 2] = ["shop", "edge"];
/// What an agent may add to a pod. No template has it.
pub const ROLES: [Option<&str>; 3] = [None, Some("primary"), Some("replica")];
pub const KEYS: [&str; 4] = ["app", "tier", "example.com/team", "on"];
pub const VALUES: [&str; 5] = ["a", "b", "c", "no", "1.0"];
/// The label that `commonLabels` adds, with the value `yes`.
pub const INJECTED: &str = "injected";
/// The label by which policies admit other teams' pods, with the value `yes`.
pub const CLIENT: &str = "client";

#[derive(Clone, Debug)]
pub struct Workload {
    selector: Labels,
    more: Labels,
}

#[derive(Clone, Debug)]
struct Consumer {
    shape: u8,
    target: usize,
    /// Which of the target's pod labels it picks; 0 for those of the target's selector.
    mask: u8,
    role_term: u8,
    first_release: usize,
    /// For a policy's further peers: whose pods each is for, its port, and whether it looks into every namespace.
    more_peers: Vec<(usize, u16, bool)>,
    /// For a policy: each rule has a peer for other teams' clients too.
    admits_clients: bool,
    /// For a policy: from this release on, each rule has a second port.
    gains_a_port_in: usize,
}

#[derive(Clone, Debug)]
pub struct World {
    releases: Vec<Vec<Workload>>,
    /// Of each workload.
    namespaces: Vec<&'static str>,
    consumers: Vec<Consumer>,
    /// Workloads of other releases, which only the baseline shows.
    strangers: Vec<(&'static str, Labels)>,
    pub shows_pods: bool,
    /// Each release has a test Pod with the labels of its first workload.
    has_hook: bool,
    /// Each release has a CronJob whose pods have the labels of its last workload.
    has_cron_job: bool,
    /// From this release on, `commonLabels` is in use.
    injects_from: Option<usize>,
}

fn some_labels(count: std::ops::Range<usize>) -> impl Strategy<Value = Labels> {
    prop::collection::btree_map(
        select(&KEYS[..]).prop_map(String::from),
        select(&VALUES[..]).prop_map(String::from),
        count,
    )
}

/// Each release changes some of the workloads of the one before, and may add one.
pub fn worlds() -> impl Strategy<Value = World> {
    let workload =
        || (some_labels(1..3), some_labels(0..3)).prop_map(|(selector, more)| Workload { selector, more });
    let change =
        || (prop::collection::vec(prop::option::of(workload()), 5), prop::option::weighted(0.3, workload()));
    let consumer = (
        0..10_u8,
        0..4_usize,
        prop_oneof![Just(0), 1..16_u8],
        0..6_u8,
        prop_oneof![3 => Just(0), 1 => 1..3_usize],
        prop::collection::vec((0..4_usize, 80..83_u16, any::<bool>()), 0..4),
        (any::<bool>(), 1..8_usize),
    );
    let consumer =
        consumer.prop_map(|(shape, target, mask, role_term, first_release, more_peers, policy)| {
            let (admits_clients, gains_a_port_in) = policy;
            Consumer {
                shape,
                target,
                mask,
                role_term,
                first_release,
                more_peers,
                admits_clients,
                gains_a_port_in,
            }
        });
    let namespace = || prop_oneof![3 => Just(NAMESPACES[0]), 1 => Just(NAMESPACES[1])];
    let parts = (
        (prop::collection::vec(workload(), 1..4), prop::collection::vec(change(), 2..5)),
        prop::collection::vec(namespace(), 7),
        prop::collection::vec(consumer, 0..5),
        prop::collection::vec((namespace(), some_labels(1..4)), 0..3),
        (any::<(bool, bool, bool)>(), prop::option::weighted(0.4, 1..3_usize)),
    );
    parts.prop_map(|((first, changes), namespaces, consumers, strangers, (flags, injects_from))| {
        let (shows_pods, has_hook, has_cron_job) = flags;
        let mut releases = vec![first];
        for (replacements, added) in changes {
            let before = releases.last().unwrap().iter().zip(replacements.into_iter().chain([None, None]));
            releases.push(before.map(|(old, new)| new.unwrap_or_else(|| old.clone())).chain(added).collect());
        }
        World { releases, namespaces, consumers, strangers, shows_pods, has_hook, has_cron_job, injects_from }
    })
}

impl Workload {
    fn pod_labels(&self) -> Labels {
        self.more.clone().into_iter().chain(self.selector.clone()).collect()
    }

    fn manifest(&self, name: &str, namespace: &str) -> Value {
        deployment(name, "", "")
            .with("/metadata/namespace", namespace)
            .with("/spec/selector/matchLabels", json!(self.selector))
            .with("/spec/template/metadata/labels", json!(self.pod_labels()))
    }
}

impl World {
    pub fn release_count(&self) -> usize {
        self.releases.len()
    }

    pub fn strangers(&self) -> Vec<Value> {
        let manifest = |(index, (namespace, labels)): (usize, &(&str, Labels))| {
            Workload { selector: labels.clone(), more: Labels::new() }
                .manifest(&format!("stranger{index}"), namespace)
        };
        self.strangers.iter().enumerate().map(manifest).collect()
    }

    /// What kustomize makes of the authored release.
    pub fn render(&self, release: usize) -> Vec<Value> {
        let mut objects = self.authored(release);
        if self.injects_from.is_some_and(|first| first <= release) {
            objects.iter_mut().for_each(inject);
        }
        objects
    }

    /// The release before any label is injected.
    pub fn authored(&self, release: usize) -> Vec<Value> {
        let workloads = &self.releases[release];
        let mut objects: Vec<_> = workloads
            .iter()
            .enumerate()
            .map(|(index, workload)| workload.manifest(&format!("w{index}"), self.namespaces[index]))
            .collect();
        for (index, consumer) in
            self.consumers.iter().enumerate().filter(|(_, consumer)| consumer.first_release <= release)
        {
            let Some(selector) = workloads.get(consumer.target).and_then(|target| consumer.selector(target))
            else {
                continue;
            };
            let name = format!("c{index}");
            let peer = json!({"podSelector": selector});
            let object = match consumer.shape {
                0 => service(&name, "").with("/spec/selector", selector["matchLabels"].clone()),
                1..=3 => budget(&name, selector),
                4 | 8 => policy(&name, selector, json!([{"ipBlock": {"cidr": "0.0.0.0/0"}}])),
                9 => policy(&name, json!({}), json!([]))
                    .with("/spec/ingress", consumer.rules(workloads, release)),
                5 if consumer.admits_clients => policy(&name, json!({}), json!([peer, clients()])),
                5 => policy(&name, json!({}), json!([peer])),
                6 => policy(&name, json!({}), json!([peer.with("/namespaceSelector", json!({}))])),
                _ => {
                    objects[consumer.target]["spec"]["template"]["spec"]["topologySpreadConstraints"] =
                        json!([{"labelSelector": selector}]);
                    continue;
                }
            };
            let namespace =
                if consumer.shape == 6 { NAMESPACES[0] } else { self.namespaces[consumer.target] };
            objects.push(object.with("/metadata/namespace", namespace));
        }
        if self.has_hook {
            let metadata = json!({
                "name": "test", "namespace": self.namespaces[0], "labels": workloads[0].pod_labels(), "annotations": {"helm.sh/hook": "test"},
            });
            objects.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}));
        }
        if self.has_cron_job {
            let last = self.releases[0].len() - 1;
            let template = json!({"metadata": {"labels": workloads[last].pod_labels()}, "spec": {}});
            let cron_job = object(
                "batch/v1",
                "CronJob",
                "backup",
                json!({"jobTemplate": {"spec": {"template": template}}}),
            );
            objects.push(cron_job.with("/metadata/namespace", self.namespaces[last]));
        }
        objects
    }
}

fn clients() -> Value {
    json!({"podSelector": {"matchLabels": {CLIENT: "yes"}}})
}

/// Like `commonLabels`, it adds to the label maps that an object has, and never to an expression.
fn inject(object: &mut Value) {
    fn into_label_maps(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(into_label_maps),
            Value::Object(fields) => {
                for (field, inner) in fields {
                    if field == "labels" || field == "matchLabels" {
                        inner[INJECTED] = "yes".into();
                    } else {
                        into_label_maps(inner);
                    }
                }
            }
            _ => {}
        }
    }
    into_label_maps(object);
    object["metadata"]["labels"][INJECTED] = "yes".into();
    if object["kind"] == "Service" {
        object["spec"]["selector"][INJECTED] = "yes".into();
    }
}

impl Consumer {
    /// One for each port. With each release the rules and their peers change places, and the first peer its port.
    fn rules(&self, workloads: &[Workload], release: usize) -> Value {
        let mut by_port = BTreeMap::<u16, Vec<Value>>::new();
        let first = (self.target, 80 + u16::from(release == 2), self.mask.is_multiple_of(2));
        for (target, port, is_anywhere) in [first].into_iter().chain(self.more_peers.clone()) {
            let Some(selector) = workloads.get(target).and_then(|target| self.selector(target)) else {
                continue;
            };
            let peer = json!({"podSelector": selector});
            let peers = by_port.entry(port).or_default();
            peers.insert(
                if release.is_multiple_of(2) { peers.len() } else { 0 },
                if is_anywhere { peer.with("/namespaceSelector", json!({})) } else { peer },
            );
        }
        let mut rules: Vec<_> = by_port
            .into_iter()
            .map(|(port, mut peers)| {
                peers.extend(self.admits_clients.then(clients));
                let mut ports = vec![json!({"port": port})];
                ports.extend((self.gains_a_port_in <= release).then(|| json!({"port": port + 8000})));
                json!({"from": peers, "ports": ports})
            })
            .collect();
        let places = release % rules.len();
        rules.rotate_left(places);
        rules.into()
    }

    fn selector(&self, target: &Workload) -> Option<Value> {
        let masked = target
            .pod_labels()
            .into_iter()
            .enumerate()
            .filter(|(position, _)| self.mask >> position & 1 == 1);
        let mut picked: Labels =
            if self.mask == 0 { target.selector.clone() } else { masked.map(|(_, pair)| pair).collect() };
        if picked.is_empty() {
            return None;
        }
        let mut terms = Vec::new();
        if let 2 | 3 | 8 = self.shape {
            let operator = if self.shape == 2 { "In" } else { "NotIn" };
            terms.extend(
                std::mem::take(&mut picked)
                    .into_iter()
                    .map(|(key, value)| json!({"key": key, "operator": operator, "values": [value]})),
            );
        }
        match (self.role_term, self.shape) {
            (_, 3 | 8) => {}
            (0, _) => drop(picked.insert("role".into(), "primary".into())),
            (1, 1..) => terms.push(json!({"key": "role", "operator": "NotIn", "values": ["replica"]})),
            _ => {}
        }
        let parts = [
            ("matchLabels", json!(picked), picked.is_empty()),
            ("matchExpressions", json!(terms), terms.is_empty()),
        ];
        Some(
            parts
                .into_iter()
                .filter(|(.., is_empty)| !is_empty)
                .map(|(field, value, _)| (field, value))
                .collect(),
        )
    }
}
