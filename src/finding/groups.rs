//! Sorts the findings of `audit` for its report. They are grouped by namespace and Helm release, with the worst
//! first.

use indexmap::IndexMap;

use super::Finding;
use crate::problem::Rule;

/// The order of findings that have the same severity. A rule that is not listed here sorts before all of these.
const WORST_FIRST: [Rule; 16] = [
    Rule::HalfApplied,
    Rule::ReleaseFailed,
    Rule::PortNotFound,
    Rule::ConsumerSelectsNothing,
    Rule::ServiceTooWide,
    Rule::SelectorOverlap,
    Rule::MonitorSelectsNothing,
    Rule::MonitorNotPickedUp,
    Rule::BudgetsOverlap,
    Rule::WorkloadPinned,
    Rule::SelectorHeld,
    Rule::AdmissionPinned,
    Rule::VolatileSelector,
    Rule::VolatileClaimLabel,
    Rule::VolatileServiceSelector,
    Rule::WorkloadDrifted,
];

/// Sorts findings so that those of one namespace and Helm release are together. Each group starts with its worst
/// finding, and the groups are ordered by that finding.
pub fn in_groups(mut findings: Vec<Finding>) -> Vec<Finding> {
    let rank = |rule| WORST_FIRST.iter().position(|worst| *worst == rule);
    findings.sort_by_key(|finding| (std::cmp::Reverse(finding.severity), rank(finding.rule)));
    let mut groups = IndexMap::<_, Vec<Finding>>::new();
    for finding in findings {
        let namespace = finding.object_id().map(|id| id.namespace.clone());
        groups.entry((namespace, finding.release.clone())).or_default().push(finding);
    }
    // Findings that are not about an object go last. They have no heading, so anywhere else they would split the
    // groups.
    let about_the_input = groups.shift_remove(&(None, None)).unwrap_or_default();
    groups.into_values().flatten().chain(about_the_input).collect()
}
