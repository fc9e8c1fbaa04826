//! Keeps the pod labels that a running Service needs, where a pin would otherwise leave it no selector.
//!
//! A Deployment runs on `app=web`, and its Service on `app=web,release=blue`, because another release shares the
//! namespace. The chart then moves both to new keys, and drops `release` from the pods. No selector for the new keys
//! has the running pods, and `app=web` alone would take in the other release's. With `release=blue` kept on the new
//! pods, the Service can stay as it runs until the rollout is over.
//!
//! Whether a Service needs the label is known only once it has been translated. So every such label is kept at
//! first, and if a Service turns out to do without one, the plan is made again without it.

use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::Plan;
use super::workload::{Workload, index_of};
use crate::baseline::Baseline;
use crate::model::{Labels, Object, Scope, Selector, labels};
use crate::problem::{Problem, Rule};
use crate::selection::{Phase, PodSetId};
use crate::yaml::Node;

/// A Service's position in the render, and a key of its running selector.
pub type ServiceKeys = IndexSet<(usize, String)>;

/// Those of the kept keys that their Services do not select on after the repair.
pub fn unused(render: &[Object], plan: &Plan) -> ServiceKeys {
    let is_unused = |(position, key): &&(usize, String)| {
        plan.edited(*position, &render[*position]).field("spec.selector").get(key).is_none()
    };
    plan.kept_for_services.iter().filter(is_unused).cloned().collect()
}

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

/// For each pinned workload that has to keep some, the labels and the first Service that needs them.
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

/// The labels of a pinned workload's running pods whose keys its new pods will lack.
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
