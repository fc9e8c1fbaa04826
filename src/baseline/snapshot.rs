//! Reads one baseline input (a file, a folder, the config's pins or a cluster's objects) into a [`Snapshot`].

use std::sync::Arc;

use super::ownership::pods_by_workload;
use super::{DataHolder, Entry, Lock, Missing};
use crate::immutable::{RunningObject, Unparsed};
use crate::input::{Config, Stream, diagnosis};
use crate::model::{Id, Kinds, Object, Origin, Selector};
use crate::problem::{Error, Problem, Result};
use crate::yaml::Node;

/// Decides which snapshot wins where two know the same object. The variants go from the lowest rank to the highest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    File,
    Pins,
    Cluster,
}

/// What one baseline input says is running.
#[derive(Clone)]
pub struct Snapshot {
    /// What messages call this input, such as its file name or "the cluster".
    pub name: String,
    pub rank: Rank,
    pub has_lock: bool,
    /// The entries are behind an `Arc` because a `Guard` clones the snapshot for every render that it checks.
    pub entries: Vec<(Id, Arc<Entry>)>,
    pub immutable: Vec<Arc<RunningObject>>,
    pub namespaces: Vec<Object>,
    pub data_holders: Vec<DataHolder>,
    /// True if the PersistentVolumeClaims were listed from the cluster in full, so that a PVC that is not in
    /// `data_holders` can be taken to be gone.
    pub has_every_claim: bool,
    /// The Jobs that ran as hooks. Those of an earlier render are not in `entries`, since they may be long gone.
    pub hook_jobs: Vec<Object>,
    pub service_monitors: Vec<Object>,
    /// Objects such as a Prometheus or a HelmRelease. See [`Stream::related_objects`].
    pub related: Vec<Object>,
    /// One problem for each document that could not be parsed.
    pub problems: Vec<Problem>,
    /// What could not be read from the cluster.
    pub missing: Vec<Missing>,
}

impl Snapshot {
    /// Reads a baseline from manifests, dumps and locks. `streams` has one file, or all the files of a folder.
    pub fn of_files(name: &str, streams: &[Stream], kinds: &Kinds) -> Result<Self> {
        let mut objects = Vec::new();
        let mut locked = Vec::new();
        let mut immutable = Vec::new();
        let mut data_holders = Vec::new();
        let mut has_lock = false;
        let mut total = 0;
        for stream in streams {
            let contents = stream.contents(kinds)?;
            total += contents.total;
            objects.extend(contents.objects);
            for origin in stream.roots_of_kind("SelectorLock") {
                let lock = Lock::read(&origin, kinds)?;
                locked.extend(lock.entries(&origin, kinds)?);
                immutable.extend(lock.immutable(&origin, kinds));
                data_holders.extend(lock.data_holders(&origin));
                has_lock = true;
            }
        }
        if !has_lock {
            diagnosis::require_manifests(streams, total, "baseline")?;
        }
        for object in &objects {
            require_a_whole_workload(object)?;
        }
        let mut snapshot = Self { has_lock, ..Self::of_objects(name, Rank::File, &objects, kinds) };
        snapshot.entries.extend(locked.into_iter().map(|(id, entry)| (id, Arc::new(entry))));
        let unparsed = Unparsed::as_running(streams, kinds);
        immutable.extend(
            objects.iter().chain(&unparsed.objects).filter_map(|object| RunningObject::of(object, kinds)),
        );
        snapshot.immutable = immutable.into_iter().map(Arc::new).collect();
        snapshot.data_holders.extend(unparsed.objects.iter().filter_map(DataHolder::of).chain(data_holders));
        snapshot.problems = unparsed.problems;
        snapshot.service_monitors =
            streams.iter().flat_map(|stream| stream.service_monitors(kinds)).collect();
        snapshot.related = streams.iter().flat_map(|stream| stream.related_objects(kinds)).collect();
        Ok(snapshot)
    }

