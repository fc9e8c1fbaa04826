//! `helm`: runs Helm with the guard in place.

use super::arguments::HelmArgs;
use super::delivery::Response;
use super::settings::Settings;
use super::{helm_migrate, helm_rollback};
use crate::finding::{Error, Result};
use crate::helm::wrapper::{self, HelmCall, Route};

pub fn run(settings: &Settings, arguments: &HelmArgs, response: &mut Response) -> Result<()> {
    let options = settings.options;
    if options.namespace.is_some() || options.context.is_some() || options.kubeconfig.is_some() {
        let error = Error::new(
            "the guard reads the cluster and namespace that Helm writes to, so they cannot be set apart from Helm's",
        );
        return Err(
            error.with_help("after the word `helm`, use `--namespace`, `--kube-context` and `--kubeconfig`")
        );
    }
    let call = HelmCall::read(&arguments.arguments, |name| settings.system.variable(name));
    match call.route() {
        Route::Migration => return helm_migrate::run(settings, &call, response),
        Route::Rollback if !helm_rollback::may_go_ahead(settings, &call, response)? => return Ok(()),
        _ => {}
    }
    response.exit_code =
        Some(wrapper::run(settings.system, &arguments.arguments, &arguments.own).map_err(unusable)?);
    Ok(())
}

pub fn unusable(error: anyhow::Error) -> Error {
    Error::new(format!("{error:#}"))
}
