//! Finds the `field is immutable` errors in an operator's log or status, and extracts the selectors that the
//! operator tried to set. This is the input of `migrate --from-errors`.

use std::collections::{BTreeMap, HashSet};

use super::wanted::{MIGRATABLE, WantedSelector, parse_selector, unescaped};
use crate::model::Selector;

/// This and the next two constants are pieces of the following error, with its whitespace removed: `Deployment.apps
/// "web" is invalid: spec.selector: Invalid value: {…}: field is immutable`.
const AFTER_NAME: &str = "\"isinvalid:";
const BEFORE_SELECTOR: &str = "spec.selector:Invalidvalue:";
const AFTER_SELECTOR: &str = "}:fieldisimmutable";
/// A piece of the error for a StatefulSet, which names neither the changed field nor its value.
const OF_A_STATEFUL_SET: &str = "updatestostatefulsetspec";

#[derive(Default)]
pub struct LoggedErrors {
    /// The last selector that the log has for each workload. They are sorted by name, so that a longer log of the
    /// same errors gives the same migration.
    pub wanted: Vec<WantedSelector>,
    /// Objects with an error about an immutable field from which no selector can be taken.
    pub unusable: Vec<String>,
    /// Workloads for which the log has one selector, and later a different one.
    pub changing: Vec<String>,
    /// Workloads for which the log returns to an earlier selector. That suggests workloads of the same name in
    /// different namespaces.
    pub conflicting: Vec<String>,
}

impl LoggedErrors {
    /// Extracts the errors about workloads in `namespace` from a log. The API server's error names no namespace, but
    /// the rest of the log line may. Lines that name only other namespaces are skipped.
    pub fn read(text: &str, namespace: &str) -> Self {
        let lines =
            text.lines().filter(|line| namespaces_in(line).is_none_or(|named| named.contains(&namespace)));
        let text = unescaped(&lines.collect::<String>());
        let pieces: Vec<_> = text.split(AFTER_NAME).collect();
        let mut asked = BTreeMap::<_, Vec<Selector>>::new();
        for pair in pieces.windows(2) {
            let (Some((before_name, name)), error) = (pair[0].rsplit_once('"'), pair[1]) else { continue };
            // kubectl words it as `The Deployment "web" is invalid`.
            let is_named = |kind: &&str| {
                [format!("{kind}.apps"), format!("The{kind}")].iter().any(|name| before_name.ends_with(name))
            };
            let kind = MIGRATABLE.into_iter().find(is_named);
            if let (Some(kind), Some(selector)) = (kind, refused_selector(error)) {
                asked.entry((name, kind)).or_default().push(selector);
            } else if error.contains("fieldisimmutable") || error.contains(OF_A_STATEFUL_SET) {
                asked.entry((name, kind.unwrap_or("the object"))).or_default();
            }
        }
        let mut errors = Self::default();
        for ((name, kind), mut selectors) in asked {
            selectors.dedup();
            match (selectors.len(), selectors.iter().collect::<HashSet<_>>().len()) {
                (0, _) => errors.unusable.push(format!("{kind} {name}")),
                (1, _) => {}
                (changes, distinct) if changes == distinct => errors.changing.push(format!("{kind} {name}")),
                _ => errors.conflicting.push(format!("{kind} {name}")),
            }
            errors.wanted.extend(
                selectors.pop().map(|last| WantedSelector::without_a_render(kind, name, namespace, last)),
            );
        }
        errors
    }
}

/// Returns the namespaces that a log line names before or after its error, as in `"namespace":"shop"`,
/// `namespace=shop` or `shop/web`. Returns `None` if the line has no error or names no namespace.
fn namespaces_in(line: &str) -> Option<Vec<&str>> {
    let (start, end) = (line.find(" is invalid")?, line.rfind("immutable").unwrap_or(line.len()));
    let is_in_a_word = |character: char| character.is_ascii_alphanumeric() || "-_./".contains(character);
    let words_of =
        |text| str::split(text, |character| !is_in_a_word(character)).filter(|word| !word.is_empty());
    let before: Vec<_> = words_of(&line[..start]).collect();
    let name = *before.last()?;
    let words: Vec<_> = before.into_iter().chain(words_of(&line[end.max(start)..])).collect();
    let is_the_key = |word: &str| word == "ns" || word.to_ascii_lowercase().ends_with("namespace");
    let after_the_key = words.windows(2).filter(|pair| is_the_key(pair[0])).map(|pair| pair[1]);
    let is_a_kind = |word: &&str| {
        MIGRATABLE.iter().any(|kind| word.to_ascii_lowercase().starts_with(&kind.to_ascii_lowercase()))
    };
    let in_a_key =
        words.iter().filter_map(|word| word.strip_suffix(name)?.strip_suffix('/')?.rsplit('/').next());
    Some(after_the_key.chain(in_a_key.filter(|word| !is_a_kind(word))).collect::<Vec<_>>())
        .filter(|named| !named.is_empty())
}

/// Parses the selector that an error quotes just before `field is immutable`.
fn refused_selector(error: &str) -> Option<Selector> {
    // Other errors about the same object may come first and quote a selector too, so search backwards from
    // `field is immutable`.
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
        let LoggedErrors { wanted, unusable, .. } = LoggedErrors::read(text, "shop");
        (wanted.iter().map(|asked| format!("{} {}", asked.id, asked.selector)).collect(), unusable)
    }

    #[test]
    fn text_json_and_folded_yaml_give_the_same_selectors() {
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
    fn a_line_about_another_namespace_is_left_out() {
        let line = |prefix: &str, app: &str| {
            format!("{prefix} {}\n", refusal("web", &format!(r#"{{"matchLabels":{{"app":"{app}"}}}}"#)))
        };
        for [ours, theirs] in
            [["namespace=shop", "namespace=edge"], [r#""key":"shop/web""#, r#""key":"edge/web""#]]
        {
            assert_eq!(
                read(&(line(ours, "ours") + &line(theirs, "theirs"))).0,
                ["Deployment shop/web app=ours"]
            );
        }
        let by_turns = ["a", "b", "a"].map(|app| line("", app)).concat();
        assert_eq!(LoggedErrors::read(&by_turns, "shop").conflicting, ["Deployment web"]);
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
