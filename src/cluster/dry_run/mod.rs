//! Asks the API server whether it would take each repaired object, before any of them is applied.
//!
//! Only the server knows its defaults, its CRDs' rules, its policies and quotas, and who owns a field. So
//! its answer outranks the table of immutable fields.

mod doubts;
mod refusal;
mod request;
mod three_way;

use indexmap::{IndexMap, IndexSet};
use indicatif::{ProgressBar, ProgressStyle};

use self::request::Outcome;
use super::{CONCURRENCY, Cluster};
use crate::input::Render;
use crate::model::{Id, Object};
use crate::problem::{Problem, Rule, listed};
use crate::repair::Plan;
use crate::system::parallel;

/// How the render will be applied, as far as that is known.
#[derive(Default)]
pub struct Upgrade<'u> {
    pub applier: Applier,
    /// The Helm release, whose name Helm writes on each object.
    pub release: Option<&'u str>,
    /// The manifest that Helm has stored for the running release.
    pub previous: &'u [Object],
    /// The hooks that Helm runs before it applies anything else.
    pub earlier_hooks: &'u [Object],
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Applier {
    /// Each object is sent as it was last applied, and the account may be only a reader's.
    #[default]
    Unknown,
    /// Helm 3, and Helm 4 for a release that Helm 3 made.
    HelmPatch,
    /// `--force` in Helm 3, and `--force-replace` in Helm 4.
    HelmReplace,
    HelmServerSide {
        forces_conflicts: bool,
        /// The release was last applied by patches, whose fields Helm now takes over.
        takes_over_patches: bool,
    },
}

pub fn review(cluster: &Cluster, upgrade: &Upgrade, render: &Render, plan: &mut Plan) {
    let edited = render
        .objects
        .iter()
        .enumerate()
        .map(|(position, object)| plan.edited(position, object).into_owned());
    let mut objects: Vec<_> = edited.chain(render.objects_in_no_table()).filter(is_sent_as_it_is).collect();
    // The same object twice is for the applier to complain of.
    let mut seen = IndexSet::new();
    objects.retain(|object| seen.insert(object.id.clone()));
    let outcomes = send_all(cluster, upgrade, &objects);

    let changed =
        objects.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_change).map(|(object, _)| object);
    let changed: Vec<_> = changed.chain(upgrade.earlier_hooks).collect();
    let mut predictions = take_predictions(&mut plan.predicted_refusals, &seen);
    // An invalid selector, say, has a better message already than the server would give it.
    let sure_refusals = plan.problems.iter().filter(|problem| problem.risk.is_sure_refusal());
    let refused: IndexSet<_> = sure_refusals.filter_map(Problem::object_id).cloned().collect();
    let mut unknown = IndexMap::<String, Vec<&Id>>::new();
    for (object, outcome) in objects.iter().zip(&outcomes) {
        let predicted = predictions.swap_remove(&object.id).unwrap_or_default();
        let Err(answer) = &outcome.answer else { continue };
        let guess = outcome
            .rests_on_a_guess
            .then(|| "it is not known which of its fields the last apply wrote".into());
        if let Some(doubt) = guess.or_else(|| doubts::about(answer, object, &changed, upgrade.applier)) {
            unknown.entry(doubt).or_default().push(&object.id);
            plan.predicted_refusals.extend(predicted);
        } else if !refused.contains(&object.id) {
            plan.predicted_refusals.extend(refusal::problems(object, answer, predicted, cluster));
        }
    }
    for (doubt, ids) in unknown {
        let what = format!("a dry run says nothing about {}: {doubt}", listed(ids));
        plan.problems.push(Problem::new(Rule::NotCompared, what));
    }
}

/// A hook is made afresh, and kustomize has yet to rename what a function's objects refer to.
fn is_sent_as_it_is(object: &Object) -> bool {
    !object.is_exempt()
        && !object.id.name.is_empty()
        && !object.is_in_a_kustomize_build()
        && !object.is_local_config()
}

/// Takes out what was concluded about these objects' immutable fields without asking.
fn take_predictions(problems: &mut Vec<Problem>, asked: &IndexSet<Id>) -> IndexMap<Id, Vec<Problem>> {
    let mut predictions = IndexMap::<Id, Vec<Problem>>::new();
    for problem in std::mem::take(problems) {
        match problem.object_id().filter(|id| asked.contains(*id)) {
            Some(id) => predictions.entry(id.clone()).or_default().push(problem),
            None => problems.push(problem),
        }
    }
    predictions
}

/// In the order of the objects.
fn send_all(cluster: &Cluster, upgrade: &Upgrade, objects: &[Object]) -> Vec<Outcome> {
    let placed = |object: &Object| object.id.in_namespace(Some(cluster.namespace_of(object)));
    let previous: IndexMap<_, _> = upgrade.previous.iter().map(|object| (placed(object), object)).collect();
    let style =
        ProgressStyle::with_template("dry runs {wide_bar} {pos}/{len}").expect("the template is valid");
    let progress = ProgressBar::new(objects.len() as u64).with_style(style);
    let outcomes = parallel::map(objects, CONCURRENCY, |object| {
        let outcome = request::send(cluster, upgrade, object, previous.get(&placed(object)).copied());
        progress.inc(1);
        outcome
    });
    progress.finish_and_clear();
    outcomes
}
