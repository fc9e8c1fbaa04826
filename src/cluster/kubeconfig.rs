//! Reads kubeconfigs as kubectl does, where kube's own reader is stricter or decides otherwise.

use std::path::Path;
use std::path::PathBuf;

use anyhow::Context as _;
use kube::config::Kubeconfig;
use serde_json::{Map, Value, json};

use crate::finding::Error;
use crate::input::Stream;
use crate::yaml::Source;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const PATH_FIELDS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];

/// As kubectl does, this skips the files of `$KUBECONFIG` that do not exist, but not an explicit one.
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

fn read(path: &Path) -> anyhow::Result<Kubeconfig> {
    let source = Source::decode(&path.display().to_string(), std::fs::read(path)?).map_err(Error::from)?;
    // kubectl reads the first document only.
    let mut config = Stream::read_all(source)?.roots().next().map_or(Value::Null, |root| root.value());
    normalise(&mut config, std::path::absolute(path)?.parent().unwrap_or(Path::new("")));
    Ok(serde_json::from_value(config)?)
}

/// In Go an empty field is an absent one, and a relative path is relative to the file that has it.
fn normalise(config: &mut Value, folder: &Path) {
    drop_empty_fields(config);
    // Neither has a bearing on the result, and kube refuses to merge files that differ in them.
    config
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|name, _| name != "kind" && name != "apiVersion"));
    for (list, field) in [("clusters", "cluster"), ("users", "user"), ("contexts", "context")] {
        for entry in config
            .get_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .filter(|entry| entry.is_object())
        {
            let settings = &mut entry[field];
            drop_empty_fields(settings);
            for pointer in
                PATH_FIELDS.map(|name| format!("/{name}")).into_iter().chain(["/exec/command".to_owned()])
            {
                let is_looked_up =
                    |path: &str| pointer == "/exec/command" && !path.contains(std::path::is_separator);
                if let Some(Value::String(path)) = settings.pointer_mut(&pointer)
                    && !is_looked_up(path)
                {
                    *path = folder.join(&*path).to_string_lossy().into_owned();
                }
            }
            if let Some(settings) = settings.as_object_mut() {
                fill_in(field, settings);
            }
        }
    }
}

fn drop_empty_fields(value: &mut Value) {
    if value.is_null() {
        *value = json!({});
    }
    value
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null() && *value != ""));
}

fn fill_in(field: &str, settings: &mut Map<String, Value>) {
    if field == "context" {
        settings.entry("cluster").or_insert_with(|| "".into());
    }
    // Of the two, kubectl sends the token in the file.
    if settings.get("tokenFile").and_then(Value::as_str).is_some_and(|path| Path::new(path).is_file()) {
        settings.remove("token");
    }
    let uses_tls = settings.keys().any(|name| name.starts_with("certificate-authority"))
        || settings.get("insecure-skip-tls-verify") == Some(&json!(true));
    if let Some(Value::String(server)) = settings.get_mut("server")
        && !server.contains("://")
    {
        server.insert_str(0, if uses_tls { "https://" } else { "http://" });
    }
}

/// The namespace of the pod that this runs in, if it runs in one. It applies where a context names none.
pub fn pod_namespace() -> Option<String> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    variable("KUBERNETES_SERVICE_HOST").and(variable("KUBERNETES_SERVICE_PORT"))?;
    let account = Path::new(SERVICE_ACCOUNT);
    let in_file = || {
        Some(std::fs::read_to_string(account.join("namespace")).ok()?.trim().to_owned())
            .filter(|name| !name.is_empty())
    };
    account.join("token").is_file().then(|| variable("POD_NAMESPACE").or_else(in_file))?
}

/// What Go makes of a proxy from the environment: never for loopback, `HTTPS_PROXY` only for https, and
/// `http://` where it names no scheme. `offered` is what kube took from `HTTPS_PROXY` and `NO_PROXY`.
pub fn proxy_for(server: &http::Uri, offered: Option<http::Uri>) -> Option<http::Uri> {
    let host = server.host()?.trim_matches(['[', ']']);
    let is_loopback = host.eq_ignore_ascii_case("localhost")
        || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback());
    let proxy = offered.filter(|_| !is_loopback && server.scheme_str() == Some("https"))?;
    if proxy.scheme().is_some() { Some(proxy) } else { format!("http://{proxy}").parse().ok() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_fields_go_and_paths_are_relative_to_the_file() {
        let user = json!({"client-key": "", "client-certificate": "me.crt", "exec": {"command": "login", "args": [""]}});
        let mut config = json!({"kind": "Config", "current-context": "", "users": [{"name": "u", "user": user}], "clusters": [{"name": "c", "cluster": {"server": "example.com:6443", "certificate-authority": "/ca.crt"}}]});
        normalise(&mut config, Path::new("/home"));
        let user = json!({"client-certificate": "/home/me.crt", "exec": {"command": "login", "args": [""]}});
        let cluster = json!({"server": "https://example.com:6443", "certificate-authority": "/ca.crt"});
        assert_eq!(
            config,
            json!({"users": [{"name": "u", "user": user}], "clusters": [{"name": "c", "cluster": cluster}]})
        );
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
