//! An input cut down to what the findings depend on, so that it can be shared.
//!
//! A secret can be anywhere: in an environment value, an argument, a comment. So nothing is searched for and
//! removed. The fields that are read are copied, and everything else stays behind.

mod fields;
mod selection;

use serde_json::{Value, json};

use self::selection::Selection;
use crate::finding::{Finding, Result, Rule};
use crate::input::{API_VERSION, Stream};
use crate::model::immutable::{Immutability, Shape};
use crate::model::{Kinds, Object};
use crate::yaml::{Path, to_block};

const HEADER: &str = "# Cut down to the fields that the findings depend on. Not for applying.\n";

/// `findings` are those of the whole input. `side` stands in for a value that differs and must not be shown.
pub fn reduce(stream: &Stream, kinds: &Kinds, findings: &[Finding], side: &str) -> Result<String> {
    let mut objects = stream.contents(kinds)?.objects;
    objects.retain(|object| !object.is_local_config() || stream.resource_list().is_none());
    objects.extend(stream.service_monitors(kinds));
    // An object that has nothing to do with pods is of interest only if there is a finding about it.
    let is_reported = |kind: &str| {
        kinds.service_monitors.iter().all(|row| row.kind != kind)
            && findings.iter().filter_map(Finding::object_id).any(|id| id.kind == kind)
    };
    let others = stream.objects_in_no_table(kinds, &|_| true, &is_reported).into_iter().flatten();
    objects.extend(others.filter(|object| about(object, findings).next().is_some()));

    let mut documents: Vec<_> =
        objects.iter().map(|object| reduce_object(object, kinds, findings, side)).collect();
    documents.extend(stream.roots_of_kind("SelectorLock").map(|lock| reduce_lock(&lock.value())));
    if documents.is_empty() {
        documents.push(json!({"apiVersion": "v1", "kind": "List", "items": []}));
    }
    Ok(documents.iter().fold(HEADER.to_owned(), |text, document| text + "---\n" + &to_block(document)))
}

/// A baseline may leave the namespace out, or a render, so that is not compared.
fn about<'f>(object: &Object, findings: &'f [Finding]) -> impl Iterator<Item = &'f Finding> {
    findings.iter().filter(|finding| {
        finding.object_id().is_some_and(|id| id.kind == object.id.kind && id.name == object.id.name)
    })
}

fn reduce_object(object: &Object, kinds: &Kinds, findings: &[Finding], side: &str) -> Value {
    let mut selection = Selection::of(object);
    fields::select_those_read(&mut selection, object);
    let fixed = kinds.fixed_row(Some(&object.id.group), &object.id.kind).map(|(_, fixed)| fixed);
    for finding in about(object, findings) {
        let path = finding.path().unwrap_or_default();
        match (finding.rule, fixed) {
            (Rule::UnknownSelector, _) => selection.replace(&path, |value| only_the_label(value, finding)),
            (Rule::ImmutableField | Rule::JobTemplateChanged | Rule::NotCompared, Some(fixed)) => {
                select_immutable(&mut selection, fixed, finding, side);
            }
            _ => {}
        }
    }
    let mut head = json!({"apiVersion": object.api_version, "kind": object.id.kind});
    head.as_object_mut().into_iter().for_each(|head| head.retain(|_, text| *text != ""));
    selection.copy_into(head)
}

/// The field that a finding is about. Its path will not do, since that never points at a Secret's data.
fn select_immutable(selection: &mut Selection, fixed: &Immutability, finding: &Finding, side: &str) {
    let path = finding.path().unwrap_or_default();
    let named = fixed.fields.iter().find(|field| finding.message().contains(&format!("`{}", field.path)));
    let Some(field) = named.or_else(|| fixed.fields.iter().find(|field| field.path == path)) else { return };
    fixed.context.iter().chain(&["immutable"]).for_each(|keys| selection.keep(keys));
    match field.shape {
        Shape::Contents | Shape::SecretContents => {
            selection.put(Path::dotted(&field.path), json!({"differs": side}))
        }
        Shape::Pod => selection.replace(&path, |value| match value {
            Value::Object(_) => json!({"differs": side}),
            Value::Array(_) => json!([side]),
            _ => json!(side),
        }),
        _ => selection.keep(&field.path),
    }
}

/// What seems to be a selector may be one line of a whole config file.
fn only_the_label(value: &Value, finding: &Finding) -> Value {
    let label = finding.notes.iter().find(|(name, _)| *name == "label").map_or("", |(_, label)| label);
    let (key, label_value) = label.split_once('=').unwrap_or_default();
    match value {
        // With `||` a Calico selector is still not translated.
        Value::String(_) => json!(format!("{key} == '{label_value}' || {key} == '{label_value}'")),
        Value::Object(map) if map.contains_key("values") => json!({"key": key, "values": [label_value]}),
        _ => json!({key: label_value}),
    }
}

/// Without its hashes and the other immutable fields, which the reduced render no longer matches.
fn reduce_lock(lock: &Value) -> Value {
    let mut spec = json!({"workloads": lock["spec"]["workloads"], "consumers": lock["spec"]["consumers"]});
    for workload in spec["workloads"].as_array_mut().into_iter().flatten() {
        Path::dotted("templateDigest").set(workload, Value::Null);
    }
    spec.as_object_mut().into_iter().for_each(|spec| spec.retain(|_, list| !list.is_null()));
    json!({"apiVersion": API_VERSION, "kind": "SelectorLock", "spec": spec})
}
