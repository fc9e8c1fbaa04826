//! Gives the labels that a pin keeps to the other pod templates of the same release.
//!
//! Say a chart renames `name=shop` to `name=store`, and the pin keeps its Deployment's pods at `name=shop`. The
//! release's backup CronJob and its test hook have the same labels, and one Service or NetworkPolicy selects them
//! all. No single selector could do that any more if they moved on to `name=store`. So every pod template that is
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

/// Gives each follower the pod labels that its leader's pin keeps, and updates the follower's selector to match.
pub fn relabel(workloads: &mut [Workload], render: &[Object], baseline: &Baseline, plan: &mut Plan) {
    if !workloads.iter().any(can_be_relabelled) || !workloads.iter().any(is_leader) {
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
            // Stripping may have edited this selector already, and the new edit replaces that one.
            plan.edits.entry(follower.position).or_default().retain(|edit| edit.path != path);
            plan.set(follower.position, path.clone(), &selector.written_over(&follower.object.get(&path)));
        }
        let rule = if follower.object.is_hook() { Rule::HookRelabelled } else { Rule::PodsRelabelled };
        let what = format!(
            "its pods share their labels with {} {}, so they also get the old labels that the pin keeps on that workload",
            leader.id.kind, leader.id.name
        );
        plan.problems
            .push(Problem::about(rule, follower.object, &path, what).proposing(Node::from(&json!(labels))));
        let follower = &mut workloads[own];
        (follower.relabelled, follower.followed, follower.needs_repair) = (Some(labels), selector, true);
    }
}

/// Whether the workload is pinned, and the pin has changed its pod labels.
fn is_leader(workload: &Workload) -> bool {
    workload.pinned.is_some() && workload.relabelled.is_some()
}

/// Whether the workload's pod labels can change without harm. That holds for a hook that the host lets
/// selector-guard edit, for a workload that is not running yet, and for a kind such as CronJob that has no selector
/// and no lasting pods.
fn can_be_relabelled(workload: &Workload) -> bool {
    let object = workload.object;
    if object.is_ignored() {
        false
    } else if object.is_hook() {
        !object.host.hides_hooks
    } else if object.kind.selector.is_some() {
        workload.running.is_none()
    } else {
        // This is true for a CronJob and for custom kinds like it. The kinds in the core group, Pod and
        // ReplicationController, have lasting pods.
        !object.id.group.is_empty()
    }
}

