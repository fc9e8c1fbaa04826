//! Implements `selector-guard audit`: finds what in a cluster, a dump or a render is broken already, or will break
//! the next upgrade.

mod drift;

mod inventory;
pub mod marked;
pub mod mends;

mod revision;
mod visibility;
mod without_pods;

use indexmap::IndexMap;

use self::visibility::Visibility;
use crate::baseline::{Baseline, Rank, Snapshot};
use crate::model::{Id, Kinds, Object};
use crate::problem::{Problem, Result};
use crate::repair::hazards::{Survey, monitors, prometheus};
use crate::repair::{Plan, Strippable, Workload, index_of, validate};
use crate::selection::PodSets;

pub use inventory::{Coverage, Inventory};
pub use revision::{HELM_SECRET_TYPE, HelmRevision};

pub struct Audit {
    /// The problems found. Each names the Helm release of its object, if the object has one.
    pub problems: Vec<Problem>,
    /// The number of workloads that were audited, not counting bare Pods.
    pub workloads: usize,
}

/// Runs every check on the inventory. `namespace` is used for objects that name none.
pub fn audit(inventory: &Inventory, kinds: &Kinds, namespace: Option<&str>) -> Result<Audit> {
    // The objects are treated as a render. If they come from a cluster, they are also that render's baseline. The
    // audit can then reuse the checks for an upgrade, as an upgrade that changes nothing.
    let all = without_repeats(&inventory.objects);
    let objects: Vec<_> = all.iter().filter(|object| stands_alone(object, kinds)).cloned().collect();
    let is_running =
        all.iter().any(|object| object.is_from_a_cluster() || object.controller(kinds).is_some());
    let snapshot = is_running.then(|| Snapshot::of_objects("the audit", Rank::Cluster, &all, kinds));
    let baseline = Baseline::merge(&objects, snapshot.into_iter().collect(), namespace, false)?;

    let mut workloads = Workload::all_in(&objects, &baseline);
    let mut problems = faults_in_selectors(&mut workloads);
    let index = index_of(&workloads, &baseline);
    let plan = Plan::default();
    let survey = Survey {
        objects: &objects,
        workloads: &workloads,
        plan: &plan,
        baseline: &baseline,
        index: &index,
        widened: &PodSets::new(),
        is_audit: true,
    };
    let mut visibility = Visibility::new(inventory, &survey);
    problems.extend(without_pods::find(&survey, &mut visibility));
    problems.extend(survey.problems());
    problems.extend(monitors::find(&survey, &inventory.service_monitors, |monitor| {
        visibility.has_all_services_for(monitor)
    }));
    problems.extend(prometheus::find(&survey, &inventory.service_monitors, &inventory.prometheuses));
    problems.extend(drift::find(&survey, inventory, kinds));
    problems.extend(marked::find(&objects));
    problems.extend(visibility.into_finding());
    problems.extend(inventory.problems.iter().cloned());
    mends::advise(&mut problems, inventory, kinds)?;

    let workloads = workloads.iter().filter(|workload| !workload.object.kind.is("", "Pod")).count();
    Ok(Audit {
        problems: with_releases(problems, objects.iter().chain(&inventory.service_monitors)),
        workloads,
    })
}

/// Returns the objects without duplicates. Of two copies of an object the later is kept, as an apply would do.
fn without_repeats(objects: &[Object]) -> Vec<Object> {
    let mut latest = IndexMap::new();
    for (position, object) in objects.iter().enumerate() {
        // Objects with `generateName` have no name yet, so their position keeps them apart.
        latest.insert((&object.id, object.id.name.is_empty().then_some(position)), object);
    }
    latest.into_values().cloned().collect()
}

/// Whether the object is audited by itself. A ReplicaSet or a Pod that a workload controls is audited as a part of
/// that workload, and a Pod that has ended is not audited.
fn stands_alone(object: &Object, kinds: &Kinds) -> bool {
    object.controller(kinds).is_none() && !object.is_an_ended_pod()
}

/// Returns the problems that the filter finds in each workload's own selector. Findings that describe a repair are
/// left out, since an audit repairs nothing.
fn faults_in_selectors(workloads: &mut [Workload]) -> Vec<Problem> {
    let mut plan = Plan::default();
    validate::validate(workloads, &Strippable::default(), &mut plan);
    let mut problems = plan.problems;
    problems.retain(|problem| !problem.rule.describes_a_repair());
    problems.extend(plan.mismatches.into_iter().map(|(_, mismatch)| mismatch));
    // An audit applies nothing, so it is not certain that these objects will ever be sent as they are.
    for problem in problems.iter_mut().filter(|problem| problem.risk.is_sure_refusal()) {
        problem.risk.is_certain = false;
    }
    problems
}

/// Fills in the Helm release of each problem's object, so that the report can group the problems by release.
fn with_releases<'o>(mut problems: Vec<Problem>, objects: impl Iterator<Item = &'o Object>) -> Vec<Problem> {
    let releases: IndexMap<&Id, &str> =
        objects.filter_map(|object| Some((&object.id, object.release()?))).collect();
    for problem in &mut problems {
        if let Some(release) = problem.object_id().and_then(|id| releases.get(id)) {
            problem.release = Some((*release).into());
        }
    }
    problems
}
