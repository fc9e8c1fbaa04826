//! Implements `check`, which reports what the API server would reject and repairs nothing.
//!
//! It plans the same repair as the filter (the default command), and then reports each selector that the plan would
//! pin as an error. Without the pin, that selector change would be rejected.

use indexmap::IndexSet;

use super::pipeline::rewritten;
use super::{Checked, Guard};
use crate::baseline::{Baseline, Snapshot};
use crate::finding::{judge, with_rules_of};
use crate::input::Render;
use crate::problem::{Problem, Result, Rule};
use crate::repair::{Plan, Purpose, not_in_the_lock, plan};

impl Guard {
    /// Plans a check of the render. Each baseline file is a release that some cluster may be running, so the render
    /// is tested against each file in turn. The result has the problems from all files, and the edits for the last
    /// file.
    pub(crate) fn plan_check(&self, render: &Render) -> Result<Plan> {
        let releases: Vec<&[Snapshot]> =
            if self.files.is_empty() { vec![&[]] } else { self.files.chunks(1).collect() };
        let mut all = Plan { is_preview: render.host.is_preview, ..Plan::default() };
        for release in releases {
            let baseline = self.merge(render, release, !self.files_are_own_past)?;
            let mut plan = self.check_against(render, &baseline);
            all.problems.append(&mut plan.problems);
            all.predicted_refusals.append(&mut plan.predicted_refusals);
            all.workloads.append(&mut plan.workloads);
            all.compared.append(&mut plan.compared);
            all.unlocked.append(&mut plan.unlocked);
            (all.edits, all.pins, all.early_hooks) = (plan.edits, plan.pins, plan.early_hooks);
        }
        remove_repeats(&mut all.problems);
        remove_repeats(&mut all.predicted_refusals);
        let compared: IndexSet<_> = all.compared.drain(..).collect();
        // A workload that is missing from one lock file is not reported if another baseline has the workload.
        let unlocked: IndexSet<_> =
            all.unlocked.drain(..).filter(|position| !compared.contains(position)).collect();
        all.problems.extend(unlocked.into_iter().map(|position| not_in_the_lock(&render.objects[position])));
        all.compared = compared.into_iter().collect();
        Ok(all)
    }

    /// Turns a plan from [`plan_check`](Self::plan_check) into its findings and its table of workloads.
    pub(crate) fn checked(&self, mut plan: Plan) -> Checked {
        let verdict = judge(plan.take_problems(), &self.config.spec);
        Checked {
            workloads: with_rules_of(&verdict.findings, plan.workloads),
            findings: verdict.findings,
            compared: plan.compared.len(),
            is_refused: verdict.is_refused,
        }
    }

    /// Plans against one baseline. Each repair that the plan needs becomes an error, and the problems that only
    /// describe a repair are dropped.
    fn check_against(&self, render: &Render, baseline: &Baseline) -> Plan {
        let mut plan = plan(render, baseline, &self.strippable, Purpose::Check);
        let pins = plan.pins.iter().map(|pin| (pin.position, pin.as_refusal(&render.objects[pin.position])));
        let mut refusals: Vec<_> = pins.chain(plan.mismatches.drain(..)).collect();
        refusals.sort_by_key(|(position, _)| *position);

        let obstacle = if refusals.is_empty() { None } else { self.obstacle_to_repair(render, baseline) };
        let refused: IndexSet<_> =
            refusals.iter().map(|(position, _)| &render.objects[*position].id).collect();
        plan.workloads.retain(|row| refused.contains(&row.id));
        let refusals = refusals
            .into_iter()
            .map(|(position, refusal)| with_advice(refusal, plan.blocked.contains(&position), obstacle));
        let others = plan
            .problems
            .drain(..)
            .filter(|problem| problem.is_blocking() || !problem.rule.describes_a_repair());
        plan.problems = refusals.chain(others).collect();
        plan
    }

    /// Returns the rule of the first error that the filter would report for this render with the same config, or
    /// `None` if the filter would repair the render.
    fn obstacle_to_repair(&self, render: &Render, baseline: &Baseline) -> Option<Rule> {
        let mut plan = plan(render, baseline, &self.strippable, Purpose::Repair);
        let verdict = self.judge(render, &mut plan);
        if let Some(error) = verdict.findings.iter().find(|finding| finding.is_error()) {
            return Some(error.rule);
        }
        // Editing the YAML text can fail too. That can be tried only for a single stream, which is all that the
        // filter accepts.
        let cannot_be_spliced = render.streams.len() == 1 && rewritten(render, &plan, &[]).is_err();
        cannot_be_spliced.then_some(Rule::UnusableInput)
    }
}

/// Removes problems that have the same message, notes and location as an earlier one. Several baselines often cause
/// the same problem.
fn remove_repeats(problems: &mut Vec<Problem>) {
    let mut seen = IndexSet::new();
    problems.retain(|problem| {
        let place = problem.location.as_ref().map(ToString::to_string);
        seen.insert((problem.message.clone(), problem.notes.clone(), place))
    });
}

/// Adds a note on whether the filter can repair the rejected change, and help on what to do. `obstacle` is the rule
/// that would stop the filter, and `is_blocked` says whether an error prevents the repair of this very workload.
fn with_advice(refusal: Problem, is_blocked: bool, obstacle: Option<Rule>) -> Problem {
    let help = match obstacle {
        None => "the filter can repair this (pipe the manifests through `selector-guard`), as can `selector-guard patches`; or revert the change; if it is deliberate, see `selector-guard migrate`".to_owned(),
        Some(_) if is_blocked => "the filter cannot repair this, and another error in this report says why; revert the change, or see `selector-guard migrate`".to_owned(),
        Some(rule) => format!(
            "with this config the filter refuses the whole render because of an error under the rule `{}`; fix that error first, or revert the change, or see `selector-guard migrate`",
            rule.name()
        ),
    };
    refusal.note("repairable", if obstacle.is_none() { "yes" } else { "no" }).with_help(help)
}
