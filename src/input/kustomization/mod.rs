//! Reads a kustomization and its bases to find out which labels they inject. A KRM function receives the objects with
//! the labels already added, so it cannot learn that from its input.
//!
//! The files are visited in kustomize's own order: resources, then generators, then components. The kustomization's
//! labels and transformers come last, and apply to everything before them.

mod fields;

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::path::{Component, Path};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use self::fields::{Configuration, Kustomization, LabelSet, read_fields};
use crate::input::injected::{Layer, Twin};
use crate::input::{Injected, SourceObject, Stream};
use crate::model::{Kinds, Labels};
use crate::problem::{Error, Problem, Result, Rule};
use crate::yaml::Source;

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The most kustomizations that one build may visit. A chain of bases that each list the next one twice would
/// otherwise take exponential time.
const MAX_VISITS: usize = 10_000;
const MAX_DEPTH: usize = 100;

/// Access to the files that a kustomization refers to. The caller provides it, because this module does no I/O.
pub trait Files {
    fn read(&self, path: &str) -> Result<Arc<Source>>;
    /// Returns the names of a folder's entries, or `None` if the path is not a folder. The name of a subfolder ends
    /// in `/`.
    fn list(&self, path: &str) -> io::Result<Option<Vec<String>>>;
    /// Returns the path with every symlink resolved.
    fn real_path(&self, path: &str) -> io::Result<String>;
}

/// Returns the labels that the kustomization in `folder` injects, and a problem for each remote base that could not
/// be read. Returns `None` if the folder has no kustomization.
pub fn injected_keys(
    files: &dyn Files,
    folder: &str,
    kinds: &Kinds,
) -> Result<Option<(Injected, Vec<Problem>)>> {
    let mut walk = Walk {
        files,
        kinds,
        open: Vec::new(),
        visits: 0,
        remote_bases: IndexSet::new(),
        overlays: IndexMap::new(),
    };
    let Ok(root) = files.real_path(folder) else { return Ok(None) };
    if walk.load(&root)?.is_none() {
        return Ok(None);
    }
    let mut built = Built::default();
    walk.build(&root, &mut built)?;
    let doubt = |base: &String| {
        let what = format!(
            "cannot read the remote base {base}, so it is not known which label keys the base injects, or which keys its selectors had originally"
        );
        Problem::new(Rule::StripSkipped, what)
            .with_help("list the label keys to strip in `strip.keys`, or give a baseline or `pins`")
    };
    Ok(Some((built.sources.into_iter().collect(), walk.remote_bases.iter().map(doubt).collect())))
}

/// The objects and the `configurations` that a kustomization has collected so far.
#[derive(Default)]
struct Built {
    sources: Vec<SourceObject>,
    configuration: Configuration,
}

/// What an entry in a list such as `resources` refers to.
enum Listed {
    Folder(String),
    File(String),
    /// Anything that is not found on disk, such as a Git URL or inline YAML.
    Remote,
}

/// The state of a walk through a kustomization and all its bases and components.
struct Walk<'a> {
    files: &'a dyn Files,
    kinds: &'a Kinds,
    /// The folders from the root kustomization down to the current one. This is used to detect cycles.
    open: Vec<String>,
    visits: usize,
    remote_bases: IndexSet<String>,
    /// A cache of the overlays in each parent folder, so that sibling overlays are read only once.
    overlays: IndexMap<String, Overlays>,
}

/// The overlays in one folder, each with its folder name, grouped by their namespace and their base.
///
/// A group keeps at most two overlays, which differ in `namePrefix` or `nameSuffix`. That is enough to find, for any
/// overlay, a sibling that names its objects differently.
type Overlays = IndexMap<(String, String), Vec<(String, Rc<Kustomization>)>>;

