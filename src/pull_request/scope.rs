//! The PATHs on the command line, which narrow a check to a part of the repository.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::target::DeployTarget;
use super::tree::{Tree, folder_of};
use super::workspace::Workspace;
use crate::problem::{Error, Result};
use crate::render::normalised;

/// The PATH and `--values` arguments, with their paths made relative to the repository's root.
#[derive(Default)]
pub struct PathFilter {
    /// The files and folders to check. Empty for the whole repository.
    pub paths: Vec<PathBuf>,
    /// The files of `--values`. Each chart is rendered once for each of these files.
    pub values: Vec<PathBuf>,
}

impl PathFilter {
    /// Resolves the arguments as the user typed them. A `kustomization.yaml` or a `Chart.yaml` stands for its folder,
    /// and a PATH that exists on neither side is treated as a glob.
    pub fn read(paths: &[String], values: &[String], workspace: &Workspace) -> Result<Self> {
        let head = &workspace.head;
        let mut scope = Self::default();
        for typed in paths {
            let path = head.relative(&resolved(typed));
            if path.is_absolute() {
                return Err(Error::new(format!("{typed} is not in the repository {}", head.root.display())));
            }
            if head.kustomization_in(folder_of(&path)).as_ref() == Some(&path) || path.ends_with("Chart.yaml")
            {
                scope.paths.push(folder_of(&path).to_owned());
            } else if head.root.join(&path).exists() || workspace.base.root.join(&path).exists() {
                scope.paths.push(path);
            } else {
                let matched = matching(&path, head);
                if matched.is_empty() {
                    return Err(Error::new(format!("cannot read {typed}: no such file or folder")));
                }
                scope.paths.extend(matched);
            }
        }
        for typed in values {
            if !Path::new(typed).exists() {
                return Err(Error::new(format!("cannot read {typed}: no such file or folder")));
            }
            scope.values.push(head.relative(&resolved(typed)));
        }
        Ok(scope)
    }

    /// Whether the user named the target's own folder or file, and so expects that it can be rendered.
    pub fn names(&self, target: &DeployTarget) -> bool {
        let is_named = |path: &PathBuf| {
            Path::new(&target.name) == path || target.rendering.recipe.folder() == Some(path)
        };
        target.declaration.is_none() && !target.is_a_guess && self.paths.iter().any(is_named)
    }

    /// Whether the PATH arguments include this target.
    ///
    /// A PATH includes the targets under it, the targets that those deploy through Flux or Argo CD, and the targets
    /// that are built from its files. There is one exception: if the PATH is itself a kustomization, such as `base`,
    /// the overlays that are built on it are not included, unless Flux or Argo CD declares them.
    pub fn covers(&self, target: &DeployTarget, tree: &Tree) -> bool {
        let covers = |path: &PathBuf| {
            let lies_under = |one: &DeployTarget| {
                let folder = one.rendering.recipe.folder();
                folder.is_some_and(|folder| folder.starts_with(path))
                    || Path::new(&one.name).starts_with(path)
            };
            let reads = |one: &DeployTarget| {
                one.inputs.range(path.clone()..).next().is_some_and(|file| file.starts_with(path))
            };
            let Some(declaration) = &target.declaration else {
                let is_a_root = tree.kustomization_in(path).is_some_and(|file| !is_a_component(&file, tree));
                return lies_under(target) || (reads(target) && !is_a_root);
            };
            let is_declared_there = || {
                let files = declaration.parent.files_defining(&declaration.object, tree);
                files.iter().any(|(file, _)| file.starts_with(path))
            };
            target.ancestry().any(lies_under)
                || reads(target)
                || (reads(&declaration.parent) && is_declared_there())
        };
        self.paths.is_empty() || self.paths.iter().any(covers)
    }
}

/// Whether the file is a kustomize Component, which cannot be built by itself.
pub fn is_a_component(kustomization: &Path, tree: &Tree) -> bool {
    tree.documents(kustomization).iter().any(|document| document["kind"] == "Component")
}

/// Returns the absolute form of a path that the user typed. Symlinks are resolved in the part of the path that
/// exists.
pub fn resolved(typed: &str) -> PathBuf {
    let path = normalised(Path::new(typed));
    let real = path
        .ancestors()
        .find_map(|part| Some(std::fs::canonicalize(part).ok()?.join(path.strip_prefix(part).ok()?)));
    normalised(&real.unwrap_or(path))
}

/// Returns the files and folders that a glob such as `overlays/*` matches. The GitHub Action passes its paths without
/// a shell to expand them, so that is done here.
fn matching(glob: &Path, tree: &Tree) -> BTreeSet<PathBuf> {
    let parts: Vec<_> = glob.iter().map(|part| WildMatch::new(&part.to_string_lossy())).collect();
    let fits = |file: &&PathBuf| {
        file.iter().count() >= parts.len()
            && parts.iter().zip(file.iter()).all(|(part, name)| part.matches(&name.to_string_lossy()))
    };
    tree.files.iter().filter(fits).map(|file| file.iter().take(parts.len()).collect()).collect()
}
