//! From objects to a [`Plan`]. Everything here is a pure function.
//!
//! A workload that the baseline has is pinned, and any other is stripped. Then its pod labels are made
//! to fit, and each consumer is translated once, against the final labels. Last, the edited objects are
//! read again and held to the promises.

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The render is repaired and handed on.
    Repair,
    /// The render is to be applied as it is, so no key is stripped from it.
    Check,
    /// The render is recorded in a lock, so it is no problem that no baseline protects it yet.
    Lock,
}

pub fn plan(render: &Render, baseline: &Baseline, strippable: &Strippable, purpose: Purpose) -> Plan {
    let plan = plan_without(&ServiceKeys::new(), render, baseline, strippable, purpose);
    let unused = service_labels::unused(&render.objects, &plan);
    if unused.is_empty() { plan } else { plan_without(&unused, render, baseline, strippable, purpose) }
}

/// `unused` has the labels that no pod needs to keep for a Service's sake.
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
    // An overlap that stood in the way may be there anyway now that pod labels were added. A second run
    // would see that and strip the key after all, so this one has to.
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
    let followed = consumers::follow_through(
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
    // Also after a refusal, which the user may accept.
    let faults = final_check::faults(objects, baseline, &followed.stripped, &invalid, &plan);
    plan.problems.extend(faults);
    let hazards = hazards::new_in_render(render, &workloads, &plan, baseline, &index, &overlaps.widened);
    plan.problems.extend(hazards);
    plan.problems.extend(Missing::problems(&baseline.missing, plan.repairs_a_selector()));
    let losses = data_loss::find(render, baseline, &workloads, plan.repairs_a_selector());
    plan.problems.extend(losses);
    plan.early_hooks = EarlyHooks::of(render);
    let deleted = plan.pins.iter().filter_map(|pin| plan.early_hooks.deleting_a_pinned(pin, objects));
    plan.problems.extend(deleted.collect::<Vec<_>>());
    if !baseline.is_given {
        plan.problems.extend(without_a_baseline(&plan, purpose));
    }

    let blocked =
        overlaps.blocked.iter().chain(&followed.blocked).map(|PodSetId(own)| workloads[*own].position);
    plan.blocked = blocked.chain(invalid).collect();
    plan.repaired = workloads.iter().filter(|one| one.needs_repair).map(|one| one.position).collect();
    plan.workloads = summary::summarise(&workloads, baseline, followed.held, &plan);
    plan
}

fn compare_immutable_fields(render: &Render, baseline: &Baseline, plan: &mut Plan) {
    let comparison = immutable::compare(render, &baseline.immutable, |position, object| {
        (!object.is_exempt()).then(|| plan.edited(position, object))
    });
    // A hash tells only that a Job's template has changed. The comparison also says where.
    let jobs = &comparison.changed_jobs;
    plan.predicted_refusals.retain(|problem| problem.object_id().is_none_or(|id| !jobs.contains(id)));
    plan.predicted_refusals.extend(comparison.refusals);
    plan.problems.extend(comparison.not_compared);
}

/// A run without a baseline either guesses or does nothing, and has to say which.
fn without_a_baseline(plan: &Plan, purpose: Purpose) -> Option<Problem> {
    if plan.has_stripped_a_key {
        let what = "keys were stripped with no baseline to show that they are not running already";
        return Some(Problem::new(Rule::StripUnconfirmed, what).with_help(
            "if they are, stripping them changes the selector; `selector-guard lock --live --output selectors.lock.yaml` records what is running, for `--baseline` or `spec.baseline`",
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
