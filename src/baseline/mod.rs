//! The baseline: what is running, which a render is compared with.
//!
//! Each input (a lock, an earlier render, a `kubectl get` dump, the config's pins or the cluster) is read into a
//! [`Snapshot`]. This file merges the snapshots into one [`Baseline`]. Where two of them know the same object, the
//! one of higher [`Rank`] wins: the cluster over the pins, and the pins over a file.

mod data_holders;
mod entry;
mod lock;
mod lock_check;
mod missing;
mod namespaces;
mod ownership;
mod placement;
mod snapshot;

use std::sync::Arc;

use indexmap::map::Entry::{Occupied, Vacant};
use indexmap::{IndexMap, IndexSet};

use crate::immutable::RunningObjects;
use crate::model::{Id, Object, Selector};
use crate::problem::{Error, Harm, Problem, Result, Risk, Rule, listed};

pub use data_holders::{DataHolder, Membership};
pub use entry::Entry;
pub use lock::Lock;
pub use missing::{Missing, NeededFor};
pub use namespaces::{Namespaces, namespace_labels};
pub use ownership::workload_of;
pub use snapshot::{Rank, Snapshot};

/// All the baseline inputs, merged and matched to the objects of one render.
pub struct Baseline {
    /// The id of each object of the render, with its namespace filled in.
    pub ids: Vec<Id>,
    /// What is known of each running object, whether or not the render has that object.
    pub entries: IndexMap<Id, Arc<Entry>>,
    pub namespaces: Namespaces,
    /// The running values of immutable fields other than selectors, such as a Service's `clusterIP`.
    pub immutable: RunningObjects,
    /// The Jobs that ran as Helm or Argo CD hooks.
    pub hook_jobs: Vec<Object>,
    /// The ServiceMonitors of every snapshot, from the lowest rank to the highest.
    pub service_monitors: Vec<Object>,
    /// Objects that affect workloads without having or selecting pods, such as a Prometheus or a HelmRelease.
    pub related: Vec<Object>,
    /// The namespace for objects whose manifest has no `metadata.namespace`, if that namespace is known.
    pub default_namespace: Option<String>,
    /// The PVCs, Namespaces and StatefulSets that were applied together with this render's workloads, whether or not
    /// the render still has them.
    pub data_holders: Vec<DataHolder>,
    /// False if there was no baseline at all, as opposed to one with nothing in it.
    pub is_given: bool,
    pub has_lock: bool,

    /// Problems with the baseline itself, such as a lock that is out of date or that matches nothing in the render.
    pub problems: Vec<Problem>,
    /// What could not be read from the cluster.
    pub missing: Vec<Missing>,
    /// The group and kind of every entry whose selectors over pods are known.
    kinds_with_selectors: IndexSet<(String, String)>,
    /// The positions in `entries` of the objects that the render does not have.
    outside: Vec<usize>,
}

impl Baseline {
    /// Merges the snapshots by rank, and matches their objects to those of the render. It fails if two snapshots of
    /// the same rank give one workload different selectors.
    ///
    /// `namespace` is for objects that name no namespace. With `must_match`, a baseline that has none of the render's
    /// workloads is an error and not a warning.
    pub fn merge(
        render: &[Object],
        mut snapshots: Vec<Snapshot>,
        namespace: Option<&str>,
        must_match: bool,
    ) -> Result<Self> {
        let ids = placement::fill_in_namespaces(render, &mut snapshots, namespace)?;
        snapshots.sort_by_key(|snapshot| snapshot.rank);
        let rendered: IndexMap<_, _> = ids.iter().zip(render).collect();
        let mut problems = unmatched(&snapshots, &rendered, must_match);
        let (is_given, has_lock) =
            (!snapshots.is_empty(), snapshots.iter().any(|snapshot| snapshot.has_lock));

        let namespaces =
            namespace_labels(snapshots.iter().flat_map(|snapshot| &snapshot.namespaces).chain(render));
        let sources = snapshots.iter().map(|snapshot| (snapshot.rank as usize, &snapshot.immutable[..]));
        let immutable = RunningObjects::new(sources, namespace);
        let missing = snapshots.iter().flat_map(|snapshot| snapshot.missing.clone()).collect();
        let data_holders = data_holders::belonging_to(&rendered, &snapshots, namespace);

        let mut merged = IndexMap::<Id, (Rank, Arc<Entry>)>::new();
        let (mut hook_jobs, mut service_monitors, mut related) = (Vec::new(), Vec::new(), Vec::new());
        for snapshot in snapshots {
            problems.extend(snapshot.problems);
            hook_jobs.extend(snapshot.hook_jobs);
            service_monitors.extend(snapshot.service_monitors);
            related.extend(snapshot.related);
            for (id, entry) in snapshot.entries {
                let mut slot = match merged.entry(id) {
                    Vacant(slot) => {
                        slot.insert((snapshot.rank, entry));
                        continue;
                    }
                    Occupied(slot) => slot,
                };
                let (rank, earlier) = slot.insert((snapshot.rank, entry));
                let (id, later) = (slot.key(), &slot.get().1);
                if let Some(selectors) =
                    earlier.selector().zip(later.selector()).filter(|(one, other)| one != other)
                {
                    if rank == snapshot.rank {
                        return Err(disagreement(id, [&earlier, later], selectors));
                    }
                    if snapshot.rank == Rank::Cluster
                        && let Some(object) = rendered.get(id)
                    {
                        problems.push(stale(object, &earlier, selectors));
                    }
                }
                Arc::make_mut(&mut slot.get_mut().1).complete_from(Arc::unwrap_or_clone(earlier));
            }
        }
        let entries: IndexMap<_, _> = merged.into_iter().map(|(id, (_, entry))| (id, entry)).collect();
        let with_consumers = entries.iter().filter(|(_, entry)| entry.selectors.is_some());
        let kinds_with_selectors =
            with_consumers.map(|(id, _)| (id.group.clone(), id.kind.clone())).collect();
        let outside = entries
            .keys()
            .enumerate()
            .filter(|(_, id)| !rendered.contains_key(id))
            .map(|(position, _)| position)
            .collect();
        Ok(Self {
            ids,
            entries,
            namespaces,
            immutable,
            hook_jobs,
            service_monitors,
            related,
            default_namespace: namespace.map(String::from),
            data_holders,
            is_given,
            has_lock,
            problems,
            missing,
            kinds_with_selectors,
            outside,
        })
    }

