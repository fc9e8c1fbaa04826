//! The one pipeline: merge the baselines, plan, judge the plan's problems, and hand the render on.
//!
//! It comes in two halves, so that a caller with a cluster can add the API server's answers to the plan
//! in between: [`Guard::plan`], and then [`Guard::filter`].

use super::{Checked, Guard};
use crate::baseline::{Baseline, Snapshot};
use crate::finding::{Finding, Verdict, judge, with_rules_of};
use crate::input::{Render, ResourceList, Stream};
use crate::output::reply;
use crate::problem::{Error, Result, WorkloadSummary};
use crate::repair::{Plan, Purpose, not_in_the_lock, plan};
use crate::yaml::Revision;

/// An [`Outcome`](super::Outcome) whose output has not been put together yet.
pub struct Filtered {
    pub output: Option<Revision>,
    pub findings: Vec<Finding>,
    pub workloads: Vec<WorkloadSummary>,
}

impl Guard {
    /// Every baseline, merged by rank and matched to the render.
    pub(crate) fn baseline_for(&self, render: &Render) -> Result<Baseline> {
        self.merge(render, &self.files, false)
    }

    pub(super) fn merge(&self, render: &Render, files: &[Snapshot], must_match: bool) -> Result<Baseline> {
        let snapshots = files.iter().chain(&self.overrides).cloned().collect();
        Baseline::merge(&render.objects, snapshots, self.namespace.as_deref(), must_match)
    }

    /// The filter's plan: a repair, or with `validateOnly` a check.
    pub(crate) fn plan(&self, render: &Render) -> Result<Plan> {
        self.refuse_an_empty_render(render)?;
        if self.config.spec.validate_only {
            return self.plan_check(render);
        }
        Ok(self.plan_against(render, &self.baseline_for(render)?, Purpose::Repair))
    }

    /// Some charts render nothing. But where workloads are running, an empty input usually means that the renderer
    /// before the pipe has failed, and a host that prunes would take an empty output as an order to delete them.
    fn refuse_an_empty_render(&self, render: &Render) -> Result<()> {
        // Helm and kustomize stop by themselves if they cannot render.
        let is_piped = !render.host.is_helm() && render.streams[0].resource_list().is_none();
        let has_a_workload =
            |snapshot: &&Snapshot| snapshot.entries.iter().any(|(_, entry)| entry.record.is_some());
        match self.files.iter().chain(&self.overrides).find(has_a_workload) {
            Some(snapshot) if render.total == 0 && is_piped => {
                let error = Error::new(format!(
                    "the render is empty, and the baseline {} has workloads",
                    snapshot.name
                ));
                Err(error.with_help("this usually means that the renderer failed; to remove everything, apply it without the guard"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn plan_against(&self, render: &Render, baseline: &Baseline, purpose: Purpose) -> Plan {
        let mut plan = plan(render, baseline, &self.strippable, purpose);
        plan.problems.extend(self.doubts.iter().cloned());
        plan
    }

    /// Takes the problems out of the plan and writes the findings. A plan that is refused changes no workload,
    /// so its summary is emptied.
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

    /// Carries out a plan from [`plan`](Self::plan). The render must be one stream.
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

/// The render's one stream with the plan's edits. A ResourceList also gets the findings as its results.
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

/// A stream gets no output. A ResourceList gets its items back unchanged, with the findings.
pub fn refused(stream: &Stream, findings: Vec<Finding>) -> Filtered {
    let output =
        ResourceList::in_stream(stream).and_then(|list| reply::with_items(&list, [], &findings).ok());
    Filtered { output, findings, workloads: Vec::new() }
}

/// A plain stream is handed on whole, since Helm deletes whatever a post-renderer leaves out.
fn validated(stream: &Stream, Checked { findings, workloads, is_refused, .. }: Checked) -> Filtered {
    let output = match ResourceList::in_stream(stream) {
        Some(list) => Some(reply::without_items(&list, &findings)),
        None => (!is_refused).then(|| stream.unchanged()),
    };
    Filtered { output, findings, workloads }
}
