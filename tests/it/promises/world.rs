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
    );
    let consumer = consumer.prop_map(|(shape, target, mask, role_term, first_release, more_peers)| {
        Consumer { shape, target, mask, role_term, first_release, more_peers }
    });
    let namespace = || prop_oneof![3 => Just(NAMESPACES[0]), 1 => Just(NAMESPACES[1])];
    let parts = (
        (prop::collection::vec(workload(), 1..4), prop::collection::vec(change(), 1..4)),
        prop::collection::vec(namespace(), 6),
        prop::collection::vec(consumer, 0..5),
        prop::collection::vec((namespace(), some_labels(1..4)), 0..3),
        any::<(bool, bool)>(),
    );
    parts.prop_map(|((first, changes), namespaces, consumers, strangers, (shows_pods, has_hook))| {
        let mut releases = vec![first];
        for (replacements, added) in changes {
            let before = releases.last().unwrap().iter().zip(replacements.into_iter().chain([None]));
            releases.push(before.map(|(old, new)| new.unwrap_or_else(|| old.clone())).chain(added).collect());
        }
        World { releases, namespaces, consumers, strangers, shows_pods, has_hook }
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

    pub fn render(&self, release: usize) -> Vec<Value> {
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
        objects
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
            .map(|(port, peers)| json!({"from": peers, "ports": [{"port": port}]}))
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
