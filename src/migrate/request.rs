//! Which workloads are to get which selectors: those of a render, of the pins' marks, or of an operator's log.

use indexmap::IndexMap;
use serde_json::json;

use super::plan::{LoggedErrors, WantedSelector};
use super::run::{Journal, JournalFile, JournalSecrets, Progress};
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
    /// What to do once it is done, if the caller knows.
    pub then: Option<String>,
    /// Where the pins were looked for, in a migration of pins.
    pub pins: Option<PinScope>,
    /// The locks that the caller brings up to date afterwards.
    pub locks: Vec<String>,
}

pub struct PinScope {
    /// `None` is all of them.
    pub namespace: Option<String>,
    pub release: Option<String>,
}

impl PinScope {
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
    pub fn of_render(cluster: Cluster, mut render: Render<'r>) -> Self {
        for object in &mut render.objects {
            object.id.namespace.get_or_insert_with(|| cluster.namespace.clone());
        }
        Self {
            cluster,
            wanted: WantedSelector::all_in(&render.objects),
            render: Some(render),
            then: None,
            pins: None,
            locks: Vec::new(),
        }
    }

    pub fn without_a_render(cluster: Cluster, wanted: Vec<WantedSelector>) -> Self {
        Self { cluster, wanted, render: None, then: None, pins: None, locks: Vec::new() }
    }

    /// The marked workloads of the connection's namespace, or of all; and of one Helm release, or of any.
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
            let what = "its mark does not say what its claim templates are to be, so that pin stays until it is migrated with its chart or render";
            say(settings.system, &format!("warning: {}: {what}", workload.id))?;
        }

        let wanted = WantedSelector::all_in(&pinned.iter().map(PinMark::as_asked).collect::<Vec<_>>());
        Ok(Self { pins: Some(scope), ..Self::without_a_render(cluster, wanted) })
    }

    /// The migrations that this request would go on with. Each mark goes as its workload moves, so for a migration of
    /// pins only the journal says what is left.
    pub(super) fn unfinished(&self, system: &dyn System, file: Option<&str>) -> Progress<Vec<Journal>> {
        let in_a_file =
            JournalFile::open(system, file.unwrap_or(&self.file_of_an_earlier_release()), &self.cluster)?;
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
        for journal in journals.iter().filter(|_| self.pins.is_none()) {
            let mut moves = journal.contents.migration.moves.iter();
            if let Some(other) = moves.find(|planned| wanted.get(&planned.id) != Some(&&planned.to)) {
                let what = format!(
                    "{} is an unfinished migration of {} to the selector {}",
                    journal.place(),
                    other.id,
                    other.to
                );
                return Err(Error::new(what)
                    .with_help("finish it first, with the command that began it")
                    .into());
            }
        }
        Ok(journals)
    }

    /// Where a release that kept its journal in the working directory would have put it for the same command.
    fn file_of_an_earlier_release(&self) -> String {
        let command = match &self.pins {
            Some(PinScope { namespace, release }) => json!([self.cluster.server, namespace, release]),
            None => json!([
                self.cluster.server,
                self.wanted.iter().map(|asked| asked.id.to_string()).collect::<Vec<_>>()
            ]),
        };
        format!("selector-guard-migration-{}.json", short_hash(&command, 10))
    }

    pub(super) fn objects(&self) -> &[Object] {
        self.render.as_ref().map_or(&[], |render| &render.objects)
    }
}

pub fn wanted_in_log(system: &dyn System, path: &str, namespace: &str) -> Result<Vec<WantedSelector>> {
    let log = files::read(system, path)?;
    let LoggedErrors { wanted, unusable, changing, conflicting } = LoggedErrors::read(&log.text, namespace);
    if !conflicting.is_empty() {
        let cause = format!(
            "{} asks for several selectors by turns for {}, and does not say for which namespace",
            log.name,
            conflicting.join(", ")
        );
        return Err(Error::new(cause)
            .with_help("keep only this namespace's lines, or use `migrate KIND/NAME --selector`"));
    }
    if !changing.is_empty() {
        say(
            system,
            &format!(
                "warning: {} has more than one selector for {}; the last is taken",
                log.name,
                changing.join(", ")
            ),
        )?;
    }
    let help =
        "a StatefulSet's error never shows its selector; give that with `migrate KIND/NAME --selector`";
    let unusable = (!unusable.is_empty())
        .then(|| format!("the errors about these show no selector: {}", unusable.join(", ")));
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
