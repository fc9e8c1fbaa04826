//! Stdin to stdout: the KRM function, the legacy exec plugin and the Helm post-renderer.

use crate::guard::{Filtered, refused};
use crate::helm::{post_render, templates};
use crate::input::{Render, ResourceList, Stream, has_helms_marks};
use crate::model::Program;
use crate::problem::Result;
use crate::run::Options;
use crate::run::Settings;
use crate::run::delivery::{Audience, Response};
use crate::system::helm_process;
use crate::system::{System, files};

pub fn run(system: &dyn System, options: &Options, response: &mut Response) -> Result<()> {
    let is_plugin = helm_process::is_helm_plugin(system);
    if is_plugin {
        response.audience = Audience::Helm;
    }
    // First of all, so that whoever writes to stdin is not cut off by a mistake in an option.
    let mut source = files::read(system, "-")?;
    let is_from_helm = is_plugin || has_helms_marks(&source.text);
    if is_from_helm && helm_process::is_run_by_helm(system) {
        response.audience = Audience::Helm;
    }
    if is_plugin {
        source = post_render::never_empty(post_render::with_stranded_aliases_resolved(source)?)?;
    }
    let mut settings = Settings::read(system, options)?;
    if is_plugin || (is_from_helm && helm_process::outermost_helm(system).is_some()) {
        settings.host = settings.host.run_by(Program::Helm);
    }
    let streams = [Stream::read(source, &settings.kinds)?];
    let outcome = filter(&mut settings, &streams, response);
    let Filtered { output, findings, workloads } =
        outcome.unwrap_or_else(|error| refused(&streams[0], vec![error.into()]));
    response.manifests = output;
    (response.findings, response.workloads) = (findings, workloads);
    if response.audience == Audience::Helm {
        templates::point_at_templates(&mut response.findings, &streams[0].source);
    }
    leave_to_exit(streams);
    Ok(())
}

/// The process is about to end, and freeing a large input value by value would only cost time.
fn leave_to_exit<T>(parsed: T) {
    std::mem::forget(parsed);
}

fn filter(settings: &mut Settings, streams: &[Stream; 1], response: &mut Response) -> Result<Filtered> {
    if let Some(list) = ResourceList::in_stream(&streams[0]) {
        settings.become_function_entry(|| list.config())?;
    }
    let mut render = Render::of(streams, &settings.kinds, settings.host)?;
    if settings.options.is_legacy_plugin {
        render = render.without_local_config();
    }
    let cluster = settings.live_cluster(&render)?;
    let guard = settings.guard(&render, cluster.as_ref(), None, response)?;
    let mut plan = guard.plan(&render)?;
    if cluster.is_some() {
        plan.mark_pins(&render, "selector-guard --live");
    }
    settings.review(cluster.as_ref(), &render, &mut plan);
    let mut filtered = guard.filter(&render, plan)?;
    // kustomize takes whatever a legacy validator prints for a change.
    if settings.config.spec.validate_only && settings.options.is_legacy_plugin {
        filtered.output = None;
    }
    leave_to_exit((render, guard));
    Ok(filtered)
}
