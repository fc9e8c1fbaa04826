//! Looks in kinds that are in no table for selectors on a label that a repaired workload's pods will not get,
//! or that only its new pods will have.
//!
//! Nothing is known of these kinds, so nothing in them is edited. The object and the path are named.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::input::Render;
use crate::model::labels::{is_in_word, words};
use crate::model::{Consumer, Form, Id, Labels, Object, Unreadable, calico, labels};
use crate::problem::{Error, Harm, Problem, Risk, Rule, first_few};
use crate::repair::workload::Workload;
use crate::yaml::{self, Path, Step};

/// Kinds that select nothing, or select Services, whose labels are never held back.
const WITHOUT_POD_SELECTORS: [&str; 6] = [
    "CustomResourceDefinition",
    "Secret",
    "SelectorGuard",
    "SelectorLock",
    "ServiceMonitor",
    "VMServiceScrape",
];

/// A field with one of these in its name sets labels, or selects something other than pods.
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

/// The repaired workloads with a rendered label that some of their pods will lack, by its value and then its key.
type Held<'w> = IndexMap<&'w str, IndexMap<&'w str, Vec<&'w Workload<'w>>>>;

/// Its new pods will not get this rendered label.
fn is_held_back(workload: &Workload, key: &str, value: &str) -> bool {
    workload.pod_labels().is_some_and(|labels| labels.get(key).is_none_or(|own| own != value))
}

/// Its running pods lack this rendered label. A version is meant to differ between old and new pods.
fn is_new(workload: &Workload, key: &str, value: &str) -> bool {
    let running = workload.record_in_baseline().and_then(|record| record.template_labels());
    !labels::may_be_volatile(key)
        && running.is_some_and(|labels| labels.get(key).is_none_or(|own| own != value))
}

pub fn selectors_on_changed_labels(workloads: &[Workload], render: &Render) -> Vec<Problem> {
    let mut held = Held::new();
    for workload in workloads.iter().filter(|workload| workload.needs_repair && !workload.object.is_hook()) {
        for (key, value) in workload.rendered.pod_labels.iter().flatten() {
            if is_held_back(workload, key, value) || is_new(workload, key, value) {
                held.entry(value).or_default().entry(key).or_default().push(workload);
            }
        }
    }
    if held.is_empty() {
        return Vec::new();
    }
    let mut problems = Vec::new();
    let has_a_value = |text: &str| words(text).any(|word| held.contains_key(word));
    let is_of_interest = |kind: &str| !WITHOUT_POD_SELECTORS.contains(&kind);
    for stream in render.streams {
        for read in stream.objects_in_no_table(render.kinds, &has_a_value, &is_of_interest) {
            match read {
                Ok(object) if object.is_ignored() => {}
                Ok(object) => Search { object: &object, held: &held, problems: &mut problems }
                    .walk(&object.body(), &Path::default()),
                Err(error) => problems.push(unreadable(error)),
            }
        }
    }
    // Of the known kinds, the selectors that say more than a label selector can.
    for object in render
        .objects
        .iter()
        .filter(|object| object.kind.consumers.iter().any(|field| field.form == Form::Calico))
    {
        // Unlike a kind in no table, this is known to be a policy, and the pin would change which pods it has.
        let risk = Risk::likely(Harm::UneditablePolicyChanges).due_to_repair(!object.is_ignored());
        for Unreadable { path, .. } in Consumer::all_in(object).into_iter().filter_map(|read| read.err()) {
            let mut found = Vec::new();
            Search { object, held: &held, problems: &mut found }.calico_expression(&path);
            if !found.is_empty() && !is_unaffected(&object.get(&path), workloads) {
                problems.extend(found.into_iter().map(|problem| problem.risking(risk)));
            }
        }
    }
    problems
}

/// `app == 'web' || app == 'shop'` cannot be edited, but it has the pods under either name, and so needs no edit.
fn is_unaffected(expression: &Value, workloads: &[Workload]) -> bool {
    let Some(alternatives) = expression.as_str().and_then(calico::alternatives) else { return false };
    workloads.iter().filter(|workload| workload.needs_repair).all(|workload| {
        let set = workload.pod_set();
        set.relabelling().is_some_and(|relabelling| relabelling.effect_on(&alternatives).is_none())
    })
}

fn unreadable(error: Error) -> Problem {
    let what = format!(
        "this document has the value of a label that changes, and cannot be searched for selectors: {}",
        error.message
    );
    Problem { location: error.location, ..Problem::new(Rule::UnknownSelector, what) }
}

struct Search<'s> {
    object: &'s Object,
    held: &'s Held<'s>,
    problems: &'s mut Vec<Problem>,
}

