//! What a run has found or repaired.
//!
//! Each check produces [`Problem`]s, which state facts and have no severity. At the end of the run, the `finding`
//! module gives them their severities and turns them into the report.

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
/// A problem has a [`Risk`] in place of a severity. Code that decides what to do about a problem looks at that risk,
/// and not at the severity in the report. So nothing that a user writes in `spec.rules` can change what is repaired.
#[derive(Clone, Debug)]
pub struct Problem {
    pub rule: Rule,
    pub risk: Risk,
    /// A message that can be read alone, because it names the object.
    pub message: String,
    pub subject: Option<Subject>,
    pub field: Option<Field>,
    pub location: Option<Location>,
    /// Labelled facts, such as the old and the new selector.
    pub notes: Vec<(&'static str, String)>,
    pub help: Option<Cow<'static, str>>,
    /// The Helm release that the object belongs to. `audit` groups its report by release.
    pub release: Option<Box<str>>,
}

/// The object that a problem is about.
#[derive(Clone, Debug)]
pub struct Subject {
    pub id: Id,
    pub api_version: String,
    /// The file that the object came from, and the index of its document in that file. If kustomize or kpt has
    /// recorded these in the object's annotations, those values are used.
    pub file: Option<(String, usize)>,
}

/// The field of an object that a problem is about.
#[derive(Clone, Debug)]
pub struct Field {
    pub path: String,
    /// The field's value in the input. `None` if the field is absent, or if a report must not show its value: see
    /// [`is_safe_to_quote`].
    pub current: Option<Node>,
    /// The value that the repair puts in the field.
    pub proposed: Option<Node>,
}

impl Problem {
    /// Creates a problem that is about no particular object, with the usual risk of its rule.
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

    /// Creates a problem with one field of an object. The message is the object's name, followed by `what`.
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

    /// Lets the report show the value at `path`, unless that value is a map. Use this only for a field that is known
    /// to hold no credential, such as a StatefulSet's `serviceName`.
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

    /// Adds a labelled fact, which the report shows as a line such as `running: app=web`.
    pub fn note(mut self, label: &'static str, fact: impl fmt::Display) -> Self {
        self.notes.push((label, fact.to_string()));
        self
    }

    pub fn with_help(self, help: impl Into<Cow<'static, str>>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Replaces the usual risk of the rule when more is known, such as that a Service loses every pod.
    pub fn risking(self, risk: Risk) -> Self {
        Self { risk, ..self }
    }

    pub fn object_id(&self) -> Option<&Id> {
        Some(&self.subject.as_ref()?.id)
    }

    /// Whether the problem is an error, which stops the upgrade unless the user passes `--accept`.
    pub fn is_blocking(&self) -> bool {
        self.risk.severity() == Severity::Error
    }
}

/// Whether a report may show the value of the field at `path`.
///
/// CI logs are kept and shared, and any field could hold a credential. So a report shows only an object's name,
/// selectors and labels. For any other field it gives only the file and line.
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

/// Returns the value for [`Subject::file`]. An object that was read from a cluster has no file.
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
