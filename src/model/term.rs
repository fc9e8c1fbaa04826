//! A *term* is one condition of a selector, such as `app=web` or `tier notin (db)`.
//!
//! It has the same form whether it was written under `matchLabels` or under `matchExpressions`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Labels, Operator};

/// A list of values that is longer than this gets an index for binary search.
const FEW_VALUES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term<'a> {
    pub key: &'a str,
    pub operator: Operator,
    pub values: &'a [String],
    /// The positions of `values` in sorted order, for binary search. Empty if the values have no index.
    sorted: &'a [usize],
}

/// An expression's values, in the order in which they were written. A long list also has a sorted index, because
/// the list is searched once for every pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct Values {
    written: Vec<String>,
    sorted: Box<[usize]>,
}

impl Values {
    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub fn term<'a>(&'a self, key: &'a str, operator: Operator) -> Term<'a> {
        Term { key, operator, values: &self.written, sorted: &self.sorted }
    }
}

impl From<Vec<String>> for Values {
    fn from(written: Vec<String>) -> Self {
        let mut sorted: Box<[_]> =
            if written.len() > FEW_VALUES { (0..written.len()).collect() } else { Box::default() };
        sorted.sort_by_key(|position| &written[*position]);
        Self { written, sorted }
    }
}

impl From<Values> for Vec<String> {
    fn from(values: Values) -> Self {
        values.written
    }
}

impl<'a> Term<'a> {
    pub fn new(key: &'a str, operator: Operator, values: &'a [String]) -> Self {
        Self { key, operator, values, sorted: &[] }
    }

    /// Whether `value` is among the term's values, whatever the operator.
    pub fn lists(self, value: &str) -> bool {
        if self.sorted.is_empty() {
            return self.values.iter().any(|listed| listed == value);
        }
        self.sorted.binary_search_by_key(&value, |position| &self.values[*position]).is_ok()
    }

    /// Whether the term requires a label, as `In` and `Exists` do. `NotIn` and `DoesNotExist` terms are called
    /// exclusions.
    pub fn is_positive(self) -> bool {
        matches!(self.operator, Operator::In | Operator::Exists)
    }

    /// Whether a pod that has this value for the term's key meets the term. `None` stands for a pod without the
    /// key.
    pub fn admits(self, value: Option<&str>) -> bool {
        let is_listed = value.is_some_and(|value| self.lists(value));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }

    pub fn holds_for(self, labels: &Labels) -> bool {
        self.admits(labels.get(self.key).map(String::as_str))
    }

    /// Whether every pod that meets this term meets `other`.
    pub fn implies(self, other: Term) -> bool {
        self.key == other.key
            && match (self.operator, other.operator) {
                (Operator::In, _) => self.values.iter().all(|value| other.admits(Some(value))),
                (Operator::DoesNotExist, _) => other.admits(None),
                (Operator::NotIn, Operator::NotIn) => other.values.iter().all(|value| self.lists(value)),
                (own, theirs) => own == theirs,
            }
    }
}

/// Prints the term in the syntax of `kubectl --selector`, such as `tier notin (db)`.
impl fmt::Display for Term<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, operator, values, .. } = self;
        match operator {
            Operator::In => write!(out, "{key} in ({})", values.join(",")),
            Operator::NotIn => write!(out, "{key} notin ({})", values.join(",")),
            Operator::Exists => out.write_str(key),
            Operator::DoesNotExist => write!(out, "!{key}"),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_list_is_searched_as_a_short_one_is() {
        let values =
            super::Values::from(Vec::from_iter((0..40).rev().map(|number| (number * 2).to_string())));
        let term = values.term("app", super::Operator::In);
        assert!((0..80).all(|number| term.lists(&number.to_string()) == (number % 2 == 0)));
    }

    use crate::model::testing::{labels, selector};

    const TERMS: [&str; 8] = ["a=x", "a=y", "a=x|y", "a!=x", "a!=x|y", "a", "!a", "b=x"];
    const PODS: [&str; 5] = ["", "a=x", "a=y", "a=z", "b=x"];

    #[test]
    fn a_term_implies_another_only_if_no_pod_tells_them_apart() {
        for (one, other) in TERMS.iter().flat_map(|one| TERMS.map(|other| (selector(one), selector(other)))) {
            let follows = PODS.map(labels).iter().all(|pod| !one.matches(pod) || other.matches(pod));
            let is_same_key = one.keys().eq(other.keys());
            assert_eq!(one.is_within(&other), follows && is_same_key, "{one} and {other}");
        }
    }

    #[cfg(feature = "cluster")]
    #[test]
    fn matching_agrees_with_kube() {
        for (term, pod) in TERMS.iter().flat_map(|term| PODS.map(|pod| (selector(term), labels(pod)))) {
            let theirs = kube_core::SelectorExt::matches(
                &kube_core::Selector::from(&term),
                &pod.clone().into_iter().collect(),
            );
            assert_eq!(term.matches(&pod), theirs, "{term} on {pod:?}");
        }
    }
}
