//! Takes injected keys out of selectors and other immutable fields, where that does not change which pods are
//! selected.
//!
//! kustomize's `commonLabels: {team: a}` turns a Deployment's selector `app=web` into `app=web,team=a`. Stripping
//! makes it `app=web` again, while the pods keep `team=a`. The label can then change later without touching the
//! immutable selector.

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

/// Strips the selectors of the workloads that the baseline lacks.
///
/// Returns a warning for each workload from which no key could be stripped safely. These warnings are not added to
/// the plan, because the caller may try those workloads again.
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
    for (own, selector) in results {
        workloads[own].stripped = Some(selector);
    }
    skipped
}

/// The state for stripping one workload's selector. `source` is the workload as its kustomize source file has it.
struct Stripping<'s> {
    workload: &'s Workload<'s>,
    own: PodSetId,
    path: Path,
    rendered: &'s Selector,
    source: Option<&'s SourceObject>,
}

impl Stripping<'_> {
    /// Returns the stripped selector, and a warning if a key that should have been stripped had to stay.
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
        let own_label_help = "give the workload a selector label of its own that is not stripped; until then, a baseline keeps this selector stable";
        let mut wanted = strippable.without_keys(rendered, *source, path);
        if wanted == **rendered {
            return (wanted, None);
        }
        if !wanted.requires_a_label() {
            let Some(identity) = strippable.identity(rendered, *source) else {
                let because = "its selector would require no label; if the workload is running without one of these keys, the API server will refuse the selector".into();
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

    /// Adds the edit and its finding to the plan. It also warns if a key was only assumed to be injected, or if the
    /// stripped selector no longer tells this overlay from a sibling.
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
        if let Some(maker) = &source.maker
            && !stripped.is_within(&injected)
        {
            let what = format!(
                "{maker} cannot be read, so {} was assumed to be injected and was stripped; it may be part of the original selector",
                removed_keys(&injected, stripped)
            );
            plan.problems.push(about(Rule::StripUnconfirmed, what).with_help(
                "pass a baseline, or list the running selector under `spec.pins`, so that no guess is needed",
            ));
        }
        for (layer, twin) in source.layers.iter().filter_map(|layer| Some((layer, layer.twin.as_ref()?))) {
            let distinguishing = rendered.filtered(|key| {
                layer.in_selectors.get(key).is_some_and(|value| twin.labels.get(key) != Some(value))
            });
            if !distinguishing.is_empty() && !distinguishing.terms().any(|term| stripped.implies(term)) {
                let what = format!(
                    "without {}, its selectors cannot tell its pods from those of {}",
                    removed_keys(&distinguishing, stripped),
                    twin.name
                );
                let help = "if both overlays run in one namespace, write that label into the selectors with a patch, or list only other keys in `strip.keys`";
                plan.problems.push(about(Rule::OverlaysMerged, what).with_help(help));
            }
        }
    }
}

/// Describes a change to a selector as the start of a sentence, such as "took `team` out of". The caller appends the
/// name of the field.
pub fn change_in_words(before: &Selector, after: &Selector) -> String {
    if before.is_within(after) {
        return format!("took {} out of", removed_keys(before, after));
    }
    format!("put back the source file's value of {} in", removed_keys(after, before))
}

/// Lists, for a message, the keys of the terms that `before` has and `after` lacks.
fn removed_keys(before: &Selector, after: &Selector) -> String {
    listed(
        before
            .terms()
            .filter(|term| after.terms().all(|kept| kept != *term))
            .map(|term| format!("`{}`", term.key)),
    )
}

/// Returns the workloads, other than `own`, whose pods `wider` selects and `narrower` does not. It looks at the
/// running pods, and at the pod templates in each of `phases`.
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
