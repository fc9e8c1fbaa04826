//! `--accept` and `spec.accept`: the objects whose errors the user has decided to live with.

use serde::Deserialize;
use wildmatch::WildMatch;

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
    /// `None` stands for a problem that is about no object, which only `*` covers.
    pub fn covers(&self, id: Option<&Id>) -> bool {
        let Some(id) = id else { return self.is_everything };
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
        let covers =
            |text: &str| Accept::try_from(text.to_owned()).map(|accept| accept.covers(Some(&id))).ok();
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
