//! One finding as text, in the manner of a compiler.

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet, Title};

use super::inert;
use crate::finding::{Accept, Finding, Rule, Severity};
use crate::input::diagnosis;
use crate::yaml::Location;

pub struct Printer<'f> {
    renderer: Renderer,
    /// The last place that was quoted, and whether a Secret is near it. One object may have many findings in a row.
    last: Option<(&'f Location, bool)>,
}

impl<'f> Printer<'f> {
    pub fn new(colour: bool) -> Self {
        Self { renderer: if colour { Renderer::styled() } else { Renderer::plain() }, last: None }
    }

    /// Its message and its place, and `help` below.
    pub fn in_brief(&self, finding: &Finding, help: Option<&str>) -> String {
        let place = finding.location.as_ref().map(|location| format!(" ({location})")).unwrap_or_default();
        self.without_snippet(title(finding, &place), help_line(finding, help))
    }

    /// With its snippet and its notes.
    pub fn in_full(&mut self, finding: &'f Finding, help: Option<&str>) -> String {
        let notes = finding.notes.iter().filter(|(label, _)| *label != Accept::NOTE);
        let width = notes.clone().map(|(label, _)| label.len()).max().unwrap_or(0);
        let notes = notes.map(|(label, fact)| (*label, " ".repeat(width - label.len()) + &inert(fact)));
        let notes = notes.chain(help_line(finding, help));
        let Some(location) = &finding.location else {
            return self.without_snippet(title(finding, ""), notes);
        };
        let place: Element = if self.may_show_a_secret(finding, location) {
            Origin::path(inert(location.file())).line(location.line()).char_column(location.column()).into()
        } else {
            let (excerpt, highlight) = location.excerpt();
            let snippet =
                Snippet::source(shown(excerpt)).line_start(location.line()).path(inert(location.file()));
            snippet.fold(false).annotation(AnnotationKind::Primary.span(highlight)).into()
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

    /// Logs are kept and shared, so no text near a Secret is quoted.
    fn may_show_a_secret(&mut self, finding: &Finding, location: &'f Location) -> bool {
        let known = self.last.filter(|(last, _)| last.is_beside(location)).map(|(_, is_secret)| is_secret);
        let is_secret = known.unwrap_or_else(|| diagnosis::may_hold_a_secret(location.surroundings()));
        self.last = Some((location, is_secret));
        is_secret || finding.object_id().is_some_and(|id| id.kind == "Secret")
    }
}

/// Ends with the way to accept it, if it is an error.
fn help_line(finding: &Finding, help: Option<&str>) -> Option<(&'static str, String)> {
    let accept =
        finding.notes.iter().filter(|(label, _)| *label == Accept::NOTE).map(|(_, how)| how.as_str());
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

/// The renderer defuses ASCII controls but not the others. Offsets have to stay as they are.
fn shown(excerpt: &str) -> String {
    let defuse = |character: char| match character {
        '\u{80}'..='\u{9f}' => '¿',
        '\u{2028}' | '\u{2029}' => '␤',
        other => other,
    };
    excerpt.chars().map(defuse).collect()
}
