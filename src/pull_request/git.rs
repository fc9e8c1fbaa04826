//! Lists and copies a Git repository's files, with those of its submodules, and changes nothing in it.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::problem::{Error, Result};
use crate::system::programs::{output_of, outside_git_hooks};

pub struct Repository {
    pub root: PathBuf,
}

/// The files of a commit that has been copied. Their paths are relative to the repository.
#[derive(Default)]
pub struct CopiedCommit {
    pub files: Vec<PathBuf>,
    /// The submodules that have moved since that commit, and whose earlier files Git does not have here.
    pub missing_submodules: Vec<PathBuf>,
}

impl Repository {
    /// A folder in a submodule belongs to the repository around the submodule, if that is where the user stands.
    pub fn around(folder: &Path, working_directory: &Path) -> Result<Self> {
        let at = |root: String| Self { root: std::fs::canonicalize(&root).unwrap_or(root.into()) };
        let mut repository = at(Self { root: folder.to_owned() }.ask(&["rev-parse", "--show-toplevel"])?);
        while !working_directory.starts_with(&repository.root) {
            match repository.ask(&["rev-parse", "--show-superproject-working-tree"])? {
                outer if outer.is_empty() => break,
                outer => repository = at(outer),
            }
        }
        Ok(repository)
    }

    /// The commit at which the present branch left `reference`.
    pub fn merge_base(&self, reference: &str) -> Result<String> {
        let fail = |cause: String| {
            if self.ask(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true") {
                Error::new(format!("{cause}, since this is a shallow clone"))
                    .with_help("run `git fetch --unshallow`; for actions/checkout, set `fetch-depth: 0`")
            } else {
                Error::new(cause).with_help("a branch that was only fetched is called `origin/NAME`")
            }
        };
        let commit = self
            .ask(&["rev-parse", "--verify", "--end-of-options", &format!("{reference}^{{commit}}")])
            .map_err(|_| fail(format!("git does not know `{reference}`")))?;
        self.ask(&["merge-base", "HEAD", &commit])
            .map_err(|_| fail(format!("HEAD and `{reference}` have no commit in common")))
    }

    pub fn remote_urls(&self) -> Vec<String> {
        let settings = self.ask(&["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
        settings.lines().filter_map(|line| Some(line.split_once(' ')?.1.to_owned())).collect()
    }

    /// The files in the working tree, committed or not, but without those that Git ignores.
    pub fn working_files(&self) -> Result<Vec<PathBuf>> {
        let listed = self.ask(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        let mut files = Vec::new();
        for name in listed.split_terminator('\0') {
            if self.root.join(name).is_file() {
                files.push(name.into());
            } else if name.ends_with('/') {
                // Another repository that only happens to lie in this folder.
            } else if let Some(submodule) = self.submodule_at(name) {
                files.extend(submodule.working_files()?.iter().map(|file| Path::new(name).join(file)));
            }
        }
        Ok(files)
    }

    /// Checks a commit out into `folder`. That goes through an index of its own, so the repository's is untouched.
    pub fn copy_commit(&self, commit: &str, folder: &Path) -> Result<CopiedCommit> {
        let scratch = crate::render::temporary_folder()?;
        for arguments in [
            &["read-tree", commit][..],
            &["checkout-index", "--all", &format!("--prefix={}/", folder.display())],
        ] {
            let mut git = self.git();
            git.args([
                "-c",
                "core.sparseCheckout=false",
                "-c",
                "core.splitIndex=false",
                "-c",
                "submodule.recurse=false",
            ]);
            output_of(git.env("GIT_INDEX_FILE", scratch.path().join("index")).args(arguments))?;
        }
        let mut copied = CopiedCommit::default();
        for entry in self.ask(&["ls-tree", "-rz", commit])?.split_terminator('\0') {
            // An entry reads "100644 blob HASH\tPATH". That of a submodule reads "160000 commit HASH\tPATH".
            let Some((about, name)) = entry.split_once('\t') else { continue };
            let Some(pinned) = about.strip_prefix("160000 commit ") else {
                copied.files.push(name.into());
                continue;
            };
            let within = |paths: Vec<PathBuf>| paths.into_iter().map(move |path| Path::new(name).join(path));
            match self.submodule_at(name).map(|submodule| submodule.copy_commit(pinned, &folder.join(name))) {
                Some(Ok(inner)) => {
                    copied.files.extend(within(inner.files));
                    copied.missing_submodules.extend(within(inner.missing_submodules));
                }
                _ if self.ask(&["rev-parse", &format!(":./{name}")]).is_ok_and(|now| now != pinned) => {
                    copied.missing_submodules.push(name.into());
                }
                _ => {}
            }
        }
        Ok(copied)
    }

    /// `None` if no submodule is checked out there.
    fn submodule_at(&self, name: &str) -> Option<Self> {
        let root = self.root.join(name);
        (root.join(".git").exists() && !root.is_symlink()).then_some(Self { root })
    }

    fn ask(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&output_of(self.git().args(arguments))?).trim_end_matches('\n').to_owned())
    }

    fn git(&self) -> Command {
        let mut git = outside_git_hooks("git");
        git.current_dir(&self.root).env("GIT_OPTIONAL_LOCKS", "0");
        git
    }
}
