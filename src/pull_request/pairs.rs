//! Matches each target in the working tree with its earlier self, also where its folder was renamed.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::scope::PathFilter;
use super::target::{Recipe, Target};
use super::workspace::{Side, Workspace, side_by_side};
use crate::model::Id;
use crate::render::{Chart, Release};

/// At least one side is there.
#[derive(Clone)]
pub struct Pair {
    /// `None` for a target that the branch adds.
    pub then: Option<Arc<Target>>,
    /// `None` for a target that the branch removes.
    pub now: Option<Arc<Target>>,
    /// The workloads that have moved here from other targets.
    pub arrivals: Vec<Arrival>,
}

#[derive(Clone)]
pub struct Arrival {
    pub from: Arc<Target>,
    pub workloads: BTreeSet<Id>,
}

impl Pair {
    pub fn on(&self, side: Side) -> Option<&Arc<Target>> {
        match side {
            Side::Base => self.then.as_ref(),
            Side::Head => self.now.as_ref(),
        }
    }

    /// The working tree comes first.
    pub fn sides(&self) -> impl Iterator<Item = (Side, &Arc<Target>)> {
        [Side::Head, Side::Base].into_iter().filter_map(|side| Some((side, self.on(side)?)))
    }

    pub fn name(&self) -> String {
        self.sides().next().map(|(_, target)| target.full_name()).unwrap_or_default()
    }

    pub fn is_changed(&self, workspace: &Workspace) -> bool {
        let (Some(then), Some(now)) = (&self.then, &self.now) else { return true };
        then.rendering != now.rendering
            || then.inputs != now.inputs
            || workspace.changed_inputs(now).next().is_some()
    }

    pub fn is_covered_by(&self, scope: &PathFilter, workspace: &Workspace) -> bool {
        self.sides().next().is_some_and(|(side, target)| scope.covers(target, workspace.tree(side)))
    }

    pub fn is_a_remote_chart(&self) -> bool {
        self.sides().any(|(_, target)| {
            matches!(target.rendering.recipe, Recipe::Release(Release { chart: Chart::Remote(_), .. }))
        })
    }
}

/// Targets with one name, such as the sources of one Application, are paired in their order.
pub fn pair_by_name(base: &[Arc<Target>], head: &[Arc<Target>]) -> Vec<Pair> {
    let key = |target: &Target| (target.full_name(), target.rendering.cluster.clone());
    let mut earlier = IndexMap::<_, Vec<&Arc<Target>>>::new();
    for target in base {
        earlier.entry(key(target)).or_default().push(target);
    }
    let mut pairs: Vec<_> =
        head.iter().map(|now| Pair { then: None, now: Some(now.clone()), arrivals: Vec::new() }).collect();
    // One that is rendered from the same chart or folder has the first claim, so that their order may change.
    for must_be_alike in [true, false] {
        for (pair, now) in pairs.iter_mut().zip(head).filter(|(pair, _)| pair.then.is_none()) {
            let Some(namesakes) = earlier.get_mut(&key(now)) else { continue };
            let position = namesakes.iter().position(|then| !must_be_alike || origin(then) == origin(now));
            pair.then = position.map(|position| namesakes.remove(position).clone());
        }
    }
    let removed = earlier.into_values().flatten();
    pairs.extend(removed.map(|then| Pair { then: Some(then.clone()), now: None, arrivals: Vec::new() }));
    pairs
}

/// The chart's name or the folder, and the namespace.
fn origin(target: &Target) -> (Option<String>, &Option<String>) {
    let source = match &target.rendering.recipe {
        Recipe::Release(Release { chart: Chart::Remote(chart), .. }) => Some(chart.name.clone()),
        other => other.folder().map(|folder| folder.to_string_lossy().into_owned()),
    };
    (source, &target.rendering.namespace)
}

