//! A journal in the cluster: one Secret for each workload, in its namespace.
//!
//! Each Secret holds a part of the journal, with one move and a share of the switches. So a step writes only a little,
//! however large the migration is. The first part, the *head*, also has the number of steps that are done, and the
//! [lease](super::lease). A Secret is named after its workload, so no two migrations can have the same one.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube_core::params::{DeleteParams, ListParams};
use serde_json::{Value, json};

use super::lease::{HOLDER, Head, Holder, Lease};
use super::{Contents, Journal, Store, in_use};
use crate::cluster::{ApiError, Cluster, JOURNAL_KEY, Resource, Write, absent_as_none};
use crate::migrate::plan::{Migration, Move};
use crate::migrate::run::Progress;
use crate::migrate::run::objects::as_the_migration;
use crate::model::{Id, short_hash};
use crate::problem::{Error, Result};

/// As `2/15`, counting from 1.
const PART: &str = "selector-guard.dev/part";
/// Those of all the parts.
const NAMESPACES: &str = "selector-guard.dev/namespaces";
/// A number, or `all` once the Secrets are being removed.
const STEPS_DONE: &str = "selector-guard.dev/steps-done";

pub struct JournalSecrets {
    cluster: Cluster,
    workloads: Vec<Id>,
    /// How many steps were done when it was read. `None` for a new one.
    found_at: Option<usize>,
    lease: Option<Lease>,
}

fn collection(namespace: Option<&str>) -> String {
    Resource::built_in("", "Secret").url(namespace)
}

fn name_for(workload: &Id) -> String {
    format!("selector-guard-migration-{}", short_hash(&json!([workload.kind, workload.name]), 10))
}

fn annotation<'s>(secret: &'s Value, key: &str) -> &'s str {
    secret["metadata"]["annotations"][key].as_str().unwrap_or_default()
}

impl JournalSecrets {
    pub fn new(cluster: &Cluster, migration: &Migration) -> Self {
        let workloads = migration.moves.iter().map(|planned| planned.id.clone()).collect();
        Self { cluster: cluster.clone(), workloads, found_at: None, lease: None }
    }

    /// The unfinished migrations in these namespaces, or with `None` in all, that have a move which `is_wanted`.
    /// An account that may not list Secrets finds none.
    pub fn find(
        cluster: &Cluster,
        namespaces: &BTreeSet<Option<&str>>,
        is_wanted: impl Fn(&Move) -> bool,
    ) -> Progress<Vec<Journal>> {
        let list = |namespace: Option<&str>, labels: &str| match cluster.list(
            &collection(namespace),
            ListParams::default().labels(labels),
            false,
        ) {
            Err(failure) if failure.is_forbidden() => Ok(Vec::new()),
            answer => answer,
        };
        let mut wanted = BTreeMap::new();
        for namespace in namespaces {
            for secret in list(*namespace, JOURNAL_KEY)? {
                if part_in(&secret)?.migration.moves.iter().any(&is_wanted) {
                    wanted.insert(
                        secret["metadata"]["labels"][JOURNAL_KEY].as_str().unwrap_or_default().to_owned(),
                        secret,
                    );
                }
            }
        }
        let mut journals = Vec::new();
        for (migration, any_part) in wanted {
            let mut parts = Vec::new();
            for namespace in annotation(&any_part, NAMESPACES).split(',') {
                parts.extend(list(Some(namespace), &format!("{JOURNAL_KEY}={migration}"))?);
            }
            journals.extend(Self::assembled(cluster, parts)?);
        }
        Ok(journals)
    }

    /// `None` for the Secrets of a run that was killed while it created or removed them. Those are removed.
    fn assembled(cluster: &Cluster, mut secrets: Vec<Value>) -> Progress<Option<Journal>> {
        let position = |secret: &Value| {
            let (own, all) = annotation(secret, PART).split_once('/').unwrap_or_default();
            (own.parse().unwrap_or(0_usize), all.parse().unwrap_or(0_usize))
        };
        secrets.sort_by_key(position);
        let parts = secrets.iter().map(part_in).collect::<Result<Vec<_>>>()?;
        let workloads =
            parts.iter().flat_map(|part| &part.migration.moves).map(|planned| planned.id.clone()).collect();
        let mut store = Self { cluster: cluster.clone(), workloads, found_at: None, lease: None };
        let Some(head) = secrets.first().filter(|_| !store.workloads.is_empty()) else { return Ok(None) };
        let (steps_done, is_whole) = (annotation(head, STEPS_DONE), position(head) == (1, secrets.len()));
        if steps_done == "all" || (steps_done == "0" && !is_whole) {
            store.head().await_release()?;
            return store.remove().map(|()| None);
        }
        let (Ok(steps_done), true) = (steps_done.parse(), is_whole) else {
            let error = Error::new(format!(
                "a part of the journal in {} has been deleted, or cannot be read",
                store.place()
            ));
            return Err(error
                .with_help("check its workloads and Services by hand, and then delete the other parts")
                .into());
        };
        store.found_at = Some(steps_done);
        let mut contents =
            Contents { steps_done, ..Contents::new(cluster, Migration::default(), Vec::new()) };
        for mut part in parts {
            contents.migration.moves.append(&mut part.migration.moves);
            contents.migration.switches.append(&mut part.migration.switches);
            contents.warnings.append(&mut part.warnings);
        }
        Ok(Some(Journal::new(contents, Store::Cluster(store.into()))))
    }

