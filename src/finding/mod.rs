//! A finding is what the user sees of a problem: its message, location and final severity. `output::report` formats
//! findings for printing.
//!
//! Findings are created last, by [`judge`]. The repair logic works with problems, and never reads a finding.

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

/// Something that was repaired, or that the user should look at.
///
/// A finding serializes as a result of the KRM functions specification, which is also its form in the JSON report.
#[derive(Clone, Debug)]
pub struct Finding {
    pub(crate) rule: Rule,
    pub(crate) severity: Severity,
    /// The message names the object, so that it can be understood without the other fields.
    pub(crate) message: String,
    pub(crate) subject: Option<Subject>,
    pub(crate) field: Option<Field>,
    pub(crate) location: Option<Location>,
    /// Labelled facts, such as the old and the new selector.
    pub(crate) notes: Vec<(&'static str, String)>,
    pub(crate) help: Option<Cow<'static, str>>,
    /// The Helm release that the object belongs to. `audit` groups its findings by release.
    pub(crate) release: Option<Box<str>>,
}

/// Names the object that a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ObjectRef<'a> {
    /// The object's `apiVersion`, such as `apps/v1`.
    pub api_version: &'a str,
    /// The object's `kind`, such as `Deployment`.
    pub kind: &'a str,
    /// The object's `metadata.name`.
    pub name: &'a str,
    /// The object's `metadata.namespace`, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<&'a str>,
}

impl Finding {
    /// The rule's stable name, such as `selector-pinned`.
    pub fn rule(&self) -> &str {
        self.rule.name()
    }

    /// The severity of this finding, after the config's `rules` and `accept` have been applied.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// What happened, and to which object.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The object that the finding is about, or `None` for a finding about the run as a whole.
    pub fn object(&self) -> Option<ObjectRef<'_>> {
        let Subject { id, api_version, .. } = self.subject.as_ref()?;
        Some(ObjectRef { api_version, kind: &id.kind, name: &id.name, namespace: id.namespace.as_deref() })
    }

    /// The path of the field that the finding is about, such as `spec.ingress[0].from[1].podSelector`.
    pub fn path(&self) -> Option<String> {
        Some(self.field.as_ref()?.path.clone())
    }

    /// The value that the render has in the field at [`path`](Self::path).
    pub fn current_value(&self) -> Option<Value> {
        Some(self.field.as_ref()?.current.as_ref()?.value()).filter(|value| !value.is_null())
    }

    /// The value that the repair writes to the field at [`path`](Self::path).
    pub fn proposed_value(&self) -> Option<Value> {
        Some(self.field.as_ref()?.proposed.as_ref()?.value()).filter(|value| !value.is_null())
    }

    /// Advice on what the user should do next.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// Makes the finding point into `file`, such as a chart template, in place of the combined input. `start` is the
    /// offset in that input at which the file's text begins.
    pub(crate) fn move_to(&mut self, file: &str, start: usize) {
        self.location = self.location.take().map(|location| location.in_file(file, start));
        if let Some(subject) = &mut self.subject {
            subject.file = Some((file.to_owned(), 0));
        }
    }

    /// Replaces the finding's location, for example with the line of a pull request that caused the finding.
    #[cfg(feature = "cluster")]
    pub(crate) fn relocate(&mut self, location: Option<Location>) {
        self.location = location;
        if let Some(subject) = &mut self.subject {
            subject.file = None;
        }
    }

    /// Whether the text report should show the YAML of the field. It does so only if the finding has the field's
    /// value.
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
