//! `helm install` and `helm upgrade`: renders first, judges that, and only then lets Helm apply.
//!
//! Where nothing needs a repair, Helm runs as it was typed, so it stores the very same bytes.

use super::helm_checks::ReleaseChecks;
use crate::cli::delivery::{self, Response};
use crate::cli::settings::Settings;
use crate::cluster::Cluster;
use crate::finding::{Finding, Result, Rule};
use crate::helm::wrapper::release::{self, Release};
use crate::helm::wrapper::{FirstRender, Helm, HelmCall, is_helm_3};
use crate::helm::{final_newline, templates};
use crate::input::{Render, Stream};
use crate::yaml::Source;

/// Returns the exit code.
pub fn run(settings: &Settings, helm: &Helm, arguments: &[String]) -> Result<u8> {
    let mut call =
        HelmCall::read(&helm.with_values_copied(arguments)?, |name| settings.system.variable(name));
    // Helm will say what is wrong. But it cannot render a first install of a chart's own CRDs until it has made them.
    let Ok(rendered) = release::rendered(&call) else { return Ok(helm.run_with_post_renderer(&call, None)?) };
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
    let (render, previous) = (Render::of(&streams, &settings.kinds)?, Render::of(&stored, &settings.kinds)?);

    let mut response = Response::default();
    let guard = settings.guard(&render, Some(&cluster), None, &mut response)?;
    let hides_hooks = !hooks.is_empty() && is_helm_3()?;
    let checks = ReleaseChecks {
        cluster: &cluster,
        call: &call,
        rendered: &rendered,
        running: &running,
        previous: &previous,
        hides_hooks,
    };
    let filtered =
        guard.filter(&render, &|render, repairs| checks.review(settings.options, render, repairs))?;
    (response.findings, response.workloads) = (filtered.findings, filtered.workloads);
    templates::point_at_templates(&mut response.findings, &source);
    let will_apply = filtered.output.is_some() && call.dry_run().is_none();
    if will_apply && !rendered.is_server_side_applied() {
        response.findings.iter_mut().try_for_each(|finding| cluster.remove_leftover_keys(finding))?;
    }
    if will_apply && call.rolls_back_on_failure() && would_be_refused(settings, &cluster, &previous)? {
        call.drop_automatic_rollback();
        let what = format!(
            "a rollback to revision {} would be half-applied, so if this upgrade fails, Helm will not roll it back",
            running.version
        );
        response.findings.push(Finding::new(Rule::RollbackUnsafe, what));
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

fn would_be_refused(settings: &Settings, cluster: &Cluster, revision: &Render) -> Result<bool> {
    let is_refusal = |finding: &Finding| {
        matches!(finding.rule, Rule::SelectorChanged | Rule::ImmutableField) && finding.is_error()
    };
    Ok(settings.check_against(cluster, revision)?.iter().any(is_refusal))
}
