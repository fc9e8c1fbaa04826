//! Checks one target in the working tree as an upgrade of the same target in the base commit. Whatever cannot be
//! compared is reported as `not-compared`.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::flux::Placeholders;
use super::pairs::{Pair, id_in_target};
use super::scope::PathFilter;
use super::target::{DeployTarget, Recipe};
use super::upgrade::{AppliedManifests, UpgradeContext, remove_from_baseline};
use super::workspace::Side;
use crate::baseline::Snapshot;
use crate::finding::{Finding, judge};
use crate::input::Render;
use crate::model::{Id, Labels};
use crate::output::sources::SourceOutcome;
use crate::problem::{Error, Harm, Problem, Result, Risk, Rule, WorkloadSummary, listed};

/// The result of comparing the two sides of one target.
pub struct TargetComparison {
    pub outcome: SourceOutcome,
    pub findings: Vec<Finding>,
    pub workloads: Vec<WorkloadSummary>,
    /// How many workloads both sides have.
    pub compared: usize,
    /// The stand-ins for unknown Flux variables that the findings may contain. The report turns them back into
    /// `${NAME}`.
    pub placeholders: Placeholders,
}

impl TargetComparison {
    fn of(outcome: SourceOutcome, findings: Vec<Finding>) -> Self {
        Self { outcome, findings, workloads: Vec::new(), compared: 0, placeholders: Placeholders::default() }
    }
}

/// Renders both sides of a target, and checks the upgrade. If a side cannot be rendered, that becomes a finding, so
/// that the other targets are still compared.
pub fn compare(context: UpgradeContext, scope: &PathFilter, pair: &Pair) -> TargetComparison {
    let Some(now) = &pair.now else { return TargetComparison::of(SourceOutcome::Removed, Vec::new()) };
    let mut problems = Vec::new();
    let earlier = pair.then.as_ref().map(|then| {
        let applied = context.applied(Side::Base, then, None)?;
        Ok::<_, Error>((context.running(then, &applied, now)?, applied))
    });
    let has_built_before = matches!(earlier, Some(Ok(_)));
    let (mut outcome, mut running, mut before) = (SourceOutcome::New, None, AppliedManifests::default());
    match earlier {
        None => {}
        Some(Ok(found)) => (outcome, running, before) = (SourceOutcome::Compared, Some(found.0), found.1),
        Some(Err(error)) => {
            outcome = SourceOutcome::NotCompared;
            let what =
                format!("{} is not compared, because the base commit cannot be rendered: {error}", now.name);
            problems.push(not_compared(what));
        }
    }

    let upgrade = context.applied(Side::Head, now, running.as_ref()).and_then(|after| {
        let running = match running {
            Some(running) => running,
            None => Snapshot::of_files(&now.name, &[], context.workspace.kinds)?,
        };
        Upgrade { context, pair, now, before: &before, after: &after }.check(running, problems, outcome)
    });
    upgrade.unwrap_or_else(|error| {
        // The working tree's side could not be rendered or checked. That fails the run if the branch has broken a
        // kustomization or manifests that built before, or if the user named the target as a PATH. Anything else is
        // only `not-compared`: a chart may be impossible to fetch from this machine, and a folder that never built
        // may never be deployed.
        let is_broken = has_built_before
            && !now.is_a_guess
            && !matches!(now.rendering.recipe, Recipe::Release(_) | Recipe::Unknown { .. });
        if is_broken || scope.names(now) && !matches!(now.rendering.recipe, Recipe::Unknown { .. }) {
            let error = Error { message: format!("{}: {}", now.name, error.message), ..error };
            return TargetComparison::of(SourceOutcome::NotCompared, vec![error.into()]);
        }
        let (outcome, problem) = match pair.then {
            Some(_) => (
                SourceOutcome::NotCompared,
                not_compared(format!("{} has changed, and is not compared: {error}", now.name)),
            ),
            None => (
                SourceOutcome::New,
                Problem::new(Rule::NotCompared, format!("{} is new, and is not checked: {error}", now.name)),
            ),
        };
        TargetComparison::of(outcome, judge(vec![problem], &context.config.spec).findings)
    })
}

/// Creates a `not-compared` problem that is a warning, and not just information. A check that has skipped a change
/// must not look like a clean pass.
pub fn not_compared(message: String) -> Problem {
    Problem::new(Rule::NotCompared, message).risking(Risk::certain(Harm::Other))
}

/// A target whose working tree side has been rendered. `before` is empty if the target is new, or if its base side
/// could not be rendered.
struct Upgrade<'u> {
    context: UpgradeContext<'u>,
    pair: &'u Pair,
    now: &'u DeployTarget,
    before: &'u AppliedManifests,
    after: &'u AppliedManifests,
}

