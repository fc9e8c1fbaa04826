//! `--accept` and `spec.accept`: the objects whose errors the user has decided to live with.

use serde::Deserialize;
use wildmatch::WildMatch;

use super::{Finding, Rule, Severity};
use crate::model::Id;

/// `KIND/NAME` or `KIND/NAMESPACE/NAME`, each part a glob; or `*` for every error.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Accept {
    kind: WildMatch,
    namespace: Option<WildMatch>,
    name: WildMatch,
    is_everything: bool,
}

impl TryFrom<String> for Accept {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parts: Vec<_> = text.split('/').collect();
        let (kind, namespace, name) = match parts[..] {
            ["*"] => ("*", None, "*"),
            [kind, name] if !parts.contains(&"") => (kind, None, name),
            [kind, namespace, name] if !parts.contains(&"") => (kind, Some(namespace), name),
            _ => return Err(format!("`{text}` is not KIND/NAME, such as Service/web")),
        };
        Ok(Self {
            kind: WildMatch::new(&kind.to_ascii_lowercase()),
            namespace: namespace.map(WildMatch::new),
            name: WildMatch::new(name),
            is_everything: text == "*",
        })
    }
}

impl Accept {
    /// The label of the note that says how to accept an error.
    pub const NOTE: &str = "accept";

    pub fn covers(&self, id: &Id) -> bool {
        self.kind.matches(&id.kind.to_ascii_lowercase())
            && self.name.matches(&id.name)
            && self
                .namespace
                .as_ref()
                .is_none_or(|glob| glob.matches(id.namespace.as_deref().unwrap_or_default()))
    }

    /// The option that accepts this object's errors, ready for a shell.
    pub fn option_for(id: &Id) -> String {
        let name = format!("{}/{}", id.kind, if id.name.is_empty() { "*" } else { &id.name });
        format!("--accept {}", shlex::try_quote(&name).unwrap_or_default())
    }
}

impl Finding {
    /// Makes an accepted error a warning, and has any other error say how to accept it.
    pub(crate) fn apply_accepts(&mut self, accepts: &[Accept]) {
        if !self.is_error() || matches!(self.rule, Rule::UnusableInput | Rule::InternalFault) {
            return;
        }
        if accepts
            .iter()
            .any(|accept| accept.is_everything || self.object_id().is_some_and(|id| accept.covers(id)))
        {
            self.severity = Severity::Warning;
            self.notes.push(("accepted", "yes; this would otherwise be an error".into()));
        } else if let Some(option) = self.object_id().map(Accept::option_for) {
            self.notes.push((
                Accept::NOTE,
                format!("to go ahead anyway, pass `{option}`, or list that in `spec.accept`"),
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_has_any_case_and_each_part_may_be_a_glob() {
        let id = Id {
            kind: "Service".into(),
            group: String::new(),
            name: "web-a".into(),
            namespace: Some("shop".into()),
        };
        let covers = |text: &str| Accept::try_from(text.to_owned()).map(|accept| accept.covers(&id)).ok();
        for text in ["*", "service/web-a", "Service/web-*", "*/web-a", "Service/shop/web-a"] {
            assert_eq!(covers(text), Some(true), "{text}");
        }
        for text in ["Service/web", "Job/web-a", "Service/edge/web-a"] {
            assert_eq!(covers(text), Some(false), "{text}");
        }
        for text in ["web-a", "Service/", "", "a/b/c/d"] {
            assert_eq!(covers(text), None, "{text}");
        }
    }
}
