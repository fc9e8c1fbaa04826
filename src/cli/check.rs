//! `check`: would this render be accepted as it is?

use super::delivery::Response;
use super::settings::Settings;
use crate::finding::Result;
use crate::input::Render;
use crate::system::files;

pub fn run(settings: &Settings, paths: &[String], response: &mut Response) -> Result<()> {
    let streams = files::streams(settings.system, paths, &settings.kinds)?;
    let render = Render::of(&streams, &settings.kinds)?.unless_empty()?;
    let cluster = settings.live_cluster(&render)?;
    let guard = settings.guard(&render, cluster.as_ref(), None, response)?;
    let checked =
        guard.check_render(&render, &|render, repairs| settings.review(cluster.as_ref(), render, repairs))?;
    (response.findings, response.compared) = (checked.findings, Some(checked.compared));
    response.workloads = checked.workloads;
    Ok(())
}