    /// Reads the config's `spec.pins` as a baseline. `None` if the config has no pins.
    pub fn of_pins(config: &Config, kinds: &Kinds) -> Result<Option<Self>> {
        let Some(spec) = &config.origin else { return Ok(None) };
        if config.spec.pins.is_empty() {
            return Ok(None);
        }
        let mut snapshot = Self::of_objects("spec.pins", Rank::Pins, &[], kinds);
        for (pin, origin) in config.spec.pins.iter().zip(origins_of_items(spec, "pins")) {
            let (id, entry) = Entry::of_record(pin, pin.group.as_deref(), &origin, kinds)?;
            snapshot.entries.push((id, Arc::new(entry)));
        }
        Ok(Some(snapshot))
    }

    /// Builds a snapshot from parsed objects. Pods and ReplicaSets that a workload controls get no entries of their
    /// own: the Pods are recorded in their workload's entry.
    pub fn of_objects(name: &str, rank: Rank, objects: &[Object], kinds: &Kinds) -> Self {
        // A hook in an earlier render may be long gone. A hook that a cluster shows still exists, and its fields are
        // as immutable as any other object's if the chart stops treating it as a hook.
        let is_there = |object: &Object| !object.is_hook() || object.is_from_a_cluster();
        let tracked: Vec<_> =
            objects.iter().filter(|object| object.kind.is_tracked() && is_there(object)).collect();
        let mut pods = pods_by_workload(&tracked, kinds);
        let mut entries = Vec::new();
        for object in
            tracked.iter().filter(|object| object.controller(kinds).is_none() && !object.is_an_ended_pod())
        {
            let mut entry = Entry::of_object(object);
            entry.pods = pods.swap_remove(&object.id).map(|(pods, _)| pods.into_iter().collect());
            entry.is_observed |= entry.pods.is_some();
            entries.push((object.id.clone(), Arc::new(entry)));
        }
        // The Pods that are left belong to workloads that this baseline does not have.
        for (id, (pods, origin)) in pods {
            let entry =
                Entry { pods: Some(pods.into_iter().collect()), is_observed: true, ..Entry::blank(origin) };
            entries.push((id, Arc::new(entry)));
        }
        let namespaces = objects.iter().filter(|object| object.kind.is("", "Namespace")).cloned().collect();
        Self {
            name: name.to_owned(),
            rank,
            has_lock: false,
            entries,
            immutable: Vec::new(),
            namespaces,
            data_holders: objects.iter().filter_map(DataHolder::of).collect(),
            has_every_claim: false,
            hook_jobs: objects
                .iter()
                .filter(|object| object.kind.is_job() && object.is_hook())
                .cloned()
                .collect(),
            service_monitors: Vec::new(),
            related: Vec::new(),
            problems: Vec::new(),
            missing: Vec::new(),
        }
    }
}

/// Fails if a baseline's workload lacks a valid selector or a pod template. No workload can run without those, so the
/// file must have been cut short or be a patch, and comparing a render with it would prove nothing.
fn require_a_whole_workload(workload: &Object) -> Result<()> {
    let Some(path) = workload.selector_path() else { return Ok(()) };
    if workload.is_hook() || workload.is_local_config() {
        return Ok(());
    }
    let fault = match Selector::read(&workload.get(&path)) {
        Ok(selector) if selector.is_empty() => "it has no selector".to_owned(),
        Ok(_) if workload.template_path().is_some_and(|template| workload.get(&template).is_null()) => {
            "it has no pod template".to_owned()
        }
        Ok(_) => return Ok(()),
        Err(fault) => fault,
    };
    let error = Error::new(format!(
        "{} in the baseline is not a valid workload, so it cannot be running: {fault}",
        workload.id
    ));
    Err(error.at(workload.origin.locate(&path)).with_help(
        "the baseline may be cut short, or be a patch; pass the whole render that was applied, or a lock",
    ))
}

/// Returns the place in the file of each item of the list under `key`. After the last item it repeats the parent's
/// place for ever, so that zipping it with the parsed list never drops an item.
pub fn origins_of_items(parent: &Origin, key: &str) -> impl Iterator<Item = Origin> {
    let items = parent.node.get(key).and_then(Node::items).into_iter().flatten();
    items.map(|item| parent.descend(item)).chain(std::iter::repeat(parent.clone()))
}
