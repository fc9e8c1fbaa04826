//! `helm migrate`: migrates a release's workloads to what an upgrade, or a stored revision, would apply.

use clap::Parser;

use crate::helm::wrapper::HelmCall;
use crate::problem::{Error, Result};
use crate::run::delivery::{Response, answer_usage};
use crate::run::taking;
use crate::run::{MigrationOptions, Settings};

const OWN_OPTIONS: [&str; 8] =
    ["yes", "allow-overlap", "expand-claims", "help", "only", "journal", "timeout", "revision"];

/// End a release's pins; or, with a chart, move its workloads to what `helm upgrade` with the same arguments would apply
#[derive(Parser)]
#[command(name = "selector-guard helm migrate", no_binary_name = true, args = taking(&[&["config", "accept", "verbose"]]))]
#[command(override_usage = "selector-guard helm migrate RELEASE [CHART [HELM'S UPGRADE OPTIONS]] [OPTIONS]")]
struct Arguments {
    /// Migrate to this stored revision instead of to a chart, before a rollback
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
        return Err(Error::new("`--dry-run` and `--yes` contradict each other")
            .with_help("without `--yes` it only prints the plan"));
    }
    crate::migrate::helm::run(settings, &for_helm, revision, &options, response)
}
