//! Takes a migration's remaining steps in order, and records each in the journal. On Ctrl-C or SIGTERM it stops at
//! the next safe point, which is never between a workload's deletion and its recreation.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::{Journal, MigrationResult, Runner, Stop, objects};
use crate::cluster::Cluster;
use crate::migrate::plan::{Deletion, MigrationStep};
use crate::run::say;
use crate::system::System;
use crate::system::signals::on_stop;

static IS_TOLD_TO_STOP: AtomicBool = AtomicBool::new(false);

/// Takes the steps that the journal does not yet count as done, and prints each. If a step fails or is interrupted,
/// prints what state the cluster is in and how to resume.
pub fn take_all_steps(
    journal: &mut Journal,
    cluster: &Cluster,
    timeout: Duration,
    system: &dyn System,
) -> MigrationResult {
    listen_for_signals();
    let steps = journal.contents.migration.steps();
    for (position, step) in steps.iter().copied().enumerate().skip(journal.contents.steps_done) {
        // A request to stop is ignored while a workload is being deleted or recreated, so that its pods are not left
        // without a controller.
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
            // The workload is deleted, and only saving the progress failed. Go on to recreate the workload: that is
            // more urgent, and a later run can safely repeat the deletion step.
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
                &format!("Stopped in step {} of {}; the earlier steps are done.", position + 1, steps.len()),
            );
            let _ = say(system, &describe_cluster_state(journal, step, cluster));
            let _ = say(
                system,
                &format!(
                    "The same command goes on from here when you run it again, using the journal in {}.",
                    journal.place()
                ),
            );
            return outcome;
        }
    }
    Ok(())
}

/// Installs the handler for Ctrl-C and SIGTERM. The first signal asks the run to stop at a safe point. A second one
/// exits at once, and the journal lets a later run resume.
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

/// Tells the user what state the cluster is in after a stop in `step`, above all whether a workload is left deleted.
fn describe_cluster_state(journal: &Journal, step: MigrationStep, cluster: &Cluster) -> String {
    let migration = &journal.contents.migration;
    if let MigrationStep::Orphan(index) | MigrationStep::Recreate(index) = step
        && let planned = &migration.moves[index]
        && planned.deletion == Deletion::ByTheMigration
        && !objects::find(cluster, &planned.id)
            .is_ok_and(|found| found.is_some_and(|found| !found.is_terminating()))
    {
        return format!(
            "{} may have been deleted and not yet recreated. Its pods are still running, but a pod that fails may not be replaced. The journal has the only copy of the workload.",
            planned.id
        );
    }
    if migration.moves.iter().any(|planned| !planned.bridge.is_empty()) {
        return "No workload is left deleted. The Services may be selecting on a temporary label, so finish this migration before the next upgrade.".into();
    }
    if matches!(step, MigrationStep::Restore(_) | MigrationStep::Hold(_)) {
        return "No workload is left deleted. A Service that was cut off from its pods before the migration may still be.".into();
    }
    "No workload is left deleted, and the Services select both old and new pods.".into()
}
