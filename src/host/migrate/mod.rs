//! `migrate`: shows a migration's plan, and once confirmed carries it out.

mod journal;
mod objects;
mod preflight;
mod runner;
mod survey;

use std::fs::File;
use std::io::{BufRead, BufReader};

use self::journal::Journal;
use self::runner::Runner;
use super::cli::MigrateArgs;
use super::cluster::{Cluster, Failure};
use super::delivery::{REFUSED, Response};
use super::native::TERMINAL_DEVICE;
use super::settings::Settings;
use super::{Channel, Host, files};
use crate::error::{Error, Result};
use crate::migration::{Migration, Refusal, Wish};
use crate::object::Object;
use crate::report::inert;

const AFTERWARDS: &str = "\
A lock, pins or patches that hold the old selector would now bring it back. Update them:
  a lock:   selector-guard lock --update --output FILE, on the new render
  pins:     remove them from `spec.pins`
  patches:  delete the file's entries for these workloads, or write it afresh with `selector-guard patches`
A rollback to a release with the old selector will fail.";

/// Why a migration ends early.
enum Stop {
    Refused(Refusal),
    Failed(Error),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure.error)
    }
}

type Progress<T = ()> = std::result::Result<T, Stop>;

pub fn run(settings: &Settings, arguments: &MigrateArgs, response: &mut Response) -> Result<()> {
    match migrate(settings, arguments) {
        Ok(()) => Ok(()),
        Err(Stop::Failed(error)) => Err(error),
        Err(Stop::Refused(Refusal { reason, help })) => {
            let _ = settings
                .host
                .write(Channel::Stderr, format!("error: {}\n  = help: {help}\n", inert(&reason)).as_bytes());
            response.exit_code = Some(REFUSED);
            Ok(())
        }
    }
}

fn migrate(settings: &Settings, arguments: &MigrateArgs) -> Progress {
    let host = settings.host;
    let timeout = humantime::parse_duration(&arguments.timeout)
        .map_err(|error| Error::new(format!("`--timeout`: {error}")))?;
    let (cluster, wishes, render) = read_request(settings, arguments)?;
    say(host, &format!("In context {}:", cluster.context))?;
    let path = arguments.journal.clone().unwrap_or_else(|| Journal::default_path(&cluster, &wishes));
    let mut journal = if let Some(journal) = Journal::open(host, &path, &cluster, &wishes)? {
        say(host, &format!("Resuming the migration in {path}."))?;
        journal
    } else {
        let live = survey::take(&cluster, &wishes, &render, &settings.kinds)?;
        let migration = Migration::plan(&wishes, &render, &live, &settings.kinds)?;
        if migration.moves.is_empty() {
            return Ok(say(
                host,
                "Nothing to migrate: every workload that is running has its selector already.",
            )?);
        }
        preflight::check(&cluster, &migration)?;
        Journal::new(path, &cluster, migration)
    };
    show_plan(host, &journal)?;
    if !arguments.yes && !is_confirmed(host) {
        return Ok(say(host, "Nothing was changed. To go ahead, run the same command with --yes.")?);
    }
    journal.save()?;
    let steps = journal.migration.steps();
    for (position, step) in steps.iter().enumerate().skip(journal.steps_done) {
        let description = journal.migration.describe(*step);
        say(host, &format!("[{}/{}] {description}", position + 1, steps.len()))?;
        Runner { cluster: &cluster, journal: &mut journal, timeout, host }.take(*step).inspect_err(|_| {
            let state = format!("Stopped in step {} of {}; those before it are done. The same command goes on from here, using {}.", position + 1, steps.len(), journal.path);
            let _ = say(host, &state);
        })?;
        journal.steps_done = position + 1;
        journal.save()?;
    }
    say(host, "Done.")?;
    AFTERWARDS.lines().try_for_each(|line| say(host, line))?;
    Ok(journal.close()?)
}

fn read_request(settings: &Settings, arguments: &MigrateArgs) -> Result<(Cluster, Vec<Wish>, Vec<Object>)> {
    match (&arguments.selector, &arguments.paths[..]) {
        (Some(selector), [workload]) => {
            let cluster = Cluster::for_render(settings, false)?;
            let wish = Wish::parse(workload, selector, &cluster.namespace)?;
            Ok((cluster, vec![wish], Vec::new()))
        }
        (Some(_), _) => Err(Error::new("`--selector` goes with one KIND/NAME, such as deployment/web")),
        (None, paths) => {
            let mut render = files::render(settings.host, paths, &settings.kinds)?;
            let cluster = Cluster::for_render(settings, render.is_from_helm)?;
            for object in &mut render.objects {
                object.id.namespace.get_or_insert_with(|| cluster.namespace.clone());
            }
            Ok((cluster, Wish::all_in(&render.objects), render.objects))
        }
    }
}

fn show_plan(host: &dyn Host, journal: &Journal) -> Result<()> {
    for planned in &journal.migration.moves {
        [planned.id.to_string(), format!("  from {}", planned.from), format!("  to   {}", planned.to)]
            .iter()
            .try_for_each(|line| say(host, line))?;
    }
    say(host, "Plan:")?;
    journal.migration.steps().into_iter().enumerate().try_for_each(|(position, step)| {
        let mark = if position < journal.steps_done { " (done)" } else { "" };
        say(host, &format!("  {}. {}{mark}", position + 1, journal.migration.describe(step)))
    })
}

/// Asks on the terminal itself, since stdin may have been the render.
fn is_confirmed(host: &dyn Host) -> bool {
    let mut answer = String::new();
    host.is_terminal(Channel::Stdout)
        && host.write(Channel::Stdout, b"Go ahead? [y/N] ").is_ok()
        && File::open(TERMINAL_DEVICE)
            .and_then(|terminal| BufReader::new(terminal).read_line(&mut answer))
            .is_ok()
        && matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes")
}

fn say(host: &dyn Host, line: &str) -> Result<()> {
    host.write(Channel::Stdout, (inert(line) + "\n").as_bytes())
        .map_err(|error| files::cannot("write to", "stdout", &error))
}
