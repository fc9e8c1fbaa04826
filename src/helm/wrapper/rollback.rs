//! Guards `helm rollback`: checks that every object of the stored revision can be applied, so that the rollback
//! does not fail halfway. Helm runs no post-renderer in a rollback, so selector-guard can refuse it but cannot
//! repair it.

use indexmap::IndexSet;

use super::{Helm, HelmCall};
use crate::cluster::Cluster;
use crate::finding::judge;
use crate::helm::rehearsal::{Outcome, Rehearser};
use crate::helm::templates;
use crate::input::{Render, Stream};
use crate::model::Host;
use crate::problem::{Harm, Result};
use crate::run::Settings;
use crate::run::delivery::{self, Response};
use crate::yaml::Source;

/// Rehearses the rollback, prints the findings, and runs the real rollback unless they stop it. Returns the exit
/// code.
pub fn run(settings: &Settings, helm: &Helm, call: &HelmCall) -> Result<u8> {
    let cluster = Cluster::connect(&call.target(|name| settings.system.variable(name)))?;
    let rehearser = Rehearser { settings, helm, call, cluster: &cluster };
    let rehearsal = match rehearser.rehearse(None)? {
        Outcome::Rehearsed(rehearsal) => rehearsal,
        Outcome::HelmFailed(output) => return Ok(helm.show_failure(&output)),
    };
    let (name, revision) = (&rehearsal.release.name, rehearsal.release.rolled_back_to());
    let source =
        Source::from_text(&format!("revision {revision} of {name}"), rehearsal.release.manifest.clone())?;
    let streams = [Stream::read(source.clone(), &settings.kinds)?];
    let host = Host { shows_its_last_release: rehearsal.shows_deletions(), ..settings.host };
    let render = Render::of(&streams, &settings.kinds, host)?;
    let mut plan = settings.check_against(&cluster, &render, rehearser.deleted_data(&rehearsal))?;
    let changes = rehearser.review(&rehearsal, &render, &mut plan);

    let pinned = plan.pins.iter().map(|pin| &render.objects[pin.position]);
    let migratable: IndexSet<_> =
        pinned.filter(|object| object.is_migratable()).map(|object| &object.id).collect();
    let command = call.command_for(&["migrate", name, "--revision", revision]);
    let way_back = format!(
        "the rollback would be half-applied, so nothing was changed; first migrate the workload back to its old selector with this command, and then roll back: {command}"
    );
    let mut problems = plan.take_problems();
    for refusal in problems.iter_mut().filter(|problem| problem.risk.harm == Harm::UpgradeFails) {
        refusal.notes.retain(|(label, _)| *label != "repairable");
        if refusal.object_id().is_some_and(|id| migratable.contains(id)) {
            refusal.help = Some(way_back.clone().into());
        }
    }
    let mut findings = judge(problems, &settings.config.spec).findings;
    templates::point_at_templates(&mut findings, &source);
    match delivery::deliver(
        settings.system,
        settings.options,
        Response { findings, changes, ..Response::default() },
    ) {
        0 => Ok(helm.run(call, None)?),
        status => Ok(status),
    }
}
