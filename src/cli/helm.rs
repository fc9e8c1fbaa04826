//! `helm`: runs Helm with the guard in place.

use super::helm_migrate;
use crate::cli::arguments::HelmArgs;
use crate::helm::wrapper::{Helm, HelmCall, Route, rollback, upgrade};
use crate::model::{Host, Program};
use crate::output::inert;
use crate::problem::{Error, Result};
use crate::run::Settings;
use crate::run::delivery::Response;
use crate::system::Channel;

pub fn run(mut settings: Settings, arguments: &HelmArgs, response: &mut Response) -> Result<()> {
    let call = HelmCall::read(&arguments.arguments, |name| settings.system.variable(name));
    settings.host = Host {
        is_preview: call.is_preview(),
        shows_its_last_release: true,
        ..settings.host.run_by(Program::Helm)
    };
    let settings = &settings;
    let helm = Helm::new(settings.system, &arguments.own)?;
    let exit_code = match call.route() {
        Route::Migration => return helm_migrate::run(settings, &call, &arguments.own, response),
        Route::Rollback if !rollback::may_go_ahead(settings, &call, response)? => return Ok(()),
        Route::Harmless | Route::Rollback => helm.run(&arguments.arguments)?,
        Route::Release => upgrade::run(settings, &helm, &arguments.arguments)?,
        Route::Template if call.has_output_dir => {
            return Err(Error::new("with `--output-dir`, Helm writes its files without passing them to a post-renderer, so they would not be guarded")
                .with_help("redirect its output to a file instead"));
        }
        Route::Template => helm.run_with_post_renderer(&call, None)?,
        Route::Plugin(name) => {
            let (exit_code, was_guarded) = helm.run_plugin(&arguments.arguments)?;
            if !was_guarded && call.names_a_rendering {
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
