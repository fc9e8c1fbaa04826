//! The `helm` command, which runs the real Helm and guards the subcommands that render or apply manifests.

use super::helm_migrate;
use crate::cli::arguments::HelmArgs;
use crate::helm::wrapper::{Helm, HelmCall, Route, rollback, template, upgrade};
use crate::model::{Host, Program};
use crate::output::inert;
use crate::problem::Result;
use crate::run::Settings;
use crate::run::delivery::Response;
use crate::system::Channel;

/// Chooses how to handle the Helm subcommand. Upgrades, installs, rollbacks and `template` are guarded. Others, such
/// as `helm list`, are passed to Helm unchanged.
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
