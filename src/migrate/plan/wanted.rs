//! The selector that the user wants a workload to have. It comes from a render, from `--selector`, or from the text
//! of an API server error, and this file parses the last two.

use serde_json::json;

use crate::model::{Id, Labels, Object, Record, Selector};
use crate::problem::{Error, Result, listed};

/// The kinds of workload that can be migrated.
pub const MIGRATABLE: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

#[derive(Clone)]
pub struct WantedSelector {
    pub id: Id,
    pub selector: Selector,
    /// The workload's rendered pod labels and other immutable fields, if there is a render.
    pub rendered: Option<Record>,
}

impl WantedSelector {
    /// Returns the selector of each Deployment, StatefulSet and DaemonSet in the render. The objects must already
    /// have their namespaces filled in.
    pub fn all_in(render: &[Object]) -> Vec<Self> {
        let asked = |object: &Object| {
            let rendered = Record::of(object)?;
            Some(Self {
                id: object.id.clone(),
                selector: rendered.selector.clone()?,
                rendered: Some(rendered),
            })
        };
        render.iter().filter(|object| object.is_migratable()).filter_map(asked).collect()
    }

    /// Keeps the workloads that `--only` names as KIND/NAME, or all of them if `names` is empty. Fails if a name
    /// matches no workload.
    pub fn only(mut wanted: Vec<Self>, names: &[String]) -> Result<Vec<Self>> {
        let named = names.iter().map(|name| kind_and_name(name)).collect::<Result<Vec<_>>>()?;
        let is = |asked: &Self, (kind, name): &(&str, &str)| asked.id.kind == *kind && asked.id.name == *name;
        if let Some((kind, name)) = named.iter().find(|named| !wanted.iter().any(|asked| is(asked, named))) {
            let error =
                Error::new(format!("`--only` names {kind} {name}, which is not among the workloads given"));
            return Err(error.with_help(format!(
                "the workloads given are: {}",
                listed(wanted.iter().map(|asked| &asked.id))
            )));
        }
        wanted.retain(|asked| named.is_empty() || named.iter().any(|named| is(asked, named)));
        Ok(wanted)
    }

    /// Parses the arguments of `migrate deployment/web --selector app=web`.
    pub fn parse(workload: &str, selector: &str, namespace: &str) -> Result<Self> {
        let (kind, name) = kind_and_name(workload)?;
        let selector =
            parse_selector(selector).map_err(|fault| Error::new(format!("`--selector`: {fault}")))?;
        Ok(Self::without_a_render(kind, name, namespace, selector))
    }

    pub(super) fn without_a_render(kind: &str, name: &str, namespace: &str, selector: Selector) -> Self {
        let id = Id {
            kind: kind.into(),
            group: "apps".into(),
            name: name.into(),
            namespace: Some(namespace.into()),
        };
        Self { id, selector, rendered: None }
    }
}

/// Splits `deploy/web` into `Deployment` and `web`. Accepts the same spellings of the kind as kubectl.
fn kind_and_name(workload: &str) -> Result<(&'static str, &str)> {
    let (kind, name) = workload.split_once('/').filter(|(_, name)| !name.is_empty()).unwrap_or_default();
    match kind.to_ascii_lowercase().trim_end_matches(".apps") {
        "deployment" | "deployments" | "deploy" => Ok((MIGRATABLE[0], name)),
        "statefulset" | "statefulsets" | "sts" => Ok((MIGRATABLE[1], name)),
        "daemonset" | "daemonsets" | "ds" => Ok((MIGRATABLE[2], name)),
        _ => Err(Error::new(format!(
            "`{workload}` is not deployment/NAME, statefulset/NAME or daemonset/NAME"
        ))),
    }
}

/// Before Kubernetes 1.34, the API server printed selectors in Go syntax. Each pair is a piece of that syntax, with
/// its spaces removed, and the JSON to replace it with.
const GO_TO_JSON: [(&str, &str); 12] = [
    ("map[string]string(nil)", "null"),
    ("map[string]string", ""),
    ("[]v1.LabelSelectorRequirement(nil)", "null"),
    ("[]v1.LabelSelectorRequirement{}", "null"),
    ("[]v1.LabelSelectorRequirement{", "["),
    ("v1.LabelSelectorRequirement{Key:", "{\"key\":"),
    (",Operator:", ",\"operator\":"),
    (",Values:[]string(nil)}", "}"),
    (",Values:[]string{}}", "}"),
    (",Values:[]string{", ",\"values\":["),
    ("MatchLabels:", "\"matchLabels\":"),
    ("MatchExpressions:", "\"matchExpressions\":"),
];

