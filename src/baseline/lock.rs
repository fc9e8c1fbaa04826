//! Reads, builds and writes the `SelectorLock` file. A lock is a small baseline that is committed to Git: it records
//! the selectors and other immutable fields that are running, without the rest of the manifests.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::snapshot::origins_of_items;
use super::{DataHolder, Entry, Membership};
use crate::immutable::{self, FieldValues, RunningObject};
use crate::input::{API_VERSION, own_files};
use crate::model::{Consumer, Id, Kind, Kinds, Object, Origin, Record, RunningSelector, Scope, Selector};
use crate::problem::{Error, Result};
use crate::yaml::{self, Node, Path};

const HEADER: &str =
    "# The selectors that are running. Commit this file; `selector-guard lock` maintains it.\n";

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lock {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(rename = "metadata")]
    _metadata: IgnoredAny,
    workloads: Vec<Record>,
    consumers: Vec<Consumers>,
    /// The immutable fields other than selectors. `None` if the lock file has no `objects` list.
    objects: Option<Vec<Immutables>>,
}

/// An item of `objects`: one object's immutable fields other than its selector, by field path. A field that is left
/// out is not set, or has its default value.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Immutables {
    kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    group: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    immutable: BTreeMap<String, Value>,
}

/// An item of `consumers`: one object's selectors over pods, by field path. The map is empty for a Service that has
/// no selector.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Consumers {
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(default)]
    selectors: BTreeMap<String, Selector>,
    /// For each selector that reaches beyond the object's own namespace, the namespaces that it reaches.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    namespaces: BTreeMap<String, Scope>,
    /// For each selector in a list of rules, such as a NetworkPolicy peer, a hash of the rule's other fields, such as
    /// its ports. The hash identifies the rule if the list is reordered.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    rules: BTreeMap<String, String>,
}

impl Lock {
    /// Parses a `SelectorLock` document. A lock of another `apiVersion` is an error.
    pub fn read(origin: &Origin, kinds: &Kinds) -> Result<Self> {
        let version = origin.node.get("apiVersion").map(Node::value).unwrap_or_default();
        if version != API_VERSION {
            return Err(Error::new(format!(
                "this lock has the apiVersion {}, and this release reads only {API_VERSION}",
                version
            ))
            .at(origin.locate(&Path::dotted("apiVersion")))
            .with_help("if a newer release of selector-guard wrote the lock, upgrade selector-guard"));
        }
        let mut lock: Self = own_files::read(origin)?;
        lock.resolve_groups(kinds);
        Ok(lock)
    }

    /// Normalizes the API group of each entry, so that no group always means the built-in kind of that name. This
    /// matters when `spec.kinds` adds a kind with a built-in name, such as another project's `StatefulSet`.
    ///
    /// A stored lock may have it the other way round: no group for the added kind, and `apps` spelled out for the
    /// built-in kind. Such a lock is recognized by the built-in group being spelled out.
    fn resolve_groups(&mut self, kinds: &Kinds) {
        let workloads = self.workloads.iter_mut().map(|record| (&record.kind, &mut record.group));
        let entries: Vec<_> = workloads
            .chain(self.consumers.iter_mut().map(|listed| (&listed.kind, &mut listed.group)))
            .collect();
        let is_built_in = |kind: &str, group: &Option<String>| {
            group.is_some() && group.as_deref() == kinds.built_in_group(kind)
        };
        let spelled_out: IndexSet<_> =
            entries.iter().filter(|(kind, group)| is_built_in(kind, group)).map(|(kind, _)| *kind).collect();
        for (kind, group) in entries {
            if group.is_none() && (spelled_out.contains(kind) || kinds.built_in_group(kind).is_none()) {
                *group = kinds.find(None, kind).map(|row| row.group.clone());
            }
            if is_built_in(kind, group) {
                *group = None;
            }
        }
    }

    /// Returns the baseline entries for the lock's `workloads` and `consumers`. An object that is in both lists gets
    /// two entries, which `Baseline::merge` combines.
    pub fn entries(&self, origin: &Origin, kinds: &Kinds) -> Result<Vec<(Id, Entry)>> {
        let workloads = self.workloads.iter().zip(origins_of_items(origin, "workloads"));
        let mut entries: Vec<_> = workloads
            .map(|(record, origin)| {
                Entry::of_record(
                    record,
                    record.group.as_deref().or(kinds.built_in_group(&record.kind)),
                    &origin,
                    kinds,
                )
            })
            .collect::<Result<_>>()?;
        // Unlike a pin, a lock records every selector over pods. So a workload that is not under `consumers` is known
        // to have no affinity or topology spread term.
        for (_, entry) in &mut entries {
            entry.selectors = Some(IndexMap::new());
        }
        for (listed, origin) in self.consumers.iter().zip(origins_of_items(origin, "consumers")) {
            let Some(kind) = listed.row(kinds) else { continue };
            let entry = Entry { selectors: Some(listed.running_selectors()), ..Entry::blank(&origin) };
            entries.push((Id::of(kind, listed.name.clone(), listed.namespace.clone()), entry));
        }
        Ok(entries)
    }

