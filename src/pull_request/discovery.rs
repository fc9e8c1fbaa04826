//! Finds every target that a repository deploys, in both the base commit and the working tree.
//!
//! The search starts from the *roots*, which nothing else in the repository deploys. It then follows the Flux and
//! Argo CD objects in each build:
//!
//! ```text
//! clusters/production                    a root
//! └── Kustomization flux-system/apps     declared in that root, and built from apps/production
//!     └── HelmRelease shop/web           declared in that build
//! ```
//!
//! A target that contains Flux Kustomizations or Argo CD Applications is always built, because only its build shows
//! what they deploy. A target that contains only HelmReleases is built only if the branch may affect one of them.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::argo::renderings_of_application;
use super::flux::{rendering_of_kustomization, rendering_of_release};
use super::lookup::Lookup;
use super::loose_files;
use super::pairs::{Pair, pair_by_name};
use super::roots;
use super::scope::PathFilter;
use super::target::{DeployTarget, Recipe, Rendering, is_of, name_of};
use super::tree::{Tree, folder_of};
use super::workspace::{Side, Workspace, in_parallel};

/// The API groups and kinds that deploy workloads in ways that selector-guard cannot render. A change to such an
/// object is reported as `not-compared`.
const NOT_RENDERED: [(&str, &str); 4] = [
    ("argoproj.io", "ApplicationSet"),
    ("fluxcd.controlplane.io", "ResourceSet"),
    ("helm.cattle.io", "HelmChart"),
    ("helm.cattle.io", "HelmChartConfig"),
];

/// Finds the targets on both sides, and pairs those that have the same name.
pub fn discover(workspace: &Workspace, scope: &PathFilter, namespace: Option<&str>) -> Vec<Pair> {
    let [mut base, mut head] = [Side::Base, Side::Head].map(|side| {
        let roots = roots::find(workspace.tree(side), scope, namespace);
        with_descendants(workspace, side, roots.into_iter().map(Arc::new).collect())
    });
    let holders = targets_with_affected_releases(workspace, scope, &base, &head);
    for (side, targets) in [(Side::Base, &mut base), (Side::Head, &mut head)] {
        let holders: Vec<_> = holders.iter().filter_map(|pair| pair.on(side)).cloned().collect();
        let releases = declared_in(workspace, side, &holders, targets, releases_in);
        targets.extend(releases);
        drop_roots_that_are_deployed(workspace.tree(side), targets);
    }

    let mut deployed: BTreeSet<_> = head.iter().flat_map(|target| target.deployed_files()).cloned().collect();
    // A file that only the base commit deploys was taken out of use, unless the branch has made it unreadable.
    let is_broken =
        |file: &PathBuf| workspace.head.files.contains(file) && workspace.head.documents(file).is_empty();
    let retired = base
        .iter()
        .flat_map(|target| target.deployed_files())
        .filter(|file| !deployed.contains(*file) && !is_broken(file));
    deployed.extend(retired.cloned().collect::<Vec<_>>());
    let [then, now] = loose_files::find(workspace, scope, namespace, |file| deployed.contains(file));
    base.extend(then.into_iter().map(Arc::new));
    head.extend(now.into_iter().map(Arc::new));
    pair_by_name(&base, &head)
}

/// Returns the roots, and every target that Flux Kustomizations and Argo CD Applications deploy from them, directly
/// or indirectly.
fn with_descendants(
    workspace: &Workspace,
    side: Side,
    mut roots: Vec<Arc<DeployTarget>>,
) -> Vec<Arc<DeployTarget>> {
    let tree = workspace.tree(side);
    // A root in an outer folder often deploys the roots in its subfolders, which then need no build of their own. So
    // the outer roots come first.
    roots.sort_by_key(|root| Path::new(&root.name).iter().count());
    let mut all = roots.clone();
    let mut deployed = BTreeSet::new();
    for root in roots.iter().filter(|root| declares_others(root, tree)) {
        if is_among(root, &deployed, tree) {
            continue;
        }
        // The `flux-system` Kustomization deploys the folder that declares it. `seen` stops that cycle.
        let mut seen = HashSet::new();
        let mut parents = vec![root.clone()];
        while !parents.is_empty() {
            // A Kustomization may take its variables from a ConfigMap that a sibling Kustomization deploys. So the
            // children are found twice, and the second pass can look up objects in the children from the first.
            // Builds are cached, so the second pass repeats none.
            let mut known = all.clone();
            known.extend(declared_in(workspace, side, &parents, &all, children_in));
            let mut children = declared_in(workspace, side, &parents, &known, children_in);
            children.retain(|child| {
                seen.insert((
                    child.name.clone(),
                    child.rendering.cluster.clone(),
                    child.rendering.recipe.clone(),
                ))
            });
            deployed.extend(children.iter().flat_map(|child| child.deployed_files().cloned()));
            parents = children.iter().filter(|child| may_have_children(child, tree)).cloned().collect();
            all.extend(children);
        }
    }
    drop_roots_that_are_deployed(tree, &mut all);
    all
}