impl Upgrade<'_> {
    /// Checks the new manifests against `running`. The result also includes the `problems` that were found earlier.
    fn check(
        &self,
        mut running: Snapshot,
        mut problems: Vec<Problem>,
        outcome: SourceOutcome,
    ) -> Result<TargetComparison> {
        let render = self.context.render_of(self.now, self.after)?;
        let mut placeholders = self.after.placeholders.clone();
        placeholders.0.extend(self.before.placeholders.0.clone());

        problems.extend(self.approvals(&render, &mut running)?);
        let guard = self.context.guard(self.now, running)?;
        let mut plan = guard.plan_check(&render)?;
        let mut found = plan.take_problems();
        for problem in found.iter_mut().filter(|problem| problem.is_blocking()) {
            if let Some(doubt) = self.doubt_about(problem, &placeholders) {
                *problem = as_uncertain_warning(problem.clone(), doubt);
            }
        }
        problems.extend(found);
        problems.extend(self.refusals_of_moved_workloads(&render)?);
        problems.extend(self.parts_not_compared());
        plan.problems = problems;

        let checked = guard.checked(plan);
        let mut comparison = TargetComparison {
            outcome,
            findings: checked.findings,
            workloads: checked.workloads,
            compared: checked.compared,
            placeholders,
        };
        self.add_new_entry_findings(&render, &mut comparison)?;
        Ok(comparison)
    }

    /// Returns the changes from `running` to `render` that the API server is sure to refuse. Their `repairable` notes
    /// are removed, because no repair is offered for an approved change or for a workload that has moved.
    fn sure_refusals(&self, render: &Render, running: Snapshot) -> Result<Vec<Problem>> {
        let mut refusals = self.context.guard(self.now, running)?.plan_check(render)?.take_problems();
        refusals.retain(|problem| problem.risk.is_sure_refusal());
        for refusal in &mut refusals {
            refusal.notes.retain(|(label, _)| *label != "repairable");
        }
        Ok(refusals)
    }

    /// Handles the changes that the branch approves by updating a lock file. Removes those objects from `running`, so
    /// that they cause no error, and returns a warning for each change.
    fn approvals(&self, render: &Render, running: &mut Snapshot) -> Result<Vec<Problem>> {
        let approved: HashMap<_, _> = self.context.approved(self.now, render).into_iter().collect();
        if approved.is_empty() {
            return Ok(Vec::new());
        }
        let refusals = self.sure_refusals(render, running.clone())?;
        remove_from_baseline(running, |id| approved.contains_key(id));
        let warning = |refusal: Problem| {
            let lock = approved.get(refusal.object_id()?)?;
            let help = "the API server will still refuse the change, so run `selector-guard migrate` before this is applied";
            Some(
                refusal
                    .risking(Risk::certain(Harm::Other))
                    .note("approved", format_args!("by the update of {}", lock.display()))
                    .with_help(help),
            )
        };
        Ok(refusals.into_iter().filter_map(warning).collect())
    }

    /// Returns the reason why an error might not happen in the cluster, if there is one. The caller then reports the
    /// error as a warning.
    fn doubt_about(&self, problem: &Problem, placeholders: &Placeholders) -> Option<String> {
        // Flux deletes the objects of a Kustomization that is gone only if that had `prune`.
        let may_be_deleted = |then: &&std::sync::Arc<DeployTarget>| {
            let prunes = |object: &serde_json::Value| {
                object["kind"] != "Kustomization" || object["spec"]["prune"] == true
            };
            then.name != self.now.name
                && then.declaration.as_ref().is_some_and(|declaration| prunes(&declaration.object))
        };
        if self.now.is_a_guess {
            Some("nothing in the repository is known to deploy this file; to make this an error, name the file as a PATH or with `--values`".into())
        } else if differs_only_in_variables(&problem.notes, placeholders) {
            Some("the change depends on a variable whose value is not in the repository".into())
        } else {
            let then = self.pair.then.as_ref().filter(may_be_deleted)?;
            Some(format!(
                "this object used to be deployed by {}, so Flux or Argo CD may delete it before creating it again",
                then.name
            ))
        }
    }

    /// Returns the changes that the API server would refuse in workloads that have moved here from another target.
    ///
    /// Moving a Deployment from one overlay to another does not recreate it. If both overlays are applied to the same
    /// cluster, the API server sees an update of the same object.
    fn refusals_of_moved_workloads(&self, render: &Render) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        for moved in &self.pair.moved_in {
            let applied = self.context.applied(Side::Base, &moved.from, None)?;
            let running = self.context.running(&moved.from, &applied, self.now)?;
            for problem in self.sure_refusals(render, running)? {
                let has_moved = problem
                    .object_id()
                    .is_some_and(|id| moved.workloads.contains(&id_in_target(id, self.now)));
                if !has_moved {
                    continue;
                }
                let problem = problem.note("moved from", moved.from.full_name());
                problems.push(if moved.from.root_name() == self.now.root_name() {
                    problem
                } else {
                    as_uncertain_warning(
                        problem,
                        "the old and the new location may be deployed to different clusters".into(),
                    )
                });
            }
        }
        Ok(problems)
    }

    /// Reports the parts of the target that were not compared: inputs that could not be read, such as encrypted
    /// values, and a change of the Git revision that the host follows.
    ///
    /// An unread input is a warning if the branch changes it, or if the two renders are identical, because the
    /// branch's change may then be hidden in that input. Otherwise it is only information.
    fn parts_not_compared(&self) -> Vec<Problem> {
        let Some(then) = &self.pair.then else { return Vec::new() };
        let mut problems = Vec::new();
        let unread: BTreeSet<_> = self.after.unread.iter().map(|unread| &unread.what).collect();
        if !unread.is_empty() {
            let what = format!("{} was compared without {}", self.now.name, listed(unread));
            let [before, after] = [self.before, self.after]
                .map(|applied| applied.streams.iter().map(|stream| &stream.source.text));
            let is_the_same_render = before.eq(after);
            let may_hide_the_change = self.after.unread != self.before.unread || is_the_same_render;
            problems.push(if may_hide_the_change {
                not_compared(what)
            } else {
                Problem::new(Rule::NotCompared, what)
            });
        }
        if then.declaration.is_some()
            && self.now.declaration.is_some()
            && then.rendering.revision != self.now.rendering.revision
        {
            let what = "now follows another Git branch, tag or commit, and the differences between the two revisions are not compared";
            problems.push(not_compared(format!("{} {what}", self.now.name)));
        }
        problems
    }

    /// Adds the findings of the selector-guard entry in the target's kustomization, such as that it will pin a
    /// workload. Findings that the entry also had in the base commit are left out, because the branch did not cause
    /// them.
    fn add_new_entry_findings(&self, render: &Render, comparison: &mut TargetComparison) -> Result<()> {
        let facts = |finding: &'_ Finding| {
            (finding.message.clone(), finding.current_value(), finding.proposed_value())
        };
        let known: HashSet<_> = self.before.entry_findings.iter().map(facts).collect();
        let mut new =
            self.after.entry_findings.iter().filter(|finding| !known.contains(&facts(finding))).peekable();
        if new.peek().is_none() {
            return Ok(());
        }
        let pod_labels = |render: &Render| -> HashMap<Id, Labels> {
            render
                .objects
                .iter()
                .filter_map(|object| Some((object.id.clone(), object.pod_labels()?)))
                .collect()
        };
        let (then, now) = (pod_labels(&self.context.render_of(self.now, self.before)?), pod_labels(render));
        for finding in new {
            let mut finding = finding.clone();
            if let (Rule::SelectorPinned, Some(id)) = (finding.rule, finding.object_id().cloned()) {
                let restarts = then.get(&id).map(|labels| Some(labels) != now.get(&id));
                let pods = if restarts == Some(true) {
                    ", and its pods will restart with their new labels"
                } else {
                    ""
                };
                finding.message = format!(
                    "{id}: the kustomization's selector-guard entry will keep the running selector{pods}"
                );
                let note =
                    |label| finding.notes.iter().find(|note| note.0 == label).map(|note| note.1.clone());
                let selectors = note("running").zip(note("rendered")).map(<[String; 2]>::from);
                comparison.workloads.push(WorkloadSummary {
                    id,
                    rules: vec![finding.rule],
                    restarts,
                    selectors,
                    consumers: Vec::new(),
                });
            }
            comparison.findings.push(finding);
        }
        Ok(())
    }
}

