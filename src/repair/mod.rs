//! From objects to edits and findings. Everything here is a pure function.
//!
//! A workload that the baseline has is pinned, and any other is stripped. Then its pod labels are made
//! to fit, and each consumer is translated once, against the final labels. Last, the edited objects are
//! read again and held to the promises.

mod check;
mod consumers;
mod edits;
mod final_check;
#[cfg(target_family = "wasm")]
pub mod graph;
mod hooks;
mod marks;
mod overlap;
mod pin;
mod strip;
mod summary;
pub mod validate;
mod workload;

use self::consumers::{outside, unknown};
use crate::baseline::Baseline;
use crate::finding::{Finding, Rule};
use crate::immutable;
use crate::input::Render;
use crate::selection::{PodIndex, PodSetId};

pub use check::check;
pub use edits::{Edit, Repairs};
pub use strip::Strippable;
pub use workload::{Workload, index_of};

/// A render once its selectors are repaired, for further checks to look at.
pub struct Repaired<'r> {
    pub workloads: &'r [Workload<'r>],
    pub repairs: &'r Repairs,
    pub baseline: &'r Baseline,
    pub index: &'r PodIndex<'r>,
}

pub type FurtherChecks = fn(&Render, &Repaired) -> Vec<Finding>;

pub struct Plan<'a> {
    pub repairs: Repairs,
    workloads: Vec<Workload<'a>>,
}

pub fn plan<'a>(
    render: &'a Render,
    baseline: &'a Baseline,
    strippable: &Strippable,
    further_checks: FurtherChecks,
) -> Plan<'a> {
    let objects = &render.objects;
    let mut repairs = Repairs::default();
    repairs.findings.extend(baseline.findings.iter().cloned());
    let mut workloads = Workload::all_in(objects, baseline);
    repairs.compared = workloads.iter().filter(|workload| workload.record_in_baseline().is_some()).count();
    for workload in workloads.iter_mut().filter(|workload| workload.is_compared() && !workload.is_recreated) {
        pin::pin(workload, baseline.has_lock, &mut repairs);
    }
    let mut skipped = strip::strip_workloads(&mut workloads, baseline, strippable, &mut repairs);
    strip::strip_templates(&mut workloads, objects, baseline, strippable, &mut repairs);
    validate::validate(&mut workloads, &mut repairs);
    // An overlap that stood in the way may be there anyway now that pod labels were added. A second run
    // would see that and strip the key after all, so this one has to.
    if !skipped.is_empty() && workloads.iter().any(|workload| workload.relabelled.is_some()) {
        skipped = strip::strip_workloads(&mut workloads, baseline, strippable, &mut repairs);
    }
    repairs.findings.extend(skipped);
    let invalid =
        workloads.iter().filter(|workload| workload.is_blocked).map(|workload| workload.position).collect();
    hooks::relabel(&mut workloads, objects, baseline, &mut repairs);

    let index = index_of(&workloads, baseline);
    let mut blocked = overlap::report(&workloads, objects, baseline, &index, &mut repairs);
    let followed = consumers::follow_through(&workloads, objects, baseline, &index, strippable, &mut repairs);
    blocked.extend(&followed.blocked);
    repairs.findings.extend(outside::affected_consumers(&workloads, baseline, &index));
    repairs.findings.extend(unknown::selectors_on_changed_labels(&workloads, render));
    let further_findings = further_checks(
        render,
        &Repaired { workloads: &workloads, repairs: &repairs, baseline, index: &index },
    );
    drop(index);
    for PodSetId(position) in blocked {
        workloads[position].is_blocked = true;
    }

    compare_immutable_fields(render, baseline, &mut repairs);

    // Also after a refusal, which the user may accept.
    let faults = final_check::faults(objects, baseline, &followed.stripped, &invalid, &repairs);
    repairs.findings.extend(faults);
    repairs.findings.extend(further_findings);
    if !baseline.is_given {
        repairs.findings.push(unprotected(&repairs.findings));
    }
    repairs.workloads = summary::summarise(&workloads, baseline, followed.held, &repairs);
    Plan { repairs, workloads }
}

fn compare_immutable_fields(render: &Render, baseline: &Baseline, repairs: &mut Repairs) {
    let findings = immutable::compare(render, &baseline.immutable, |position, object| {
        let is_exempt = object.is_ignored() || baseline.is_recreated(object);
        (!is_exempt).then(|| repairs.edited(position, object))
    });
    // These say all that the warning about the same Job's template says.
    let named = findings.iter().filter(|finding| finding.rule == Rule::ImmutableField);
    let named: indexmap::IndexSet<_> = named.filter_map(Finding::object_id).collect();
    repairs.findings.retain(|finding| {
        finding.rule != Rule::JobTemplateChanged || finding.object_id().is_none_or(|id| !named.contains(id))
    });
    repairs.findings.extend(findings);
}

/// A run without a baseline either guesses or does nothing, and has to say which.
fn unprotected(findings: &[Finding]) -> Finding {
    if findings.iter().any(|finding| finding.rule == Rule::SelectorKeyStripped) {
        Finding::new(Rule::StripUnconfirmed, "keys were stripped with no baseline to show that they are not running already")
            .with_help("if they are, stripping them changes the selector; `selector-guard lock --live --output selectors.lock.yaml` records what is running, for `--baseline` or `spec.baseline`")
    } else {
        Finding::new(Rule::NoBaseline, "no selector is protected: there is no baseline, and nothing was stripped")
            .with_help("record the render that is running with `selector-guard lock --output selectors.lock.yaml`, then pass `--baseline selectors.lock.yaml`; or use `--live`")
    }
}