    /// Returns the running version of the render's object at `index`. An object with no name, as with `generateName`,
    /// is created anew each time and so has no running version.
    pub fn of(&self, index: usize) -> Option<&Entry> {
        let id = &self.ids[index];
        if id.name.is_empty() {
            return None;
        }
        self.entries.get(id).map(Arc::as_ref)
    }

    /// Returns the object's own namespace, or else the default namespace. For an object of the render, use
    /// [`ids`](Self::ids) instead, where the namespace may also have been taken from the baseline.
    pub fn namespace_of<'o>(&'o self, object: &'o Object) -> Option<&'o str> {
        object.id.namespace.as_deref().or(self.default_namespace.as_deref())
    }

    /// Returns the running objects that the render does not have. Each either belongs to another application, or is
    /// about to be removed.
    pub fn outside_the_render(&self) -> impl Iterator<Item = (&Id, &Entry)> {
        self.outside
            .iter()
            .filter_map(|position| self.entries.get_index(*position))
            .map(|(id, entry)| (id, entry.as_ref()))
    }

    /// Whether the baseline shows the selectors of any object of this kind. If it shows no Service at all, for
    /// example, then a Service that it lacks may be running all the same.
    pub fn holds_kind_of(&self, id: &Id) -> bool {
        self.kinds_with_selectors.contains(&(id.group.clone(), id.kind.clone()))
    }
}

/// The error for two baselines of the same rank that give one workload different selectors.
fn disagreement(id: &Id, [one, other]: [&Entry; 2], (first, second): (&Selector, &Selector)) -> Error {
    let message = format!(
        "the baselines disagree on the selector of {id}: {} has {first}, but {} has {second}",
        one.citation, other.citation
    );
    Error::new(message).at(other.citation.location.clone()).with_help(
        "pass only the baselines of one cluster; all the files in a folder count as one baseline, so if the folder has several clusters, run once for each cluster, or use `check --base`",
    )
}

/// The warning for a pin or a baseline file whose selector differs from the one in the cluster.
fn stale(object: &Object, entry: &Entry, (written, live): (&Selector, &Selector)) -> Problem {
    let path = object.selector_path().unwrap_or_default();
    Problem::about(
        Rule::BaselineStale,
        object,
        &path,
        format_args!(
            "the baseline {} is out of date: the cluster has another selector, which is used instead",
            entry.citation
        ),
    )
    .note("written", written)
    .note("running", live)
    .with_help("correct the pin, or renew the lock with `selector-guard lock --live --update --output FILE`")
}

/// Reports each pin that matches no workload of the render, and each baseline file none of whose workloads is in the
/// render. The usual cause is a wrong namespace or release name, which would leave the render unprotected.
fn unmatched(snapshots: &[Snapshot], rendered: &IndexMap<&Id, &Object>, must_match: bool) -> Vec<Problem> {
    let mut problems = Vec::new();
    if !rendered.values().any(|object| object.selector_path().is_some()) {
        return problems;
    }
    let help = "check that the baseline has the same workload names and namespaces as the render, and that `--namespace` is right";
    let matches_nothing = snapshots
        .iter()
        .flat_map(|snapshot| &snapshot.entries)
        .all(|(id, entry)| entry.record.is_none() || !rendered.contains_key(id));
    let risk = |is_certain| Risk { is_certain, ..Risk::likely(Harm::Unverified) };
    // The cluster is not checked, because a namespace normally has many workloads that are not in this render.
    for snapshot in snapshots.iter().filter(|snapshot| snapshot.rank != Rank::Cluster) {
        let workloads = snapshot.entries.iter().filter(|(_, entry)| entry.selector().is_some());
        let (matched, missed): (Vec<_>, Vec<_>) = workloads.partition(|(id, _)| rendered.contains_key(id));
        if snapshot.rank == Rank::Pins {
            for (id, entry) in &missed {
                problems.push(Problem {
                    location: entry.citation.location.clone(),
                    ..Problem::new(
                        Rule::BaselineUnmatched,
                        format!("the pin for {id} matches nothing in the render"),
                    )
                    // One leftover pin is only a warning, as long as some other workload matches the render.
                    .risking(risk(must_match && matches_nothing))
                    .with_help(help)
                });
            }
        } else if matched.is_empty() && !missed.is_empty() {
            let message = format!(
                "no workload of the baseline {} is in the render, so it protects nothing",
                snapshot.name
            );
            let names = missed.iter().map(|(id, _)| id);
            problems.push(
                Problem::new(Rule::BaselineUnmatched, message)
                    .risking(risk(must_match))
                    .note("it has", listed(names))
                    .with_help(help),
            );
        }
    }
    problems
}