impl Search<'_> {
    /// Unlike any other string this is sure to be a selector, so `has(key)` counts too.
    fn calico_expression(&mut self, path: &Path) {
        let (expression, found_before) = (self.object.get(path), self.problems.len());
        self.walk(&expression, path);
        let text = expression.as_str().unwrap_or_default().replace(' ', "");
        let mut labels =
            self.held.iter().flat_map(|(value, keys)| keys.keys().map(move |key| (*key, *value)));
        if self.problems.len() == found_before
            && text.contains("has(")
            && let Some((key, value)) = labels.find(|(key, _)| text.contains(&format!("has({key})")))
        {
            self.report(key, value, path, None);
        }
    }

    fn walk(&mut self, value: &Value, path: &Path) {
        match value {
            Value::String(text) => {
                if let Some((key, value)) =
                    comparisons(text).into_iter().find(|(key, value)| self.holders(key, value).is_some())
                {
                    self.report(key, value, path, None);
                }
            }
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(index, item)| self.walk(item, &path.with(Step::Index(index)))),
            // A template may hold a Secret, whose data selects nothing.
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

    fn holders(&self, key: &str, value: &str) -> Option<&[&Workload<'_>]> {
        Some(self.held.get(value)?.get(key)?)
    }

    /// Whether the mapping is an expression or a label map with a held-back label, and has been reported.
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
            let Some(value) =
                values.iter().filter_map(Value::as_str).find(|value| self.holders(key, value).is_some())
            else {
                return false;
            };
            let selector = (field == "matchExpressions").then(|| (path.parent().parent(), "labelSelector"));
            self.report(key, value, path, selector);
            return true;
        }
        let found = map
            .iter()
            .find_map(|(key, value)| Some((key, value.as_str()?, self.holders(key, value.as_str()?)?)));
        let Some((key, value, holders)) = found else { return false };
        let has_in_its_name =
            |words: &[&str]| words.iter().any(|word| field.to_ascii_lowercase().contains(word));
        // Setting a new label, as `podLabels` does, is what an upgrade is expected to do.
        if !has_in_its_name(&["selector", "match"])
            && has_in_its_name(&["label"])
            && !is_held_back(holders[0], key, value)
        {
            return false;
        }
        let is_named_like_one = has_in_its_name(&["selector", "label", "match", "pod"]);
        // `{app: shop}` under any name is a selector if it has nothing but the pods' labels. `{name: shop}` is a reference.
        let fits =
            |labels: &Labels| map.iter().all(|(key, value)| labels.get(key).is_some_and(|own| value == own));
        let has_only_their_labels = path.0.len() > 1
            && map.keys().any(|key| key != "name")
            && holders.iter().filter_map(|holder| holder.rendered.pod_labels.as_ref()).any(fits);
        if !is_named_like_one && !has_only_their_labels {
            return false;
        }
        let selector =
            if field == "matchLabels" { (path.parent(), "labelSelector") } else { (path.clone(), "labels") };
        self.report(key, value, path, Some(selector));
        true
    }

    /// `selector` is the path and the form for a row of the kinds table, if one could describe it.
    fn report(&mut self, key: &str, value: &str, path: &Path, selector: Option<(Path, &str)>) {
        let Some(holders) = self.holders(key, value) else { return };
        let names = first_few(
            holders.iter().map(|holder| format!("{} {}", holder.id.kind, holder.id.name)),
            holders.len(),
        );
        let (lack, pods) = if is_held_back(holders[0], key, value) {
            (format!("the pods of {names} will not have"), holders[0].pod_labels().map(Cow::Borrowed))
        } else {
            (
                format!("the running pods of {names} do not have"),
                holders[0].record_in_baseline().and_then(|record| record.template_labels()),
            )
        };
        let what = format!("`{path}` seems to select on {key}={value}, which {lack}");
        let kept = pods.as_ref().and_then(|labels| labels.get(key));
        let instead =
            kept.map_or_else(|| format!("they have no `{key}`"), |kept| format!("they keep {key}={kept}"));
        let help = match selector {
            Some((path, form)) => {
                let Id { group, kind, .. } = &self.object.id;
                let row = json!({"group": group, "kind": kind, "consumers": [{"path": path.pattern(), "form": form}]});
                format!(
                    "{instead}; if that is a selector over pods, this row in `spec.kinds` (with `role: policy` if it decides access) has it repaired: {}",
                    yaml::to_flow(&row)
                )
            }
            None => format!("{instead}; if that is a selector over pods, change it to match"),
        };
        self.problems.push(
            Problem::about(Rule::UnknownSelector, self.object, path, what)
                .note("label", format_args!("{key}={value}"))
                .with_help(help),
        );
    }
}

/// The keys and values that a string compares, as in `app=shop`, `app == 'shop'` or `app in (web, shop)`.
fn comparisons(text: &str) -> Vec<(&str, &str)> {
    let is_padding = |character: char| " \t'\"\\".contains(character);
    // In a file that is embedded as a string, `app: shop` is more often a label that is being set.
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
            .or(after.strip_prefix(':').filter(|_| has_selectors));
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
            // It ends at the next bracket of any sort, so that a text of open brackets is not read over and over.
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
