//! `helm migrate`: migrates a release's workloads to what an upgrade, or a stored revision, would apply.

use clap::Parser;

use crate::helm::wrapper::HelmCall;
use crate::problem::{Error, Result};
use crate::run::delivery::{Response, answer_usage};
use crate::run::taking;
use crate::run::{MigrationOptions, Settings};

const OWN_SWITCHES: [&str; 6] = ["--yes", "-y", "--allow-overlap", "--expand-claims", "--help", "-h"];
const OWN_WITH_VALUE: [&str; 4] = ["--only", "--journal", "--timeout", "--revision"];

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
    let (own, for_helm) = split(&call.arguments);
    let Arguments { revision, options } = match Arguments::try_parse_from([guard_options, &own].concat()) {
        Ok(arguments) => arguments,
        Err(answer) => {
            response.exit_code = Some(answer_usage(settings.system, &answer));
            return Ok(());
        }
    };
    if options.yes && for_helm.iter().any(|word| word.starts_with("--dry-run")) {
        return Err(Error::new("`--dry-run` and `--yes` contradict each other")
            .with_help("without `--yes` it only prints the plan"));
    }
    crate::migrate::helm::run(settings, call, &for_helm, revision, &options, response)
}

/// This program's options, and Helm's without the word `migrate`.
fn split(arguments: &[String]) -> (Vec<String>, Vec<String>) {
    let (mut own, mut for_helm) = (Vec::new(), Vec::new());
    let mut words = arguments.iter().cloned();
    let mut has_met_command = false;
    while let Some(word) = words.next() {
        let name = word.split('=').next().unwrap_or_default();
        if OWN_WITH_VALUE.contains(&name) {
            let value = if name == word { words.next() } else { None };
            own.extend([word].into_iter().chain(value));
        } else if OWN_SWITCHES.contains(&name) {
            own.push(word);
        } else if ["-n", "--namespace", "--kube-context"].contains(&word.as_str()) {
            // A namespace may be called `migrate` too.
            for_helm.extend([word].into_iter().chain(words.next()));
        } else if word == "migrate" && !has_met_command {
            has_met_command = true;
        } else {
            for_helm.push(word);
        }
    }
    (own, for_helm)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_program_gets_its_own_options() {
        let words =
            shlex::split("-n migrate migrate web ./chart --only sts/db --set a=b --yes --timeout=90s")
                .unwrap();
        let (own, for_helm) = super::split(&words);
        assert_eq!(
            (own.join(" "), for_helm.join(" ")),
            ("--only sts/db --yes --timeout=90s".into(), "-n migrate web ./chart --set a=b".into())
        );
    }
}
