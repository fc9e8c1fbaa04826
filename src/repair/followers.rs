//! A pin relabels the whole release.
//!
//! A chart renames `name=shop` to `name=store`, and the pin keeps its Deployment's pods at `name=shop`. The
//! release's backup CronJob and its test hook have the same labels, and one Service or NetworkPolicy selects them
//! all. No single selector could do that any more if they went on to `name=store`. So every pod template that is
//! free to change *follows* the pinned workload, its *leader*, and gets the labels that the pin keeps.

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
    if !workloads.iter().any(is_free) || !workloads.iter().any(is_leader) {
        return;
    }
    for (own, leader) in leaders(workloads, render, baseline) {
        let (follower, leader) = (&workloads[own], &workloads[leader]);
        let (Some(path), Some(before)) = (follower.object.pod_labels_path(), follower.pod_labels()) else {
            continue;
        };
        let labels = with_pinned_labels(before, leader);
        let selector = follower.selector().map(|selector| with_new_labels(selector, before, &labels));
        if labels == *before || selector.as_ref().is_some_and(|selector| !selector.matches(&labels)) {
            continue;
        }

        plan.relabel(follower.position, &path, before, &labels);
        if let (Some(selector), Some(path)) = (&selector, follower.object.selector_path()) {
            // Stripping may have edited it already.
            plan.edits.entry(follower.position).or_default().retain(|edit| edit.path != path);
            plan.set(follower.position, path.clone(), &selector.written_over(&follower.object.get(&path)));
        }
        let rule = if follower.object.is_hook() { Rule::HookRelabelled } else { Rule::PodsRelabelled };
        let what = format!(
            "it has the labels of {} {}, so it gets the ones that are pinned there",
            leader.id.kind, leader.id.name
        );
        plan.problems
            .push(Problem::about(rule, follower.object, &path, what).proposing(Node::from(&json!(labels))));
        let follower = &mut workloads[own];
        (follower.relabelled, follower.followed, follower.needs_repair) = (Some(labels), selector, true);
    }
}

fn is_leader(workload: &Workload) -> bool {
    workload.pinned.is_some() && workload.relabelled.is_some()
}

/// Whether other pod labels cost it nothing: it is created afresh, or it has no selector and no lasting pods.
fn is_free(workload: &Workload) -> bool {
    let object = workload.object;
    if object.is_ignored() {
        false
    } else if object.is_hook() {
        !object.host.hides_hooks
    } else if object.kind.selector.is_some() {
        workload.running.is_none()
    } else {
        // A CronJob, or a custom kind like it. A bare Pod and a ReplicationController keep their pods.
        !object.id.group.is_empty()
    }
}

