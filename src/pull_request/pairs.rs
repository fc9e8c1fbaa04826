//! Matches each target in the working tree with the same target in the base commit, even if the branch has renamed
//! its folder or has moved workloads from one target to another.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::scope::PathFilter;
use super::target::{DeployTarget, Recipe};
use super::workspace::{Side, Workspace, in_parallel};
use crate::model::Id;
use crate::render::{ChartLocation, ChartRelease};

/// One target, as it is in the base commit and in the working tree. At least one of the two exists.
#[derive(Clone)]
pub struct Pair {
    /// The target in the base commit. `None` if the branch adds it.
    pub then: Option<Arc<DeployTarget>>,
    /// The target in the working tree. `None` if the branch removes it.
    pub now: Option<Arc<DeployTarget>>,
    /// The workloads that have moved here from other targets.
    pub moved_in: Vec<MovedWorkloads>,
}

/// Workloads that the branch has moved out of the target `from`, which is a target of the base commit.
#[derive(Clone)]
pub struct MovedWorkloads {
    pub from: Arc<DeployTarget>,
    pub workloads: BTreeSet<Id>,
}

impl Pair {
    pub fn on(&self, side: Side) -> Option<&Arc<DeployTarget>> {
        match side {
            Side::Base => self.then.as_ref(),
            Side::Head => self.now.as_ref(),
        }
    }

    /// Returns the sides on which the target exists, with the working tree first.
    pub fn sides(&self) -> impl Iterator<Item = (Side, &Arc<DeployTarget>)> {
        [Side::Head, Side::Base].into_iter().filter_map(|side| Some((side, self.on(side)?)))
    }

    pub fn name(&self) -> String {
        self.sides().next().map(|(_, target)| target.full_name()).unwrap_or_default()
    }

    /// Whether the branch adds or removes the target, changes how it is rendered, or changes one of its input files.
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
        self.sides().any(|(_, target)| target.is_a_remote_chart())
    }
}

/// Pairs each target in `head` with the target in `base` that has the same name and cluster. A target that has no
/// match gets a pair with one side. Several targets can share a name, as the sources of one Argo CD Application do.
pub fn pair_by_name(base: &[Arc<DeployTarget>], head: &[Arc<DeployTarget>]) -> Vec<Pair> {
    let key = |target: &DeployTarget| (target.full_name(), target.rendering.cluster.clone());
    let mut earlier = IndexMap::<_, Vec<&Arc<DeployTarget>>>::new();
    for target in base {
        earlier.entry(key(target)).or_default().push(target);
    }
    let mut pairs: Vec<_> =
        head.iter().map(|now| Pair { then: None, now: Some(now.clone()), moved_in: Vec::new() }).collect();
    // Among targets that share a name, the first pass pairs those with the same chart or folder, so that reordering
    // an Application's sources changes nothing. The second pass pairs the rest in order.
    for must_be_alike in [true, false] {
        for (pair, now) in pairs.iter_mut().zip(head).filter(|(pair, _)| pair.then.is_none()) {
            let Some(namesakes) = earlier.get_mut(&key(now)) else { continue };
            let position = namesakes.iter().position(|then| !must_be_alike || origin(then) == origin(now));
            pair.then = position.map(|position| namesakes.remove(position).clone());
        }
    }
    let removed = earlier.into_values().flatten();
    pairs.extend(removed.map(|then| Pair { then: Some(then.clone()), now: None, moved_in: Vec::new() }));
    pairs
}

/// Returns what tells apart targets that share a name: the remote chart's name or the folder, and the namespace.
fn origin(target: &DeployTarget) -> (Option<String>, &Option<String>) {
    let source = match &target.rendering.recipe {
        Recipe::Release(ChartRelease { chart: ChartLocation::Remote(chart), .. }) => Some(chart.name.clone()),
        other => other.folder().map(|folder| folder.to_string_lossy().into_owned()),
    };
    (source, &target.rendering.namespace)
}

/// Updates the pairs for targets that were renamed, and for workloads that moved from one target to another.
///
/// A cluster knows nothing of folders. If `overlays/east` is gone, and the new `overlays/europe` has the same
/// Deployment in the same namespace, then the new overlay is an upgrade of the old one.
///
/// `changed` has the pairs that the branch changes. `wanted` says which of them will be compared, so that the others
/// need not be built.
pub fn follow_moves(workspace: &Workspace, changed: &mut Vec<Pair>, wanted: impl Fn(&Pair) -> bool + Sync) {
    // Renaming a cluster's folder changes the full name of each HelmRelease or other object declared in it. Those are
    // still the same objects, so they are paired by their own names.
    while let Some((new, gone)) = added_and_removed_with_one_name(changed) {
        changed[new].then = changed[gone].then.take();
    }
    let is_worth_a_build = |pair: &Pair| pair.now.is_none() || wanted(pair);
    let sides: Vec<_> = changed.iter().flat_map(|pair| [(pair, Side::Base), (pair, Side::Head)]).collect();
    let workloads = in_parallel(&sides, |(pair, side)| match pair.on(*side) {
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
    // The moves that share the most workloads come first. Staging and production often have the same workloads, so on
    // a tie the most similar name decides which target was renamed to which.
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
            changed[to].moved_in.push(MovedWorkloads { from: then, workloads });
        }
    }
    changed.retain(|pair| pair.sides().next().is_some());
}

/// Finds an added target and a removed target that Flux or Argo CD declares under the same name, and returns their
/// positions in that order. A name that several added or several removed targets share is ambiguous, and is skipped.
fn added_and_removed_with_one_name(pairs: &[Pair]) -> Option<(usize, usize)> {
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

/// Whether objects of the same name in the two targets can be the same objects in a cluster. They cannot if the
/// targets name different clusters. Nor can they if the targets are Helm releases with different names, because the
/// old release is uninstalled with its objects.
fn may_be_the_same_objects(then: &DeployTarget, now: &DeployTarget) -> bool {
    let are_two_releases = match (&then.rendering.recipe, &now.rendering.recipe) {
        (Recipe::Release(one), Recipe::Release(other)) => one.name != other.name,
        _ => false,
    };
    let clusters = then.rendering.cluster.as_ref().zip(now.rendering.cluster.as_ref());
    !are_two_releases && clusters.is_none_or(|(one, other)| one == other)
}

/// Renders the target, and returns the ids of its workloads. Returns none if the target cannot be rendered.
fn workloads_of(workspace: &Workspace, side: Side, target: &DeployTarget) -> BTreeSet<Id> {
    let streams = workspace.render(side, target).map(|rendered| rendered.streams).unwrap_or_default();
    let objects = streams
        .iter()
        .filter_map(|stream| stream.contents(workspace.kinds).ok())
        .flat_map(|contents| contents.objects);
    objects
        .filter(|object| object.selector_path().is_some())
        .map(|object| id_in_target(&object.id, target))
        .collect()
}

/// The object's id, with the target's namespace if it has none of its own.
pub fn id_in_target(id: &Id, target: &DeployTarget) -> Id {
    id.in_namespace(id.namespace.as_deref().or(target.rendering.namespace.as_deref()))
}
