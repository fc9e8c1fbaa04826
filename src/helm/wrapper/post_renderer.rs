//! The process that Helm starts under `selector-guard helm`: the filter, on Helm's cluster.

use super::checks::PINNED_BY;
use crate::cluster::Cluster;
use crate::finding::Finding;
use crate::helm::wrapper::Relayed;
use crate::helm::{final_newline, post_render, templates};
use crate::input::{Render, Stream};
use crate::model::{Host, Program};
use crate::problem::Result;
use crate::run::Options;
use crate::run::Settings;
use crate::run::delivery::{self, Audience, Response};
use crate::system::files;
use crate::yaml::Source;

/// Parts Helm's render from the hooks that are added to it only to be seen.
const BEFORE_HOOKS: &str = "\n---\n# The hooks, which selector-guard does not hand on\n";

pub fn run(system: &Relayed, options: &Options) -> u8 {
    let mut response = Response::default();
    if let Err(error) = post_render(system, options, &mut response) {
        response.findings = vec![error.into()];
    }
    if system.instructions.first_render.is_some() && !response.findings.iter().any(Finding::is_error) {
        response = Response { output: response.output, audience: Audience::Nobody, ..Response::default() };
    }
    delivery::deliver(system, options, response)
}

fn post_render(system: &Relayed, options: &Options, response: &mut Response) -> Result<()> {
    let (instructions, settings) = (&system.instructions, Settings::read(system, options)?);
    let mut source =
        post_render::never_empty(post_render::with_stranded_aliases_resolved(files::read(system, "-")?)?)?;
    if let Some(first) = &instructions.first_render {
        let restored = final_newline::with_final_strings_restored(source, &first.final_strings)?;
        source = Source::from_text(&restored.name, [&restored.text, BEFORE_HOOKS, &first.hooks].concat())?;
    }
    let streams = [Stream::read(source.clone(), &settings.kinds)?];
    // A render that was judged before is not judged again: the API server and Helm's record have had their say.
    let is_judged = instructions.first_render.is_some();
    let host = Host {
        is_preview: instructions.is_preview || is_judged,
        shows_its_last_release: is_judged,
        hides_hooks: instructions.first_render.as_ref().is_some_and(|first| !first.hooks.is_empty()),
        ..settings.host.run_by(Program::Helm)
    };
    let render = Render::of(&streams, &settings.kinds, host)?;
    let cluster = Cluster::connect(&instructions.target)?;
    let guard = settings.guard(&render, Some(&cluster), None, response)?;
    let mut plan = guard.plan(&render)?;
    plan.mark_pins(&render, PINNED_BY);
    if instructions.first_render.is_none() {
        crate::run::live::review(&cluster, options, Some(&cluster.namespace), &render, &mut plan);
    }

    let filtered = guard.filter(&render, plan)?;
    (response.findings, response.workloads) = (filtered.findings, filtered.workloads);
    templates::point_at_templates(&mut response.findings, &source);
    let text = filtered.output.map(|output| output.text()).unwrap_or_default();
    response.output = text.rsplit_once(BEFORE_HOOKS).map_or(text.as_str(), |(manifest, _)| manifest).into();
    Ok(())
}
