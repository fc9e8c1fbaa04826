//! Chooses the cluster to connect to and the identity to use, from the kubeconfig and from command-line options.

use anyhow::{Context as _, bail};
use kube::config::{Config, Context, KubeConfigOptions, NamedCluster, NamedContext};
use serde::{Deserialize, Serialize};

use super::kubeconfig;
use crate::problem::{Error, Result, listed};

/// The options that override the kubeconfig, such as `--context` or Helm's `--kube-apiserver`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub server: Option<String>,
    pub token: Option<String>,
    pub ca_file: Option<String>,
    pub tls_server_name: Option<String>,
    pub insecure: bool,
    pub as_user: Option<String>,
    pub as_groups: Vec<String>,
}

impl Target {
    /// Fails unless the namespace is given, and also the context if the kubeconfig has several. Helm tells a
    /// post-renderer neither, and a guess could compare the render with the wrong cluster.
    pub fn require_explicit(&self) -> Result<()> {
        let help = "pass the same namespace and context that Helm uses, or run `selector-guard helm ...`, which reads both from Helm's options";
        if self.namespace.is_none() {
            return Err(Error::new("a Helm render does not say which namespace it is for, so reading the cluster needs `--namespace`").with_help(help));
        }
        // A kubeconfig that cannot be read is reported by the attempt to connect.
        let contexts = kubeconfig::load(self.kubeconfig.as_deref()).unwrap_or_default().contexts;
        if self.context.is_none() && contexts.len() > 1 {
            let names = listed(contexts.iter().map(|context| &context.name));
            return Err(Error::new(format!("a Helm render does not say which cluster it is for, so reading the cluster needs `--context`: one of {names}")).with_help(help));
        }
        Ok(())
    }

    /// Builds the client's configuration, and returns it with the name of the chosen context.
    pub async fn config(&self) -> anyhow::Result<(Config, String)> {
        let mut kubeconfig = kubeconfig::load(self.kubeconfig.as_deref())?;
        let chosen =
            self.context.clone().or(kubeconfig.current_context.clone()).filter(|name| !name.is_empty());
        let name = match (chosen, &self.server) {
            (Some(name), _) => name,
            (None, Some(server)) => {
                let context = Some(Context { cluster: server.clone(), ..Context::default() });
                kubeconfig.contexts.push(NamedContext {
                    name: server.clone(),
                    context,
                    ..NamedContext::default()
                });
                kubeconfig.clusters.push(NamedCluster { name: server.clone(), ..NamedCluster::default() });
                server.clone()
            }
            (None, None) if kubeconfig.contexts.is_empty() || kubeconfig::pod_namespace().is_some() => {
                let mut config = Config::incluster()
                    .context("there is no kubeconfig, and selector-guard is not running in a pod")?;
                config.default_namespace = kubeconfig::pod_namespace().unwrap_or(config.default_namespace);
                return Ok((self.with_identity(config), "in-cluster".into()));
            }
            (None, None) => bail!("the kubeconfig has no current context; choose one with `--context`"),
        };
        let Some(context) = kubeconfig.contexts.iter().find(|context| context.name == name) else {
            bail!("the kubeconfig has no context `{name}`");
        };
        let context = context.context.clone().unwrap_or_default();
        let chosen_cluster = kubeconfig.clusters.iter().find(|named| named.name == context.cluster);
        let names_a_proxy = chosen_cluster
            .is_some_and(|named| named.cluster.as_ref().is_some_and(|cluster| cluster.proxy_url.is_some()));
        // The overrides are applied to every cluster entry. That is harmless, because only the chosen context's is
        // used.
        for cluster in kubeconfig.clusters.iter_mut().map(|named| named.cluster.get_or_insert_default()) {
            cluster.server = self.server.clone().or(cluster.server.take());
            cluster.tls_server_name = self.tls_server_name.clone().or(cluster.tls_server_name.take());
            cluster.insecure_skip_tls_verify =
                self.insecure.then_some(true).or(cluster.insecure_skip_tls_verify);
            if self.ca_file.is_some() {
                (cluster.certificate_authority, cluster.certificate_authority_data) =
                    (self.ca_file.clone(), None);
            }
        }
        let options = KubeConfigOptions { context: Some(name.clone()), ..KubeConfigOptions::default() };
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        if !names_a_proxy {
            config.proxy_url = kubeconfig::proxy_for(&config.cluster_url, config.proxy_url);
        }
        if context.namespace.is_none() {
            config.default_namespace = kubeconfig::pod_namespace().unwrap_or(config.default_namespace);
        }
        Ok((self.with_identity(config), name))
    }

    /// Applies the token and the impersonation options to `config`.
    fn with_identity(&self, mut config: Config) -> Config {
        let identity = &mut config.auth_info;
        if let Some(token) = &self.token {
            (identity.token, identity.token_file, identity.exec, identity.auth_provider) =
                (Some(token.clone().into()), None, None, None);
        }
        identity.impersonate = self.as_user.clone().or(identity.impersonate.take());
        if !self.as_groups.is_empty() {
            identity.impersonate_groups = Some(self.as_groups.clone());
        }
        config
    }

    /// Returns the options that point kubectl at the same cluster. The token is left out, because these options are
    /// printed in messages.
    pub fn kubectl_options(&self) -> Vec<String> {
        let options = [
            ("--kubeconfig", &self.kubeconfig),
            ("--context", &self.context),
            ("--server", &self.server),
            ("--as", &self.as_user),
        ];
        options
            .into_iter()
            .filter_map(|(option, value)| Some([option.to_owned(), value.clone()?]))
            .flatten()
            .collect()
    }
}
