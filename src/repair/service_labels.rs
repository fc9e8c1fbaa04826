//! Keeps the pod labels that a running Service selects on, where a pin would otherwise leave the Service with no
//! usable selector.
//!
//! Say a Deployment runs on `app=web`, and its Service on `app=web,release=blue`, because another release shares the
//! namespace. The chart then moves both to new keys, and drops `release` from the pods. No selector on the new keys
//! matches the running pods, and `app=web` alone would also match the other release's pods. If the new pods keep
//! `release=blue`, the Service can keep its running selector until the rollout is over.
//!
//! Whether a Service needs the label is known only after its selector has been repaired. So every such label is kept
//! at first. If a Service turns out not to need a label, the plan is made again without that label.

use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::Plan;
use super::workload::{Workload, index_of};
use crate::baseline::Baseline;
use crate::model::{Labels, Object, Scope, Selector, labels};
use crate::problem::{Problem, Rule};
use crate::selection::{Phase, PodSetId};
use crate::yaml::Node;

/// Pairs of a Service's position in the render and a key of that Service's running selector.
pub type ServiceKeys = IndexSet<(usize, String)>;

/// Returns the keys that pods kept for a Service, and that the Service's repaired selector does not use after all.
pub fn unused(render: &[Object], plan: &Plan) -> ServiceKeys {
    let is_unused = |(position, key): &&(usize, String)| {
        plan.edited(*position, &render[*position]).field("spec.selector").get(key).is_none()
    };
    plan.kept_for_services.iter().filter(is_unused).cloned().collect()
}

/// Adds to each pinned workload's pod template the dropped labels that a running Service selects on, except for the
/// keys in `unused`.
pub fn keep(
    workloads: &mut [Workload],
    render: &[Object],
    baseline: &Baseline,
    unused: &ServiceKeys,
    plan: &mut Plan,
) {
    for (own, (service, needed)) in
        needed_labels(workloads, render, baseline, unused, &mut plan.kept_for_services)
    {
        let workload = &mut workloads[own];
        let (Some(path), Some(before)) = (workload.object.pod_labels_path(), workload.pod_labels()) else {
            continue;
        };
        let labels: Labels = before.clone().into_iter().chain(needed.clone()).collect();
        plan.relabel(workload.position, &path, before, &labels);
        let what =
            format!("its pods keep {}, which the running {} selects on", Selector::from(needed), service.id);
        plan.problems.push(
            Problem::about(Rule::PodsRelabelled, workload.object, &path, what)
                .proposing(Node::from(&json!(labels))),
        );
        workload.relabelled = Some(labels);
    }
}

/// Maps the index of each pinned workload that must keep labels to the first Service that needs one, and to all the
/// labels to keep. Every Service and key involved is also added to `kept`.
fn needed_labels<'r>(
    workloads: &[Workload],
    render: &'r [Object],
    baseline: &Baseline,
    unused: &ServiceKeys,
    kept: &mut ServiceKeys,
) -> IndexMap<usize, (&'r Object, Labels)> {
    let mut needed = IndexMap::<usize, (&Object, Labels)>::new();
    // Most pins take no label off any pod, and then there is nothing to look for.
    if !workloads.iter().any(|workload| !dropped_labels(workload).is_empty()) {
        return needed;
    }
    let index = index_of(workloads, baseline);
    for (position, service) in
        render.iter().enumerate().filter(|(_, object)| object.kind.is("", "Service") && !object.is_ignored())
    {
        let running = baseline.of(position).and_then(|entry| entry.selectors.as_ref()?.get("spec.selector"));
        let (Some(running), Ok(rendered)) = (running, labels::read(&service.field("spec.selector"))) else {
            continue;
        };
        let (running, rendered) = (&running.written, Selector::from(rendered));
        let scope = Scope::only(baseline.ids[position].namespace.as_deref());
        for PodSetId(own) in index.select(&rendered, &scope, Phase::Rendered) {
            let mut labels = dropped_labels(&workloads[own]);
            labels.retain(|key, value| {
                running.match_labels.get(key) == Some(value)
                    && !rendered.has_key(key)
                    && !unused.contains(&(position, key.clone()))
            });
            if !labels.is_empty() {
                kept.extend(labels.keys().map(|key| (position, key.clone())));
                needed.entry(own).or_insert((service, Labels::new())).1.extend(labels);
            }
        }
    }
    needed
}

/// Returns the labels of a pinned workload's running pods whose keys its new pods will lack.
fn dropped_labels(workload: &Workload) -> Labels {
    let running = workload.record_in_baseline().and_then(|record| record.pod_labels.as_ref());
    let (Some(running), Some(new), Some(_)) = (running, workload.pod_labels(), workload.pinned) else {
        return Labels::new();
    };
    running
        .iter()
        .filter(|(key, _)| !new.contains_key(*key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}
