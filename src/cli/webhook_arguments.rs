//! Defines the arguments of `webhook manifests` and `webhook serve`. The doc comments are their `--help` text.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};

use crate::run::{CLUSTER, taking};
use crate::webhook::server::manifests;

#[derive(Subcommand)]
pub enum WebhookCommand {
    /// Print the manifests that install the webhook. `--namespace` says where to install it [default:
    /// selector-guard]
    #[command(args = taking(&[&["namespace"]]))]
    Manifests(ServerLocation),
    /// Run the webhook's HTTPS server. `--namespace` says where the webhook is installed [default: selector-guard]
    #[command(args = taking(&[CLUSTER, &["accept", "verbose"]]))]
    Serve {
        /// The IP address and port to listen on
        #[arg(long, value_name = "ADDRESS", default_value_t = (Ipv4Addr::UNSPECIFIED, manifests::PORT).into())]
        listen: SocketAddr,
        /// The longest time, such as 5m, to keep a Service or PodDisruptionBudget on its old selector while the new
        /// one matches no pods
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        hold_for: Option<Duration>,
        /// How long each TLS certificate that the webhook issues is valid. Use the same value for every replica
        #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = lifetime)]
        certificate_lifetime: Duration,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct ServerLocation {
    /// Run the webhook inside the cluster, from this container image
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub image: Option<String>,
    /// Use a webhook server that runs outside the cluster, which the API server reaches at this https:// URL
    #[arg(long, value_parser = https_url)]
    pub url: Option<String>,
}

fn lifetime(text: &str) -> anyhow::Result<Duration> {
    let lifetime = humantime::parse_duration(text)?;
    anyhow::ensure!(
        (12..=3650 * 24 * 3600).contains(&lifetime.as_secs()),
        "the lifetime must be between 12s and 3650d"
    );
    Ok(lifetime)
}

fn https_url(text: &str) -> anyhow::Result<String> {
    let url: http::Uri = text.parse()?;
    let is_plain = url.scheme_str() == Some("https") && url.path() == "/" && !text.contains(['?', '#', '@']);
    anyhow::ensure!(is_plain, "the URL must be https://HOST or https://HOST:PORT");
    Ok(text.to_owned())
}
