//! Searches the kinds that the kinds table does not describe for selectors on a label that a repair affects. That is
//! a rendered label which a repaired workload's pods will not get, or which only its new pods will have.
//!
//! For example, a custom resource has `podSelector: {app: shop}`, while a pin keeps the pods at `app=web`. The
//! meaning of such a field can only be guessed, so it is never edited. A warning names the object and the path.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::input::Render;
use crate::model::labels::{is_in_word, words};
use crate::model::{Consumer, Form, Id, Labels, Object, Unreadable, calico, labels};
use crate::problem::{Error, Harm, Problem, Risk, Rule, first_few};
use crate::repair::workload::Workload;
use crate::yaml::{self, Path, Step};

/// Kinds that are not searched. They either select nothing, or select Services, whose labels no repair changes.
const WITHOUT_POD_SELECTORS: [&str; 6] = [
    "CustomResourceDefinition",
    "Secret",
    "SelectorGuard",
    "SelectorLock",
    "ServiceMonitor",
    "VMServiceScrape",
];

/// A field whose lower-case name contains one of these words is skipped. It sets labels, or it selects something
/// other than pods.
const NOT_OVER_PODS: [&str; 14] = [
    "metadata",
    "annotations",
    "commonlabels",
    "additionallabels",
    "extralabels",
    "externallabels",
    "namespaceselector",
    "nodeselector",
    "nodeaffinity",
    "monitorselector",
    "ruleselector",
    "serviceselector",
    "accountselector",
    "roleselector",
];

/// Maps a label's value, and then its key, to the repaired workloads that are rendered with that label but have some
/// pods without it. The value comes first so that a document's text can be scanned for values before it is parsed.
type AffectedLabels<'w> = IndexMap<&'w str, IndexMap<&'w str, Vec<&'w Workload<'w>>>>;

/// Whether the repair keeps this rendered label off the workload's new pods.
fn is_held_back(workload: &Workload, key: &str, value: &str) -> bool {
    workload.pod_labels().is_some_and(|labels| labels.get(key).is_none_or(|own| own != value))
}

/// Whether the workload's running pods lack this rendered label. A version-like label does not count, since it is
/// meant to differ between old and new pods.
fn is_new(workload: &Workload, key: &str, value: &str) -> bool {
    let running = workload.record_in_baseline().and_then(|record| record.template_labels());
    !labels::may_be_volatile(key)
        && running.is_some_and(|labels| labels.get(key).is_none_or(|own| own != value))
}

/// Returns an `unknown-selector` problem for each field that seems to select on an affected label and cannot be
/// edited.
pub fn selectors_on_changed_labels(workloads: &[Workload], render: &Render) -> Vec<Problem> {
    let mut affected = AffectedLabels::new();
    for workload in workloads.iter().filter(|workload| workload.needs_repair && !workload.object.is_hook()) {
        for (key, value) in workload.rendered.pod_labels.iter().flatten() {
            if is_held_back(workload, key, value) || is_new(workload, key, value) {
                affected.entry(value).or_default().entry(key).or_default().push(workload);
            }
        }
    }
    if affected.is_empty() {
        return Vec::new();
    }
    let mut problems = Vec::new();
    let has_a_value = |text: &str| words(text).any(|word| affected.contains_key(word));
    let is_of_interest = |kind: &str| !WITHOUT_POD_SELECTORS.contains(&kind);
    for stream in render.streams {
        for read in stream.objects_in_no_table(render.kinds, &has_a_value, &is_of_interest) {
            match read {
                Ok(object) if object.is_ignored() => {}
                Ok(object) => Search { object: &object, affected: &affected, problems: &mut problems }
                    .walk(&object.body(), &Path::default()),
                Err(error) => problems.push(unreadable(error)),
            }
        }
    }
    // Calico policies are a known kind, but an expression that a label selector cannot express, such as one with
    // `||`, cannot be edited. Search those expressions too.
    for object in render
        .objects
        .iter()
        .filter(|object| object.kind.consumers.iter().any(|field| field.form == Form::Calico))
    {
        // The risk is higher than for an unknown kind, because this field is known to be a policy's selector, and
        // the pin would change which pods it matches.
        let risk = Risk::likely(Harm::UneditablePolicyChanges).due_to_repair(!object.is_ignored());
        for Unreadable { path, .. } in Consumer::all_in(object).into_iter().filter_map(|read| read.err()) {
            let mut found = Vec::new();
            Search { object, affected: &affected, problems: &mut found }.calico_expression(&path);
            if !found.is_empty() && !is_unaffected(&object.get(&path), workloads) {
                problems.extend(found.into_iter().map(|problem| problem.risking(risk)));
            }
        }
    }
    problems
}

