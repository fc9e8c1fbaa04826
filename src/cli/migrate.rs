//! The `migrate` command. It works out from its arguments which workloads should get which selectors, and hands that
//! request to the `migrate` module.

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

/// Runs the migration. If the argument is a kustomization with a lock, the lock is updated afterwards.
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
            return Err(Error::new(
                "`--selector` needs exactly one workload as KIND/NAME, such as deployment/web",
            ));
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
        locks.iter().try_for_each(|lock| update_lock(settings, &streams, lock, response))?;
    }
    Ok(())
}

/// Updates a kustomization's lock, which would otherwise bring the old selectors back with the next build. The
/// selectors are taken from the cluster rather than from the manifests, so that a workload that `--only` left out
/// stays pinned.
fn update_lock(settings: &Settings, streams: &[Stream], lock: &str, response: &mut Response) -> Result<()> {
    let options = run::Options { live: true, ..settings.options.clone() };
    let mut locking = Response::default();
    let before = std::fs::read(lock).ok();
    let mode = lock::LockMode { update: true, check: false };
    lock::write(&Settings::read(settings.system, &options)?, streams, Some(lock), mode, &mut locking)?;
    response.findings.extend(locking.findings.into_iter().filter(|finding| finding.is_error()));
    if std::fs::read(lock).ok() != before {
        run::say(settings.system, &format!("Updated {lock}. Commit it before the next build."))?;
    }
    Ok(())
}
