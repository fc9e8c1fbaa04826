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

/// Where a path of a source lies in this repository, and the branch or tag that the source follows. `None` if the
/// source is some other repository.
fn local_path(lookup: Lookup, source_ref: &Value, path: &str) -> Option<(PathBuf, Value)> {
    let found = lookup.tree().find(Path::new(""), path)?;
    let source = lookup.find(source_ref).unwrap_or(&Value::Null);
    // `flux bootstrap` gives this name to the source of the repository that it is run on.
    let is_bootstrapped = source_ref["name"] == "flux-system";
    let is_git = source_ref["kind"] == "GitRepository";
    let is_local = match source["spec"]["url"].as_str().and_then(|url| lookup.is_this_repository(url)) {
        _ if is_bootstrapped => true,
        Some(is_this_repository) => is_git && is_this_repository,
        // Every repository has a root, so only a longer path is a sign.
        None => is_git && found != Path::new(""),
    };
    is_local.then(|| (found, source["spec"]["ref"].clone()))
}

/// The keys of the ConfigMap or the Secret that an item of `valuesFrom` or `substituteFrom` names, with their texts.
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

/// The fields of `spec` that have a value, for a kustomization.
pub fn fields_of(spec: &Value, names: &[&str]) -> Value {
    let given = names.iter().filter(|name| !spec[name].is_null());
    given.map(|name| (name.to_string(), spec[name].clone())).collect::<Map<_, _>>().into()
}

/// The `patches` and `images` of a Kustomization or of a post-renderer, with the two older forms of a patch.
fn patches_and_images(spec: &Value) -> Value {
    let mut patches: Vec<_> =
        items(&spec["patches"]).map(|patch| fields_of(patch, &["patch", "target"])).collect();
    patches.extend(items(&spec["patchesStrategicMerge"]).map(|patch| json!({"patch": to_block(patch)})));
    for patch in items(&spec["patchesJson6902"]) {
        patches.push(json!({"patch": to_block(&patch["patch"]), "target": patch["target"]}));
    }
    fields_of(&json!({"patches": patches, "images": spec["images"]}), &["patches", "images"])
}