/// Whether to look for further targets in this target's build. The depth is limited, because a chart that deploys
/// itself under a new name each time would be followed for ever.
fn may_have_children(target: &DeployTarget, tree: &Tree) -> bool {
    const MAX_DEPTH: usize = 12;
    target.ancestry().count() < MAX_DEPTH && declares_others(target, tree)
}

/// Whether the target's files mention a Flux Kustomization, an Argo CD Application, or a kind in [`NOT_RENDERED`].
pub fn declares_others(target: &DeployTarget, tree: &Tree) -> bool {
    let kinds = [("kustomize.toolkit.fluxcd.io", "Kustomization"), ("argoproj.io", "Application")];
    kinds
        .iter()
        .chain(&NOT_RENDERED)
        .any(|(group, kind)| target.mentions(&[&format!("{group}/v"), kind], tree))
}

/// Builds the `parents`, and returns the targets that the objects in those builds declare.
///
/// `renderings` says how one object is rendered, and returns nothing for an object that declares no target. Objects
/// that it refers to, such as a GitRepository, are looked up in `targets`.
fn declared_in(
    workspace: &Workspace,
    side: Side,
    parents: &[Arc<DeployTarget>],
    targets: &[Arc<DeployTarget>],
    renderings: fn(Lookup) -> Vec<Rendering>,
) -> Vec<Arc<DeployTarget>> {
    let children_of = |holder: &Arc<DeployTarget>| {
        let mut children = Vec::new();
        for object in workspace.host_objects(side, holder) {
            for rendering in renderings(Lookup { workspace, side, targets, object, holder }) {
                children.push(Arc::new(DeployTarget::declared_by(
                    object,
                    holder,
                    rendering,
                    workspace.tree(side),
                )));
            }
        }
        children
    };
    in_parallel(parents, children_of).into_iter().flatten().collect()
}

/// Returns how to render a Flux Kustomization or an Argo CD Application, or that a kind in [`NOT_RENDERED`] cannot be
/// rendered. Returns nothing for any other object.
fn children_in(lookup: Lookup) -> Vec<Rendering> {
    let object = lookup.object;
    if is_of(object, "kustomize.toolkit.fluxcd.io", "Kustomization") {
        vec![rendering_of_kustomization(lookup)]
    } else if is_of(object, "argoproj.io", "Application") {
        renderings_of_application(lookup)
    } else if NOT_RENDERED.iter().any(|(group, kind)| is_of(object, group, kind)) {
        vec![Recipe::unknown("selector-guard cannot render this kind", &object["spec"]).into()]
    } else {
        Vec::new()
    }
}

/// Returns how to render a Flux HelmRelease, and nothing for any other object.
fn releases_in(lookup: Lookup) -> Vec<Rendering> {
    if is_of(lookup.object, "helm.toolkit.fluxcd.io", "HelmRelease") {
        vec![rendering_of_release(lookup)]
    } else {
        Vec::new()
    }
}

