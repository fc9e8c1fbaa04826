//! The `webhook` command, which prints the manifests that install the admission webhook, or runs its server.

use crate::run::Options;
use crate::run::delivery::Response;

use super::webhook_arguments::{ServerLocation, WebhookCommand};
use crate::cluster::Target;
use crate::problem::Result;
use crate::webhook::server::manifests::{self, Host};
use crate::webhook::server::{self, NAME};

pub fn run(options: &Options, command: &WebhookCommand, response: &mut Response) -> Result<()> {
    let namespace = options.namespace.clone().unwrap_or(NAME.into());
    match *command {
        WebhookCommand::Manifests(ServerLocation { ref image, ref url }) => {
            let host = match url {
                Some(url) => Host::Elsewhere { url },
                None => Host::Pods { image: image.as_deref().unwrap_or_default() },
            };
            response.output = manifests::render(&host, &namespace).into();
            Ok(())
        }
        WebhookCommand::Serve { listen, hold_for, certificate_lifetime } => {
            let target = Target {
                kubeconfig: options.kubeconfig.clone(),
                context: options.context.clone(),
                ..Target::default()
            };
            let options = server::Options {
                listen,
                namespace,
                accepted: options.accept.clone(),
                longest_wait: hold_for,
                certificate_lifetime,
                is_verbose: options.verbose,
            };
            server::serve(&target, options).map_err(Into::into)
        }
    }
}