/// A cluster knows nothing of folders. If `overlays/east` is gone, and the new `overlays/europe` has the same
/// Deployment in the same namespace, then the new overlay is an upgrade of the old one. `changed` has the pairs that
/// the pull request reaches, and `wanted` says which of them will be compared.
pub fn follow_moves(workspace: &Workspace, changed: &mut Vec<Pair>, wanted: impl Fn(&Pair) -> bool + Sync) {
    // A HelmRelease is still the same one after its cluster's folder has been renamed.
    while let Some((new, gone)) = only_namesakes(changed) {
        changed[new].then = changed[gone].then.take();
    }
    let is_worth_a_build = |pair: &Pair| pair.now.is_none() || wanted(pair);
    let sides: Vec<_> = changed.iter().flat_map(|pair| [(pair, Side::Base), (pair, Side::Head)]).collect();
    let workloads = side_by_side(&sides, |(pair, side)| match pair.on(*side) {
        Some(target) if is_worth_a_build(pair) => workloads_of(workspace, *side, target),
        _ => BTreeSet::new(),
    });
    let left: Vec<BTreeSet<_>> = workloads.chunks(2).map(|sides| &sides[0] - &sides[1]).collect();
    let mut arrived: Vec<BTreeSet<_>> = workloads.chunks(2).map(|sides| &sides[1] - &sides[0]).collect();

    let mut moves = Vec::new();
    for (from, gone) in left.iter().enumerate().filter(|(_, gone)| !gone.is_empty()) {
        for (to, new) in arrived.iter().enumerate() {
            let (Some(then), Some(now)) = (&changed[from].then, &changed[to].now) else { continue };
            let shared = gone & new;
            if !shared.is_empty() && may_be_the_same_objects(then, now) {
                let distance = strsim::levenshtein(&then.full_name(), &now.full_name());
                moves.push((std::cmp::Reverse(shared.len()), distance, from, to, shared));
            }
        }
    }
    // Staging and production have the same workloads, so the most similar name decides which was renamed to which.
    moves.sort();
    for (_, _, from, to, shared) in moves {
        let workloads = &shared & &arrived[to];
        if workloads.is_empty() {
            continue;
        }
        let Some(then) = changed[from].then.clone() else { continue };
        arrived[to] = &arrived[to] - &workloads;
        if changed[from].now.is_none() && changed[to].then.is_none() {
            changed[to].then = changed[from].then.take();
        } else {
            changed[to].arrivals.push(Arrival { from: then, workloads });
        }
    }
    changed.retain(|pair| pair.sides().next().is_some());
}

/// The positions of a new and a removed target that are declared under one name, which no other such target has.
fn only_namesakes(pairs: &[Pair]) -> Option<(usize, usize)> {
    let mut by_name = IndexMap::<_, [Vec<usize>; 2]>::new();
    for (position, pair) in pairs.iter().enumerate() {
        let (list, target) = match (&pair.then, &pair.now) {
            (None, Some(now)) => (0, now),
            (Some(then), None) => (1, then),
            _ => continue,
        };
        if target.declaration.is_some() {
            by_name.entry((&target.name, &target.rendering.cluster)).or_default()[list].push(position);
        }
    }
    by_name.values().find_map(|[new, gone]| (new.len() == 1 && gone.len() == 1).then(|| (new[0], gone[0])))
}

/// Helm uninstalls a release whose name changes, so the objects of the new one are new too.
fn may_be_the_same_objects(then: &Target, now: &Target) -> bool {
    let are_two_releases = match (&then.rendering.recipe, &now.rendering.recipe) {
        (Recipe::Release(one), Recipe::Release(other)) => one.name != other.name,
        _ => false,
    };
    let clusters = then.rendering.cluster.as_ref().zip(now.rendering.cluster.as_ref());
    !are_two_releases && clusters.is_none_or(|(one, other)| one == other)
}

fn workloads_of(workspace: &Workspace, side: Side, target: &Target) -> BTreeSet<Id> {
    let streams = workspace.render(side, target).map(|rendered| rendered.streams).unwrap_or_default();
    let objects = streams
        .iter()
        .filter_map(|stream| stream.contents(workspace.kinds).ok())
        .flat_map(|contents| contents.objects);
    objects
        .filter(|object| object.selector_path().is_some())
        .map(|object| placed(&object.id, target))
        .collect()
}

/// The object's id, with the target's namespace if it has none of its own.
pub fn placed(id: &Id, target: &Target) -> Id {
    id.in_namespace(id.namespace.as_deref().or(target.rendering.namespace.as_deref()))
}
