//! One entry of the results list, as data. `output::report` turns these into text.

mod accept;
mod error;
mod prose;
mod result;
mod rule;
mod summary;

use std::borrow::Cow;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::model::{Id, Object, Place};
use crate::yaml::{Location, Node, Path, Step};

pub use accept::Accept;
pub use error::{Error, Result};
pub use prose::{counted, first_few, listed, nearest};
pub use rule::{Rule, Severity};
pub use summary::{WorkloadSummary, with_rules_of};

/// Something that was repaired, or that should be looked at.
///
/// It serialises as a result of the KRM functions specification, just as in the JSON report.
#[derive(Clone, Debug)]
pub struct Finding {
    pub(crate) rule: Rule,
    pub(crate) severity: Severity,
    /// Complete in itself: it names the object.
    pub(crate) message: String,
    pub(crate) subject: Option<Subject>,
    pub(crate) field: Option<Field>,
    pub(crate) location: Option<Location>,
    /// Labelled facts, such as the old and the new selector.
    pub(crate) notes: Vec<(&'static str, String)>,
    pub(crate) help: Option<Cow<'static, str>>,
    /// The Helm release of its object, by which `audit` groups findings.
    pub(crate) release: Option<Box<str>>,
}

/// Names the object that a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ObjectRef<'a> {
    /// Such as `apps/v1`.
    pub api_version: &'a str,
    /// Such as `Deployment`.
    pub kind: &'a str,
    /// Its `metadata.name`.
    pub name: &'a str,
    /// Its `metadata.namespace`, if it names one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<&'a str>,
}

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

impl Finding {
    /// The rule's stable name, such as `selector-pinned`.
    pub fn rule(&self) -> &str {
        self.rule.name()
    }

    /// The rule's severity, after any change by the config.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// What happened, and to which object.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The object that it is about. A finding about the run as a whole has none.
    pub fn object(&self) -> Option<ObjectRef<'_>> {
        let Subject { id, api_version, .. } = self.subject.as_ref()?;
        Some(ObjectRef { api_version, kind: &id.kind, name: &id.name, namespace: id.namespace.as_deref() })
    }

    /// The field within that object, such as `spec.ingress[0].from[1].podSelector`.
    pub fn path(&self) -> Option<String> {
        Some(self.field.as_ref()?.path.clone())
    }

    /// What the render has in that field.
    pub fn current_value(&self) -> Option<Value> {
        Some(self.field.as_ref()?.current.as_ref()?.value()).filter(|value| !value.is_null())
    }

    /// What the repair puts there.
    pub fn proposed_value(&self) -> Option<Value> {
        Some(self.field.as_ref()?.proposed.as_ref()?.value()).filter(|value| !value.is_null())
    }

    /// What to do next.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    pub(crate) fn new(rule: Rule, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            rule,
            severity: rule.severity(),
            message,
            subject: None,
            field: None,
            location: None,
            notes: Vec::new(),
            help: None,
            release: None,
        }
    }

    pub(crate) fn about(rule: Rule, object: &Object, path: &Path, what: impl fmt::Display) -> Self {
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

    /// Says that its place is in this file, which begins at that offset of the text that was read.
    pub(crate) fn move_to(&mut self, file: &str, start: usize) {
        self.location = self.location.take().map(|location| location.in_file(file, start));
        if let Some(subject) = &mut self.subject {
            subject.file = Some((file.to_owned(), 0));
        }
    }

    /// For an immutable field whose value is compared as it is, and not by its hash.
    pub(crate) fn quoting(mut self, object: &Object, path: &Path) -> Self {
        if let Some(field) = &mut self.field {
            field.current = object.origin.node.find(path).filter(|node| !node.is_mapping()).cloned();
        }
        self
    }

    pub(crate) fn is_quoted(&self) -> bool {
        self.field.as_ref().is_some_and(|field| field.current.is_some())
    }

    pub(crate) fn proposing(mut self, value: Node) -> Self {
        if let Some(field) = &mut self.field {
            field.proposed = Some(value);
        }
        self
    }

    pub(crate) fn note(mut self, label: &'static str, fact: impl fmt::Display) -> Self {
        self.notes.push((label, fact.to_string()));
        self
    }

    pub(crate) fn with_help(self, help: impl Into<Cow<'static, str>>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// For a rule that only warns, unless a repair is what lets the damage through.
    pub(crate) fn refused_if(self, is_refused: bool) -> Self {
        Self { severity: if is_refused { Severity::Error } else { self.severity }, ..self }
    }

    pub(crate) fn object_id(&self) -> Option<&Id> {
        Some(&self.subject.as_ref()?.id)
    }

    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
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

impl From<Error> for Finding {
    fn from(error: Error) -> Self {
        Self {
            location: error.location,
            help: error.help.map(Cow::Owned),
            ..Self::new(Rule::UnusableInput, error.message)
        }
    }
}
