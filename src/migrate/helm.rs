//! The `helm migrate` command. It works out which selectors a Helm release's workloads should get, and migrates
//! them.

use super::{MigrationRequest, carry_out};
use crate::cluster::Cluster;
use crate::helm::wrapper::{HelmCall, release};
use crate::input::{Render, Stream};
use crate::problem::{Error, Result};
use crate::run::delivery::Response;
use crate::run::{MigrationOptions, Settings};
use crate::yaml::Source;

/// Migrates a release to one of three targets: the selectors that its pinned workloads asked for (`RELEASE`), what
/// `helm upgrade` would apply (`RELEASE CHART`), or a stored revision (`RELEASE --revision N`).
///
/// `call` holds only Helm's arguments. The migration's own options have been taken out of it.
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
                return Err(Error::new(
                    "`--revision` needs a RELEASE and no CHART, as in `helm migrate shop --revision 2`",
                ));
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
    let next_step = format!(
        "Now run the `helm {command}` itself, {pins}. Until then, Helm's record of the release still has the old values."
    );
    carry_out(settings, MigrationRequest { next_step: Some(next_step), ..request }, options, response)
        .map(drop)
}
