//! Flux's `postBuild` substitution, which replaces `${NAME}` in the built manifests.
//!
//! A variable's value is often not in the repository. `app: ${APP}` is not a valid label, but if both sides have it,
//! the selector has not changed. So an unknown variable is replaced with a placeholder that is a valid label value,
//! as in `app: var.APP`. Reports turn the placeholder back into `${APP}`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use crate::model::short_hash;
use crate::problem::Result;
use crate::render::documents;
use crate::yaml::{self, Source};

/// An object that has this label or annotation with the value `disabled` is left as it is.
const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";

#[derive(Clone, Default, PartialEq)]
pub struct Variables {
    pub values: BTreeMap<String, String>,
    /// Whether `values` has every variable that Flux would have. If so, any other variable is empty, and not unknown.
    pub is_complete: bool,
}

/// Maps each placeholder, such as `var.APP`, to the text that it replaced, such as `${APP}`.
#[derive(Clone, Default)]
pub struct Placeholders(pub BTreeMap<String, String>);

impl Placeholders {
    /// Replaces each placeholder in `text` with the original `${...}`.
    pub fn restored(&self, text: &str) -> String {
        // Reverse order replaces `var.APP_NAME` before `var.APP`, which is a prefix of it.
        let pairs = self.0.iter().rev();
        pairs.fold(text.to_owned(), |text, (placeholder, original)| text.replace(placeholder, original))
    }

    /// Whether the word contains a placeholder.
    pub fn has(&self, word: &str) -> bool {
        self.0.keys().any(|placeholder| word.contains(placeholder))
    }
}

impl Variables {
    /// Replaces the variables in each document that has not opted out, and records the placeholders that it uses.
    pub fn substitute(&self, source: Arc<Source>, placeholders: &mut Placeholders) -> Result<Arc<Source>> {
        let text = &source.text;
        if !text.contains("${") {
            return Ok(source);
        }
        let (mut result, mut copied) = (String::new(), 0);
        for range in yaml::documents(text, 0..text.len()) {
            let document = &text[range.clone()];
            if !has_opted_out(document) {
                result += &text[copied..range.start];
                result += &self.substitute_in(document, placeholders);
                copied = range.end;
            }
        }
        Ok(Source::from_text(&source.name, result + &text[copied..])?)
    }

    fn substitute_in(&self, mut text: &str, placeholders: &mut Placeholders) -> String {
        let mut result = String::new();
        while let Some((before, after)) = text.split_once("${") {
            result += before;
            let name_length = after.find(|character| !is_in_a_name(character)).unwrap_or(after.len());
            let end = after.find(['}', '{', '\n']).filter(|end| after[*end..].starts_with('}'));
            text = match end {
                // `$${NAME}` is the escape for a literal `${NAME}`.
                _ if before.ends_with('$') => {
                    result.push('{');
                    after
                }
                Some(end) if name_length > 0 => {
                    result += &self.value_of(&after[..name_length], &after[name_length..end], placeholders);
                    &after[end + 1..]
                }
                _ => {
                    result += "${";
                    after
                }
            };
        }
        result + text
    }

    /// Returns the text that replaces a variable: its value, its default, or else a placeholder. `operation` is what
    /// follows the name, such as `:=web` in `${APP:=web}`.
    fn value_of(&self, name: &str, operation: &str, placeholders: &mut Placeholders) -> String {
        let value = self.values.get(name).map(String::as_str);
        let default = [":=", ":-", "="].iter().find_map(|sign| operation.strip_prefix(sign));
        if value.is_some() || self.is_complete {
            match (value.unwrap_or_default(), default) {
                ("", Some(default)) => return default.to_owned(),
                (value, _) if default.is_some() || operation.is_empty() => return value.to_owned(),
                // A string function, such as `${APP:0:3}`, is not evaluated here, and so gets a placeholder.
                _ => {}
            }
        }
        // A label value cannot end in `_` or contain an operation, so a hash stands in for those parts.
        let mut placeholder = format!("var.{}", name.trim_end_matches('_'));
        if !operation.is_empty() || name.ends_with('_') {
            placeholder += &format!(".{}", short_hash(&json!([name, operation, value]), 4));
        }
        placeholders.0.insert(placeholder.clone(), format!("${{{name}{operation}}}"));
        placeholder
    }
}

fn is_in_a_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn has_opted_out(document: &str) -> bool {
    let says_so = |object: &serde_json::Value| {
        ["labels", "annotations"].iter().any(|field| object["metadata"][field][OPT_OUT] == "disabled")
    };
    document.contains(OPT_OUT) && documents(document).iter().any(says_so)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn substituted(text: &str, is_complete: bool) -> (String, Placeholders) {
        let variables = Variables { values: [("APP".to_owned(), "web".to_owned())].into(), is_complete };
        let mut placeholders = Placeholders::default();
        let source = variables.substitute(Source::from_text("", text).unwrap(), &mut placeholders).unwrap();
        (source.text.clone(), placeholders)
    }

    #[test]
    fn known_variables_are_substituted_as_flux_does() {
        let (text, _) = substituted("a: ${APP} ${APP:=x} ${TIER:=front} <${NONE}> $${APP} $APP ${", true);
        assert_eq!(text, "a: web web front <> ${APP} $APP ${");
    }

    #[test]
    fn an_unknown_variable_becomes_a_valid_label_and_is_restored_for_the_report() {
        let original = "a: ${TIER} ${TIER_NAME} ${TIER:=front}";
        let (text, placeholders) = substituted(original, false);
        assert!(text.starts_with("a: var.TIER var.TIER_NAME var.TIER."), "{text}");
        assert_eq!(placeholders.restored(&text), original);
    }

    #[test]
    fn an_object_can_opt_out() {
        let text = format!("metadata: {{labels: {{{OPT_OUT}: disabled}}}}\na: ${{APP}}\n---\nb: ${{APP}}\n");
        assert!(substituted(&text, true).0.ends_with("a: ${APP}\n---\nb: web\n"));
    }
}
