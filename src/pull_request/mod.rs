//! `check --base REF` and `patches --base REF`, which compare a whole repository with the commit that its branch
//! started from.
//!
//! The two *sides* are that base commit, which is taken to be running, and the working tree. A *target* is one thing
//! that the repository deploys, such as an overlay or a Flux HelmRelease. A target's *host* is the tool that renders
//! and applies it, such as Flux or Argo CD.
//!
//! 1. `discovery` finds what each side deploys: overlays, charts, and what Flux and Argo CD objects declare.
//! 2. `pairs` matches each target in the working tree with the same target in the base commit.
//! 3. `compare` renders both sides of each target that the branch changes, and checks the upgrade between them.
//! 4. `report` points each finding at a changed line.

mod argo;
mod changed_lines;
mod compare;
mod discovery;
mod flux;
mod git;
mod lookup;
mod loose_files;
mod pairs;
mod repair;
mod report;
mod roots;
mod scope;
mod target;
mod tree;
mod upgrade;
mod workspace;

use std::path::PathBuf;

use self::compare::{compare, not_compared};
use self::git::{CopiedCommit, Repository};
use self::pairs::Pair;
use self::repair::FileEdits;
use self::report::Reporter;
use self::scope::{PathFilter, resolved};
use self::tree::Tree;
use self::upgrade::UpgradeContext;
use self::workspace::{Workspace, in_parallel};
use crate::finding::{Finding, judge};
use crate::output::sources::{CheckedSource, SourceOutcome};
use crate::problem::{Error, Result, listed};
use crate::render::{ChartCache, temporary_folder};
use crate::run::delivery::{Audience, Response};
use crate::run::{Settings, say};

/// The command-line options of `check --base` and `patches --base`.
pub struct BranchRequest<'r> {
    /// The Git ref that the branch will be merged into.
    pub base: &'r str,
    /// The PATH arguments, which narrow the check. Empty for the whole repository.
    pub paths: &'r [String],
    /// The files of `--values`.
    pub values: &'r [String],
    /// Whether `--enable-exec` was passed, which lets kustomize run the functions that the branch names.
    pub runs_functions: bool,
}

/// Checks each target that the branch changes, and adds the findings to `response`.
pub fn check(settings: &Settings, request: &BranchRequest, response: &mut Response) -> Result<()> {
    Branch::open(settings, request)?.check(&[], response)
}

/// Writes the patches that keep the running selectors, and then checks the repository with those patches in it.
///
/// Two clusters may share a patched file and yet need different patches. So the check covers every target that is
/// built from a written file, and all the files are put back if it finds an error.
pub fn write_patches(settings: &Settings, request: &BranchRequest, response: &mut Response) -> Result<()> {
    let (branch, system) = (Branch::open(settings, request)?, settings.system);
    let workspace = branch.workspace()?;
    let scope = PathFilter::read(request.paths, request.values, &workspace)?;
    let mut edits = FileEdits::default();
    for pair in branch.pairs(&workspace, &scope)?.reached {
        edits.add_repair_of(branch.context(&workspace), &pair, system)?;
    }
    let written: Vec<_> = edits.files().map(|file| workspace.head.relative(file)).collect();
    edits.write(system)?;

    response.audience = Audience::Stderr;
    let outcome = branch.check(&written, response);
    if outcome.is_err() || response.findings.iter().any(Finding::is_error) {
        edits.undo(system)?;
        say(system, "No file was changed, because errors remain that patches do not repair.")?;
    } else if written.is_empty() {
        say(system, "No patch is needed.")?;
    } else {
        for file in written {
            say(system, &format!("Wrote {}.", file.display()))?;
        }
    }
    outcome
}

/// The repository, with a temporary copy of its base commit.
struct Branch<'b> {
    settings: &'b Settings<'b>,
    request: &'b BranchRequest<'b>,
    repository: Repository,
    copy: tempfile::TempDir,
    base: CopiedCommit,
    charts: ChartCache,
}

/// The targets that the PATH arguments cover, split into those that the branch changes and those that it does not.
struct Pairs {
    reached: Vec<Pair>,
    unchanged: Vec<Pair>,
}