/// Turns an error into a warning, with a note that says why the error is not certain.
fn as_uncertain_warning(problem: Problem, doubt: String) -> Problem {
    problem.risking(Risk::certain(Harm::Other)).note("not certain", doubt)
}

/// Returns the label keys and values in the notes that have this label, such as `running`, in their order.
fn words_of<'n>(notes: &'n [(&str, String)], label: &str) -> Vec<&'n str> {
    notes.iter().filter(|note| note.0 == label).flat_map(|note| label_words(&note.1)).collect()
}

/// Splits a text such as `app=web,team=a` or `app: "web"` into its label keys and values. Unlike `labels::words`,
/// this keeps letters outside ASCII, because the text may be any field's value, such as `city: Zürich` in a ConfigMap.
pub fn label_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric() && !"-_./".contains(character))
        .filter(|word| !word.is_empty())
}

/// Returns the label keys and values that differ between a finding's `running` and `rendered` notes. For `app=web`
/// and `app=web,team=a`, they are `team` and `a`.
pub fn changed_words<'n>(notes: &'n [(&str, String)]) -> BTreeSet<&'n str> {
    let [running, rendered] =
        ["running", "rendered"].map(|label| BTreeSet::from_iter(words_of(notes, label)));
    &running ^ &rendered
}

/// Whether the running and the rendered value could be equal, depending on variables. `app=web` and `app=${APP}` could
/// be. `app=web` and `app=shop,env=${ENV}` cannot, whatever the variable's value is.
fn differs_only_in_variables(notes: &[(&str, String)], placeholders: &Placeholders) -> bool {
    let [running, rendered] = ["running", "rendered"].map(|label| words_of(notes, label));
    let may_be_equal =
        |(one, other): (&&str, &&str)| one == other || placeholders.has(one) || placeholders.has(other);
    running != rendered && running.len() == rendered.len() && running.iter().zip(&rendered).all(may_be_equal)
}
