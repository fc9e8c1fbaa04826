//! `patches --base`: writes the repair of a target into the repository, in the form that its host applies.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::pairs::Pair;
use super::target::{Declaration, Recipe, Target};
use super::tree::folder_of;
use super::upgrade::{Judging, forget};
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
    /// Into the `postRenderers` of the HelmRelease that is this document of the file.
    InHelmRelease(PathBuf, usize),
}

impl PatchFile {
    /// `None` if its host takes no patches, as Argo CD takes none for a chart.
    pub fn of(target: &Target, workspace: &Workspace) -> Option<Self> {
        let tree = &workspace.head;
        if let Recipe::Kustomization { folder, .. } = &target.rendering.recipe {
            return tree.kustomization_in(folder).map(Self::BesideKustomization);
        }
        let Declaration { object, parent } =
            target.declaration.as_ref().filter(|one| one.object["kind"] == "HelmRelease")?;
        // An overlay's patch replaces the whole list of its base. So where the release has post-renderers already,
        // the new one must go into the file that they come from. Otherwise the file that was changed is the best.
        let rank = |(file, position): &(PathBuf, usize)| {
            let spec = &tree.documents(file)[*position]["spec"];
            let count = |spec: &serde_json::Value| items(&spec["postRenderers"]).count();
            (count(spec) == count(&object["spec"]), workspace.is_changed(file), !spec["chart"].is_null())
        };
        let (file, position) = parent.files_defining(object, tree).into_iter().max_by_key(rank)?;
        Some(Self::InHelmRelease(file, position))
    }

    pub fn path_for_the_command(&self) -> PathBuf {
        match self {
            Self::BesideKustomization(file) => folder_of(file).to_owned(),
            Self::InHelmRelease(file, _) => file.clone(),
        }
    }
}

/// The files that are about to be written.
#[derive(Default)]
pub struct Edits(IndexMap<PathBuf, Edit>);

struct Edit {
    /// `None` for a new file.
    original: Option<Arc<Source>>,
    text: String,
}

impl Edits {
    /// Adds the patches that this pair needs, if it needs any and the guard can make them.
    pub fn add_repair_of(&mut self, judging: Judging, pair: &Pair, system: &dyn System) -> Result<()> {
        let (Some(then), Some(now)) = (&pair.then, &pair.now) else { return Ok(()) };
        let Some(file) = PatchFile::of(now, judging.workspace) else { return Ok(()) };
        // What cannot be rendered is reported by the check that follows.
        let Ok(before) = judging.applied(Side::Base, then, None) else { return Ok(()) };
        let mut running = judging.running(then, &before, now)?;
        let Ok(after) = judging.applied(Side::Head, now, Some(&running)) else { return Ok(()) };
        let render = judging.render_of(now, &after)?;
        let approved = judging.approved(now, &render);
        forget(&mut running, |id| approved.iter().any(|(one, _)| one == id));
        let guard = judging.guard(now, running)?;
        let mut plan = guard.plan_against(&render, &guard.baseline_for(&render)?, Purpose::Repair);
        if !plan.repairs_a_selector() || guard.judge(&render, &mut plan).is_refused {
            return Ok(());
        }

        let root = &judging.workspace.head.root;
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

    fn open(&mut self, path: &Path, system: &dyn System) -> Result<&mut Edit> {
        if !self.0.contains_key(path) {
            let original = files::read_if_present(system, &path.to_string_lossy())?;
            let text = original.as_ref().map(|source| source.text.clone()).unwrap_or_default();
            self.0.insert(path.to_owned(), Edit { original, text });
        }
        Ok(&mut self.0[path])
    }

    /// The absolute paths of the files whose text changes.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.changed().map(|(path, _)| path)
    }

    fn changed(&self) -> impl DoubleEndedIterator<Item = (&PathBuf, &Edit)> {
        self.0
            .iter()
            .filter(|(_, edit)| edit.original.as_ref().is_none_or(|original| original.text != edit.text))
    }

    /// In reverse, so that a patch file exists before the kustomization lists it.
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
