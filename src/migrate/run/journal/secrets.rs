//! Stores a migration's journal in the cluster, as one Secret for each workload, in the workload's namespace.
//!
//! Each Secret holds a *part* of the journal: one workload's move, and a share of the selector edits. So a step
//! writes little, however large the migration is. The first Secret, the *head*, also has the number of completed
//! steps and the [lease](super::lease). A Secret's name is derived from its workload, so two migrations of one
//! workload cannot exist at once.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube_core::params::{DeleteParams, ListParams};
use serde_json::{Value, json};

use super::lease::{HOLDER, HeadSecret, Holder, Lease};
use super::{Contents, Journal, Store, in_use};
use crate::cluster::{ApiError, Cluster, JOURNAL_KEY, Resource, Write, absent_as_none};
use crate::migrate::plan::{Migration, Move};
use crate::migrate::run::MigrationResult;
use crate::migrate::run::objects::as_the_migration;
use crate::model::{Id, short_hash};
use crate::problem::{Error, Result};

/// The annotation that says which part of the journal a Secret holds, such as `2/15`. Parts count from 1.
const PART: &str = "selector-guard.dev/part";
/// The annotation that lists the namespaces of all the parts, so that the others can be found from any one part.
const NAMESPACES: &str = "selector-guard.dev/namespaces";
/// The annotation on the head with the number of completed steps, or `all` once the Secrets are being removed.
const STEPS_DONE: &str = "selector-guard.dev/steps-done";

pub struct JournalSecrets {
    cluster: Cluster,
    workloads: Vec<Id>,
    /// How many steps were done when the journal was read. `None` for a new journal.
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

    /// Returns the journals of unfinished migrations that have a move for which `is_wanted` is true. Searches these
    /// namespaces, where `None` means all. An account that may not list Secrets finds no journals.
    pub fn find(
        cluster: &Cluster,
        namespaces: &BTreeSet<Option<&str>>,
        is_wanted: impl Fn(&Move) -> bool,
    ) -> MigrationResult<Vec<Journal>> {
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

    /// Puts a journal together from its Secrets.
    ///
    /// If a run was killed while it created or removed the Secrets, there is nothing to resume: the leftovers are
    /// deleted, and the result is `None`. A part that is missing at any other time is an error.
    fn assembled(cluster: &Cluster, mut secrets: Vec<Value>) -> MigrationResult<Option<Journal>> {
        let position = |secret: &Value| {
            let (own, all) = annotation(secret, PART).split_once('/').unwrap_or_default();
            (own.parse().unwrap_or(0_usize), all.parse().unwrap_or(0_usize))
        };
        secrets.sort_by_key(position);
        let parts = secrets.iter().map(part_in).collect::<Result<Vec<_>>>()?;
        let workloads =
            parts.iter().flat_map(|part| &part.migration.moves).map(|planned| planned.id.clone()).collect();
        let mut store = Self { cluster: cluster.clone(), workloads, found_at: None, lease: None };
        if store.workloads.is_empty() {
            return Ok(None);
        }
        let Some(head) = secrets.first() else { return Ok(None) };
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
                .with_help("check the migration's workloads and Services by hand, and then delete its remaining selector-guard-migration-* Secrets")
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

    fn head(&self) -> HeadSecret {
        let first = &self.workloads[0];
        HeadSecret {
            cluster: self.cluster.clone(),
            collection: collection(first.namespace.as_deref()),
            name: name_for(first),
            place: self.place(),
        }
    }

    /// Takes the lease of an existing journal, or creates the Secrets of a new one. Fails if another run is
    /// migrating any of the workloads.
    pub(super) fn acquire(&mut self, contents: &Contents) -> MigrationResult {
        let (head, holder) = (self.head(), Holder::new()?);
        let or_in_use =
            |failure: ApiError| if failure.status == Some(409) { in_use(&head.place) } else { failure.error };
        if let Some(steps_done) = self.found_at {
            let secret = head.await_release()?;
            // Another run may have continued the migration while the user was reading the plan.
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

    /// Creates the Secret for the workload at `index`. `migration` is the label value that all the journal's Secrets
    /// share, which is the name of the run that began the migration.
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

    /// Returns the `data` of the Secret at `index`. It holds that part of the journal, in the same format as a
    /// journal file.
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

    /// Merges these annotations into the head. Does nothing if this run has not taken the lease.
    fn annotate(&self, annotations: &Value) -> MigrationResult {
        if let Some(lease) = &self.lease {
            lease.annotate(annotations)?;
        }
        Ok(())
    }

    pub(super) fn save_progress(&self, steps_done: usize) -> MigrationResult {
        self.annotate(&json!({STEPS_DONE: steps_done.to_string()}))
    }

    pub(super) fn save_move(&self, contents: &Contents, index: usize) -> MigrationResult {
        // The count has not changed. Writing it again fails if another run has taken the lease over.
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

    pub(super) fn remove(&self) -> MigrationResult {
        self.annotate(&json!({STEPS_DONE: "all"}))?;
        self.delete_first(self.workloads.len())
    }

    /// Deletes the Secrets of the first `count` workloads. The head is deleted last, because its annotations tell a
    /// later run that the remaining Secrets are only leftovers.
    fn delete_first(&self, count: usize) -> MigrationResult {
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

/// Decodes the part of a journal that a Secret holds.
fn part_in(secret: &Value) -> Result<Contents> {
    let text =
        BASE64_STANDARD.decode(secret["data"]["journal"].as_str().unwrap_or_default()).unwrap_or_default();
    Contents::read(&format!("Secret {}", secret["metadata"]["name"].as_str().unwrap_or_default()), &text)
}
