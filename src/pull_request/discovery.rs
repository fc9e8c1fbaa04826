//! Finds all that a repository deploys, on both sides of a pull request.
//!
//! ```text
//! clusters/production                    a root
//! └── Kustomization flux-system/apps     declared in that root, and built from apps/production
//!     └── HelmRelease shop/web           declared in that build
//! ```
//!
//! A build that declares Flux Kustomizations or Argo CD Applications is always made, since nothing else tells
//! what those are. A build that declares only HelmReleases is made only if the pull request can reach one of them.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::argo::renderings_of_application;
use super::flux::{rendering_of_kustomization, rendering_of_release};
use super::lookup::Lookup;
use super::pairs::{Pair, pair_by_name};
use super::roots;
use super::scope::PathFilter;
use super::target::{Recipe, Rendering, Target, is_of, name_of};
use super::tree::{Tree, folder_of};
use super::workspace::{Side, Workspace, side_by_side};
use crate::render::{Chart, Release, Values};

/// Kinds that deploy workloads in ways that are not rendered here, by their API group.
const NOT_RENDERED: [(&str, &str); 4] = [
    ("argoproj.io", "ApplicationSet"),
    ("fluxcd.controlplane.io", "ResourceSet"),
    ("helm.cattle.io", "HelmChart"),
    ("helm.cattle.io", "HelmChartConfig"),
];

/// Every target with its counterpart on the other side, if it has one of the same name.
pub fn discover(workspace: &Workspace, scope: &PathFilter, namespace: Option<&str>) -> Vec<Pair> {
    let [mut base, mut head] = [Side::Base, Side::Head].map(|side| {
        let roots = roots::find(workspace.tree(side), scope, namespace);
        with_descendants(workspace, side, roots.into_iter().map(Arc::new).collect())
    });
    let holders = holders_of_reached_releases(workspace, scope, &base, &head);
    for (side, targets) in [(Side::Base, &mut base), (Side::Head, &mut head)] {
        let holders: Vec<_> = holders.iter().filter_map(|pair| pair.on(side)).cloned().collect();
        let releases = declared_in(workspace, side, &holders, targets, releases_in);
        targets.extend(releases);
        drop_roots_that_are_deployed(workspace.tree(side), targets);
    }

    let read: BTreeSet<_> = head.iter().flat_map(|target| files_used_by(target)).collect();
    for [then, now] in roots::strays(workspace, namespace, |file| read.contains(file)) {
        base.push(Arc::new(then));
        head.push(Arc::new(now));
    }
    pair_by_name(&base, &head)
}

/// The roots, and all that Flux Kustomizations and Argo CD Applications deploy from there.
fn with_descendants(workspace: &Workspace, side: Side, mut roots: Vec<Arc<Target>>) -> Vec<Arc<Target>> {
    let tree = workspace.tree(side);
    // An outer root often deploys the inner ones. Those then need no build of their own.
    roots.sort_by_key(|root| Path::new(&root.name).iter().count());
    let mut all = roots.clone();
    let mut deployed = BTreeSet::new();
    for root in roots.iter().filter(|root| declares_others(root, tree)) {
        if is_among(root, &deployed, tree) {
            continue;
        }
        // Flux's own Kustomization deploys the folder that declares it, so each is taken only once.
        let mut seen = HashSet::new();
        let mut parents = vec![root.clone()];
        while !parents.is_empty() {
            // A Kustomization may take its variables from a ConfigMap that its sibling deploys. So the children are
            // found twice, the second time with each other to look in. Nothing is built twice for that.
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
            deployed.extend(children.iter().flat_map(|child| child.inputs.iter().cloned()));
            parents = children.iter().filter(|child| may_have_children(child, tree)).cloned().collect();
            all.extend(children);
        }
    }
    drop_roots_that_are_deployed(tree, &mut all);
    all
}

/// A chart that deploys itself under ever new names would otherwise be followed for ever.
fn may_have_children(target: &Target, tree: &Tree) -> bool {
    const MAX_DEPTH: usize = 12;
    target.ancestry().count() < MAX_DEPTH && declares_others(target, tree)
}

/// Whether its files have a Flux Kustomization, an Argo CD Application, or a kind that is not rendered.
pub fn declares_others(target: &Target, tree: &Tree) -> bool {
    let kinds = [("kustomize.toolkit.fluxcd.io", "Kustomization"), ("argoproj.io", "Application")];
    kinds
        .iter()
        .chain(&NOT_RENDERED)
        .any(|(group, kind)| target.mentions(&[&format!("{group}/v"), kind], tree))
}

