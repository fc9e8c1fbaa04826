//! What in a cluster, a dump or a render is broken now, or will break the next upgrade.

mod drift;
mod hazards;
mod inventory;
pub mod marked;
pub mod mend;
mod revision;
mod visibility;
mod without_pods;

use indexmap::IndexMap;

use self::hazards::{Survey, monitors, prometheus};
use self::visibility::Visibility;
use crate::baseline::{Baseline, Rank, Snapshot};
use crate::finding::{Finding, Result, Rule, Severity};
use crate::input::Config;
use crate::model::{Id, Kinds, Object};
use crate::repair::{Repairs, Workload, index_of, validate};

pub use hazards::new_in_render;
pub use inventory::{Coverage, Inventory};
pub use revision::{HELM_SECRET_TYPE, HelmRevision, ReadRevision};

pub struct Audit {
    /// By namespace and Helm release, the worst first.
    pub findings: Vec<Finding>,
    pub workloads: usize,
}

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

/// `namespace` is that of objects that name none.
pub fn audit(
    inventory: &Inventory,
    kinds: &Kinds,
    namespace: Option<&str>,
    config: &Config,
) -> Result<Audit> {
    // The objects are taken as a render, and where they were seen running, as its baseline too. So the
    // checks are those of an upgrade that changes nothing.
    let all = without_repeats(&inventory.objects);
    let objects: Vec<_> = all.iter().filter(|object| stands_alone(object, kinds)).cloned().collect();
    let is_running =
        all.iter().any(|object| object.is_from_a_cluster() || object.controller(kinds).is_some());
    let snapshot = is_running.then(|| Snapshot::of_objects("the audit", Rank::Cluster, &all, kinds));
    let baseline = Baseline::merge(&objects, snapshot.into_iter().collect(), namespace)?;

    let mut workloads = Workload::all_in(&objects, &baseline);
    let mut findings = faults_in_selectors(&mut workloads);
    let index = index_of(&workloads, &baseline);
    let repairs = Repairs::default();
    let survey = Survey {
        objects: &objects,
        workloads: &workloads,
        repairs: &repairs,
        baseline: &baseline,
        index: &index,
        is_audit: true,
    };
    let mut visibility = Visibility::new(inventory, &survey);
    findings.extend(without_pods::find(&survey, &mut visibility));
    findings.extend(survey.findings());
    findings.extend(monitors::find(&survey, &inventory.service_monitors, |monitor| {
        visibility.has_all_services_for(monitor)
    }));
    findings.extend(prometheus::find(&survey, &inventory.service_monitors, &inventory.prometheuses));
    findings.extend(drift::find(&survey, inventory, kinds));
    findings.extend(marked::find(&objects));
    findings.extend(visibility.into_finding());
    findings.extend(inventory.findings.iter().cloned());

    config.apply_rules(&mut findings);
    let workloads = workloads.iter().filter(|workload| !workload.object.kind.is("", "Pod")).count();
    Ok(Audit { findings: in_groups(findings, objects.iter().chain(&inventory.service_monitors)), workloads })
}

/// Of two copies of an object, the later is the one that an apply would leave.
fn without_repeats(objects: &[Object]) -> Vec<Object> {
    let mut latest = IndexMap::new();
    for (position, object) in objects.iter().enumerate() {
        // Objects with `generateName` are all different.
        latest.insert((&object.id, object.id.name.is_empty().then_some(position)), object);
    }
    latest.into_values().cloned().collect()
}

/// A ReplicaSet or a Pod is audited as a part of the workload that made it.
fn stands_alone(object: &Object, kinds: &Kinds) -> bool {
    object.controller(kinds).is_none() && !object.is_an_ended_pod()
}

/// What the filter says of each workload's own selector, without what it says of mending that.
fn faults_in_selectors(workloads: &mut [Workload]) -> Vec<Finding> {
    let mut repairs = Repairs::default();
    validate::validate(workloads, &mut repairs);
    let mut findings = repairs.findings;
    findings.retain(|finding| !matches!(finding.rule, Rule::PodLabelAdded | Rule::LabelOverridden));
    findings.extend(workloads.iter().filter_map(validate::unfitted_labels));
    // Whether a render would be accepted is for `check` to say, and to fail on.
    findings.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
    findings
}

/// The groups come in the order of their worst findings.
fn in_groups<'o>(mut findings: Vec<Finding>, objects: impl Iterator<Item = &'o Object>) -> Vec<Finding> {
    let releases: IndexMap<&Id, &str> =
        objects.filter_map(|object| Some((&object.id, object.release()?))).collect();
    let rank = |rule| WORST_FIRST.iter().position(|worst| *worst == rule);
    findings.sort_by_key(|finding| (std::cmp::Reverse(finding.severity), rank(finding.rule)));
    let mut groups = IndexMap::<_, Vec<Finding>>::new();
    for mut finding in findings {
        let id = finding.object_id().cloned();
        if let Some(release) = id.as_ref().and_then(|id| releases.get(id)) {
            finding.release = Some((*release).into());
        }
        groups.entry((id.map(|id| id.namespace), finding.release.clone())).or_default().push(finding);
    }
    // Findings about no object have no heading, so they must not stand between two groups.
    let about_the_input = groups.shift_remove(&(None, None)).unwrap_or_default();
    groups.into_values().flatten().chain(about_the_input).collect()
}
