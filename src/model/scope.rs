//! The namespaces in which a selector matches pods.
//!
//! A Service only matches pods in its own namespace. A NetworkPolicy peer or an affinity term can also name other
//! namespaces, or select them by label.

use serde::{Deserialize, Serialize};

use super::{Labels, Operator, Selector};

/// The API server gives every namespace this label, with its name as the value.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// A set of namespaces: those in `named`, plus those whose labels match `selected`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    /// `None` stands for the namespace that the render is applied to, when that is not known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub named: Vec<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selected: Option<Selector>,
}

impl Scope {
    pub fn only(namespace: Option<&str>) -> Self {
        Self { named: vec![namespace.map(String::from)], selected: None }
    }

    pub fn selected_by(selector: Selector) -> Self {
        Self { named: Vec::new(), selected: Some(selector) }
    }

    pub fn everywhere() -> Self {
        Self::selected_by(Selector::default())
    }

    /// Whether the scope includes this namespace. If the namespace's name or labels are needed and not known, the
    /// answer is yes.
    pub fn reaches(&self, namespace: Option<&str>, its_labels: Option<&Labels>) -> bool {
        let Some(namespace) = namespace else { return true };
        if self.named.iter().any(|name| name.as_deref().is_none_or(|name| name == namespace)) {
            return true;
        }
        let Some(selector) = &self.selected else { return false };
        match its_labels {
            Some(labels) => selector.matches(labels),
            None => selector.terms().all(|term| term.key != NAME_LABEL || term.admits(Some(namespace))),
        }
    }

    /// Whether [`reaches`](Self::reaches) can answer without guessing.
    pub fn is_certain_about(&self, namespace: Option<&str>, its_labels: Option<&Labels>) -> bool {
        let mut keys = self.selected.iter().flat_map(Selector::keys);
        match namespace {
            None => *self == Self::everywhere() || *self == Self::only(None),
            Some(_) => its_labels.is_some() || keys.all(|key| key == NAME_LABEL),
        }
    }

    /// The names of all the namespaces that the scope can include. Returns `None` if they are not all known, as
    /// when the scope selects namespaces by a label other than their name.
    pub fn listed(&self) -> Option<Vec<&str>> {
        let mut names = self.named.iter().map(Option::as_deref).collect::<Option<Vec<_>>>()?;
        if let Some(selector) = &self.selected {
            let by_name =
                selector.terms().find(|term| term.key == NAME_LABEL && term.operator == Operator::In)?;
            names.extend(by_name.values.iter().map(String::as_str));
        }
        Some(names)
    }

    pub fn is_one_namespace(&self) -> bool {
        *self == Self::only(None) || self.listed().is_some_and(|names| names.len() == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::{labels, selector};

    #[test]
    fn a_namespaces_labels_count_where_they_are_known() {
        let billing = Scope::selected_by(selector("team=billing"));
        assert!(billing.reaches(Some("shop"), None) && !billing.is_certain_about(Some("shop"), None));
        assert!(!billing.reaches(Some("shop"), Some(&labels("team=retail"))));
        assert!(!billing.is_one_namespace());
    }

    #[test]
    fn a_name_is_known_even_where_the_labels_are_not() {
        let edge = Scope::selected_by(selector("kubernetes.io/metadata.name=edge"));
        assert!(edge.reaches(Some("edge"), None) && !edge.reaches(Some("shop"), None));
        assert!(edge.is_one_namespace() && edge.is_certain_about(Some("shop"), None));
    }
}
