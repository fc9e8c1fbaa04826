//! Parses the arguments of `helm migrate`, where the migration's options are mixed with those of `helm upgrade`. The
//! migration itself is in `migrate/helm.rs`.

use clap::Parser;

use crate::helm::wrapper::HelmCall;
use crate::problem::{Error, Result};
use crate::run::delivery::{Response, answer_usage};
use crate::run::taking;
use crate::run::{MigrationOptions, Settings};

/// The options that belong to the migration. All others are passed to Helm.
const OWN_OPTIONS: [&str; 8] =
    ["yes", "allow-overlap", "expand-claims", "help", "only", "journal", "timeout", "revision"];

/// Change the selectors of a Helm release's running workloads, keeping their pods in service
///
/// With only RELEASE, each workload that selector-guard has pinned (kept on its old selector) gets the
/// selector that the chart asked for. With CHART, the workloads get the selectors that `helm upgrade`
/// with the same arguments would apply. Prints the plan and asks before it acts.
#[derive(Parser)]
#[command(verbatim_doc_comment)]
#[command(name = "selector-guard helm migrate", no_binary_name = true, args = taking(&[&["config", "accept", "verbose"]]))]
#[command(override_usage = "selector-guard helm migrate RELEASE [CHART [HELM'S UPGRADE OPTIONS]] [OPTIONS]")]
struct Arguments {
    /// Migrate to the selectors of this revision from `helm history`, so that you can roll back to it. Give no CHART
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
    #[command(flatten)]
    options: MigrationOptions,
}

pub fn run(
    settings: &Settings,
    call: &HelmCall,
    guard_options: &[String],
    response: &mut Response,
) -> Result<()> {
    let (own, for_helm) = (call.only(&OWN_OPTIONS), call.without(&OWN_OPTIONS));
    let Arguments { revision, options } = match Arguments::try_parse_from([guard_options, &own].concat()) {
        Ok(arguments) => arguments,
        Err(answer) => {
            response.exit_code = Some(answer_usage(settings.system, &answer));
            return Ok(());
        }
    };
    if options.yes && call.dry_run().is_some() {
        return Err(Error::new("`--dry-run` and `--yes` contradict each other").with_help(
            "to see the plan without changing anything, leave out `--yes`; to migrate, leave out `--dry-run`",
        ));
    }
    crate::migrate::helm::run(settings, &for_helm, revision, &options, response)
}
