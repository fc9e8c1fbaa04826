//! Sends a release's hooks as dry runs, because the rehearsal itself runs Helm with `--no-hooks`.
//!
//! Helm's handling of hooks is simple enough to imitate: it deletes the old object if the hook's delete policy says
//! so, and then creates the hook. <https://github.com/helm/helm/blob/v4.2.0/pkg/action/hooks.go>

use indexmap::IndexSet;
use kube_core::params::DeleteParams;
use serde_json::{Value, json};

use super::{Rehearsal, Rehearser};
use crate::cluster::dry_run::{Action, Answer, DryRunStep, Manifests};
use crate::cluster::{ApiError, ApiResult, CONCURRENCY, Cluster, Write};
use crate::helm::wrapper::release::Hook;
use crate::input::{Render, Stream};
use crate::model::Object;
use crate::problem::{Error, Harm, Problem, Risk, Rule};
use crate::repair::Plan;
use crate::system::parallel;
use crate::yaml::{Path, Source};

impl Rehearser<'_> {
    /// Returns the writes that Helm will make for the hooks of one `phase`, which is `pre` or `post`. They come in
    /// Helm's order: by weight, and then by name.
    pub(super) fn hook_steps(&self, rehearsal: &Rehearsal, phase: &str) -> Vec<DryRunStep> {
        if self.call.has("no-hooks") {
            return Vec::new();
        }
        let event = format!("{phase}-{}", rehearsal.release.operation());
        let mut hooks: Vec<_> =
            rehearsal.release.hooks().iter().filter(|hook| hook.events.contains(&event)).collect();
        hooks.sort_by_key(|hook| (hook.weight, &hook.name));
        let objects: Vec<_> = hooks
            .into_iter()
            .flat_map(|hook| self.objects_of(hook).into_iter().map(move |object| (hook, object)))
            .collect();
        let sender = HookSender {
            cluster: self.cluster,
            is_server_side: rehearsal.release.is_server_side_applied(),
            sends_dry_runs: rehearsal.has_answers(),
        };
        let steps = parallel::map(&objects, CONCURRENCY, |(hook, object)| {
            sender.steps(hook, object).unwrap_or_else(|failure| {
                let answer = Answer { result: Err(failure), warnings: Vec::new() };
                vec![DryRunStep::new(
                    Some(sender.cluster.namespace_of(object)),
                    Value::Null,
                    object.body(),
                    answer,
                )]
            })
        });
        steps.into_iter().flatten().map(|step| DryRunStep { is_hook: true, ..step }).collect()
    }

    /// Parses the hook's manifest. Returns no objects if it cannot be parsed.
    fn objects_of(&self, hook: &Hook) -> Vec<Object> {
        let read = || {
            let streams = [Stream::read(
                Source::from_text(&hook.path, hook.manifest.clone()).ok()?,
                &self.settings.kinds,
            )
            .ok()?];
            let render = Render::of(&streams, &self.settings.kinds, self.settings.host).ok()?;
            Some([render.objects_in_no_table(), render.objects].concat())
        };
        read().unwrap_or_default()
    }
}

/// Sends the dry runs for hooks.
struct HookSender<'s> {
    cluster: &'s Cluster,
    is_server_side: bool,
    sends_dry_runs: bool,
}

