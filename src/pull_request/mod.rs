//! `check --base REF` and `patches --base REF`: a whole repository, against the commit at which the branch began.
//!
//! 1. `discovery` finds what each side deploys: overlays, charts, and what Flux and Argo CD objects declare.
//! 2. `pairs` matches each of those targets with its earlier self.
//! 3. `compare` renders both sides of each target that the change reaches, and checks one as an upgrade of the other.
//! 4. `report` points each finding at a changed line.

mod argo;
mod changed_lines;
mod compare;
mod discovery;
mod flux;
mod git;
mod lookup;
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
use self::repair::Edits;
use self::report::Reporter;
use self::scope::{PathFilter, resolved};
use self::tree::Tree;
use self::upgrade::Judging;
use self::workspace::{Workspace, side_by_side};
use crate::finding::{Finding, judge};
use crate::output::sources::{CheckedSource, SourceOutcome};
use crate::problem::{Error, Result, listed};
use crate::render::{ChartCache, temporary_folder};
use crate::run::delivery::{Audience, Response};
use crate::run::{Settings, say};

pub struct BranchRequest<'r> {
    /// The Git ref that the branch will be merged into.
    pub base: &'r str,
    pub paths: &'r [String],
    pub values: &'r [String],
    pub runs_functions: bool,
}

pub fn check(settings: &Settings, request: &BranchRequest, response: &mut Response) -> Result<()> {
    Branch::open(settings, request)?.check(&[], response)
}

/// Writes the patches, and then checks the repository with them. Two clusters may share a patched file and need
/// different patches, so the files are put back unless that check passes for every target that is built from them.
pub fn write_patches(settings: &Settings, request: &BranchRequest, response: &mut Response) -> Result<()> {
    let (branch, system) = (Branch::open(settings, request)?, settings.system);
    let workspace = branch.workspace()?;
    let scope = PathFilter::read(request.paths, request.values, &workspace)?;
    let mut edits = Edits::default();
    for pair in branch.pairs(&workspace, &scope)?.reached {
        edits.add_repair_of(branch.judging(&workspace), &pair, system)?;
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

/// The targets within the scope.
struct Pairs {
    reached: Vec<Pair>,
    unchanged: Vec<Pair>,
}

impl<'b> Branch<'b> {
    fn open(settings: &'b Settings, request: &'b BranchRequest) -> Result<Self> {
        let spec = &settings.config.spec;
        if spec.live || !spec.baseline.is_empty() {
            return Err(Error::new("with `--base` the baseline is the base commit, but the config sets `spec.baseline` or `spec.live`")
                .with_help("use a config without those, or leave out `--base` and pass the rendered manifests"));
        }
        let first = resolved(request.paths.first().map_or(".", String::as_str));
        let folder = first.ancestors().find(|folder| folder.is_dir()).unwrap_or(&first);
        let repository = Repository::around(folder, &resolved("."))?;
        let copy = temporary_folder()?;
        let base = repository.copy_commit(&repository.merge_base(request.base)?, copy.path())?;
        Ok(Self { settings, request, repository, copy, base, charts: ChartCache::new()? })
    }

    /// Reads the working tree afresh.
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

    fn judging<'j>(&'j self, workspace: &'j Workspace) -> Judging<'j> {
        let settings = self.settings;
        Judging {
            workspace,
            config: &settings.config,
            namespace: settings.namespace(),
            strip: &settings.options.strip,
        }
    }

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

    /// The check also covers whatever is built from the files in `also`.
    fn check(&self, also: &[PathBuf], response: &mut Response) -> Result<()> {
        let workspace = self.workspace()?;
        let mut scope = PathFilter::read(self.request.paths, self.request.values, &workspace)?;
        if !scope.paths.is_empty() {
            scope.paths.extend_from_slice(also);
        }
        let Pairs { reached, unchanged } = self.pairs(&workspace, &scope)?;
        let judging = self.judging(&workspace);
        let comparisons = side_by_side(&reached, |pair| compare(judging, &scope, pair));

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
            not_compared(format!("the submodule {} has moved, and its earlier commit is not checked out", submodule.display()))
                .with_help("run `git submodule update --init`, without `--depth`; for actions/checkout, set `submodules: true` and `fetch-depth: 0`")
        });
        response.findings.extend(judge(submodules.collect(), &self.settings.config.spec).findings);
        Ok(())
    }
}