impl<'b> Branch<'b> {
    fn open(settings: &'b Settings, request: &'b BranchRequest) -> Result<Self> {
        let spec = &settings.config.spec;
        if spec.live || !spec.baseline.is_empty() {
            return Err(Error::new("`--base` makes the base commit the baseline, but the config also sets `spec.baseline` or `spec.live`")
                .with_help("remove those fields from the config, or leave out `--base` and pass the rendered manifests"));
        }
        let first = resolved(request.paths.first().map_or(".", String::as_str));
        let folder = first.ancestors().find(|folder| folder.is_dir()).unwrap_or(&first);
        let repository = Repository::around(folder, &resolved("."))?;
        let copy = temporary_folder()?;
        let base = repository.copy_commit(&repository.merge_base(request.base)?, copy.path())?;
        Ok(Self { settings, request, repository, copy, base, charts: ChartCache::new()? })
    }

    /// Returns both sides. Each call reads the working tree again, and so sees the patches that have been written.
    fn workspace(&self) -> Result<Workspace<'_>> {
        let base_root = resolved(&self.copy.path().to_string_lossy());
        let base = Tree::new(base_root, format!("{}:", self.request.base), self.base.files.clone());
        let head = Tree::new(self.repository.root.clone(), String::new(), self.repository.working_files()?);
        let remote_urls = self.repository.remote_urls();
        Ok(Workspace::new(
            [base, head],
            &self.settings.kinds,
            remote_urls,
            &self.charts,
            self.request.runs_functions,
        ))
    }

    fn context<'j>(&'j self, workspace: &'j Workspace) -> UpgradeContext<'j> {
        let settings = self.settings;
        UpgradeContext {
            workspace,
            config: &settings.config,
            namespace: settings.namespace(),
            strip: &settings.options.strip,
        }
    }

    /// Finds the targets on both sides, and pairs them up. Fails if the PATH arguments cover no target.
    fn pairs(&self, workspace: &Workspace, scope: &PathFilter) -> Result<Pairs> {
        let all = discovery::discover(workspace, scope, self.settings.namespace());
        let is_covered = |pair: &Pair| pair.is_covered_by(scope, workspace);
        if !scope.paths.is_empty() && !all.iter().any(is_covered) {
            return Err(Error::new(format!(
                "there is no kustomization, chart or manifest in {}",
                listed(self.request.paths)
            )));
        }
        let (mut changed, mut unchanged): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|pair| pair.is_changed(workspace));
        pairs::follow_moves(workspace, &mut changed, is_covered);
        let (mut reached, only_renamed): (Vec<_>, Vec<_>) =
            changed.into_iter().partition(|pair| pair.is_changed(workspace));
        unchanged.extend(only_renamed);
        reached.retain(is_covered);
        unchanged.retain(is_covered);
        Ok(Pairs { reached, unchanged })
    }

    /// Compares the changed targets, and adds the findings to `response`. Targets that are built from the files in
    /// `also` are compared even if no PATH covers them.
    fn check(&self, also: &[PathBuf], response: &mut Response) -> Result<()> {
        let workspace = self.workspace()?;
        let mut scope = PathFilter::read(self.request.paths, self.request.values, &workspace)?;
        if !scope.paths.is_empty() {
            scope.paths.extend_from_slice(also);
        }
        let Pairs { reached, unchanged } = self.pairs(&workspace, &scope)?;
        let context = self.context(&workspace);
        let comparisons = in_parallel(&reached, |pair| compare(context, &scope, pair));

        response.compared = Some(0);
        let working_directory = workspace.head.relative(&resolved("."));
        let reporter = Reporter {
            workspace: &workspace,
            reference: self.request.base,
            working_directory: &working_directory,
        };
        reporter.report(reached.iter().zip(comparisons).collect(), response);
        let as_unchanged =
            |pair: &Pair| CheckedSource { name: pair.name(), outcome: SourceOutcome::Unchanged };
        response.sources.extend(unchanged.iter().map(as_unchanged));

        let submodules = self.base.missing_submodules.iter().map(|submodule| {
            not_compared(format!("the branch changes the commit of the submodule {}, and the earlier commit is not available to compare with", submodule.display()))
                .with_help("run `git submodule update --init`, without `--depth`; for actions/checkout, set `submodules: true` and `fetch-depth: 0`")
        });
        response.findings.extend(judge(submodules.collect(), &self.settings.config.spec).findings);
        Ok(())
    }
}
