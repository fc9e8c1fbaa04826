//! From the API server's refusal of a dry run to a problem that says what to do.

use serde_json::Value;

use crate::cluster::{ApiError, Cluster};
use crate::model::Object;
use crate::problem::{Problem, Rule};
use crate::yaml::Path;

/// The ways in which the server says that a field cannot change.
const IMMUTABLE: [&str; 6] = [
    "immutable",
    "cannot change",
    "may not change",
    "may not be changed",
    "updates to",
    "can not be less than",
];
const LONGEST_QUOTE: usize = 400;

/// `predicted` is what the table says of the object, which knows the values and each kind's cure.
pub fn problems(
    object: &Object,
    failure: &ApiError,
    predicted: Vec<Problem>,
    cluster: &Cluster,
) -> Vec<Problem> {
    let reason = reason(&failure.answer, object.id.kind == "Secret");
    let message = failure.answer["message"].as_str().unwrap_or_default();
    let is_immutable = failure.status == Some(422) && IMMUTABLE.iter().any(|words| message.contains(words));

    let command = cure(object, message, is_immutable, cluster);
    let with_command =
        |problem: Problem| command.iter().fold(problem, |problem, command| problem.note("command", command));
    if is_immutable && predicted.iter().any(Problem::is_blocking) {
        return predicted.into_iter().filter(Problem::is_blocking).map(with_command).collect();
    }
    let rule = if is_immutable { Rule::ImmutableField } else { Rule::ServerRefuses };
    let mut problem = Problem::about(
        rule,
        object,
        &Path::dotted("metadata.name"),
        format!("the API server refuses it: {reason}"),
    );
    let suspected =
        predicted.into_iter().next().filter(|_| is_immutable || message.contains("rollingUpdate"));
    if let Some(field) = suspected
        .as_ref()
        .and_then(|suspected| Some(suspected.field.as_ref()?.path.clone()))
        .or_else(|| first_field_in_diff(message))
    {
        problem = problem.note("differs in", field);
    }
    let help = suspected
        .and_then(|suspected| suspected.help)
        .unwrap_or_else(|| advice(failure.status, message, is_immutable).into());
    vec![with_command(problem.with_help(help))]
}

/// For a claim or a Pod the server names only `spec`, and adds a diff with lines such as `- "VolumeName": "disk"`.
fn first_field_in_diff(message: &str) -> Option<String> {
    let name_in = |line: &str| {
        let name = line.strip_prefix(['-', '+'])?.split_once(':')?.0.trim().trim_matches('"');
        let (first, rest) =
            name.split_at_checked(1).filter(|_| name.bytes().all(|byte| byte.is_ascii_alphanumeric()))?;
        Some(first.to_ascii_lowercase() + rest)
    };
    message.lines().skip(1).find_map(name_in)
}

fn advice(status: Option<u16>, message: &str, is_immutable: bool) -> &'static str {
    match status {
        _ if is_immutable => "render the running value; or give the object a new name, or delete it first",
        Some(409) => {
            "another field manager owns that field; leave it out of the chart, or take it over by adding `--force-conflicts` to the Helm command"
        }
        Some(403) if message.contains("quota") => "ask for less, or have the quota raised",
        Some(403) if message.contains("\" cannot ") => {
            "the account that applies the release needs that permission"
        }
        Some(404) => "create that first, or add it to the render",
        _ => "nothing was applied; correct the object, or the rule that refuses it",
    }
}

/// A command is given only where running it loses no data.
fn cure(object: &Object, message: &str, is_immutable: bool, cluster: &Cluster) -> Option<String> {
    let (kind, name) = (object.id.kind.to_ascii_lowercase(), object.id.name.as_str());
    let strategy = if kind == "deployment" { "strategy" } else { "updateStrategy" };
    let patch = serde_json::json!({"spec": {strategy: {"type": object.field(&format!("spec.{strategy}.type")), "rollingUpdate": null}}}).to_string();
    let mut words = if message.contains("trategy.rollingUpdate")
        && !object.has(&format!("spec.{strategy}.rollingUpdate"))
    {
        vec!["kubectl", "patch", &kind, name, "--type", "merge", "--patch", &patch, "--field-manager", "helm"]
    } else if is_immutable && (kind == "job" || kind.ends_with("rolebinding") || kind.ends_with("class")) {
        vec!["kubectl", "delete", &kind, name]
    } else {
        return None;
    };
    words.extend(["--namespace", cluster.namespace_of(object)]);
    words.extend(cluster.kubectl_options.iter().map(String::as_str));
    shlex::try_join(words).ok()
}

/// The server's words, without the values that it quotes: those can be a whole object, with its secrets.
fn reason(status: &Value, is_secret: bool) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let causes = status["details"]["causes"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|cause| cause["field"].is_string());
    let cause = |cause: &Value| match text(&cause["field"]) {
        field if is_secret && field == "patch" => {
            "a value cannot be decoded; one under `data` must be base64".into()
        }
        field if is_secret => format!("`{field}` is not accepted"),
        field => format!("`{field}`: {}", without_values(&text(&cause["message"]))),
    };
    let causes: Vec<_> = causes.map(cause).collect();
    let message = text(&status["message"]);
    match &causes[..] {
        [] if is_secret && !message.contains("\" cannot ") && !message.contains("exceeded quota") => {
            "its answer is not repeated, since it may quote the Secret".into()
        }
        [] => without_values(&message),
        _ => causes.join("; "),
    }
}

/// `Invalid value: {...}: field is immutable` becomes `field is immutable`.
fn without_values(message: &str) -> String {
    let first_line = message.lines().next().unwrap_or_default();
    let (before, quoted) = first_line.split_at(
        first_line.find(['{', '[']).filter(|_| first_line.contains('{')).unwrap_or(first_line.len()),
    );
    let after =
        quoted.rsplit_once(['}', ']']).map_or("", |(_, after)| after.trim_start_matches(['"', ':', ' ']));
    let before =
        if quoted.is_empty() { before } else { before.split("Invalid value: ").next().unwrap_or_default() };
    let kept = format!("{before}{after}");
    kept[..kept.floor_char_boundary(LONGEST_QUOTE)].trim().to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_object_is_quoted_and_nothing_of_a_secret() {
        let status = |field, message| json!({"message": message, "details": {"causes": [{"field": field, "message": message}]}});
        let template =
            status("spec.template", r#"Invalid value: {"env":[{"value":"planted"}]}: field is immutable"#);
        assert_eq!(reason(&template, false), "`spec.template`: field is immutable");
        let port = status("spec.ports[0].port", "Invalid value: 70000: must be between 1 and 65535");
        assert_eq!(
            reason(&port, false),
            "`spec.ports[0].port`: Invalid value: 70000: must be between 1 and 65535"
        );
        for answer in [
            status("data[key]", r#"Invalid value: "planted": too long"#),
            json!({"message": "denied: planted"}),
        ] {
            assert!(!reason(&answer, true).contains("planted"));
        }
    }
}
