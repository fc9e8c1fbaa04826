//! Adds to a refused repair a `selector-guard migrate` command that the user can paste.
//!
//! Whoever runs the upgrade often does not own the chart, so advice to change the chart's labels is of no use. What
//! always works is to move the pinned workloads to their new selectors first. The upgrade then needs no repair.

use crate::baseline::Baseline;
use crate::problem::Problem;
use crate::selection::{PodIndex, PodSetId, PodSets};

/// With more workloads than this, one command that reads the render is shorter than a command for each.
const MAX_COMMANDS: usize = 3;

/// Returns `problem` with advice to migrate the pinned workloads among `involved`, which are the workloads that the
/// problem is about. If only a few are pinned, the advice has the exact command for each.
pub fn with_migration(
    problem: Problem,
    involved: &PodSets,
    index: &PodIndex,
    baseline: &Baseline,
) -> Problem {
    let is_pinned = |set: &&PodSetId| index[**set].is_pinned();
    let pinned: Vec<_> = involved.iter().filter(is_pinned).take(MAX_COMMANDS + 1).collect();
    let commands: Option<Vec<_>> = pinned.iter().map(|set| command_for(**set, index, baseline)).collect();
    match commands {
        Some(commands) if (1..=MAX_COMMANDS).contains(&commands.len()) => problem
            .note("command", commands.join(" && "))
            .with_help("that command moves the running pods to their new selector without downtime; then run this upgrade again"),
        _ => problem.with_help(
            "first move the running workloads to their new selectors, by giving the same manifests to `selector-guard migrate`",
        ),
    }
}

/// Returns the command that moves one workload to its rendered selector, such as `selector-guard migrate
/// deployment/web --selector app=shop`. Returns `None` if `--selector` cannot do that: for a ReplicaSet, a kind
/// outside the `apps` group, or a selector with `matchExpressions`.
fn command_for(set: PodSetId, index: &PodIndex, baseline: &Baseline) -> Option<String> {
    let (id, rendered) = (index[set].id, index[set].owners.last()?);
    if id.group != "apps" || id.kind == "ReplicaSet" || !rendered.match_expressions.is_empty() {
        return None;
    }
    let (workload, selector) =
        (format!("{}/{}", id.kind.to_ascii_lowercase(), id.name), rendered.to_string());
    let mut words = vec!["selector-guard", "migrate", &workload, "--selector", &selector];
    words.extend(id.namespace.iter().flat_map(|namespace| ["--namespace", namespace]));
    words.extend(baseline.entries.get(id)?.citation.cluster_options());
    shlex::try_join(words).ok()
}
