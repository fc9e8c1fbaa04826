//! Takes injected keys out of immutable fields and selectors, where that changes nothing about what they select.

mod consumers;
mod keys;
mod templates;

use crate::baseline::Baseline;
use crate::input::SourceObject;
use crate::model::{Scope, Selector};
use crate::problem::{Problem, Rule, listed};
use crate::repair::Plan;
use crate::repair::workload::{Workload, index_of};
use crate::selection::{Phase, PodIndex, PodSetId, PodSets};
use crate::yaml::Path;

pub use consumers::ConsumerStripper;
pub use keys::Strippable;
pub use templates::strip_templates;

/// Strips the selectors of the workloads that the baseline lacks. Returns a problem for each that it had to leave.
pub fn strip_workloads(
    workloads: &mut [Workload],
    baseline: &Baseline,
    strippable: &Strippable,
    plan: &mut Plan,
) -> Vec<Problem> {
    let mut skipped = Vec::new();
    if strippable.is_empty() {
        return skipped;
    }
    let index = index_of(workloads, baseline);
    let mut results = Vec::new();
    for (own, workload) in workloads.iter().enumerate() {
        if !workload.is_compared() || workload.selector_in_baseline().is_some() || workload.stripped.is_some()
        {
            continue;
        }
        let Some((path, rendered)) = workload.object.selector_path().zip(workload.rendered.selector.as_ref())
        else {
            continue;
        };
        let stripping = Stripping {
            workload,
            own: PodSetId(own),
            path,
            rendered,
            source: strippable.injected.source_of(workload.object),
        };
        let (stripped, obstacle) = stripping.decide(strippable, &index);
        if stripped == *rendered {
            skipped.extend(obstacle);
        } else {
            stripping.record(&stripped, plan);
            plan.problems.extend(obstacle);
            results.push((own, stripped));
        }
    }
    drop(index);
    results.into_iter().for_each(|(own, selector)| workloads[own].stripped = Some(selector));
    skipped
}

struct Stripping<'s> {
    workload: &'s Workload<'s>,
    own: PodSetId,
    path: Path,
    rendered: &'s Selector,
    source: Option<&'s SourceObject>,
}

impl Stripping<'_> {
    /// The selector, and why it still has a key that was meant to go.
    fn decide(&self, strippable: &Strippable, index: &PodIndex) -> (Selector, Option<Problem>) {
        let Self { workload, rendered, source, path, .. } = self;
        let skip = |kept: String, because: String, help| {
            Some(
                Problem::about(
                    Rule::StripSkipped,
                    workload.object,
                    path,
                    format_args!("kept {kept}, since otherwise {because}"),
                )
                .with_help(help),
            )
        };
        let own_label_help =
            "give it a selector label of its own; a baseline keeps this selector stable meanwhile";
        let mut wanted = strippable.without_keys(rendered, *source, path);
        if wanted == **rendered {
            return (wanted, None);
        }
        if !wanted.requires_a_label() {
            let Some(identity) = strippable.identity(rendered, *source) else {
                let because = "its selector would require no label; if one of these is new, the API server will refuse the selector".into();
                return ((*rendered).clone(), skip(removed_keys(rendered, &wanted), because, own_label_help));
            };
            wanted = identity;
        }
        let scope = Scope::only(workload.id.namespace.as_deref());
        let gained_by = |selector: &Selector| {
            gained(index, rendered, selector, &scope, &[self.own].into(), &[Phase::Repaired])
        };
        let stripped = strippable
            .as_far_as_safe(rendered, wanted.clone(), *source, |selector| gained_by(selector).is_empty());
        if stripped == wanted {
            return (stripped, None);
        }
        let because =
            format!("its selector would also match the pods of {}", index.names(&gained_by(&wanted)));
        let obstacle = skip(removed_keys(&stripped, &wanted), because, own_label_help);
        (stripped, obstacle)
    }

    fn record(&self, stripped: &Selector, plan: &mut Plan) {
        let Self { workload, rendered, source, path, .. } = self;
        let about = |rule, what: String| Problem::about(rule, workload.object, path, what);
        let problem =
            about(Rule::SelectorKeyStripped, format!("{} its selector", change_in_words(rendered, stripped)));
        plan.has_stripped_a_key = true;
        let value = stripped.written_over(&workload.object.get(path));
        plan.propose(
            workload.position,
            path.clone(),
            &value,
            problem.note("rendered", rendered).note("now", stripped),
        );
        let Some(source) = source else { return };
        let injected = rendered.filtered(|key| source.layer_of(key).is_some());
        if let Some(maker) = source.maker.as_ref().filter(|_| !stripped.is_within(&injected)) {
            let what = format!(
                "{maker} cannot be read, so {} was taken for injected; it may be the selector's own",
                removed_keys(&injected, stripped)
            );
            plan.problems.push(
                about(Rule::StripUnconfirmed, what).with_help("a baseline or `pins` would settle that"),
            );
        }
        for (layer, twin) in source.layers.iter().filter_map(|layer| Some((layer, layer.twin.as_ref()?))) {
            let parting = rendered.filtered(|key| {
                layer.in_selectors.get(key).is_some_and(|value| twin.labels.get(key) != Some(value))
            });
            if !parting.is_empty() && !parting.terms().any(|term| stripped.implies(term)) {
                let what = format!(
                    "without {}, nothing in its selectors parts its pods from those of {}",
                    removed_keys(&parting, stripped),
                    twin.name
                );
                let help = "if both run in one namespace, write that label into the selectors with a patch, or list only other keys in `strip.keys`";
                plan.problems.push(about(Rule::OverlaysMerged, what).with_help(help));
            }
        }
    }
}

/// As in "took `team` out of", to be followed by the field.
pub fn change_in_words(before: &Selector, after: &Selector) -> String {
    if before.is_within(after) {
        return format!("took {} out of", removed_keys(before, after));
    }
    format!("put back the source file's value of {} in", removed_keys(after, before))
}

fn removed_keys(before: &Selector, after: &Selector) -> String {
    listed(
        before
            .terms()
            .filter(|term| after.terms().all(|kept| kept != *term))
            .map(|term| format!("`{}`", term.key)),
    )
}

/// Whose pods, running or in one of these phases, `wider` selects and `narrower` does not, those of `own` aside.
fn gained(
    index: &PodIndex,
    narrower: &Selector,
    wider: &Selector,
    scope: &Scope,
    own: &PodSets,
    phases: &[Phase],
) -> PodSets {
    let mut gained = &index.select_running(wider, scope) - &index.select_running(narrower, scope);
    for phase in phases {
        gained.extend(&index.select(wider, scope, *phase) - &index.select(narrower, scope, *phase));
    }
    &gained - own
}
