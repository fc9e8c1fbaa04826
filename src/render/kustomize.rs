//! Builds a kustomization in a temporary copy, after taking out of it every program that must not run.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::chart_cache::{ChartCache, RemoteChart};
use super::documents::{documents_in, items, text_of};
use super::entry::{GuardEntry, is_the_guards, is_the_guards_config};
use super::inputs::{Inputs, PLUGIN_FIELDS, chart_folder, plugin_configs};
use super::kustomization_in;
use super::mirror::{Mirror, copy_folder, write_file};
use crate::input::Stream;
use crate::model::short_hash;
use crate::problem::{Error, Result};
use crate::system::files;
use crate::system::native::Native;
use crate::system::programs::{output_of, outside_git_hooks};
use crate::yaml::to_block;

#[derive(Clone, Copy)]
pub struct Kustomize<'k> {
    pub charts: &'k ChartCache,
    /// Functions other than the guard may run. If not, they are left out of the build.
    pub runs_functions: bool,
    /// A guard's entry in a base still repairs that base. If not, every entry is just left out.
    pub applies_the_guard: bool,
}

#[derive(Clone, Default)]
pub struct Build {
    pub manifests: Vec<u8>,
    /// The guard's entries that were taken out, and that have yet to be run over `manifests`.
    pub entries: Vec<GuardEntry>,
    pub unread: Vec<MissingInput>,
}

/// Something that the host uses and that a render here had to do without, such as encrypted values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingInput {
    /// Completes "it was rendered without ...".
    pub what: String,
    /// Tells whether a pull request has changed it.
    digest: String,
}

impl MissingInput {
    pub fn new(what: String, contents: &Value) -> Self {
        Self { what, digest: short_hash(contents, 16) }
    }
}

impl Kustomize<'_> {
    /// `edits` has the fields that a host adds to the kustomization before it builds, such as Flux's `patches`.
    pub fn build(self, folder: &Path, edits: &Value) -> Result<Build> {
        let mut inputs = Inputs::of_kustomization(folder, edits);
        let folder = fs::canonicalize(folder).unwrap_or_else(|_| folder.to_owned());
        inputs.kustomizations.insert(folder.clone());
        let mirror = Mirror::of(&inputs)?;
        let mut build = Build::default();
        for included in &inputs.kustomizations {
            let file = kustomization_in(included);
            let original = match &file {
                Some(file) => documents_in(file).pop().filter(Value::is_object),
                None => Some(json!({})),
            };
            let Some(original) = original else {
                refuse_unparsed(included)?;
                continue;
            };
            let mut kustomization = original.clone();
            if *included == folder {
                add_edits(&mut kustomization, edits);
            }
            self.take_functions_out(&mut kustomization, included, *included == folder, &mut build)?;
            if !self.runs_functions {
                disarm(&mut kustomization)?;
            }
            self.supply_charts(&kustomization, included, &mirror)?;
            if kustomization != original || file.is_none() {
                let file = file.unwrap_or_else(|| included.join("kustomization.yaml"));
                write_file(&mirror.place_of(&file), &to_block(&kustomization))?;
            }
        }
        let mut kustomize = outside_git_hooks("kustomize");
        // Flux builds with this restrictor too. Without it, an overlay may not list a file above its own folder.
        kustomize.args(["build", "--enable-helm", "--load-restrictor=LoadRestrictionsNone"]);
        if self.runs_functions {
            kustomize.args(["--enable-alpha-plugins", "--enable-exec"]);
        }
        build.manifests = output_of(kustomize.arg(mirror.place_of(&folder)))
            .map_err(|error| mirror.about_the_originals(error))?;
        Ok(build)
    }

    fn take_functions_out(
        self,
        kustomization: &mut Value,
        folder: &Path,
        is_outermost: bool,
        build: &mut Build,
    ) -> Result<()> {
        // A Component cannot be built alone, so its entry is run over the whole build.
        let is_base = !is_outermost && kustomization["kind"] != "Component";
        for field in PLUGIN_FIELDS {
            let Some(listed) = kustomization.get_mut(field).and_then(Value::as_array_mut) else { continue };
            for item in listed.iter_mut() {
                let configs = plugin_configs(folder, item.as_str().unwrap_or_default());
                let stays = |config: &Value| {
                    !is_the_guards(config) && (self.runs_functions || config["apiVersion"] == "builtin")
                };
                if !self.runs_functions {
                    configs.iter().try_for_each(refuse_options_in_chart)?;
                }
                if configs.iter().all(stays) {
                    continue;
                }
                // Whatever stays of the file is written into the kustomization, in place of the file's name.
                let mut texts = Vec::new();
                for config in &configs {
                    if stays(config) {
                        texts.push(to_block(config));
                    } else if !is_the_guards(config) {
                        let kind = config["kind"].as_str().unwrap_or_default();
                        let what = format!("its function {kind}, which runs only with `--enable-exec`");
                        build.unread.push(MissingInput::new(what, config));
                    } else if self.applies_the_guard && is_the_guards_config(config) {
                        let entry = GuardEntry::new(folder, config)?;
                        if is_base && !entry.is_live() {
                            texts.push(entry.as_patches(self.build(folder, &json!({}))?.manifests)?);
                        } else {
                            build.entries.push(entry);
                        }
                    }
                }
                texts.retain(|text| !text.is_empty());
                *item = texts.join("---\n").into();
            }
            listed.retain(|item| item != "");
        }
        Ok(())
    }

    /// kustomize would pull each chart again for every overlay, and without the user's Helm credentials.
    fn supply_charts(self, kustomization: &Value, folder: &Path, mirror: &Mirror) -> Result<()> {
        for chart in items(&kustomization["helmCharts"]) {
            let place = mirror.place_of(&chart_folder(folder, kustomization, chart));
            if let (Some(repository), Some(name), false) =
                (text_of(&chart["repo"]), text_of(&chart["name"]), place.exists())
            {
                let version = text_of(&chart["version"]).unwrap_or_default();
                copy_folder(
                    &self.charts.fetch(&RemoteChart { repository, name, version, is_plain_http: false })?,
                    &place,
                )?;
            }
        }
        Ok(())
    }
}

