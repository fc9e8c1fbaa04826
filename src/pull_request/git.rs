//! Lists and copies a Git repository's files, with those of its submodules, and changes nothing in it.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::problem::{Error, Result};
use crate::system::programs::{output_of, outside_git_hooks};

pub struct Repository {
    pub root: PathBuf,
}

/// The result of copying a commit to a folder. Its paths are relative to the repository's root.
#[derive(Default)]
pub struct CopiedCommit {
    pub files: Vec<PathBuf>,
    /// The submodules that point at a different commit now, and whose earlier commit is not available in this clone.
    pub missing_submodules: Vec<PathBuf>,
}

impl Repository {
    /// Finds the repository that contains `folder`. If `folder` is in a submodule and the working directory is
    /// outside that submodule, returns the enclosing repository.
    pub fn around(folder: &Path, working_directory: &Path) -> Result<Self> {
        let at = |root: String| Self { root: std::fs::canonicalize(&root).unwrap_or(root.into()) };
        let mut repository =
            at(Self { root: folder.to_owned() }.git_output(&["rev-parse", "--show-toplevel"])?);
        while !working_directory.starts_with(&repository.root) {
            match repository.git_output(&["rev-parse", "--show-superproject-working-tree"])? {
                outer if outer.is_empty() => break,
                outer => repository = at(outer),
            }
        }
        Ok(repository)
    }

    /// Returns the commit at which the current branch left `reference`.
    pub fn merge_base(&self, reference: &str) -> Result<String> {
        let fail = |cause: String| {
            if self.git_output(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
            {
                Error::new(format!("{cause}, since this is a shallow clone"))
                    .with_help("run `git fetch --unshallow`; for actions/checkout, set `fetch-depth: 0`")
            } else {
                Error::new(cause).with_help(
                    "check the name; a branch that was fetched but never checked out is called `origin/NAME`",
                )
            }
        };
        let commit = self
            .git_output(&["rev-parse", "--verify", "--end-of-options", &format!("{reference}^{{commit}}")])
            .map_err(|_| fail(format!("git does not know `{reference}`")))?;
        self.git_output(&["merge-base", "HEAD", &commit])
            .map_err(|_| fail(format!("HEAD and `{reference}` have no commit in common")))
    }

    pub fn remote_urls(&self) -> Vec<String> {
        let settings = self.git_output(&["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
        settings.lines().filter_map(|line| Some(line.split_once(' ')?.1.to_owned())).collect()
    }

    /// Lists the files in the working tree, whether committed or not, except those that Git ignores.
    pub fn working_files(&self) -> Result<Vec<PathBuf>> {
        let listed = self.git_output(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        let mut files = Vec::new();
        for name in listed.split_terminator('\0') {
            if self.root.join(name).is_file() {
                files.push(name.into());
            } else if name.ends_with('/') {
                // Git lists a nested repository that is not a submodule with a trailing slash. Its files are not part
                // of this repository.
            } else if let Some(submodule) = self.submodule_at(name) {
                files.extend(submodule.working_files()?.iter().map(|file| Path::new(name).join(file)));
            }
        }
        Ok(files)
    }

    /// Checks a commit out into `folder`, with its submodules. It uses a temporary Git index, so the repository's own
    /// index is not changed.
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
        for entry in self.git_output(&["ls-tree", "-rz", commit])?.split_terminator('\0') {
            // An entry reads "100644 blob HASH\tPATH". That of a submodule reads "160000 commit HASH\tPATH".
            let Some((about, name)) = entry.split_once('\t') else { continue };
            let Some(pinned) = about.strip_prefix("160000 commit ") else {
                copied.files.push(name.into());
                continue;
            };
            let within = |paths: Vec<PathBuf>| paths.into_iter().map(move |path| Path::new(name).join(path));
            // A submodule that cannot be copied matters only if the branch has changed its commit.
            match self.submodule_at(name).map(|submodule| submodule.copy_commit(pinned, &folder.join(name))) {
                Some(Ok(inner)) => {
                    copied.files.extend(within(inner.files));
                    copied.missing_submodules.extend(within(inner.missing_submodules));
                }
                _ if self
                    .git_output(&["rev-parse", &format!(":./{name}")])
                    .is_ok_and(|now| now != pinned) =>
                {
                    copied.missing_submodules.push(name.into());
                }
                _ => {}
            }
        }
        Ok(copied)
    }

    /// Returns the submodule at this path, or `None` if none is checked out there.
    fn submodule_at(&self, name: &str) -> Option<Self> {
        let root = self.root.join(name);
        (root.join(".git").exists() && !root.is_symlink()).then_some(Self { root })
    }

    /// Runs `git` in this repository, and returns its output without the final newline.
    fn git_output(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&output_of(self.git().args(arguments))?).trim_end_matches('\n').to_owned())
    }

    fn git(&self) -> Command {
        let mut git = outside_git_hooks("git");
        git.current_dir(&self.root).env("GIT_OPTIONAL_LOCKS", "0");
        git
    }
}