/// For each follower, its leader. The leader's rendered selector matches it. Or else it has every label that is
/// new in that selector, and either one consumer selects them both, or it has had the leader's old labels so far.
fn leaders(workloads: &[Workload], render: &[Object], baseline: &Baseline) -> IndexMap<usize, usize> {
    let index = index_of(workloads, baseline);
    let selected = |selector: &Selector, scope: &Scope| -> Vec<usize> {
        index.select(selector, scope, Phase::Rendered).into_iter().map(|PodSetId(own)| own).collect()
    };
    let can_follow = |own: usize, leader: usize| {
        // `spec.pins` tells of single workloads, so one that it lacks may be running all the same.
        let is_surely_new = || workloads[leader].running.is_some_and(|entry| entry.selectors.is_some());
        is_free(&workloads[own]) && (!workloads[own].is_compared() || is_surely_new())
    };

    let mut leaders = IndexMap::new();
    let mut by_new_labels = IndexMap::<_, Vec<usize>>::new();
    for (leader, workload) in workloads.iter().enumerate().filter(|(_, workload)| is_leader(workload)) {
        let Some(selector) = &workload.rendered.selector else { continue };
        let home = workload.id.namespace.as_deref();
        let matched = selected(selector, &Scope::only(home));
        // Pods that another running workload's selector matches just as well are no more this one's than that one's.
        let is_a_twin = |other: &Workload| {
            other.running.is_some() && !is_leader(other) && other.rendered.selector.as_ref() == Some(selector)
        };
        if matched.iter().any(|other| is_a_twin(&workloads[*other])) {
            continue;
        }
        for own in matched.into_iter().filter(|own| can_follow(*own, leader)) {
            leaders.entry(own).or_insert(leader);
        }
        by_new_labels.entry((home, new_labels(workload))).or_default().push(leader);
    }
    let mut possible = IndexMap::<usize, Vec<&[usize]>>::new();
    for ((home, labels), alike) in by_new_labels.iter().filter(|((_, labels), _)| labels.requires_a_label()) {
        for own in selected(labels, &Scope::only(*home)) {
            if can_follow(own, alike[0]) && !leaders.contains_key(&own) {
                possible.entry(own).or_default().push(alike);
            }
        }
    }
    if possible.is_empty() {
        return leaders;
    }

    for (own, groups) in &possible {
        let in_step = groups
            .iter()
            .map(|alike| alike[0])
            .find(|leader| had_the_old_labels(&workloads[*own], &workloads[*leader]));
        leaders.extend(in_step.map(|leader| (*own, leader)));
    }
    for (object, id) in render.iter().zip(&baseline.ids) {
        let mut consumers = Consumer::readable_in(object);
        consumers.retain(|consumer| !consumer.in_template && consumer.written.requires_a_label());
        for consumer in consumers {
            let together = selected(&consumer.template_terms(), &consumer.scope(id.namespace.as_deref()));
            for own in &together {
                let mut candidates = possible.get(own).into_iter().flatten().copied().flatten();
                if let Some(leader) = candidates.find(|leader| together.binary_search(leader).is_ok()) {
                    leaders.entry(*own).or_insert(*leader);
                }
            }
        }
    }
    leaders
}

/// The terms that the render brings into a pinned workload's selector, such as `name=store`.
fn new_labels(leader: &Workload) -> Selector {
    let rendered = leader.rendered.selector.clone().unwrap_or_default();
    rendered.retaining(|term| leader.pinned.is_some_and(|pinned| !pinned.implies(term)))
}

/// A CronJob that runs with `name=shop` is renamed in step with the workload. Other people's policies may know it
/// by that label, so it keeps it.
fn had_the_old_labels(follower: &Workload, leader: &Workload) -> bool {
    let running = follower.record_in_baseline().and_then(|record| record.pod_labels.as_ref());
    let (Some(running), Some(pinned), Some(rendered)) = (running, leader.pinned, &leader.rendered.selector)
    else {
        return false;
    };
    let old_labels = pinned.retaining(|term| !rendered.implies(term));
    old_labels.requires_a_label() && old_labels.matches(running)
}

/// Where the follower has a value of its own, such as `component=test`, that stays.
fn with_pinned_labels(own: &Labels, leader: &Workload) -> Labels {
    let mut labels = own.clone();
    let (Some(rendered), Some(repaired)) = (&leader.rendered.pod_labels, leader.pod_labels()) else {
        return labels;
    };
    for key in rendered.keys().chain(repaired.keys()).filter(|key| own.get(*key) == rendered.get(*key)) {
        match repaired.get(key) {
            Some(value) => labels.insert(key.clone(), value.clone()),
            None => labels.remove(key),
        };
    }
    labels
}

/// A new workload gets each changed label in its selector too. From the next release on it is running, and its own
/// pin then keeps those labels on its pods.
fn with_new_labels(selector: &Selector, before: &Labels, after: &Labels) -> Selector {
    let mut selector = selector.clone();
    for (key, value) in after.iter().filter(|(key, value)| before.get(*key) != Some(value)) {
        selector.match_labels.insert(key.clone(), value.clone());
    }
    selector
}
