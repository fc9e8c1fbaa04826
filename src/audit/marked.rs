//! Reports the workloads that are annotated as pinned, and the objects whose selector the webhook is holding at an
//! older value.

use crate::model::{HoldMark, Object, PinMark};
use crate::problem::{Problem, Rule};
use crate::yaml::Path;

pub fn find(objects: &[Object]) -> impl Iterator<Item = Problem> {
    objects.iter().filter_map(|object| {
        let pinned = PinMark::of(object).map(|mark| pinned(object, &mark));
        pinned.or_else(|| HoldMark::of(object).map(|mark| held(object, &mark)))
    })
}

/// Builds the problem for a pinned workload, with the command that ends the pin.
fn pinned(workload: &Object, mark: &PinMark) -> Problem {
    let (rule, pinner) = if mark.by.starts_with("selector-guard ") {
        (Rule::WorkloadPinned, "selector-guard")
    } else {
        (Rule::AdmissionPinned, "the webhook")
    };
    let what = format!(
        "{pinner} has pinned it to what is running, and without {pinner} its next apply will be refused"
    );
    let mut words =
        workload.helm_release().map_or(vec!["selector-guard", "migrate", "--pinned"], |release| {
            vec!["selector-guard", "helm", "migrate", release]
        });
    words.extend(workload.id.namespace.iter().flat_map(|namespace| ["--namespace", namespace]));
    Problem::about(rule, workload, &Path::dotted("spec.selector"), what)
        .note("asked for", &mark.selector)
        .with_help(format!(
            "`{}` ends the pin by moving the workload to what its manifest asks for",
            shlex::try_join(words).unwrap_or_default()
        ))
}

/// Builds the problem for a Service or similar object whose stored selector differs from the requested one, because
/// the webhook is holding it.
pub fn held(consumer: &Object, mark: &HoldMark) -> Problem {
    let HoldMark { asked, held, follows, since, .. } = mark;
    let what = if follows.is_empty() {
        format!("the webhook keeps its selector at {held}, since {asked} has no pod ready to take over")
    } else {
        format!(
            "the webhook sets its selector to {held} instead of {asked}, so that it keeps selecting the pods of {}",
            follows.join(", ")
        )
    };
    Problem::about(Rule::SelectorHeld, consumer, &Path::dotted("spec.selector"), what).note("since", since)
}
