//! `patches --base`: writes the patches that keep a target's running selectors into the repository, as a kustomize
//! transformer or as a post-renderer of a Flux HelmRelease.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::pairs::Pair;
use super::target::{Declaration, DeployTarget, Recipe};
use super::tree::folder_of;
use super::upgrade::{UpgradeContext, remove_from_baseline};
use super::workspace::{Side, Workspace};
use crate::input::{Slot, Stream};
use crate::output::patches::{self, Patcher};
use crate::problem::{Error, Result};
use crate::render::items;
use crate::repair::Purpose;
use crate::system::{System, files};
use crate::yaml::{self, Source};

const PATCH_FILE: &str = "stable-selectors.yaml";

/// Where a target's patches go. Paths are relative to the repository.
pub enum PatchFile {
    /// Into a file beside this `kustomization.yaml`, which lists it under `transformers:`.
    BesideKustomization(PathBuf),
    /// Into the `postRenderers` of a HelmRelease, which is given by its file and the index of its document.
    InHelmRelease(PathBuf, usize),
}

impl PatchFile {
    /// Chooses where to write a target's patches. Returns `None` if there is no place for them, as for a chart that
    /// Argo CD renders, or for plain manifests.
    pub fn of(target: &DeployTarget, workspace: &Workspace) -> Option<Self> {
        let tree = &workspace.head;
        if let Recipe::Kustomization { folder, .. } = &target.rendering.recipe {
            return tree.kustomization_in(folder).map(Self::BesideKustomization);
        }
        let Declaration { object, parent } =
            target.declaration.as_ref().filter(|_| target.is_a_helm_release())?;
        // A HelmRelease may be defined in a base and patched in an overlay, and a patch replaces the whole
        // `postRenderers` list. So the best file is one that has as many post-renderers as the built HelmRelease.
        // After that, a file that the branch changes is preferred, and then a file that names the chart.
        let rank = |(file, position): &(PathBuf, usize)| {
            let spec = &tree.documents(file)[*position]["spec"];
            let count = |spec: &serde_json::Value| items(&spec["postRenderers"]).count();
            (count(spec) == count(&object["spec"]), workspace.is_changed(file), !spec["chart"].is_null())
        };
        let (file, position) = parent.files_defining(object, tree).into_iter().max_by_key(rank)?;
        Some(Self::InHelmRelease(file, position))
    }

    /// Returns the PATH argument with which `patches --base` writes to this place.
    pub fn path_for_the_command(&self) -> PathBuf {
        match self {
            Self::BesideKustomization(file) => folder_of(file).to_owned(),
            Self::InHelmRelease(file, _) => file.clone(),
        }
    }
}

/// The files that `patches --base` is about to write, by absolute path, with their original text so that the writes
/// can be undone.
#[derive(Default)]
pub struct FileEdits(IndexMap<PathBuf, FileEdit>);

struct FileEdit {
    /// `None` for a new file.
    original: Option<Arc<Source>>,
    text: String,
}

