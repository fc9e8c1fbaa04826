//! A migration's plan, as lines for somebody who has to say yes to it.

use indexmap::{IndexMap, IndexSet};

use crate::migrate::plan::{Impact, Migration, NextApply, Outsider};
use crate::model::{Object, labels};
use crate::output::columns::aligned;
use crate::problem::{counted, listed};

const HEADINGS: [&str; 5] = ["WORKLOAD", "CHANGE", "ROLLOUTS", "DOWNTIME", "NEXT APPLY ROLLS"];
/// A plan with more steps than this lists them only when asked.
const FEW_STEPS: usize = 16;

/// A row for each workload, and what else is edited.
pub fn overview(migration: &Migration, render: &[Object]) -> Vec<String> {
    let rendered: IndexMap<_, _> = render.iter().map(|object| (&object.id, object)).collect();
    let impacts =
        migration.moves.iter().map(|planned| Impact::of(planned, rendered.get(&planned.id).copied()));
    let mut lines = aligned(HEADINGS, impacts.map(cells));
    let edited = |is_restored: bool| {
        let switches = migration.switches.iter().filter(|switch| switch.restored.is_some() == is_restored);
        switches.map(|switch| &switch.id).collect::<IndexSet<_>>()
    };
    for (ids, what) in [
        (edited(true), "Cut off now, and restored first"),
        (edited(false), "Edited to keep their pods throughout"),
    ] {
        lines.extend((!ids.is_empty()).then(|| format!("{what}: {}.", listed(ids))));
    }
    let renamed = migration.moves.iter().filter(|planned| planned.new_service_name().is_some());
    let renamed: Vec<_> = renamed.map(|planned| &planned.id).collect();
    if !renamed.is_empty() {
        lines.push(format!("Each pod of {} gets another DNS name as it is replaced.", listed(renamed)));
    }
    if migration.moves.iter().any(|planned| !planned.claim_sizes.is_empty()) {
        lines.push("The volumes grow in the background, and cannot shrink again. Some drivers finish only when the pod restarts.".into());
    }
    lines
}

fn cells(Impact { id, changes, rollouts, downtime, next_apply }: Impact) -> [String; 5] {
    let reasons = Vec::from_iter(IndexSet::<_>::from_iter(rollouts.iter().copied())).join(", ");
    let next_apply = match next_apply {
        NextApply::Unknown => "unknown".to_owned(),
        NextApply::Keeps => "no".to_owned(),
        NextApply::Rolls(reason) => format!("yes: {reason}"),
    };
    let rollouts =
        if rollouts.is_empty() { "0".to_owned() } else { format!("{}: {reasons}", rollouts.len()) };
    [id.to_string(), changes.join("; "), rollouts, downtime.unwrap_or("none").to_owned(), next_apply]
}

/// Every consumer outside the render that keeps its pods, by name.
pub fn safe_outsiders(outsiders: &[Outsider]) -> impl Iterator<Item = String> {
    [(true, "edited to follow"), (false, "unaffected")].into_iter().filter_map(|(is_switched, fate)| {
        let safe = outsiders
            .iter()
            .filter(|outsider| outsider.loses_on.is_empty() && outsider.is_switched == is_switched);
        let names: Vec<_> = safe.map(|outsider| outsider.id.to_string()).collect();
        (!names.is_empty()).then(|| format!("Not in the render, and {fate}: {}.", names.join(", ")))
    })
}

/// A line for each of the others.
pub fn warnings(outsiders: &[Outsider], has_render: bool) -> impl Iterator<Item = String> {
    let when = if has_render { "when" } else { "if" };
    outsiders.iter().filter(|outsider| !outsider.loses_on.is_empty()).map(move |Outsider { id, selects, loses_on, .. }| {
        format!("warning: {id} will lose the pods of {} {when} the next apply drops {loses_on}; change its selector before that", listed(selects))
    })
}

/// What a move does that nobody asked for in so many words.
pub fn side_effects(migration: &Migration) -> Vec<String> {
    let mut warnings = Vec::new();
    for planned in &migration.moves {
        let is_new_and_volatile = |(key, value): &(&String, &String)| {
            labels::is_volatile(key, value) && planned.from.match_labels.get(*key) != Some(value)
        };
        if let Some((key, value)) = planned.to.match_labels.iter().find(is_new_and_volatile) {
            warnings.push(format!("warning: {} gets {key}={value} in its selector, which the next release will change again; keeping the pin is safer", planned.id));
        }
        let (spec, status) = (&planned.original["spec"], &planned.original["status"]);
        let is_staged = spec["updateStrategy"]["type"] == "OnDelete"
            && status["updatedReplicas"].as_u64().unwrap_or(0) < status["replicas"].as_u64().unwrap_or(0);
        if is_staged && planned.new_service_name().is_some() {
            warnings.push(format!("warning: {} has a change staged under OnDelete, such as a new image, and replacing its pods rolls that out", planned.id));
        }
    }
    warnings
}

pub fn steps(migration: &Migration, done: usize, is_verbose: bool) -> Vec<String> {
    let steps = migration.steps();
    if steps.len() > FEW_STEPS && !is_verbose {
        let done = if done > 0 { format!(", {done} of them done") } else { String::new() };
        return vec![format!(
            "Plan: {}{done}, one workload at a time. `--verbose` lists them.",
            counted(steps.len(), "step")
        )];
    }
    let line = |(position, step)| {
        format!(
            "  {}. {}{}",
            position + 1,
            migration.describe(step),
            if position < done { " (done)" } else { "" }
        )
    };
    std::iter::once("Plan:".to_owned()).chain(steps.into_iter().enumerate().map(line)).collect()
}
