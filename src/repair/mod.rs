//! Decides how to repair a render, and returns the result as a [`Plan`]. Nothing here reads a file or a cluster.
//!
//! A workload that the baseline has is *pinned*: it gets its running selector back. Any other workload is
//! *stripped*: injected keys such as `team` are taken out of its selector. Each workload's pod labels are then
//! changed to satisfy its selector. Next, every *consumer* (any other selector over pods, such as a Service's or a
//! NetworkPolicy's) is rewritten for those final labels. Last, the edited objects are read again and checked against
//! the promises in `docs/repairs.md`.

mod advice;
mod consumers;
mod data_loss;
mod early_hooks;
mod final_check;
mod followers;
mod foreign_pods;
#[cfg(target_family = "wasm")]
pub mod graph;
pub mod hazards;
mod marks;
mod overlap;
mod pin;
mod plan;
mod service_labels;
mod strip;
mod summary;
pub mod validate;
mod workload;

use indexmap::IndexSet;

use self::consumers::{outside, unknown};
use self::early_hooks::EarlyHooks;
use self::foreign_pods::ForeignPods;
use self::service_labels::ServiceKeys;
use crate::baseline::{Baseline, Missing};
use crate::immutable;
use crate::input::Render;
use crate::problem::{Problem, Rule};
use crate::selection::PodSetId;

pub use pin::{PinnedField, not_in_the_lock};
pub use plan::{Edit, Plan};
pub use strip::Strippable;
pub use workload::{Workload, index_of};

/// What the caller will do with the plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The render is repaired and then written out.
    Repair,
    /// The render is to be applied as it is, so no key is stripped from it.
    Check,
    /// The render is about to be recorded in a lock file, so there is no warning that no baseline protects it yet.
    Lock,
}

/// Works out the edits that the render needs, and the problems that it has.
///
/// The first pass keeps every pod label that a running Service might need. If a Service turns out not to need such a
/// label, the plan is made a second time without that label. See [`service_labels`].
pub fn plan(render: &Render, baseline: &Baseline, strippable: &Strippable, purpose: Purpose) -> Plan {
    let plan = plan_without(&ServiceKeys::new(), render, baseline, strippable, purpose);
    let unused = service_labels::unused(&render.objects, &plan);
    if unused.is_empty() { plan } else { plan_without(&unused, render, baseline, strippable, purpose) }
}

