//! Makes sure that each workload's selector is valid and matches the workload's own pod template.
//!
//! If the selector is `app=db,zone=a` and the template has only `app=db`, the template gets `zone=a`. If the
//! template has `zone=b`, that is an error, unless the baseline shows that this selector is the one that is running.

use indexmap::IndexMap;
use serde_json::json;

use super::workload::Workload;
use super::{Plan, Strippable};
use crate::model::{Id, Labels, Object, Selector, labels, volatile};
use crate::problem::{Problem, Rule};
use crate::yaml::{Node, Path, Step};

/// Validates each workload's selector, changes its pod labels to satisfy the selector, and warns of selector labels
/// that change with every release.
///
/// `stripped_later` has the keys that the filter will take out before a new workload is installed. `check` passes
/// them so that it does not warn about those keys.
pub fn validate(workloads: &mut [Workload], stripped_later: &Strippable, plan: &mut Plan) {
    for workload in workloads.iter_mut().filter(|workload| !workload.object.is_ignored()) {
        let Some(path) = workload.object.selector_path() else { continue };
        if let Some((path, fault)) = fault_in(workload, &path) {
            plan.problems.push(invalid(workload.object, &path, &fault));
            workload.is_blocked = true;
        } else if let Some(selector) = workload.selector().cloned() {
            fit_pod_labels(workload, &selector, plan);
            if !loses_its_volatile_keys(workload, stripped_later) {
                plan.problems.extend(volatile_selector(workload, &selector, &path));
            }
        }
    }
    check_borrowed_templates(workloads, plan);
    for workload in workloads.iter() {
        remove_injected_template(workload, plan);
    }
}

/// Builds the error for a selector or a label that the API server would reject. `fault` says what is wrong.
pub fn invalid(object: &Object, path: &Path, fault: &str) -> Problem {
    Problem::about(Rule::SelectorInvalid, object, path, fault)
        .with_help("the API server would refuse this object; correct the field in the chart or manifest that it comes from")
}

/// Returns the path and a description of the first thing that is invalid in the workload's selector, which is at
/// `path`, or in its pod labels.
fn fault_in(workload: &Workload, path: &Path) -> Option<(Path, String)> {
    let object = workload.object;
    let replacement = workload.pinned.or(workload.stripped.as_ref());
    let written = replacement.map_or_else(|| object.get(path), |selector| json!(selector));
    if let Some(fault) = Selector::fault_in(&object.as_sent(written)) {
        return Some((path.clone(), fault));
    }
    if workload.selector().is_none() {
        let fault = "a workload's selector needs `matchLabels` or `matchExpressions`";
        return Some((path.clone(), fault.to_owned()));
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
    // A pin overwrites the pod labels that its selector needs, so their rendered values do not have to be valid.
    let selector = if workload.pinned.is_some() { None } else { workload.selector() };
    let mut keys = selector.into_iter().flat_map(Selector::keys);
    let fault = labels::read(&written)
        .err()
        .or_else(|| keys.find_map(|key| labels::fault_in_value(key, &written[key])));
    Some((path, fault?))
}

/// Changes the workload's pod labels so that `selector` matches them. A missing label is added. A label with a
/// conflicting value is overridden only if `selector` is the running one, and is an error otherwise.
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
            "change the selector or the pod labels so that they agree; if this selector is the one that is running, pass a baseline that shows it, and the pod labels will be changed to match",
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
        // Also set the selector's labels that are correct already. A patch exported from these edits then still
        // works when a later release drops those labels.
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
                .push(problem.with_help("add the label to the pod template, or take it out of the selector"));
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

/// Returns a warning if the selector has a label that changes with every release, such as `helm.sh/chart=web-1.2.0`.
/// A pinned workload gets no warning, since its pin is reported already.
fn volatile_selector(workload: &Workload, selector: &Selector, path: &Path) -> Option<Problem> {
    let (key, value) = volatile::term_in(selector, workload.object)?;
    let message = format!("its selector has {key}={value}, which the next release will change");
    let help = if workload.selector_in_baseline().is_some() {
        "this selector is already running, so every later upgrade needs a pin; or use `selector-guard migrate` to move to a selector without that label"
            .to_owned()
    } else {
        format!(
            "take the label out of the selector before the first install, for example with `--strip {key}`"
        )
    };
    let path = if selector.match_labels.contains_key(key) {
        path.join("matchLabels").with(Step::Key(key.into()))
    } else {
        path.join("matchExpressions")
    };
    if !workload.is_compared() || workload.pinned.is_some() {
        return None;
    }
    Some(Problem::about(Rule::VolatileSelector, workload.object, &path, message).with_help(help))
}

/// Reports each Argo Rollout with `workloadRef` whose selector, after the repair, does not match the pod labels of
/// the workload that it refers to (the *lender* of the template).
///
/// Pinning either object can cause the mismatch, and the Rollout's pin cannot add labels to another object's
/// template.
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

/// Removes a `spec.template` that has no pod spec from a repaired Argo Rollout with `workloadRef`.
///
/// The label injection that changed the Rollout's selector also creates such a template, and the Rollouts controller
/// rejects a template beside `workloadRef`.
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

/// Whether the filter will strip every version-like label from this workload's selector. It does so only for a
/// workload that is not running yet, and whose selector has some other label left.
fn loses_its_volatile_keys(workload: &Workload, strippable: &Strippable) -> bool {
    let labels = workload.rendered.selector.iter().flat_map(|selector| &selector.match_labels);
    let (volatile, others): (Vec<_>, Vec<_>) =
        labels.partition(|(key, value)| labels::is_volatile(key, value));
    workload.selector_in_baseline().is_none()
        && !others.is_empty()
        && volatile.iter().all(|(key, _)| strippable.is_named(key))
}
