//! The process that Helm starts under `selector-guard helm`: the filter, on Helm's cluster.

use super::helm_checks::{PINNED_BY, only_warn_of_refusals};
use crate::cli::arguments::Options;
use crate::cli::delivery::{self, Audience, Response};
use crate::cli::settings::Settings;
use crate::cluster::Cluster;
use crate::finding::Finding;
use crate::helm::wrapper::Relayed;
use crate::helm::{final_newline, post_render, templates};
use crate::input::{Render, Stream};
use crate::problem::Result;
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
    let render = Render::of(&streams, &settings.kinds)?;
    let cluster = Cluster::connect(&instructions.target)?;
    let guard = settings.guard(&render, Some(&cluster), None, response)?;
    let mut plan = guard.plan(&render)?;
    plan.mark_pins(&render, PINNED_BY);
    if instructions.first_render.is_none() {
        crate::cli::live::review(&cluster, options, Some(&cluster.namespace), &render, &mut plan);
    }
    // After a first render, the API server has had its say on these.
    if instructions.is_preview || instructions.first_render.is_some() {
        only_warn_of_refusals(&mut plan);
    }
    let filtered = guard.filter(&render, plan)?;
    (response.findings, response.workloads) = (filtered.findings, filtered.workloads);
    templates::point_at_templates(&mut response.findings, &source);
    let text = filtered.output.map(|output| output.text()).unwrap_or_default();
    response.output = text.rsplit_once(BEFORE_HOOKS).map_or(text.as_str(), |(manifest, _)| manifest).into();
    Ok(())
}
