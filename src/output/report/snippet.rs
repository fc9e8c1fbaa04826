//! Formats one finding as text in the style of a compiler error, with the lines of YAML that it is about.

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet, Title};

use super::inert;
use crate::finding::ACCEPT_NOTE;
use crate::finding::{Finding, Severity};
use crate::problem::Rule;

pub struct Printer {
    renderer: Renderer,
}

impl Printer {
    pub fn new(colour: bool) -> Self {
        Self { renderer: if colour { Renderer::styled() } else { Renderer::plain() } }
    }

    /// Formats a finding briefly: its message and location on one line, and `help` on the next.
    pub fn in_brief(&self, finding: &Finding, help: Option<&str>) -> String {
        let place = finding.location.as_ref().map(|location| format!(" ({location})")).unwrap_or_default();
        self.without_snippet(title(finding, &place), help_line(finding, help))
    }

    /// Formats a finding with its YAML excerpt, its notes and `help`.
    pub fn in_full(&self, finding: &Finding, help: Option<&str>) -> String {
        let notes = finding.notes.iter().filter(|(label, _)| *label != ACCEPT_NOTE);
        let width = notes.clone().map(|(label, _)| label.len()).max().unwrap_or(0);
        let notes = notes.map(|(label, fact)| (*label, " ".repeat(width - label.len()) + &inert(fact)));
        let notes = notes.chain(help_line(finding, help));
        let Some(location) = &finding.location else {
            return self.without_snippet(title(finding, ""), notes);
        };
        let file = inert(location.file());
        let excerpt = if finding.is_quoted() { location.excerpt() } else { None };
        let place: Element = match excerpt {
            Some(excerpt) => {
                let excerpt = printable(&excerpt);
                let field = excerpt.len() - excerpt.trim_start().len()..excerpt.len();
                let snippet = Snippet::source(excerpt).line_start(location.line()).path(file);
                snippet.fold(false).annotation(AnnotationKind::Primary.span(field)).into()
            }
            None => Origin::path(file).line(location.line()).char_column(location.column()).into(),
        };
        let notes = notes.map(|(label, fact)| Level::NOTE.with_name(label).message(fact));
        self.renderer.render(&[Group::with_title(title(finding, "")).element(place).elements(notes)])
    }

    /// Formats a title and notes with no excerpt. The notes are appended here, because `annotate_snippets` would
    /// print an empty gutter line above them.
    fn without_snippet(
        &self,
        title: Title,
        notes: impl IntoIterator<Item = (&'static str, String)>,
    ) -> String {
        let first_line = self.renderer.render(&[Group::with_title(title)]);
        notes.into_iter().fold(first_line, |text, (label, fact)| format!("{text}\n  = {label}: {fact}"))
    }
}

/// Returns the label and text of the `help` line: `help`, followed by how to `--accept` the finding if it has such a
/// note.
fn help_line(finding: &Finding, help: Option<&str>) -> Option<(&'static str, String)> {
    let accept = finding.notes.iter().filter(|(label, _)| *label == ACCEPT_NOTE).map(|(_, how)| how.as_str());
    let parts: Vec<_> = help.into_iter().chain(accept).collect();
    (!parts.is_empty()).then(|| ("help", inert(&parts.join("; "))))
}

fn title(finding: &Finding, suffix: &str) -> Title<'static> {
    let level = match finding.severity {
        Severity::Info => Level::INFO,
        Severity::Warning => Level::WARNING,
        Severity::Error => Level::ERROR,
    };
    let title = level.primary_title(inert(&format!("{}{suffix}", finding.message)));
    if finding.rule == Rule::UnusableInput { title } else { title.id(finding.rule.name()) }
}

/// Replaces the non-ASCII control characters and line separators in an excerpt with visible characters, so that they
/// cannot affect the terminal. `annotate_snippets` does this only for ASCII control characters.
fn printable(excerpt: &str) -> String {
    let defuse = |character: char| match character {
        '\u{80}'..='\u{9f}' => '¿',
        '\u{2028}' | '\u{2029}' => '␤',
        other => other,
    };
    excerpt.chars().map(defuse).collect()
}
