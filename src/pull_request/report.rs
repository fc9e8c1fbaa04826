//! Merges the comparisons of all targets into one report. Each finding points at a file in the repository, and a
//! finding that several targets share is listed once.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use super::changed_lines::ChangedLines;
use super::compare::{TargetComparison, changed_words};
use super::pairs::Pair;
use super::repair::PatchFile;
use super::target::{DeployTarget, Recipe};
use super::tree::shown;
use super::workspace::Workspace;
use crate::finding::Finding;
use crate::model::Id;
use crate::output::sources::CheckedSource;
use crate::problem::Rule;
use crate::run::delivery::Response;

/// The labels of the two notes that show a field's new value and its running value.
const COMPARED_VALUES: [&str; 2] = ["rendered", "running"];

/// One finding, and all the targets that have it.
struct ReportRow {
    finding: Finding,
    targets: IndexSet<String>,
    /// Whether another target has different `running` or `rendered` values from the first target, whose values the
    /// finding shows.
    values_differ: bool,
    /// The PATH arguments with which `patches --base` would repair the finding.
    patchable: BTreeSet<PathBuf>,
}

pub struct Reporter<'r> {
    pub workspace: &'r Workspace<'r>,
    /// The Git ref of `--base`, for the commands that the report suggests.
    pub reference: &'r str,
    /// The user's working directory. It is relative to the repository's root, or absolute if it is outside the
    /// repository.
    pub working_directory: &'r Path,
}

impl Reporter<'_> {
    pub fn report(&self, compared: Vec<(&Pair, TargetComparison)>, response: &mut Response) {
        let changed_lines = ChangedLines::new(self.workspace);
        let mut rows = IndexMap::<_, ReportRow>::new();
        let mut listed = IndexSet::new();
        for (pair, comparison) in compared {
            response.sources.push(CheckedSource { name: pair.name(), outcome: comparison.outcome });
            response.compared = Some(response.compared.unwrap_or(0) + comparison.compared);
            let restored = |text: &mut String| {
                *text = comparison.placeholders.restored(&self.workspace.head.without_root(text))
            };
            for mut workload in comparison.workloads {
                workload.selectors.iter_mut().flatten().for_each(restored);
                if listed.insert((workload.id.clone(), workload.selectors.clone())) {
                    response.workloads.push(workload);
                }
            }
            let Some(now) = &pair.now else { continue };
            for mut finding in comparison.findings {
                if !matches!(now.rendering.recipe, Recipe::Manifests(_)) || finding.location.is_none() {
                    finding.relocate(changed_lines.cause_of(&finding, pair, now));
                }
                finding.notes.retain(|(label, _)| *label != "baseline");
                finding.notes.iter_mut().for_each(|(_, fact)| restored(fact));
                restored(&mut finding.message);
                let patchable = self.advise(&mut finding, now);
                let row = rows.entry(row_key(&finding)).or_insert_with(|| ReportRow {
                    finding: finding.clone(),
                    targets: IndexSet::new(),
                    values_differ: false,
                    patchable: BTreeSet::new(),
                });
                if row.finding.object_id() != finding.object_id() {
                    drop_namespace(&mut row.finding);
                }
                row.values_differ |= row.finding.notes != finding.notes;
                row.targets.insert(pair.name());
                row.patchable.extend(patchable);
            }
        }
        response.findings.extend(rows.into_values().map(|row| self.finished(row)));
    }

    /// For a repairable error, returns the PATH with which `patches --base` can repair it. If the target is declared
    /// by Flux or Argo CD and cannot be patched, replaces the finding's help with other advice.
    fn advise(&self, finding: &mut Finding, target: &DeployTarget) -> Option<PathBuf> {
        if !finding.notes.iter().any(|(label, fact)| *label == "repairable" && fact == "yes")
            || !finding.is_error()
        {
            return None;
        }
        let file = PatchFile::of(target, self.workspace);
        if file.is_none() && target.declaration.is_some() {
            let help = "change the values or the manifests to keep the old labels, or install `selector-guard webhook`; if the change is deliberate, see `selector-guard migrate`";
            finding.help = Some(help.into());
        }
        file.map(|file| file.path_for_the_command())
    }

    /// Completes a row's finding with the names of its targets, and with the `patches --base` command that repairs
    /// it.
    fn finished(&self, ReportRow { mut finding, targets, values_differ, patchable }: ReportRow) -> Finding {
        if !patchable.is_empty() {
            let paths: Vec<_> = patchable.iter().map(|path| self.as_typed(path)).collect();
            let words = ["selector-guard", "patches", "--base", self.reference]
                .into_iter()
                .chain(paths.iter().map(String::as_str));
            let command = shlex::try_join(words).unwrap_or_default();
            let help = format!(
                "to keep the running selector, run `{command}`; if the change is deliberate, see `selector-guard migrate`"
            );
            finding.help = Some(help.into());
        }
        let names: Vec<_> = targets.into_iter().collect();
        if values_differ {
            for (_, value) in finding.notes.iter_mut().filter(|(label, _)| COMPARED_VALUES.contains(label)) {
                *value += &format!(" (in {})", names[0]);
            }
        }
        let is_named_already = matches!(finding.rule, Rule::NotCompared | Rule::UnusableInput)
            && matches!(&names[..], [only] if finding.message.starts_with(only));
        if !is_named_already {
            finding.notes.insert(0, ("in", names.join(", ")));
        }
        finding
    }

    /// Converts a path in the repository to the path that the user would type in their working directory.
    fn as_typed(&self, path: &Path) -> String {
        if self.working_directory.is_absolute() {
            return shown(&self.workspace.head.root.join(path));
        }
        let shared = path.iter().zip(self.working_directory).take_while(|(one, other)| one == other).count();
        let upwards = self.working_directory.iter().skip(shared).map(|_| "..".as_ref());
        let typed = shown(&upwards.chain(path.iter().skip(shared)).collect::<PathBuf>());
        if typed.starts_with('-') { format!("./{typed}") } else { typed }
    }
}

/// Returns the key by which findings are merged into one row.
///
/// Forty overlays that get the same error from one changed line should share a row. So the key leaves out the
/// namespace, and the labels that have not changed, such as `env=prod`.
fn row_key(finding: &Finding) -> impl Eq + std::hash::Hash + use<> {
    let mut anywhere = finding.clone();
    drop_namespace(&mut anywhere);
    let change: Vec<_> = changed_words(&finding.notes).into_iter().map(String::from).collect();
    anywhere.notes.retain(|(label, _)| !COMPARED_VALUES.contains(label));
    let place = anywhere.location.map(|location| location.to_string());
    (anywhere.message, anywhere.notes, change, anywhere.severity as u8, place)
}

/// Removes the namespace from a finding's object and message, for a row that covers several namespaces.
fn drop_namespace(finding: &mut Finding) {
    if let Some(subject) = &mut finding.subject {
        let id = Id { namespace: None, ..subject.id.clone() };
        finding.message = finding.message.replacen(&subject.id.to_string(), &id.to_string(), 1);
        subject.id = id;
    }
}
