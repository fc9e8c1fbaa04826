//! Which workloads are to get which selectors: those of a render, of the pins' marks, or of an operator's log.

use serde_json::json;

use super::plan::{LoggedErrors, WantedSelector};
use crate::cluster::Cluster;
use crate::input::Render;
use crate::model::{Object, PinMark, short_hash};
use crate::problem::{Error, Result};
use crate::run::{Settings, say};
use crate::system::{System, files};

/// What is to be migrated, and where.
pub struct Request<'r> {
    pub cluster: Cluster,
    pub wanted: Vec<WantedSelector>,
    pub render: Option<Render<'r>>,
    /// What to do once it is done, if the caller knows.
    pub then: Option<String>,
    /// The journal of a migration of pins. Each mark goes as its workload moves, so the journal says what is left.
    pub journal_of_pins: Option<String>,
}

impl<'r> Request<'r> {
    pub fn of_render(cluster: Cluster, mut render: Render<'r>) -> Self {
        for object in &mut render.objects {
            object.id.namespace.get_or_insert_with(|| cluster.namespace.clone());
        }
        Self {
            cluster,
            wanted: WantedSelector::all_in(&render.objects),
            render: Some(render),
            then: None,
            journal_of_pins: None,
        }
    }

    pub fn without_a_render(cluster: Cluster, wanted: Vec<WantedSelector>) -> Self {
        Self { cluster, wanted, render: None, then: None, journal_of_pins: None }
    }

    /// The marked workloads of the connection's namespace, or of all; and of one Helm release, or of any.
    pub fn of_pins(
        settings: &Settings,
        cluster: Cluster,
        all_namespaces: bool,
        release: Option<&str>,
    ) -> Result<Self> {
        let namespace = Some(cluster.namespace.as_str()).filter(|_| !all_namespaces);
        let mut pinned = cluster.pinned_workloads(&settings.kinds, namespace, &Default::default())?;
        pinned.retain(|workload| release.is_none() || workload.helm_release() == release);
        for workload in
            pinned.iter().filter(|workload| PinMark::of(workload).is_some_and(|mark| mark.claim_templates))
        {
            let what = "its mark does not say what its claim templates are to be, so that pin stays until it is migrated with its chart or render";
            say(settings.system, &format!("warning: {}: {what}", workload.id))?;
        }
        let journal = format!(
            "selector-guard-migration-{}.json",
            short_hash(&json!([cluster.server, namespace, release]), 10)
        );
        let wanted = WantedSelector::all_in(&pinned.iter().map(PinMark::as_asked).collect::<Vec<_>>());
        Ok(Self { journal_of_pins: Some(journal), ..Self::without_a_render(cluster, wanted) })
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
