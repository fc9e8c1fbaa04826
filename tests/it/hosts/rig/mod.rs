//! A namespace of its own for each test, on the control plane that `scripts/with-cluster` started.

mod api;
mod kubelet;
mod proxy;
#[cfg(feature = "webhook")]
pub mod webhook;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use api::api;
pub use proxy::{Proxy, Reaction};
use serde_json::{Value, json};

use crate::support::*;

pub struct Rig {
    pub folder: Folder,
    pub namespace: String,
}

impl Rig {
    /// Its kubeconfig's one context, `local`, is set to the namespace.
    pub fn new() -> Self {
        kubelet::start();
        let created =
            api().call("POST", "/api/v1/namespaces", json!({"metadata": {"generateName": "test-"}}));
        let rig = Self {
            folder: Folder::new(),
            namespace: created["metadata"]["name"].as_str().unwrap().to_owned(),
        };
        rig.edit_kubeconfig(|config| config);
        rig
    }

    pub fn edit_kubeconfig(&self, edit: impl FnOnce(Value) -> Value) {
        let config = api().kubeconfig.clone().with("/contexts/0/context/namespace", self.namespace.as_str());
        self.folder.write("kubeconfig", edit(config).to_string());
    }

    /// Makes the kubeconfig's user one who may do only this, and only in the namespace.
    pub fn restrict_to(&self, rules: Value) {
        let granted = rules[0]["resources"][0].as_str().unwrap().to_owned();
        let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, "limited", json!(null));
        let binding = rbac("RoleBinding")
            .with(
                "/roleRef",
                json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "limited"}),
            )
            .with("/subjects", json!([{"kind": "User", "name": self.namespace}]));
        let url = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{}", self.namespace);
        api().call("POST", &format!("{url}/roles"), rbac("Role").with("/rules", rules));
        api().call("POST", &format!("{url}/rolebindings"), binding);
        self.edit_kubeconfig(|config| config.with("/users/0/user/as", self.namespace.as_str()));
        eventually("the role applies", || {
            self.sh(&format!("kubectl auth can-i --list | cut -d ' ' -f 1 | grep -F '{granted}'")).code == 0
        });
    }

    /// `$NS` is the namespace.
    pub fn sh(&self, line: &str) -> Run {
        self.folder.sh(&format!("export NS={}; {line}", self.namespace))
    }

    pub fn apply(&self, objects: &[Value]) -> Run {
        Run::of(&mut self.folder.command("kubectl apply -f -"), stream(objects).as_bytes())
    }

    /// `plural`, or `plural/name`.
    pub fn get(&self, resource: &str) -> Value {
        let root = match resource.split('/').next().unwrap() {
            "pods" | "secrets" | "services" | "endpoints" | "persistentvolumeclaims" => "api/v1",
            "poddisruptionbudgets" => "apis/policy/v1",
            "networkpolicies" => "apis/networking.k8s.io/v1",
            _ => "apis/apps/v1",
        };
        api().call("GET", &format!("/{root}/namespaces/{}/{resource}", self.namespace), json!(null))
    }

    pub fn list(&self, plural: &str) -> Vec<Value> {
        self.get(plural)["items"].as_array().unwrap().clone()
    }

    pub fn ready_endpoints(&self, service: &str) -> usize {
        self.get(&format!("endpoints/{service}"))["subsets"][0]["addresses"].as_array().map_or(0, Vec::len)
    }

    /// Until the workload has rolled out, and the Service of the same name has all its pods.
    pub fn settle(&self, workload: &str) {
        self.sh(&format!("kubectl rollout status {workload} --timeout 90s")).exits(0);
        eventually("the Service has its pods", || {
            self.ready_endpoints(workload.split('/').nth(1).unwrap()) == REPLICAS
        });
    }

    /// Sees every change to the Service's ready endpoints from now on.
    pub fn watch(&self, service: &str) -> Watch {
        let line = format!(
            r#"kubectl get endpoints {service} --watch --output 'jsonpath={{.subsets[*].addresses[*].ip}}{{"\n"}}'"#
        );
        let mut kubectl =
            self.folder.command(&line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (lines, counts) =
            (BufReader::new(kubectl.stdout.take().unwrap()).lines(), Arc::new(Mutex::new(Vec::new())));
        let seen = counts.clone();
        std::thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .for_each(|line| seen.lock().unwrap().push(line.split_whitespace().count()))
        });
        eventually("the watch has begun", || !counts.lock().unwrap().is_empty());
        Watch { kubectl, counts }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        api().call("DELETE", &format!("/api/v1/namespaces/{}", self.namespace), json!(null));
    }
}

pub struct Watch {
    kubectl: Child,
    counts: Arc<Mutex<Vec<usize>>>,
}

impl Watch {
    pub fn fewest(&mut self) -> usize {
        assert!(self.kubectl.try_wait().unwrap().is_none(), "the watch ended early");
        self.counts.lock().unwrap().iter().copied().min().unwrap()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = (self.kubectl.kill(), self.kubectl.wait());
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(90), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Also the number of nodes, so that it holds for a DaemonSet.
pub const REPLICAS: usize = 3;
/// The pods of an image with this tag never become ready.
pub const BROKEN: &str = "broken";

/// A workload named `web` and its Service. A Deployment's rollout keeps all its pods; the others take one at a time.
pub fn app(kind: &str, selector: &str, tag: &str) -> Vec<Value> {
    let workload = match kind {
        "Deployment" => deployment("web", selector, "")
            .with("/spec/replicas", REPLICAS)
            .with("/spec/strategy/rollingUpdate/maxUnavailable", 0),
        "StatefulSet" => stateful_set("web", selector, "", "1Gi").with("/spec/replicas", REPLICAS),
        _ => workload(kind, "web", selector, ""),
    };
    vec![
        service("web", selector),
        workload.with("/spec/template/spec/containers/0/image", format!("example.com/app:{tag}")),
    ]
}
