//! One finding as text, in the manner of a compiler.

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

    /// Its message and its place, and `help` below.
    pub fn in_brief(&self, finding: &Finding, help: Option<&str>) -> String {
        let place = finding.location.as_ref().map(|location| format!(" ({location})")).unwrap_or_default();
        self.without_snippet(title(finding, &place), help_line(finding, help))
    }

    /// With its snippet and its notes.
    pub fn in_full(&self, finding: &Finding, help: Option<&str>) -> String {
        let notes = finding.notes.iter().filter(|(label, _)| *label != ACCEPT_NOTE);
        let width = notes.clone().map(|(label, _)| label.len()).max().unwrap_or(0);
        let notes = notes.map(|(label, fact)| (*label, " ".repeat(width - label.len()) + &inert(fact)));
        let notes = notes.chain(help_line(finding, help));
        let Some(location) = &finding.location else {
            return self.without_snippet(title(finding, ""), notes);
        };
        let file = inert(location.file());
        let place: Element = match finding.is_quoted().then(|| location.excerpt()).flatten() {
            Some(excerpt) => {
                let excerpt = shown(&excerpt);
                let field = excerpt.len() - excerpt.trim_start().len()..excerpt.len();
                let snippet = Snippet::source(excerpt).line_start(location.line()).path(file);
                snippet.fold(false).annotation(AnnotationKind::Primary.span(field)).into()
            }
            None => Origin::path(file).line(location.line()).char_column(location.column()).into(),
        };
        let notes = notes.map(|(label, fact)| Level::NOTE.with_name(label).message(fact));
        self.renderer.render(&[Group::with_title(title(finding, "")).element(place).elements(notes)])
    }

    /// The renderer would put an empty gutter line above the notes.
    fn without_snippet(
        &self,
        title: Title,
        notes: impl IntoIterator<Item = (&'static str, String)>,
    ) -> String {
        let first_line = self.renderer.render(&[Group::with_title(title)]);
        notes.into_iter().fold(first_line, |text, (label, fact)| format!("{text}\n  = {label}: {fact}"))
    }
}

/// Ends with the way to accept it, if it is an error.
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

/// The renderer defuses ASCII controls but not the others.
fn shown(excerpt: &str) -> String {
    let defuse = |character: char| match character {
        '\u{80}'..='\u{9f}' => '¿',
        '\u{2028}' | '\u{2029}' => '␤',
        other => other,
    };
    excerpt.chars().map(defuse).collect()
}
