//! What the webhook has pinned or is holding.

use crate::finding::{Finding, Rule};
use crate::model::{HoldMark, Object, PinMark};
use crate::yaml::Path;

pub fn find(objects: &[Object]) -> impl Iterator<Item = Finding> {
    objects.iter().filter_map(|object| {
        let pinned = PinMark::of(object).map(|mark| pinned(object, &mark));
        pinned.or_else(|| HoldMark::of(object).map(|mark| held(object, &mark)))
    })
}

fn pinned(workload: &Object, mark: &PinMark) -> Finding {
    let what = "the webhook keeps it as it runs, and without the webhook its next apply will be refused";
    Finding::about(Rule::AdmissionPinned, workload, &Path::dotted("spec.selector"), what)
        .note("asked for", &mark.selector)
        .with_help("`selector-guard migrate` moves it to what was asked for")
}

pub fn held(consumer: &Object, mark: &HoldMark) -> Finding {
    let HoldMark { asked, held, follows, since, .. } = mark;
    let what = if follows.is_empty() {
        format!("the webhook keeps its selector at {held}, since {asked} has no pod ready to take over")
    } else {
        format!("the webhook gives it {held} for {asked}, to keep the pods of {}", follows.join(", "))
    };
    Finding::about(Rule::SelectorHeld, consumer, &Path::dotted("spec.selector"), what).note("since", since)
}
