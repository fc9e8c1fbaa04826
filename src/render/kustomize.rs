//! Runs `kustomize build` on a temporary copy of a kustomization.
//!
//! The kustomization may come from a pull request that is not trusted. So unless functions are allowed, everything
//! that would make kustomize run another program is first removed from the copy, or refused.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::chart_cache::{ChartCache, RemoteChart};
use super::documents::{documents_in, items, text_of};
use super::entry::{GuardEntry, belongs_to_the_guard, is_the_guards_config};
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

/// The options for building a kustomization.
#[derive(Clone, Copy)]
pub struct Kustomize<'k> {
    pub charts: &'k ChartCache,
    /// Whether functions other than selector-guard may run. If not, they are left out of the build.
    pub runs_functions: bool,
    /// Whether selector-guard entries take effect. If so, an entry in a base is replaced with its repair as patches,
    /// and the other entries are returned in [`Build::entries`]. If not, every entry is left out.
    pub applies_the_guard: bool,
}

/// The output of kustomize or Helm.
#[derive(Clone, Default)]
pub struct Build {
    pub manifests: Vec<u8>,
    /// The selector-guard entries that were removed from the build. The caller must run them over `manifests`.
    pub entries: Vec<GuardEntry>,
    pub unread: Vec<MissingInput>,
}

/// An input that the real deployment uses, and that a render here had to do without, such as encrypted values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingInput {
    /// A description that completes the message "overlays/prod was compared without ...".
    pub what: String,
    /// A hash of the input, which shows whether the branch has changed it.
    digest: String,
}

impl MissingInput {
    pub fn new(what: String, contents: &Value) -> Self {
        Self { what, digest: short_hash(contents, 16) }
    }
}

impl Kustomize<'_> {
    /// Builds the kustomization in `folder`. `edits` has the fields that Flux or Argo CD adds to the kustomization
    /// before it builds, such as `patches`.
    pub fn build(self, folder: &Path, edits: &Value) -> Result<Build> {
        let mut inputs = Inputs::of_kustomization(folder, edits);
        let folder = fs::canonicalize(folder).unwrap_or_else(|_| folder.to_owned());
        inputs.kustomizations.insert(folder.clone());
        if self.runs_functions {
            for with_function in inputs.folders_with_functions.clone() {
                inputs.add_whole_folder(&with_function);
            }
        }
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
                block_other_programs(&mut kustomization)?;
            }
            self.supply_charts(&kustomization, included, &mirror)?;
            if kustomization != original || file.is_none() {
                let file = file.unwrap_or_else(|| included.join("kustomization.yaml"));
                write_file(&mirror.place_of(&file), &to_block(&kustomization))?;
            }
        }
        let mut kustomize = outside_git_hooks("kustomize");
        // Flux turns the load restrictor off too. With it on, an overlay may not list a file outside its own folder.
        kustomize.args(["build", "--enable-helm", "--load-restrictor=LoadRestrictionsNone"]);
        if self.runs_functions {
            kustomize.args(["--enable-alpha-plugins", "--enable-exec"]);
        }
        build.manifests = output_of(kustomize.arg(mirror.place_of(&folder)))
            .map_err(|error| mirror.with_original_paths(error))?;
        Ok(build)
    }

    /// Removes selector-guard's plugin configs from a kustomization, and also other functions unless they may run.
    /// Records in `build` the entries that the caller must run, and the functions that were left out.
    fn take_functions_out(
        self,
        kustomization: &mut Value,
        folder: &Path,
        is_outermost: bool,
        build: &mut Build,
    ) -> Result<()> {
        // A base's entry must see only that base's objects, so the base is built by itself for it. A Component cannot
        // be built by itself, so its entry is run over the whole build.
        let is_base = !is_outermost && kustomization["kind"] != "Component";
        for field in PLUGIN_FIELDS {
            let Some(listed) = kustomization.get_mut(field).and_then(Value::as_array_mut) else { continue };
            for item in listed.iter_mut() {
                let configs = plugin_configs(folder, item.as_str().unwrap_or_default());
                let stays = |config: &Value| {
                    !belongs_to_the_guard(config)
                        && (self.runs_functions || config["apiVersion"] == "builtin")
                };
                if !self.runs_functions {
                    configs.iter().try_for_each(refuse_options_in_chart)?;
                }
                if configs.iter().all(stays) {
                    continue;
                }
                // The configs that remain are written inline into the kustomization, in place of the file's name.
                let mut texts = Vec::new();
                for config in &configs {
                    if stays(config) {
                        texts.push(to_block(config));
                    } else if !belongs_to_the_guard(config) {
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

    /// Copies each chart of `helmCharts` from the cache to where kustomize looks for it. Otherwise kustomize would
    /// pull the chart again for every overlay, and without the user's Helm credentials.
    fn supply_charts(self, kustomization: &Value, folder: &Path, mirror: &Mirror) -> Result<()> {
        for chart in items(&kustomization["helmCharts"]) {
            let place = mirror.place_of(&chart_folder(folder, kustomization, chart));
            if let (Some(repository), Some(name)) = (text_of(&chart["repo"]), text_of(&chart["name"]))
                && !place.exists()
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

/// Fails if the folder's kustomization is not valid YAML. Such a file cannot be checked for programs that it would
/// run, so it must not be passed to kustomize.
fn refuse_unparsed(folder: &Path) -> Result<()> {
    let Some(file) = kustomization_in(folder) else { return Ok(()) };
    let source = files::read(&Native, &file.to_string_lossy())?;
    Stream::read_all(source).map(drop).map_err(|error| Error::new(error.to_string()))
}

/// Merges `edits` into a kustomization, as `kustomize edit` does. Lists are appended to, maps get the new keys, and
/// any other value is replaced. An item of `images` replaces the item that has the same name.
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

/// Blocks the ways, other than functions, in which a kustomization can make kustomize run a program of its choice.
/// Removes `helmGlobals.configHome`, and fails on a name or a `ref` that Helm or Git would read as an option.
fn block_other_programs(kustomization: &mut Value) -> Result<()> {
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
                "the remote base {listed} is not built, because its `ref` starts with `-` and Git would read that as an option"
            )));
        }
    }
    Ok(())
}

/// Fails if a chart's config could make Helm run a program. kustomize passes `name` and `releaseName` to Helm as they
/// are, so `releaseName: --post-renderer=./program` would run that program.
fn refuse_options_in_chart(chart: &Value) -> Result<()> {
    if chart["configHome"].is_string() {
        return Err(Error::new(
            "a Helm chart generator sets `configHome`, which is not allowed because Helm would load plugins from that folder",
        ));
    }
    match ["name", "releaseName"]
        .iter()
        .filter_map(|field| chart[field].as_str())
        .find(|name| name.starts_with('-'))
    {
        Some(name) => Err(Error::new(format!(
            "the chart or release name {name} is not allowed, because Helm would read it as an option"
        ))),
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
            block_other_programs(
                &mut json!({"helmCharts": [{"name": "web", "releaseName": "--post-renderer=./x"}]})
            )
            .is_err()
        );
        assert!(
            block_other_programs(&mut json!({"resources": ["file:///repo?ref=%2D-upload-pack=./x"]}))
                .is_err()
        );
        let mut kustomization =
            json!({"helmGlobals": {"configHome": "."}, "resources": ["https://host/repo?ref=v1"]});
        block_other_programs(&mut kustomization).unwrap();
        assert_eq!(kustomization["helmGlobals"], json!({}));
    }
}