/// Maps each follower to its leader. Both are indexes into `workloads`.
///
/// A pod template follows a leader if the leader's rendered selector matches it. It also follows if it has every
/// label that is new in that selector, and either it ran with the leader's old labels, or one Service or policy
/// selects both.
fn leaders(workloads: &[Workload], render: &[Object], baseline: &Baseline) -> IndexMap<usize, usize> {
    let index = index_of(workloads, baseline);
    let selected = |selector: &Selector, scope: &Scope| -> Vec<usize> {
        index.select(selector, scope, Phase::Rendered).into_iter().map(|PodSetId(own)| own).collect()
    };
    let can_follow = |own: usize, leader: usize| {
        // A baseline from `spec.pins` lists only some workloads, so a workload that it lacks may still be running.
        // Such a baseline is recognised by an entry that has no `selectors`.
        let is_surely_new = || workloads[leader].running.is_some_and(|entry| entry.selectors.is_some());
        can_be_relabelled(&workloads[own]) && (!workloads[own].is_compared() || is_surely_new())
    };

    let mut leaders = IndexMap::new();
    let mut by_new_labels = IndexMap::<_, Vec<usize>>::new();
    for (leader, workload) in workloads.iter().enumerate().filter(|(_, workload)| is_leader(workload)) {
        let Some(selector) = &workload.rendered.selector else { continue };
        let home = workload.id.namespace.as_deref();
        let matched = selected(selector, &Scope::only(home));
        // Say the pinned Deployment is rendered with `name=store`. Another Deployment may run on `name=store,part=worker`
        // with no pin, so its pods never get the old labels. That second Deployment is a *rival*: a CronJob with
        // `name=store,part=worker` could belong with either one. A workload with a broader selector than the leader's is no
        // rival.
        //
        // A pod template that a rival selects follows the leader only if it already runs with the leader's old labels, as it
        // does on a retry of the upgrade that relabelled it.
        let rivals: Vec<_> = matched
            .iter()
            .map(|other| &workloads[*other])
            .filter(|other| other.running.is_some() && !is_leader(other))
            .filter(|other| {
                other.pod_labels().is_some_and(|labels| with_pinned_labels(labels, workload) != *labels)
            })
            .filter_map(|other| other.rendered.selector.as_ref())
            .filter(|other| other.is_within(selector) || !selector.is_within(other))
            .collect();
        for own in matched.iter().copied().filter(|own| can_follow(*own, leader)) {
            let follower = &workloads[own];
            let has_a_rival =
                follower.pod_labels().is_some_and(|labels| rivals.iter().any(|rival| rival.matches(labels)));
            if has_a_rival && !had_the_old_labels(follower, workload) {
                continue;
            }
            let chosen = leaders.entry(own).or_insert(leader);
            if closeness(follower, workload) > closeness(follower, &workloads[*chosen]) {
                *chosen = leader;
            }
        }
        if !rivals.contains(&selector) {
            by_new_labels.entry((home, new_labels(workload))).or_default().push(leader);
        }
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

/// Ranks the leaders whose rendered selectors all match one follower.
///
/// The best leader gives the follower exactly the labels that it runs with, so that a retry repeats the choice of the
/// first attempt. Next comes a leader whose old labels the follower runs with. After that, a leader on
/// `name=store,part=worker` is a closer match than one on `name=store`.
fn closeness(follower: &Workload, leader: &Workload) -> (bool, bool, usize) {
    let running = follower.record_in_baseline().and_then(|record| record.pod_labels.as_ref());
    let changes_nothing = running
        .zip(follower.pod_labels())
        .is_some_and(|(running, own)| with_pinned_labels(own, leader) == *running);
    let terms = leader.rendered.selector.iter().flat_map(Selector::terms).count();
    (changes_nothing, had_the_old_labels(follower, leader), terms)
}

/// Returns the terms of a pinned workload's rendered selector that its running selector lacks, such as `name=store`.
fn new_labels(leader: &Workload) -> Selector {
    let rendered = leader.rendered.selector.clone().unwrap_or_default();
    rendered.retaining(|term| leader.pinned.is_some_and(|pinned| !pinned.implies(term)))
}

/// Whether the follower runs with the labels that the render drops from the leader's selector.
///
/// For example, a CronJob that runs with `name=shop` is being renamed together with the Deployment. Policies outside
/// the render may select the CronJob's pods by that label, so the CronJob should keep it.
fn had_the_old_labels(follower: &Workload, leader: &Workload) -> bool {
    let running = follower.record_in_baseline().and_then(|record| record.pod_labels.as_ref());
    let (Some(running), Some(pinned), Some(rendered)) = (running, leader.pinned, &leader.rendered.selector)
    else {
        return false;
    };
    let old_labels = pinned.retaining(|term| !rendered.implies(term));
    old_labels.requires_a_label() && old_labels.matches(running)
}

/// Returns the follower's labels, `own`, with the changes that the pin made to the leader's pod labels. A label on
/// which the follower differs from the rendered leader, such as `component=test`, is left alone.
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

/// Returns a new workload's selector with every pod label that was changed or added between `before` and `after`.
///
/// From the next release on the workload is running, and its own pin then keeps those labels on its pods.
fn with_new_labels(selector: &Selector, before: &Labels, after: &Labels) -> Selector {
    let mut selector = selector.clone();
    for (key, value) in after.iter().filter(|(key, value)| before.get(*key) != Some(value)) {
        selector.match_labels.insert(key.clone(), value.clone());
    }
    selector
}
