//! Loads a kubeconfig as kubectl does. The kube crate differs from kubectl for missing files, empty fields, the
//! default namespace inside a pod, and proxies, and this module corrects those differences.
//! <https://github.com/kubernetes/client-go/blob/v0.34.0/tools/clientcmd/client_config.go>

use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow};
use kube::config::{Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Loads the `explicit` file, or else merges the files in `$KUBECONFIG`, or else loads `~/.kube/config`. As in
/// kubectl, a missing file is an error only if it is the explicit one.
pub fn load(explicit: Option<&str>) -> anyhow::Result<Kubeconfig> {
    let mut paths: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    paths.retain(|path| path.exists());
    let mut merged = Kubeconfig::default();
    for path in explicit.map_or(paths, |explicit| vec![explicit.into()]) {
        merged = merged.merge(read(&path).with_context(|| path.display().to_string())?)?;
    }
    Ok(merged)
}

/// Reads one kubeconfig file, and treats empty fields such as `client-key: ""` as absent. Go programs do the same,
/// and both kubectl and templates write such fields.
fn read(path: &Path) -> anyhow::Result<Kubeconfig> {
    let mut config = Kubeconfig::read_from(path).map_err(|error| match error {
        KubeconfigError::ReadConfig(cause, _) => anyhow!(cause),
        // The parser's message is not shown, because it quotes the file, which holds credentials.
        _ => anyhow!("this is not a valid kubeconfig; run `kubectl config view` to see why"),
    })?;
    // The kube crate resolves paths against the kubeconfig's folder, so an empty path has become `folder/`.
    let is_unset = |value: &mut String| value.is_empty() || value.ends_with(std::path::is_separator);
    config.current_context.take_if(|name| name.is_empty());
    for cluster in config.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.certificate_authority.take_if(is_unset);
        cluster.certificate_authority_data.take_if(|data| data.is_empty());
        cluster.tls_server_name.take_if(|name| name.is_empty());
    }
    for user in config.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        for path in [&mut user.client_certificate, &mut user.client_key, &mut user.token_file] {
            path.take_if(is_unset);
        }
        for text in [&mut user.client_certificate_data, &mut user.username, &mut user.impersonate] {
            text.take_if(|text| text.is_empty());
        }
        for secret in [&mut user.client_key_data, &mut user.token, &mut user.password] {
            secret.take_if(|secret| secret.expose_secret().is_empty());
        }
    }
    for context in config.contexts.iter_mut().filter_map(|named| named.context.as_mut()) {
        context.namespace.take_if(|name| name.is_empty());
    }
    Ok(config)
}

/// Returns the namespace of the pod that this process runs in, or `None` outside a pod. It is the default namespace
/// if the kubeconfig's context names none.
pub fn pod_namespace() -> Option<String> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    variable("KUBERNETES_SERVICE_HOST").and(variable("KUBERNETES_SERVICE_PORT"))?;
    let account = Path::new(SERVICE_ACCOUNT);
    let in_file = || {
        Some(std::fs::read_to_string(account.join("namespace")).ok()?.trim().to_owned())
            .filter(|name| !name.is_empty())
    };
    if !account.join("token").is_file() {
        return None;
    }
    variable("POD_NAMESPACE").or_else(in_file)
}

/// Returns the proxy that kubectl would use to reach `server`. `offered` is the proxy that the kube crate took from
/// `HTTPS_PROXY` and `NO_PROXY`. Go uses that proxy only for https servers, never for loopback, and assumes
/// `http://` if the proxy's address has no scheme.
pub fn proxy_for(server: &http::Uri, offered: Option<http::Uri>) -> Option<http::Uri> {
    let host = server.host()?.trim_matches(['[', ']']);
    let is_loopback = host.eq_ignore_ascii_case("localhost")
        || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback());
    if is_loopback || server.scheme_str() != Some("https") {
        return None;
    }
    let proxy = offered?;
    if proxy.scheme().is_some() { Some(proxy) } else { format!("http://{proxy}").parse().ok() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_field_is_an_absent_one() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text =
            "current-context: ''\nusers: [{name: u, user: {client-key: '', client-key-data: '', token: t}}]";
        std::fs::write(&file, text).unwrap();
        let config = read(file.path()).unwrap();
        let user = config.auth_infos[0].auth_info.as_ref().unwrap();
        assert_eq!((&config.current_context, &user.client_key), (&None, &None));
        assert!(user.client_key_data.is_none() && user.token.is_some());
    }

    #[test]
    fn a_proxy_from_the_environment_is_not_for_loopback() {
        let proxy = |server: &str| {
            proxy_for(&server.parse().unwrap(), "proxy.example.com:3128".parse().ok())
                .map(|proxy| proxy.to_string())
        };
        for direct in ["https://127.0.0.2:6443", "https://[::1]", "https://LocalHost", "http://example.com"] {
            assert_eq!(proxy(direct), None, "{direct}");
        }
        assert_eq!(proxy("https://example.com").as_deref(), Some("http://proxy.example.com:3128/"));
    }
}
