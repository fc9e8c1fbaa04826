//! Turns the API server's refusal of a dry run into a problem that says what to do. The server's message can quote
//! a whole object, so quoted objects and Secret data are removed from it.

use serde_json::Value;

use super::{Action, DryRunStep};
use crate::cluster::{ApiError, Cluster};
use crate::model::Object;
use crate::problem::{Problem, Rule};
use crate::yaml::Path;

/// The phrases with which the API server says that a field cannot change.
const IMMUTABLE: [&str; 6] = [
    "immutable",
    "cannot change",
    "may not change",
    "may not be changed",
    "updates to",
    "can not be less than",
];
/// The most bytes of an API server's message that a finding repeats.
const LONGEST_QUOTE: usize = 400;

/// Returns the problems for one refused step.
///
/// `predicted` has the problems that selector-guard's table of immutable fields gave for the object. If the API
/// server confirms them, they are returned in place of its message, because they show the old and new values and
/// have advice for the kind.
pub fn problems(
    object: &Object,
    step: &DryRunStep,
    failure: &ApiError,
    predicted: Vec<Problem>,
    cluster: &Cluster,
) -> Vec<Problem> {
    let reason = reason(&failure.answer, object.id.kind == "Secret");
    let message = failure.message();
    let is_immutable = failure.status == Some(422) && IMMUTABLE.iter().any(|words| message.contains(words));

    let is_left_over = step.is_hook && (is_immutable || message.contains("already exists"));
    let command = fix_command(object, message, is_immutable || is_left_over, cluster);
    let with_command = |problem: Problem| match &command {
        Some(command) => problem.note("command", command),
        None => problem,
    };
    if is_immutable && predicted.iter().any(Problem::is_blocking) {
        return predicted.into_iter().filter(Problem::is_blocking).map(with_command).collect();
    }
    let rule = if is_immutable { Rule::ImmutableField } else { Rule::ServerRefuses };
    let mut problem = Problem::about(
        rule,
        object,
        &Path::dotted("metadata.name"),
        match step.action {
            Action::Delete => format!("the API server refuses to delete it: {reason}"),
            _ if step.is_hook => format!("the API server refuses this hook: {reason}"),
            _ => format!("the API server refuses it: {reason}"),
        },
    );
    if is_left_over {
        let help = "this hook is left from an earlier run of Helm; delete it, or add `before-hook-creation` to its `helm.sh/hook-delete-policy`";
        return vec![with_command(problem.with_help(help))];
    }
    let suspected =
        if is_immutable || message.contains("rollingUpdate") { predicted.into_iter().next() } else { None };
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

/// Returns the first changed field in the diff at the end of a refusal. For a PersistentVolumeClaim or a Pod, the
/// API server names only `spec`, and adds a diff. The line `- "VolumeName": "disk"` gives `volumeName`.
fn first_field_in_diff(message: &str) -> Option<String> {
    let name_in = |line: &str| {
        let name = line.strip_prefix(['-', '+'])?.split_once(':')?.0.trim().trim_matches('"');
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return None;
        }
        let (first, rest) = name.split_at_checked(1)?;
        Some(first.to_ascii_lowercase() + rest)
    };
    message.lines().skip(1).find_map(name_in)
}

/// Chooses a help line from the refusal's status code and message.
fn advice(status: Option<u16>, message: &str, is_immutable: bool) -> &'static str {
    match status {
        _ if is_immutable => {
            "render the running value of the field; or give the object a new name, or delete it first"
        }
        Some(409) if message.contains("conflict") => {
            "another field manager owns that field; leave it out of the chart, or take it over by adding `--force-conflicts` to the Helm command"
        }
        Some(403) if message.contains("quota") => "request fewer resources, or have the ResourceQuota raised",
        Some(403) if message.contains("\" cannot ") => {
            "the account that applies the release needs that permission"
        }
        Some(500) if message.contains("calling webhook") => {
            "get that admission webhook running again, or remove its webhook configuration"
        }
        Some(404) => "create the missing object first, or add it to the render",
        _ => "nothing was applied; correct the object, or the rule that refuses it",
    }
}

/// Returns a kubectl command that removes the cause of the refusal, but only where running it loses no data. The
/// command removes a leftover `rollingUpdate` block, or deletes a Job, a RoleBinding or a class such as a
/// StorageClass.
fn fix_command(object: &Object, message: &str, is_immutable: bool, cluster: &Cluster) -> Option<String> {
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

/// Returns the reason from the API server's `Status` object, without any quoted object or list. A quoted value can
/// be a whole pod template, with credentials in its environment. `is_secret` makes the filter stricter.
pub fn reason(status: &Value, is_secret: bool) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let filtered = |message: &str| if is_secret { about_a_secret(message) } else { without_values(message) };
    let causes = status["details"]["causes"].as_array().into_iter().flatten();
    let cause =
        |cause: &Value| format!("`{}`: {}", text(&cause["field"]), filtered(&text(&cause["message"])));
    let causes: Vec<_> = causes.filter(|cause| cause["field"].is_string()).map(cause).collect();
    if causes.is_empty() { filtered(&text(&status["message"])) } else { causes.join("; ") }
}

