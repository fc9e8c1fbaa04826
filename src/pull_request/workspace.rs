//! Holds both sides of a pull request, and renders their targets. Each kustomize or Helm build is run only once.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::flux::Placeholders;
use super::target::{DeployTarget, Recipe};
use super::tree::{Files, Tree};
use crate::input::Stream;
use crate::model::Kinds;
use crate::problem::{Error, Result};
use crate::render::{Build, ChartCache, GuardEntry, Kustomize, MissingInput};
use crate::system::memo::Memo;
use crate::system::{files, parallel};
use crate::yaml::Source;

/// The kinds that declare what is deployed, such as HelmRelease, and the kinds that those refer to, such as
/// ConfigMap.
const HOST_KINDS: [&str; 13] = [
    "Application",
    "ApplicationSet",
    "Bucket",
    "ConfigMap",
    "GitRepository",
    "HelmChart",
    "HelmChartConfig",
    "HelmRelease",
    "HelmRepository",
    "Kustomization",
    "OCIRepository",
    "ResourceSet",
    "Secret",
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    /// The commit at which the branch began.
    Base,
    /// The working tree.
    Head,
}

pub struct Workspace<'w> {
    pub base: Tree,
    pub head: Tree,
    pub kinds: &'w Kinds,
    pub remote_urls: Vec<String>,
    kustomize: Kustomize<'w>,
    changed_files: Memo<PathBuf, bool>,
    /// The builds that have been run. The side in the key is `None` if the input files are the same on both sides, so
    /// that the two sides share one build.
    builds: Memo<(Recipe, Files, Option<Side>), Result<Arc<Build>>>,
}

/// A target's manifests, before the selector-guard `entries` of its kustomization have run over them.
pub struct Rendered {
    pub streams: Vec<Stream>,
    pub entries: Vec<GuardEntry>,
    pub unread: Vec<MissingInput>,
    pub placeholders: Placeholders,
}

impl<'w> Workspace<'w> {
    pub fn new(
        [base, head]: [Tree; 2],
        kinds: &'w Kinds,
        remote_urls: Vec<String>,
        charts: &'w ChartCache,
        runs_functions: bool,
    ) -> Self {
        let kustomize = Kustomize { charts, runs_functions, applies_the_guard: true };
        Self {
            base,
            head,
            kinds,
            remote_urls,
            kustomize,
            changed_files: Memo::default(),
            builds: Memo::default(),
        }
    }

    pub fn tree(&self, side: Side) -> &Tree {
        match side {
            Side::Base => &self.base,
            Side::Head => &self.head,
        }
    }

    /// Whether the file's contents differ between the two sides, or the file exists on only one side.
    pub fn is_changed(&self, file: &Path) -> bool {
        let on = |tree: &Tree| fs::read(tree.root.join(file)).ok();
        self.changed_files.get(file.to_owned(), || on(&self.base) != on(&self.head))
    }

    pub fn changed_inputs<'t>(&'t self, target: &'t DeployTarget) -> impl Iterator<Item = &'t PathBuf> {
        target.inputs.iter().filter(|file| self.is_changed(file))
    }

    /// Renders one side of a target, and substitutes its Flux variables.
    pub fn render(&self, side: Side, target: &DeployTarget) -> Result<Rendered> {
        let tree = self.tree(side);
        let rendered = self.render_in(side, target);
        rendered.map_err(|error| Error { message: tree.without_root(&error.message), ..error })
    }

    fn render_in(&self, side: Side, target: &DeployTarget) -> Result<Rendered> {
        let tree = self.tree(side);
        let mut rendered = Rendered {
            streams: Vec::new(),
            entries: Vec::new(),
            unread: target.rendering.unread.clone(),
            placeholders: Placeholders::default(),
        };
        let mut sources = Vec::new();
        if let Recipe::Manifests(names) = &target.rendering.recipe {
            for file in names {
                let name = format!("{}{}", tree.prefix, file.display());
                let bytes =
                    fs::read(tree.root.join(file)).map_err(|error| files::cannot("read", &name, &error))?;
                sources.push(Source::decode(&name, bytes)?);
            }
        } else {
            let build = self.build(side, target)?;
            sources.push(Source::decode(
                &format!("the render of {}{}", tree.prefix, target.name),
                build.manifests.clone(),
            )?);
            rendered.entries = build.entries.clone();
            rendered.unread.extend(build.unread.clone());
        }
        for source in sources {
            let substituted = target.rendering.variables.substitute(source, &mut rendered.placeholders)?;
            let mut stream = Stream::read(substituted, self.kinds)?;
            // A folder of plain manifests may also have other YAML, such as a CI config, which must not cause an
            // error.
            stream.is_from_folder = true;
            rendered.streams.push(stream);
        }
        Ok(rendered)
    }

    fn build(&self, side: Side, target: &DeployTarget) -> Result<Arc<Build>> {
        let (tree, recipe) = (self.tree(side), &target.rendering.recipe);
        let differs = self.changed_inputs(target).next().is_some();
        let build = || match recipe {
            Recipe::Kustomization { folder, edits } => self.kustomize.build(&tree.root.join(folder), edits),
            Recipe::Release(release) => Ok(Build {
                manifests: release.render(&tree.root, self.kustomize.charts)?,
                ..Build::default()
            }),
            Recipe::Unknown { reason, .. } => Err(Error::new(reason)),
            Recipe::Manifests(_) => Ok(Build::default()),
        };
        self.builds.get((recipe.clone(), target.inputs.clone(), differs.then_some(side)), || {
            build()
                .map(Arc::new)
                .map_err(|error| Error { message: tree.without_root(&error.message), ..error })
        })
    }

    /// Returns the objects of the [`HOST_KINDS`] in the target's render. Returns none if the target cannot be
    /// rendered. If the branch changes that target, the comparison reports the failure.
    pub fn host_objects<'t>(&self, side: Side, target: &'t DeployTarget) -> &'t [Value] {
        target.host_objects.get_or_init(|| {
            let streams = self.render(side, target).map(|rendered| rendered.streams).unwrap_or_default();
            let is_wanted = |kind: &str| HOST_KINDS.contains(&kind);
            let found = streams
                .iter()
                .flat_map(|stream| stream.objects_in_no_table(self.kinds, &|_| true, &is_wanted));
            let mut objects: Vec<_> = found.flatten().map(|object| object.body()).collect();
            for metadata in
                objects.iter_mut().filter_map(|object| object.get_mut("metadata")?.as_object_mut())
            {
                metadata.entry("namespace").or_insert_with(|| target.rendering.namespace.clone().into());
            }
            objects
        })
    }
}

/// Maps `work` over the items in parallel. Each render runs kustomize or Helm, which keeps a core busy, so there is
/// one thread for each core.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    parallel::map(items, std::thread::available_parallelism().map_or(2, usize::from), work)
}
