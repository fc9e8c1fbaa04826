//! Asks Helm for the manifests that it would apply to a release.

use anyhow::Context;
use serde::Deserialize;
use serde_json::Value;

use super::command::ask_helm;
use super::{DryRun, HelmCall, plugin};

/// A revision, as Helm prints it in JSON.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Release {
    pub name: String,
    pub version: u64,
    pub manifest: String,
    hooks: Option<Vec<Hook>>,
    /// Only Helm 4 has it: `ssa` or `csa`.
    apply_method: Option<String>,
}

#[derive(Deserialize)]
struct Hook {
    path: String,
    manifest: String,
}

impl Release {
    /// As documents that can follow the manifest.
    pub fn hooks(&self) -> String {
        let hooks = self.hooks.iter().flatten();
        hooks.map(|Hook { path, manifest }| format!("---\n# Source: {path}\n{manifest}\n")).collect()
    }

    pub fn is_server_side_applied(&self) -> bool {
        self.apply_method.as_deref() == Some("ssa")
    }
}

/// What this install or upgrade would apply. Unlike `helm template`, a dry run knows the release's values and
/// the cluster's capabilities. Helm sends no object to the server for it.
pub fn rendered(call: &HelmCall) -> anyhow::Result<Release> {
    let dry_run =
        if call.dry_run() == Some(DryRun::Client) { "--dry-run=client" } else { "--dry-run=server" };
    // Validation is most of a dry run's time, and the real run still does it before it applies anything.
    let mut options = [dry_run, "--output=json", "--disable-openapi-validation"].map(String::from).to_vec();
    // The user's own post-renderer is a part of the render. The guard as one would hide the pins.
    let is_guard =
        |program: &String| std::path::Path::new(program).file_stem().is_some_and(|name| name == plugin::NAME);
    if !call.post_renderer.as_ref().is_some_and(is_guard) {
        options.extend(call.post_renderer_options());
    }
    let words = call.arguments_with(&options);
    json_in(&ask_helm(&words.iter().map(String::as_str).collect::<Vec<_>>())?)
}

/// The revision that Helm compares an upgrade with: the last that was deployed, or else the latest.
/// <https://github.com/helm/helm/blob/v4.0.0/pkg/action/upgrade.go> (`prepareUpgrade`)
///
/// `helm status` would say all of this at once, but Helm 4's also fetches every object of the release.
pub fn running(call: &HelmCall, release: &str) -> anyhow::Result<Release> {
    let history: Vec<Value> = json_in(&about_release(call, &["history", "--output=json"], release)?)?;
    let chosen = history.iter().rfind(|revision| revision["status"] == "deployed").or(history.last());
    let version = chosen
        .and_then(|revision| revision["revision"].as_u64())
        .context("`helm history` shows no revision")?;
    let command = ["get", "metadata", "--output=json", &format!("--revision={version}")];
    let metadata: Value = json_in(&about_release(call, &command, release)?)?;
    Ok(Release {
        name: release.to_owned(),
        version,
        manifest: stored_manifest(call, release, version)?,
        hooks: None,
        apply_method: metadata["applyMethod"].as_str().map(String::from),
    })
}

pub fn stored_manifest(call: &HelmCall, release: &str, revision: u64) -> anyhow::Result<String> {
    about_release(call, &["get", "manifest", &format!("--revision={revision}")], release)
}

pub fn latest_revision(call: &HelmCall, release: &str) -> anyhow::Result<u64> {
    let history: Value = json_in(&about_release(call, &["history", "--max=1", "--output=json"], release)?)?;
    history[0]["revision"].as_u64().context("`helm history` shows no revision")
}

fn about_release(call: &HelmCall, command: &[&str], release: &str) -> anyhow::Result<String> {
    let mut words = command.to_vec();
    words.extend(call.connection.iter().map(String::as_str));
    words.extend(["--", release]);
    ask_helm(&words)
}

/// Helm prints a banner first when it pulls a chart or installs a release.
fn json_in<T: serde::de::DeserializeOwned>(output: &str) -> anyhow::Result<T> {
    serde_json::from_str(output.lines().last().unwrap_or_default())
        .ok()
        .context("Helm did not answer with JSON")
}
