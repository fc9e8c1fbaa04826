//! The `lock` command. It records a render's selectors and other immutable fields as they will be applied, after any
//! repair, in a SelectorLock file that later runs use as their baseline.

use std::sync::Arc;

use indexmap::IndexMap;

use super::arguments::LockArgs;
use crate::baseline::{Lock, Snapshot};
use crate::finding::judge;
use crate::immutable::{self, Unparsed};
use crate::input::{Render, Stream};
use crate::model::{Id, Kinds, Object};
use crate::problem::{Error, Problem, Result, Rule, listed};
use crate::repair::Purpose;
use crate::run::Settings;
use crate::run::delivery::Response;
use crate::system::files;
use crate::yaml::Source;

pub fn run(settings: &Settings, arguments: &LockArgs, response: &mut Response) -> Result<()> {
    let output = arguments.output.as_deref().filter(|path| !files::is_stdout(path));
    if output.is_none() && (arguments.check || arguments.update) {
        let option = if arguments.check { "--check" } else { "--update" };
        return Err(Error::new(format!(
            "`{option}` works on an existing lock file, so it needs `--output FILE`"
        )));
    }
    // Read the render before `write` takes the file lock, so that a slow renderer does not keep other runs waiting.
    let streams = super::manifests_at(settings, &arguments.render.paths)?;
    write(settings, &streams, output, LockMode { update: arguments.update, check: arguments.check }, response)
}

/// The `--update` and `--check` options of `lock`.
#[derive(Clone, Copy, Default)]
pub struct LockMode {
    pub update: bool,
    pub check: bool,
}

/// Builds the lock for these manifests and writes it to the file `output`, or to stdout if `output` is `None`.
///
/// An existing lock serves as a baseline and keeps its selectors, unless `mode.update` is set. With `mode.check`
/// nothing is written, and an outdated lock is reported as a finding.
pub fn write(
    settings: &Settings,
    streams: &[Stream],
    output: Option<&str>,
    mode: LockMode,
    response: &mut Response,
) -> Result<()> {
    let Settings { system, kinds, .. } = settings;
    let render = Render::of(streams, kinds, settings.host)?.unless_empty()?;
    let mut guard = settings.guard(&render, settings.live_cluster(&render)?.as_ref(), output, response)?;
    let _file_lock = match output {
        Some(path) if !mode.check => Some(files::lock_file(*system, path)?),
        _ => None,
    };
    // The existing file is read even for `--update`, which must not overwrite a lock in a newer format, or a file
    // that is not a lock at all.
    let existing = output.map(|path| files::read_if_present(*system, path)).transpose()?.flatten();
    let (stream, earlier) = existing.map(|source| read_lock(source, kinds)).transpose()?.unzip();
    if !mode.update
        && let Some(stream) = stream
    {
        guard.files.push(Snapshot::of_files(&stream.source.name.clone(), &[stream], kinds)?);
    }
    let baseline = guard.baseline_for(&render)?;
    let mut plan = guard.plan_against(&render, &baseline, Purpose::Lock);
    let as_applied = |(position, object)| Object {
        id: Id::clone(&baseline.ids[position]),
        ..plan.edited(position, object).into_owned()
    };
    let mut applied: Vec<_> = render.objects.iter().enumerate().map(as_applied).collect();
    for object in Unparsed::as_running(streams, kinds).objects {
        let id =
            baseline.immutable.id_of(&object.id, object.kind.is_cluster_wide).unwrap_or(object.id.clone());
        applied.push(Object { id, ..object });
    }
    let verdict = guard.judge(&render, &mut plan);
    (response.findings, response.workloads) = (verdict.findings, plan.workloads);
    if verdict.is_refused {
        return Ok(());
    }
    let mut lock = Lock::of(&applied, kinds);
    if !mode.update
        && let Some(earlier) = earlier.clone()
    {
        let namespaces: IndexMap<_, _> = applied
            .iter()
            .map(|Object { id, .. }| ((id.kind.as_str(), id.name.as_str()), &id.namespace))
            .collect();
        let place = |kind: &str, name: &str| {
            if immutable::row_of(kinds, None, kind).is_some_and(|row| row.kind.is_cluster_wide) {
                return None;
            }
            settings.namespace().map(String::from).or_else(|| (*namespaces.get(&(kind, name))?).clone())
        };
        let recreated =
            applied.iter().filter(|object| !object.is_hook() && !render.host.updates_in_place(object));
        lock = lock.refreshing(earlier, place, &recreated.map(|object| &object.id).collect::<Vec<_>>());
    }
    match output {
        None => response.output = lock.to_yaml().into_bytes(),
        Some(_) if earlier.as_ref() == Some(&lock) => {}
        Some(path) if mode.check => {
            let outdated = Vec::from_iter(outdated(path, &lock, earlier.as_ref()));
            response.findings.extend(judge(outdated, &settings.config.spec).findings)
        }
        Some(path) => files::write(*system, path, lock.to_yaml().as_bytes())?,
    }
    Ok(())
}

/// Returns the problem that `--check` reports if the stored lock is missing or differs from the fresh `lock`.
fn outdated(path: &str, lock: &Lock, stored: Option<&Lock>) -> Option<Problem> {
    let problem = match stored.map(|stored| lock.differences_from(stored)) {
        None => Problem::new(Rule::LockOutdated, format!("{path} does not exist")),
        Some(differences) if differences.is_empty() => return None,
        Some(differences) => Problem::new(Rule::LockOutdated, format!("{path} is out of date"))
            .note("differs in", listed(differences)),
    };
    Some(problem.with_help("run the same command without `--check`, and commit the lock"))
}

/// Parses an existing output file. Fails unless the file is exactly one SelectorLock document.
fn read_lock(source: Arc<Source>, kinds: &Kinds) -> Result<(Stream, Lock)> {
    let stream = Stream::read_all(source)?;
    let first_lock = stream.roots_of_kind("SelectorLock").next();
    let root = match first_lock {
        Some(root) if stream.roots().count() == 1 => root,
        _ => {
            let name = &stream.source.name;
            return Err(Error::new(format!("{name} is not a SelectorLock, so it is not overwritten")));
        }
    };
    Ok((stream, Lock::read(&root, kinds)?))
}
