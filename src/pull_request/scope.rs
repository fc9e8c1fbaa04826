//! The PATHs on the command line, which narrow a check to a part of the repository.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::target::Target;
use super::tree::{Tree, folder_of};
use super::workspace::Workspace;
use crate::problem::{Error, Result};
use crate::render::normalised;

/// Paths are relative to the repository.
#[derive(Default)]
pub struct PathFilter {
    /// Empty for the whole repository.
    pub paths: Vec<PathBuf>,
    /// The files of `--values`. Each chart is rendered once with each.
    pub values: Vec<PathBuf>,
}

impl PathFilter {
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
    pub fn names(&self, target: &Target) -> bool {
        let is_named = |path: &PathBuf| {
            Path::new(&target.name) == path || target.rendering.recipe.folder() == Some(path)
        };
        target.declaration.is_none() && !target.is_a_guess && self.paths.iter().any(is_named)
    }

    /// A PATH covers what lies under it, what that deploys in turn, and whatever is built from its files. But a
    /// PATH that is a root does not bring in the other roots that are built on it.
    pub fn covers(&self, target: &Target, tree: &Tree) -> bool {
        let covers = |path: &PathBuf| {
            let lies_under = |one: &Target| {
                let folder = one.rendering.recipe.folder();
                folder.is_some_and(|folder| folder.starts_with(path))
                    || Path::new(&one.name).starts_with(path)
            };
            let reads = |one: &Target| {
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

pub fn is_a_component(kustomization: &Path, tree: &Tree) -> bool {
    tree.documents(kustomization).iter().any(|document| document["kind"] == "Component")
}

/// The absolute path. Symlinks are resolved as far as the path exists.
pub fn resolved(typed: &str) -> PathBuf {
    let path = normalised(Path::new(typed));
    let real = path
        .ancestors()
        .find_map(|part| Some(std::fs::canonicalize(part).ok()?.join(path.strip_prefix(part).ok()?)));
    normalised(&real.unwrap_or(path))
}

/// The files and folders that a glob such as `overlays/*` matches. The GitHub Action has no shell that expands it.
fn matching(glob: &Path, tree: &Tree) -> BTreeSet<PathBuf> {
    let parts: Vec<_> = glob.iter().map(|part| WildMatch::new(&part.to_string_lossy())).collect();
    let fits = |file: &&PathBuf| {
        file.iter().count() >= parts.len()
            && parts.iter().zip(file.iter()).all(|(part, name)| part.matches(&name.to_string_lossy()))
    };
    tree.files.iter().filter(fits).map(|file| file.iter().take(parts.len()).collect()).collect()
}
