//! The flow that `migrate` and `helm migrate` share: resume any unfinished migration, plan the rest, show the plan,
//! and carry it out once the user confirms.

use std::time::Duration;

use indexmap::IndexSet;

use super::MigrationRequest;
use crate::finding::judge;
use crate::input::Render;
use crate::migrate::plan::{Consent, Migration, Refusal, WantedSelector};
use crate::migrate::run::{
    Contents, Journal, JournalFile, JournalSecrets, MigrationResult, Stop, Store, affected, preflight,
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

/// Plans and runs the requested migration. A refusal or an interruption is printed here, and sets exit code 1.
///
/// Returns true if the caller may go on to update lock files: either the migration has finished, or `--yes` was
/// given and there was nothing to migrate and nothing to report.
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
        match (MigrationRun { settings, request: &request, options, timeout }).migrate(response) {
            Ok(is_done) => return Ok(is_done),
            Err(Stop::WorkloadGone) => return Ok(false),
            Err(Stop::Failed(error) | Stop::Conflict(error)) => return Err(error),
            Err(Stop::Refused(refusal)) => refusal,
            Err(Stop::Interrupted) => Refusal {
                reason: "the migration was interrupted by Ctrl-C or SIGTERM".into(),
                help: "run the same command again to finish the migration",
            },
        };
    let _ = settings
        .system
        .write(Channel::Stderr, format!("error: {}\n  = help: {help}\n", inert(&reason)).as_bytes());
    response.exit_code = Some(REFUSED);
    Ok(false)
}

/// One invocation of `migrate` or `helm migrate`.
struct MigrationRun<'r> {
    settings: &'r Settings<'r>,
    request: &'r MigrationRequest<'r>,
    options: &'r MigrationOptions,
    timeout: Duration,
}

