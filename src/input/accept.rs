//! The patterns of `--accept` and `spec.accept`. They name the objects whose errors are reported as warnings, because
//! the user has accepted the risk.

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::model::Id;

/// One pattern: `KIND/NAME` or `KIND/NAMESPACE/NAME`, in which each part may be a glob such as `web-*`. A lone `*`
/// also accepts errors that are not about any object.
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
            _ => {
                return Err(format!("`{text}` is not KIND/NAME or KIND/NAMESPACE/NAME, such as Service/web"));
            }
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
    /// Whether this pattern accepts errors about the object `id`. `None` stands for an error that is not about any
    /// object, which only `*` accepts.
    pub fn covers(&self, id: Option<&Id>) -> bool {
        let Some(id) = id else { return self.is_everything };
        self.kind.matches(&id.kind.to_ascii_lowercase())
            && self.name.matches(&id.name)
            && self
                .namespace
                .as_ref()
                .is_none_or(|glob| glob.matches(id.namespace.as_deref().unwrap_or_default()))
    }

    /// Returns the option that accepts this object's errors, quoted for a shell, such as `--accept Service/web`.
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