/// Returns the targets that contain a HelmRelease which the branch may affect.
///
/// Either the target itself has changed, or its files name something that has changed: a chart or a values file in
/// this repository, a Flux source, a ConfigMap or a Secret.
fn targets_with_affected_releases(
    workspace: &Workspace,
    scope: &PathFilter,
    base: &[Arc<DeployTarget>],
    head: &[Arc<DeployTarget>],
) -> Vec<Pair> {
    let has_releases = |pair: &Pair| {
        pair.sides()
            .any(|(side, target)| target.mentions(&["helm.toolkit.fluxcd.io/v"], workspace.tree(side)))
    };
    let (changed, unchanged): (Vec<_>, Vec<_>) = pair_by_name(base, head)
        .into_iter()
        .filter(|pair| !pair.is_a_remote_chart())
        .partition(|pair| pair.is_changed(workspace));
    let mut holders: Vec<_> = unchanged.into_iter().filter(has_releases).collect();
    if !holders.is_empty() {
        let mut names: BTreeSet<_> =
            in_parallel(&changed, |pair| changed_objects(workspace, pair)).into_iter().flatten().collect();
        for file in
            workspace.head.files.union(&workspace.base.files).filter(|file| workspace.is_changed(file))
        {
            names.insert(file.to_string_lossy().into_owned());
        }
        for file in workspace.head.files.iter().filter(|file| file.ends_with("Chart.yaml")) {
            let chart = Recipe::Release(roots::chart_in(folder_of(file), None));
            if workspace.head.inputs_of(&chart).iter().any(|input| workspace.is_changed(input)) {
                names.insert(folder_of(file).to_string_lossy().into_owned());
            }
        }
        holders.retain(|pair| {
            pair.now
                .as_ref()
                .is_some_and(|target| names.iter().any(|name| target.mentions(&[name], &workspace.head)))
        });
    }
    // A changed target within the PATH arguments is searched even if its files show no HelmRelease, because a remote
    // base may add one. That costs nothing, since the comparison builds such a target anyway.
    holders.extend(
        changed.into_iter().filter(|pair| has_releases(pair) || pair.is_covered_by(scope, workspace)),
    );
    holders
}

/// Returns the names of the objects that differ between the two sides of a target and that a HelmRelease could refer
/// to, such as Flux sources, ConfigMaps and Secrets.
fn changed_objects(workspace: &Workspace, pair: &Pair) -> Vec<String> {
    let [then, now] = [Side::Base, Side::Head].map(|side| -> HashSet<&Value> {
        pair.on(side).iter().flat_map(|target| workspace.host_objects(side, target)).collect()
    });
    let differing = then.symmetric_difference(&now).filter(|object| object["kind"] != "HelmRelease");
    differing.map(|object| name_of(object).to_owned()).collect()
}

/// Removes each root that a Flux or Argo CD object deploys, together with the targets that were found through it.
///
/// `apps/production` looks like a root, because no kustomization includes it. But if a Flux Kustomization deploys it,
/// it must be rendered with that Kustomization's patches and variables, and not by itself.
fn drop_roots_that_are_deployed(tree: &Tree, targets: &mut Vec<Arc<DeployTarget>>) {
    let declared: Vec<_> = targets.iter().filter(|target| target.declaration.is_some()).cloned().collect();
    let mut dropped = HashSet::new();
    for root in targets.iter().filter(|target| target.declaration.is_none()) {
        let own_files = own_files(root, tree);
        let others = || {
            declared
                .iter()
                .filter(|other| other.root_name() != root.name && !dropped.contains(other.root_name()))
        };
        if !own_files.is_empty()
            && own_files.iter().all(|file| {
                others().any(|other| other.inputs.contains(file) && other.rendering.recipe.deploys(file))
            })
        {
            dropped.insert(root.name.clone());
        }
    }
    targets.retain(|target| !dropped.contains(target.root_name()));
}

/// Whether `files` has all of the root's [`own_files`], which means that the targets that read `files` deploy the
/// root.
fn is_among(root: &DeployTarget, files: &BTreeSet<PathBuf>, tree: &Tree) -> bool {
    let own_files = own_files(root, tree);
    !own_files.is_empty() && own_files.iter().all(|file| files.contains(file))
}

/// Returns the files that another target would read if it deployed this root, such as its `kustomization.yaml`.
///
/// Returns none for a chart that is rendered with `--values`. The user asked for that render, so it is never dropped.
fn own_files(root: &DeployTarget, tree: &Tree) -> Vec<PathBuf> {
    match &root.rendering.recipe {
        Recipe::Manifests(files) => files.clone(),
        Recipe::Release(release) if !release.values.is_empty() => Vec::new(),
        _ => Vec::from_iter(root.main_file(tree)),
    }
}
