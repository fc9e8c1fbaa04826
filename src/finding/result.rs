//! Serializes a finding as an entry of `results`, as the KRM functions specification defines it.

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::Value;

use super::Finding;

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut result = serializer.serialize_map(None)?;
        result.serialize_entry("message", &self.message)?;
        result.serialize_entry("severity", &self.severity)?;
        result.serialize_entry("tags", &Tags(self))?;
        if let Some(field) = &self.field {
            let (current_value, proposed_value) = (self.current_value(), self.proposed_value());
            result.serialize_entry(
                "field",
                &FieldValues { path: &field.path, current_value, proposed_value },
            )?;
        }
        if let Some(file) = file_of(self) {
            result.serialize_entry("file", &file)?;
        }
        if let Some(object) = self.object() {
            result.serialize_entry("resourceRef", &object)?;
        }
        result.end()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FieldValues<'a> {
    path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    current_value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proposed_value: Option<Value>,
}

#[derive(Serialize)]
struct File<'a> {
    path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
}

/// Returns the file that the object's annotations name, or else the file of the finding's location.
fn file_of(finding: &Finding) -> Option<File<'_>> {
    match finding.subject.as_ref().and_then(|subject| subject.file.as_ref()) {
        Some((path, index)) => Some(File { path, index: Some(*index) }),
        None => Some(File { path: finding.location.as_ref()?.file(), index: None }),
    }
}

/// The `tags` of a result. They hold everything that the specification has no field for, such as the rule and the
/// line number. The specification requires every tag's value to be a string.
struct Tags<'a>(&'a Finding);

impl Serialize for Tags<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(finding) = self;
        let mut tags = serializer.serialize_map(None)?;
        for (label, fact) in &finding.notes {
            tags.serialize_entry(&label.replace(' ', "-"), fact)?;
        }
        tags.serialize_entry("rule", finding.rule.name())?;
        if let Some(help) = &finding.help {
            tags.serialize_entry("help", help)?;
        }
        if let Some(release) = &finding.release {
            tags.serialize_entry("release", release)?;
        }
        if let Some(location) = &finding.location {
            tags.serialize_entry("line", &location.line().to_string())?;
            tags.serialize_entry("column", &location.column().to_string())?;
            tags.serialize_entry("end-line", &location.end_line().to_string())?;
        }
        tags.end()
    }
}
