//! Helm 4 accepts a post-renderer only as a plugin. This module creates a temporary plugin that runs
//! selector-guard, and works out how to run the user's own post-renderer plugin.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Deserialize;
use serde_json::json;

use super::{POST_RENDER, Program};
use crate::yaml;

#[cfg(unix)]
use std::os::unix::fs::symlink as link;
#[cfg(windows)]
use std::os::windows::fs::symlink_dir as link;

#[cfg(unix)]
pub use std::os::unix::fs::symlink as link_file;
#[cfg(windows)]
pub use std::os::windows::fs::symlink_file as link_file;

pub const NAME: &str = "selector-guard-live";
/// The environment variable that holds the path of selector-guard. Helm splits a plugin's command at spaces before
/// it expands variables, so a path with a space survives only inside a variable.
pub const EXECUTABLE_VARIABLE: &str = "SELECTOR_GUARD_EXECUTABLE";

/// Fills `folder` with selector-guard's plugin and a link to each of the user's plugins, so that `HELM_PLUGINS` can
/// point at it. `installed` is the user's value of `HELM_PLUGINS`.
///
/// Adding a second folder to `HELM_PLUGINS` would be simpler, but Helm 4 then finds no getter (downloader) plugins.
pub fn install_in(folder: &Path, installed: &str) -> anyhow::Result<()> {
    let command = json!({"command": format!("${{{EXECUTABLE_VARIABLE}}}"), "args": [POST_RENDER]});
    let manifest = json!({
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": NAME,
        "version": env!("CARGO_PKG_VERSION"),
        "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [command]},
    });
    fs::create_dir_all(folder.join(NAME))?;
    fs::write(folder.join(NAME).join("plugin.yaml"), yaml::to_block(&manifest))?;
    for (number, plugin) in installed_plugins(installed).enumerate() {
        link(&std::path::absolute(plugin)?, folder.join(number.to_string()))?;
    }
    Ok(())
}

/// The fields of a `plugin.yaml` that say how to run the plugin.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    name: String,
    runtime_config: RuntimeConfig,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RuntimeConfig {
    platform_command: Vec<PlatformCommand>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PlatformCommand {
    os: String,
    arch: String,
    command: String,
    args: Vec<String>,
}

/// Returns the command and environment with which Helm would run the plugin `name` on this platform. `installed` is
/// the user's value of `HELM_PLUGINS`.
pub fn find(name: &str, installed: &str) -> anyhow::Result<Program> {
    let read = |folder: PathBuf| {
        Some((serde_yaml::from_slice::<Manifest>(&fs::read(folder.join("plugin.yaml")).ok()?).ok()?, folder))
    };
    let found = installed_plugins(installed).filter_map(read).find(|(manifest, _)| manifest.name == name);
    let (manifest, folder) = found.with_context(|| {
        format!("Helm has no post-renderer plugin `{name}` that runs a command; see `helm plugin list`")
    })?;
    let (os, arch) = go_platform();
    let commands = manifest.runtime_config.platform_command.into_iter().rev();
    let fitting = commands.filter(|command| {
        ["", os].contains(&command.os.as_str()) && ["", arch].contains(&command.arch.as_str())
    });
    let chosen = fitting.max_by_key(|command| (!command.os.is_empty(), !command.arch.is_empty()));
    let chosen = chosen.with_context(|| format!("the plugin `{name}` has no command for this platform"))?;
    let environment = vec![
        ("HELM_PLUGIN_NAME".to_owned(), name.to_owned()),
        ("HELM_PLUGIN_DIR".to_owned(), folder.display().to_string()),
    ];
    let lookup = |variable: &str| {
        let own = environment.iter().find(|(key, _)| key == variable).map(|(_, value)| value.clone());
        Some(own.or_else(|| std::env::var(variable).ok()).unwrap_or_default())
    };
    let words = chosen.command.split(' ').chain(chosen.args.iter().map(String::as_str));
    let words =
        words.map(|word| shellexpand::env_with_context_no_errors(word, lookup).into_owned()).collect();
    Ok(Program { words, environment })
}

fn installed_plugins(installed: &str) -> impl Iterator<Item = PathBuf> {
    let entries =
        std::env::split_paths(installed).filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir())
}

/// Returns the operating system and the architecture under Go's names, which `plugin.yaml` uses.
fn go_platform() -> (&'static str, &'static str) {
    let in_go = |name| match name {
        "macos" => "darwin",
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        same => same,
    };
    (in_go(std::env::consts::OS), in_go(std::env::consts::ARCH))
}