/// The targets that the objects in these parents declare. `renderings` says how each object is rendered, if at all.
fn declared_in(
    workspace: &Workspace,
    side: Side,
    parents: &[Arc<Target>],
    targets: &[Arc<Target>],
    renderings: fn(Lookup) -> Vec<Rendering>,
) -> Vec<Arc<Target>> {
    let children_of = |holder: &Arc<Target>| {
        let mut children = Vec::new();
        for object in workspace.host_objects(side, holder) {
            for rendering in renderings(Lookup { workspace, side, targets, object, holder }) {
                children.push(Arc::new(Target::declared_by(object, holder, rendering, workspace.tree(side))));
            }
        }
        children
    };
    side_by_side(parents, children_of).into_iter().flatten().collect()
}

fn children_in(lookup: Lookup) -> Vec<Rendering> {
    let object = lookup.object;
    if is_of(object, "kustomize.toolkit.fluxcd.io", "Kustomization") {
        vec![rendering_of_kustomization(lookup)]
    } else if is_of(object, "argoproj.io", "Application") {
        renderings_of_application(lookup)
    } else if NOT_RENDERED.iter().any(|(group, kind)| is_of(object, group, kind)) {
        vec![Recipe::unknown("this kind is not rendered", &object["spec"]).into()]
    } else {
        Vec::new()
    }
}

fn releases_in(lookup: Lookup) -> Vec<Rendering> {
    if is_of(lookup.object, "helm.toolkit.fluxcd.io", "HelmRelease") {
        vec![rendering_of_release(lookup)]
    } else {
        Vec::new()
    }
}

/// The targets with a HelmRelease that may render differently now. Either the target has changed itself, or its
/// files name something that has: a chart or a values file in this repository, a source, a ConfigMap or a Secret.
fn holders_of_reached_releases(
    workspace: &Workspace,
    scope: &PathFilter,
    base: &[Arc<Target>],
    head: &[Arc<Target>],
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
            side_by_side(&changed, |pair| changed_objects(workspace, pair)).into_iter().flatten().collect();
        for file in
            workspace.head.files.union(&workspace.base.files).filter(|file| workspace.is_changed(file))
        {
            names.insert(file.to_string_lossy().into_owned());
        }
        for file in workspace.head.files.iter().filter(|file| file.ends_with("Chart.yaml")) {
            let chart =
                Recipe::Release(Release::new(Chart::Folder(folder_of(file).to_owned()), String::new(), None));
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
    // A remote base may bring a HelmRelease that no file here shows. The comparison builds such a target anyway.
    holders.extend(
        changed.into_iter().filter(|pair| has_releases(pair) || pair.is_covered_by(scope, workspace)),
    );
    holders
}

/// The names of the sources, ConfigMaps and Secrets that differ between the two sides of a target.
fn changed_objects(workspace: &Workspace, pair: &Pair) -> Vec<String> {
    let [then, now] = [Side::Base, Side::Head].map(|side| -> HashSet<&Value> {
        pair.on(side).iter().flat_map(|target| workspace.host_objects(side, target)).collect()
    });
    let differing = then.symmetric_difference(&now).filter(|object| object["kind"] != "HelmRelease");
    differing.map(|object| name_of(object).to_owned()).collect()
}

/// `apps/production` looks like a root. But if a Flux Kustomization deploys it, then it must be rendered with that
/// Kustomization's patches and variables, and not by itself.
fn drop_roots_that_are_deployed(tree: &Tree, targets: &mut Vec<Arc<Target>>) {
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
            && own_files.iter().all(|file| others().any(|other| other.inputs.contains(file)))
        {
            dropped.insert(root.name.clone());
        }
    }
    targets.retain(|target| !dropped.contains(target.root_name()));
}

fn is_among(root: &Target, files: &BTreeSet<PathBuf>, tree: &Tree) -> bool {
    let own_files = own_files(root, tree);
    !own_files.is_empty() && own_files.iter().all(|file| files.contains(file))
}

/// The files by which another target would include this root. A chart with `--values` was asked for, and has none.
fn own_files(root: &Target, tree: &Tree) -> Vec<PathBuf> {
    match &root.rendering.recipe {
        Recipe::Manifests(files) => files.clone(),
        Recipe::Release(release) if !release.values.is_empty() => Vec::new(),
        _ => Vec::from_iter(root.main_file(tree)),
    }
}

/// Its inputs, without a file such as `values-prod.yaml` that only lies in its chart's folder.
fn files_used_by(target: &Target) -> impl Iterator<Item = &Path> {
    let is_unused = |file: &PathBuf| {
        let Recipe::Release(Release { chart: Chart::Folder(chart), values, .. }) = &target.rendering.recipe
        else {
            return false;
        };
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        folder_of(file) == chart
            && name.contains("values")
            && name != "values.yaml"
            && !values.contains(&Values::File(file.clone()))
    };
    target.inputs.iter().filter(move |file| !is_unused(file)).map(PathBuf::as_path)
}
