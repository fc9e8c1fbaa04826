//! Short ways to write labels and selectors in unit tests.

use super::{Labels, Operator, Requirement, Selector};

/// Parses labels that are written as `app=web,tier=front`.
pub fn labels(text: &str) -> Labels {
    let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Parses terms joined by commas: `a=x` for `matchLabels`, `a=x|y` for In, `a!=x|y` for NotIn, `a` for Exists, and
/// `!a` for DoesNotExist.
pub fn selector(text: &str) -> Selector {
    let mut selector = Selector::default();
    for term in text.split(',').filter(|term| !term.is_empty()) {
        let (key, operator, values) =
            match (term.split_once("!="), term.split_once('='), term.strip_prefix('!')) {
                (Some((key, values)), ..) => (key, Operator::NotIn, values),
                (_, Some((key, value)), _) if !value.contains('|') => {
                    selector.match_labels.insert(key.into(), value.into());
                    continue;
                }
                (_, Some((key, values)), _) => (key, Operator::In, values),
                (.., Some(key)) => (key, Operator::DoesNotExist, ""),
                _ => (term, Operator::Exists, ""),
            };
        let values = values.split_terminator('|').map(String::from).collect();
        selector.match_expressions.push(Requirement { key: key.into(), operator, values: Vec::into(values) });
    }
    selector
}

/// Builds an object of any kind from its JSON, as if it had been read from a render.
pub fn object(body: serde_json::Value) -> super::Object {
    let (api_version, kind) = (body["apiVersion"].as_str().unwrap(), body["kind"].as_str().unwrap());
    let group = super::group_of(api_version);
    let row = super::Kinds::with(&[]).find(Some(group), kind).cloned();
    let source = crate::yaml::Source::from_text("test", "").ok().unwrap();
    let origin = super::Origin { node: (&body).into(), place: super::Place::Text { source, index: 0 } };
    super::Object::new(row.unwrap_or_else(|| super::Kind::new(group, kind).into()), api_version, origin)
}
