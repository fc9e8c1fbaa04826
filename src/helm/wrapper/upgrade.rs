//! `helm install` and `helm upgrade`: renders first, judges that, and only then lets Helm apply.
//!
//! Where nothing needs a repair, Helm runs as it was typed, so it stores the very same bytes.

use indexmap::IndexSet;

use super::checks::ReleaseChecks;
use crate::cluster::Cluster;
use crate::helm::wrapper::release::{self, Release};
use crate::helm::wrapper::{FirstRender, Helm, HelmCall, is_helm_3};
use crate::helm::{final_newline, templates};
use crate::input::{Render, Stream};
use crate::model::Host;
use crate::problem::{Harm, Problem, Result, Risk, Rule, listed};
use crate::repair::{Edit, Plan};
use crate::run::Settings;
use crate::run::delivery::{self, Response};
use crate::system::Channel;
use crate::yaml::{Path, Source};

/// Returns the exit code.
pub fn run(settings: &Settings, helm: &Helm, arguments: &[String]) -> Result<u8> {
    let call = HelmCall::read(&helm.with_values_copied(arguments)?, |name| settings.system.variable(name));
    let rendered = match release::rendered(&call) {
        Ok(rendered) => rendered,
        // Helm cannot render a first install of a chart's own CRDs until it has made them.
        Err(error) if error.to_string().contains("ensure CRDs are installed first") => {
            return Ok(helm.run_with_post_renderer(&call, None)?);
        }
        // A second attempt might succeed, and would then be applied without having been judged.
        Err(error) => {
            let _ = settings.system.write(Channel::Stderr, format!("error: {error:#}\n").as_bytes());
            return Ok(delivery::REFUSED);
        }
    };
    let running =
        if rendered.version > 1 { release::running(&call, &rendered.name)? } else { Release::default() };
    let cluster = Cluster::connect(&call.target)?;
    let hooks = if call.has("--no-hooks") { String::new() } else { rendered.hooks() };
    let source = Source::from_text("Helm's render", format!("{}\n{hooks}", rendered.manifest))?;
    let stored = Source::from_text(
        &format!("revision {} of {}", running.version, running.name),
        running.manifest.clone(),
    )?;
    let [streams, stored] =
        [source.clone(), stored].map(|source| Stream::read(source, &settings.kinds).map(|stream| [stream]));
    let (streams, stored) = (streams?, stored?);
    let hides_hooks = !hooks.is_empty() && is_helm_3()?;
    let (render, previous) = (
        Render::of(&streams, &settings.kinds, Host { hides_hooks, ..settings.host })?,
        Render::of(&stored, &settings.kinds, settings.host)?,
    );

    let mut response = Response::default();
    let mut guard = settings.guard(&render, Some(&cluster), None, &mut response)?;

    let checks = ReleaseChecks {
        cluster: &cluster,
        call: &call,
        rendered: &rendered,
        running: &running,
        previous: &previous,
    };
    if let Some(live) = guard.overrides.last_mut() {
        live.data_holders = checks.dropped_data(&render)?;
    }
    let mut plan = guard.plan(&render)?;
    checks.review(settings.options, &render, &mut plan);
    if call.rolls_back_on_failure() {
        let stored = settings.check_against(&cluster, &previous)?;
        plan.problems.extend(unsafe_rollback(&previous, &stored, running.version));
    }
    let leftover_keys = std::mem::take(&mut plan.leftover_keys);
    let filtered = guard.filter(&render, plan)?;
    (response.findings, response.workloads) = (filtered.findings, filtered.workloads);
    templates::point_at_templates(&mut response.findings, &source);

    let will_apply = filtered.output.is_some() && call.dry_run().is_none();
    if will_apply && !rendered.is_server_side_applied() {
        for (position, Edit { path, value }) in leftover_keys {
            let object = &render.objects[position];
            if let Some(live) = cluster.find(&object.kind, &object.id)? {
                cluster.set_fields(&live, &[(path, value.value())])?;
            }
        }
    }

    let status = delivery::deliver(settings.system, settings.options, response);
    match filtered.output.filter(|_| status == 0) {
        None => Ok(status),
        Some(output) if output.replacements.is_empty() => {
            Ok(helm.run(&call.arguments_with(&call.post_renderer_options()))?)
        }
        Some(_) => {
            let final_strings = Stream::read_all(source)
                .map(|plain| final_newline::final_strings(&plain))
                .unwrap_or_default();
            let first_render =
                FirstRender { hooks: if hides_hooks { hooks } else { String::new() }, final_strings };
            Ok(helm.run_with_post_renderer(&call, Some(first_render))?)
        }
    }
}

/// With `--atomic`, a failed upgrade makes Helm apply the stored `revision` again, with no post-renderer.
/// `plan` is the check of that revision against the cluster. After a migration its workloads are refused and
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