/// Makes one whole plan. `unused` lists the keys of running Services' selectors that an earlier pass found to be
/// unnecessary, so pods do not keep those labels.
fn plan_without(
    unused: &ServiceKeys,
    render: &Render,
    baseline: &Baseline,
    strippable: &Strippable,
    purpose: Purpose,
) -> Plan {
    let objects = &render.objects;
    let nothing = Strippable::default();
    let (stripped_now, stripped_later) =
        if purpose == Purpose::Check { (&nothing, strippable) } else { (strippable, &nothing) };
    let mut plan =
        Plan { problems: baseline.problems.clone(), is_preview: render.host.is_preview, ..Plan::default() };

    let mut workloads = Workload::all_in(objects, baseline);
    for workload in workloads.iter_mut().filter(|workload| workload.is_compared()) {
        if workload.record_in_baseline().is_some() {
            plan.compared.push(workload.position);
        }
        if !workload.object.is_exempt() {
            pin::pin(workload, baseline.has_lock && purpose != Purpose::Lock, &mut plan);
        }
    }
    let mut skipped = strip::strip_workloads(&mut workloads, baseline, stripped_now, &mut plan);
    strip::strip_templates(&mut workloads, objects, baseline, stripped_now, &mut plan);
    validate::validate(&mut workloads, stripped_later, &mut plan);
    // A key is not stripped if the selector would then match another workload's pods. `validate` may just have added
    // pod labels that cause that overlap in any case. Running the filter on its own output would then strip the key,
    // so strip it here to make a second run change nothing.
    if !skipped.is_empty() && workloads.iter().any(|workload| workload.relabelled.is_some()) {
        skipped = strip::strip_workloads(&mut workloads, baseline, stripped_now, &mut plan);
    }
    plan.problems.extend(skipped);
    let invalid: IndexSet<_> =
        workloads.iter().filter(|workload| workload.is_blocked).map(|workload| workload.position).collect();
    service_labels::keep(&mut workloads, objects, baseline, unused, &mut plan);
    followers::relabel(&mut workloads, objects, baseline, &mut plan);

    let index = index_of(&workloads, baseline);
    let overlaps = overlap::report(&workloads, objects, baseline, &index, &mut plan);
    let foreign = ForeignPods::all_in(render, baseline, &workloads);
    let with_foreign = (!foreign.is_empty()).then(|| workload::index_with(&workloads, &foreign, baseline));
    let repaired_consumers = consumers::repair_all(
        &workloads,
        objects,
        baseline,
        with_foreign.as_ref().unwrap_or(&index),
        stripped_now,
        &mut plan,
    );
    plan.problems.extend(outside::affected_consumers(&workloads, baseline, &index));
    plan.problems.extend(unknown::selectors_on_changed_labels(&workloads, render));
    compare_immutable_fields(render, baseline, &mut plan);
    // The edits are checked even if there is an error already, because the user may override that error with
    // `--accept`.
    let faults = final_check::faults(objects, baseline, &repaired_consumers.stripped, &invalid, &plan);
    plan.problems.extend(faults);
    let hazards = hazards::new_in_render(render, &workloads, &plan, baseline, &index, &overlaps.widened);
    plan.problems.extend(hazards);
    plan.problems.extend(Missing::problems(&baseline.missing, plan.repairs_a_selector()));
    let losses = data_loss::find(render, baseline, &workloads, plan.repairs_a_selector());
    plan.problems.extend(losses);
    plan.early_hooks = EarlyHooks::of(render);
    let deleted = plan.pins.iter().filter_map(|pin| plan.early_hooks.problem_if_deleted(pin, objects));
    plan.problems.extend(deleted.collect::<Vec<_>>());
    if !baseline.is_given {
        plan.problems.extend(without_a_baseline(&plan, purpose));
    }

    let blocked = overlaps
        .blocked
        .iter()
        .chain(&repaired_consumers.blocked)
        .map(|PodSetId(own)| workloads[*own].position);
    plan.blocked = blocked.chain(invalid).collect();
    plan.repaired =
        workloads.iter().filter(|workload| workload.needs_repair).map(|workload| workload.position).collect();
    plan.workloads = summary::summarise(&workloads, baseline, repaired_consumers.held, &plan);
    plan
}

/// Compares the immutable fields of the edited objects with the baseline, and records each change that the API
/// server will refuse.
fn compare_immutable_fields(render: &Render, baseline: &Baseline, plan: &mut Plan) {
    let comparison = immutable::compare(render, &baseline.immutable, |position, object| {
        if object.is_exempt() { None } else { Some(plan.edited(position, object)) }
    });
    // `pin` may have noticed from a hash that a Job's template changed. This comparison also names the field that
    // changed, so its finding replaces the one from `pin`.
    let jobs = &comparison.changed_jobs;
    plan.predicted_refusals.retain(|problem| problem.object_id().is_none_or(|id| !jobs.contains(id)));
    plan.predicted_refusals.extend(comparison.refusals);
    plan.problems.extend(comparison.not_compared);
}

/// Returns the warning for a run that has no baseline. Such a run has either stripped keys without knowing what is
/// running, or protected nothing. Only a run that writes a lock file and strips nothing needs no warning.
fn without_a_baseline(plan: &Plan, purpose: Purpose) -> Option<Problem> {
    if plan.has_stripped_a_key {
        let what = "keys were stripped with no baseline to show whether they are already part of the running selectors";
        return Some(Problem::new(Rule::StripUnconfirmed, what).with_help(
            "if they are, stripping them changes an immutable selector; record what is running with `selector-guard lock --live --output selectors.lock.yaml`, and pass that file as `--baseline` or `spec.baseline`",
        ));
    }
    if purpose == Purpose::Lock {
        return None;
    }
    let what = "no selector is protected: there is no baseline, and nothing was stripped";
    Some(Problem::new(Rule::NoBaseline, what).with_help(
        "record the render that is running with `selector-guard lock --output selectors.lock.yaml`, then pass `--baseline selectors.lock.yaml`; or use `--live`",
    ))
}
