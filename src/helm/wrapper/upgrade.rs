//! Guards `helm install` and `helm upgrade`.
//!
//! The command is first rehearsed, which means that Helm runs with every write turned into a dry run. That gives
//! the render, for which a repair is planned. If a repair is needed, the command is rehearsed again with the
//! repair. The real Helm runs only if no finding stops it.

use indexmap::IndexSet;

use super::{Helm, HelmCall, Repair, is_helm_3, release};
use crate::cluster::Cluster;
use crate::helm::rehearsal::{Outcome, Rehearser};
use crate::helm::templates;
use crate::input::{Render, Stream};
use crate::model::Host;
use crate::problem::{Harm, Problem, Result, Risk, Rule, listed};
use crate::repair::{Edit, Plan};
use crate::run::Settings;
use crate::run::delivery::{self, Audience, Response};
use crate::yaml::{Path, Source};

/// The name that is recorded on a pinned workload, to say which command made the pin.
pub const PINNED_BY: &str = "selector-guard helm";

/// Checks the install or upgrade, prints the findings, and runs Helm unless they stop it. Returns the exit code.
pub fn run(settings: &Settings, helm: &Helm, call: &HelmCall) -> Result<u8> {
    let cluster = Cluster::connect(&call.target(|name| settings.system.variable(name)))?;
    let rehearser = Rehearser { settings, helm, call, cluster: &cluster };
    let mut rehearsal = match rehearser.rehearse(None)? {
        Outcome::Rehearsed(rehearsal) => rehearsal,
        Outcome::HelmFailed(output) => return Ok(helm.show_failure(&output)),
    };

    let hooks = if call.has("no-hooks") { String::new() } else { rehearsal.release.hook_documents() };
    let source = Source::from_text("Helm's render", format!("{}\n{hooks}", rehearsal.release.manifest))?;
    let streams = [Stream::read(source.clone(), &settings.kinds)?];
    let host = Host {
        hides_hooks: is_helm_3()?,
        shows_its_last_release: rehearsal.shows_deletions(),
        ..settings.host
    };
    let render = Render::of(&streams, &settings.kinds, host)?;
    let mut response = Response { audience: Audience::HelmsUser, ..Response::default() };
    let mut guard = settings.guard(&render, Some(&cluster), None, &mut response)?;
    if let Some(live) = guard.overrides.last_mut() {
        live.data_holders.extend(rehearser.deleted_data(&rehearsal));
    }
    let mut plan = guard.plan(&render)?;
    plan.mark_pins(&render, PINNED_BY);

    let repair =
        if settings.config.spec.validate_only { None } else { Repair::of(&render, &plan, source.clone()) };
    if repair.is_some() && rehearsal.has_answers() {
        rehearsal = match rehearser.rehearse(repair.as_ref())? {
            Outcome::Rehearsed(rehearsal) => rehearsal,
            Outcome::HelmFailed(output) => return Ok(helm.show_failure(&output)),
        };
    }
    response.changes = rehearser.review(&rehearsal, &render, &mut plan);
    if call.rolls_back_on_failure() && rehearsal.release.operation() == "upgrade" {
        plan.problems.extend(automatic_rollback(&rehearser, &rehearsal.release.name)?);
    }
    for problem in plan.problems.iter_mut().chain(&mut plan.predicted_refusals) {
        advise_for_helm(problem, call, &rehearsal.release.name);
    }

    let leftover_keys = std::mem::take(&mut plan.leftover_keys);
    let filtered = guard.filter(&render, plan)?;
    (response.findings, response.workloads) = (filtered.findings, filtered.workloads);
    templates::point_at_templates(&mut response.findings, &source);
    let status = delivery::deliver(settings.system, settings.options, response);
    if status != 0 || (rehearser.is_preflight() && rehearsal.has_answers()) {
        return Ok(status);
    }

    // A failed upgrade can leave an extra key in a selector in the cluster. Helm's client-side apply removes only
    // keys that the last successful revision had, so such selectors are corrected directly.
    if call.dry_run().is_none() && !rehearsal.release.is_server_side_applied() {
        for (position, Edit { path, value }) in leftover_keys {
            let object = &render.objects[position];
            if let Some(live) = cluster.find(&object.kind, &object.id)? {
                cluster.set_fields(&live, &[(path, value.value())])?;
            }
        }
    }
    Ok(helm.run(call, repair.as_ref())?)
}

/// Replaces `selector-guard migrate` in the problem's help line by the matching `helm migrate` command.
fn advise_for_helm(problem: &mut Problem, call: &HelmCall, release: &str) {
    // A pinned workload records the selector that the chart asked for, so the release's name is enough to migrate
    // it. Any other migration needs the chart and its values.
    let command = match problem.rule {
        Rule::SelectorPinned | Rule::HookDeletesWorkload => {
            format!("`{}`", call.command_for(&["migrate", release]))
        }
        _ => "the same command with `helm migrate` in place of `helm upgrade`".to_owned(),
    };
    problem.help = problem.help.take().map(|help| help.replace("`selector-guard migrate`", &command).into());
}

/// Returns the problems that Helm's automatic rollback would cause. With `--atomic`, a failed upgrade makes Helm
/// apply the last revision that succeeded, with no post-renderer.
fn automatic_rollback(
    Rehearser { settings, call, cluster, .. }: &Rehearser,
    name: &str,
) -> Result<Vec<Problem>> {
    let history = release::history(call, name)?;
    let Some((number, _)) =
        history.iter().rfind(|(_, status)| status == "deployed" || status == "superseded")
    else {
        return Ok(Vec::new());
    };
    let source = Source::from_text(
        &format!("revision {number} of {name}"),
        release::stored_manifest(call, name, *number)?,
    )?;
    let streams = [Stream::read(source, &settings.kinds)?];
    let revision = Render::of(&streams, &settings.kinds, settings.host)?;
    Ok(unsafe_rollback(&revision, &settings.check_against(cluster, &revision, Vec::new())?, *number))
}

/// Returns problems if the API server would refuse a part of the stored `revision`. `plan` is the result of
/// checking that revision against the cluster.
///
/// This happens after a migration from `app=old` to `app=new`. The API server refuses the Deployment's old selector
/// but accepts the Service's, so the Service goes back to `app=old`, which no pod has any more.
fn unsafe_rollback(revision: &Render, plan: &Plan, number: u64) -> Vec<Problem> {
    let refusals =
        plan.problems.iter().chain(&plan.predicted_refusals).filter(|one| one.risk.is_sure_refusal());
    let refused: IndexSet<_> = refusals.filter_map(Problem::object_id).collect();
    if refused.is_empty() {
        return Vec::new();
    }
    let cause = format!(
        "if this upgrade fails, Helm rolls back to revision {number}, and the API server will refuse that revision's {}",
        listed(refused)
    );
    let help = "make this one upgrade with `--wait` in place of `--atomic` or `--rollback-on-failure`; later upgrades can roll back safely";
    let edited = plan.edits.keys().map(|position| &revision.objects[*position]);
    let cut_off = |service| {
        let what = format!(
            "{cause}; this Service would be rolled back without its workload, and would select no pods"
        );
        let problem = Problem::about(Rule::RollbackUnsafe, service, &Path::dotted("spec.selector"), what);
        problem.risking(Risk::certain(Harm::ServiceLosesPods)).with_help(help)
    };
    let problems: Vec<_> = edited.filter(|object| object.kind.is("", "Service")).map(cut_off).collect();
    if problems.is_empty() { vec![Problem::new(Rule::RollbackUnsafe, cause)] } else { problems }
}
