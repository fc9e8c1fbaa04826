//! Keeps the certificates in their Secret, and the CA bundle in the webhook configuration.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, WebhookClientConfig};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;

use super::certificates::{Certificate, Certificates};
use super::{NAME, Server};
use crate::webhook::decision::CONTROLLER;

const SECRET_KEY: &str = "certificates.json";
/// This is also how long a bundle that somebody's apply has wiped out stays missing.
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);
const ATTEMPTS: usize = 5;

pub struct CertificateStore {
    server: Arc<Server>,
    secrets: Api<Secret>,
    configurations: Api<MutatingWebhookConfiguration>,
}

impl CertificateStore {
    pub fn new(server: Arc<Server>) -> Self {
        let client = &server.reader.cluster.client;
        let secrets = Api::namespaced(client.clone(), &server.options.namespace);
        Self { secrets, configurations: Api::all(client.clone()), server }
    }

    /// Never ends. After a failure the present certificate goes on being served.
    pub async fn renew(&self, mut served: Certificate, tls: RustlsConfig) {
        loop {
            tokio::time::sleep(LONGEST_INTERVAL.min(self.server.options.certificate_lifetime / 24)).await;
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
                tracing::error!(error = format!("{error:#}"), "cannot look after the certificate");
            }
        }
    }

    /// The one to serve now, which is in the bundle.
    pub async fn certificate(&self) -> anyhow::Result<Certificate> {
        let is_conflict = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409);
        for _ in 1..ATTEMPTS {
            match self.attempt().await {
                // Another replica was quicker, and what it wrote will do.
                Err(error) if is_conflict(&error) => {}
                outcome => return outcome,
            }
        }
        self.attempt().await
    }

    /// The configuration is read before the Secret, and each write names the version that was read. So no
    /// replica can put an older bundle over a newer one.
    async fn attempt(&self) -> anyhow::Result<Certificate> {
        let missing =
            |what| format!("cannot read the {what} {NAME}, which `selector-guard webhook manifests` prints");
        let mut configuration =
            self.configurations.get(NAME).await.with_context(|| missing("MutatingWebhookConfiguration"))?;
        let mut secret = self.secrets.get(NAME).await.with_context(|| missing("Secret"))?;
        let webhooks = configuration.webhooks.get_or_insert_default();
        let mut hosts: Vec<_> =
            webhooks.iter().filter_map(|webhook| host_of(&webhook.client_config)).collect();
        hosts.dedup();

        let (now, lifetime) = (SystemTime::now(), self.server.options.certificate_lifetime);
        let data = secret.data.get_or_insert_default();
        let stored: Certificates =
            data.get(SECRET_KEY).and_then(|json| serde_json::from_slice(&json.0).ok()).unwrap_or_default();
        let certificates = stored.clone().renewed(&hosts, now, lifetime)?;
        let parameters = PostParams { field_manager: Some(CONTROLLER.into()), dry_run: false };
        if certificates != stored {
            data.insert(SECRET_KEY.into(), ByteString(serde_json::to_vec(&certificates)?));
            self.secrets.replace(NAME, &parameters, &secret).await?;
        }
        let bundle = Some(ByteString(certificates.bundle().into()));
        if webhooks.iter().any(|webhook| webhook.client_config.ca_bundle != bundle) {
            webhooks.iter_mut().for_each(|webhook| webhook.client_config.ca_bundle = bundle.clone());
            self.configurations.replace(NAME, &parameters, &configuration).await?;
        }
        let due = certificates.to_serve(now, lifetime).context("no certificate is valid")?;
        self.server.telemetry.certificate_expiry.set(due.expires.try_into()?);
        Ok(due.clone())
    }
}

/// The name that the API server will look for in the certificate.
fn host_of(client: &WebhookClientConfig) -> Option<String> {
    if let Some(service) = &client.service {
        return Some(format!("{}.{}.svc", service.name, service.namespace));
    }
    let url: http::Uri = client.url.as_ref()?.parse().ok()?;
    Some(url.host()?.trim_matches(['[', ']']).to_owned())
}
