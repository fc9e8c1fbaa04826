//! Before `helm rollback`: would the stored revision apply whole? Helm runs no post-renderer on it.

use indexmap::IndexSet;

use crate::cluster::Cluster;
use crate::finding::judge;
use crate::helm::wrapper::{HelmCall, release};
use crate::input::{Render, Stream};
use crate::run::Settings;
use crate::run::delivery::{Audience, REFUSED, Response};

use crate::output::inert;
use crate::problem::{Harm, Result};
use crate::system::Channel;
use crate::yaml::Source;

pub fn may_go_ahead(settings: &Settings, call: &HelmCall, response: &mut Response) -> Result<bool> {
    let (release, revision) = match &call.operands[..] {
        [release] => (release, Ok(0)),
        [release, revision] => (release, revision.parse()),
        // Helm says what is wrong with these.
        _ => return Ok(true),
    };
    let Ok(revision) = revision else { return Ok(true) };
    let (revision, manifest) = match stored(call, release, revision) {
        Ok(found) => found,
        // As Helm itself would end, on a release or a revision that is not there.
        Err(error) => {
            let _ = settings
                .system
                .write(Channel::Stderr, format!("error: {}\n", inert(&format!("{error:#}"))).as_bytes());
            response.exit_code = Some(REFUSED);
            return Ok(false);
        }
    };
    let source = Source::from_text(&format!("revision {revision} of {release}"), manifest)?;
    let streams = [Stream::read(source, &settings.kinds)?];
    let render = Render::of(&streams, &settings.kinds, settings.host)?;
    let mut plan = settings.check_against(&Cluster::connect(&call.target)?, &render)?;

    let migratable: IndexSet<_> =
        render.objects.iter().filter(|object| object.is_migratable()).map(|object| &object.id).collect();
    let command = call.command_for(&["migrate", release, "--revision", &revision.to_string()]);
    let way_back = format!(
        "the rollback would be half-applied, so nothing was changed; migrate back first, and then roll back: {command}"
    );
    let mut problems = plan.take_problems();
    for refusal in problems.iter_mut().filter(|problem| problem.risk.harm == Harm::UpgradeFails) {
        refusal.notes.retain(|(label, _)| *label != "repairable");
        if refusal.object_id().is_some_and(|id| migratable.contains(id)) {
            refusal.help = Some(way_back.clone().into());
        }
    }
    let verdict = judge(problems, &settings.config.spec);
    (response.findings, response.audience) = (verdict.findings, Audience::Stderr);
    Ok(!verdict.is_refused)
}

/// Revision 0 stands for the one before the latest.
fn stored(call: &HelmCall, release: &str, revision: u64) -> anyhow::Result<(u64, String)> {
    let revision =
        if revision == 0 { release::latest_revision(call, release)?.saturating_sub(1) } else { revision };
    anyhow::ensure!(revision > 0, "the release {release} has no earlier revision");
    Ok((revision, release::stored_manifest(call, release, revision)?))
}
