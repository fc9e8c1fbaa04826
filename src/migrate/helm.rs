//! `helm migrate`: migrates a release's workloads to what its pins ask for, or an upgrade or a stored revision would apply.

use super::{MigrationRequest, carry_out};
use crate::cluster::Cluster;
use crate::helm::wrapper::{HelmCall, release};
use crate::input::{Render, Stream};
use crate::problem::{Error, Result};
use crate::run::delivery::Response;
use crate::run::{MigrationOptions, Settings};
use crate::yaml::Source;

/// `call` has none of the migration's own options.
pub fn run(
    settings: &Settings,
    call: &HelmCall,

    revision: Option<u64>,
    options: &MigrationOptions,
    response: &mut Response,
) -> Result<()> {
    let operands = call.operands().split_off(1);
    let connect = || Cluster::connect(&call.target(|name| settings.system.variable(name)));
    if let ([release], None) = (&operands[..], revision) {
        let request = MigrationRequest::of_pins(settings, connect()?, false, Some(release))?;
        return carry_out(settings, request, options, response).map(drop);
    }
    let (name, manifest) = match revision {
        Some(revision) => {
            let [release] = &operands[..] else {
                return Err(Error::new("`--revision` goes with a RELEASE, and no chart"));
            };
            (format!("revision {revision} of {release}"), release::stored_manifest(call, release, revision))
        }
        None => {
            let upgrade = call.clone().with_command("upgrade");
            ("the upgrade".to_owned(), release::rendered(&upgrade).map(|release| release.manifest))
        }
    };
    let streams = [Stream::read(Source::from_text(&name, manifest?)?, &settings.kinds)?];
    let render = Render::of(&streams, &settings.kinds, settings.host)?.unless_empty()?;
    let request = MigrationRequest::of_render(connect()?, render);
    let command = if revision.is_some() { "rollback" } else { "upgrade" };
    let pins = if options.only.is_empty() { "which needs no pin" } else { "through selector-guard" };
    let then =
        format!("Now run that `helm {command}`, {pins}: the release's record still has the old values.");
    carry_out(settings, MigrationRequest { then: Some(then), ..request }, options, response).map(drop)
}
