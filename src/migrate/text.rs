//! Formats a migration's plan for the user who has to confirm it: a table of the workloads, warnings, and the steps.

use indexmap::{IndexMap, IndexSet};

use crate::migrate::plan::{Impact, Migration, NextApply, Outsider};
use crate::model::{Object, labels};
use crate::output::columns::aligned;
use crate::problem::{counted, listed};

const HEADINGS: [&str; 5] = ["WORKLOAD", "CHANGE", "ROLLOUTS", "DOWNTIME", "NEXT APPLY ROLLS"];
/// A plan with more steps than this lists them only with `--verbose`.
const FEW_STEPS: usize = 16;

/// Returns a table with a row for each workload, followed by lines about the other objects that are edited and about
/// changes to DNS names and volumes.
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
        (edited(true), "Cut off now, and restored first (these Services select none of the running pods)"),
        (edited(false), "Selectors that are edited so that they keep matching their pods"),
    ] {
        if !ids.is_empty() {
            lines.push(format!("{what}: {}.", listed(ids)));
        }
    }
    let renamed = migration.moves.iter().filter(|planned| planned.new_service_name().is_some());
    let renamed: Vec<_> = renamed.map(|planned| &planned.id).collect();
    if !renamed.is_empty() {
        lines.push(format!(
            "Each pod of {} gets a new DNS name when it is replaced, because `serviceName` changes.",
            listed(renamed)
        ));
    }
    if migration.moves.iter().any(|planned| !planned.claim_sizes.is_empty()) {
        lines.push("The volumes grow in the background, and cannot shrink again. Some storage drivers finish resizing only when the pod restarts.".into());
    }
    lines
}

/// Returns one workload's row of the table, in the order of [`HEADINGS`].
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

/// Returns up to two lines that name the objects outside the render, such as a hand-made Service, that will keep
/// selecting their pods: those that the migration edits, and those that need no edit.
pub fn safe_outsiders(outsiders: &[Outsider]) -> impl Iterator<Item = String> {
    [(true, "edited to match the new labels"), (false, "unaffected")].into_iter().filter_map(
        |(is_switched, fate)| {
            let safe = outsiders
                .iter()
                .filter(|outsider| outsider.loses_on.is_empty() && outsider.is_switched == is_switched);
            let names: Vec<_> = safe.map(|outsider| outsider.id.to_string()).collect();
            (!names.is_empty()).then(|| format!("Not in the render, and {fate}: {}.", names.join(", ")))
        },
    )
}

/// Returns a warning for each object outside the render that selects on a pod label which the next apply removes.
pub fn warnings(outsiders: &[Outsider], has_render: bool) -> impl Iterator<Item = String> {
    let when = if has_render { "when" } else { "if" };
    outsiders.iter().filter(|outsider| !outsider.loses_on.is_empty()).map(move |Outsider { id, selects, loses_on, .. }| {
        format!("warning: {id} will lose the pods of {} {when} the next apply drops {loses_on}; change its selector before that", listed(selects))
    })
}

/// Returns warnings about consequences that the user may not expect: a label such as `helm.sh/chart`, which changes
/// with every release, entering a selector; or evictions rolling out a change that `OnDelete` was holding back.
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
            warnings.push(format!("warning: {} has a pending template change, such as a new image, that its OnDelete strategy has not rolled out; replacing its pods will roll that change out", planned.id));
        }
    }
    warnings
}

/// Returns the numbered steps, with the first `done` of them marked as done. A long plan is summed up in one line,
/// unless `is_verbose` is set.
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
