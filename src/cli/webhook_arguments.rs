//! The command line of `webhook`.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};

use crate::run::{CLUSTER, taking};
use crate::webhook::server::manifests;

#[derive(Subcommand)]
pub enum WebhookCommand {
    /// Print what to apply to install it. `--namespace` is its own [default: selector-guard]
    #[command(args = taking(&[&["namespace"]]))]
    Manifests(Placement),
    /// Run the server
    #[command(args = taking(&[CLUSTER, &["accept", "verbose"]]))]
    Serve {
        /// Where to serve HTTPS
        #[arg(long, value_name = "ADDRESS", default_value_t = (Ipv4Addr::UNSPECIFIED, manifests::PORT).into())]
        listen: SocketAddr,
        /// Give a held Service or PodDisruptionBudget its new selector after this long, even if that has no pods
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        hold_for: Option<Duration>,
        /// How long each certificate is valid. Give every replica the same
        #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = lifetime)]
        certificate_lifetime: Duration,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Placement {
    /// The image to run in the cluster
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub image: Option<String>,
    /// Where the API server finds a server that runs outside the cluster
    #[arg(long, value_parser = https_url)]
    pub url: Option<String>,
}

fn lifetime(text: &str) -> anyhow::Result<Duration> {
    let lifetime = humantime::parse_duration(text)?;
    anyhow::ensure!((12..=3650 * 24 * 3600).contains(&lifetime.as_secs()), "it must be from 12s to 3650d");
    Ok(lifetime)
}

fn https_url(text: &str) -> anyhow::Result<String> {
    let url: http::Uri = text.parse()?;
    let is_plain = url.scheme_str() == Some("https") && url.path() == "/" && !text.contains(['?', '#', '@']);
    anyhow::ensure!(is_plain, "it must be https://HOST or https://HOST:PORT");
    Ok(text.to_owned())
}