/// A kustomization that cannot be parsed cannot be checked for programs, so it is not handed to kustomize.
fn refuse_unparsed(folder: &Path) -> Result<()> {
    let Some(file) = kustomization_in(folder) else { return Ok(()) };
    let source = files::read(&Native, &file.to_string_lossy())?;
    Stream::read_all(source).map(drop).map_err(|error| Error::new(error.to_string()))
}

/// Does to a kustomization what `kustomize edit` does: a list gets more items, a map more keys, and anything else
/// is replaced.
fn add_edits(kustomization: &mut Value, edits: &Value) {
    for (field, edit) in edits.as_object().into_iter().flatten() {
        match (&mut kustomization[field], edit) {
            (Value::Array(images), Value::Array(added)) if field == "images" => {
                images.retain(|image| added.iter().all(|new| new["name"] != image["name"]));
                images.extend(added.clone());
            }
            (Value::Array(present), Value::Array(added)) => present.extend(added.clone()),
            (Value::Object(present), Value::Object(added)) => present.extend(added.clone()),
            (present, _) => *present = edit.clone(),
        }
    }
}

/// Closes the ways, other than functions, in which a kustomization can make kustomize run a program of its choice.
fn disarm(kustomization: &mut Value) -> Result<()> {
    // Helm would load plugins from this folder.
    if let Some(globals) = kustomization.get_mut("helmGlobals").and_then(Value::as_object_mut) {
        globals.remove("configHome");
    }
    items(&kustomization["helmCharts"]).try_for_each(refuse_options_in_chart)?;
    // kustomize hands the `ref` of a remote base to Git, as in `?ref=--upload-pack=./program`.
    let lists = kustomization.as_object().into_iter().flat_map(|fields| fields.values());
    for listed in lists.flat_map(items).filter_map(Value::as_str) {
        let address = percent_encoding::percent_decode_str(listed).decode_utf8_lossy();
        if address.contains("ref=-") || address.contains("version=-") {
            return Err(Error::new(format!(
                "the base {listed} has a `ref` that Git would take for an option"
            )));
        }
    }
    Ok(())
}

/// kustomize hands these fields to Helm as they are, so `releaseName: --post-renderer=./program` would run that.
fn refuse_options_in_chart(chart: &Value) -> Result<()> {
    if chart["configHome"].is_string() {
        return Err(Error::new("a generator sets `configHome`, from which Helm would load plugins"));
    }
    match ["name", "releaseName"]
        .iter()
        .filter_map(|field| chart[field].as_str())
        .find(|name| name.starts_with('-'))
    {
        Some(name) => {
            Err(Error::new(format!("a chart has the name {name}, which Helm would take for an option")))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_appends_patches_and_replaces_the_namespace_and_an_image() {
        let mut kustomization =
            json!({"namespace": "a", "patches": [1], "images": [{"name": "web", "newTag": "1"}]});
        add_edits(
            &mut kustomization,
            &json!({"namespace": "b", "patches": [2], "images": [{"name": "web", "newTag": "2"}]}),
        );
        assert_eq!(
            kustomization,
            json!({"namespace": "b", "patches": [1, 2], "images": [{"name": "web", "newTag": "2"}]})
        );
    }

    #[test]
    fn a_branch_cannot_slip_an_option_to_helm_or_git() {
        assert!(
            disarm(&mut json!({"helmCharts": [{"name": "web", "releaseName": "--post-renderer=./x"}]}))
                .is_err()
        );
        assert!(disarm(&mut json!({"resources": ["file:///repo?ref=%2D-upload-pack=./x"]})).is_err());
        let mut kustomization =
            json!({"helmGlobals": {"configHome": "."}, "resources": ["https://host/repo?ref=v1"]});
        disarm(&mut kustomization).unwrap();
        assert_eq!(kustomization["helmGlobals"], json!({}));
    }
}
