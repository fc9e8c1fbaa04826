//! What somebody asked a workload's selector to be.

use serde_json::json;

use crate::model::{Id, Labels, Object, Record, Selector};
use crate::problem::{Error, Result, listed};

pub const MIGRATABLE: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

#[derive(Clone)]
pub struct WantedSelector {
    pub id: Id,
    pub selector: Selector,
    /// The rest of the workload, if there is a render.
    pub rendered: Option<Record>,
}

impl WantedSelector {
    /// The render's objects must have their namespaces filled in.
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

    /// Those that `--only` names, each as KIND/NAME. With no names, all.
    pub fn only(mut wanted: Vec<Self>, names: &[String]) -> Result<Vec<Self>> {
        let named = names.iter().map(|name| kind_and_name(name)).collect::<Result<Vec<_>>>()?;
        let is = |asked: &Self, (kind, name): &(&str, &str)| asked.id.kind == *kind && asked.id.name == *name;
        if let Some((kind, name)) = named.iter().find(|named| !wanted.iter().any(|asked| is(asked, named))) {
            let error =
                Error::new(format!("`--only` names {kind} {name}, which is not among the workloads given"));
            return Err(
                error.with_help(format!("they are: {}", listed(wanted.iter().map(|asked| &asked.id))))
            );
        }
        wanted.retain(|asked| named.is_empty() || named.iter().any(|named| is(asked, named)));
        Ok(wanted)
    }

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

/// How the API server printed a selector before Kubernetes 1.34, without spaces, and the same in JSON.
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

/// Go closes a list with a brace, as it does a map.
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

/// Without what a log's JSON or a status's YAML adds to a message: escapes, to any depth, and folded lines.
/// No name, label key or label value has a backslash or a space.
pub(super) fn unescaped(text: &str) -> String {
    let mut text = text.replace("\\u0022", "\"");
    text.retain(|character| character != '\\' && !character.is_whitespace());
    text
}

/// `K=V,...`, or either form in which the API server quotes a selector: JSON, or Go's before Kubernetes 1.34.
pub(super) fn parse_selector(text: &str) -> std::result::Result<Selector, String> {
    let quoted = go_to_json(&unescaped(text));
    let value = if let Some(start) = quoted.find('{') {
        let first =
            serde_json::Deserializer::from_str(&quoted[start..]).into_iter::<serde_json::Value>().next();
        let value = first.and_then(std::result::Result::ok).ok_or("the selector in it is cut short")?;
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
            selector.requires_a_label().then_some(selector).ok_or("it requires no label".into())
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