    /// Returns the immutable fields in the lock's `objects` list. Items of unknown kinds are skipped.
    pub fn immutable(&self, origin: &Origin, kinds: &Kinds) -> Vec<RunningObject> {
        let running = |(listed, origin): (&Immutables, Origin)| {
            let row = immutable::row_of(kinds, Some(&listed.group), &listed.kind)?;
            Some(RunningObject {
                id: Id::of(&row.kind, listed.name.clone(), listed.namespace.clone()),
                is_cluster_wide: row.kind.is_cluster_wide,
                values: Some(FieldValues::from_lock(listed.immutable.clone())),
                citation: origin.citation(),
            })
        };
        self.objects.iter().flatten().zip(origins_of_items(origin, "objects")).filter_map(running).collect()
    }

    /// Returns the lock's PersistentVolumeClaims, and its StatefulSets that have volume claim templates.
    pub(super) fn data_holders(&self, origin: &Origin) -> Vec<DataHolder> {
        let holder = |kind: Kind, api_version, name: &String, namespace: &Option<String>, origin| {
            let id = Id::of(&kind, name.clone(), namespace.clone());
            let object = Object { id, ..Object::new(kind.into(), api_version, origin) };
            DataHolder { object, membership: Membership::Lock { may_be_shared: false } }
        };
        let mut holders = Vec::new();
        for (listed, origin) in self.objects.iter().flatten().zip(origins_of_items(origin, "objects")) {
            if listed.kind == "PersistentVolumeClaim" && listed.group.is_empty() {
                holders.push(holder(
                    Kind::new("", &listed.kind),
                    "v1",
                    &listed.name,
                    &listed.namespace,
                    origin,
                ));
            }
        }
        for (record, origin) in self.workloads.iter().zip(origins_of_items(origin, "workloads")) {
            if record.volume_claim_templates.as_ref().is_some_and(|claims| !claims.is_empty()) {
                holders.push(holder(
                    Kind::new("apps", &record.kind),
                    "apps/v1",
                    &record.name,
                    &record.namespace,
                    origin,
                ));
            }
        }
        holders
    }

    /// Builds the lock for these objects, whose ids must have their namespaces filled in. It leaves out hooks,
    /// objects with no name, and objects that a workload created, such as a Deployment's ReplicaSets.
    pub fn of(objects: &[Object], kinds: &Kinds) -> Self {
        let mut lock = Self::default();
        let mut immutables = Vec::new();
        let lasting = |object: &&Object| {
            !object.is_hook() && !object.id.name.is_empty() && object.controller(kinds).is_none()
        };
        for object in objects.iter().filter(lasting) {
            immutables.extend(Immutables::of(object, kinds));
            let Id { kind, name, namespace, group } = object.id.clone();
            let group = (kinds.built_in_group(&kind) != Some(&group)).then_some(group);
            if let Some(record) = Record::for_lock(object) {
                lock.workloads.push(Record { group: group.clone(), ..record });
            }
            let running = Consumer::selectors_of(object);
            let namespaces = running
                .iter()
                .filter_map(|(path, one)| Some((path.clone(), one.namespaces.clone()?)))
                .collect();
            let rules =
                running.iter().filter_map(|(path, one)| Some((path.clone(), one.rule.clone()?))).collect();
            let selectors: BTreeMap<_, _> =
                running.into_iter().map(|(path, one)| (path, one.written)).collect();
            if !selectors.is_empty() || !object.kind.consumers.is_empty() {
                lock.consumers.push(Consumers { group, kind, name, namespace, selectors, namespaces, rules });
            }
        }
        lock.objects = Some(immutables);
        lock.sort();
        lock
    }

