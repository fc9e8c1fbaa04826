//! Keeps the TLS certificates and the secret part of the admission URL in the webhook's Secret, and copies the CA
//! bundle and the URL path into the MutatingWebhookConfiguration.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use axum_server::tls_rustls::RustlsConfig;
use futures::StreamExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, WebhookClientConfig};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;
use kube::runtime::{WatchStreamExt, watcher};

use super::access::PathSecret;
use super::certificates::{Certificate, Certificates};
use super::{Mode, NAME, Server};
use crate::webhook::decision::CONTROLLER;

const CERTIFICATES_KEY: &str = "certificates.json";
const PATH_KEY: &str = "path";
/// The credentials are checked at least this often.
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);
/// How many times to try when another replica's write conflicts with this one's.
const ATTEMPTS: usize = 5;

pub struct Credentials {
    server: Arc<Server>,
    secrets: Api<Secret>,
    configurations: Api<MutatingWebhookConfiguration>,
}

impl Credentials {
    pub fn new(server: Arc<Server>) -> Self {
        let client = &server.reader.cluster.client;
        let secrets = Api::namespaced(client.clone(), &server.options.namespace);
        Self { secrets, configurations: Api::all(client.clone()), server }
    }

    /// Keeps the credentials up to date, and switches `tls` to a new certificate when one is due. It never returns.
    /// After a failure it logs the error, and the present certificate goes on being served.
    pub async fn renew(&self, mut served: Certificate, tls: RustlsConfig) {
        // Watch the webhook configuration. Somebody's apply may wipe out the CA bundle or the path, and no request
        // reaches the webhook until they are back.
        let only_its_own = watcher::Config::default().fields(&format!("metadata.name={NAME}"));
        let mut changes = watcher(self.configurations.clone(), only_its_own).default_backoff().boxed();
        loop {
            let interval = LONGEST_INTERVAL.min(self.server.options.certificate_lifetime / 24);
            _ = tokio::time::timeout(interval, changes.next()).await;
            let attempt = async {
                let due = self.certificate().await?;
                if due != served {
                    tls.reload_from_pem(due.certificate.clone().into(), due.key.clone().into()).await?;
                    tracing::info!(expires = due.expires, "serving a new certificate");
                    served = due;
                }
                anyhow::Ok(())
            };
            if let Err(error) = attempt.await {
                tracing::error!(
                    error = format!("{error:#}"),
                    "cannot check or renew the TLS certificate; the current one is still served"
                );
            }
        }
    }

    /// Brings the Secret and the webhook configuration up to date, and returns the certificate to serve, which is in
    /// the CA bundle.
    pub async fn certificate(&self) -> anyhow::Result<Certificate> {
        let is_conflict = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409);
        for _ in 1..ATTEMPTS {
            match self.attempt().await {
                // Another replica wrote first. Try again, which reads and uses what that replica wrote.
                Err(error) if is_conflict(&error) => {}
                outcome => return outcome,
            }
        }
        self.attempt().await
    }

    /// Makes one attempt at what [`certificate`](Self::certificate) does. The configuration is read before the
    /// Secret, and each write names the `resourceVersion` that was read. So no replica can put an older CA bundle
    /// over a newer one.
    async fn attempt(&self) -> anyhow::Result<Certificate> {
        let missing = |what| {
            format!(
                "cannot read the {what} {NAME}, which applying the output of `selector-guard webhook manifests` creates"
            )
        };
        let mut configuration =
            self.configurations.get(NAME).await.with_context(|| missing("MutatingWebhookConfiguration"))?;
        let mut secret = self.secrets.get(NAME).await.with_context(|| missing("Secret"))?;
        let webhooks = configuration.webhooks.get_or_insert_default();
        let mut hosts: Vec<_> =
            webhooks.iter().filter_map(|webhook| host_of(&webhook.client_config)).collect();
        hosts.dedup();

        let (now, lifetime) = (SystemTime::now(), self.server.options.certificate_lifetime);
        let data = secret.data.get_or_insert_default();
        let stored: Certificates = data
            .get(CERTIFICATES_KEY)
            .and_then(|json| serde_json::from_slice(&json.0).ok())
            .unwrap_or_default();
        let certificates = stored.clone().renewed(&hosts, now, lifetime)?;
        let parameters = PostParams { field_manager: Some(CONTROLLER.into()), dry_run: false };
        let stored_path = data.get(PATH_KEY).and_then(|stored| PathSecret::read(&stored.0));
        let path = stored_path.clone().map_or_else(PathSecret::generate, Ok)?;
        if certificates != stored || stored_path.is_none() {
            data.insert(CERTIFICATES_KEY.into(), ByteString(serde_json::to_vec(&certificates)?));
            data.insert(PATH_KEY.into(), ByteString(path.0.clone().into()));
            self.secrets.replace(NAME, &parameters, &secret).await?;
        }
        *self.server.path_secret.write().unwrap_or_else(PoisonError::into_inner) = Some(path.clone());
        let as_read = webhooks.clone();
        for webhook in webhooks.iter_mut() {
            webhook.client_config.ca_bundle = Some(ByteString(certificates.bundle().into()));
            if let Some(mode) = Mode::ALL.into_iter().find(|mode| mode.entry() == webhook.name) {
                set_path(&mut webhook.client_config, format!("/{}/{}", mode.name(), path.0));
            }
        }
        if *webhooks != as_read {
            self.configurations.replace(NAME, &parameters, &configuration).await?;
        }
        let due = certificates.to_serve(now, lifetime).context("no certificate is valid")?;
        self.server.telemetry.certificate_expiry.set(due.expires.try_into()?);
        Ok(due.clone())
    }
}

/// Returns the host name that the API server will look for in the certificate.
fn host_of(client: &WebhookClientConfig) -> Option<String> {
    if let Some(service) = &client.service {
        return Some(format!("{}.{}.svc", service.name, service.namespace));
    }
    let url: http::Uri = client.url.as_ref()?.parse().ok()?;
    Some(url.host()?.trim_matches(['[', ']']).to_owned())
}

/// Sets the path that the API server calls, whether the entry names a Service or a URL.
fn set_path(client: &mut WebhookClientConfig, path: String) {
    let url = client.url.as_ref().and_then(|url| url.parse::<http::Uri>().ok());
    if let Some(service) = &mut client.service {
        service.path = Some(path);
    } else if let Some(authority) = url.as_ref().and_then(http::Uri::authority) {
        client.url = Some(format!("https://{authority}{path}"));
    }
}