impl MigrationRun<'_> {
    /// Finishes any interrupted migrations of these workloads, and then migrates the remaining workloads. The result
    /// means the same as that of [`carry_out`].
    fn migrate(&self, response: &mut Response) -> MigrationResult<bool> {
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
            self.say(self.request.next_step.clone().or(self.pins_that_are_left()?))?;
        }
        // If there was nothing to migrate, the user was never asked. The caller may then change lock files only with
        // `--yes`.
        Ok(is_done || (self.options.yes && response.findings.is_empty()))
    }

    /// Prints the steps, asks for confirmation, and takes the steps. Returns false if the user does not confirm.
    fn confirm_and_carry_out(&self, mut journal: Journal) -> MigrationResult<bool> {
        let Contents { migration, steps_done, .. } = &journal.contents;
        self.say(text::steps(migration, *steps_done, self.settings.options.verbose))?;
        if !self.options.yes && !native::is_confirmed(self.settings.system) {
            self.say(["Nothing was changed. To go ahead, run the same command with --yes."])?;
            return Ok(false);
        }
        journal.acquire(self.settings.system)?;
        self.say([format!(
            "The journal, which lets an interrupted migration resume, is in {}.",
            journal.place()
        )])?;
        take_all_steps(&mut journal, &self.request.cluster, self.timeout, self.settings.system)?;
        self.say(["Done."])?;
        self.say(self.advice_on_old_selectors(&journal.contents.migration))?;
        self.say(&journal.contents.warnings)?;
        journal.close().map(|()| true)
    }

    /// After `helm migrate RELEASE`, returns a line that says whether any of the release's workloads is still
    /// pinned, and so whether plain Helm can upgrade it. Returns `None` for other kinds of migration.
    fn pins_that_are_left(&self) -> Result<Option<String>> {
        let Some(scope) = self.request.pins.as_ref().filter(|scope| scope.release.is_some()) else {
            return Ok(None);
        };
        let pinned = scope.pinned_workloads(self.settings, &self.request.cluster)?;
        Ok(Some(if pinned.is_empty() {
            "The release needs no pin any more, so plain Helm can upgrade it.".to_owned()
        } else {
            format!(
                "Still pinned: {}. Keep upgrading the release with `selector-guard helm upgrade`.",
                listed(pinned.iter().map(|workload| &workload.id))
            )
        }))
    }

    /// Plans the migration, checks that the API server will allow it, and prints the overview and the warnings.
    /// Returns the journal, which is not stored yet.
    ///
    /// Returns `None` if no workload needs migrating. The user is told so, unless this run has just finished an
    /// interrupted migration (`has_resumed`).
    fn plan(
        &self,
        wanted: &[WantedSelector],
        has_resumed: bool,
        response: &mut Response,
    ) -> MigrationResult<Option<Journal>> {
        let (MigrationRequest { cluster, .. }, kinds) = (self.request, &self.settings.kinds);
        let render = self.request.objects();
        let (live, not_compared) = affected::read(cluster, wanted, render, kinds)?;
        if !not_compared.is_empty() {
            self.say([format!(
                "Not compared, since this account may not read them: {}. Their selectors will not be updated.",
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
        warnings.extend(migration.left_alone.iter().map(|id| {
            format!("warning: {id} is left unchanged because of `--accept`, and may stop selecting its pods")
        }));
        warnings.extend(text::side_effects(&migration));
        if !refusals.is_empty() {
            let objects: IndexSet<_> = refusals.iter().filter_map(Problem::object_id).collect();
            warnings.push(format!(
                "warning: the render will still be refused for {}; `selector-guard check --live` says why",
                listed(objects)
            ));
        }
        self.say(text::overview(&migration, render))?;
        if has_render {
            self.say(text::safe_outsiders(&outsiders))?;
        }
        self.say(&warnings)?;
        let store = match &self.options.journal {
            Some(path) => Store::File(JournalFile::new(path)),
            None => Store::Cluster(JournalSecrets::new(cluster, &migration).into()),
        };
        Ok(Some(Journal::new(Contents::new(cluster, migration, warnings), store)))
    }

    /// Returns the reasons why the API server would still refuse the render after the migration, such as a
    /// RoleBinding with a changed `roleRef`. If there is nothing to migrate, also prints notes on anything that
    /// limited the check.
    fn remaining_refusals(&self, migration: &Migration) -> Result<Vec<Problem>> {
        let Some(render) = &self.request.render else { return Ok(Vec::new()) };
        let problems = match self.settings.check_against(&self.request.cluster, render, Vec::new()) {
            Ok(mut plan) => plan.take_problems(),
            // An account that may migrate is not necessarily allowed to list the render's other kinds, so this is
            // not fatal.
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

    /// Returns the message for a run with no workload to migrate. It says what was compared, so that a wrong
    /// namespace or an already pinned render does not look like success.
    fn nothing_to_move(&self, live: &[Object], is_refused: bool) -> String {
        let MigrationRequest { wanted, render, next_step, .. } = self.request;
        if self.request.pins.is_some() && wanted.is_empty() {
            return "Nothing to migrate: no workload here is marked as pinned. Only `selector-guard helm`, `selector-guard --live` and the webhook mark the workloads that they pin. For other pins, pass the manifests or the chart.".into();
        }
        let live: IndexSet<_> = live.iter().map(|object| &object.id).collect();
        let (running, absent): (Vec<_>, Vec<_>) =
            wanted.iter().map(|asked| &asked.id).partition(|id| live.contains(id));
        let mut compared =
            format!("compared {} with the cluster", counted(running.len(), "running workload"));
        if !running.is_empty() {
            compared += &format!(
                ", and these already have the requested selector and other immutable fields: {}",
                listed(running)
            );
        }
        if !absent.is_empty() {
            compared += &format!(". Not running: {}", listed(absent));
        }
        if is_refused {
            return format!(
                "The render would be refused, because of a change that `migrate` cannot make; {compared}."
            );
        }
        let may_be_pinned = next_step.is_none() && render.as_ref().is_some_and(Render::is_from_helm);
        let hint = " If this render came through selector-guard, it already has the old selectors pinned. `selector-guard helm migrate RELEASE CHART` renders the chart without the pins.";
        format!("Nothing to migrate: {compared}.{}", if may_be_pinned { hint } else { "" })
    }

    /// Returns advice about whatever could bring the old selectors back after the migration: a Helm rollback,
    /// `spec.pins` in the config, or a lock, patch or config file among the baselines or in the working directory.
    fn advice_on_old_selectors(&self, migration: &Migration) -> Vec<String> {
        let (system, spec) = (self.settings.system, &self.settings.config.spec);
        let mut lines = Vec::new();
        if migration.moves.iter().any(|planned| {
            !planned.original["metadata"]["annotations"]["meta.helm.sh/release-name"].is_null()
        }) {
            lines.push("A plain `helm rollback` to a revision from before this migration would fail partway. Use `selector-guard helm rollback`, which stops before that and says how to go back.".into());
        }
        if !spec.pins.is_empty() {
            lines.push("Remove the migrated workloads from `spec.pins`, or the pins will bring the old selectors back.".into());
        }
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
                lines.push(format!("{name} would bring the old selectors back. Update it from the new render: selector-guard lock --update --output {name}"));
            } else if has("`selector-guard patches`") {
                lines.push(format!("{name} would bring the old selectors back. Generate it again with `selector-guard patches`."));
            } else if has("pins:") && has("kind: SelectorGuard") && spec.pins.is_empty() {
                lines.push(format!("Remove the migrated workloads from `spec.pins` in {name}, or the pins will bring the old selectors back."));
            }
        }
        lines
    }

    fn say(&self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        lines.into_iter().try_for_each(|line| say(self.settings.system, line.as_ref()))
    }
}
