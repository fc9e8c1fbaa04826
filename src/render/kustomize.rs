//! Builds a kustomization without the guard's own entry.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::inputs::{Inputs, Mirror, PLUGIN_FIELDS, documents, documents_in};
use super::kustomization_in;
use crate::problem::{Error, Result};
use crate::system::files;
use crate::system::programs::output_of;
use crate::yaml::to_block;

/// The user has named it, as they do to build it, so its other functions are run.
pub fn build(folder: &Path) -> Result<Vec<u8>> {
    let inputs = Inputs::of(folder);
    let mirror = Mirror::of(&inputs)?;
    for included in &inputs.folders {
        take_the_guard_out(&mirror.place_of(included), &mirror)?;
    }
    let built = output_of(&mut command(&mirror.place_of(folder), true));
    built.map_err(|error| Error { message: mirror.as_about_the_originals(&error.message), ..error })
}

pub fn command(folder: &Path, runs_functions: bool) -> Command {
    let mut kustomize = Command::new("kustomize");
    kustomize.args(["build", "--enable-helm"]).arg(folder);
    if runs_functions {
        kustomize.args(["--enable-alpha-plugins", "--enable-exec"]);
    }
    kustomize
}

fn take_the_guard_out(folder: &Path, mirror: &Mirror) -> Result<()> {
    let Some(file) = kustomization_in(folder) else { return Ok(()) };
    let mut kustomization = documents_in(&file).pop().unwrap_or_default();
    let mut has_the_guard = false;
    for field in PLUGIN_FIELDS {
        let Some(listed) = kustomization.get_mut(field).and_then(Value::as_array_mut) else { continue };
        for item in listed.iter_mut() {
            let text = item.as_str().unwrap_or_default();
            let all = if text.contains('\n') { documents(text) } else { documents_in(&folder.join(text)) };
            let (own, others): (Vec<_>, Vec<_>) = all.into_iter().partition(is_the_guards);
            if !own.is_empty() {
                // What else the file has is written into the kustomization in its place.
                let others: Vec<_> = others.iter().map(to_block).collect();
                *item = others.join("---\n").into();
                has_the_guard = true;
            }
        }
        listed.retain(|item| item != "");
    }
    if has_the_guard {
        let written = fs::remove_file(&file).and_then(|()| fs::write(&file, to_block(&kustomization)));
        written.map_err(|error| {
            files::cannot("write", &mirror.as_about_the_originals(&file.to_string_lossy()), &error)
        })?;
    }
    Ok(())
}

/// The guard's config, or the transformer that fails a build in which the guard has not run.
fn is_the_guards(config: &Value) -> bool {
    let function =
        config["metadata"]["annotations"]["config.kubernetes.io/function"].as_str().unwrap_or_default();
    let is_the_proof_of_run = config["kind"] == "PatchTransformer"
        && config["metadata"]["name"].as_str().is_some_and(|name| name.starts_with("selector-guard"));
    config["kind"] == "SelectorGuard"
        || (config["kind"] == "ConfigMap" && function.contains("selector-guard"))
        || is_the_proof_of_run
}
