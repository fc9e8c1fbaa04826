//! Takes injected labels out of the immutable fields that are not selectors: a StatefulSet's volume claim templates,
//! and a Job's pod template.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::{ConsumerStripper, Strippable, change_in_words, removed_keys};
use crate::baseline::Baseline;
use crate::input::SourceObject;
use crate::model::{Consumer, Labels, Object, labels};
use crate::problem::{Problem, Rule};
use crate::repair::Plan;
use crate::repair::workload::{Workload, index_of};
use crate::selection::{ConsumerRequest, PodSetId, Targets};
use crate::yaml::{Node, Path, Step};

/// Strips those fields in each workload that the baseline lacks.
pub fn strip_templates(
    workloads: &mut [Workload],
    render: &[Object],
    baseline: &Baseline,
    strippable: &Strippable,
    plan: &mut Plan,
) {
    if strippable.is_empty() {
        return;
    }
    let identities = identities(workloads, strippable);
    let mut jobs = IndexMap::new();
    for (own, workload) in workloads.iter_mut().enumerate() {
        if !workload.is_compared() || workload.record_in_baseline().is_some() {
            continue;
        }
        let source = strippable.injected.source_of(workload.object);
        // A label that stays in the workload's selector identifies the workload, so it stays in these fields too.
        let stays = |key: &String, value: &String| {
            workload.selector().is_some_and(|selector| selector.match_labels.get(key) == Some(value))
                || identities.contains(&(key.clone(), value.clone()))
        };
        strip_volume_claim_templates(workload, source, strippable, &stays, plan);
        if !workload.object.kind.is_job() {
            continue;
        }
        let Some(rendered) = &workload.rendered.pod_labels else { continue };
        let stripped = without_injected_labels(
            rendered,
            source.and_then(|source| source.pod_labels.as_ref()),
            source,
            strippable,
            &stays,
        );
        if stripped != *rendered {
            workload.is_stripped_job = true;
            jobs.insert(PodSetId(own), stripped);
        }
    }
    if !jobs.is_empty() {
        keep_what_is_selected_on(&mut jobs, workloads, render, baseline, strippable, plan);
    }
    for (PodSetId(own), stripped) in jobs {
        let job = &mut workloads[own];
        let (Some(rendered), Some(path)) = (
            job.rendered.pod_labels.as_ref().filter(|labels| **labels != stripped),
            job.object.pod_labels_path(),
        ) else {
            continue;
        };
        plan.has_stripped_a_key = true;
        plan.relabel(job.position, &path, rendered, &stripped);
        plan.problems.push(
            taken_out(job.object, &path, "pod template", rendered, &stripped)
                .proposing(Node::from(&json!(stripped))),
        );
        (job.relabelled, job.needs_repair) = (Some(stripped), true);
    }
}

/// Returns the injected labels that stay in some workload's selector because the selector has no other label, such
/// as a base's `commonLabels: {app: web}`. A Job from the same base keeps these labels too.
fn identities(workloads: &[Workload], strippable: &Strippable) -> IndexSet<(String, String)> {
    let identity = |workload: &Workload| {
        let (rendered, path) = workload.rendered.selector.as_ref().zip(workload.object.selector_path())?;
        let source = strippable.injected.source_of(workload.object);
        let identity = strippable.identity(rendered, source)?;
        if strippable.without_keys(rendered, source, &path).requires_a_label() {
            return None;
        }
        Some(identity)
    };
    workloads.iter().filter_map(identity).flat_map(|selector| selector.match_labels).collect()
}

/// Tells, from a label's key and value, whether the label must be kept even if it was injected.
type Stays<'s> = &'s dyn Fn(&String, &String) -> bool;

