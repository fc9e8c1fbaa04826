//! A revision of a Helm release, and the ways to get one from Helm.

use std::io::Read;

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;

use super::command::ask_helm;
use super::{CLUSTER_OPTIONS, HelmCall, plugin};

/// One revision of a release, in the JSON form that Helm stores and that `--output json` prints.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Release {
    pub name: String,
    pub manifest: String,
    info: Info,
    hooks: Option<Vec<Hook>>,
    chart: Option<Chart>,
    /// `ssa` for server-side apply, or `csa` for client-side apply. Only Helm 4 sets this field.
    apply_method: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    status: String,
    description: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub name: String,
    pub path: String,
    pub manifest: String,
    pub events: Vec<String>,
    pub weight: i64,
    pub delete_policies: Vec<String>,
}

#[derive(Deserialize)]
struct Chart {
    files: Option<Vec<ChartFile>>,
}

#[derive(Deserialize)]
struct ChartFile {
    name: String,
    /// The file's contents, in base64.
    data: Option<String>,
}

impl Release {
    pub fn of_manifest(name: &str, manifest: String) -> Self {
        Self { name: name.to_owned(), manifest, ..Self::default() }
    }

    /// Decodes the revision from the body of the request with which Helm creates its release Secret or ConfigMap.
    /// Helm stores the revision as JSON that is gzipped and then base64-encoded.
    pub fn stored_by(request: &[u8]) -> Option<Self> {
        let written = match serde_json::from_slice::<Value>(request) {
            Ok(object) if object["kind"] == "ConfigMap" => {
                object["data"]["release"].as_str()?.as_bytes().to_vec()
            }
            Ok(secret) => BASE64_STANDARD.decode(secret["data"]["release"].as_str()?).ok()?,
            // The body is protobuf, which holds the base64 text unchanged. A gzip stream in base64 starts with
            // `H4sI`.
            Err(_) => {
                let from_start = &request[memchr::memmem::find(request, b"H4sI")?..];
                from_start
                    .split(|byte| !byte.is_ascii_alphanumeric() && !b"+/=".contains(byte))
                    .next()?
                    .to_vec()
            }
        };
        let mut json = Vec::new();
        GzDecoder::new(&BASE64_STANDARD.decode(written).ok()?[..]).read_to_end(&mut json).ok()?;
        serde_json::from_slice(&json).ok()
    }

    /// Returns `install`, `upgrade` or `rollback`, taken from a status such as `pending-upgrade`. Hook events such
    /// as `pre-upgrade` use the same words.
    pub fn operation(&self) -> &str {
        self.info.status.trim_start_matches("pending-")
    }

    /// For a rollback, returns the number of the revision to restore, from Helm's description `Rollback to 2`.
    pub fn rolled_back_to(&self) -> &str {
        self.info.description.rsplit(' ').next().unwrap_or_default()
    }

    pub fn hooks(&self) -> &[Hook] {
        self.hooks.as_deref().unwrap_or_default()
    }

    /// Returns the hooks' manifests as YAML documents that can be appended to the release's manifest.
    pub fn hook_documents(&self) -> String {
        self.hooks()
            .iter()
            .map(|Hook { path, manifest, .. }| format!("---\n# Source: {path}\n{manifest}\n"))
            .collect()
    }

    pub fn is_server_side_applied(&self) -> bool {
        self.apply_method.as_deref() == Some("ssa")
    }

    /// The name and the text of each file in the chart's `crds/`. Helm does not store those of a subchart.
    pub fn crd_files(&self) -> impl Iterator<Item = (&str, String)> {
        let files = self.chart.iter().flat_map(|chart| chart.files.iter().flatten());
        files.filter(|file| file.name.starts_with("crds/")).filter_map(|file| {
            Some((
                file.name.as_str(),
                String::from_utf8(BASE64_STANDARD.decode(file.data.as_ref()?).ok()?).ok()?,
            ))
        })
    }
}

/// Removes `--post-renderer` from the command line if it names `selector-guard-live`, because a render that is
/// repaired already would hide which selectors need a pin. Any other post-renderer stays, as a part of the render.
pub fn without_the_guard(call: &HelmCall) -> HelmCall {
    let is_guard =
        |program: &str| std::path::Path::new(program).file_stem().is_some_and(|name| name == plugin::NAME);
    if call.value("post-renderer").is_some_and(is_guard) {
        call.without(&["post-renderer", "post-renderer-args"])
    } else {
        call.clone()
    }
}

/// Returns the revision that this install or upgrade would apply, by running it with `--dry-run=server`. Unlike
/// `helm template`, that knows the release's values and the cluster's capabilities. Despite the option's name, Helm
/// sends no object to the API server.
pub fn rendered(call: &HelmCall) -> anyhow::Result<Release> {
    // OpenAPI validation takes most of a dry run's time, and the real run still validates before it applies
    // anything.
    let call = without_the_guard(call)
        .with("dry-run", "server")
        .with("output", "json")
        .with("disable-openapi-validation", "true");
    json_in(&ask_helm(call.operands()[0], &call.arguments())?)
}

/// Returns the revision that this rollback would apply. If the command names no revision, or names 0, that is the
/// revision before the latest.
pub fn rollback_target(call: &HelmCall) -> anyhow::Result<Release> {
    let operands = call.operands();
    let name = operands.get(1).context("`helm rollback` needs the name of a release")?;
    let revision = match operands
        .get(2)
        .map_or(Ok(0), |number| number.parse())
        .context("the revision given to `helm rollback` is not a number")?
    {
        0 => history(call, name)?.last().map_or(0, |(latest, _)| latest.saturating_sub(1)),
        revision => revision,
    };
    anyhow::ensure!(revision > 0, "the release {name} has no earlier revision to roll back to");
    let info = Info { status: "pending-rollback".into(), description: format!("Rollback to {revision}") };
    Ok(Release { info, ..Release::of_manifest(name, stored_manifest(call, name, revision)?) })
}

/// Returns the number and the status of each revision, the oldest first.
pub fn history(call: &HelmCall, release: &str) -> anyhow::Result<Vec<(u64, String)>> {
    let history: Vec<Value> = json_in(&about_release(call, &["history", "--output=json"], release)?)?;
    Ok(history
        .iter()
        .filter_map(|one| Some((one["revision"].as_u64()?, one["status"].as_str()?.to_owned())))
        .collect())
}

pub fn stored_manifest(call: &HelmCall, release: &str, revision: u64) -> anyhow::Result<String> {
    about_release(call, &["get", "manifest", &format!("--revision={revision}")], release)
}

/// Runs a Helm `command` such as `history` on `release`, in the same cluster and namespace as `call`.
fn about_release(call: &HelmCall, command: &[&str], release: &str) -> anyhow::Result<String> {
    let mut words: Vec<_> = command.iter().map(|word| word.to_string()).collect();
    words.extend(
        [call.only(&CLUSTER_OPTIONS), call.only(&["namespace"]), vec!["--".into(), release.into()]].concat(),
    );
    ask_helm(command[0], &words)
}

/// Parses the last line of Helm's output as JSON. Helm prints progress lines before it when it pulls a chart or
/// installs a release.
fn json_in<T: serde::de::DeserializeOwned>(output: &str) -> anyhow::Result<T> {
    serde_json::from_str(output.lines().last().unwrap_or_default())
        .ok()
        .context("Helm did not answer with JSON")
}
