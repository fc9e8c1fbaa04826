//! An input cut down to what the findings depend on, so that it can be shared.
//!
//! A secret can be anywhere: in an environment value, an argument, a comment. So nothing is searched for and
//! removed. The fields that are read are copied, and everything else stays behind.

mod fields;
mod selection;

use serde_json::{Map, Value, json};

use self::selection::Selection;
use crate::finding::Finding;
use crate::immutable::{Field, Row, Shape, row_of};
use crate::input::{API_VERSION, Stream};
use crate::model::digest::is_free_form;
use crate::model::{Kinds, Object};
use crate::problem::{Result, Rule};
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
    objects
        .extend(others.filter(|object| about(&object.id.kind, &object.id.name, findings).next().is_some()));

    let mut documents: Vec<_> =
        objects.iter().map(|object| reduce_object(object, kinds, findings, side)).collect();
    documents.extend(
        stream.roots_of_kind("SelectorLock").map(|lock| reduce_lock(&lock.value(), kinds, findings, side)),
    );
    if documents.is_empty() {
        documents.push(json!({"apiVersion": "v1", "kind": "List", "items": []}));
    }
    Ok(documents.iter().fold(HEADER.to_owned(), |text, document| text + "---\n" + &to_block(document)))
}

/// A baseline may leave the namespace out, or a render, so that is not compared.
fn about<'f>(kind: &str, name: &str, findings: &'f [Finding]) -> impl Iterator<Item = &'f Finding> {
    findings
        .iter()
        .filter(move |finding| finding.object_id().is_some_and(|id| id.kind == kind && id.name == name))
}

fn reduce_object(object: &Object, kinds: &Kinds, findings: &[Finding], side: &str) -> Value {
    let mut selection = Selection::of(object);
    fields::select_those_read(&mut selection, object);
    let row = row_of(kinds, Some(&object.id.group), &object.id.kind);
    for finding in about(&object.id.kind, &object.id.name, findings) {
        let path = finding.path().unwrap_or_default();
        if finding.rule == Rule::UnknownSelector {
            selection.replace(&path, |value| only_the_label(value, finding));
        } else if finding.rule == Rule::ClaimMetadataPinned && path.ends_with(".annotations") {
            selection.replace(&path, |_| json!({"differs": side}));
        } else if finding.rule == Rule::JobTemplateChanged && path == "spec.template" {
            selection.put(Path::dotted("spec.template.spec.differs"), side.into());
        } else if let Some(row) = &row
            && let Some((field, within)) = immutable_field_in(finding, row)
        {
            row.context.iter().chain(&["immutable"]).for_each(|keys| selection.keep(keys));
            match field.shape {
                Shape::Pod => {
                    selection.replace(&format!("{}{within}", field.path), |value| stand_in(value, side))
                }
                Shape::SecretContents => selection.put(Path::dotted(&field.path), json!({"differs": side})),
                _ => selection.put(
                    Path::dotted(&field.path),
                    only_what_differs(&object.field(&field.path), within, finding, side),
                ),
            }
        }
    }
    let mut head = json!({"apiVersion": object.api_version, "kind": object.id.kind});
    head.as_object_mut().into_iter().for_each(|head| head.retain(|_, text| *text != ""));
    selection.copy_into(head)
}

/// The immutable field that a finding is about, and the rest of the path there, such as `.name` for `roleRef.name`.
fn immutable_field_in<'a>(finding: &'a Finding, row: &'a Row) -> Option<(&'a Field, &'a str)> {
    let named = &finding.field.as_ref()?.path;
    let is_about_one =
        matches!(finding.rule, Rule::ImmutableField | Rule::JobTemplateChanged | Rule::NotCompared);
    row.fields.iter().filter(|_| is_about_one).find_map(|field| Some((field, after_key(named, &field.path)?)))
}

fn after_key<'p>(path: &'p str, key: &str) -> Option<&'p str> {
    path.strip_prefix(key).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// The one value at `within`. It is copied if the finding shows it anyway, and is otherwise a stand-in.
fn only_what_differs(value: &Value, within: &str, finding: &Finding, side: &str) -> Value {
    let is_shown = finding.notes.iter().any(|(label, _)| *label == "rendered");
    let mut entries = value.as_object().into_iter().flatten();
    match entries.find_map(|(key, inner)| Some((key, inner, after_key(within.strip_prefix('.')?, key)?))) {
        Some((key, _, _)) if is_free_form(key) => json!({key: {"differs": side}}),
        Some((key, inner, rest)) => json!({key: only_what_differs(inner, rest, finding, side)}),
        None if is_shown && value.is_object() => json!({}),
        None if is_shown => value.clone(),
        None if value.as_str().is_some_and(|text| text.contains("sha256:")) => json!({"differs": side}),
        None => stand_in(value, side),
    }
}

fn stand_in(value: &Value, side: &str) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Object(_) => json!({"differs": side}),
        Value::Array(_) => json!([side]),
        _ => json!(side),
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

/// Without its hashes and annotations, and with only those other immutable fields that a finding is about.
fn reduce_lock(lock: &Value, kinds: &Kinds, findings: &[Finding], side: &str) -> Value {
    let list = |name: &str| lock[name].as_array().cloned().unwrap_or_default();
    let text = |entry: &Value, field: &str| entry[field].as_str().unwrap_or_default().to_owned();
    let mut workloads = list("workloads");
    for workload in &mut workloads {
        let (kind, name) = (text(workload, "kind"), text(workload, "name"));
        Path::dotted("templateDigest").set(workload, Value::Null);
        let claims = workload.get_mut("volumeClaimTemplates").and_then(Value::as_array_mut);
        for (index, claim) in claims.into_iter().flatten().enumerate() {
            let its_annotations = format!("[{index}].metadata.annotations");
            let differs = about(&kind, &name, findings)
                .any(|finding| finding.path().is_some_and(|path| path.ends_with(&its_annotations)));
            let annotations = if differs { stand_in(&claim["annotations"], side) } else { Value::Null };
            Path::dotted("annotations").set(claim, annotations);
        }
    }
    let reduce_entry = |entry: Value| {
        let (kind, name) = (text(&entry, "kind"), text(&entry, "name"));
        let row = row_of(kinds, Some(&text(&entry, "group")), &kind)?;
        let stored = |path: &str| &entry["immutable"][path];
        let mut kept = Map::new();
        for finding in about(&kind, &name, findings) {
            let Some((field, within)) = immutable_field_in(finding, &row) else { continue };
            kept.extend(
                row.context
                    .iter()
                    .chain(&["immutable"])
                    .map(|path| ((*path).to_owned(), stored(path).clone())),
            );
            kept.insert(
                field.path.to_string(),
                only_what_differs(stored(&field.path), within, finding, side),
            );
        }
        let is_reported = !kept.is_empty();
        kept.retain(|_, value| !value.is_null());
        let mut reduced = entry.clone();
        Path::dotted("immutable").set(&mut reduced, kept.into());
        is_reported.then_some(reduced)
    };
    let objects: Vec<_> = list("objects").into_iter().filter_map(reduce_entry).collect();
    json!({"apiVersion": API_VERSION, "kind": "SelectorLock", "workloads": workloads, "consumers": list("consumers"), "objects": objects})
}
