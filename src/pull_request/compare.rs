//! Compares one target with its earlier self, and says so where it cannot.

use std::collections::{BTreeSet, HashMap};

use super::flux::Placeholders;
use super::pairs::{Pair, placed};
use super::scope::PathFilter;
use super::target::{Recipe, Target};
use super::upgrade::{AppliedManifests, Judging, forget};
use super::workspace::Side;
use crate::baseline::Snapshot;
use crate::finding::{Finding, judge};
use crate::input::Render;
use crate::model::{Id, Labels};
use crate::output::sources::SourceOutcome;
use crate::problem::{Error, Harm, Problem, Result, Risk, Rule, WorkloadSummary, listed};

pub struct Comparison {
    pub outcome: SourceOutcome,
    pub findings: Vec<Finding>,
    pub workloads: Vec<WorkloadSummary>,
    /// How many workloads both sides have.
    pub compared: usize,
    pub placeholders: Placeholders,
}

impl Comparison {
    fn of(outcome: SourceOutcome, findings: Vec<Finding>) -> Self {
        Self { outcome, findings, workloads: Vec::new(), compared: 0, placeholders: Placeholders::default() }
    }
}

pub fn compare(judging: Judging, scope: &PathFilter, pair: &Pair) -> Comparison {
    let Some(now) = &pair.now else { return Comparison::of(SourceOutcome::Removed, Vec::new()) };
    let mut problems = Vec::new();
    let earlier = pair.then.as_ref().map(|then| {
        let applied = judging.applied(Side::Base, then, None)?;
        Ok::<_, Error>((judging.running(then, &applied, now)?, applied))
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

    let upgrade = judging.applied(Side::Head, now, running.as_ref()).and_then(|after| {
        let running = match running {
            Some(running) => running,
            None => Snapshot::of_files(&now.name, &[], judging.workspace.kinds)?,
        };
        Upgrade { judging, pair, now, before: &before, after: &after }.check(running, problems, outcome)
    });
    upgrade.unwrap_or_else(|error| {
        // A kustomization that the branch has broken fails the check, as does anything that was asked for by name.
        // But a chart may be out of this machine's reach, and a folder that never built may never be deployed.
        let is_broken = has_built_before
            && !now.is_a_guess
            && !matches!(now.rendering.recipe, Recipe::Release(_) | Recipe::Unknown { .. });
        if is_broken || scope.names(now) && !matches!(now.rendering.recipe, Recipe::Unknown { .. }) {
            let error = Error { message: format!("{}: {}", now.name, error.message), ..error };
            return Comparison::of(SourceOutcome::NotCompared, vec![error.into()]);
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
        Comparison::of(outcome, judge(vec![problem], &judging.config.spec).findings)
    })
}

/// A warning, since a pass that has skipped something must not look like one that has not.
pub fn not_compared(message: String) -> Problem {
    Problem::new(Rule::NotCompared, message).risking(Risk::certain(Harm::Other))
}

struct Upgrade<'u> {
    judging: Judging<'u>,
    pair: &'u Pair,
    now: &'u Target,
    before: &'u AppliedManifests,
    after: &'u AppliedManifests,
}

impl Upgrade<'_> {
    fn check(
        &self,
        mut running: Snapshot,
        mut problems: Vec<Problem>,
        outcome: SourceOutcome,
    ) -> Result<Comparison> {
        let render = self.judging.render_of(self.now, self.after)?;
        let mut placeholders = self.after.placeholders.clone();
        placeholders.0.extend(self.before.placeholders.0.clone());

        problems.extend(self.approvals(&render, &mut running)?);
        let guard = self.judging.guard(self.now, running)?;
        let mut plan = guard.plan_check(&render)?;
        let mut found = plan.take_problems();
        for problem in found.iter_mut().filter(|problem| problem.is_blocking()) {
            if let Some(doubt) = self.doubt_about(problem, &placeholders) {
                *problem = in_doubt(problem.clone(), doubt);
            }
        }
        problems.extend(found);
        problems.extend(self.refused_arrivals(&render)?);
        problems.extend(self.gaps());
        plan.problems = problems;

        let checked = guard.checked(plan);
        let mut comparison = Comparison {
            outcome,
            findings: checked.findings,
            workloads: checked.workloads,
            compared: checked.compared,
            placeholders,
        };
        self.add_what_the_entry_will_do(&render, &mut comparison)?;
        Ok(comparison)
    }

    /// Takes the objects that an updated lock approves out of the baseline, and warns of each.
    fn approvals(&self, render: &Render, running: &mut Snapshot) -> Result<Vec<Problem>> {
        let approved: HashMap<_, _> = self.judging.approved(self.now, render).into_iter().collect();
        if approved.is_empty() {
            return Ok(Vec::new());
        }
        let mut refusals = self.judging.guard(self.now, running.clone())?.plan_check(render)?.take_problems();
        refusals.retain(|problem| problem.risk.is_sure_refusal());
        forget(running, |id| approved.contains_key(id));
        let warning = |mut refusal: Problem| {
            let lock = approved.get(refusal.object_id()?)?;
            refusal.notes.retain(|(label, _)| *label != "repairable");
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

    /// Why an error may not come true.
    fn doubt_about(&self, problem: &Problem, placeholders: &Placeholders) -> Option<String> {
        let changed = changed_words(&problem.notes);
        let were_renamed =
            |then: &&std::sync::Arc<Target>| then.declaration.is_some() && then.name != self.now.name;
        if self.now.is_a_guess {
            Some("nothing in the repository is known to deploy this file; name it as a PATH, or with `--values`, to make this an error".into())
        } else if changed.iter().any(|word| placeholders.has(word)) && has_only_other_values(&problem.notes) {
            Some("it depends on a variable whose value is not in the repository".into())
        } else {
            let then = self.pair.then.as_ref().filter(were_renamed)?;
            Some(format!("the host may delete the objects of {} first", then.name))
        }
    }

    /// A workload that comes from another overlay or release is still an update, if both go to the same cluster.
    fn refused_arrivals(&self, render: &Render) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        for arrival in &self.pair.arrivals {
            let applied = self.judging.applied(Side::Base, &arrival.from, None)?;
            let running = self.judging.running(&arrival.from, &applied, self.now)?;
            for problem in self.judging.guard(self.now, running)?.plan_check(render)?.take_problems() {
                let has_moved =
                    problem.object_id().is_some_and(|id| arrival.workloads.contains(&placed(id, self.now)));
                if !has_moved || !problem.risk.is_sure_refusal() {
                    continue;
                }
                let mut problem = problem.note("moved from", arrival.from.full_name());
                problem.notes.retain(|(label, _)| *label != "repairable");
                problems.push(if arrival.from.root_name() == self.now.root_name() {
                    problem
                } else {
                    in_doubt(problem, "the two may go to different clusters".into())
                });
            }
        }
        Ok(problems)
    }

    /// What the render had to do without. That is a warning if the pull request has changed just that.
    fn gaps(&self) -> Vec<Problem> {
        let Some(then) = &self.pair.then else { return Vec::new() };
        let mut problems = Vec::new();
        let unread: BTreeSet<_> = self.after.unread.iter().map(|unread| &unread.what).collect();
        if !unread.is_empty() {
            let what = format!("{} was compared without {}", self.now.name, listed(unread));
            let texts = |applied: &AppliedManifests| {
                applied.streams.iter().map(|stream| stream.source.clone()).collect::<Vec<_>>()
            };
            let is_the_same_render = texts(self.before)
                .iter()
                .map(|one| &one.text)
                .eq(texts(self.after).iter().map(|one| &one.text));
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
            let what =
                "now follows another branch, tag or commit, and what differs between those is not compared";
            problems.push(not_compared(format!("{} {what}", self.now.name)));
        }
        problems
    }

    /// Adds what the guard's entry says now and did not say at the base, such as that it will pin a workload.
    fn add_what_the_entry_will_do(&self, render: &Render, comparison: &mut Comparison) -> Result<()> {
        let facts = |finding: &'_ Finding| {
            (finding.message.clone(), finding.current_value(), finding.proposed_value())
        };
        let known: Vec<_> = self.before.entry_findings.iter().map(facts).collect();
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
        let (then, now) = (pod_labels(&self.judging.render_of(self.now, self.before)?), pod_labels(render));
        for finding in new {
            let mut finding = finding.clone();
            if let (Rule::SelectorPinned, Some(id)) = (finding.rule, finding.object_id().cloned()) {
                let restarts = then.get(&id).map(|labels| Some(labels) != now.get(&id));
                let pods = if restarts == Some(true) {
                    ", and its pods will restart with their new labels"
                } else {
                    ""
                };
                finding.message = format!("{id}: the guard's entry will keep the running selector{pods}");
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

fn in_doubt(problem: Problem, doubt: String) -> Problem {
    problem.risking(Risk::certain(Harm::Other)).note("not certain", doubt)
}

fn words_of<'n>(notes: &'n [(&str, String)], label: &str) -> BTreeSet<&'n str> {
    let facts = notes.iter().filter(|note| note.0 == label).map(|note| note.1.as_str());
    facts.flat_map(label_words).collect()
}

/// The keys and values in a text such as `app=web,team=a` or `app: "web"`.
pub fn label_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric() && !"-_./".contains(character))
        .filter(|word| !word.is_empty())
}

/// The label keys and values that only one of the running and the rendered value has.
pub fn changed_words<'n>(notes: &'n [(&str, String)]) -> BTreeSet<&'n str> {
    &words_of(notes, "running") ^ &words_of(notes, "rendered")
}

/// False if a label was added or removed, which changes a selector whatever the variable's value is.
fn has_only_other_values(notes: &[(&str, String)]) -> bool {
    let count = |label| {
        notes.iter().filter(|note| note.0 == label).map(|note| note.1.matches('=').count()).sum::<usize>()
    };
    count("running") == count("rendered")
}
