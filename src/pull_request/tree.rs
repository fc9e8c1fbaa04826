//! Reads the files of either the base commit or the working tree. Paths are relative to the root of the repository,
//! unless a comment says otherwise.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::target::Recipe;
use crate::render::{ChartLocation, Inputs, ValuesSource, documents, kustomization_in, normalised};
use crate::system::memo::Memo;
use crate::yaml::Source;

pub type Files = Arc<BTreeSet<PathBuf>>;

/// The files of one side, with a cache of what has been read from them.
pub struct Tree {
    /// The absolute path of the working tree, or of the temporary copy of the base commit.
    pub root: PathBuf,
    /// What a message puts before a path, such as `origin/main:`. Empty for the working tree.
    pub prefix: String,
    pub files: BTreeSet<PathBuf>,
    texts: Memo<PathBuf, Arc<str>>,
    documents: Memo<PathBuf, Arc<[Value]>>,
    inputs: Memo<Recipe, Files>,
}

impl Tree {
    pub fn new(root: PathBuf, prefix: String, files: Vec<PathBuf>) -> Self {
        let (texts, documents, inputs) = Default::default();
        Self { root, prefix, files: files.into_iter().collect(), texts, documents, inputs }
    }

    /// Returns the file's text, or an empty string if the file is missing or is not text.
    pub fn text(&self, file: &Path) -> Arc<str> {
        self.texts.get(file.to_owned(), || {
            let source = fs::read(self.root.join(file)).ok().and_then(|bytes| Source::decode("", bytes).ok());
            source.map_or("".into(), |source| source.text.as_str().into())
        })
    }

    pub fn documents(&self, file: &Path) -> Arc<[Value]> {
        self.documents.get(file.to_owned(), || documents(&self.text(file)).into())
    }

    pub fn yaml_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(|file| is_yaml(file))
    }

    pub fn files_under<'t>(&'t self, folder: &'t Path) -> impl Iterator<Item = &'t PathBuf> {
        self.files.range(folder.to_owned()..).take_while(move |file| file.starts_with(folder))
    }

    /// Returns the folder's `kustomization.yaml`, `kustomization.yml` or `Kustomization`, if it has one.
    pub fn kustomization_in(&self, folder: &Path) -> Option<PathBuf> {
        Some(self.relative(&kustomization_in(&self.root.join(folder))?))
    }

    pub fn has_chart_in(&self, folder: &Path) -> bool {
        self.root.join(folder).join("Chart.yaml").is_file()
    }

    /// Resolves a path that a Flux or Argo CD object names, such as `./apps/prod`, against `folder`. Returns `None`
    /// if the path does not exist, or leads out of the repository.
    pub fn find(&self, folder: &Path, named: &str) -> Option<PathBuf> {
        let path = normalised(&self.root.join(folder).join(named.trim_start_matches('/')));
        (path.starts_with(&self.root) && path.exists()).then(|| self.relative(&path))
    }

    /// Makes an absolute path relative to the repository's root. A path outside the repository stays absolute.
    pub fn relative(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).unwrap_or(path).to_owned()
    }

    /// The files that rendering the recipe reads.
    pub fn inputs_of(&self, recipe: &Recipe) -> Files {
        self.inputs.get(recipe.clone(), || {
            let mut inputs = Inputs::default();
            match recipe {
                Recipe::Kustomization { folder, edits } => {
                    inputs = Inputs::of_kustomization(&self.root.join(folder), edits);
                }
                Recipe::Manifests(files) => files.iter().for_each(|file| inputs.add(&self.root.join(file))),
                Recipe::Release(release) => {
                    if let ChartLocation::Folder(folder) = &release.chart {
                        inputs.add_whole_folder(&self.root.join(folder));
                    }
                    for values in &release.values {
                        if let ValuesSource::File(file) = values {
                            inputs.add(&self.root.join(file));
                        }
                    }
                }
                Recipe::Unknown { .. } => {}
            }
            Arc::new(inputs.files.iter().map(|file| self.relative(file)).collect())
        })
    }

    /// Rewrites the absolute paths in a message as paths in the repository. For example, `/tmp/x1/base/web.yaml` in
    /// the copy of the base commit becomes `origin/main:base/web.yaml`.
    pub fn without_root(&self, message: &str) -> String {
        let root = self.root.to_string_lossy();
        message.replace(&format!("{root}/"), &self.prefix).replace(&*root, &format!("{}.", self.prefix))
    }
}

/// Whether the file's extension is that of YAML or of JSON, which is valid YAML.
pub fn is_yaml(file: &Path) -> bool {
    file.extension().is_some_and(|extension| {
        ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    })
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

/// Formats a path for a message. The root of the repository is shown as `.`.
pub fn shown(path: &Path) -> String {
    if path.as_os_str().is_empty() { ".".to_owned() } else { path.to_string_lossy().into_owned() }
}
