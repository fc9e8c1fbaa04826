//! Gives a hook that has a repaired workload's labels the pinned ones too.
//!
//! The test Pod of `helm create` has its Deployment's labels, and so falls under that workload's policies. Those
//! follow the pin from `app=shop` back to `app=web`, and the hook has to go with them.

use indexmap::IndexMap;
use serde_json::json;

use super::Plan;
use super::workload::{Workload, index_of};
use crate::baseline::Baseline;
use crate::model::{Consumer, Labels, Object, Scope, Selector};
use crate::problem::{Problem, Rule};
use crate::selection::{Phase, PodSetId};
use crate::yaml::Node;

pub fn relabel(workloads: &mut [Workload], render: &[Object], baseline: &Baseline, plan: &mut Plan) {
    if !workloads.iter().any(|workload| workload.object.is_hook()) || !workloads.iter().any(has_pinned_labels)
    {
        return;
    }
    for (position, leader) in leaders(workloads, render, baseline) {
        let (hook, leader) = (&workloads[position], &workloads[leader]);
        let (Some(path), Some(own)) = (hook.object.pod_labels_path(), hook.pod_labels()) else { continue };
        let labels = with_pinned_labels(own, leader);
        if labels == *own
            || hook.object.is_ignored()
            || hook.selector().is_some_and(|selector| !selector.matches(&labels))
        {
            continue;
        }
        plan.relabel(hook.position, &path, own, &labels);
        let what = format!(
            "it has the labels of {} {}, so it gets the ones that are pinned there",
            leader.id.kind, leader.id.name
        );
        plan.problems.push(
            Problem::about(Rule::HookRelabelled, hook.object, &path, what)
                .proposing(Node::from(&json!(labels))),
        );
        (workloads[position].relabelled, workloads[position].needs_repair) = (Some(labels), true);
    }
}

fn has_pinned_labels(workload: &Workload) -> bool {
    workload.pinned.is_some() && workload.relabelled.is_some()
}

/// For each hook, the workload that it goes with: one whose rendered selector matches it; or else one that is
/// under the same policy, if the hook has every label that is new in its selector.
fn leaders(workloads: &[Workload], render: &[Object], baseline: &Baseline) -> IndexMap<usize, usize> {
    let index = index_of(workloads, baseline);
    let selected = |selector: &Selector, scope: &Scope| {
        let sets =
            index.select(selector, scope, Phase::Rendered).into_iter().map(|PodSetId(position)| position);
        sets.partition::<Vec<_>, _>(|position| workloads[*position].object.is_hook())
    };
    let mut leaders = IndexMap::new();
    for (position, workload) in
        workloads.iter().enumerate().filter(|(_, workload)| has_pinned_labels(workload))
    {
        let Some(selector) = &workload.rendered.selector else { continue };
        for hook in selected(selector, &Scope::only(workload.id.namespace.as_deref())).0 {
            leaders.entry(hook).or_insert(position);
        }
    }
    for (object, id) in render.iter().zip(&baseline.ids) {
        let mut policies = Consumer::readable_in(object);
        policies.retain(|consumer| consumer.role.is_policy() && consumer.written.requires_a_label());
        for policy in policies {
            let (hooks, others) = selected(&policy.template_terms(), &policy.scope(id.namespace.as_deref()));
            for hook in hooks {
                if let Some(leader) =
                    others.iter().find(|other| has_the_new_labels(&workloads[hook], &workloads[**other]))
                {
                    leaders.entry(hook).or_insert(*leader);
                }
            }
        }
    }
    leaders
}

fn has_the_new_labels(hook: &Workload, workload: &Workload) -> bool {
    let (Some(pinned), Some(rendered), Some(labels)) =
        (workload.pinned, &workload.rendered.selector, hook.pod_labels())
    else {
        return false;
    };
    let new = rendered.retaining(|term| !pinned.implies(term));
    has_pinned_labels(workload)
        && new.requires_a_label()
        && new.matches(labels)
        && hook.id.namespace == workload.id.namespace
}

/// Where the hook has a value of its own, such as `component=test`, that stays.
fn with_pinned_labels(hook: &Labels, workload: &Workload) -> Labels {
    let mut labels = hook.clone();
    let (Some(rendered), Some(repaired)) = (&workload.rendered.pod_labels, workload.pod_labels()) else {
        return labels;
    };
    for key in rendered.keys().chain(repaired.keys()).filter(|key| hook.get(*key) == rendered.get(*key)) {
        match repaired.get(key) {
            Some(value) => labels.insert(key.clone(), value.clone()),
            None => labels.remove(key),
        };
    }
    labels
}