/// Whether the upgrade leaves unchanged which repaired workloads a Calico expression matches. For example,
/// `app == 'web' || app == 'shop'` matches the pods under either name, and so needs no edit.
fn is_unaffected(expression: &Value, workloads: &[Workload]) -> bool {
    let Some(alternatives) = expression.as_str().and_then(calico::alternatives) else { return false };
    workloads.iter().filter(|workload| workload.needs_repair).all(|workload| {
        let set = workload.pod_set();
        set.relabelling().is_some_and(|relabelling| relabelling.effect_on(&alternatives).is_none())
    })
}

fn unreadable(error: Error) -> Problem {
    let what = format!(
        "this document mentions the value of a pod label that changes, but cannot be parsed, so it was not searched for selectors: {}",
        error.message
    );
    Problem { location: error.location, ..Problem::new(Rule::UnknownSelector, what) }
}

/// A search of one object for selectors on the affected labels.
struct Search<'s> {
    object: &'s Object,
    affected: &'s AffectedLabels<'s>,
    problems: &'s mut Vec<Problem>,
}

impl Search<'_> {
    /// Searches the Calico selector expression at `path`. Unlike an arbitrary string, it is known to be a selector,
    /// so `has(key)` on an affected key is reported too.
    fn calico_expression(&mut self, path: &Path) {
        let (expression, found_before) = (self.object.get(path), self.problems.len());
        self.walk(&expression, path);
        let text = expression.as_str().unwrap_or_default().replace(' ', "");
        let mut labels =
            self.affected.iter().flat_map(|(value, keys)| keys.keys().map(move |key| (*key, *value)));
        if self.problems.len() == found_before
            && text.contains("has(")
            && let Some((key, value)) = labels.find(|(key, _)| text.contains(&format!("has({key})")))
        {
            self.report(key, value, path, None);
        }
    }

    /// Searches `value`, which is at `path`, and everything inside it.
    fn walk(&mut self, value: &Value, path: &Path) {
        match value {
            Value::String(text) => {
                if let Some((key, value)) = comparisons(text)
                    .into_iter()
                    .find(|(key, value)| self.workloads_with(key, value).is_some())
                {
                    self.report(key, value, path, None);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.walk(item, &path.with(Step::Index(index)));
                }
            }
            // A custom resource may embed a Secret, whose data selects nothing.
            Value::Object(_) if value["kind"] == "Secret" => {}
            Value::Object(map) if !self.reports_map(map, path) => {
                for (key, value) in map {
                    let name = key.to_ascii_lowercase();
                    if key != "status" && !NOT_OVER_PODS.iter().any(|word| name.contains(word)) {
                        self.walk(value, &path.with(Step::Key(key.into())));
                    }
                }
            }
            _ => {}
        }
    }

    /// Returns the repaired workloads for which `key=value` is an affected label.
    fn workloads_with(&self, key: &str, value: &str) -> Option<&[&Workload<'_>]> {
        Some(self.affected.get(value)?.get(key)?)
    }

    /// Reports the mapping if it is a match expression or a label map that selects on an affected label. Returns
    /// whether it was reported, in which case the caller does not search inside it.
    fn reports_map(&mut self, map: &Map<String, Value>, path: &Path) -> bool {
        let field = path
            .0
            .iter()
            .rev()
            .find_map(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None })
            .unwrap_or_default();
        if let (Some(key), Some(values)) =
            (map.get("key").and_then(Value::as_str), map.get("values").and_then(Value::as_array))
        {
            let Some(value) = values
                .iter()
                .filter_map(Value::as_str)
                .find(|value| self.workloads_with(key, value).is_some())
            else {
                return false;
            };
            let selector = (field == "matchExpressions").then(|| (path.parent().parent(), "labelSelector"));
            self.report(key, value, path, selector);
            return true;
        }
        let found = map.iter().find_map(|(key, value)| {
            Some((key, value.as_str()?, self.workloads_with(key, value.as_str()?)?))
        });
        let Some((key, value, workloads)) = found else { return false };
        let has_in_its_name =
            |words: &[&str]| words.iter().any(|word| field.to_ascii_lowercase().contains(word));
        // A field such as `podLabels` sets labels and does not select. Setting a new label there is normal for an
        // upgrade, so it is reported only if the pin keeps that label off the workload's pods.
        if !has_in_its_name(&["selector", "match"])
            && has_in_its_name(&["label"])
            && !is_held_back(workloads[0], key, value)
        {
            return false;
        }
        let is_named_like_one = has_in_its_name(&["selector", "label", "match", "pod"]);
        // Under any field name, a map such as `{app: shop}` counts as a selector if it has only labels of the
        // workload's pods. `{name: shop}` alone does not count, since it is usually a reference to an object.
        let fits =
            |labels: &Labels| map.iter().all(|(key, value)| labels.get(key).is_some_and(|own| value == own));
        let has_only_their_labels = path.0.len() > 1
            && map.keys().any(|key| key != "name")
            && workloads.iter().filter_map(|workload| workload.rendered.pod_labels.as_ref()).any(fits);
        if !is_named_like_one && !has_only_their_labels {
            return false;
        }
        let selector =
            if field == "matchLabels" { (path.parent(), "labelSelector") } else { (path.clone(), "labels") };
        self.report(key, value, path, Some(selector));
        true
    }

    /// Adds the problem for a field that seems to select on `key=value`. If a row of `spec.kinds` could describe the
    /// field, `selector` has the path and the form for that row, and the help shows the row.
    fn report(&mut self, key: &str, value: &str, path: &Path, selector: Option<(Path, &str)>) {
        let Some(workloads) = self.workloads_with(key, value) else { return };
        let names = first_few(
            workloads.iter().map(|workload| format!("{} {}", workload.id.kind, workload.id.name)),
            workloads.len(),
        );
        let (lack, pods) = if is_held_back(workloads[0], key, value) {
            (format!("the pods of {names} will not have"), workloads[0].pod_labels().map(Cow::Borrowed))
        } else {
            (
                format!("the running pods of {names} do not have"),
                workloads[0].record_in_baseline().and_then(|record| record.template_labels()),
            )
        };
        let what = format!("`{path}` seems to select on {key}={value}, which {lack}");
        let kept = pods.as_ref().and_then(|labels| labels.get(key));
        let instead = kept.map_or_else(
            || format!("those pods have no `{key}` label"),
            |kept| format!("those pods keep {key}={kept}"),
        );
        let help = match selector {
            Some((path, form)) => {
                let Id { group, kind, .. } = &self.object.id;
                let row = json!({"group": group, "kind": kind, "consumers": [{"path": path.pattern(), "form": form}]});
                format!(
                    "{instead}; if this field selects pods, add this row to `spec.kinds` (with `role: policy` if it decides access), so that selector-guard has it repaired: {}",
                    yaml::to_flow(&row)
                )
            }
            None => format!("{instead}; if this field selects pods, change it to match their labels"),
        };
        self.problems.push(
            Problem::about(Rule::UnknownSelector, self.object, path, what)
                .note("label", format_args!("{key}={value}"))
                .with_help(help),
        );
    }
}

