//! Compares a render with the running objects, and says which changes the API server would refuse.

use std::borrow::Cow;

use indexmap::{IndexMap, IndexSet};

use super::running::Ambiguous;
use super::{Change, Row, RunningObject, RunningObjects, ServerAnswer, Unparsed, row_of};
use crate::input::Render;
use crate::model::{Id, Object};
use crate::problem::{Problem, Rule};
use crate::yaml::{Path, to_flow};

#[derive(Default)]
pub struct Comparison {
    /// The changes that the API server will or may refuse.
    pub refusals: Vec<Problem>,
    /// The Jobs among them that a cluster shows, so that their whole pod template was compared.
    pub changed_jobs: IndexSet<Id>,
    pub not_compared: Vec<Problem>,
}

/// `as_applied` gives the object at a position of the render as it will be handed on, or `None` if it is exempt.
pub fn compare(
    render: &Render,
    running: &RunningObjects,
    as_applied: impl Fn(usize, &Object) -> Option<Cow<'_, Object>>,
) -> Comparison {
    let mut unparsed = Unparsed::read(render.streams, render.kinds, &|kind| running.has_kind(kind));
    unparsed.objects.iter_mut().for_each(|object| object.host = render.host);
    let mut namesakes = IndexMap::<_, usize>::new();
    for object in render.objects.iter().chain(&unparsed.objects) {
        *namesakes.entry((&object.id.kind, &object.id.name)).or_default() += 1;
    }
    let mut comparison = Comparison::default();
    for (position, object) in render.objects.iter().chain(&unparsed.objects).enumerate() {
        let Id { kind, group, name, .. } = &object.id;
        let Some(row) = running.has_kind(kind).then(|| row_of(render.kinds, Some(group), kind)).flatten()
        else {
            continue;
        };
        let Some(applied) = as_applied(position, object) else { continue };
        let mut known = match running.id_of(&object.id, row.kind.is_cluster_wide) {
            Ok(id) => running.get(&id),
            Err(Ambiguous) => {
                comparison.not_compared.push(ambiguous(object));
                continue;
            }
        };
        // The baseline may be the one to leave the namespace out.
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

fn problem(object: &Object, row: &Row, change: &Change, running: &RunningObject) -> Problem {
    let Change { answer, path, values } = change;
    // A finished Job is often gone by the next upgrade, and only a cluster can say that it is not.
    let may_be_gone = row.kind.is_job() && running.values.as_ref().is_some_and(|values| !values.is_observed);
    let (rule, what) = match answer {
        ServerAnswer::Unknown => {
            let what = format!("`{path}` cannot change, and the baseline does not show its running value");
            return Problem::about(Rule::NotCompared, object, path, what)
                .note("baseline", &running.citation)
                .with_help("`--live`, or a dump as the baseline, shows what is running");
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
    let what =
        "its immutable fields are not compared: it has no namespace, and the baseline has it in several";
    Problem::about(Rule::NotCompared, object, &Path::dotted("metadata.name"), what)
        .with_help("say which with `--namespace`, or `spec.namespace`")
}
