//! Runs a kustomization's selector-guard entry inside this process. The *entry* is the `SelectorGuard` config that a
//! kustomization lists, usually under `transformers`.
//!
//! kustomize would need `--enable-exec` to run the entry, and that flag would also run any other program that a
//! branch names. So the entry is removed from the build, and its repair is made here.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::documents::{documents_in, items};
use super::inputs::{PLUGIN_FIELDS, plugin_configs};
use super::kustomization_in;
use crate::baseline::Snapshot;
use crate::guard::{Filtered, Guard};
use crate::input::{Config, Render, Stream};
use crate::output::patches::{self, Patcher};
use crate::problem::{Error, Result};
use crate::run::delivery::Response;
use crate::run::{Options, Settings};
use crate::system::native::Native;
use crate::yaml::{Source, to_block};

#[derive(Clone)]
pub struct GuardEntry {
    /// The kustomization that lists the entry. The entry's own paths are relative to this folder.
    folder: PathBuf,
    config: Config,
}

impl GuardEntry {
    pub(super) fn new(folder: &Path, config: &Value) -> Result<Self> {
        let config = Config::from_text(&to_block(config)).map_err(|error| {
            Error::new(format!(
                "the selector-guard entry in {} is not valid: {}",
                folder.display(),
                error.message
            ))
        })?;
        Ok(Self { folder: folder.to_owned(), config })
    }

    /// Returns the valid entries that the kustomization in `folder` lists itself, without those of its bases.
    pub(super) fn all_in(folder: &Path) -> Vec<Self> {
        let kustomization =
            kustomization_in(folder).and_then(|file| documents_in(&file).pop()).unwrap_or_default();
        let listed =
            PLUGIN_FIELDS.iter().flat_map(|field| items(&kustomization[field])).filter_map(Value::as_str);
        let configs = listed.flat_map(|listed| plugin_configs(folder, listed)).filter(is_the_guards_config);
        configs.filter_map(|config| Self::new(folder, &config).ok()).collect()
    }

    pub(super) fn baseline_files(&self) -> impl Iterator<Item = PathBuf> {
        self.config.spec.baseline.iter().map(|file| self.folder.join(file))
    }

    /// Whether the entry has `spec.live`. Even so, it never reads a cluster here: see [`filter`](Self::filter).
    pub fn is_live(&self) -> bool {
        self.config.spec.live
    }

    /// Runs the entry over a build, and returns the repaired manifests and the findings.
    ///
    /// A config from a branch must not be able to contact a cluster. So an entry with `spec.live` uses `running` as
    /// its baseline, which the caller takes from the base commit.
    pub fn filter(&self, build: &Stream, running: Option<&Snapshot>) -> Result<Filtered> {
        let kinds = self.config.kinds();
        let streams = [Stream::read(build.source.clone(), &kinds)?];
        let render = Render::of(&streams, &kinds, self.config.host())?;
        let mut guard = self.guard(&render)?;
        if self.is_live() {
            guard.files = running.into_iter().cloned().collect();
        }
        guard.filter(&render, guard.plan(&render)?)
    }

    /// Runs the entry over a build, and returns its repair as built-in kustomize transformers that can replace the
    /// entry. Returns an empty string if the entry changes nothing, and fails if the entry reports an error.
    pub(super) fn as_patches(&self, build: Vec<u8>) -> Result<String> {
        let kinds = self.config.kinds();
        let streams = [Stream::read(Source::decode("the build", build)?, &kinds)?];
        let render = Render::of(&streams, &kinds, self.config.host())?;
        let guard = self.guard(&render)?;
        let mut plan = guard.plan(&render)?;
        if let Some(error) =
            guard.judge(&render, &mut plan).findings.iter().find(|finding| finding.is_error())
        {
            let folder = self.folder.display();
            return Err(Error::new(format!(
                "the selector-guard entry in {folder} refuses the build: {}",
                error.message()
            )));
        }
        if plan.edits.is_empty() || self.config.spec.validate_only {
            return Ok(String::new());
        }
        Ok(patches::write(Patcher::Kustomize, &render.objects, &plan, None, None)?.0)
    }

    fn guard(&self, render: &Render) -> Result<Guard> {
        let options = Options::default();
        let settings = Settings::of_entry(&Native, &options, self.config.clone(), &self.folder);
        let mut guard = settings.guard(render, None, None, &mut Response::default())?;
        guard.proves_its_run = false;
        Ok(guard)
    }
}

/// Whether a plugin config belongs to selector-guard. It is either the entry itself, or the PatchTransformer that
/// goes with it and makes the build fail if kustomize skipped the entry.
pub(super) fn belongs_to_the_guard(config: &Value) -> bool {
    let is_the_proof_of_run = config["kind"] == "PatchTransformer"
        && config["patch"].as_str().is_some_and(|patch| patch.contains("selector-guard-was-skipped"));
    is_the_guards_config(config) || is_the_proof_of_run
}

/// Whether a plugin config is a selector-guard entry: a `SelectorGuard`, or a ConfigMap that names selector-guard as
/// its function.
pub(super) fn is_the_guards_config(config: &Value) -> bool {
    let function =
        config["metadata"]["annotations"]["config.kubernetes.io/function"].as_str().unwrap_or_default();
    config["kind"] == "SelectorGuard"
        || (config["kind"] == "ConfigMap" && function.contains("selector-guard"))
}
