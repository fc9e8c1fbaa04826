//! Reads the cluster as a baseline, for `--live` and for `selector-guard helm`.
//!
//! The first round reads the render's kinds and the Pods in the render's namespaces. That shows whether any pod
//! labels or selectors change. Only if they do, a second round reads the other objects that may select those pods,
//! such as a NetworkPolicy that another team owns.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Cluster, Read, Unread, Want, Which};
use crate::baseline::{DataHolder, Missing, NeededFor, Rank, Snapshot};
use crate::immutable::{self, RunningObject, Unparsed};
use crate::input::Render;
use crate::model::{Applied, Consumer, Id, Kind, Object, Record};
use crate::problem::Result;

type Namespaces = BTreeSet<String>;

impl Cluster {
    /// Reads what is needed from the cluster to compare `render` with what is running.
    pub fn snapshot(&self, render: &Render) -> Result<Snapshot> {
        let kinds = render.kinds;
        let Read { mut objects, mut unread } = self.read_own_kinds(render)?;
        let live: IndexMap<_, _> = objects.iter().map(|object| (&object.id, object)).collect();
        let counterpart =
            |object: &Object| live.get(&object.id.in_namespace(Some(self.namespace_of(object)))).copied();
        let where_any = |differs: fn(&Object, &Object) -> bool| -> Namespaces {
            let changed =
                render.objects.iter().filter(|new| counterpart(new).is_some_and(|old| differs(old, new)));
            changed.map(|object| self.namespace_of(object).to_owned()).collect()
        };
        let (with_new_pod_labels, with_new_service_labels) =
            (where_any(relabels_pods), where_any(unlabels_a_service));
        let with_running_objects: Namespaces = render
            .objects
            .iter()
            .filter_map(counterpart)
            .filter_map(|object| object.id.namespace.clone())
            .collect();

        if !with_new_pod_labels.is_empty() {
            let consumers = kinds.rows().filter(|kind| !kind.consumers.is_empty());
            let wants: Vec<_> =
                consumers.flat_map(|kind| Want::selecting_in(kind, &with_new_pod_labels)).collect();
            let mut others = self.read(&wants);
            others.objects.retain(|object| !live.contains_key(&object.id));
            objects.append(&mut others.objects);
            let namespaces = self.read(&wanted_namespaces(&with_new_pod_labels, &objects));
            objects.extend(namespaces.objects);
            unread.extend(others.unread.into_iter().chain(namespaces.unread));
        }
        let monitors = self.read(&self.wanted_monitors(render, &with_new_service_labels));
        // PVCs are listed to find out which of them the render would delete. Under `selector-guard helm` the
        // rehearsal shows the deletions, so Helm's account needs no permission to list PVCs.
        let pvc_kind = Arc::new(Kind::new("", "PersistentVolumeClaim"));
        let looks_for_pvcs = !render.host.shows_its_last_release && !with_running_objects.is_empty();
        let pvcs = if looks_for_pvcs {
            self.read(&Want::in_each(&pvc_kind, &with_running_objects))
        } else {
            Read::default()
        };

        let read: Namespaces = render
            .objects
            .iter()
            .filter(|object| is_listed(object))
            .map(|object| self.namespace_of(object).to_owned())
            .collect();
        let read = if read.is_empty() { self.namespace.clone() } else { Vec::from_iter(read).join(", ") };
        let name = format!("context {}, namespace {read}", self.context);
        let mut snapshot = Snapshot::of_objects(&name, Rank::Cluster, &objects, kinds);
        snapshot.service_monitors = monitors.objects;
        snapshot.has_every_claim = looks_for_pvcs && pvcs.unread.is_empty();
        snapshot.data_holders.extend(pvcs.objects.iter().filter_map(DataHolder::of));
        if render.host.shows_its_last_release {
            snapshot.data_holders.clear();
        }
        let for_a_repair = unread.into_iter().chain(monitors.unread).chain(pvcs.unread);
        snapshot.missing = for_a_repair.map(|unread| missing(unread, NeededFor::Repair)).collect();
        self.add_immutable_fields(render, &objects, &mut snapshot);
        Ok(snapshot)
    }

    /// Reads the render's workload and selecting kinds in the render's namespaces, and the Pods there. Fails if
    /// workloads cannot be read, because a changed selector would then look like a first install.
    fn read_own_kinds(&self, render: &Render) -> Result<Read> {
        let mut names = IndexMap::<_, (&Arc<Kind>, BTreeSet<String>)>::new();
        let mut with_pods = Namespaces::new();
        for object in render.objects.iter().filter(|object| is_listed(object)) {
            let namespace = self.namespace_of(object);
            if object.kind.template.is_some() {
                with_pods.insert(namespace.to_owned());
            }
            if !object.kind.is("", "Pod") {
                let key = (&object.id.group, &object.id.kind, namespace);
                let (_, names) = names.entry(key).or_insert((&object.kind, BTreeSet::new()));
                if !object.id.name.is_empty() {
                    names.insert(object.id.name.clone());
                }
            }
        }
        let mut wants = Vec::new();
        for ((.., namespace), (kind, at_least)) in names {
            wants.push(Want::new(kind, Which::In { namespace: namespace.to_owned(), at_least }));
        }
        wants.extend(
            render.kinds.find(Some(""), "Pod").into_iter().flat_map(|pod| Want::in_each(pod, &with_pods)),
        );

        let mut read = self.read(&wants).unless_failed()?;
        if let Some(position) = read.unread.iter().position(|unread| unread.kind.selector.is_some()) {
            let error = read.unread.swap_remove(position).failure.error;
            return Err(error.with_help(
                "the running selectors cannot be read without the `list` or `get` permission on the render's workloads",
            ));
        }
        Ok(read)
    }