/// Returns the keys and values that a string compares, as in `app=shop`, `app == 'shop'` or `app in (web, shop)`.
fn comparisons(text: &str) -> Vec<(&str, &str)> {
    let is_padding = |character: char| " \t'\"\\".contains(character);
    // In a YAML file that is embedded as a string, `app: shop` usually sets a label. So a colon counts as a
    // comparison only if the text also mentions a selector.
    let has_selectors = text.contains("matchLabels") || text.contains("elector");
    let mut found = Vec::new();
    let mut rest = text;
    while let Some(start) = rest.find(is_in_word) {
        let (key, after) = rest[start..]
            .split_at(rest[start..].find(|character| !is_in_word(character)).unwrap_or(rest.len() - start));
        rest = after;
        let after = after.trim_start_matches(is_padding);
        let single = ["==", "!=", "=~", "="]
            .iter()
            .find_map(|sign| after.strip_prefix(sign))
            .or(if has_selectors { after.strip_prefix(':') } else { None });
        let set = after
            .trim_start_matches("not")
            .trim_start()
            .strip_prefix("in")
            .and_then(|set| set.trim_start().strip_prefix(['(', '{']));
        if let Some(value) = single {
            found.extend(
                value
                    .trim_start_matches(is_padding)
                    .split(|character| !is_in_word(character))
                    .next()
                    .map(|value| (key, value)),
            );
        } else if let Some(set) = set {
            // The set of values ends at the next bracket, even an opening one. Otherwise a text with many unclosed
            // brackets would take quadratic time.
            found.extend(
                words(set.split([')', '}', '(', '{']).next().unwrap_or_default()).map(|value| (key, value)),
            );
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::comparisons;

    #[test]
    fn a_string_selects_only_where_it_compares() {
        for text in [
            "app=shop",
            "--selector=tier=a,app=shop",
            "a == 'b' || app == \"shop\"",
            "app in (web, shop)",
            "app not in {'shop'}",
            "up{app=\"shop\"}",
            "selector:\n  app: shop\n",
        ] {
            assert!(comparisons(text).contains(&("app", "shop")), "{text}");
        }
        for text in
            ["the shop app", "my-app=shop", "app=shopping", "labels:\n  app: shop\n", "app in the shop"]
        {
            assert!(!comparisons(text).contains(&("app", "shop")), "{text}");
        }
    }
}
