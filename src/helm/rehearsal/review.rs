//! Turns the dry runs of a rehearsal into problems, and into a summary of what Helm will create, change and delete.

use indexmap::IndexSet;

use super::{Extent, Failure, Rehearsal, Rehearser, dropped_fields, hooks, pods, references};
use crate::baseline::{DataHolder, Membership};
use crate::cluster::dry_run::{self, Action, Answer, DryRunStep, Manifests, refusal};
use crate::input::Render;
use crate::model::Object;
use crate::output::Changes;
use crate::problem::{Harm, Problem, Risk, Rule};
use crate::repair::Plan;
use crate::yaml::Path;

impl Rehearser<'_> {
    /// Returns the PersistentVolumeClaims and Namespaces that Helm will delete.
    pub fn deleted_data(&self, rehearsal: &Rehearsal) -> Vec<DataHolder> {
        let deletions = rehearsal.steps.iter().filter(|step| step.action == Action::Delete);
        let holders = deletions.filter_map(|step| DataHolder::of(&step.object_in(self.cluster)));
        holders.map(|holder| DataHolder { membership: Membership::RunningRelease, ..holder }).collect()
    }

    /// Adds the problems that the rehearsal shows to `plan`. Returns what Helm will change, or `None` if no dry
    /// runs were sent or Helm failed partway.
    pub fn review(&self, rehearsal: &Rehearsal, render: &Render, plan: &mut Plan) -> Option<Changes> {
        let release = &rehearsal.release;
        let objects: Vec<_> = render.objects.iter().cloned().chain(render.objects_in_no_table()).collect();
        plan.problems.extend(self.cluster.unfinished_migrations_of(render));
        hooks::downgrade_refusals_of_unused_hooks(&objects, release.operation(), plan);
        if let Extent::Rendered(reason) = rehearsal.extent {
            plan.problems.push(Problem::new(
                Rule::NotCompared,
                format!(
                    "the API server has not checked this Helm command, because it was not rehearsed: {reason}"
                ),
            ));
            return None;
        }
        let (preparations, own) = rehearsal.steps.split_at(rehearsal.preparations);
        let [before, after] = ["pre", "post"].map(|phase| self.hook_steps(rehearsal, phase));
        let mut steps = [preparations, &before, own, &after].concat();
        let manifests = Manifests::new(self.cluster, objects.iter().cloned());
        plan.problems.extend(hooks::deleted_data(&steps, &objects, &manifests));
        if !rehearsal.has_answers() {
            return None;
        }

        match &rehearsal.failure {
            Some(failure) if !own.iter().any(is_a_refused_deletion) => {
                plan.problems.extend(self.problems_of_helm_failure(failure, &manifests))
            }
            // Helm failed on a refused deletion, which `dry_run::review` reports below.
            Some(_) => {}
            None => {
                plan.problems.extend(take_tolerated_deletions(&mut steps, &manifests));
                // Helm sends no request for an object that it considers unchanged, so a refusal that was predicted
                // for such an object will not happen.
                let sent: IndexSet<_> = steps.iter().map(|step| manifests.of(step).id).collect();
                plan.predicted_refusals
                    .retain(|problem| problem.object_id().is_none_or(|id| sent.contains(id)));
            }
        }
        dry_run::review(&steps, |position| &steps[..position], &manifests, plan);
        dropped_fields::review(&steps, release, &manifests, plan);
        let pods_may_start_later = release.operation() == "install" && !self.call.waits();
        plan.problems.extend(pods::review(self.cluster, &steps, &manifests, pods_may_start_later));
        plan.problems.extend(references::review(self.cluster, &steps, &objects, &manifests));
        rehearsal.failure.is_none().then(|| changes(release.operation(), &rehearsal.steps))
    }

    /// Returns the problems for an error that came from Helm itself after it had begun to apply, as when it cannot
    /// compute a patch. There is one problem for each object that may have caused the error.
    fn problems_of_helm_failure(
        &self,
        Failure { message, suspects }: &Failure,
        manifests: &Manifests,
    ) -> Vec<Problem> {
        let as_step = |body: &serde_json::Value| {
            let answer = Answer { result: Ok(body.clone()), warnings: Vec::new() };
            DryRunStep::new(body["metadata"]["namespace"].as_str(), body.clone(), body.clone(), answer)
        };
        let suspects: Vec<Object> = suspects.iter().map(|body| manifests.of(&as_step(body))).collect();
        let is_about_a_secret = suspects.iter().any(|object| object.id.kind == "Secret");
        let reason = refusal::reason(&serde_json::json!({"message": message}), is_about_a_secret);
        let help = "nothing was applied; without selector-guard, Helm would apply a part of the release and then fail with this error";
        if suspects.is_empty() {
            return vec![
                Problem::new(Rule::HelmFails, format!("Helm fails partway: {reason}")).with_help(help),
            ];
        }
        let what = format!("Helm fails before it sends this object: {reason}");
        let problem = |object| {
            Problem::about(Rule::HelmFails, object, &Path::dotted("metadata.name"), &what).with_help(help)
        };
        suspects.iter().map(problem).collect()
    }
}

fn is_a_refused_deletion(step: &DryRunStep) -> bool {
    step.action == Action::Delete && step.refusal.is_some() && !step.is_hook
}

/// Removes the forbidden deletions from `steps`, and returns a problem for each. This is for a rehearsal that
/// succeeded: Helm 3 carries on after a forbidden deletion, so the object stays behind but the upgrade does not
/// fail.
fn take_tolerated_deletions(steps: &mut Vec<DryRunStep>, manifests: &Manifests) -> Vec<Problem> {
    let is_tolerated = |step: &mut DryRunStep| {
        is_a_refused_deletion(step) && step.refusal.as_ref().is_some_and(|failure| failure.is_forbidden())
    };
    let problem = |step: DryRunStep| {
        let what = "the API server refuses to delete it, so Helm will leave it behind";
        Problem::about(Rule::ServerRefuses, &manifests.of(&step), &Path::dotted("metadata.name"), what)
            .risking(Risk::certain(Harm::Other))
            .with_help("delete the object yourself, with an account that has permission to")
    };
    steps.extract_if(.., is_tolerated).map(problem).collect()
}

/// Lists the objects that the steps create, change and delete.
fn changes(operation: &str, steps: &[DryRunStep]) -> Changes {
    let with = |action| {
        let steps = steps.iter().filter(|step| step.action == action && step.is_a_change());
        steps.map(|step| step.id.clone()).collect::<IndexSet<_>>().into_iter().collect()
    };
    Changes {
        operation: operation.to_owned(),
        create: with(Action::Create),
        change: with(Action::Update),
        delete: with(Action::Delete),
    }
}
