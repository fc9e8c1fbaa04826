//! `migrate`: works out from its arguments which workloads are to get which selectors.

use std::path::Path;

use super::arguments::MigrateArgs;
use super::lock;
use crate::input::{Render, Stream};
use crate::migrate::plan::WantedSelector;
use crate::migrate::{MigrationRequest, carry_out, wanted_in_log};
use crate::problem::{Error, Result};
use crate::run::Settings;
use crate::run::delivery::Response;
use crate::{render, run};

pub fn run(settings: &Settings, arguments: &MigrateArgs, response: &mut Response) -> Result<()> {
    let mut streams = Vec::new();
    let request = match (&arguments.from_errors, &arguments.selector, &arguments.paths[..]) {
        _ if arguments.pinned => {
            MigrationRequest::of_pins(settings, settings.connect(false)?, arguments.all_namespaces, None)?
        }
        (Some(log), ..) => {
            let cluster = settings.connect(false)?;
            let wanted = wanted_in_log(settings.system, log, &cluster.namespace)?;
            MigrationRequest::without_a_render(cluster, wanted)
        }
        (None, Some(selector), [workload]) => {
            let cluster = settings.connect(false)?;
            let asked = WantedSelector::parse(workload, selector, &cluster.namespace)?;
            MigrationRequest::without_a_render(cluster, vec![asked])
        }
        (None, Some(_), _) => {
            return Err(Error::new("`--selector` goes with one KIND/NAME, such as deployment/web"));
        }
        (None, None, paths) => {
            streams = render::streams(settings, paths)?;
            let render = Render::of(&streams, &settings.kinds, settings.host)?.unless_empty()?;
            MigrationRequest::of_render(settings.connect(render.is_from_helm())?, render)
        }
    };
    let locks = match &arguments.paths[..] {
        [folder] if arguments.selector.is_none() => render::locks_of(Path::new(folder)),
        _ => Vec::new(),
    };
    let locks: Vec<_> = locks.iter().map(|lock| lock.to_string_lossy().into_owned()).collect();
    if carry_out(
        settings,
        MigrationRequest { locks: locks.clone(), ..request },
        &arguments.options,
        response,
    )? {
        locks.iter().try_for_each(|lock| renew(settings, &streams, lock, response))?;
    }
    Ok(())
}

/// A kustomization's lock would bring the old selectors back with the next build. It is renewed from the cluster,
/// and not from the manifests, so that a workload which `--only` has left alone stays pinned.
fn renew(settings: &Settings, streams: &[Stream], lock: &str, response: &mut Response) -> Result<()> {
    let options = run::Options { live: true, ..settings.options.clone() };
    let mut locking = Response::default();
    let before = std::fs::read(lock).ok();
    let mode = lock::Mode { update: true, check: false };
    lock::write(&Settings::read(settings.system, &options)?, streams, Some(lock), mode, &mut locking)?;
    response.findings.extend(locking.findings.into_iter().filter(|finding| finding.is_error()));
    if std::fs::read(lock).ok() != before {
        run::say(settings.system, &format!("Updated {lock}. Commit it before the next build."))?;
    }
    Ok(())
}
