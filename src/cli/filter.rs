//! What selector-guard does when no command is given: it reads manifests on stdin and writes them to stdout,
//! repaired. This one filter serves as a shell pipe, a KRM function, a legacy kustomize exec plugin and a Helm
//! post-renderer.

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

/// Reads stdin, works out whether Helm is the caller, and puts the repaired manifests and the findings in
/// `response`.
pub fn run(system: &dyn System, options: &Options, response: &mut Response) -> Result<()> {
    let is_plugin = helm_process::is_helm_plugin(system);
    if is_plugin {
        response.audience = Audience::Helm;
    }
    // Read stdin before the config. If a bad config ended the run first, the program that writes to the pipe would
    // fail with a broken pipe.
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
    skip_freeing(streams);
    Ok(())
}

/// Leaks parsed input on purpose. The process is about to exit, and freeing a large input value by value would only
/// cost time.
fn skip_freeing<T>(parsed: T) {
    std::mem::forget(parsed);
}

/// Compares the input with the baselines and repairs it. If the input is a KRM ResourceList, its `functionConfig`
/// supplies the config.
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
    // kustomize treats any output of a legacy validator plugin as a change to the objects, so print none.
    if settings.config.spec.validate_only && settings.options.is_legacy_plugin {
        filtered.output = None;
    }
    skip_freeing((render, guard));
    Ok(filtered)
}
