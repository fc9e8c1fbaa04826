//! What a run has found or done, as facts. The `finding` module turns these into the report, last of all.

mod error;
mod prose;
mod risk;
mod rule;
mod summary;

use std::borrow::Cow;
use std::fmt;

use crate::model::{Id, Object, Place};
use crate::yaml::{Location, Node, Path, Step};

pub use error::{Error, Result};
pub use prose::{counted, first_few, listed, nearest};
pub use risk::{Harm, Risk, Severity};
pub use rule::Rule;
pub use summary::WorkloadSummary;

/// Something that is wrong with an upgrade, or that was repaired in it.
///
/// It has no severity of its own. Code that has to decide something asks its [`Risk`], and never its rule or
/// its message. So nothing that a user writes in `spec.rules` can change what is repaired.
#[derive(Clone, Debug)]
pub struct Problem {
    pub rule: Rule,
    pub risk: Risk,
    /// Complete in itself: it names the object.
    pub message: String,
    pub subject: Option<Subject>,
    pub field: Option<Field>,
    pub location: Option<Location>,
    /// Labelled facts, such as the old and the new selector.
    pub notes: Vec<(&'static str, String)>,
    pub help: Option<Cow<'static, str>>,
    /// The Helm release of its object, by which `audit` groups its report.
    pub release: Option<Box<str>>,
}

/// The object that a problem is about.
#[derive(Clone, Debug)]
pub struct Subject {
    pub id: Id,
    pub api_version: String,
    /// The file that it came from and its place there, as its orchestrator names them if it has one.
    pub file: Option<(String, usize)>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub path: String,
    /// A handle on the parsed document. `None` for a field that is not quoted: see [`is_safe_to_quote`].
    pub current: Option<Node>,
    pub proposed: Option<Node>,
}

impl Problem {
    /// A problem of the run as a whole, with the risk that its rule usually has.
    pub fn new(rule: Rule, message: impl Into<String>) -> Self {
        Self {
            rule,
            risk: rule.usual_risk(),
            message: message.into(),
            subject: None,
            field: None,
            location: None,
            notes: Vec::new(),
            help: None,
            release: None,
        }
    }

    /// A problem with one field of an object. The message is the object's name, followed by `what`.
    pub fn about(rule: Rule, object: &Object, path: &Path, what: impl fmt::Display) -> Self {
        let current = object.origin.node.find(path).filter(|node| is_safe_to_quote(path, node)).cloned();
        let field = Field { path: path.to_string(), current, proposed: None };
        Self {
            subject: Some(Subject {
                id: object.id.clone(),
                api_version: object.api_version.clone(),
                file: file_of(object),
            }),
            field: Some(field),
            location: object.origin.locate(path),
            ..Self::new(rule, format!("{}: {what}", object.id))
        }
    }

    /// Quotes the value at `path`, for an immutable field that is known to hold no credential.
    pub fn quoting(mut self, object: &Object, path: &Path) -> Self {
        if let Some(field) = &mut self.field {
            field.current = object.origin.node.find(path).filter(|node| !node.is_mapping()).cloned();
        }
        self
    }

    /// Records the value that the repair puts in the field.
    pub fn proposing(mut self, value: Node) -> Self {
        if let Some(field) = &mut self.field {
            field.proposed = Some(value);
        }
        self
    }

    pub fn note(mut self, label: &'static str, fact: impl fmt::Display) -> Self {
        self.notes.push((label, fact.to_string()));
        self
    }

    pub fn with_help(self, help: impl Into<Cow<'static, str>>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// For a problem of which more is known than its rule says, such as that a Service loses every pod.
    pub fn risking(self, risk: Risk) -> Self {
        Self { risk, ..self }
    }

    pub fn object_id(&self) -> Option<&Id> {
        Some(&self.subject.as_ref()?.id)
    }

    /// Whether it stops the upgrade unless the user accepts it.
    pub fn is_blocking(&self) -> bool {
        self.risk.severity() == Severity::Error
    }
}

/// Logs are kept and shared, and any field could hold a credential. So a report repeats only an object's
/// name, selectors and labels. Of anything else it gives the place.
fn is_safe_to_quote(path: &Path, node: &Node) -> bool {
    let is_about_labels = |key: &str| {
        matches!(key, "labels" | "matchLabels" | "matchExpressions" | "selector") || key.ends_with("Selector")
    };
    let has_only_such_keys = || {
        node.value()
            .as_object()
            .is_some_and(|map| !map.is_empty() && map.keys().all(|key| is_about_labels(key)))
    };
    *path == Path::dotted("metadata.name")
        || path.0.iter().any(|step| matches!(step, Step::Key(key) if is_about_labels(key)))
        || has_only_such_keys()
}

fn file_of(object: &Object) -> Option<(String, usize)> {
    let annotation = |name: &str| {
        ["internal.config.kubernetes.io", "config.kubernetes.io"]
            .iter()
            .find_map(|prefix| object.annotation(&format!("{prefix}/{name}")))
    };
    match (annotation("path"), &object.origin.place) {
        (Some(path), _) => {
            Some((path.to_owned(), annotation("index").and_then(|index| index.parse().ok()).unwrap_or(0)))
        }
        (None, Place::Text { source, index }) => Some((source.name.clone(), *index)),
        (None, Place::Cluster { .. }) => None,
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self {
            location: error.location,
            help: error.help.map(Cow::Owned),
            ..Self::new(Rule::UnusableInput, error.message)
        }
    }
}
