//! Describes what the user wants migrated: which workloads should get which selectors. The selectors come from a
//! render, from the `selector-guard.dev/pinned` annotations of running workloads, from an operator's log, or from
//! `--selector`.

use indexmap::IndexMap;
use serde_json::json;

use super::plan::{LoggedErrors, WantedSelector};
use super::run::{Journal, JournalFile, JournalSecrets, MigrationResult};
use crate::cluster::Cluster;
use crate::input::Render;
use crate::model::{Object, PinMark, short_hash};
use crate::problem::{Error, Result};
use crate::run::{Settings, say};
use crate::system::{System, files};

/// What is to be migrated, and where.
pub struct MigrationRequest<'r> {
    pub cluster: Cluster,
    pub wanted: Vec<WantedSelector>,
    pub render: Option<Render<'r>>,
    /// A line to print after the migration that tells the user what to do next, such as to run `helm upgrade`.
    pub next_step: Option<String>,
    /// Where to look for pinned workloads. Set only for `migrate --pinned` and `helm migrate RELEASE`.
    pub pins: Option<PinScope>,
    /// The paths of the lock files that the caller updates afterwards, so the user need not be told to update them.
    pub locks: Vec<String>,
}

/// The namespace and the Helm release whose pinned workloads are to be migrated.
pub struct PinScope {
    /// `None` means all namespaces.
    pub namespace: Option<String>,
    /// `None` means all pinned workloads, whether or not they belong to a Helm release.
    pub release: Option<String>,
}

impl PinScope {
    /// Reads the workloads in this scope that are marked as pinned from the cluster.
    pub fn pinned_workloads(&self, settings: &Settings, cluster: &Cluster) -> Result<Vec<Object>> {
        let mut pinned =
            cluster.pinned_workloads(&settings.kinds, self.namespace.as_deref(), &Default::default())?;
        pinned.retain(|workload| self.covers(workload.helm_release()));
        Ok(pinned)
    }

    fn covers(&self, release: Option<&str>) -> bool {
        self.release.is_none() || self.release.as_deref() == release
    }
}

impl<'r> MigrationRequest<'r> {
    /// Asks for each workload to get the selector that it has in the render. Objects that name no namespace are
    /// taken to be in the connection's namespace.
    pub fn of_render(cluster: Cluster, mut render: Render<'r>) -> Self {
        for object in &mut render.objects {
            object.id.namespace.get_or_insert_with(|| cluster.namespace.clone());
        }
        Self {
            cluster,
            wanted: WantedSelector::all_in(&render.objects),
            render: Some(render),
            next_step: None,
            pins: None,
            locks: Vec::new(),
        }
    }

    pub fn without_a_render(cluster: Cluster, wanted: Vec<WantedSelector>) -> Self {
        Self { cluster, wanted, render: None, next_step: None, pins: None, locks: Vec::new() }
    }

    /// Asks for each pinned workload to get the selector that its `selector-guard.dev/pinned` annotation records.
    /// Looks in the connection's namespace unless `all_namespaces` is set, and only at one Helm release if `release`
    /// is given.
    pub fn of_pins(
        settings: &Settings,
        cluster: Cluster,
        all_namespaces: bool,
        release: Option<&str>,
    ) -> Result<Self> {
        let namespace = (!all_namespaces).then(|| cluster.namespace.clone());
        let scope = PinScope { namespace, release: release.map(String::from) };
        let pinned = scope.pinned_workloads(settings, &cluster)?;
        for workload in
            pinned.iter().filter(|workload| PinMark::of(workload).is_some_and(|mark| mark.claim_templates))
        {
            let what = "its volume claim templates stay pinned, because its `pinned` annotation does not record the new ones; to change them, migrate with the chart or the manifests";
            say(settings.system, &format!("warning: {}: {what}", workload.id))?;
        }

        let wanted = WantedSelector::all_in(&pinned.iter().map(PinMark::as_asked).collect::<Vec<_>>());
        Ok(Self { pins: Some(scope), ..Self::without_a_render(cluster, wanted) })
    }

