//! Lists what `check --base` did with each overlay, chart or HelmRelease in a repository, so that a passing check
//! shows what it covered.

use serde::Serialize;

use crate::problem::listed;

/// One thing that the repository deploys, such as an overlay, a chart or a HelmRelease, and whether it was compared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CheckedSource {
    pub name: String,
    pub outcome: SourceOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SourceOutcome {
    Compared,
    NotCompared,
    New,
    Removed,
    Unchanged,
}

/// Returns one line for each outcome that occurred, such as "compared: overlays/east, overlays/west".
pub fn lines(sources: &[CheckedSource]) -> Vec<String> {
    let labels = [
        (SourceOutcome::Compared, "compared"),
        (SourceOutcome::NotCompared, "changed, but not compared"),
        (SourceOutcome::New, "new"),
        (SourceOutcome::Removed, "removed"),
        (SourceOutcome::Unchanged, "not reached by this change"),
    ];
    let mut lines = Vec::new();
    for (outcome, label) in labels {
        let names: Vec<_> =
            sources.iter().filter(|one| one.outcome == outcome).map(|one| &one.name).collect();
        if !names.is_empty() {
            lines.push(format!("{label}: {}", listed(names)));
        }
    }
    lines
}
