//! The plan seen from the other side: what the API server would say to the render as it stands.

use indexmap::{IndexMap, IndexSet};

use super::validate::unfitted_labels;
use super::workload::Workload;
use super::{FurtherChecks, Plan, Repairs, Strippable, plan};
use crate::baseline::Baseline;
use crate::finding::{Finding, Rule, Severity, WorkloadSummary};
use crate::input::Render;
use crate::model::labels;

pub struct CheckResult {
    pub findings: Vec<Finding>,
    /// What the repair of each refused workload would do.
    pub workloads: Vec<WorkloadSummary>,
    /// The positions of the workloads that had a counterpart to be compared with.
    pub compared: Vec<usize>,
}

/// `obstacle` runs the filter, and gives the rule that it would refuse this render under.
pub fn check(
    render: &Render,
    baseline: &Baseline,
    strippable: &Strippable,
    further_checks: FurtherChecks,
    review: &dyn Fn(&Render, &mut Repairs),
    obstacle: impl FnOnce() -> Option<Rule>,
) -> CheckResult {
    let Plan { mut repairs, workloads } = plan(render, baseline, &Strippable::default(), further_checks);
    review(render, &mut repairs);
    let compared =
        workloads.iter().filter(|workload| workload.is_compared() && workload.record_in_baseline().is_some());
    let by_id: IndexMap<_, _> = workloads.iter().map(|workload| (&workload.object.id, workload)).collect();
    let mut refusals: Vec<_> = repairs
        .pins
        .iter()
        .map(|pin| (pin.position, pin.as_refusal(&render.objects[pin.position])))
        .collect();
    let mut others = Vec::new();
    for finding in repairs.findings {
        let workload = finding.subject.as_ref().and_then(|subject| by_id.get(&subject.id));
        match (finding.rule, workload) {
            // The filter would take that key out before it is ever installed.
            (Rule::VolatileSelector, Some(workload)) if loses_its_volatile_keys(workload, strippable) => {}
            // A single pin that is left over is no reason to doubt the others.
            (Rule::BaselineUnmatched, _)
                if finding.location.is_some() && compared.clone().next().is_some() =>
            {
                others.push(finding)
            }
            (Rule::BaselineUnmatched, _) if baseline.has_file => {
                others.push(Finding { severity: Severity::Error, ..finding })
            }
            (rule, _) if tells_of_a_repair(rule) => {}
            _ => others.push(finding),
        }
    }
    for workload in &workloads {
        refusals.extend(unfitted_labels(workload).map(|refusal| (workload.position, refusal)));
    }
    refusals.sort_by_key(|(position, _)| *position);
    let obstacle = if refusals.is_empty() { None } else { obstacle() };
    let refused: IndexSet<_> = refusals.iter().map(|(position, _)| &render.objects[*position].id).collect();
    let is_blocked =
        |position: usize| by_id.get(&render.objects[position].id).is_some_and(|workload| workload.is_blocked);
    let refusals =
        refusals.into_iter().map(|(position, refusal)| with_way_on(refusal, is_blocked(position), obstacle));
    CheckResult {
        findings: refusals.chain(others).collect(),
        workloads: repairs.workloads.into_iter().filter(|row| refused.contains(&row.id)).collect(),
        compared: compared.map(|workload| workload.position).collect(),
    }
}

fn loses_its_volatile_keys(workload: &Workload, strippable: &Strippable) -> bool {
    let labels = workload.rendered.selector.iter().flat_map(|selector| &selector.match_labels);
    let (volatile, others): (Vec<_>, Vec<_>) =
        labels.partition(|(key, value)| labels::is_volatile(key, value));
    workload.selector_in_baseline().is_none()
        && !others.is_empty()
        && volatile.iter().all(|(key, _)| strippable.is_named(key))
}

fn with_way_on(refusal: Finding, is_blocked: bool, obstacle: Option<Rule>) -> Finding {
    let help = match obstacle {
        None => "the filter can repair this, as can `selector-guard patches`; or revert the change; if it is deliberate, see `selector-guard migrate`".to_owned(),
        Some(_) if is_blocked => "the filter cannot repair this, for the reason in another error; revert the change, or see `selector-guard migrate`".to_owned(),
        Some(rule) => format!(
            "with this config the filter refuses the whole render, as `{}`; mend that first, or revert the change, or see `selector-guard migrate`",
            rule.name()
        ),
    };
    refusal.note("repairable", if obstacle.is_none() { "yes" } else { "no" }).with_help(help)
}

fn tells_of_a_repair(rule: Rule) -> bool {
    const REPAIRS: [Rule; 12] = [
        Rule::SelectorPinned,
        Rule::ClaimMetadataPinned,
        Rule::JobLabelsPinned,
        Rule::HookRelabelled,
        Rule::SelectorKeyStripped,
        Rule::ConsumerAdjusted,
        Rule::PodLabelAdded,
        Rule::LabelOverridden,
        Rule::ConsumerHeldBack,
        Rule::ConsumerRestored,
        Rule::ConsumerUncertain,
        Rule::UnknownSelector,
    ];
    REPAIRS.contains(&rule)
}
