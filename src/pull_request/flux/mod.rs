//! How Flux renders a Kustomization and a HelmRelease.

mod kustomization;
mod release;
mod variables;

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::lookup::Lookup;
use crate::render::{MissingInput, documents, items};
use crate::yaml::to_block;

pub use kustomization::rendering_of_kustomization;
pub use release::rendering_of_release;
pub use variables::{Placeholders, Variables};

/// Resolves a path in a Flux source to a path in this repository, and returns it with the `ref` that the source
/// follows. Returns `None` if the source is another repository, or if the path does not exist here.
fn local_path(lookup: Lookup, source_ref: &Value, path: &str) -> Option<(PathBuf, Value)> {
    let found = lookup.tree().find(Path::new(""), path)?;
    let source = lookup.find(source_ref).unwrap_or(&Value::Null);
    // `flux bootstrap` gives this name to the source of the repository that it is run on.
    let is_bootstrapped = source_ref["name"] == "flux-system";
    let is_git = source_ref["kind"] == "GitRepository";
    let is_local = match source["spec"]["url"].as_str().and_then(|url| lookup.is_this_repository(url)) {
        _ if is_bootstrapped => true,
        Some(is_this_repository) => is_git && is_this_repository,
        // There is no URL to compare. The source is taken to be this repository because its path exists here, unless
        // that path is the root, which every repository has.
        None => is_git && found != Path::new(""),
    };
    is_local.then(|| (found, source["spec"]["ref"].clone()))
}

/// Returns the decoded data of the ConfigMap or Secret that an item of `valuesFrom` or `substituteFrom` names. Fails
/// if that object is not in the repository, or is encrypted.
fn data_of(lookup: Lookup, reference: &Value) -> Result<Map<String, Value>, MissingInput> {
    let name = format!(
        "{} {}",
        reference["kind"].as_str().unwrap_or_default(),
        reference["name"].as_str().unwrap_or_default()
    );
    let Some(object) = lookup.find(reference) else {
        return Err(MissingInput::new(format!("{name}, which is not in the repository"), reference));
    };
    let mut data = object["data"].as_object().cloned().unwrap_or_default();
    let encrypted = MissingInput::new(format!("{name}, which is encrypted"), object);
    if object["kind"] == "Secret" {
        for value in data.values_mut() {
            let encoded: String = value.as_str().unwrap_or_default().split_whitespace().collect();
            let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| encrypted.clone())?;
            *value = String::from_utf8_lossy(&bytes).into();
        }
        data.extend(object["stringData"].as_object().cloned().unwrap_or_default());
    }
    // SOPS encrypts either the whole Secret, or a file that a `secretGenerator` puts into it.
    let is_from_sops = |text: &str| {
        text.contains("ENC[AES256_GCM") || documents(text).iter().any(|file| file["sops"].is_object())
    };
    if object["sops"].is_object() || data.values().filter_map(Value::as_str).any(is_from_sops) {
        return Err(encrypted);
    }
    Ok(data)
}

/// Returns an object with only the named fields of `spec`, leaving out those that are not set.
pub fn fields_of(spec: &Value, names: &[&str]) -> Value {
    let given = names.iter().filter(|name| !spec[name].is_null());
    given.map(|name| (name.to_string(), spec[name].clone())).collect::<Map<_, _>>().into()
}

/// Returns the `patches` and `images` of a Flux Kustomization or a post-renderer, as fields for a
/// `kustomization.yaml`. The older `patchesStrategicMerge` and `patchesJson6902` are converted to `patches`.
fn patches_and_images(spec: &Value) -> Value {
    let mut patches: Vec<_> =
        items(&spec["patches"]).map(|patch| fields_of(patch, &["patch", "target"])).collect();
    patches.extend(items(&spec["patchesStrategicMerge"]).map(|patch| json!({"patch": to_block(patch)})));
    for patch in items(&spec["patchesJson6902"]) {
        patches.push(json!({"patch": to_block(&patch["patch"]), "target": patch["target"]}));
    }
    fields_of(&json!({"patches": patches, "images": spec["images"]}), &["patches", "images"])
}
