//! Makes sure that each workload's selector is valid and selects its own pods.

use indexmap::IndexMap;
use serde_json::json;

use super::workload::Workload;
use super::{Plan, Strippable};
use crate::model::{Id, Labels, Object, Selector, labels, volatile};
use crate::problem::{Problem, Rule};
use crate::yaml::{Node, Path, Step};

/// `stripped_later` has the keys that the filter will take out before a new workload is ever installed.
pub fn validate(workloads: &mut [Workload], stripped_later: &Strippable, plan: &mut Plan) {
    for workload in workloads.iter_mut().filter(|workload| !workload.object.is_ignored()) {
        let Some(path) = workload.object.selector_path() else { continue };
        if let Some((path, fault)) = fault_in(workload, &path) {
            plan.problems.push(invalid(workload.object, &path, &fault));
            workload.is_blocked = true;
        } else if let Some(selector) = workload.selector().cloned() {
            fit_pod_labels(workload, &selector, plan);
            if !loses_its_volatile_keys(workload, stripped_later) {
                plan.problems.extend(volatile(workload, &selector, &path));
            }
        }
    }
    check_borrowed_templates(workloads, plan);
    workloads.iter().for_each(|workload| remove_injected_template(workload, plan));
}

pub fn invalid(object: &Object, path: &Path, fault: &str) -> Problem {
    Problem::about(Rule::SelectorInvalid, object, path, fault)
        .with_help("the API server would refuse it; mend it where it is written")
}

fn fault_in(workload: &Workload, path: &Path) -> Option<(Path, String)> {
    let object = workload.object;
    let replacement = workload.pinned.or(workload.stripped.as_ref());
    let written = replacement.map_or_else(|| object.get(path), |selector| json!(selector));
    let emptiness = || {
        workload
            .selector()
            .is_none()
            .then(|| "a workload's selector needs `matchLabels` or `matchExpressions`".to_owned())
    };
    if let Some(fault) = Selector::fault_in(&object.as_sent(written)).or_else(emptiness) {
        return Some((path.clone(), fault));
    }
    let path = object.pod_labels_path()?;
    for depth in (0..path.0.len()).rev() {
        let ancestor = Path(path.0[..depth].to_vec());
        match object.origin.node.find(&ancestor) {
            Some(node) if node.is_mapping() => break,
            Some(node) if !node.is_null() => {
                return Some((ancestor.clone(), format!("`{ancestor}` must be a mapping")));
            }
            _ => {}
        }
    }
    let written = object.as_sent(object.get(&path));
    // A pin writes the labels that it needs afresh.
    let mut keys =
        workload.selector().into_iter().flat_map(Selector::keys).filter(|_| workload.pinned.is_none());
    let fault = labels::read(&written)
        .err()
        .or_else(|| keys.find_map(|key| labels::fault_in_value(key, &written[key])));
    Some((path, fault?))
}

fn fit_pod_labels(workload: &mut Workload, selector: &Selector, plan: &mut Plan) {
    let (Some(path), Some(labels)) = (workload.object.pod_labels_path(), workload.pod_labels()) else {
        return;
    };
    if workload.pinned.is_none() && selector.matches(labels) {
        return;
    }
    let none = Labels::new();
    let running = workload.record_in_baseline().and_then(|record| record.pod_labels.as_ref());
    let fitted = selector.satisfied_by(labels, running.unwrap_or(&none));
    let object = workload.object;
    let at = |key: &str| path.with(Step::Key(key.into()));
    let overridden: Vec<_> = labels.iter().filter(|(key, value)| fitted.get(*key) != Some(value)).collect();
    let is_running_selector = workload.selector_in_baseline() == Some(selector);
    if !selector.matches(&fitted) || (!overridden.is_empty() && !is_running_selector) {
        let path = overridden.first().map_or_else(|| path.clone(), |(key, _)| at(key));
        let problem = mismatch(object, &path, selector, labels);
        plan.problems.push(problem.with_help(
            "make them agree; a baseline that has this selector would settle it in the selector's favour",
        ));
        workload.is_blocked = true;
        return;
    }
    for (key, value) in overridden {
        let outcome =
            fitted.get(key).map_or_else(|| "is left out".to_owned(), |kept| format!("stays `{kept}`"));
        let message =
            format!("the pod label `{key}` {outcome}, as the running selector demands, instead of `{value}`");
        let problem = Problem::about(Rule::LabelOverridden, object, &at(key), message)
            .proposing(Node::from(&json!(fitted.get(key))));
        plan.problems
            .push(problem.with_help(format!("selectors outside this render will not see {key}={value}")));
    }
    if workload.pinned.is_some() {
        // Also those that are right today, so that exported patches hold when a later release drops them.
        for (key, value) in fitted.iter().filter(|(key, value)| {
            !value.is_empty() && labels.get(*key) == Some(value) && selector.has_key(key)
        }) {
            plan.set(workload.position, at(key), &json!(value));
        }
    } else {
        let added: Labels = fitted.clone().into_iter().filter(|(key, _)| !labels.contains_key(key)).collect();
        let refusal = mismatch(object, &path, selector, labels).proposing(Node::from(&json!(fitted)));
        plan.mismatches.push((workload.position, refusal));
        if !added.is_empty() {
            let message =
                format!("added {} to its pod labels, which its selector needs", Selector::from(added));
            let problem = Problem::about(Rule::PodLabelAdded, object, &path, message)
                .proposing(Node::from(&json!(fitted)));
            plan.problems
                .push(problem.with_help("add it to the pod template, or take it out of the selector"));
        }
    }
    plan.relabel(workload.position, &path, labels, &fitted);
    if fitted != *labels {
        (workload.relabelled, workload.needs_repair) = (Some(fitted), true);
    }
}