fn strip_volume_claim_templates(
    workload: &Workload,
    source: Option<&SourceObject>,
    strippable: &Strippable,
    stays: Stays,
    plan: &mut Plan,
) {
    let (Some(claims), Some(path)) =
        (&workload.rendered.volume_claim_templates, &workload.object.kind.claims)
    else {
        return;
    };
    for (position, claim) in claims.iter().enumerate() {
        let own = source.and_then(|source| source.claim_labels.get(&claim.name));
        let stripped = without_injected_labels(&claim.labels, own, source, strippable, stays);
        let path = Path::dotted(path).with(Step::Index(position)).join("metadata.labels");
        let field = format!("volume claim template `{}`", claim.name);
        if stripped != claim.labels {
            let value = if stripped.is_empty() {
                Value::Null
            } else {
                labels::written_over(&stripped, &workload.object.get(&path))
            };
            let problem = taken_out(workload.object, &path, &field, &claim.labels, &stripped);
            plan.has_stripped_a_key = true;
            plan.propose(workload.position, path, &value, problem);
        }
    }
}

/// Returns `rendered` without the labels that were injected or that the user named. `own` has the same field's
/// labels in the source file. Where an injected label overwrote one of those, the source file's value comes back.
fn without_injected_labels(
    rendered: &Labels,
    own: Option<&Labels>,
    source: Option<&SourceObject>,
    strippable: &Strippable,
    stays: Stays,
) -> Labels {
    let label = |(key, value): (&String, &String)| {
        let is_injected =
            source.is_some_and(|source| source.layers.iter().any(|layer| layer.all.get(key) == Some(value)));
        let kept = match own.and_then(|own| own.get(key)) {
            _ if stays(key, value) => value,
            _ if strippable.is_named(key) => return None,
            _ if !is_injected => value,
            own => own?,
        };
        Some((key.clone(), kept.clone()))
    };
    rendered.iter().filter_map(label).collect()
}

/// Puts a stripped label back on a Job's pods if a Service or a policy still selects them by that label. `jobs` has
/// each Job's stripped pod labels, and is updated in place.
fn keep_what_is_selected_on(
    jobs: &mut IndexMap<PodSetId, Labels>,
    workloads: &[Workload],
    render: &[Object],
    baseline: &Baseline,
    strippable: &Strippable,
    plan: &mut Plan,
) {
    let index = index_of(workloads, baseline);
    let stripper = ConsumerStripper::new(strippable, &index, workloads, render);
    for (position, object) in render.iter().enumerate() {
        for consumer in Consumer::readable_in(object) {
            let request = ConsumerRequest::new(&consumer, baseline.ids[position].namespace.as_deref());
            let stripped = stripper.strip(&consumer, &request, baseline.of(position), &mut Vec::new());
            let request = ConsumerRequest { rendered: stripped.unwrap_or(request.rendered), ..request };
            for target in Targets::find(&request, &index).sets {
                let (Some(labels), Some(rendered)) = (jobs.get_mut(&target), index[target].rendered) else {
                    continue;
                };
                let mut needed = rendered.clone();
                needed.retain(|key, _| {
                    request.rendered.terms().any(|term| term.key == key && !term.holds_for(labels))
                });
                let job = workloads[target.0].object;
                if !needed.is_empty()
                    && let Some(path) = job.pod_labels_path()
                {
                    let help = format!(
                        "{} selects its pods on that label; give the Job's pods a label that is not injected, and select on that instead",
                        object.id
                    );
                    plan.problems
                        .push(left_in(job, &path, "pod template", &needed, &Labels::new()).with_help(help));
                    labels.extend(needed);
                }
            }
        }
    }
}

fn taken_out(object: &Object, path: &Path, field: &str, rendered: &Labels, stripped: &Labels) -> Problem {
    let change = change_in_words(&rendered.clone().into(), &stripped.clone().into());
    Problem::about(Rule::SelectorKeyStripped, object, path, format_args!("{change} its {field}"))
}

fn left_in(object: &Object, path: &Path, field: &str, rendered: &Labels, stripped: &Labels) -> Problem {
    let keys = removed_keys(&rendered.clone().into(), &stripped.clone().into());
    Problem::about(
        Rule::StripSkipped,
        object,
        path,
        format_args!(
            "kept {keys} in its {field}, which is immutable; if the Job already exists without that label, the API server will refuse the change"
        ),
    )
}