    /// Returns the journals of the interrupted migrations that this request should finish. Fails if such a migration
    /// also has a workload or a selector that this request does not ask for.
    ///
    /// That check is skipped for a request to migrate pins. A workload loses its `pinned` annotation when it is
    /// recreated, so only the journal still knows about that workload.
    pub(super) fn unfinished(
        &self,
        system: &dyn System,
        file: Option<&str>,
    ) -> MigrationResult<Vec<Journal>> {
        let in_a_file =
            JournalFile::open(system, file.unwrap_or(&self.legacy_journal_path()), &self.cluster)?;
        let wanted: IndexMap<_, _> = self.wanted.iter().map(|asked| (&asked.id, &asked.selector)).collect();
        let journals = match (in_a_file, &self.pins) {
            (Some(journal), _) => vec![journal],
            (None, Some(scope)) => {
                JournalSecrets::find(&self.cluster, &[scope.namespace.as_deref()].into(), |planned| {
                    scope.covers(
                        planned.original["metadata"]["annotations"]["meta.helm.sh/release-name"].as_str(),
                    )
                })?
            }
            (None, None) => {
                let namespaces = wanted.keys().map(|id| id.namespace.as_deref()).collect();
                JournalSecrets::find(&self.cluster, &namespaces, |planned| wanted.contains_key(&planned.id))?
            }
        };
        if self.pins.is_some() {
            return Ok(journals);
        }
        for journal in &journals {
            let mut moves = journal.contents.migration.moves.iter();
            if let Some(other) = moves.find(|planned| wanted.get(&planned.id) != Some(&&planned.to)) {
                let what = format!(
                    "{} records an unfinished migration of {} to the selector {}",
                    journal.place(),
                    other.id,
                    other.to
                );
                return Err(Error::new(what)
                    .with_help("finish that migration first, by running the command that began it again")
                    .into());
            }
        }
        Ok(journals)
    }

    /// Returns the name of the journal file that older versions of selector-guard wrote to the working directory for
    /// the same command, so that a migration which they began can still be finished.
    fn legacy_journal_path(&self) -> String {
        let command = match &self.pins {
            Some(PinScope { namespace, release }) => json!([self.cluster.server, namespace, release]),
            None => json!([
                self.cluster.server,
                self.wanted.iter().map(|asked| asked.id.to_string()).collect::<Vec<_>>()
            ]),
        };
        format!("selector-guard-migration-{}.json", short_hash(&command, 10))
    }

    /// The objects of the render, or none if there is no render.
    pub(super) fn objects(&self) -> &[Object] {
        self.render.as_ref().map_or(&[], |render| &render.objects)
    }
}

/// Returns the selectors that the `field is immutable` errors in the log at `path` quote, for `--from-errors`. Warns
/// about errors that quote no selector. Fails if the log has no usable error, or alternates between selectors for
/// one workload.
pub fn wanted_in_log(system: &dyn System, path: &str, namespace: &str) -> Result<Vec<WantedSelector>> {
    let log = files::read(system, path)?;
    let LoggedErrors { wanted, unusable, changing, conflicting } = LoggedErrors::read(&log.text, namespace);
    if !conflicting.is_empty() {
        let cause = format!(
            "{} alternates between different selectors for {}, and does not say which namespace each is for",
            log.name,
            conflicting.join(", ")
        );
        return Err(Error::new(cause).with_help(
            "remove the log lines that are about other namespaces, or use `migrate KIND/NAME --selector`",
        ));
    }
    if !changing.is_empty() {
        say(
            system,
            &format!(
                "warning: {} has more than one selector for {}; the last one is used",
                log.name,
                changing.join(", ")
            ),
        )?;
    }
    let help = "a StatefulSet's error never shows its selector; pass the selector with `migrate KIND/NAME --selector`";
    let unusable = (!unusable.is_empty())
        .then(|| format!("the errors about these objects do not quote a selector: {}", unusable.join(", ")));
    match unusable {
        Some(cause) if wanted.is_empty() => {
            return Err(Error::new(format!("{}: {cause}", log.name)).with_help(help));
        }
        None if wanted.is_empty() => {
            return Err(Error::new(format!(
                "{} has no `field is immutable` error about a workload's selector",
                log.name
            )));
        }
        Some(cause) => say(system, &format!("warning: {cause}; {help}"))?,
        None => {}
    }
    Ok(wanted)
}
