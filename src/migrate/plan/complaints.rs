//! Finds, in an operator's log or status, the selectors that the API server refused it.

use std::collections::BTreeMap;

use super::wish::{MIGRATABLE, Wish, parse_selector, unescaped};
use crate::model::Selector;

/// As in `Deployment.apps "web" is invalid: spec.selector: Invalid value: {…}: field is immutable`, once
/// its spaces are gone.
const AFTER_NAME: &str = "\"isinvalid:";
const BEFORE_SELECTOR: &str = "spec.selector:Invalidvalue:";
const AFTER_SELECTOR: &str = "}:fieldisimmutable";
/// A StatefulSet's error names neither the field nor its value.
const OF_A_STATEFUL_SET: &str = "updatestostatefulsetspec";

pub struct Complaints {
    /// In the order of their names, so that a longer log of the same errors gives the same migration.
    pub wishes: Vec<Wish>,
    /// Objects with an error about an immutable field from which no selector can be taken.
    pub unusable: Vec<String>,
}

impl Complaints {
    /// The errors do not say which namespace they are about. Of several about one workload, the last counts.
    pub fn read(text: &str, namespace: &str) -> Self {
        let text = unescaped(text);
        let pieces: Vec<_> = text.split(AFTER_NAME).collect();
        let mut latest = BTreeMap::new();
        for pair in pieces.windows(2) {
            let (Some((before_name, name)), error) = (pair[0].rsplit_once('"'), pair[1]) else { continue };
            // kubectl words it as `The Deployment "web" is invalid`.
            let is_named = |kind: &&str| {
                [format!("{kind}.apps"), format!("The{kind}")].iter().any(|name| before_name.ends_with(name))
            };
            let kind = MIGRATABLE.into_iter().find(is_named);
            if let (Some(kind), Some(selector)) = (kind, refused_selector(error)) {
                latest.insert((name, kind), Some(selector));
            } else if error.contains("fieldisimmutable") || error.contains(OF_A_STATEFUL_SET) {
                latest.entry((name, kind.unwrap_or("the object"))).or_insert(None);
            }
        }
        let mut complaints = Self { wishes: Vec::new(), unusable: Vec::new() };
        for ((name, kind), selector) in latest {
            match selector {
                Some(selector) => {
                    complaints.wishes.push(Wish::without_a_render(kind, name, namespace, selector))
                }
                None => complaints.unusable.push(format!("{kind} {name}")),
            }
        }
        complaints
    }
}

fn refused_selector(error: &str) -> Option<Selector> {
    // Other faults of the same object may come first, and quote the selector too.
    let end = error.find(AFTER_SELECTOR)?;
    parse_selector(error[..=end].rsplit_once(BEFORE_SELECTOR)?.1).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(name: &str, selector: &str) -> String {
        format!(
            r#"apply failed: Deployment.apps "{name}" is invalid: spec.selector: Invalid value: {selector}: field is immutable"#
        )
    }

    fn read(text: &str) -> (Vec<String>, Vec<String>) {
        let Complaints { wishes, unusable } = Complaints::read(text, "shop");
        (wishes.iter().map(|wish| format!("{} {}", wish.id, wish.selector)).collect(), unusable)
    }

    #[test]
    fn text_json_and_folded_yaml_give_the_same_wishes() {
        let go = r#"v1.LabelSelector{MatchLabels:map[string]string{"app":"api", "team":"a"}, MatchExpressions:[]v1.LabelSelectorRequirement(nil)}"#;
        let errors = [
            refusal("web", r#"{"matchLabels":{"app":"old"}}"#),
            refusal("api", go),
            refusal("web", r#"{"matchLabels":{"app":"new"}}"#),
        ];
        let once = json!({"level": "error", "error": errors.join("\n")}).to_string();
        let twice = json!({"log": once}).to_string();
        let folded = errors.join("\r\n").replace(": ", ":\n      ");
        let from_kubectl = errors.join("\n").replace("Deployment.apps", "The Deployment");
        for text in [errors.join("\n"), once, twice, folded, from_kubectl] {
            assert_eq!(
                read(&text).0,
                ["Deployment shop/api app=api,team=a", "Deployment shop/web app=new"],
                "{text}"
            );
        }
    }

    #[test]
    fn an_error_without_a_selector_is_named_and_another_fault_is_not_taken_for_one() {
        let log = r#"
            StatefulSet.apps "db" is invalid: spec: Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden
            Job.batch "seed" is invalid: spec.template: Invalid value: {}: field is immutable
            Deployment.apps "typo" is invalid: spec.selector: Invalid value: {"matchLabels":{"a b":"c"}}: invalid label selector"#;
        assert_eq!(read(log), (vec![], vec!["StatefulSet db".into(), "the object seed".into()]));
    }
}
