//! Kubernetes label selectors: how to read, compare, combine and write them.
//!
//! A selector is kept exactly as it is written, because the API server compares immutable selectors by their
//! structure. Moving `app=web` from `matchLabels` to `matchExpressions` matches the same pods, but is refused as a
//! change.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Labels, Term, Values, labels};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    #[cfg_attr(test, schemars(with = "std::collections::BTreeMap<String, String>"))]
    pub match_labels: Labels,
    /// The API server treats a different order of these expressions, or of their values, as a different selector.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub values: Values,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl From<Labels> for Selector {
    fn from(match_labels: Labels) -> Self {
        Self { match_labels, match_expressions: Vec::new() }
    }
}

impl Selector {
    /// Reads a selector, or says why it cannot be read. This is lenient: for example, a number counts as its text.
    /// [`Self::fault_in`] applies the API server's stricter rules.
    pub fn read(value: &Value) -> Result<Self, String> {
        if !value.is_null() && !value.is_object() {
            return Err("a selector must be a mapping".into());
        }
        let match_expressions = match &value["matchExpressions"] {
            Value::Null => Vec::new(),
            Value::Array(terms) => terms.iter().map(Requirement::read).collect::<Result<_, _>>()?,
            _ => return Err("`matchExpressions` must be a list".into()),
        };
        Ok(Self { match_labels: labels::read(&value["matchLabels"])?, match_expressions })
    }

    /// The reason why the API server would refuse this value as a selector, or `None` if it is valid.
    pub fn fault_in(value: &Value) -> Option<String> {
        let selector = match Self::read(value) {
            Ok(selector) => selector,
            Err(fault) => return Some(fault),
        };
        let mut terms = selector.match_expressions.iter().enumerate();
        labels::fault_in(&value["matchLabels"])
            .or_else(|| terms.find_map(|(index, term)| term.fault(&value["matchExpressions"][index])))
    }

    /// The value to write in place of `original` so that it becomes this selector. Terms that do not change keep
    /// their spelling, and empty fields stay, so that the edit is as small as possible.
    pub fn written_over(&self, original: &Value) -> Value {
        let mut written = original.as_object().cloned().unwrap_or_default();
        let mut wanted = json!(self);
        if let Some(match_labels) = wanted.get_mut("matchLabels") {
            *match_labels = labels::written_over(&self.match_labels, &original["matchLabels"]);
        }
        let expressions = original["matchExpressions"].as_array().into_iter().flatten();
        let spellings: IndexMap<_, _> =
            expressions.filter_map(|term| Some((Requirement::read(term).ok()?, term))).collect();
        for (position, term) in self.match_expressions.iter().enumerate() {
            if let Some(spelling) = spellings.get(term) {
                wanted["matchExpressions"][position] = (*spelling).clone();
            }
        }
        written.retain(|field, old| {
            wanted.get(field).is_some() || old.is_null() || *old == json!([]) || *old == json!({})
        });
        written.append(wanted.as_object_mut().unwrap_or(&mut serde_json::Map::new()));
        written.into()
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.terms().all(|term| term.holds_for(labels))
    }

