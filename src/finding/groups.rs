//! The order of an audit's report: by namespace and Helm release, the worst first.

use indexmap::IndexMap;

use super::Finding;
use crate::problem::Rule;

/// Among findings of one severity.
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

/// The groups come in the order of their worst findings.
pub fn in_groups(mut findings: Vec<Finding>) -> Vec<Finding> {
    let rank = |rule| WORST_FIRST.iter().position(|worst| *worst == rule);
    findings.sort_by_key(|finding| (std::cmp::Reverse(finding.severity), rank(finding.rule)));
    let mut groups = IndexMap::<_, Vec<Finding>>::new();
    for finding in findings {
        let namespace = finding.object_id().map(|id| id.namespace.clone());
        groups.entry((namespace, finding.release.clone())).or_default().push(finding);
    }
    // Findings about no object have no heading, so they must not stand between two groups.
    let about_the_input = groups.shift_remove(&(None, None)).unwrap_or_default();
    groups.into_values().flatten().chain(about_the_input).collect()
}