    /// Merges the `earlier` lock into this fresh one, as `lock` does without `--update`.
    ///
    /// An object that only `earlier` has is kept, since it may still be running. A workload whose selector differs
    /// keeps its earlier record, since a running selector cannot change. The exception is the workloads in
    /// `recreated`, which are deleted and created again, and so take their new selectors.
    ///
    /// `place` takes a kind and a name, and returns the namespace for an earlier entry that has none.
    pub fn refreshing(
        mut self,
        mut earlier: Self,
        place: impl Fn(&str, &str) -> Option<String>,
        recreated: &[&Id],
    ) -> Self {
        for record in earlier.workloads.iter_mut().filter(|record| record.namespace.is_none()) {
            record.namespace = place(&record.kind, &record.name);
        }
        for listed in earlier.consumers.iter_mut().filter(|listed| listed.namespace.is_none()) {
            listed.namespace = place(&listed.kind, &listed.name);
        }
        let mut others = earlier.objects.take().unwrap_or_default();
        for listed in others.iter_mut().filter(|listed| listed.namespace.is_none()) {
            listed.namespace = place(&listed.kind, &listed.name);
        }
        self.objects.get_or_insert_default().extend(others);
        let fresh: IndexMap<_, _> =
            self.workloads.iter().map(|record| (record_key(record), record.selector.clone())).collect();
        earlier.workloads.retain(|record| {
            fresh
                .get(&record_key(record))
                .is_none_or(|selector| record.selector.is_some() && *selector != record.selector)
        });
        let recreated: IndexSet<_> = recreated.iter().map(|id| (&id.kind, &id.name, &id.namespace)).collect();
        earlier
            .workloads
            .retain(|record| !recreated.contains(&(&record.kind, &record.name, &record.namespace)));
        self.workloads.splice(0..0, earlier.workloads);
        earlier.consumers.retain(|listed| !fresh.contains_key(&listed.key()));
        self.consumers.extend(earlier.consumers);
        self.sort();
        self
    }

    /// Sorts each list and removes duplicates. Of several entries for the same object, the first is kept.
    fn sort(&mut self) {
        self.workloads.sort_by_cached_key(record_key);
        self.workloads.dedup_by_key(|record| record_key(record));
        self.consumers.sort_by_cached_key(Consumers::key);
        self.consumers.dedup_by_key(|listed| listed.key());
        if let Some(objects) = &mut self.objects {
            objects.sort_by_cached_key(Immutables::key);
            objects.dedup_by_key(|listed| listed.key());
        }
    }

    pub(super) fn to_json(&self) -> Value {
        json!({"apiVersion": API_VERSION, "kind": "SelectorLock", "workloads": self.workloads, "consumers": self.consumers, "objects": self.objects})
    }

    /// Returns the label keys that any selector in the lock uses.
    pub(super) fn selected_keys(&self) -> impl Iterator<Item = &str> {
        let of_consumers = self.consumers.iter().flat_map(|listed| listed.selectors.values());
        self.workloads.iter().flat_map(|record| &record.selector).chain(of_consumers).flat_map(Selector::keys)
    }

    pub fn to_yaml(&self) -> String {
        HEADER.to_owned() + &yaml::to_block(&self.to_json())
    }
}

/// The namespace, kind, name and group, by which a lock's entries are sorted and told apart.
type SortKey = (Option<String>, String, String, Option<String>);

fn record_key(record: &Record) -> SortKey {
    (record.namespace.clone(), record.kind.clone(), record.name.clone(), record.group.clone())
}

impl Immutables {
    /// Returns the lock's item for this object. `None` if its kind has no immutable field that can be compared
    /// without a cluster.
    fn of(object: &Object, kinds: &Kinds) -> Option<Self> {
        let row = immutable::row_of(kinds, Some(&object.id.group), &object.id.kind)?;
        let Id { kind, group, name, namespace } = object.id.clone();
        row.works_without_cluster().then(|| Self {
            kind,
            group,
            name,
            namespace,
            immutable: FieldValues::for_lock(object, &row),
        })
    }

    fn key(&self) -> SortKey {
        (self.namespace.clone(), self.kind.clone(), self.name.clone(), Some(self.group.clone()))
    }
}

impl Consumers {
    /// Looks this item's kind up in the table of known kinds.
    fn row<'k>(&self, kinds: &'k Kinds) -> Option<&'k Arc<Kind>> {
        kinds.find(self.group.as_deref().or(kinds.built_in_group(&self.kind)), &self.kind)
    }

    fn running_selectors(&self) -> IndexMap<String, RunningSelector> {
        let running = |path, written: &Selector| RunningSelector {
            written: written.clone(),
            namespaces: self.namespaces.get(path).cloned(),
            rule: self.rules.get(path).cloned(),
        };
        self.selectors.iter().map(|(path, written)| (path.clone(), running(path, written))).collect()
    }

    fn key(&self) -> SortKey {
        (self.namespace.clone(), self.kind.clone(), self.name.clone(), self.group.clone())
    }
}