/// Filters a message about a Secret. Only the parts that are known to hold none of the Secret's data are kept.
fn about_a_secret(message: &str) -> String {
    /// A message that starts with one of these phrases quotes no data, and is repeated.
    const WHOLE: [&str; 4] = ["Forbidden: ", "Required value", "Too long: ", "conflict with "];
    /// Of a message that contains one of these phrases, only the phrase is repeated.
    const PARTS: [&str; 5] = [
        "illegal base64 data",
        "field is immutable",
        "expected string",
        "field not declared in schema",
        "already exists",
    ];
    let is_about_the_request = ["\" cannot ", "exceeded quota", "failed calling webhook"]
        .iter()
        .any(|words| message.contains(words));
    if let Some((policy, _)) = message.split_once(" denied ") {
        format!("{} denied it", without_values(policy))
    } else if is_about_the_request || WHOLE.iter().any(|start| message.starts_with(start)) {
        without_values(message)
    } else {
        let part = PARTS.into_iter().find(|words| message.contains(words));
        part.unwrap_or("the reason is not shown, since it may quote the Secret's data").into()
    }
}

/// Removes quoted objects and diffs from a message, and limits its length. `Invalid value: {...}: field is
/// immutable` becomes `field is immutable`. A field path such as `env[name="PORT"]` stays.
pub fn without_values(message: &str) -> String {
    // Server-side apply puts each error on its own line, and those lines are kept. But if any line starts with `-`
    // or `+`, the lines after the first are a diff of values, and are dropped.
    let is_a_diff = message.contains("\n-") || message.contains("\n+");
    let lines_to_keep = if is_a_diff { 1 } else { usize::MAX };
    let kept: Vec<_> =
        message.lines().take(lines_to_keep).map(|line| without_a_quoted_object(line.trim())).collect();
    let kept = kept.join(" ");
    kept[..kept.floor_char_boundary(LONGEST_QUOTE)].trim().to_owned()
}

/// Removes a quoted object or list from one line. The value may contain brackets of its own, so everything from the
/// first opening bracket to the last closing bracket is removed.
fn without_a_quoted_object(line: &str) -> String {
    let Some(start) = ["{", "map[", "value: ["].iter().filter_map(|opening| line.find(opening)).min() else {
        return line.to_owned();
    };
    let (before, quoted) = line.split_at(start);
    let after =
        quoted.rsplit_once(['}', ']']).map_or("", |(_, after)| after.trim_start_matches(['"', ':', ' ']));
    let before =
        ["Invalid ", ", got "].iter().fold(before, |text, lead| text.split(lead).next().unwrap_or(text));
    format!("{before} {after}").trim().to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(field: &str, message: &str) -> Value {
        json!({"message": message, "details": {"causes": [{"field": field, "message": message}]}})
    }

    #[test]
    fn the_reason_stays_and_the_quoted_object_goes() {
        let template =
            status("spec.template", r#"Invalid value: {"env":[{"value":"planted"}]}: field is immutable"#);
        assert_eq!(reason(&template, false), "`spec.template`: field is immutable");
        let port = status("spec.ports[0].port", "Invalid value: 70000: must be between 1 and 65535");
        assert_eq!(
            reason(&port, false),
            "`spec.ports[0].port`: Invalid value: 70000: must be between 1 and 65535"
        );
        let typed = r#"errors:
          .env[name="PORT"].value: expected string, got &value.valueUnstructured{Value:8080}
          .size: field not declared in schema"#;
        assert_eq!(
            without_values(typed),
            r#"errors: .env[name="PORT"].value: expected string .size: field not declared in schema"#
        );
        assert_eq!(without_values("spec is immutable\n  Spec{\n- \"Env\": \"planted\""), "spec is immutable");
    }

    #[test]
    fn nothing_of_a_secret_is_quoted() {
        for answer in [
            status("data[key]", r#"Invalid value: "planted": too long"#),
            json!({"message": "admission webhook \"gate\" denied the request: planted"}),
            json!({"message": ".data.key: expected string, got planted"}),
        ] {
            assert!(!reason(&answer, true).contains("planted"));
        }
    }
}