impl Walk<'_> {
    /// Adds the objects of the kustomization in `folder` to `built`, and applies its labels to everything in `built`.
    ///
    /// A base is given an empty `Built`, so its labels affect only its own objects. A component is given the `Built`
    /// of the kustomization that lists it, so its labels affect that kustomization's objects too.
    fn build(&mut self, folder: &str, built: &mut Built) -> Result<()> {
        let kustomization = self.enter(folder)?;
        for entry in kustomization.resources() {
            match self.resolve(folder, entry) {
                Listed::Folder(base) => {
                    let mut inner = Built::default();
                    self.build(&base, &mut inner)?;
                    built.sources.extend(inner.sources);
                    built.configuration.merge(inner.configuration);
                }
                Listed::File(path) => {
                    let mut stream = Stream::read(self.files.read(&path)?, self.kinds)?;
                    stream.is_from_folder = true;
                    built.sources.extend(stream.contents(self.kinds)?.objects.iter().map(SourceObject::of));
                }
                Listed::Remote => self.add_remote(entry, built),
            }
        }
        for entry in &kustomization.configurations {
            if let Listed::File(path) = self.resolve(folder, entry) {
                built.configuration.merge(self.read_single(&path)?.unwrap_or_default());
            }
        }
        let charts = kustomization.chart_names().map(|name| format!("the Helm chart {name}"));
        let generators = kustomization
            .generators
            .iter()
            .map(|entry| format!("the generator {}", entry.lines().next().unwrap_or_default()));
        built.sources.extend(charts.chain(generators).map(|maker| SourceObject::unseen(Some(maker))));
        for entry in &kustomization.components {
            match self.resolve(folder, entry) {
                Listed::Folder(component) => self.build(&component, built)?,
                Listed::File(_) | Listed::Remote => self.add_remote(entry, built),
            }
        }
        let layer = Arc::new(self.layer(folder, &kustomization, &built.configuration)?);
        for source in &mut built.sources {
            source.pass_through(&layer, kustomization.affixes(), &kustomization.namespace);
        }
        self.open.pop();
        Ok(())
    }

    fn add_remote(&mut self, entry: &str, built: &mut Built) {
        built.sources.push(SourceObject::unseen(None));
        self.remote_bases.insert(entry.to_owned());
    }

    /// Checks for a cycle and for the limits, pushes `folder` onto `open`, and loads its kustomization. The caller
    /// must pop the folder when it is done.
    fn enter(&mut self, folder: &str) -> Result<Kustomization> {
        self.visits += 1;
        if self.open.iter().any(|open| open == folder) {
            return Err(Error::new(format!("the kustomization in {folder} includes itself")));
        }
        if self.visits > MAX_VISITS || self.open.len() > MAX_DEPTH {
            return Err(Error::new(format!(
                "the kustomization includes more than the limit of {MAX_VISITS} other kustomizations, or nests them more than {MAX_DEPTH} deep"
            )));
        }
        self.open.push(folder.to_owned());
        Ok(self.load(folder)?.unwrap_or_default())
    }

    /// Returns the labels that this kustomization itself adds, through `labels`, `commonLabels` and `transformers`.
    fn layer(
        &mut self,
        folder: &str,
        kustomization: &Kustomization,
        configuration: &Configuration,
    ) -> Result<Layer> {
        let mut layer = own_labels(kustomization, configuration);
        for entry in &kustomization.transformers {
            for transformer in self.label_transformers(folder, entry)? {
                layer.add(&transformer.pairs, transformer.reaches_selectors(&Configuration::default()));
            }
        }
        if !layer.in_selectors.is_empty() {
            layer.set_twin(self.twin(folder, kustomization, configuration));
        }
        Ok(layer)
    }

    /// Returns the `LabelTransformer`s in one entry of `transformers`. The entry can be inline YAML, a file, or a
    /// folder with a kustomization that lists such files.
    fn label_transformers(&mut self, folder: &str, entry: &str) -> Result<Vec<LabelSet>> {
        let source = match self.resolve(folder, entry) {
            Listed::File(path) => self.files.read(&path)?,
            Listed::Folder(inner) => {
                let mut found = Vec::new();
                for resource in self.enter(&inner)?.resources() {
                    found.extend(self.label_transformers(&inner, resource)?);
                }
                self.open.pop();
                return Ok(found);
            }
            Listed::Remote if entry.contains("LabelTransformer") => {
                Source::from_text(&format!("a transformer in {folder}"), entry)?
            }
            Listed::Remote => return Ok(Vec::new()),
        };
        Stream::read_all(source)?.roots_of_kind("LabelTransformer").map(|root| read_fields(&root)).collect()
    }

    /// Finds another copy of this overlay's base that probably runs in the same namespace under other names.
    ///
    /// That is a sibling overlay with the same base and a different `namePrefix` or `nameSuffix`. If there is no such
    /// sibling, but this overlay renames its objects and sets no namespace, an unknown copy is assumed to exist.
    fn twin(&mut self, folder: &str, overlay: &Kustomization, configuration: &Configuration) -> Option<Twin> {
        let bases = self.bases_of(folder, overlay);
        if bases.is_empty() {
            return None;
        }
        let parent = Path::new(folder).parent()?.to_string_lossy();
        if !self.overlays.contains_key(&*parent) {
            self.overlays.insert(parent.to_string(), self.overlays_in(&parent));
        }
        let overlays = &self.overlays[&*parent];
        let siblings =
            bases.into_iter().filter_map(|base| overlays.get(&(overlay.namespace.clone(), base))).flatten();
        let renamed = siblings.filter(|(_, sibling)| sibling.affixes() != overlay.affixes());
        if let Some((name, sibling)) = renamed.min_by_key(|(name, _)| name) {
            let labels = own_labels(sibling, configuration).in_selectors;
            return Some(Twin { name: format!("the overlay {name}"), labels, is_seen: true });
        }
        let is_renamed_copy = overlay.affixes() != ("", "") && overlay.namespace.is_empty();
        is_renamed_copy.then(|| Twin {
            name: "any other copy of its base".into(),
            labels: Labels::new(),
            is_seen: false,
        })
    }

    fn overlays_in(&self, parent: &str) -> Overlays {
        let mut names = self.files.list(parent).ok().flatten().unwrap_or_default();
        names.sort();
        let mut overlays = Overlays::new();
        for name in names.iter().filter_map(|name| name.strip_suffix('/')) {
            let Listed::Folder(path) = self.resolve(parent, name) else { continue };
            // A sibling overlay may not be part of this build, so a mistake in the sibling must not fail the build.
            let Ok(Some(overlay)) = self.load(&path).map(|found| found.map(Rc::new)) else { continue };
            for base in self.bases_of(&path, &overlay) {
                let group = overlays.entry((overlay.namespace.clone(), base)).or_default();
                if group.len() < 2 && group.iter().all(|(_, other)| other.affixes() != overlay.affixes()) {
                    group.push((name.to_owned(), overlay.clone()));
                }
            }
        }
        overlays
    }

    fn bases_of(&self, folder: &str, kustomization: &Kustomization) -> BTreeSet<String> {
        let listed = kustomization.resources().map(|entry| self.resolve(folder, entry));
        listed.filter_map(|base| if let Listed::Folder(path) = base { Some(path) } else { None }).collect()
    }

    /// Finds out whether an entry is a folder, a file or neither. Symlinks are resolved, because kustomize reads
    /// entries relative to the real location of their kustomization, and not to a link that points there.
    fn resolve(&self, folder: &str, entry: &str) -> Listed {
        let Ok(path) = self.files.real_path(&joined(folder, entry)) else { return Listed::Remote };
        match self.files.list(&path) {
            Ok(Some(_)) => Listed::Folder(path),
            Ok(None) => Listed::File(path),
            Err(_) => Listed::Remote,
        }
    }

    fn load(&self, folder: &str) -> Result<Option<Kustomization>> {
        let listing = self.files.list(folder).ok().flatten().unwrap_or_default();
        let name = FILE_NAMES.iter().find(|name| listing.iter().any(|entry| entry == *name));
        name.map_or(Ok(None), |name| self.read_single(&joined(folder, name)))
    }

    fn read_single<T: serde::de::DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        Stream::single(self.files.read(path)?)?.map(|root| read_fields(&root)).transpose()
    }
}

/// Returns the labels from `labels` and `commonLabels`, added in the order in which kustomize applies them.
fn own_labels(kustomization: &Kustomization, configuration: &Configuration) -> Layer {
    let mut layer = Layer::default();
    for labels in &kustomization.labels {
        layer.add(&labels.pairs, labels.reaches_selectors(configuration));
    }
    layer.add(&kustomization.common_labels, true);
    layer
}

/// Joins `entry` to `folder`. As in kustomize, each `..` removes the previous component of the path before any
/// symlink is followed.
fn joined(folder: &str, entry: &str) -> String {
    let mut path = PathBuf::new();
    for component in Path::new(folder).join(entry).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() => drop(path.pop()),
            other => path.push(other),
        }
    }
    path.to_string_lossy().into_owned()
}
