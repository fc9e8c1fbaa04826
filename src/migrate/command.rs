//! What `migrate` and `helm migrate` share: shows a migration's plan, and once confirmed carries it out.

use std::time::Duration;

use indexmap::IndexSet;

use super::MigrationRequest;
use crate::finding::judge;
use crate::input::Render;
use crate::migrate::plan::{Consent, Migration, Refusal, WantedSelector};
use crate::migrate::run::{
    Contents, Journal, JournalFile, JournalSecrets, Progress, Stop, Store, affected, preflight,
    take_all_steps,
};
use crate::migrate::text;
use crate::model::Object;
use crate::output::inert;
use crate::problem::{Error, Problem, Result, Rule, counted, listed};
use crate::run::MigrationOptions;
use crate::run::Settings;
use crate::run::delivery::{REFUSED, Response};
use crate::run::say;
use crate::system::{Channel, files, native};

/// Returns whether the cluster now has what was asked for: it was migrated, or it needed no migration.
pub fn carry_out(
    settings: &Settings,
    mut request: MigrationRequest,
    options: &MigrationOptions,
    response: &mut Response,
) -> Result<bool> {
    let timeout = humantime::parse_duration(&options.timeout)
        .map_err(|error| Error::new(format!("`--timeout`: {error}")))?;
    request.wanted = WantedSelector::only(request.wanted, &options.only)?;
    let Refusal { reason, help } =
        match (Run { settings, request: &request, options, timeout }).migrate(response) {
            Ok(is_done) => return Ok(is_done),
            Err(Stop::WorkloadGone) => return Ok(false),
            Err(Stop::Failed(error) | Stop::Conflict(error)) => return Err(error),
            Err(Stop::Refused(refusal)) => refusal,
            Err(Stop::Interrupted) => Refusal {
                reason: "it was told to stop".into(),
                help: "run the same command again to finish the migration",
            },
        };
    let _ = settings
        .system
        .write(Channel::Stderr, format!("error: {}\n  = help: {help}\n", inert(&reason)).as_bytes());
    response.exit_code = Some(REFUSED);
    Ok(false)
}

struct Run<'r> {
    settings: &'r Settings<'r>,
    request: &'r MigrationRequest<'r>,
    options: &'r MigrationOptions,
    timeout: Duration,
}

