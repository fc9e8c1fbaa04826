//! The steps of the filter, the default command that reads manifests and writes them out repaired. It merges the
//! baselines, plans the repair, turns the plan's problems into findings, and writes the edited render.
//!
//! The steps are split over two calls, [`Guard::plan`] and then [`Guard::filter`]. Between them, a caller that has a
//! cluster can add the results of a server-side dry run to the plan.

use super::{Checked, Guard};
use crate::baseline::{Baseline, Snapshot};
use crate::finding::{Finding, Verdict, judge, with_rules_of};
use crate::input::{Render, ResourceList, Stream};
use crate::output::reply;
use crate::problem::{Error, Result, WorkloadSummary};
use crate::repair::{Plan, Purpose, not_in_the_lock, plan};
use crate::yaml::Revision;

/// The result of the filter. It is like an [`Outcome`](super::Outcome), but the output is still a list of edits, so
/// that a large render can be written out without being copied.
pub struct Filtered {
    pub output: Option<Revision>,
    pub findings: Vec<Finding>,
    pub workloads: Vec<WorkloadSummary>,
}

impl Guard {
    /// Merges all baselines into one for this render. The cluster takes precedence over pins, and pins over files.
    pub(crate) fn baseline_for(&self, render: &Render) -> Result<Baseline> {
        self.merge(render, &self.files, false)
    }

    /// Merges `files` with the pins and the cluster. With `must_match`, a baseline that has none of the render's
    /// workloads is an error and not a warning.
    pub(super) fn merge(&self, render: &Render, files: &[Snapshot], must_match: bool) -> Result<Baseline> {
        let snapshots = files.iter().chain(&self.overrides).cloned().collect();
        Baseline::merge(&render.objects, snapshots, self.namespace.as_deref(), must_match)
    }

    /// Plans what the filter will do: a repair, or only a check if the config sets `validateOnly`.
    pub(crate) fn plan(&self, render: &Render) -> Result<Plan> {
        self.refuse_an_empty_render(render)?;
        if self.config.spec.validate_only {
            return self.plan_check(render);
        }
        Ok(self.plan_against(render, &self.baseline_for(render)?, Purpose::Repair))
    }

    /// Fails if a piped render is empty although the baseline has workloads.
    ///
    /// That usually means that the command before the pipe failed. A tool that prunes, such as Argo CD, would react
    /// to the empty output by deleting the workloads. In other cases an empty render is allowed, since some charts
    /// render nothing.
    fn refuse_an_empty_render(&self, render: &Render) -> Result<()> {
        // When Helm or kustomize is the caller, an empty render is real: they stop before this point if rendering
        // fails.
        let is_piped = !render.host.is_helm() && render.streams[0].resource_list().is_none();
        let has_a_workload =
            |snapshot: &&Snapshot| snapshot.entries.iter().any(|(_, entry)| entry.record.is_some());
        match self.files.iter().chain(&self.overrides).find(has_a_workload) {
            Some(snapshot) if render.total == 0 && is_piped => {
                let error = Error::new(format!(
                    "the render is empty, and the baseline {} has workloads",
                    snapshot.name
                ));
                Err(error.with_help("this usually means that the command that renders the manifests failed; if you do mean to remove everything, apply the empty render without selector-guard"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn plan_against(&self, render: &Render, baseline: &Baseline, purpose: Purpose) -> Plan {
        let mut plan = plan(render, baseline, &self.strippable, purpose);
        plan.problems.extend(self.doubts.iter().cloned());
        plan
    }

    /// Takes the problems out of the plan and turns them into findings. If any finding is an error, nothing will be
    /// applied, so the plan's table of workloads is emptied.
    pub(crate) fn judge(&self, render: &Render, plan: &mut Plan) -> Verdict {
        plan.problems
            .extend(plan.unlocked.drain(..).map(|position| not_in_the_lock(&render.objects[position])));
        let verdict = judge(plan.take_problems(), &self.config.spec);
        let rows = std::mem::take(&mut plan.workloads);
        if !verdict.is_refused {
            plan.workloads = with_rules_of(&verdict.findings, rows);
        }
        verdict
    }

    /// Carries out a plan from [`plan`](Self::plan), and returns the output and the findings. The render must have
    /// exactly one stream.
    pub(crate) fn filter(&self, render: &Render, mut plan: Plan) -> Result<Filtered> {
        let stream = &render.streams[0];
        if self.config.spec.validate_only {
            return Ok(validated(stream, self.checked(plan)));
        }
        let Verdict { findings, is_refused } = self.judge(render, &mut plan);
        if is_refused {
            return Ok(refused(stream, findings));
        }
        let mut output = rewritten(render, &plan, &findings)?;
        if self.proves_its_run {
            reply::add_proof_of_run(stream, &mut output);
        }
        Ok(Filtered { output: Some(output), findings, workloads: plan.workloads })
    }
}

/// Applies the plan's edits to the text of the render, which must have exactly one stream. A ResourceList also gets
/// the findings under `results`.
pub fn rewritten(render: &Render, plan: &Plan, findings: &[Finding]) -> Result<Revision> {
    let stream = &render.streams[0];
    let changes = plan.edits.keys().flat_map(|position| {
        let parts = plan.changed_parts(*position, &render.objects[*position]);
        parts.into_iter().map(|(path, value)| (render.slots[*position].descend(&path), value))
    });
    match ResourceList::in_stream(stream) {
        Some(list) => reply::with_items(&list, changes, findings),
        None => stream.rewrite(changes),
    }
}

/// Returns the result of a run that an error has stopped. A plain stream gets no output. A ResourceList is returned
/// with its items unchanged and the findings under `results`.
pub fn refused(stream: &Stream, findings: Vec<Finding>) -> Filtered {
    let output =
        ResourceList::in_stream(stream).and_then(|list| reply::with_items(&list, [], &findings).ok());
    Filtered { output, findings, workloads: Vec::new() }
}

/// Returns the result of a `validateOnly` run. A ResourceList gets the findings and no items. A plain stream that has
/// no error is passed on unchanged, because Helm deletes whatever a post-renderer leaves out.
fn validated(stream: &Stream, Checked { findings, workloads, is_refused, .. }: Checked) -> Filtered {
    let output = match ResourceList::in_stream(stream) {
        Some(list) => Some(reply::without_items(&list, &findings)),
        None => (!is_refused).then(|| stream.unchanged()),
    };
    Filtered { output, findings, workloads }
}
