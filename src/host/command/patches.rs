//! `patches`: the repair as a file that kustomize or Flux applies by itself.

use crate::error::Result;
use crate::finding::Finding;
use crate::host::cli::PatchesArgs;
use crate::host::delivery::Response;
use crate::host::files;
use crate::host::settings::Settings;
use crate::patches;

pub fn run(settings: &Settings, arguments: &PatchesArgs, response: &mut Response) -> Result<()> {
    let render = files::render(settings.host, &arguments.render.paths, &settings.kinds)?;
    let snapshots = settings.snapshots(&render.objects, render.is_from_helm, response)?;
    let (mut repairs, _) = settings.repairs(&render.objects, snapshots)?;
    settings.config.apply_rules(&mut repairs.findings);
    response.findings = repairs.findings;
    if response.findings.iter().any(Finding::is_error) {
        return Ok(());
    }
    let existing = arguments
        .output
        .as_deref()
        .map(|path| files::read_if_present(settings.host, path))
        .transpose()?
        .flatten();
    let text = patches::write(arguments.host, &render.objects, &repairs.edits, existing.clone())?;
    match (&arguments.output, existing) {
        (None, _) => response.output = text.into_bytes(),
        (Some(path), None) => files::write(settings.host, path, text.as_bytes())?,
        (Some(path), Some(existing)) if existing.text != text => {
            files::write(settings.host, path, &existing.encode(&text))?
        }
        (Some(_), Some(_)) => {}
    }
    Ok(())
}
