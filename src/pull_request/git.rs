//! Copies of a git repository's files, made without changing anything in it.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::problem::{Error, Result};
use crate::system::programs::output_of;

pub struct Repository {
    pub root: PathBuf,
}

impl Repository {
    pub fn around(folder: &Path) -> Result<Self> {
        let root = text_of(Command::new("git").current_dir(folder).args(["rev-parse", "--show-toplevel"]))?;
        Ok(Self { root: std::fs::canonicalize(&root).unwrap_or(root.into()) })
    }

    /// The commit at which the present branch left `reference`.
    pub fn merge_base(&self, reference: &str) -> Result<String> {
        let commit = text_of(self.git().args([
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{reference}^{{commit}}"),
        ]));
        let is_shallow = || {
            text_of(self.git().args(["rev-parse", "--is-shallow-repository"]))
                .is_ok_and(|answer| answer == "true")
        };
        let fail = |cause: String| {
            if is_shallow() {
                Error::new(format!("{cause}, since this is a shallow clone"))
                    .with_help("run `git fetch --unshallow`; for actions/checkout, set `fetch-depth: 0`")
            } else {
                Error::new(cause).with_help("a branch that was only fetched is called `origin/NAME`")
            }
        };
        let commit = commit.map_err(|_| fail(format!("git does not know `{reference}`")))?;
        text_of(self.git().args(["merge-base", "HEAD", &commit]))
            .map_err(|_| fail(format!("HEAD and `{reference}` have no commit in common")))
    }

    /// Through an index of its own, beside `folder`.
    pub fn copy_commit(&self, commit: &str, folder: &Path) -> Result<()> {
        let index = folder.with_extension("index");
        let git = |arguments: &[&str]| output_of(self.git().env("GIT_INDEX_FILE", &index).args(arguments));
        git(&["read-tree", commit])?;
        git(&[
            "checkout-index",
            "--all",
            "--ignore-skip-worktree-bits",
            &format!("--prefix={}/", folder.display()),
        ])
        .map(drop)
    }

    /// The YAML files that have this text, committed or not.
    pub fn files_with(&self, text: &str) -> Vec<PathBuf> {
        let patterns = ["*.yaml", "*.yml", "*.json", "*Kustomization"];
        // git fails where it finds nothing.
        let found = text_of(self.git().args(["grep", "--untracked", "-lzF", text, "--"]).args(patterns))
            .unwrap_or_default();
        found.split_terminator('\0').map(|file| self.root.join(file)).collect()
    }

    fn git(&self) -> Command {
        let mut git = Command::new("git");
        git.current_dir(&self.root).env("GIT_OPTIONAL_LOCKS", "0");
        git
    }
}

fn text_of(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&output_of(command)?).trim_end_matches('\n').to_owned())
}
