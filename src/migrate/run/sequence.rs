//! Takes a journal's remaining steps in order, and stops only where that is safe.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::{Journal, Progress, Runner, Stop, objects};
use crate::cluster::Cluster;
use crate::migrate::plan::{Deletion, MigrationStep};
use crate::run::say;
use crate::system::System;
use crate::system::signals::on_stop;

static IS_TOLD_TO_STOP: AtomicBool = AtomicBool::new(false);

pub fn take_all_steps(
    journal: &mut Journal,
    cluster: &Cluster,
    timeout: Duration,
    system: &dyn System,
) -> Progress {
    listen_for_signals();
    let steps = journal.contents.migration.steps();
    for (position, step) in steps.iter().copied().enumerate().skip(journal.contents.steps_done) {
        // A workload that has been deleted is created again first, whoever asks the run to stop.
        let should_stop = || {
            IS_TOLD_TO_STOP.load(Ordering::Relaxed)
                && !matches!(step, MigrationStep::Orphan(_) | MigrationStep::Recreate(_))
        };
        let outcome = if IS_TOLD_TO_STOP.load(Ordering::Relaxed)
            && !matches!(step, MigrationStep::Recreate(_))
        {
            Err(Stop::Interrupted)
        } else {
            let _ = say(
                system,
                &format!("[{}/{}] {}", position + 1, steps.len(), journal.contents.migration.describe(step)),
            );
            Runner { cluster, journal, timeout, system, should_stop: &should_stop }.take(step)
        };
        let outcome = match outcome.and_then(|()| journal.save_progress(position + 1)) {
            // A deletion can be repeated, so a journal that cannot be written must not keep the creation from being tried.
            Err(Stop::Failed(_))
                if matches!(step, MigrationStep::Orphan(_)) && journal.contents.steps_done > position =>
            {
                Ok(())
            }
            outcome => outcome,
        };
        if outcome.is_err() {
            let _ = say(
                system,
                &format!("Stopped in step {} of {}; those before it are done.", position + 1, steps.len()),
            );
            let _ = say(system, &state_of_things(journal, step, cluster));
            let _ = say(system, &format!("The same command goes on from here, using {}.", journal.place()));
            return outcome;
        }
    }
    Ok(())
}

/// The first signal asks the run to stop. A second one ends it at once, which the journal allows for.
fn listen_for_signals() {
    static LISTENING: Once = Once::new();
    LISTENING.call_once(|| {
        let _ = on_stop(|stop| {
            if IS_TOLD_TO_STOP.swap(true, Ordering::Relaxed) {
                std::process::exit(stop.exit_code());
            }
        });
    });
}

fn state_of_things(journal: &Journal, step: MigrationStep, cluster: &Cluster) -> String {
    let migration = &journal.contents.migration;
    if let MigrationStep::Orphan(index) | MigrationStep::Recreate(index) = step
        && let planned = &migration.moves[index]
        && planned.deletion == Deletion::ByTheMigration
        && !objects::find(cluster, &planned.id)
            .is_ok_and(|found| found.is_some_and(|found| !found.is_ending()))
    {
        return format!(
            "{} may be deleted, with its pods still running and nothing to replace one that fails. The journal has the only copy of it.",
            planned.id
        );
    }
    if migration.moves.iter().any(|planned| !planned.bridge.is_empty()) {
        return "No workload is left deleted. The Services may be on a temporary label, so finish this before the next upgrade.".into();
    }
    "No workload is left deleted, and the Services select both old and new pods.".into()
}
