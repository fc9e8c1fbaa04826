//! Works out whether a write makes a controller start new pods, and whether old pods stop before the new ones run.

use serde_json::Value;

use crate::cluster::dry_run::{Action, DryRunStep};

/// A write that gives a workload new pods, with the pod template before and after.
pub struct Rollout<'r> {
    pub step: &'r DryRunStep,
    pub template: &'r Value,
    /// The running pod template, or null for a new workload.
    pub old_template: &'r Value,
}

impl<'r> Rollout<'r> {
    /// Returns the rollout that `step` starts: a built-in workload gets a new pod template, or is scaled up from
    /// zero. Returns `None` for any other step, and for a step that the API server refused.
    pub fn of(step: &'r DryRunStep) -> Option<Self> {
        let pointer = match (step.id.group.as_str(), step.id.kind.as_str()) {
            ("batch", "CronJob") => "/spec/jobTemplate/spec/template",
            ("apps", _) | ("batch", "Job") | ("", "ReplicationController") => "/spec/template",
            ("", "Pod") => "",
            _ => return None,
        };
        let template = step.after.pointer(pointer).filter(|template| template["spec"].is_object())?;
        let old_template = step.before.pointer(pointer).unwrap_or(&Value::Null);
        let is_new = template != old_template || wants_no_pods(&step.before);
        (is_new && step.refusal.is_none() && !wants_no_pods(&step.after)).then_some(Self {
            step,
            template,
            old_template,
        })
    }

    /// Whether the new pods start as a part of this upgrade. They start later for a CronJob, for a paused
    /// Deployment, and for an update under the `OnDelete` strategy.
    pub fn starts_now(&self) -> bool {
        let spec = &self.step.after["spec"];
        let is_by_hand = self.step.action == Action::Update && spec["updateStrategy"]["type"] == "OnDelete";
        self.step.id.kind != "CronJob" && spec["paused"] != true && !is_by_hand
    }

    /// Whether a running pod is stopped before its replacement has started.
    pub fn stops_an_old_pod_first(&self) -> bool {
        if self.step.action != Action::Update || wants_no_pods(&self.step.before) || !self.starts_now() {
            return false;
        }
        let spec = &self.step.after["spec"];
        let replicas = spec["replicas"].as_u64().unwrap_or(1);
        match self.step.id.kind.as_str() {
            "StatefulSet" => {
                spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64().unwrap_or(0) < replicas
            }
            "DaemonSet" => pods_of(&spec["updateStrategy"]["rollingUpdate"]["maxSurge"], 100) == 0,
            "Deployment" => {
                let rolling = &spec["strategy"]["rollingUpdate"];
                // The `Recreate` strategy has no `rollingUpdate`, so it counts as `maxSurge: 0`. With no surge,
                // Kubernetes stops one old pod first even if `maxUnavailable` rounds down to 0.
                pods_of(&rolling["maxUnavailable"], replicas) > 0 || pods_of(&rolling["maxSurge"], 100) == 0
            }
            _ => false,
        }
    }
}

fn wants_no_pods(workload: &Value) -> bool {
    let spec = &workload["spec"];
    ["replicas", "completions", "parallelism"].iter().any(|count| spec[count] == 0) || spec["suspend"] == true
}

/// Converts a `maxSurge` or `maxUnavailable` value to a number of pods, rounding down: `25%` of 6 replicas is 1. A
/// missing value is 0.
fn pods_of(amount: &Value, replicas: u64) -> u64 {
    let percentage = || amount.as_str()?.strip_suffix('%')?.parse::<u64>().ok();
    amount.as_u64().or_else(|| Some(percentage()?.saturating_mul(replicas) / 100)).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::dry_run::testing::{accepted, body};

    #[test]
    fn the_default_strategy_stops_an_old_pod_first_only_from_four_replicas_on() {
        let stops_first = |replicas: u64, strategy: &Value| {
            let version = |image| {
                let spec = json!({"replicas": replicas, "strategy": strategy, "template": {"spec": {"image": image}}});
                body("apps/v1", "Deployment", "web", spec)
            };
            Rollout::of(&accepted(version("1"), version("2"))).map(|rollout| rollout.stops_an_old_pod_first())
        };
        let default = json!({"rollingUpdate": {"maxUnavailable": "25%", "maxSurge": "25%"}});
        assert_eq!(
            [0, 3, 4].map(|replicas| stops_first(replicas, &default)),
            [None, Some(false), Some(true)]
        );
        assert_eq!(stops_first(1, &json!({"type": "Recreate"})), Some(true));
    }
}
