//! Finds the changed line that is most likely to have caused a finding.
//!
//! A finding is about rendered manifests, which are not a file that a reviewer can open. But its cause is among the
//! lines that the branch has changed. If a selector has gained `team=retail`, the best guess is the changed line that
//! says `team: retail`. After a chart upgrade no line has that label, and the best guess is the changed `version:` in
//! the HelmRelease.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use similar::{DiffTag, TextDiff};

use super::compare::{changed_words, label_words};
use super::pairs::Pair;
use super::target::{DeployTarget, name_of};
use super::tree::is_yaml;
use super::workspace::Workspace;
use crate::finding::Finding;
use crate::render::documents;
use crate::system::memo::Memo;
use crate::yaml::{self, Location, Source};

const VERSION_FIELDS: [&str; 6] = ["version", "targetRevision", "tag", "semver", "digest", "ref"];

pub struct ChangedLines<'c> {
    workspace: &'c Workspace<'c>,
    files: Memo<PathBuf, Option<Arc<ChangedFile>>>,
}

struct ChangedFile {
    source: Arc<Source>,
    lines: Vec<ChangedLine>,
    /// The byte range of each YAML document in the file, and the document's `metadata.name`.
    documents: Vec<(Range<usize>, String)>,
}

struct ChangedLine {
    /// The byte offset of the line in the working tree's file, after its indentation.
    offset: usize,
    /// The words of an added line. Removed lines have no place in the new file, so their words are recorded at the
    /// line that replaces or follows them.
    words: BTreeSet<String>,
}

impl<'c> ChangedLines<'c> {
    pub fn new(workspace: &'c Workspace<'c>) -> Self {
        Self { workspace, files: Memo::default() }
    }

    /// Returns the changed line that most likely caused the finding, or else the start of the target's main file.
    ///
    /// The location is an empty range, so that the report does not quote the line. A line of Helm values could hold a
    /// password.
    pub fn cause_of(&self, finding: &Finding, pair: &Pair, now: &DeployTarget) -> Option<Location> {
        let labels = changed_words(&finding.notes);
        let declared_as = now.declaration.as_ref().map(|declaration| name_of(&declaration.object));
        let names: Vec<_> =
            declared_as.into_iter().chain(finding.object_id().map(|id| id.name.as_str())).collect();
        let mut best: Option<(_, Location)> = None;
        for file in self.suspects(pair, now).iter().filter_map(|file| self.read(file)) {
            for line in &file.lines {
                let document = file.documents.iter().find(|(range, _)| line.offset < range.end);
                // In order of importance: the file is not documentation, the line has the labels that changed, its
                // document is the finding's object or the HelmRelease or Application, and it sets a version.
                let score = (
                    ![".md", ".txt"].iter().any(|prose| file.source.name.ends_with(prose)),
                    labels.iter().filter(|label| line.words.contains(**label)).count(),
                    document.is_some_and(|(_, name)| names.contains(&name.as_str())),
                    VERSION_FIELDS.iter().any(|field| line.words.contains(*field)),
                );
                if best.as_ref().is_none_or(|(highest, _)| score > *highest) {
                    best = Some((score, file.source.locate(line.offset..line.offset)));
                }
            }
        }
        let main_file = || Some(self.read(&now.main_file(&self.workspace.head)?)?.source.locate(0..0));
        best.map(|(_, location)| location).or_else(main_file)
    }

    /// Returns the changed files that may have caused a finding in this target. These are the target's own input
    /// files. If the Flux or Argo CD object that declares the target is new or renders it differently, they also
    /// include the changed files of the nearest parent target that has any.
    fn suspects(&self, pair: &Pair, now: &DeployTarget) -> Vec<PathBuf> {
        let workspace = self.workspace;
        let mut files: Vec<_> = workspace.changed_inputs(now).cloned().collect();
        if now.declaration.is_some() && pair.then.as_ref().is_none_or(|then| then.rendering != now.rendering)
        {
            let mut above = now
                .ancestry()
                .skip(1)
                .map(|ancestor| workspace.changed_inputs(ancestor).cloned().collect::<Vec<_>>());
            // If no parent's file has changed, the cause is a Flux source or a ConfigMap in some other folder.
            let anywhere = || {
                workspace
                    .head
                    .files
                    .iter()
                    .filter(|file| is_yaml(file) && workspace.is_changed(file))
                    .cloned()
                    .collect()
            };
            files.extend(above.find(|changed| !changed.is_empty()).unwrap_or_else(anywhere));
        }
        files
    }

    fn read(&self, file: &Path) -> Option<Arc<ChangedFile>> {
        self.files.get(file.to_owned(), || {
            let (old, new) = (self.workspace.base.text(file), self.workspace.head.text(file));
            let name_in = |range| documents(&new[range]).first().map(name_of).unwrap_or_default().to_owned();
            let ranges = yaml::documents(&new, 0..new.len()).into_iter();
            let documents = ranges.map(|range| (range.clone(), name_in(range))).collect();
            let source = Source::from_text(&file.to_string_lossy(), &*new).ok()?;
            Some(Arc::new(ChangedFile { source, lines: changed_lines(&old, &new), documents }))
        })
    }
}

/// Diffs two versions of a file, and returns the lines that differ, with their positions in the new version.
fn changed_lines(old: &str, new: &str) -> Vec<ChangedLine> {
    // A large file that was rewritten takes long to diff exactly, and a coarser diff does just as well here.
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(old, new);
    let mut offsets = Vec::new();
    let mut start = 0;
    for line in diff.new_slices() {
        offsets.push(start + line.len() - line.trim_start_matches(' ').len());
        start += line.len();
    }
    let words = |lines: &[&str]| lines.iter().flat_map(|line| label_words(line)).map(String::from).collect();
    let mut changed = Vec::new();
    for (tag, removed, added) in diff.ops().iter().map(|operation| operation.as_tag_tuple()) {
        if tag == DiffTag::Equal {
            continue;
        }
        for number in added.clone() {
            changed.push(ChangedLine {
                offset: offsets[number],
                words: words(&diff.new_slices()[number..=number]),
            });
        }
        if !removed.is_empty()
            && let Some(offset) = offsets.get(added.start).or(offsets.last())
        {
            changed.push(ChangedLine { offset: *offset, words: words(&diff.old_slices()[removed]) });
        }
    }
    changed
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_removed_line_is_found_at_the_line_that_follows_it() {
        let changed = super::changed_lines("labels:\n  team: a\n  app: web\n", "labels:\n  app: web\n");
        assert_eq!((changed.len(), changed[0].offset), (1, "labels:\n  ".len()));
        assert!(changed[0].words.contains("team"));
    }
}
