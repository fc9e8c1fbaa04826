//! One entry of the results list: a problem with its severity. `output::report` turns these into text.
//!
//! A finding is only for the user. It is written last, by [`judge`], and no repair depends on one.

mod groups;
mod judge;
mod result;

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;

use crate::model::Id;
use crate::problem::{Field, Rule, Subject};
use crate::yaml::Location;

pub use crate::problem::Severity;
pub use groups::in_groups;
pub use judge::{ACCEPT_NOTE, Verdict, judge, with_rules_of};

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

    /// Says that its place is in this file, which begins at that offset of the text that was read.
    pub(crate) fn move_to(&mut self, file: &str, start: usize) {
        self.location = self.location.take().map(|location| location.in_file(file, start));
        if let Some(subject) = &mut self.subject {
            subject.file = Some((file.to_owned(), 0));
        }
    }

    /// Gives it another place altogether, such as the changed line that has caused it.
    #[cfg(feature = "cluster")]
    pub(crate) fn relocate(&mut self, location: Option<Location>) {
        self.location = location;
        if let Some(subject) = &mut self.subject {
            subject.file = None;
        }
    }

    pub(crate) fn is_quoted(&self) -> bool {
        self.field.as_ref().is_some_and(|field| field.current.is_some())
    }

    pub(crate) fn object_id(&self) -> Option<&Id> {
        Some(&self.subject.as_ref()?.id)
    }

    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}
