//! Compares a render with the running objects, and says which changes the API server would refuse.

use std::borrow::Cow;

use indexmap::{IndexMap, IndexSet};

use super::running::Ambiguous;
use super::{FieldChange, Row, RunningObject, RunningObjects, ServerAnswer, Unparsed, row_of};
use crate::input::Render;
use crate::model::{Id, Object};
use crate::problem::{Problem, Rule};
use crate::yaml::{Path, to_flow};

#[derive(Default)]
pub struct Comparison {
    /// The changes that the API server will or may refuse.
    pub refusals: Vec<Problem>,
    /// The Jobs in `refusals` that were read from a cluster or a dump, so that their whole pod template was compared
    /// and not only its hash.
    pub changed_jobs: IndexSet<Id>,
    /// The fields and objects that could not be compared, each with the reason.
    pub not_compared: Vec<Problem>,
}

/// Compares the immutable fields of every rendered object with their running values.
///
/// `as_applied` takes an object and its position in the render, and returns the object with its repairs made. It
/// returns `None` for an object that is exempt from the comparison, such as a hook.
pub fn compare(
    render: &Render,
    running: &RunningObjects,
    as_applied: impl Fn(usize, &Object) -> Option<Cow<'_, Object>>,
) -> Comparison {
    let mut unparsed = Unparsed::read(render.streams, render.kinds, &|kind| running.has_kind(kind));
    for object in &mut unparsed.objects {
        object.host = render.host;
    }
    let mut namesakes = IndexMap::<_, usize>::new();
    for object in render.objects.iter().chain(&unparsed.objects) {
        *namesakes.entry((&object.id.kind, &object.id.name)).or_default() += 1;
    }
    let mut comparison = Comparison::default();
    for (position, object) in render.objects.iter().chain(&unparsed.objects).enumerate() {
        let Id { kind, group, name, .. } = &object.id;
        if !running.has_kind(kind) {
            continue;
        }
        let Some(row) = row_of(render.kinds, Some(group), kind) else { continue };
        let Some(applied) = as_applied(position, object) else { continue };
        let mut known = match running.id_of(&object.id, row.kind.is_cluster_wide) {
            Ok(id) => running.get(&id),
            Err(Ambiguous) => {
                comparison.not_compared.push(ambiguous(object));
                continue;
            }
        };
        // The render may name a namespace where the baseline names none. Match the two if the render has only one
        // object of this kind and name.
        if known.is_empty() && namesakes[&(kind, name)] == 1 {
            known = running.get(&object.id.in_namespace(None));
        }
        for running in known {
            let Some(values) = &running.values else { continue };
            for change in row.changes(&applied, values) {
                let problem = problem(object, &row, &change, running);
                if change.answer == ServerAnswer::Unknown {
                    comparison.not_compared.push(problem);
                    continue;
                }
                comparison.refusals.push(problem);
                if row.kind.is_job() && values.is_observed {
                    comparison.changed_jobs.insert(object.id.clone());
                }
            }
        }
    }
    comparison.not_compared.extend(unparsed.problems);
    comparison
}

/// Words the finding for one changed field, according to how sure the refusal is.
fn problem(object: &Object, row: &Row, change: &FieldChange, running: &RunningObject) -> Problem {
    let FieldChange { answer, path, values } = change;
    // A finished Job has often been deleted by the next upgrade, and only a cluster can show that it still exists.
    let may_be_gone = row.kind.is_job() && running.values.as_ref().is_some_and(|values| !values.is_observed);
    let (rule, what) = match answer {
        ServerAnswer::Unknown => {
            let what = format!("`{path}` cannot change, and the baseline does not show its running value");
            return Problem::about(Rule::NotCompared, object, path, what)
                .note("baseline", &running.citation)
                .with_help("to compare it, use `--live`, or pass the output of `kubectl get -o yaml` as the baseline");
        }
        _ if may_be_gone => (
            Rule::JobTemplateChanged,
            format!("`{path}` changed, which the API server refuses while the Job exists"),
        ),
        ServerAnswer::MayRefuse => (
            Rule::ImmutableField,
            format!(
                "`{path}` seems to change, which the API server would refuse; a dry run with `--live` tells for sure"
            ),
        ),
        _ => (Rule::ImmutableField, format!("`{path}` is immutable, and the render changes it")),
    };
    let mut problem = Problem::about(rule, object, path, what).with_help(row.remedy);
    if *answer == ServerAnswer::MayRefuse {
        problem.risk.is_certain = false;
    }
    if let Some((running, rendered)) = values {
        let shown =
            |value: &serde_json::Value| if value.is_null() { "(not set)".into() } else { to_flow(value) };
        problem =
            problem.quoting(object, path).note("rendered", shown(rendered)).note("running", shown(running));
    }
    problem.note("baseline", &running.citation)
}

fn ambiguous(object: &Object) -> Problem {
    let what = "its immutable fields are not compared: it names no namespace, and the baseline has an object of this kind and name in several namespaces";
    Problem::about(Rule::NotCompared, object, &Path::dotted("metadata.name"), what)
        .with_help("choose the namespace with `--namespace`, or with `spec.namespace` in the config")
}
