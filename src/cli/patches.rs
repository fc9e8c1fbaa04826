//! The `patches` command without `--base`. It writes the repair as a patch file, which kustomize or Flux can apply
//! without running selector-guard.

use super::arguments::PatchesArgs;
use crate::input::Render;
use crate::model::Program;
use crate::output::patches::Patcher;
use crate::problem::Result;
use crate::repair::Purpose;
use crate::run::Settings;
use crate::run::delivery::Response;
use crate::system::files;

/// Plans the repair and writes the patches to `--output` or stdout. No patches are written if a finding refuses the
/// render, and a file that already has the right text is not touched.
pub fn run(settings: &Settings, arguments: &PatchesArgs, response: &mut Response) -> Result<()> {
    let system = settings.system;
    let output = arguments.output.as_deref().filter(|path| !files::is_stdout(path));
    let patcher = arguments.patcher.unwrap_or(Patcher::Kustomize);
    // Flux installs a HelmRelease with the Helm library, so the render is judged as one that Helm applies.
    let host = if patcher == Patcher::Flux { settings.host.run_by(Program::Helm) } else { settings.host };
    let streams = super::manifests_at(settings, &arguments.render.paths)?;
    let render = Render::of(&streams, &settings.kinds, host)?.unless_empty()?;
    let guard = settings.guard(&render, settings.live_cluster(&render)?.as_ref(), None, response)?;
    let mut plan = guard.plan_against(&render, &guard.baseline_for(&render)?, Purpose::Repair);
    let _file_lock = output.map(|path| files::lock_file(system, path)).transpose()?;
    let existing = output.map(|path| files::read_if_present(system, path)).transpose()?.flatten();
    let (text, removals) =
        crate::output::patches::write(patcher, &render.objects, &plan, existing.clone(), None)?;
    plan.problems.extend(removals);
    let verdict = guard.judge(&render, &mut plan);
    (response.findings, response.workloads) = (verdict.findings, plan.workloads);
    match (output, existing) {
        _ if verdict.is_refused => {}
        (None, _) => response.output = text.into_bytes(),
        (Some(path), None) => files::write(system, path, text.as_bytes())?,
        (Some(path), Some(existing)) if existing.text != text => {
            files::write(system, path, &existing.encode(&text))?
        }
        (Some(_), Some(_)) => {}
    }
    Ok(())
}
