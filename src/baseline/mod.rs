//! What is running: locks, earlier renders, dumps, pins and the cluster, merged by rank.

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

/// A baseline as it bears on one render.
pub struct Baseline {
    /// The id of each object of the render, with its namespace filled in.
    pub ids: Vec<Id>,
    pub entries: IndexMap<Id, Arc<Entry>>,
    pub namespaces: Namespaces,
    pub immutable: RunningObjects,
    pub hook_jobs: Vec<Object>,
    /// From the lowest rank to the highest.
    pub service_monitors: Vec<Object>,
    pub related: Vec<Object>,
    /// The namespace of objects that name none, if it is known.
    pub default_namespace: Option<String>,
    /// What holds data and belongs with this render, whether or not the render still has it.
    pub data_holders: Vec<DataHolder>,
    /// False if there was no baseline at all, as opposed to one with nothing in it.
    pub is_given: bool,
    pub has_lock: bool,

    /// Doubts about the baseline itself.
    pub problems: Vec<Problem>,
    pub missing: Vec<Missing>,
    kinds_held: IndexSet<(String, String)>,
    /// The positions in `entries` of those that the render lacks.
    outside: Vec<usize>,
}

impl Baseline {
    /// With `must_match`, a baseline that has none of the render's workloads is an error and not a warning.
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
                    let in_render = rendered.get(id).filter(|_| snapshot.rank == Rank::Cluster);
                    problems.extend(in_render.map(|object| stale(object, &earlier, selectors)));
                }
                Arc::make_mut(&mut slot.get_mut().1).complete_from(Arc::unwrap_or_clone(earlier));
            }
        }
        let entries: IndexMap<_, _> = merged.into_iter().map(|(id, (_, entry))| (id, entry)).collect();
        let with_consumers = entries.iter().filter(|(_, entry)| entry.selectors.is_some());
        let kinds_held = with_consumers.map(|(id, _)| (id.group.clone(), id.kind.clone())).collect();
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
            kinds_held,
            outside,
        })
    }

    /// The running counterpart of the render's object at `index`.
    pub fn of(&self, index: usize) -> Option<&Entry> {
        self.entries.get(&self.ids[index]).filter(|_| !self.ids[index].name.is_empty()).map(Arc::as_ref)
    }

    /// For an object that is not among the render's [`ids`](Self::ids).
    pub fn namespace_of<'o>(&'o self, object: &'o Object) -> Option<&'o str> {
        object.id.namespace.as_deref().or(self.default_namespace.as_deref())
    }

    /// What is running and the render lacks: someone else's, or about to be removed.
    pub fn outside_the_render(&self) -> impl Iterator<Item = (&Id, &Entry)> {
        self.outside
            .iter()
            .filter_map(|position| self.entries.get_index(*position))
            .map(|(id, entry)| (id, entry.as_ref()))
    }

    /// Whether it would show a consumer of this kind if one were running.
    pub fn holds_kind_of(&self, id: &Id) -> bool {
        self.kinds_held.contains(&(id.group.clone(), id.kind.clone()))
    }
}

fn disagreement(id: &Id, [one, other]: [&Entry; 2], (first, second): (&Selector, &Selector)) -> Error {
    let message = format!(
        "the baselines disagree on the selector of {id}: {} has {first}, but {} has {second}",
        one.citation, other.citation
    );
    Error::new(message).at(other.citation.location.clone()).with_help(
        "give only what runs in one cluster; a folder is one baseline, so for a folder of clusters run once for each, or use `check --base`",
    )
}

fn stale(object: &Object, entry: &Entry, (written, live): (&Selector, &Selector)) -> Problem {
    let path = object.selector_path().unwrap_or_default();
    Problem::about(
        Rule::BaselineStale,
        object,
        &path,
        format_args!("{} is out of date; the cluster's selector is used", entry.citation),
    )
    .note("written", written)
    .note("running", live)
    .with_help("correct the pin, or renew the lock with `selector-guard lock --live --update --output FILE`")
}

fn unmatched(snapshots: &[Snapshot], rendered: &IndexMap<&Id, &Object>, must_match: bool) -> Vec<Problem> {
    let mut problems = Vec::new();
    if !rendered.values().any(|object| object.selector_path().is_some()) {
        return problems;
    }
    let help = "check the names and namespaces in it, and `--namespace`";
    let matches_nothing = snapshots
        .iter()
        .flat_map(|snapshot| &snapshot.entries)
        .all(|(id, entry)| entry.record.is_none() || !rendered.contains_key(id));
    let risk = |is_certain| Risk { is_certain, ..Risk::likely(Harm::Unverified) };
    // A namespace in a cluster holds much that has nothing to do with this render.
    for snapshot in snapshots.iter().filter(|snapshot| snapshot.rank != Rank::Cluster) {
        let workloads = snapshot.entries.iter().filter(|(_, entry)| entry.selector().is_some());
        let (matched, missed): (Vec<_>, Vec<_>) = workloads.partition(|(id, _)| rendered.contains_key(id));
        if snapshot.rank == Rank::Pins {
            problems.extend(missed.iter().map(|(id, entry)| {
                Problem {
                    location: entry.citation.location.clone(),
                    ..Problem::new(
                        Rule::BaselineUnmatched,
                        format!("the pin for {id} matches nothing in the render"),
                    )
                    // A single pin that is left over is no reason to doubt the others.
                    .risking(risk(must_match && matches_nothing))
                    .with_help(help)
                }
            }));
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
