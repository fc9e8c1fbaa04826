//! `helm migrate`: migrates a release's workloads to what an upgrade, or a stored revision, would apply.

use clap::Parser;

use super::migration;
use crate::cli::arguments::MigrationOptions;
use crate::cli::delivery::{Response, answer_usage};
use crate::cli::misuse;
use crate::cli::settings::Settings;
use crate::cluster::Cluster;
use crate::helm::wrapper::{HelmCall, release};
use crate::input::{Render, Stream};
use crate::problem::{Error, Result};
use crate::yaml::Source;

const OWN_SWITCHES: [&str; 6] = ["--yes", "-y", "--allow-overlap", "--expand-claims", "--help", "-h"];
const OWN_WITH_VALUE: [&str; 4] = ["--only", "--journal", "--timeout", "--revision"];

/// End a release's pins; or, with a chart, move its workloads to what `helm upgrade` with the same arguments would apply
#[derive(Parser)]
#[command(name = "selector-guard helm migrate", no_binary_name = true)]
#[command(override_usage = "selector-guard helm migrate RELEASE [CHART [HELM'S UPGRADE OPTIONS]] [OPTIONS]")]
struct Arguments {
    /// Migrate to this stored revision instead of to a chart, before a rollback
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
    #[command(flatten)]
    manner: MigrationOptions,
}

pub fn run(settings: &Settings, call: &HelmCall, response: &mut Response) -> Result<()> {
    misuse::refuse_all_but(
        settings.options,
        "helm migrate",
        &["--live", "--config", "--accept", "--verbose"],
    )?;
    let (own, for_helm) = split(&call.arguments);
    let Arguments { revision, manner } = match Arguments::try_parse_from(own) {
        Ok(arguments) => arguments,
        Err(answer) => {
            response.exit_code = Some(answer_usage(settings.system, &answer));
            return Ok(());
        }
    };
    if manner.yes && for_helm.iter().any(|word| word.starts_with("--dry-run")) {
        return Err(Error::new("`--dry-run` and `--yes` contradict each other")
            .with_help("without `--yes` it only prints the plan"));
    }
    let operands = HelmCall::read(&[&["migrate".to_owned()], &for_helm[..]].concat(), |_| None).operands;
    if let ([release], None) = (&operands[..], revision) {
        let request =
            migration::Request::of_pins(settings, Cluster::connect(&call.target)?, false, Some(release))?;
        let then = Some("The release needs no pin any more, so plain Helm can upgrade it.".to_owned());
        return migration::carry_out(settings, migration::Request { then, ..request }, &manner, response);
    }
    let (name, manifest) = match revision {
        Some(revision) => {
            let [release] = &operands[..] else {
                return Err(Error::new("`--revision` goes with a RELEASE, and no chart"));
            };
            (format!("revision {revision} of {release}"), release::stored_manifest(call, release, revision))
        }
        None => {
            let arguments = [&["upgrade".to_owned()], &for_helm[..]].concat();
            let (post_renderer, post_renderer_arguments) =
                (call.post_renderer.clone(), call.post_renderer_arguments.clone());
            let upgrade =
                HelmCall { post_renderer, post_renderer_arguments, ..HelmCall::read(&arguments, |_| None) };
            ("the upgrade".to_owned(), release::rendered(&upgrade).map(|release| release.manifest))
        }
    };
    let streams = [Stream::read(Source::from_text(&name, manifest?)?, &settings.kinds)?];
    let render = Render::of(&streams, &settings.kinds)?.unless_empty()?;
    let request = migration::Request::of_render(Cluster::connect(&call.target)?, render);
    let command = if revision.is_some() { "rollback" } else { "upgrade" };
    let then = format!(
        "Now run that `helm {command}`, which needs no pin: the release's record still has the old values."
    );
    migration::carry_out(settings, migration::Request { then: Some(then), ..request }, &manner, response)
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
