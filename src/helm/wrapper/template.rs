//! Guards `helm template`: runs Helm, repairs its output with the cluster as the baseline, and prints the result.

use super::upgrade::PINNED_BY;
use super::{Helm, HelmCall, captured, is_helm_3, release};
use crate::cluster::Cluster;
use crate::helm::templates;
use crate::input::{Render, Stream};
use crate::model::Host;
use crate::problem::{Error, Result};
use crate::run::delivery::{Audience, Response};
use crate::run::{Settings, live};
use crate::system::Channel;
use crate::yaml::Source;

pub fn run(settings: &Settings, helm: &Helm, call: &HelmCall, response: &mut Response) -> Result<()> {
    if call.value("output-dir").is_some() {
        let error = Error::new(
            "with `--output-dir`, Helm writes the manifests itself, so selector-guard cannot repair them",
        );
        return Err(error.with_help("leave out `--output-dir`, and redirect the output to a file instead"));
    }
    let output = captured(helm.command(&release::without_the_guard(call), None)?)?;
    if !output.status.success() {
        (response.exit_code, response.output) = (Some(helm.show_failure(&output)), output.stdout);
        return Ok(());
    }
    let _ = settings.system.write(Channel::Stderr, &output.stderr);
    let text = String::from_utf8_lossy(&output.stdout);
    let (banner, manifests) = without_banner(&text);
    let source = Source::from_text("Helm's render", manifests)?;
    let streams = [Stream::read(source.clone(), &settings.kinds)?];
    // The output should show what a guarded upgrade would apply. Helm 3 does not pass hooks to a post-renderer in
    // an upgrade, so under Helm 3 hooks are not edited here either.
    let host = Host { shows_its_last_release: false, hides_hooks: is_helm_3()?, ..settings.host };
    let render = Render::of(&streams, &settings.kinds, host)?;

    let cluster = Cluster::connect(&call.target(|name| settings.system.variable(name)))?;
    let guard = settings.guard(&render, Some(&cluster), None, response)?;
    let mut plan = guard.plan(&render)?;
    plan.mark_pins(&render, PINNED_BY);
    live::review(&cluster, settings.options, Some(&cluster.namespace), &render, &mut plan);

    let filtered = guard.filter(&render, plan)?;
    (response.findings, response.workloads, response.audience) =
        (filtered.findings, filtered.workloads, Audience::Stderr);
    templates::point_at_templates(&mut response.findings, &source);
    response.output =
        filtered.output.map(|output| banner.to_owned() + &output.text()).unwrap_or_default().into();
    Ok(())
}

/// Splits Helm's output at the first `---` into progress lines and manifests. Helm prints progress lines when it
/// pulls a chart or updates its dependencies.
pub fn without_banner(output: &str) -> (&str, &str) {
    let banner = output.split_inclusive('\n').take_while(|line| line.trim_end() != "---");
    output.split_at(banner.map(str::len).sum())
}
