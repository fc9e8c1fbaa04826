//! The workloads that are marked as pinned, and what the webhook is holding.

use crate::model::{HoldMark, Object, PinMark};
use crate::problem::{Problem, Rule};
use crate::yaml::Path;

pub fn find(objects: &[Object]) -> impl Iterator<Item = Problem> {
    objects.iter().filter_map(|object| {
        let pinned = PinMark::of(object).map(|mark| pinned(object, &mark));
        pinned.or_else(|| HoldMark::of(object).map(|mark| held(object, &mark)))
    })
}

fn pinned(workload: &Object, mark: &PinMark) -> Problem {
    let (rule, pinner) = if mark.by.starts_with("selector-guard ") {
        (Rule::WorkloadPinned, "the guard")
    } else {
        (Rule::AdmissionPinned, "the webhook")
    };
    let what = format!("{pinner} keeps it as it runs, and without {pinner} its next apply will be refused");
    let mut words =
        workload.helm_release().map_or(vec!["selector-guard", "migrate", "--pinned"], |release| {
            vec!["selector-guard", "helm", "migrate", release]
        });
    words.extend(workload.id.namespace.iter().flat_map(|namespace| ["--namespace", namespace]));
    Problem::about(rule, workload, &Path::dotted("spec.selector"), what)
        .note("asked for", &mark.selector)
        .with_help(format!("`{}` moves it to what was asked for", shlex::try_join(words).unwrap_or_default()))
}

pub fn held(consumer: &Object, mark: &HoldMark) -> Problem {
    let HoldMark { asked, held, follows, since, .. } = mark;
    let what = if follows.is_empty() {
        format!("the webhook keeps its selector at {held}, since {asked} has no pod ready to take over")
    } else {
        format!("the webhook gives it {held} for {asked}, to keep the pods of {}", follows.join(", "))
    };
    Problem::about(Rule::SelectorHeld, consumer, &Path::dotted("spec.selector"), what).note("since", since)
}
