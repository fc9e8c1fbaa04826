//! `migrate`: shows a migration's plan, and once confirmed carries it out.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use indexmap::IndexSet;

use super::arguments::{MigrateArgs, MigrationOptions};
use super::delivery::{REFUSED, Response};
use super::settings::Settings;
use crate::cluster::Cluster;
use crate::finding::{Error, Finding, Result, Rule, counted, listed};
use crate::helm::post_render::is_helms_render;
use crate::input::Render;
use crate::migrate::plan::{Complaints, Consent, Migration, Refusal, Wish};
use crate::migrate::run::{Journal, Progress, Runner, Stop, preflight, say, survey};
use crate::migrate::text;
use crate::model::Object;
use crate::output::inert;
use crate::system::{Channel, System, files, native};

const AFTERWARDS: &str = "\
A lock, pins or patches that hold the old values would now bring them back. Update them:
  a lock:   selector-guard lock --update --output FILE, on the new render
  pins:     remove them from `spec.pins`
  patches:  delete the file's entries for these workloads, or write it afresh with `selector-guard patches`
A rollback across this change would be half-applied. `selector-guard helm rollback` refuses it, and gives the way back.";

/// What is to be migrated, and where.
pub struct Request<'r> {
    pub cluster: Cluster,
    pub wishes: Vec<Wish>,
    pub render: Option<Render<'r>>,
    /// What to do once it is done, if the caller knows.
    pub then: Option<String>,
}

impl<'r> Request<'r> {
    pub fn of_render(cluster: Cluster, mut render: Render<'r>) -> Self {
        for object in &mut render.objects {
            object.id.namespace.get_or_insert_with(|| cluster.namespace.clone());
        }
        Self { cluster, wishes: Wish::all_in(&render.objects), render: Some(render), then: None }
    }

    fn objects(&self) -> &[Object] {
        self.render.as_ref().map_or(&[], |render| &render.objects)
    }
}

pub fn run(settings: &Settings, arguments: &MigrateArgs, response: &mut Response) -> Result<()> {
    let streams;
    let without_render = |cluster, wishes| Request { cluster, wishes, render: None, then: None };
    let request = match (&arguments.from_errors, &arguments.selector, &arguments.paths[..]) {
        (Some(log), ..) => {
            let cluster = settings.connect(false)?;
            let wishes = wishes_in_log(settings.system, log, &cluster.namespace)?;
            without_render(cluster, wishes)
        }
        (None, Some(selector), [workload]) => {
            let cluster = settings.connect(false)?;
            let wish = Wish::parse(workload, selector, &cluster.namespace)?;
            without_render(cluster, vec![wish])
        }
        (None, Some(_), _) => {
            return Err(Error::new("`--selector` goes with one KIND/NAME, such as deployment/web"));
        }
        (None, None, paths) => {
            streams = files::streams(settings.system, paths, &settings.kinds)?;
            let render = Render::of(&streams, &settings.kinds)?.unless_empty()?;
            Request::of_render(settings.connect(is_helms_render(&render))?, render)
        }
    };
    carry_out(settings, request, &arguments.manner, response)
}

fn wishes_in_log(system: &dyn System, path: &str, namespace: &str) -> Result<Vec<Wish>> {
    let log = files::read(system, path)?;
    let Complaints { wishes, unusable } = Complaints::read(&log.text, namespace);
    let help =
        "a StatefulSet's error never shows its selector; give that with `migrate KIND/NAME --selector`";
    let unusable = (!unusable.is_empty())
        .then(|| format!("the errors about these show no selector: {}", unusable.join(", ")));
    match unusable {
        Some(cause) if wishes.is_empty() => {
            return Err(Error::new(format!("{}: {cause}", log.name)).with_help(help));
        }
        None if wishes.is_empty() => {
            return Err(Error::new(format!(
                "{} has no `field is immutable` error about a workload's selector",
                log.name
            )));
        }
        Some(cause) => say(system, &format!("warning: {cause}; {help}"))?,
        None => {}
    }
    Ok(wishes)
}