impl Run<'_> {
    fn migrate(&self, response: &mut Response) -> Progress<bool> {
        let (system, MigrationRequest { cluster, wanted, .. }) = (self.settings.system, self.request);
        self.say([format!("In context {}:", cluster.context)])?;
        let mut resumed = IndexSet::new();
        for journal in self.request.unfinished(system, self.options.journal.as_deref())? {
            self.say([format!("Resuming the migration in {}.", journal.place())])?;
            resumed.extend(journal.contents.migration.moves.iter().map(|planned| planned.id.clone()));
            if !self.confirm_and_carry_out(journal)? {
                return Ok(false);
            }
        }
        let mut is_done = !resumed.is_empty();
        let others: Vec<_> = wanted.iter().filter(|asked| !resumed.contains(&asked.id)).cloned().collect();
        if (!is_done || !others.is_empty())
            && let Some(journal) = self.plan(&others, is_done, response)?
        {
            is_done = self.confirm_and_carry_out(journal)?;
        }
        if is_done {
            self.say(self.request.then.clone().or(self.pins_that_are_left()?))?;
        }
        // Without `--yes`, a run that finds nothing to do has not been allowed to change anything either.
        Ok(is_done || (self.options.yes && response.findings.is_empty()))
    }

    /// False if the user does not want to go ahead.
    fn confirm_and_carry_out(&self, mut journal: Journal) -> Progress<bool> {
        let Contents { migration, steps_done, .. } = &journal.contents;
        self.say(text::steps(migration, *steps_done, self.settings.options.verbose))?;
        if !self.options.yes && !native::is_confirmed(self.settings.system) {
            self.say(["Nothing was changed. To go ahead, run the same command with --yes."])?;
            return Ok(false);
        }
        journal.claim(self.settings.system)?;
        self.say([format!("The journal is in {}.", journal.place())])?;
        take_all_steps(&mut journal, &self.request.cluster, self.timeout, self.settings.system)?;
        self.say(["Done."])?;
        self.say(self.what_holds_the_old_selectors(&journal.contents.migration))?;
        self.say(&journal.contents.warnings)?;
        journal.close().map(|()| true)
    }

    /// For a Helm release, whether plain Helm can upgrade it now.
    fn pins_that_are_left(&self) -> Result<Option<String>> {
        let Some(scope) = self.request.pins.as_ref().filter(|scope| scope.release.is_some()) else {
            return Ok(None);
        };
        let pinned = scope.pinned_workloads(self.settings, &self.request.cluster)?;
        Ok(Some(if pinned.is_empty() {
            "The release needs no pin any more, so plain Helm can upgrade it.".to_owned()
        } else {
            format!(
                "Still pinned: {}. So go on upgrading the release through selector-guard.",
                listed(pinned.iter().map(|workload| &workload.id))
            )
        }))
    }

    /// Prints the plan, all but its steps. `None` if there is nothing to move, which `has_resumed` leaves unsaid.
    fn plan(
        &self,
        wanted: &[WantedSelector],
        has_resumed: bool,
        response: &mut Response,
    ) -> Progress<Option<Journal>> {
        let (MigrationRequest { cluster, .. }, kinds) = (self.request, &self.settings.kinds);
        let render = self.request.objects();
        let (live, not_compared) = affected::read(cluster, wanted, render, kinds)?;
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
        let migration = Migration::plan(wanted, render, &live, kinds, consent)?;
        if migration.moves.is_empty() && has_resumed {
            return Ok(None);
        }
        let refusals = self.remaining_refusals(&migration)?;
        if migration.moves.is_empty() {
            self.say([self.nothing_to_move(&live, !refusals.is_empty())])?;
            response.findings = judge(refusals, &self.settings.config.spec).findings;
            return Ok(None);
        }
        preflight::check(cluster, &migration, self.options.journal.is_none())?;
        let (outsiders, has_render) = (migration.outsiders(render, &live), self.request.render.is_some());
        let mut warnings: Vec<_> = text::warnings(&outsiders, has_render).collect();
        warnings.extend(
            migration
                .left_alone
                .iter()
                .map(|id| format!("warning: {id} is left as it is, and may lose its pods")),
        );
        warnings.extend(text::side_effects(&migration));
        if !refusals.is_empty() {
            let objects: IndexSet<_> = refusals.iter().filter_map(Problem::object_id).collect();
            warnings.push(format!(
                "warning: the render will still be refused for {}; `selector-guard check --live` says why",
                listed(objects)
            ));
        }
        self.say(text::overview(&migration, render))?;
        self.say(text::safe_outsiders(&outsiders).filter(|_| has_render))?;
        self.say(&warnings)?;
        let store = match &self.options.journal {
            Some(path) => Store::File(JournalFile::new(path)),
            None => Store::Cluster(JournalSecrets::new(cluster, &migration).into()),
        };
        Ok(Some(Journal::new(Contents::new(cluster, migration, warnings), store)))
    }

    /// What the API server would say to the render even after the migration.
    fn remaining_refusals(&self, migration: &Migration) -> Result<Vec<Problem>> {
        let Some(render) = &self.request.render else { return Ok(Vec::new()) };
        let problems = match self.settings.check_against(&self.request.cluster, render, Vec::new()) {
            Ok(mut plan) => plan.take_problems(),
            // A role that is enough to migrate need not let the render's other kinds be listed.
            Err(error) => vec![Problem::new(Rule::NotCompared, error.to_string())],
        };
        let (mut refusals, others): (Vec<_>, Vec<_>) =
            problems.into_iter().partition(|problem| problem.risk.is_sure_refusal());
        if migration.moves.is_empty() {
            let about_the_run = others.iter().filter(|problem| problem.object_id().is_none());
            self.say(about_the_run.map(|problem| format!("note: {}", problem.message)))?;
        }
        let moved: IndexSet<_> = migration.moves.iter().map(|planned| &planned.id).collect();
        refusals.retain(|refusal| refusal.object_id().is_none_or(|id| !moved.contains(id)));
        Ok(refusals)
    }

    fn nothing_to_move(&self, live: &[Object], is_refused: bool) -> String {
        let MigrationRequest { wanted, render, then, .. } = self.request;
        if self.request.pins.is_some() && wanted.is_empty() {
            return "Nothing to migrate: no workload here is marked as pinned. A pin gets its mark from an upgrade with `selector-guard helm` or `--live`.".into();
        }
        let live: IndexSet<_> = live.iter().map(|object| &object.id).collect();
        let (running, absent): (Vec<_>, Vec<_>) =
            wanted.iter().map(|asked| &asked.id).partition(|id| live.contains(id));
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
        let may_be_pinned = then.is_none() && render.as_ref().is_some_and(Render::is_from_helm);
        let hint = " A render that came through selector-guard is pinned already; `selector-guard helm migrate RELEASE CHART` renders without the pin.";
        format!("Nothing to migrate: {compared}.{}", if may_be_pinned { hint } else { "" })
    }

    /// Advice for what this user has: a Helm release, pins in the config, or a lock or patches nearby.
    fn what_holds_the_old_selectors(&self, migration: &Migration) -> Vec<String> {
        let (system, spec) = (self.settings.system, &self.settings.config.spec);
        let mut lines = Vec::new();
        if migration.moves.iter().any(|planned| {
            !planned.original["metadata"]["annotations"]["meta.helm.sh/release-name"].is_null()
        }) {
            lines.push("A rollback across this change would be half-applied. `selector-guard helm rollback` refuses it, and gives the way back.".into());
        }
        lines.extend((!spec.pins.is_empty()).then(|| {
            "Take these workloads out of `spec.pins`, which would bring the old selectors back.".into()
        }));
        let mut nearby = system.list(".").ok().flatten().unwrap_or_default();
        nearby.retain(|name| name.ends_with(".yaml") || name.ends_with(".yml"));
        for name in spec.baseline.iter().chain(&nearby).collect::<IndexSet<_>>() {
            let Ok(source) = files::read(system, name) else { continue };
            let has = |text: &str| {
                source.text.contains(text)
                    && migration.moves.iter().any(|planned| source.text.contains(&planned.id.name))
            };
            let is_renewed = |lock: &String| files::identity(system, lock) == files::identity(system, name);
            if self.request.locks.iter().any(is_renewed) {
                continue;
            }
            if has("kind: SelectorLock") {
                lines.push(format!("{name} would bring the old selectors back. Renew it from the new render: selector-guard lock --update --output {name}"));
            } else if has("`selector-guard patches`") {
                lines.push(format!("{name} would bring the old selectors back. Write it afresh with `selector-guard patches`."));
            } else if has("pins:") && has("kind: SelectorGuard") && spec.pins.is_empty() {
                lines.push(format!("Take these workloads out of `spec.pins` in {name}, which would bring the old selectors back."));
            }
        }
        lines
    }

    fn say(&self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        lines.into_iter().try_for_each(|line| say(self.settings.system, line.as_ref()))
    }
}
