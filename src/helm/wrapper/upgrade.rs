//! `helm install` and `helm upgrade`: rehearse, plan the repair, rehearse that too, judge, and only then run Helm.

use indexmap::IndexSet;

use super::{Helm, HelmCall, Repair, is_helm_3, release};
use crate::cluster::Cluster;
use crate::helm::rehearsal::{Outcome, Stage};
use crate::helm::templates;
use crate::input::{Render, Stream};
use crate::model::Host;
use crate::problem::{Harm, Problem, Result, Risk, Rule, listed};
use crate::repair::{Edit, Plan};
use crate::run::Settings;
use crate::run::delivery::{self, Audience, Response};
use crate::yaml::{Path, Source};

/// Who made a pin, for its mark.
pub const PINNED_BY: &str = "selector-guard helm";

/// Returns the exit code.
pub fn run(settings: &Settings, helm: &Helm, call: &HelmCall) -> Result<u8> {
    let cluster = Cluster::connect(&call.target(|name| settings.system.variable(name)))?;
    let stage = Stage { settings, helm, call, cluster: &cluster };
    let mut rehearsal = match stage.rehearse(None)? {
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
        live.data_holders.extend(stage.deleted_data(&rehearsal));
    }
    let mut plan = guard.plan(&render)?;
    plan.mark_pins(&render, PINNED_BY);

    let repair =
        if settings.config.spec.validate_only { None } else { Repair::of(&render, &plan, source.clone()) };
    if repair.is_some() && rehearsal.has_answers() {
        rehearsal = match stage.rehearse(repair.as_ref())? {
            Outcome::Rehearsed(rehearsal) => rehearsal,
            Outcome::HelmFailed(output) => return Ok(helm.show_failure(&output)),
        };
    }
    response.changes = stage.review(&rehearsal, &render, &mut plan);
    if call.rolls_back_on_failure() && rehearsal.release.operation() == "upgrade" {
        plan.problems.extend(automatic_rollback(&stage, &rehearsal.release.name)?);
    }
    for problem in plan.problems.iter_mut().chain(&mut plan.predicted_refusals) {
        advise_for_helm(problem, call, &rehearsal.release.name);
    }

    let leftover_keys = std::mem::take(&mut plan.leftover_keys);
    let filtered = guard.filter(&render, plan)?;
    (response.findings, response.workloads) = (filtered.findings, filtered.workloads);
    templates::point_at_templates(&mut response.findings, &source);
    let status = delivery::deliver(settings.system, settings.options, response);
    if status != 0 || (stage.is_preflight() && rehearsal.has_answers()) {
        return Ok(status);
    }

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

fn advise_for_helm(problem: &mut Problem, call: &HelmCall, release: &str) {
    // A pin's mark says where it is to go. Anything else takes the chart.
    let command = match problem.rule {
        Rule::SelectorPinned | Rule::HookDeletesWorkload => {
            format!("`{}`", call.command_for(&["migrate", release]))
        }
        _ => "the same command with `helm migrate` in place of `helm upgrade`".to_owned(),
    };
    problem.help = problem.help.take().map(|help| help.replace("`selector-guard migrate`", &command).into());
}

/// With `--atomic`, a failed upgrade makes Helm apply the last revision that succeeded, with no post-renderer.
fn automatic_rollback(Stage { settings, call, cluster, .. }: &Stage, name: &str) -> Result<Vec<Problem>> {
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

/// `plan` is the check of the stored `revision` against the cluster. After a migration its workloads are refused and
/// its Services are not, so they would go back to labels that no pod has any more.
fn unsafe_rollback(revision: &Render, plan: &Plan, number: u64) -> Vec<Problem> {
    let refusals =
        plan.problems.iter().chain(&plan.predicted_refusals).filter(|one| one.risk.is_sure_refusal());
    let refused: IndexSet<_> = refusals.filter_map(Problem::object_id).collect();
    if refused.is_empty() {
        return Vec::new();
    }
    let cause = format!(
        "if this upgrade fails, Helm rolls back to revision {number}, and the API server will refuse {} there",
        listed(refused)
    );
    let help = "make this one upgrade with `--wait` in place of `--atomic` or `--rollback-on-failure`; later ones roll back safely";
    let edited = plan.edits.keys().map(|position| &revision.objects[*position]);
    let cut_off = |service| {
        let what = format!("{cause}; this Service would be rolled back alone, and lose its pods");
        let problem = Problem::about(Rule::RollbackUnsafe, service, &Path::dotted("spec.selector"), what);
        problem.risking(Risk::certain(Harm::ServiceLosesPods)).with_help(help)
    };
    let problems: Vec<_> = edited.filter(|object| object.kind.is("", "Service")).map(cut_off).collect();
    if problems.is_empty() { vec![Problem::new(Rule::RollbackUnsafe, cause)] } else { problems }
}