fn mismatch(object: &Object, path: &Path, selector: &Selector, labels: &Labels) -> Problem {
    let problem =
        Problem::about(Rule::SelectorMismatch, object, path, "its selector does not match its pod labels");
    problem.note("selector", selector).note("pod labels", Selector::from(labels.clone()))
}

fn volatile(workload: &Workload, selector: &Selector, path: &Path) -> Option<Problem> {
    let (key, value) = volatile::term_in(selector, workload.object)?;
    let message = format!("its selector has {key}={value}, which the next release will change");
    let help = if workload.selector_in_baseline().is_some() {
        "it is running, so it needs a pin from now on, or `selector-guard migrate` to a selector without it"
            .to_owned()
    } else {
        format!("take it out before the first install, for example with `--strip {key}`")
    };
    let path = if selector.match_labels.contains_key(key) {
        path.join("matchLabels").with(Step::Key(key.into()))
    } else {
        path.join("matchExpressions")
    };
    (workload.is_compared() && workload.pinned.is_none())
        .then(|| Problem::about(Rule::VolatileSelector, workload.object, &path, message).with_help(help))
}

/// A Rollout with `workloadRef` runs another workload's template. Its selector must match those labels,
/// whichever of the two was pinned, and a pin cannot add labels to a template that is not its own.
fn check_borrowed_templates(workloads: &mut [Workload], plan: &mut Plan) {
    if !workloads.iter().any(|workload| workload.object.template_lender().is_some()) {
        return;
    }
    let key = |id: &Id, (kind, name): (&str, &str)| (kind.to_owned(), name.to_owned(), id.namespace.clone());
    let lenders: IndexMap<_, _> = workloads
        .iter()
        .enumerate()
        .map(|(position, one)| (key(one.id, (&one.id.kind, &one.id.name)), position))
        .collect();
    for own in 0..workloads.len() {
        let rollout = &workloads[own];
        let lender =
            rollout.object.template_lender().and_then(|lender| lenders.get(&key(rollout.id, lender)));
        let (Some(lender), Some(selector)) =
            (lender.map(|position| &workloads[*position]), rollout.selector())
        else {
            continue;
        };
        let is_repaired = rollout.pinned.is_some() || lender.relabelled.is_some();
        if is_repaired
            && !rollout.object.is_ignored()
            && lender.pod_labels().is_some_and(|labels| !selector.matches(labels))
        {
            let message = format!(
                "after the repair its selector, {selector}, does not match the pod labels of {} {}",
                lender.id.kind, lender.id.name
            );
            let problem = Problem::about(
                Rule::SelectorMismatch,
                rollout.object,
                &Path::dotted("spec.workloadRef"),
                message,
            );
            plan.problems
                .push(problem.with_help("give that workload's pods the labels that the selector needs"));
            workloads[own].is_blocked = true;
        }
    }
}

/// The injection that changed such a Rollout's selector also gives it a template with nothing but labels,
/// and its controller rejects a template beside `workloadRef`.
fn remove_injected_template(rollout: &Workload, plan: &mut Plan) {
    let Workload { object, position, .. } = rollout;
    let is_repaired = rollout.pinned.is_some() || rollout.stripped.is_some();
    if is_repaired
        && object.template_lender().is_some()
        && object.has("spec.template")
        && !object.has("spec.template.spec")
    {
        let path = Path::dotted("spec.template");
        let what = "took out `spec.template`, which has only labels; Argo Rollouts rejects a template beside `workloadRef`";
        let problem = Problem::about(Rule::SelectorKeyStripped, object, &path, what);
        plan.propose(*position, path, &serde_json::Value::Null, problem);
    }
}

fn loses_its_volatile_keys(workload: &Workload, strippable: &Strippable) -> bool {
    let labels = workload.rendered.selector.iter().flat_map(|selector| &selector.match_labels);
    let (volatile, others): (Vec<_>, Vec<_>) =
        labels.partition(|(key, value)| labels::is_volatile(key, value));
    workload.selector_in_baseline().is_none()
        && !others.is_empty()
        && volatile.iter().all(|(key, _)| strippable.is_named(key))
}
