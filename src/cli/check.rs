//! The `check` command without `--base`. It reports whether the API server would accept a render as it is, and
//! outputs no manifests.

use crate::input::Render;
use crate::problem::Result;
use crate::run::Settings;
use crate::run::delivery::Response;
use crate::system::files;

pub fn run(settings: &Settings, paths: &[String], response: &mut Response) -> Result<()> {
    let streams = files::streams(settings.system, paths, &settings.kinds)?;
    let render = Render::of(&streams, &settings.kinds, settings.host)?.unless_empty()?;
    let cluster = settings.live_cluster(&render)?;
    let guard = settings.guard(&render, cluster.as_ref(), None, response)?;
    let mut plan = guard.plan_check(&render)?;
    settings.review(cluster.as_ref(), &render, &mut plan);
    let checked = guard.checked(plan);
    (response.findings, response.compared) = (checked.findings, Some(checked.compared));
    response.workloads = checked.workloads;
    Ok(())
}
