//! Renders a Helm release with `helm template`, from a temporary copy of its chart.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::chart_cache::{ChartCache, RemoteChart};
use super::documents::{documents_in, items, text_of};
use super::inputs::{files_in, normalised};
use super::mirror::{copy_folder, temporary_folder, write_file};
use crate::model::short_hash;
use crate::problem::{Error, Result};
use crate::system::files;
use crate::system::programs::{output_of, outside_git_hooks};
use crate::yaml::to_block;

/// Limits how deeply `file://` dependencies are followed, because charts that depend on each other would be copied
/// for ever.
const MAX_DEPENDENCY_DEPTH: usize = 8;

/// Everything that is needed to render a Helm release. Its paths are relative to the `root` that
/// [`ChartRelease::render`] is given.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ChartRelease {
    pub chart: ChartLocation,
    pub name: String,
    pub namespace: Option<String>,
    /// The values to pass with `--values`. A later item overrides an earlier one.
    pub values: Vec<ValuesSource>,
    /// Whether the chart's own `values.yaml` is ignored, as Flux ignores it when a HelmRelease has `valuesFiles`.
    pub drops_default_values: bool,
    /// Further options for `helm template`, each as one word, such as `--set=image.tag=2`.
    pub options: Vec<String>,
    /// The kustomize post-renderers to run over Helm's output, in order. Each is given as the fields of a
    /// kustomization, such as `patches`.
    pub post_renderers: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ChartLocation {
    Folder(PathBuf),
    Remote(RemoteChart),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ValuesSource {
    File(PathBuf),
    /// A file that comes with a remote chart.
    InChart {
        path: String,
        is_optional: bool,
    },
    Text(String),
}

impl ChartRelease {
    /// Creates a release that uses the chart's default values.
    pub fn new(chart: ChartLocation, name: String, namespace: Option<String>) -> Self {
        let (values, options, post_renderers) = Default::default();
        Self { chart, name, namespace, values, drops_default_values: false, options, post_renderers }
    }

    /// Runs `helm template` and then the post-renderers, and returns the manifests.
    pub fn render(&self, root: &Path, charts: &ChartCache) -> Result<Vec<u8>> {
        let work = temporary_folder()?;
        let rendered = self.render_in(work.path(), root, charts);
        let prefix = format!("{}/", work.path().display());
        rendered.map_err(|error| Error { message: error.message.replace(&prefix, ""), ..error })
    }

    fn render_in(&self, work: &Path, root: &Path, charts: &ChartCache) -> Result<Vec<u8>> {
        let chart = work.join("chart");
        match &self.chart {
            ChartLocation::Folder(folder) => copy_with_dependencies(&root.join(folder), &chart, charts, 0)?,
            ChartLocation::Remote(remote) => copy_folder(&charts.fetch(remote)?, &chart)?,
        }
        let mut helm = outside_git_hooks("helm");
        helm.arg("template").args(&self.options);
        helm.args(self.namespace.iter().map(|namespace| format!("--namespace={namespace}")));
        for (position, values) in self.values.iter().enumerate() {
            let Some(text) = values.read(root, &chart)? else { continue };
            let file = work.join(format!("values-{}.yaml", position + 1));
            fs::write(&file, text).map_err(|error| files::cannot("write", "a temporary file", &error))?;
            helm.arg("--values").arg(file);
        }
        if self.drops_default_values {
            write_file(&chart.join("values.yaml"), "")?;
        }
        // The values schemas are removed. A schema has no effect on the output, but it could refuse the values for
        // lacking something that cannot be read here, such as an encrypted password.
        for schema in files_in(&chart).iter().filter(|file| file.ends_with("values.schema.json")) {
            let _ = fs::remove_file(schema);
        }
        let mut manifests = output_of(helm.arg("--").arg(&self.name).arg(&chart))?;
        for fields in &self.post_renderers {
            manifests = post_rendered(&manifests, fields, &work.join("post-renderer"))?;
        }
        Ok(manifests)
    }
}

impl ValuesSource {
    /// Returns the YAML of these values, or `None` for an optional file that does not exist.
    fn read(&self, root: &Path, chart: &Path) -> Result<Option<Vec<u8>>> {
        let (file, name) = match self {
            Self::Text(text) => return Ok(Some(text.clone().into_bytes())),
            Self::InChart { path, is_optional: true } if !chart.join(path).exists() => return Ok(None),
            Self::InChart { path, .. } => (chart.join(path), path.into()),
            Self::File(path) => (root.join(path), path.to_string_lossy()),
        };
        fs::read(file).map(Some).map_err(|error| files::cannot("read", &name, &error))
    }
}

/// Runs kustomize over Helm's output, with `fields` as the kustomization. `folder` is a scratch folder.
fn post_rendered(manifests: &[u8], fields: &Value, folder: &Path) -> Result<Vec<u8>> {
    let mut kustomization = fields.clone();
    kustomization["resources"] = json!(["rendered.yaml"]);
    write_file(&folder.join("rendered.yaml"), &String::from_utf8_lossy(manifests))?;
    write_file(&folder.join("kustomization.yaml"), &to_block(&kustomization))?;
    output_of(outside_git_hooks("kustomize").arg("build").arg(folder))
}

/// Returns the dependencies of the chart in this folder. A version range is replaced with the version in
/// `Chart.lock`, if that file has the dependency.
pub(super) fn dependencies_of(chart: &Path) -> Vec<RemoteChart> {
    let listed_in = |names: [&str; 2]| -> Vec<RemoteChart> {
        let files: Vec<_> = names.iter().flat_map(|name| documents_in(&chart.join(name))).collect();
        let read = |dependency: &Value| {
            let [repository, name, version] = ["repository", "name", "version"]
                .map(|field| text_of(&dependency[field]).unwrap_or_default());
            RemoteChart { repository, name, version, is_plain_http: false }
        };
        files.iter().flat_map(|file| items(&file["dependencies"])).map(read).collect()
    };
    let locked = listed_in(["Chart.lock", "requirements.lock"]);
    let mut declared = listed_in(["Chart.yaml", "requirements.yaml"]);
    for dependency in declared.iter_mut().filter(|dependency| !is_one_version(&dependency.version)) {
        if let Some(lock) = locked.iter().find(|lock| lock.name == dependency.name) {
            dependency.version = lock.version.clone();
        }
    }
    declared
}

/// True for `1.2.3` and `v1.2.3-rc.1`. False for a range, such as `^1.2.3`, `1.x` or `1.2`.
fn is_one_version(version: &str) -> bool {
    let numbers = version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
    numbers.split('.').count() == 3 && numbers.split('.').all(|number| number.parse::<u64>().is_ok())
}

/// Copies a chart to `copy`, and puts the dependencies that it lacks into the copy's `charts/` folder.
///
/// `helm dependency build` would do that too, but it fetches every chart again each time, and it refuses a repository
/// that the user has not added to Helm.
fn copy_with_dependencies(chart: &Path, copy: &Path, charts: &ChartCache, depth: usize) -> Result<()> {
    if !chart.join("Chart.yaml").is_file() {
        return Err(Error::new(format!("{} is not a Helm chart: it has no Chart.yaml", chart.display())));
    }
    if depth > MAX_DEPENDENCY_DEPTH {
        return Err(Error::new(format!(
            "the `file://` dependencies of the chart in {} form a cycle, or are nested too deeply",
            chart.display()
        )));
    }
    copy_folder(chart, copy)?;
    let dependencies = dependencies_of(chart);
    let vendored = remove_stale_archives(&copy.join("charts"), &dependencies);
    for dependency in &dependencies {
        let place = copy.join("charts").join(short_hash(&json!([dependency.name, dependency.version]), 16));
        let is_unpacked = copy.join("charts").join(&dependency.name).is_dir();
        if dependency.repository.is_empty() || is_unpacked || vendored.contains(&dependency) || place.exists()
        {
            continue;
        }
        match dependency.repository.strip_prefix("file://") {
            Some(local) => {
                copy_with_dependencies(&normalised(&chart.join(local)), &place, charts, depth + 1)?
            }
            None => copy_folder(&charts.fetch(dependency)?, &place)?,
        }
    }
    Ok(())
}

/// Deletes the outdated dependency archives from a copy's `charts/` folder. Returns the dependencies whose archives
/// have the right version, and so were kept.
///
/// An archive is often left from an earlier `helm dependency build`, and Helm would use it even though the branch has
/// changed the dependency's version.
fn remove_stale_archives<'d>(folder: &Path, dependencies: &'d [RemoteChart]) -> Vec<&'d RemoteChart> {
    let mut vendored = Vec::new();
    for archive in fs::read_dir(folder).into_iter().flatten().flatten() {
        let file_name = archive.file_name().to_string_lossy().into_owned();
        let mut is_stale = false;
        let mut is_right = false;
        for dependency in dependencies.iter().filter(|dependency| !dependency.repository.is_empty()) {
            let version = file_name
                .strip_prefix(&format!("{}-", dependency.name))
                .and_then(|rest| rest.strip_suffix(".tgz"));
            let Some(version) = version.filter(|version| is_one_version(version)) else { continue };
            let is_wanted = version == dependency.version || !is_one_version(&dependency.version);
            if is_wanted && !dependency.repository.starts_with("file://") {
                vendored.push(dependency);
                is_right = true;
            } else {
                is_stale = true;
            }
        }
        if is_stale && !is_right {
            let _ = fs::remove_file(archive.path());
        }
    }
    vendored
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_takes_the_locked_version_and_a_bumped_version_outranks_a_stale_lock() {
        let chart = temporary_folder().unwrap();
        let write = |name: &str, text: &str| fs::write(chart.path().join(name), text).unwrap();
        write(
            "Chart.yaml",
            "dependencies: [{name: a, version: ^1.0.0}, {name: b, version: 2.0.0}, {name: c, version: 1.x}]",
        );
        write("Chart.lock", "dependencies: [{name: a, version: 1.4.0}, {name: b, version: 1.0.0}]");
        let versions: Vec<_> = dependencies_of(chart.path()).into_iter().map(|one| one.version).collect();
        assert_eq!(versions, ["1.4.0", "2.0.0", "1.x"]);
    }
}
