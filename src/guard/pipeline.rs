//! The one pipeline: merge the baselines, plan the repair, and apply the config's rules.

use indexmap::IndexSet;

use super::{Checked, Guard};
use crate::audit;
use crate::baseline::{Baseline, Snapshot};
use crate::finding::{Finding, Result, Rule, WorkloadSummary, with_rules_of};
use crate::input::{Render, ResourceList, Stream};
use crate::output::reply;
use crate::repair::{Repairs, check, plan};
use crate::yaml::Revision;

/// An [`Outcome`](super::Outcome) whose output has not been put together yet.
pub struct Filtered {
    pub output: Option<Revision>,
    pub findings: Vec<Finding>,
    pub workloads: Vec<WorkloadSummary>,
}

/// A caller's own checks of the repaired render, such as dry runs, made before the config's rules apply.
pub type Review<'r> = &'r dyn Fn(&Render, &mut Repairs);

impl Guard {
    /// Every baseline, merged by rank and matched to the render.
    pub(crate) fn baseline_for(&self, render: &Render) -> Result<Baseline> {
        self.merge(render, &self.files)
    }

    fn merge(&self, render: &Render, files: &[Snapshot]) -> Result<Baseline> {
        let snapshots = files.iter().chain(&self.overrides).cloned().collect();
        let mut baseline = Baseline::merge(&render.objects, snapshots, self.namespace.as_deref())?;
        baseline.host_recreates = self.config.spec.host_recreates;
        Ok(baseline)
    }

    /// The edits and findings that the filter, `lock` and `patches` all start from.
    pub(crate) fn repairs(&self, render: &Render, baseline: &Baseline) -> Repairs {
        self.reviewed_repairs(render, baseline, &|_, _| {})
    }

    fn reviewed_repairs(&self, render: &Render, baseline: &Baseline, review: Review) -> Repairs {
        let mut repairs = plan(render, baseline, &self.strippable, audit::new_in_render).repairs;
        repairs.findings.extend(self.doubts.iter().cloned());
        review(render, &mut repairs);
        self.config.apply_rules(&mut repairs.findings);
        let is_refused = repairs.findings.iter().any(Finding::is_error);
        repairs.workloads =
            if is_refused { Vec::new() } else { with_rules_of(&repairs.findings, repairs.workloads) };
        repairs
    }

    /// The render must be one stream.
    pub(crate) fn filter(&self, render: &Render, review: Review) -> Result<Filtered> {
        let stream = &render.streams[0];
        if self.config.spec.validate_only {
            return Ok(validated(stream, self.check_render(render, review)?));
        }
        self.filter_against(render, &self.baseline_for(render)?, review)
    }

    fn filter_against(&self, render: &Render, baseline: &Baseline, review: Review) -> Result<Filtered> {
        let (stream, repairs) = (&render.streams[0], self.reviewed_repairs(render, baseline, review));
        if repairs.findings.iter().any(Finding::is_error) {
            return Ok(refused(stream, repairs.findings));
        }
        let changes = repairs.edits.keys().flat_map(|position| {
            let parts = repairs.changed_parts(*position, &render.objects[*position]);
            parts.into_iter().map(|(path, value)| (render.slots[*position].descend(&path), value))
        });
        let output = match ResourceList::in_stream(stream) {
            Some(list) => reply::with_items(&list, changes, &repairs.findings)?,
            None => stream.rewrite(changes)?,
        };
        Ok(Filtered { output: Some(output), findings: repairs.findings, workloads: repairs.workloads })
    }

    /// The first rule under which the filter would refuse the render.
    fn obstacle_to_repair(&self, render: &Render, baseline: &Baseline) -> Option<Rule> {
        // The filter takes one stream. Of several, all but the splicing can still be tried.
        let findings = match render.streams {
            [_] => self
                .filter_against(render, baseline, &|_, _| {})
                .map_or_else(|error| vec![error.into()], |run| run.findings),
            _ => self.repairs(render, baseline).findings,
        };
        findings.iter().find(|finding| finding.is_error()).map(|finding| finding.rule)
    }

    /// Each file is a release that some cluster may be running, so the render is tested against each.
    pub(crate) fn check_render(&self, render: &Render, review: Review) -> Result<Checked> {
        let releases: Vec<&[Snapshot]> =
            if self.files.is_empty() { vec![&[]] } else { self.files.chunks(1).collect() };
        let mut findings = Vec::new();
        let mut workloads = Vec::new();
        let mut compared = IndexSet::new();
        let mut reported = IndexSet::new();
        for release in releases {
            let baseline = self.merge(render, release)?;
            let result = check(render, &baseline, &self.strippable, audit::new_in_render, review, || {
                self.obstacle_to_repair(render, &baseline)
            });
            workloads.extend(result.workloads);
            for finding in result.findings {
                let place = finding.location.as_ref().map(ToString::to_string);
                if reported.insert((finding.message.clone(), finding.notes.clone(), place)) {
                    findings.push(finding);
                }
            }
            compared.extend(result.compared);
        }
        // A workload that one lock lacks is protected all the same if another baseline has it.
        let known: IndexSet<_> = compared.iter().map(|index| &render.objects[*index].id).collect();
        findings.retain(|finding| {
            finding.rule != Rule::WorkloadUnlocked
                || finding.subject.as_ref().is_none_or(|subject| !known.contains(&subject.id))
        });
        self.config.apply_rules(&mut findings);
        Ok(Checked { workloads: with_rules_of(&findings, workloads), findings, compared: compared.len() })
    }
}

/// A stream gets no output. A ResourceList gets its items back unchanged, with the findings.
pub fn refused(stream: &Stream, findings: Vec<Finding>) -> Filtered {
    let output =
        ResourceList::in_stream(stream).and_then(|list| reply::with_items(&list, [], &findings).ok());
    Filtered { output, findings, workloads: Vec::new() }
}

/// A plain stream is handed on whole, since Helm deletes whatever a post-renderer leaves out.
fn validated(stream: &Stream, Checked { findings, workloads, .. }: Checked) -> Filtered {
    let output = match ResourceList::in_stream(stream) {
        Some(list) => Some(reply::without_items(&list, &findings)),
        None => (!findings.iter().any(Finding::is_error)).then(|| stream.unchanged()),
    };
    Filtered { output, findings, workloads }
}