/// Converts a selector in Go syntax to JSON. Go closes both lists and maps with `}`, so after the replacements each
/// closing bracket is corrected to match its opening one.
fn go_to_json(text: &str) -> String {
    let text = GO_TO_JSON.iter().fold(text.to_owned(), |text, (go, json)| text.replace(go, json));
    let mut closers = Vec::new();
    let with_its_own_closer = |character| match character {
        '{' | '[' => {
            closers.push(if character == '{' { '}' } else { ']' });
            character
        }
        '}' | ']' => closers.pop().unwrap_or(character),
        _ => character,
    };
    text.chars().map(with_its_own_closer).collect()
}

/// Removes all backslashes and whitespace, and turns `\u0022` into a quote. This undoes the escaping (however often
/// it was applied) and the line folding that a JSON log or a YAML status adds to an error message. Nothing is lost,
/// because names, label keys and label values never contain those characters.
pub(super) fn unescaped(text: &str) -> String {
    let mut text = text.replace("\\u0022", "\"");
    text.retain(|character| character != '\\' && !character.is_whitespace());
    text
}

/// Parses a selector written as `app=web,team=a`, or quoted from an API server error, which uses JSON or (before
/// Kubernetes 1.34) Go syntax. Fails if the selector is invalid or requires no label.
pub(super) fn parse_selector(text: &str) -> std::result::Result<Selector, String> {
    let quoted = go_to_json(&unescaped(text));
    let value = if let Some(start) = quoted.find('{') {
        let first =
            serde_json::Deserializer::from_str(&quoted[start..]).into_iter::<serde_json::Value>().next();
        let value = first
            .and_then(std::result::Result::ok)
            .ok_or("the selector is incomplete; paste all of it, up to its last closing brace")?;
        if value.get("matchLabels").or(value.get("matchExpressions")).is_some() {
            value
        } else {
            json!({"matchLabels": value})
        }
    } else {
        let pair = |term: &str| {
            term.split_once('=')
                .map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()))
                .ok_or(format!("`{term}` is not KEY=VALUE"))
        };
        json!({"matchLabels": text.split(',').map(pair).collect::<std::result::Result<Labels, _>>()?})
    };
    match Selector::fault_in(&value) {
        Some(fault) => Err(fault),
        None => Selector::read(&value).and_then(|selector| {
            selector
                .requires_a_label()
                .then_some(selector)
                .ok_or("the selector must require at least one label, such as app=web".into())
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_selector;

    #[test]
    fn a_selector_can_be_pasted_from_the_error() {
        for text in [
            "app=web, example.com/tier=front",
            r#"Invalid value: {"matchLabels":{"app":"web","example.com/tier":"front"}}: field is immutable"#,
            r#"v1.LabelSelector{MatchLabels:map[string]string{"app":"web", "example.com/tier":"front"}, MatchExpressions:[]v1.LabelSelectorRequirement(nil)}"#,
            r#"v1.LabelSelector{MatchLabels:map[string]string{\\\"app\\\":\\\"web\\\", \"example.com/tier\":\"front\"}, MatchExpressions:[]v1.LabelSelectorRequirement(nil)}"#,
            r#"map[string]string{"app":"web", "example.com/tier":"front"}"#,
        ] {
            assert_eq!(parse_selector(text).unwrap().to_string(), "app=web,example.com/tier=front");
        }
    }

    #[test]
    fn expressions_are_read_from_gos_form_too() {
        let text = r#"v1.LabelSelector{MatchLabels:map[string]string(nil), MatchExpressions:[]v1.LabelSelectorRequirement{v1.LabelSelectorRequirement{Key:"app", Operator:"In", Values:[]string{"a", "b"}}, v1.LabelSelectorRequirement{Key:"tier", Operator:"Exists", Values:[]string(nil)}}}: field is immutable"#;
        assert_eq!(parse_selector(text).unwrap().to_string(), "app in (a,b),tier");
    }

    #[test]
    fn a_selector_that_the_server_would_refuse_is_refused() {
        for text in ["", "app", "app=a b", "app!=web", "{}", "{\"app\":"] {
            assert!(parse_selector(text).is_err(), "{text}");
        }
    }
}
