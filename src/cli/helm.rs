//! `helm`: runs Helm with the guard in place.

use super::helm_migrate;
use crate::cli::arguments::{Cli, HelmArgs};
use crate::helm::wrapper::{
    Helm, HelmCall, POST_RENDER, PROBE_VARIABLE, Relayed, Route, post_renderer, rollback, template, upgrade,
};
use crate::model::{Host, Program};
use crate::output::inert;
use crate::problem::Result;
use crate::run::Settings;
use crate::run::delivery::Response;
use crate::system::native::Native;
use crate::system::{Channel, System};

/// The options that this program's own advice tells people to add. Helm has none of these names.
const OWN_OPTIONS: [&str; 4] = ["accept", "report", "verbose", "no-dry-run"];

/// Runs this process if it was started under the name `helm`, as Helm's post-renderer, or by a search for the real Helm.
pub fn as_a_part_of_helm(arguments: &[String]) -> Option<u8> {
    if Native.variable(PROBE_VARIABLE).is_some() {
        return Some(u8::from(Native.write(Channel::Stdout, PROBE_VARIABLE.as_bytes()).is_err()));
    }
    let relayed = Relayed::from_environment();
    let own = relayed.as_ref().map_or(&[][..], |system| &system.instructions.options);
    let program = std::env::args_os().next().unwrap_or_default();
    if std::path::Path::new(&program).file_stem().is_some_and(|name| name == "helm") {
        let system = relayed.as_ref().map_or(&Native as &dyn System, |system| system);
        return Some(super::run(system, &[own, &["helm".to_owned()], arguments].concat()));
    }
    if arguments != [POST_RENDER] {
        return None;
    }
    Some(post_renderer::run(relayed.as_ref()?, &Cli::from_arguments(own).ok()?.options))
}

/// Parts the guard's own options from Helm's arguments.
pub fn own_options_among(arguments: &[String]) -> (Vec<String>, Vec<String>) {
    let call = HelmCall::read(arguments);
    let own = call.only(&OWN_OPTIONS);
    let for_helm = if own.is_empty() { arguments.to_vec() } else { call.without(&OWN_OPTIONS).arguments() };
    (own, for_helm)
}

pub fn run(mut settings: Settings, arguments: &HelmArgs, response: &mut Response) -> Result<()> {
    let typed = HelmCall::read(&arguments.arguments);
    settings.host = Host {
        is_preview: typed.is_preview(),
        shows_its_last_release: true,
        ..settings.host.run_by(Program::Helm)
    };
    let (settings, route) = (&settings, typed.route());
    if route == Route::Migration {
        return helm_migrate::run(settings, &typed, &arguments.own, response);
    }
    let (mut helm, mut call) = (Helm::new(settings.system, &arguments.own)?, typed.clone());
    if matches!(route, Route::Release | Route::Rollback | Route::Template) {
        helm.make_repeatable(&mut call)?;
    }
    let exit_code = match route {
        Route::Harmless | Route::Migration => helm.run(&call, None)?,
        Route::Release => upgrade::run(settings, &helm, &call)?,
        Route::Rollback => rollback::run(settings, &helm, &call)?,
        Route::Template => return template::run(settings, &helm, &call, response),
        Route::Plugin(name) => {
            let (exit_code, was_guarded) = helm.run_plugin(&arguments.arguments)?;
            if !was_guarded && call.names_a_rendering() {
                let warning = format!(
                    "the plugin `{name}` did not call Helm to install, upgrade or template, so nothing was guarded"
                );
                let _ = settings
                    .system
                    .write(Channel::Stderr, format!("warning: {}\n", inert(&warning)).as_bytes());
            }
            exit_code
        }
    };
    response.exit_code = Some(exit_code);
    Ok(())
}
