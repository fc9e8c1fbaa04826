//! The `SelectorLock` file: a small baseline to commit.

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
    /// `None` in a lock that does not record these.
    objects: Option<Vec<Immutables>>,
}

/// The other immutable fields of one object, by path. One that is left out is not set, or has its default.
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

/// The selectors over pods that one object has, by path. A Service may have none.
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
    /// For those that reach beyond the object's own namespace, how far.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    namespaces: BTreeMap<String, Scope>,
    /// For those in a list, a hash of their rule's other fields, such as its ports.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    rules: BTreeMap<String, String>,
}

impl Lock {
    pub fn read(origin: &Origin, kinds: &Kinds) -> Result<Self> {
        let version = origin.node.get("apiVersion").map(Node::value).unwrap_or_default();
        if version != API_VERSION {
            return Err(Error::new(format!(
                "this lock has the version {}, and this release reads only {API_VERSION}",
                version
            ))
            .at(origin.locate(&Path::dotted("apiVersion")))
            .with_help("a newer release wrote it: upgrade selector-guard"));
        }
        let mut lock: Self = own_files::read(origin)?;
        lock.resolve_groups(kinds);
        Ok(lock)
    }

    /// An entry with no group is of the built-in kind of that name, whatever `spec.kinds` adds.
    ///
    /// A stored lock may have it the other way round: no group for the kind that the config adds, and the
    /// built-in one spelled out. That shows in its having both forms of one kind.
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
        // Unlike a pin, a lock lists every consumer; a workload that it lists none for has none.
        entries.iter_mut().for_each(|(_, entry)| entry.selectors = Some(IndexMap::new()));
        for (listed, origin) in self.consumers.iter().zip(origins_of_items(origin, "consumers")) {
            let Some(kind) = listed.row(kinds) else { continue };
            let entry = Entry { selectors: Some(listed.running_selectors()), ..Entry::blank(&origin) };
            entries.push((Id::of(kind, listed.name.clone(), listed.namespace.clone()), entry));
        }
        Ok(entries)
    }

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

    /// Its PersistentVolumeClaims, and its StatefulSets that have volume claim templates.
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

    /// Of these objects, whose ids have their namespaces filled in.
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
            lock.workloads
                .extend(Record::for_lock(object).map(|record| Record { group: group.clone(), ..record }));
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

    /// Keeps what `earlier` has and this lacks, since it may still be running, and every selector that it has.
    /// `place` gives the namespace of one of its entries. The `recreated` take their new selectors.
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

    /// Of entries for the same object, the first stays.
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

    /// The label keys that a workload's selector, or a consumer, asks about.
    pub(super) fn selected_keys(&self) -> impl Iterator<Item = &str> {
        let of_consumers = self.consumers.iter().flat_map(|listed| listed.selectors.values());
        self.workloads.iter().flat_map(|record| &record.selector).chain(of_consumers).flat_map(Selector::keys)
    }

    pub fn to_yaml(&self) -> String {
        HEADER.to_owned() + &yaml::to_block(&self.to_json())
    }
}

type Key = (Option<String>, String, String, Option<String>);

fn record_key(record: &Record) -> Key {
    (record.namespace.clone(), record.kind.clone(), record.name.clone(), record.group.clone())
}

impl Immutables {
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

    fn key(&self) -> Key {
        (self.namespace.clone(), self.kind.clone(), self.name.clone(), Some(self.group.clone()))
    }
}

impl Consumers {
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

    fn key(&self) -> Key {
        (self.namespace.clone(), self.kind.clone(), self.name.clone(), self.group.clone())
    }
}
