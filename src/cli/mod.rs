//! The entry point of the command line. It parses the arguments and calls one function for the chosen command. That
//! function fills in a `Response`, which `run::delivery` prints and turns into an exit code.

mod arguments;
mod audit;
mod check;

mod explain;
mod filter;
#[cfg(feature = "cluster")]
mod helm;
#[cfg(feature = "cluster")]
mod helm_migrate;
#[cfg(feature = "cluster")]
mod init;
mod lock;
#[cfg(feature = "cluster")]
mod migrate;
mod patches;
mod report_file;
#[cfg(feature = "webhook")]
mod webhook;
#[cfg(feature = "webhook")]
mod webhook_arguments;

use self::arguments::{BranchArgs, CheckArgs, Cli, Command, PatchesArgs};
use crate::problem::Result;
use crate::run::Settings;
use crate::run::delivery::{self, Audience, Response};
use crate::system::System;

/// Runs the command line of this process.
#[cfg(not(target_family = "wasm"))]
pub fn main() -> std::process::ExitCode {
    let arguments: Vec<_> =
        std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect();
    #[cfg(feature = "cluster")]
    if let Some(exit_code) = run_if_started_by_helm(&arguments) {
        return exit_code.into();
    }
    run(&crate::system::native::Native, &arguments).into()
}

/// Handles the three ways in which `selector-guard helm` causes this program to be started again, and returns the
/// exit code. Returns `None` for an ordinary start.
///
/// The search for the real Helm binary may probe this program, which then identifies itself. A Helm plugin may call
/// it under the name `helm`. And Helm runs it as the post-renderer.
#[cfg(feature = "cluster")]
fn run_if_started_by_helm(arguments: &[String]) -> Option<u8> {
    use crate::helm::wrapper::{POST_RENDER, PROBE_VARIABLE, Relayed, post_renderer};
    use crate::system::Channel;
    use crate::system::native::Native;

    if Native.variable(PROBE_VARIABLE).is_some() {
        return Some(u8::from(Native.write(Channel::Stdout, PROBE_VARIABLE.as_bytes()).is_err()));
    }
    let relayed = Relayed::from_environment();
    let own = relayed.as_ref().map_or(&[][..], |system| &system.instructions.options);
    let program = std::env::args_os().next().unwrap_or_default();
    if std::path::Path::new(&program).file_stem().is_some_and(|name| name == "helm") {
        let system = relayed.as_ref().map_or(&Native as &dyn System, |system| system);
        return Some(run(system, &[own, &["helm".to_owned()], arguments].concat()));
    }
    if arguments != [POST_RENDER] {
        return None;
    }
    Some(post_renderer::run(relayed.as_ref()?, &Cli::from_arguments(own).ok()?.options))
}

/// Runs a command line, without the program's name, and returns the exit code.
pub fn run(system: &dyn System, arguments: &[String]) -> u8 {
    match Cli::interpret(system, arguments) {
        Ok(cli) => execute(system, &cli),
        Err(answer) => delivery::answer_usage(system, &answer),
    }
}

/// Runs the parsed command, prints its output and findings, and returns the exit code.
fn execute(system: &dyn System, cli: &Cli) -> u8 {
    if let Err(error) = report_file::refuse_harmful_report(system, cli) {
        return delivery::deliver(
            system,
            &cli.options,
            Response { findings: vec![error.into()], audience: Audience::Nobody, ..Response::default() },
        );
    }
    let mut response = Response::default();
    if let Err(error) = dispatch(system, cli, &mut response) {
        (response.findings, response.workloads) = (vec![error.into()], Vec::new());
    }
    delivery::deliver(system, &cli.options, response)
}

/// Chooses where the command's findings are printed, and calls the function that implements the command.
fn dispatch(system: &dyn System, cli: &Cli, response: &mut Response) -> Result<()> {
    let settings = || Settings::read(system, &cli.options);
    response.audience = match &cli.command {
        None | Some(Command::Lock(_) | Command::Patches(_)) => Audience::Stderr,
        Some(Command::Check(_) | Command::Audit(_)) => Audience::Stdout,
        Some(_) => Audience::Nobody,
    };

    match &cli.command {
        None => filter::run(system, &cli.options, response),
        Some(Command::Check(CheckArgs { branch: BranchArgs { base: None, .. }, paths })) => {
            check::run(&settings()?, paths, response)
        }
        Some(Command::Audit(arguments)) => audit::run(&settings()?, arguments, response),
        Some(Command::Lock(arguments)) => lock::run(&settings()?, arguments, response),
        Some(Command::Patches(arguments @ PatchesArgs { branch: BranchArgs { base: None, .. }, .. })) => {
            patches::run(&settings()?, arguments, response)
        }
        Some(Command::Explain { rule }) => explain::run(rule.as_deref(), response),
        #[cfg(feature = "webhook")]
        Some(Command::Webhook(command)) => webhook::run(&cli.options, command, response),
        #[cfg(not(target_family = "wasm"))]
        Some(Command::Completions { shell }) => {
            clap_complete::generate(
                *shell,
                &mut <Cli as clap::CommandFactory>::command(),
                "selector-guard",
                &mut response.output,
            );
            Ok(())
        }
        #[cfg(not(target_family = "wasm"))]
        Some(Command::Man) => clap_mangen::Man::new(<Cli as clap::CommandFactory>::command())
            .render(&mut response.output)
            .map_err(|error| crate::system::files::cannot("write", "the manual page", &error)),
        #[cfg(feature = "cluster")]
        Some(Command::Check(CheckArgs { branch: branch @ BranchArgs { base: Some(base), .. }, paths })) => {
            crate::pull_request::check(&settings()?, &branch.request(base, paths), response)
        }
        #[cfg(feature = "cluster")]
        Some(Command::Patches(PatchesArgs {
            branch: branch @ BranchArgs { base: Some(base), .. },
            render,
            ..
        })) => {
            crate::pull_request::write_patches(&settings()?, &branch.request(base, &render.paths), response)
        }
        #[cfg(feature = "cluster")]
        Some(Command::Helm(arguments)) => helm::run(settings()?, arguments, response),
        #[cfg(feature = "cluster")]
        Some(Command::Init(arguments)) => init::run(&settings()?, arguments, response),
        #[cfg(feature = "cluster")]
        Some(Command::Mend(arguments)) => {
            let request = crate::mend::MendRequest {
                paths: &arguments.paths,
                all_namespaces: arguments.all_namespaces,
                is_confirmed: arguments.yes,
            };
            crate::mend::run(&settings()?, &request, response)
        }
        #[cfg(feature = "cluster")]
        Some(Command::Migrate(arguments)) => migrate::run(&settings()?, arguments, response),
        #[cfg(not(feature = "cluster"))]
        Some(_) => Err(crate::problem::Error::new(
            "this command needs a cluster or other programs, which this build of selector-guard cannot reach",
        )
        .with_help("use the native selector-guard binary instead of the WebAssembly build")),
    }
}

/// Reads the manifests at these paths, or from stdin if there are no paths. A kustomization's folder is built with
/// kustomize, except in a build without the `cluster` feature, which reads only plain files and folders.
fn manifests_at(settings: &Settings, paths: &[String]) -> Result<Vec<crate::input::Stream>> {
    #[cfg(feature = "cluster")]
    return crate::render::streams(settings, paths);
    #[cfg(not(feature = "cluster"))]
    crate::system::files::streams(settings.system, paths, &settings.kinds)
}