impl HookSender<'_> {
    /// Returns the writes for one object of a hook: its creation, and any deletion of the object that is in the
    /// cluster already, before or after the creation.
    fn steps(&self, hook: &Hook, object: &Object) -> ApiResult<Vec<DryRunStep>> {
        let Some(resource) = self.cluster.discover_version(&object.api_version, &object.id.kind)? else {
            let message = format!("the cluster has no kind {} in {}", object.id.kind, object.api_version);
            return Err(ApiError {
                status: Some(404),
                answer: json!({"message": message}).into(),
                error: Error::new(message),
            });
        };
        let (namespace, name) =
            (resource.namespaced.then(|| self.cluster.namespace_of(object)), &object.id.name);
        let mut body = object.body();
        Path::dotted("metadata.namespace").set(&mut body, json!(namespace));
        // Helm does not read a hook before it creates it, so Helm's account may lack permission to. A failed read
        // counts as "not there".
        let live = if name.is_empty() {
            None
        } else {
            self.cluster.get(&resource.url_of(namespace, name)).ok().flatten()
        };
        let send = |write: Write| {
            if self.sends_dry_runs {
                self.cluster.dry_run(&resource.url(namespace), write, Some("helm"))
            } else {
                Answer { result: Ok(body.clone()), warnings: Vec::new() }
            }
        };
        let deletion = |live: &Value| {
            DryRunStep::new(
                namespace,
                live.clone(),
                Value::Null,
                send(Write::Delete(name, DeleteParams::background())),
            )
        };

        // Helm never deletes a CRD, whatever its policy.
        let has_policy = |policy: &str| {
            object.id.kind != "CustomResourceDefinition"
                && hook.delete_policies.iter().any(|given| given == policy)
        };
        let deletes_first = has_policy("before-hook-creation")
            || (hook.delete_policies.is_empty() && object.id.kind != "CustomResourceDefinition");
        let mut answer = send(if self.is_server_side {
            Write::Apply { name, body: &body, force: false }
        } else {
            Write::Create(&body)
        });
        let is_about_the_old_one = |answer: &Answer, statuses: &[u16]| {
            deletes_first
                && answer
                    .result
                    .as_ref()
                    .is_err_and(|failure| failure.status.is_some_and(|status| statuses.contains(&status)))
        };
        // The apply may have been refused only because the dry run has not deleted the old object, so try a
        // creation.
        if self.is_server_side && is_about_the_old_one(&answer, &[409, 422]) {
            answer = send(Write::Create(&body));
        }
        // The API server validates a new object before it checks the name, so "already exists" means that the hook
        // is valid.
        if is_about_the_old_one(&answer, &[409]) {
            answer.result = Ok(body.clone());
        }

        let mut steps = Vec::new();
        if deletes_first && let Some(live) = &live {
            steps.push(deletion(live));
        }
        let before = if self.is_server_side && !deletes_first {
            live.clone().unwrap_or_default()
        } else {
            Value::Null
        };
        let creation = DryRunStep::new(namespace, before, body.clone(), answer);
        let deletes_after = !deletes_first && has_policy("hook-succeeded") && creation.refusal.is_none();
        steps.push(creation);
        if deletes_after && let Some(live) = &live {
            steps.push(deletion(live));
        }
        Ok(steps)
    }
}

/// Returns a problem for each existing PersistentVolumeClaim or Namespace that Helm will delete because it is a
/// hook. By default, Helm deletes a hook and creates it again on every run.
pub fn deleted_data(steps: &[DryRunStep], rendered: &[Object], manifests: &Manifests) -> Vec<Problem> {
    let is_mounted_by = |pvc: &str, hooks: bool| {
        let mut mounting =
            rendered.iter().filter(|object| object.is_hook() == hooks).filter_map(Object::mounted_claims);
        mounting.any(|pvcs| pvcs.iter().any(|name| name == pvc))
    };
    let hooks: IndexSet<_> = rendered
        .iter()
        .filter(|object| object.is_hook())
        .map(|hook| (&hook.id.kind, &hook.id.name))
        .collect();
    let (mut problems, mut seen) = (Vec::new(), IndexSet::new());
    for step in steps
        .iter()
        .filter(|step| step.action == Action::Delete && hooks.contains(&(&step.id.kind, &step.id.name)))
    {
        let (rule, with) = match step.id.kind.as_str() {
            "Namespace" => (Rule::NamespaceDeleted, "everything in it"),
            // A PVC that only hooks mount is their scratch space, so its deletion is not reported.
            "PersistentVolumeClaim"
                if is_mounted_by(&step.id.name, false) || !is_mounted_by(&step.id.name, true) =>
            {
                (Rule::ClaimDeleted, "perhaps the data on its volume")
            }
            _ => continue,
        };
        if seen.insert(&step.id) {
            let what = format!("it is a hook, so Helm will delete the existing {}, and {with}", step.id.kind);
            let problem = Problem::about(rule, &manifests.of(step), &Path::dotted("metadata.name"), what);
            let help = "remove its `helm.sh/hook` annotation, to make it an ordinary object of the chart; `helm.sh/resource-policy: keep` does not protect a hook";
            problems.push(problem.risking(Risk::certain(Harm::DataDeleted)).with_help(help));
        }
    }
    problems
}

/// Marks a refusal as uncertain if it is about a hook that this `operation` does not run. For example, an invalid
/// test Pod does not fail an upgrade, because Helm sends it only for `helm test`.
pub fn downgrade_refusals_of_unused_hooks(rendered: &[Object], operation: &str, plan: &mut Plan) {
    let is_idle = |object: &&Object| {
        object.annotation("helm.sh/hook").is_some_and(|events| !events.contains(operation))
    };
    let (idle, sent): (Vec<_>, Vec<_>) = rendered.iter().partition(is_idle);
    let mut idle: IndexSet<_> = idle.into_iter().map(|object| &object.id).collect();
    for object in sent {
        idle.swap_remove(&object.id);
    }
    for problem in plan.problems.iter_mut().filter(|problem| problem.risk.is_sure_refusal()) {
        if problem.object_id().is_some_and(|id| idle.contains(id)) {
            problem.risk.is_certain = false;
        }
    }
}
