//! Puts the comparisons of all targets into one report, in the terms of the repository.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use super::changed_lines::ChangedLines;
use super::compare::{Comparison, changed_words};
use super::pairs::Pair;
use super::repair::PatchFile;
use super::target::{Recipe, Target};
use super::tree::shown;
use super::workspace::Workspace;
use crate::finding::Finding;
use crate::model::Id;
use crate::output::sources::CheckedSource;
use crate::problem::Rule;
use crate::run::delivery::Response;

const COMPARED_VALUES: [&str; 2] = ["rendered", "running"];

/// One finding, and all the targets that have it.
struct Row {
    finding: Finding,
    targets: IndexSet<String>,
    /// The values that the finding shows are those of the first target, and some other target has others.
    values_differ: bool,
    /// The paths for which `patches --base` repairs it.
    patchable: BTreeSet<PathBuf>,
}

pub struct Reporter<'r> {
    pub workspace: &'r Workspace<'r>,
    pub reference: &'r str,
    /// Relative to the repository, if it is inside that.
    pub working_directory: &'r Path,
}

impl Reporter<'_> {
    pub fn report(&self, compared: Vec<(&Pair, Comparison)>, response: &mut Response) {
        let changed_lines = ChangedLines::new(self.workspace);
        let mut rows = IndexMap::<_, Row>::new();
        for (pair, comparison) in compared {
            response.sources.push(CheckedSource { name: pair.name(), outcome: comparison.outcome });
            response.compared = Some(response.compared.unwrap_or(0) + comparison.compared);
            let restored = |text: &mut String| {
                *text = comparison.placeholders.restored(&self.workspace.head.without_root(text))
            };
            for mut workload in comparison.workloads {
                workload.selectors.iter_mut().flatten().for_each(restored);
                if response
                    .workloads
                    .iter()
                    .all(|known| (&known.id, &known.selectors) != (&workload.id, &workload.selectors))
                {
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
                let row = rows.entry(sameness(&finding)).or_insert_with(|| Row {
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

    /// Gives a repairable finding the advice that fits its host. Returns the path, if `patches --base` can repair it.
    fn advise(&self, finding: &mut Finding, target: &Target) -> Option<PathBuf> {
        if !finding.notes.iter().any(|(label, fact)| *label == "repairable" && fact == "yes")
            || !finding.is_error()
        {
            return None;
        }
        let file = PatchFile::of(target, self.workspace);
        if file.is_none() && target.declaration.is_some() {
            let help = "keep the old labels through the values or the manifests, or install `selector-guard webhook`; if the change is deliberate, see `selector-guard migrate`";
            finding.help = Some(help.into());
        }
        file.map(|file| file.path_for_the_command())
    }

    fn finished(&self, Row { mut finding, targets, values_differ, patchable }: Row) -> Finding {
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

    /// A path of the repository, as the user would type it in their working directory.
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

/// Forty overlays that get the same error from one changed line share a row. Their namespaces may differ, and so may
/// the labels that have not changed, such as `env=prod`.
fn sameness(finding: &Finding) -> impl Eq + std::hash::Hash + use<> {
    let mut anywhere = finding.clone();
    drop_namespace(&mut anywhere);
    let change: Vec<_> = changed_words(&finding.notes).into_iter().map(String::from).collect();
    anywhere.notes.retain(|(label, _)| !COMPARED_VALUES.contains(label));
    let place = anywhere.location.map(|location| location.to_string());
    (anywhere.message, anywhere.notes, change, anywhere.severity as u8, place)
}

fn drop_namespace(finding: &mut Finding) {
    if let Some(subject) = &mut finding.subject {
        let id = Id { namespace: None, ..subject.id.clone() };
        finding.message = finding.message.replacen(&subject.id.to_string(), &id.to_string(), 1);
        subject.id = id;
    }
}