impl FileEdits {
    /// Adds the patches that keep this target's running selectors. Adds nothing if no selector needs a repair, or if
    /// the guard refuses the repair.
    pub fn add_repair_of(&mut self, context: UpgradeContext, pair: &Pair, system: &dyn System) -> Result<()> {
        let (Some(then), Some(now)) = (&pair.then, &pair.now) else { return Ok(()) };
        let Some(file) = PatchFile::of(now, context.workspace) else { return Ok(()) };
        // A side that cannot be rendered is skipped here. The check that runs after the patches are written reports
        // it.
        let Ok(before) = context.applied(Side::Base, then, None) else { return Ok(()) };
        let mut running = context.running(then, &before, now)?;
        let Ok(after) = context.applied(Side::Head, now, Some(&running)) else { return Ok(()) };
        let render = context.render_of(now, &after)?;
        let approved = context.approved(now, &render);
        remove_from_baseline(&mut running, |id| approved.iter().any(|(one, _)| one == id));
        let guard = context.guard(now, running)?;
        let mut plan = guard.plan_against(&render, &guard.baseline_for(&render)?, Purpose::Repair);
        if !plan.repairs_a_selector() || guard.judge(&render, &mut plan).is_refused {
            return Ok(());
        }

        let root = &context.workspace.head.root;
        let (patcher, path, document) = match file {
            PatchFile::InHelmRelease(file, document) => (Patcher::Flux, root.join(file), Some(document)),
            PatchFile::BesideKustomization(file) => {
                self.list_as_a_transformer(&root.join(&file), system)?;
                (Patcher::Kustomize, root.join(file).with_file_name(PATCH_FILE), None)
            }
        };
        let edit = self.open(&path, system)?;
        let existing = Source::from_text(&path.to_string_lossy(), edit.text.as_str())?;
        let existing = if existing.is_empty() { None } else { Some(existing) };
        let (text, _) = patches::write(patcher, &render.objects, &plan, existing, document)?;
        edit.text = before.placeholders.restored(&after.placeholders.restored(&text));
        Ok(())
    }

    /// Adds the patch file to the kustomization's `transformers`, unless it is listed there already.
    fn list_as_a_transformer(&mut self, kustomization: &Path, system: &dyn System) -> Result<()> {
        let edit = self.open(kustomization, system)?;
        let stream =
            Stream::read_all(Source::from_text(&kustomization.to_string_lossy(), edit.text.as_str())?)?;
        let mut fields = stream.roots().next().map(|root| root.value()).filter(|fields| fields.is_object());
        let fields =
            fields.as_mut().ok_or_else(|| Error::new(format!("{} is empty", kustomization.display())))?;
        if items(&fields["transformers"]).all(|listed| listed != PATCH_FILE) {
            fields["transformers"] =
                items(&fields["transformers"]).cloned().chain([PATCH_FILE.into()]).collect();
            edit.text =
                stream.rewrite([(Slot { document: 0, path: yaml::Path::default() }, fields.clone())])?.text();
        }
        Ok(())
    }

    /// Returns the pending edit of a file, and reads the file if this is its first edit.
    fn open(&mut self, path: &Path, system: &dyn System) -> Result<&mut FileEdit> {
        if !self.0.contains_key(path) {
            let original = files::read_if_present(system, &path.to_string_lossy())?;
            let text = original.as_ref().map(|source| source.text.clone()).unwrap_or_default();
            self.0.insert(path.to_owned(), FileEdit { original, text });
        }
        Ok(&mut self.0[path])
    }

    /// The absolute paths of the files whose text changes.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.changed().map(|(path, _)| path)
    }

    fn changed(&self) -> impl DoubleEndedIterator<Item = (&PathBuf, &FileEdit)> {
        self.0
            .iter()
            .filter(|(_, edit)| edit.original.as_ref().is_none_or(|original| original.text != edit.text))
    }

    /// Writes the changed files. They are written in reverse order, so that a patch file exists before its
    /// kustomization lists it.
    pub fn write(&self, system: &dyn System) -> Result<()> {
        for (path, edit) in self.changed().rev() {
            let bytes = edit
                .original
                .as_ref()
                .map_or(edit.text.as_bytes().into(), |original| original.encode(&edit.text));
            files::write(system, &path.to_string_lossy(), &bytes)?;
        }
        Ok(())
    }

    /// Restores the files that [`write`](Self::write) changed, and deletes those that it created.
    pub fn undo(&self, system: &dyn System) -> Result<()> {
        for (path, edit) in self.changed() {
            let name = path.to_string_lossy();
            match &edit.original {
                Some(original) => files::write(system, &name, &original.encode(&original.text))?,
                None => std::fs::remove_file(path).map_err(|error| files::cannot("remove", &name, &error))?,
            }
        }
        Ok(())
    }
}