    pub(super) fn place(&self) -> String {
        let first = &self.workloads[0];
        let others = if self.workloads.len() > 1 {
            format!(" and {} more", self.workloads.len() - 1)
        } else {
            String::new()
        };
        format!("Secret {}/{}{others}", first.namespace.as_deref().unwrap_or_default(), name_for(first))
    }

    fn head(&self) -> Head {
        let first = &self.workloads[0];
        Head {
            cluster: self.cluster.clone(),
            collection: collection(first.namespace.as_deref()),
            name: name_for(first),
            place: self.place(),
        }
    }

    pub(super) fn claim(&mut self, contents: &Contents) -> Progress {
        let (head, holder) = (self.head(), Holder::new()?);
        let or_in_use =
            |failure: ApiError| if failure.status == Some(409) { in_use(&head.place) } else { failure.error };
        if let Some(steps_done) = self.found_at {
            let secret = head.await_release()?;
            // Another run may have gone on while the plan was being looked at.
            if annotation(&secret, STEPS_DONE) != steps_done.to_string() {
                return Err(in_use(&head.place).into());
            }
            let secret = head.annotate(&secret, &json!({HOLDER: holder.name})).map_err(or_in_use)?;
            self.lease = Some(Lease::keep(head, holder, secret));
            return Ok(());
        }
        let migration = holder.name.clone();
        let secret = self.create(contents, 0, &migration).map_err(or_in_use)?;
        self.lease = Some(Lease::keep(head.clone(), holder, secret));
        for index in 1..self.workloads.len() {
            if let Err(failure) = self.create(contents, index, &migration) {
                self.delete_first(index)?;
                return Err(or_in_use(failure).into());
            }
        }
        Ok(())
    }

    /// A migration is named after the run that began it.
    fn create(
        &self,
        contents: &Contents,
        index: usize,
        migration: &str,
    ) -> std::result::Result<Value, ApiError> {
        let workload = &self.workloads[index];
        let namespaces: BTreeSet<_> =
            self.workloads.iter().filter_map(|workload| workload.namespace.as_deref()).collect();
        let mut annotations = json!({
            JOURNAL_KEY: format!("{}/{}", workload.kind, workload.name),
            PART: format!("{}/{}", index + 1, self.workloads.len()),
            NAMESPACES: Vec::from_iter(namespaces).join(","),
        });
        if index == 0 {
            (annotations[STEPS_DONE], annotations[HOLDER]) = ("0".into(), migration.into());
        }
        let metadata = json!({"name": name_for(workload), "labels": {JOURNAL_KEY: migration}, "annotations": annotations});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "type": JOURNAL_KEY, "metadata": metadata, "data": self.part(contents, index)});
        self.cluster.write(
            &collection(workload.namespace.as_deref()),
            Write::Create(&secret),
            as_the_migration(false),
        )
    }

    /// The `data` of one Secret. It is a journal in the same format as a file.
    fn part(&self, contents: &Contents, index: usize) -> Value {
        fn share<T: Clone>(all: &[T], index: usize, parts: usize) -> Vec<T> {
            all.chunks(all.len().div_ceil(parts).max(1)).nth(index).unwrap_or_default().to_vec()
        }
        let (Migration { moves, switches, .. }, parts) = (&contents.migration, self.workloads.len());
        let migration = Migration {
            moves: share(moves, index, parts),
            switches: share(switches, index, parts),
            ..Migration::default()
        };
        let part = Contents::new(&self.cluster, migration, share(&contents.warnings, index, parts));
        json!({"journal": BASE64_STANDARD.encode(json!(part).to_string())})
    }

    fn annotate(&self, annotations: &Value) -> Progress {
        Ok(self.lease.iter().try_for_each(|lease| lease.annotate(annotations))?)
    }

    pub(super) fn save_progress(&self, steps_done: usize) -> Progress {
        self.annotate(&json!({STEPS_DONE: steps_done.to_string()}))
    }

    pub(super) fn save_move(&self, contents: &Contents, index: usize) -> Progress {
        // This only makes sure that the lease is still this run's.
        self.save_progress(contents.steps_done)?;
        let (workload, patch) = (&self.workloads[index], json!({"data": self.part(contents, index)}));
        let name = name_for(workload);
        self.cluster.write(
            &collection(workload.namespace.as_deref()),
            Write::MergePatch(&name, &patch),
            as_the_migration(false),
        )?;
        Ok(())
    }

    pub(super) fn remove(&self) -> Progress {
        self.annotate(&json!({STEPS_DONE: "all"}))?;
        self.delete_first(self.workloads.len())
    }

    /// The head goes last, since it says what the others are.
    fn delete_first(&self, count: usize) -> Progress {
        for workload in self.workloads[..count].iter().rev() {
            let name = name_for(workload);
            let deletion = Write::Delete(&name, DeleteParams::default());
            absent_as_none(self.cluster.write(
                &collection(workload.namespace.as_deref()),
                deletion,
                as_the_migration(false),
            ))?;
        }
        Ok(())
    }
}

fn part_in(secret: &Value) -> Result<Contents> {
    let text =
        BASE64_STANDARD.decode(secret["data"]["journal"].as_str().unwrap_or_default()).unwrap_or_default();
    Contents::read(&format!("Secret {}", secret["metadata"]["name"].as_str().unwrap_or_default()), &text)
}