pub fn carry_out(
    settings: &Settings,
    mut request: Request,
    options: &MigrationOptions,
    response: &mut Response,
) -> Result<()> {
    let timeout = humantime::parse_duration(&options.timeout)
        .map_err(|error| Error::new(format!("`--timeout`: {error}")))?;
    request.wishes = Wish::only(request.wishes, &options.only)?;
    match (Run { settings, request: &request, options, timeout }).migrate(response) {
        Ok(()) => Ok(()),
        Err(Stop::Failed(error)) => Err(error),
        Err(Stop::Refused(Refusal { reason, help })) => {
            let _ = settings
                .system
                .write(Channel::Stderr, format!("error: {}\n  = help: {help}\n", inert(&reason)).as_bytes());
            response.exit_code = Some(REFUSED);
            Ok(())
        }
    }
}

struct Run<'r> {
    settings: &'r Settings<'r>,
    request: &'r Request<'r>,
    options: &'r MigrationOptions,
    timeout: Duration,
}

impl Run<'_> {
    fn migrate(&self, response: &mut Response) -> Progress {
        let (system, Request { cluster, wishes, .. }) = (self.settings.system, self.request);
        self.say([format!("In context {}:", cluster.context)])?;
        let path = self.options.journal.clone().unwrap_or_else(|| Journal::default_path(cluster, wishes));
        let unfinished = Journal::open(system, &path, cluster, wishes)?;
        let is_resumed = unfinished.is_some();
        let mut journal = if let Some(journal) = unfinished {
            self.say([format!("Resuming the migration in {path}.")])?;
            journal
        } else {
            let Some(journal) = self.plan(path, response)? else { return Ok(()) };
            journal
        };
        self.say(text::steps(&journal.migration, journal.steps_done, self.settings.options.verbose))?;
        if !self.options.yes && !is_confirmed(system) {
            return Ok(self.say(["Nothing was changed. To go ahead, run the same command with --yes."])?);
        }
        let _claim = journal.claim(system, is_resumed)?;
        self.take_steps(&mut journal)?;
        self.say(["Done."].into_iter().chain(AFTERWARDS.lines()).chain(self.request.then.as_deref()))?;
        self.say(&journal.warnings)?;
        Ok(journal.close()?)
    }

    /// Prints the plan, all but its steps. `None` if there is nothing to move.
    fn plan(&self, path: String, response: &mut Response) -> Progress<Option<Journal>> {
        let (Request { cluster, wishes, .. }, kinds) = (self.request, &self.settings.kinds);
        let render = self.request.objects();
        let (live, not_compared) = survey::take(cluster, wishes, render, kinds)?;
        if !not_compared.is_empty() {
            self.say([format!(
                "Not compared, since this account may not read them: {}.",
                not_compared.join(", ")
            )])?;
        }
        let consent = Consent {
            accepted: &self.settings.config.spec.accept,
            to_overlap: self.options.allow_overlap,
            to_expand_claims: self.options.expand_claims,
        };
        let migration = Migration::plan(wishes, render, &live, kinds, consent)?;
        let refusals = self.remaining_refusals(&migration)?;
        if migration.moves.is_empty() {
            self.say([self.nothing_to_move(&live, !refusals.is_empty())])?;
            response.findings = refusals;
            return Ok(None);
        }
        preflight::check(cluster, &migration)?;
        let (outsiders, has_render) = (migration.outsiders(render, &live), self.request.render.is_some());
        let mut warnings: Vec<_> = text::warnings(&outsiders, has_render).collect();
        warnings.extend(
            migration
                .left_alone
                .iter()
                .map(|id| format!("warning: {id} is left as it is, and may lose its pods")),
        );
        if !refusals.is_empty() {
            let objects: IndexSet<_> = refusals.iter().filter_map(Finding::object_id).collect();
            warnings.push(format!(
                "warning: the render will still be refused for {}; `selector-guard check --live` says why",
                listed(objects)
            ));
        }
        self.say(text::overview(&migration, render))?;
        self.say(text::safe_outsiders(&outsiders).filter(|_| has_render))?;
        self.say(&warnings)?;
        Ok(Some(Journal::new(path, cluster, migration, warnings)))
    }

    /// What the API server would say to the render even after the migration.
    fn remaining_refusals(&self, migration: &Migration) -> Result<Vec<Finding>> {
        let Some(render) = &self.request.render else { return Ok(Vec::new()) };
        let mut findings = match self.settings.check_against(&self.request.cluster, render) {
            Ok(findings) => findings,
            // A role that is enough to migrate need not let the render's other kinds be listed.
            Err(error) => vec![Finding::new(Rule::NotCompared, error.to_string())],
        };
        let unread = findings
            .iter()
            .filter(|finding| finding.rule == Rule::NotCompared && finding.object_id().is_none());
        self.say(
            unread.filter(|_| migration.moves.is_empty()).map(|finding| format!("note: {}", finding.message)),
        )?;
        findings.retain(|finding| {
            use Rule::{ImmutableField, SelectorChanged, SelectorInvalid, SelectorMismatch};
            matches!(finding.rule, SelectorChanged | ImmutableField | SelectorInvalid | SelectorMismatch)
                && migration.moves.iter().all(|planned| finding.object_id() != Some(&planned.id))
        });
        Ok(findings)
    }

    fn nothing_to_move(&self, live: &[Object], is_refused: bool) -> String {
        let Request { wishes, render, then, .. } = self.request;
        let live: IndexSet<_> = live.iter().map(|object| &object.id).collect();
        let (running, absent): (Vec<_>, Vec<_>) =
            wishes.iter().map(|wish| &wish.id).partition(|id| live.contains(id));
        let mut compared =
            format!("compared {} with the cluster", counted(running.len(), "running workload"));
        if !running.is_empty() {
            compared += &format!(
                ", and found the selector and the other immutable fields as asked: {}",
                listed(running)
            );
        }
        if !absent.is_empty() {
            compared += &format!(". Not running: {}", listed(absent));
        }
        if is_refused {
            return format!(
                "The render would be refused, for something that this does not move; {compared}."
            );
        }
        let may_be_pinned = then.is_none() && render.as_ref().is_some_and(is_helms_render);
        let hint = " A render that came through selector-guard is pinned already; `selector-guard helm migrate RELEASE CHART` renders without the pin.";
        format!("Nothing to migrate: {compared}.{}", if may_be_pinned { hint } else { "" })
    }

    fn take_steps(&self, journal: &mut Journal) -> Progress {
        journal.save()?;
        let steps = journal.migration.steps();
        for (position, step) in steps.iter().enumerate().skip(journal.steps_done) {
            let (number, total) = (position + 1, steps.len());
            self.say([format!("[{number}/{total}] {}", journal.migration.describe(*step))])?;
            let mut runner = Runner {
                cluster: &self.request.cluster,
                journal,
                timeout: self.timeout,
                system: self.settings.system,
            };
            if let Err(stop) = runner.take(*step) {
                let _ = self.say([format!(
                    "Stopped in step {number} of {total}; those before it are done. The same command goes on from here, using {}.",
                    journal.path
                )]);
                return Err(stop);
            }
            journal.steps_done = position + 1;
            journal.save()?;
        }
        Ok(())
    }

    fn say(&self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        lines.into_iter().try_for_each(|line| say(self.settings.system, line.as_ref()))
    }
}

/// Asks on the terminal itself, since stdin may have been the render.
fn is_confirmed(system: &dyn System) -> bool {
    let mut answer = String::new();
    system.is_terminal(Channel::Stdout)
        && system.write(Channel::Stdout, b"Go ahead? [y/N] ").is_ok()
        && File::open(native::TERMINAL_DEVICE)
            .and_then(|terminal| BufReader::new(terminal).read_line(&mut answer))
            .is_ok()
        && matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes")
}