    /// Says which ServiceMonitors to read. They are needed in the namespaces where the render has a ServiceMonitor,
    /// and where it removes or changes a Service's label (`with_new_service_labels`).
    fn wanted_monitors(&self, render: &Render, with_new_service_labels: &Namespaces) -> Vec<Want> {
        let rendered = render.streams.iter().flat_map(|stream| stream.service_monitors(render.kinds));
        let mut namespaces: Namespaces =
            rendered.map(|monitor| self.namespace_of(&monitor).to_owned()).collect();
        namespaces.extend(with_new_service_labels.iter().cloned());
        let wants = |kind| {
            if with_new_service_labels.is_empty() {
                Want::in_each(kind, &namespaces)
            } else {
                // A ServiceMonitor is often in Prometheus's namespace, and selects Services in other namespaces.
                Want::selecting_in(kind, &namespaces)
            }
        };
        render.kinds.service_monitors.iter().flat_map(wants).collect()
    }

    /// Adds the running values of immutable fields other than selectors, such as a RoleBinding's `roleRef`, to
    /// `snapshot`. `listed` has the objects that were read already. The rest are fetched by name.
    fn add_immutable_fields(&self, render: &Render, listed: &[Object], snapshot: &mut Snapshot) {
        let unparsed = Unparsed::read(render.streams, render.kinds, &|_| true);
        let mut compared = Vec::new();
        let mut names = IndexMap::<_, (Arc<Kind>, BTreeSet<String>)>::new();
        for object in render.objects.iter().chain(&unparsed.objects) {
            let Id { group, kind, name, .. } = &object.id;
            let Some(row) = immutable::row_of(render.kinds, Some(group), kind) else { continue };
            if render.host.is_hook(object) || object.is_ignored() || name.is_empty() {
                continue;
            }
            let row = render.kinds.find(Some(group), kind).unwrap_or(&row.kind);
            let namespace = if row.is_cluster_wide { None } else { Some(self.namespace_of(object)) };
            compared.push((
                Id::of(row, name.clone(), namespace.map(String::from)),
                row.is_cluster_wide,
                object,
            ));
            // Pods are fetched again, because the first round read only their metadata.
            if !row.is_tracked() || row.is("", "Pod") {
                let (_, names) =
                    names.entry((group, kind, namespace)).or_insert((row.clone(), BTreeSet::new()));
                names.insert(name.clone());
            }
        }
        let want = |((.., namespace), (kind, names)): ((_, _, Option<&str>), (Arc<Kind>, _))| {
            Want::new(&kind, Which::Named { namespace: namespace.unwrap_or_default().to_owned(), names })
        };
        let Read { objects, unread } = self.read(&names.into_iter().map(want).collect::<Vec<_>>());

        let others = listed.iter().filter(|object| !object.kind.is("", "Pod"));
        let live: IndexMap<_, _> = others.chain(&objects).map(|object| (&object.id, object)).collect();
        for (id, is_cluster_wide, rendered) in compared {
            // Discovery may have shown that a custom kind is cluster-scoped, so also look without the namespace.
            let found = live.get(&id).or(live.get(&id.in_namespace(None)));
            if found.is_none() && unread.iter().any(|unread| unread.kind.is(&id.group, &id.kind)) {
                continue;
            }
            let running = found.and_then(|live| RunningObject::of(live, render.kinds));
            let absent =
                || RunningObject { id, is_cluster_wide, values: None, citation: rendered.origin.citation() };
            snapshot.immutable.push(Arc::new(running.unwrap_or_else(absent)));
        }
        snapshot.missing.extend(unread.into_iter().map(|unread| missing(unread, NeededFor::ImmutableFields)));
    }
}

/// Wants the Namespace objects with these names, for their labels. Wants nothing unless one of `consumers` selects
/// namespaces by label, as a NetworkPolicy's `namespaceSelector` can.
pub fn wanted_namespaces(names: &Namespaces, consumers: &[Object]) -> Vec<Want> {
    let selects_by_label =
        |consumer: Consumer| consumer.namespaces.is_some_and(|scope| !scope.is_certain_about(Some(""), None));
    if !consumers.iter().flat_map(Consumer::readable_in).any(selects_by_label) {
        return Vec::new();
    }
    let which = Which::Named { namespace: String::new(), names: names.clone() };
    vec![Want::new(&Arc::new(Kind::new("", "Namespace")), which)]
}

/// Whether the first round reads this object's kind: the object has or selects pods, and is not a hook.
fn is_listed(object: &Object) -> bool {
    object.kind.is_tracked() && !object.is_hook()
}

/// Whether the render changes a workload's pod labels or its selector.
fn relabels_pods(running: &Object, rendered: &Object) -> bool {
    let labels_and_selector = |object| Record::of(object).map(|record| (record.pod_labels, record.selector));
    labels_and_selector(running) != labels_and_selector(rendered)
}

/// Whether applying the render removes or changes one of a Service's own labels, which a ServiceMonitor may select.
fn unlabels_a_service(running: &Object, rendered: &Object) -> bool {
    if !rendered.kind.is("", "Service") {
        return false;
    }
    let after = Applied::labels_after(running, rendered);
    running.labels().iter().any(|(key, value)| after.get(key) != Some(value))
}

fn missing(Unread { what, failure, .. }: Unread, needed_for: NeededFor) -> Missing {
    let failure = if failure.is_forbidden() { None } else { Some(failure.error.message) };
    Missing { what, failure, needed_for }
}
