//! The updates of `immutable_cases.yaml`, each to an object of its own, so that one render holds them all.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Run, documents};

pub struct Update {
    /// In the name of its object.
    pub name: String,
    /// The list that it is in, such as `refused`.
    pub outcome: String,
    patch: Value,
    #[cfg_attr(
        not(all(feature = "cluster", unix)),
        expect(dead_code, reason = "only a cluster needs these")
    )]
    pub with: Vec<Value>,
    pub before: Value,
    pub after: Value,
}

/// Each `round` gets other names and addresses, since some kinds are in no namespace.
pub fn updates(round: usize) -> Vec<Update> {
    let mut updates = Vec::new();
    let mut addresses = 10 * (round + 1)..;
    for case in documents(include_str!("immutable_cases.yaml"))[0].as_array().unwrap() {
        let lists = case.as_object().unwrap().iter().filter(|(key, _)| *key != "object" && *key != "with");
        for (outcome, patches) in lists {
            for patch in patches.as_array().unwrap() {
                let name = format!("u{round}x{}x", updates.len());
                let number =
                    if case["object"].to_string().contains("NUMBER") { addresses.next().unwrap() } else { 0 };
                let named = |object: &Value| {
                    let text = merged(&json!({"metadata": {"name": "NAME"}}), object).to_string();
                    serde_json::from_str(&text.replace("NAME", &name).replace("NUMBER", &number.to_string()))
                        .unwrap()
                };
                updates.push(Update {
                    outcome: outcome.clone(),
                    patch: patch.clone(),
                    with: case["with"].as_array().into_iter().flatten().map(named).collect(),
                    before: named(&case["object"]),
                    after: named(&merged(&case["object"], patch)),
                    name,
                });
            }
        }
    }
    updates
}

/// RFC 7386.
fn merged(object: &Value, patch: &Value) -> Value {
    let Some(patch) = patch.as_object() else { return patch.clone() };
    let mut map = object.as_object().cloned().unwrap_or_default();
    for (key, value) in patch {
        map.insert(key.clone(), merged(&object[key], value));
    }
    map.retain(|_, value| !value.is_null());
    map.into()
}

/// The names of the objects that have a finding of this severity, from `check --format json`.
pub fn named_in(check: &Run, severity: &str) -> String {
    let report: Value = serde_json::from_str(&check.stdout).unwrap_or_else(|_| panic!("{}", check.stderr));
    let results =
        report["results"].as_array().unwrap().iter().filter(|result| result["severity"] == severity);
    results.map(|result| result["resourceRef"]["name"].to_string()).collect()
}

/// One line for each update that `verdict` names though its outcome is not among `outcomes`, or the reverse.
pub fn surprises(updates: &[Update], who: &str, verdict: &str, outcomes: &[&str]) -> BTreeSet<String> {
    let is_surprise =
        |update: &&Update| verdict.contains(&update.name) != outcomes.contains(&&*update.outcome);
    let line = |update: &Update| {
        format!(
            "{who}: {} {} should be {}: {}",
            update.before["kind"], update.name, update.outcome, update.patch
        )
    };
    updates.iter().filter(is_surprise).map(line).collect()
}

/// For a `check` that could not ask the server. It refuses nothing but those `outcomes`, and at least warns of each.
pub fn misjudged(updates: &[Update], who: &str, check: &Run, outcomes: &[&str]) -> BTreeSet<String> {
    let (errors, warnings) = (named_in(check, "error"), named_in(check, "warning"));
    let refused = updates.iter().filter(|update| outcomes.contains(&&*update.outcome));
    let warned_of = refused.map(|update| update.name.as_str()).filter(|name| warnings.contains(name));
    surprises(updates, who, &(errors + &warned_of.collect::<Vec<_>>().join(" ")), outcomes)
}