    pub fn terms(&self) -> impl Iterator<Item = Term<'_>> {
        let equalities = self
            .match_labels
            .iter()
            .map(|(key, value)| Term::new(key, Operator::In, std::slice::from_ref(value)));
        equalities.chain(self.match_expressions.iter().map(Requirement::term))
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.terms_on(key).next().is_some()
    }

    pub fn terms_on(&self, key: &str) -> impl Iterator<Item = Term<'_>> {
        let entry =
            self.match_labels.find_index(key).ok().and_then(|index| self.match_labels.get_indexed(index));
        let equality = entry.map(|(key, value)| Term::new(key, Operator::In, std::slice::from_ref(value)));
        let expressions = self.match_expressions.iter().filter(move |term| term.key == key);
        equality.into_iter().chain(expressions.map(Requirement::term))
    }

    /// Adds a term. It goes under `matchLabels` if it requires a single value and its key is not there yet.
    pub fn push(&mut self, Term { key, operator, values, .. }: Term) {
        match (operator, values) {
            (Operator::In, [only]) if !self.match_labels.contains_key(key) => {
                self.match_labels.insert(key.to_owned(), only.clone());
            }
            _ => self.match_expressions.push(Requirement {
                key: key.to_owned(),
                operator,
                values: values.to_vec().into(),
            }),
        }
    }

    /// A selector for the pods that both selectors match. Terms of `other` that this selector already implies are
    /// not repeated.
    pub fn and(&self, other: &Self) -> Self {
        let mut both = self.clone();
        for term in other.terms().filter(|term| !self.implies(*term)) {
            both.push(term);
        }
        both
    }

    /// Whether a pod needs some label to match. That is false for an empty selector, and for one that only
    /// excludes.
    pub fn requires_a_label(&self) -> bool {
        self.terms().any(Term::is_positive)
    }

    /// Whether one of this selector's terms guarantees the term `other`, as `app=web` guarantees `app notin (db)`.
    pub fn implies(&self, other: Term) -> bool {
        self.terms_on(other.key).any(|own| own.implies(other))
    }

    /// Whether this selector implies every term of `other`, so that `other` matches every pod that this one does.
    /// For example, `app=web,team=a` is within `app=web`.
    pub fn is_within(&self, other: &Self) -> bool {
        other.terms().all(|term| self.implies(term))
    }

    /// A copy with only the terms whose key `keep` accepts.
    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        self.retaining(|term| keep(term.key))
    }

    /// A copy without the terms on these keys.
    pub fn without_keys(&self, keys: &[String]) -> Self {
        self.filtered(|key| keys.iter().all(|left_out| left_out != key))
    }

    /// A copy with only the terms that `keep` accepts. Each stays under `matchLabels` or `matchExpressions`, as it
    /// was written.
    pub fn retaining(&self, keep: impl Fn(Term) -> bool) -> Self {
        let equalities = self.match_labels.iter().zip(self.terms()).filter(|(_, term)| keep(*term));
        Self {
            match_labels: equalities.map(|((key, value), _)| (key.clone(), value.clone())).collect(),
            match_expressions: self
                .match_expressions
                .iter()
                .filter(|term| keep(term.term()))
                .cloned()
                .collect(),
        }
    }

    /// A copy in which `rename` has been applied to every key.
    pub fn with_keys(&self, rename: impl Fn(&str) -> String) -> Self {
        let renamed = |term: &Requirement| Requirement { key: rename(&term.key), ..term.clone() };
        Self {
            match_labels: self.match_labels.iter().map(|(key, value)| (rename(key), value.clone())).collect(),
            match_expressions: self.match_expressions.iter().map(renamed).collect(),
        }
    }

    /// Changes `labels` as little as possible so that this selector matches them. If a label has to change and the
    /// selector allows several values, as `app in (a,b)` does, the value in `preferred` is tried first.
    pub fn satisfied_by(&self, labels: &Labels, preferred: &Labels) -> Labels {
        let mut satisfying = labels.clone();
        for key in self.keys() {
            let on_key = || self.terms_on(key);
            let listed = on_key().filter(|term| term.operator == Operator::In).flat_map(|term| term.values);
            let present = [labels.get(key), preferred.get(key)].into_iter().chain(listed.map(Some));
            let mut choices = present.map(|choice| choice.map(String::as_str)).chain([None, Some("")]);
            match choices.find(|choice| on_key().all(|term| term.admits(*choice))) {
                Some(Some(value)) => drop(satisfying.insert(key.to_owned(), value.to_owned())),
                Some(None) => drop(satisfying.remove(key)),
                None => {}
            }
        }
        satisfying
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.match_labels
            .keys()
            .chain(self.match_expressions.iter().map(|term| &term.key))
            .map(String::as_str)
    }
}

impl Requirement {
    pub fn term(&self) -> Term<'_> {
        self.values.term(&self.key, self.operator)
    }

    fn read(value: &Value) -> Result<Self, String> {
        let key =
            value.get("key").and_then(labels::text_of).ok_or("an item of `matchExpressions` has no `key`")?;
        let operator = match value["operator"].as_str() {
            Some("In") => Operator::In,
            Some("NotIn") => Operator::NotIn,
            Some("Exists") => Operator::Exists,
            Some("DoesNotExist") => Operator::DoesNotExist,
            _ => return Err(format!("the operator for `{key}` must be In, NotIn, Exists or DoesNotExist")),
        };
        let values = match &value["values"] {
            Value::Null => Some(Vec::new()),
            values => values.as_array().and_then(|values| values.iter().map(labels::text_of).collect()),
        };
        Ok(Self {
            values: values.ok_or_else(|| format!("the values for `{key}` must be a list of strings"))?.into(),
            key,
            operator,
        })
    }

    /// The reason why the API server would refuse this expression, if it would. `written` is the expression as it
    /// was parsed, which still shows whether each value is a string.
    fn fault(&self, written: &Value) -> Option<String> {
        let Self { key, operator, values } = self;
        if matches!(operator, Operator::In | Operator::NotIn) == values.is_empty() {
            let rule = if values.is_empty() { "needs at least one value" } else { "takes no values" };
            return Some(format!("the expression for `{key}` has the operator {operator:?}, which {rule}"));
        }
        let mut values = written["values"].as_array().into_iter().flatten();
        labels::fault_in_key(key).or_else(|| values.find_map(|value| labels::fault_in_value(key, value)))
    }
}

/// Prints the selector in the syntax of `kubectl --selector`, such as `app=web,tier in (a,b)`.
impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equalities = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(|expression| expression.term().to_string());
        let terms: Vec<_> = equalities.chain(expressions).collect();
        out.write_str(&if terms.is_empty() { "(empty)".to_owned() } else { terms.join(",") })
    }
}

#[cfg(feature = "cluster")]
impl From<&Selector> for kube_core::Selector {
    fn from(selector: &Selector) -> Self {
        use kube_core::Expression;
        let expression = |Term { key, operator, values, .. }: Term| match operator {
            Operator::In => Expression::In(key.into(), values.iter().cloned().collect()),
            Operator::NotIn => Expression::NotIn(key.into(), values.iter().cloned().collect()),
            Operator::Exists => Expression::Exists(key.into()),
            Operator::DoesNotExist => Expression::DoesNotExist(key.into()),
        };
        selector.terms().map(expression).collect()
    }
}
