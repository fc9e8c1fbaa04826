//! Asks Helm for the manifests that it would apply to a release.

use anyhow::Context;
use serde_json::Value;

use super::{HelmCall, ask_helm, plugin};

/// What `helm upgrade` would apply with these arguments. Unlike `helm template`, a dry run knows the
/// release's values and the cluster's capabilities.
pub fn upgrade_manifest(call: &HelmCall, arguments: &[String]) -> anyhow::Result<String> {
    // The user's own post-renderer is a part of the render. The guard as one would pin it.
    let is_own =
        |program: &&String| std::path::Path::new(program).file_stem().is_none_or(|name| name != plugin::NAME);
    let mut post_renderer = Vec::new();
    if let Some(program) = call.post_renderer.as_ref().filter(is_own) {
        post_renderer.push(format!("--post-renderer={program}"));
        post_renderer
            .extend(call.post_renderer_arguments.iter().map(|word| format!("--post-renderer-args={word}")));
    }
    let (options, rest) =
        arguments.split_at(arguments.iter().position(|word| word == "--").unwrap_or(arguments.len()));
    let mut words = vec!["upgrade"];
    words.extend(options.iter().chain(&post_renderer).map(String::as_str));
    // After the user's options, since the last of two wins.
    words.extend(["--dry-run=server", "--output=json"]);
    words.extend(rest.iter().map(String::as_str));
    Ok(json_in(&ask_helm(&words)?)?["manifest"].as_str().unwrap_or_default().to_owned())
}

pub fn stored_manifest(call: &HelmCall, release: &str, revision: u64) -> anyhow::Result<String> {
    about_release(call, &["get", "manifest", &format!("--revision={revision}")], release)
}

pub fn latest_revision(call: &HelmCall, release: &str) -> anyhow::Result<u64> {
    let history = json_in(&about_release(call, &["history", "--max=1", "--output=json"], release)?)?;
    history[0]["revision"].as_u64().context("`helm history` shows no revision")
}

fn about_release(call: &HelmCall, command: &[&str], release: &str) -> anyhow::Result<String> {
    let mut words = command.to_vec();
    words.extend(call.connection.iter().map(String::as_str));
    words.extend(["--", release]);
    ask_helm(&words)
}

/// Helm prints a banner first when it pulls a chart or installs a release.
fn json_in(output: &str) -> anyhow::Result<Value> {
    serde_json::from_str(output.lines().last().unwrap_or_default()).context("Helm did not answer with JSON")
}
