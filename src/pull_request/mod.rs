//! `check --base REF`: each overlay, chart or folder of manifests against itself where the branch began.

mod git;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use crate::baseline::Snapshot;

use crate::run::delivery::Response;

use self::git::Repository;
use crate::finding::Finding;
use crate::guard::Guard;
use crate::helm::templates;
use crate::input::{Render, Stream};
use crate::problem::{Error, Result};
use crate::render::{kustomization_in, kustomize_build};
use crate::run::Settings;
use crate::system::programs::output_of;
use crate::system::{System, files, parallel};
use crate::yaml::Source;

/// Something that is applied to a cluster as a whole.
struct Unit {
    /// As it was typed.
    name: String,
    now: Version,
    /// `None` for one that is new.
    then: Option<Version>,
}

struct Version {
    path: PathBuf,
    values: Option<PathBuf>,
    /// It lies in the copy of the base, where it does no harm to fetch a chart's dependencies.
    is_a_copy: bool,
    /// What its renderer printed. Plain manifests have none.
    built: Option<Result<Vec<u8>>>,
}

pub struct Request<'r> {
    /// The git ref that the branch will be merged into.
    pub base: &'r str,
    pub paths: &'r [String],
    pub values: &'r [String],
    pub runs_any_function: bool,
}

pub fn check(settings: &Settings, arguments: &Request, response: &mut Response) -> Result<()> {
    let reference = arguments.base;
    let first = resolved(&arguments.paths[0])?;
    let repository = Repository::around(first.ancestors().find(|folder| folder.is_dir()).unwrap_or(&first))?;
    let scratch = tempfile::tempdir().map_err(|error| files::cannot("make", "a temporary folder", &error))?;
    let copy = scratch.path().join("base");
    repository.copy_commit(&repository.merge_base(reference)?, &copy)?;

    let mut units = Vec::new();
    for path in arguments.paths {
        let is_chart = Path::new(path).join("Chart.yaml").is_file();
        let values: Vec<_> = arguments.values.iter().filter(|_| is_chart).map(Some).collect();
        for values in if values.is_empty() { vec![None] } else { values } {
            units.push(Unit::of(path, values, &repository.root, &copy)?);
        }
    }
    let runs_functions =
        arguments.runs_any_function || has_no_function_but_the_guard(settings.system, &repository);
    build_all(&mut units, settings.namespace(), runs_functions);
    response.compared = Some(0);
    for unit in units {
        let name = unit.name.clone();
        let at_the_base =
            |text: &str| text.replace(&format!("{}/", copy.display()), &format!("{reference}:"));
        let mut findings =
            unit.check(settings, reference, response).unwrap_or_else(|error| vec![error.into()]);
        for finding in &mut findings {
            finding.message = at_the_base(&finding.message);
            finding.notes.iter_mut().for_each(|(_, fact)| *fact = at_the_base(fact));
            finding.notes.insert(0, ("in", name.clone()));
        }
        response.findings.extend(findings);
    }
    Ok(())
}

fn resolved(path: &str) -> Result<PathBuf> {
    std::fs::canonicalize(path).map_err(|error| files::cannot("read", path, &error))
}

/// A branch could name any program as a function, so kustomize may start none but this one, unless asked.
fn has_no_function_but_the_guard(system: &dyn System, repository: &Repository) -> bool {
    const ANNOTATION: &str = "config.kubernetes.io/function";
    let is_the_guards = |file: &PathBuf| {
        let Ok(stream) = files::read(system, &file.to_string_lossy()).and_then(Stream::read_all) else {
            return false;
        };
        let function_in = |root: crate::model::Origin| {
            serde_yaml::from_str::<serde_json::Value>(
                root.node.at("metadata.annotations")?.get(ANNOTATION)?.as_str()?,
            )
            .ok()
        };
        let own = stream
            .roots()
            .filter_map(function_in)
            .filter(|function| *function == serde_json::json!({"exec": {"path": "selector-guard"}}));
        own.count() == stream.source.text.matches(ANNOTATION).count()
    };
    let files = repository.files_with(ANNOTATION);
    !files.is_empty()
        && files.iter().all(is_the_guards)
        && repository.files_with("config.k8s.io/function").is_empty()
}

fn build_all(units: &mut [Unit], namespace: Option<&str>, runs_functions: bool) {
    let versions: Vec<_> =
        units.iter_mut().flat_map(|unit| [&mut unit.now].into_iter().chain(&mut unit.then)).collect();
    // Two renders that fetch one chart's dependencies would get in each other's way.
    let fetching = Mutex::new(());
    let threads = std::thread::available_parallelism().map_or(2, usize::from);
    let builds =
        parallel::map(&versions, threads, |version| version.build(namespace, runs_functions, &fetching));
    versions.into_iter().zip(builds).for_each(|(version, built)| version.built = built);
}

impl Version {
    fn build(
        &self,
        namespace: Option<&str>,
        runs_functions: bool,
        fetching: &Mutex<()>,
    ) -> Option<Result<Vec<u8>>> {
        if kustomization_in(&self.path).is_some() {
            let help = "if it has functions of its own, `--enable-exec` lets kustomize run them";
            let built = kustomize_build(&self.path, runs_functions);
            return Some(built.map_err(|error| {
                if error.message.contains("plugins") { error.with_help(help) } else { error }
            }));
        }
        let template = |more: &[&str]| {
            let mut helm = Command::new("helm");
            helm.args(["template", "release"]).arg(&self.path).args(more);
            helm.args(namespace.map(|namespace| format!("--namespace={namespace}")));
            output_of(helm.args(self.values.iter().map(|file| format!("--values={}", file.display()))))
        };
        self.path.join("Chart.yaml").is_file().then(|| match template(&[]) {
            Err(error) if self.is_a_copy && error.message.contains("missing in charts") => {
                let _alone = fetching.lock();
                template(&["--dependency-update"])
            }
            built => built,
        })
    }

    fn streams(self, name: &str, settings: &Settings) -> Result<Vec<Stream>> {
        let Some(built) = self.built else {
            return files::streams(
                settings.system,
                &[self.path.to_string_lossy().into_owned()],
                &settings.kinds,
            );
        };
        let built =
            built.map_err(|error| Error { message: format!("{name}: {}", error.message), ..error })?;
        Ok(vec![Stream::read(Source::decode(name, built)?, &settings.kinds)?])
    }
}

impl Unit {
    fn of(typed: &str, values: Option<&String>, root: &Path, copy: &Path) -> Result<Self> {
        let mut path = PathBuf::from(typed);
        if let Some(folder) = path.parent().filter(|folder| kustomization_in(folder).as_ref() == Some(&path))
        {
            path = Path::new(".").join(folder);
        }
        let in_the_copy = |path: &Path| {
            Ok::<_, Error>(
                resolved(&path.to_string_lossy())?.strip_prefix(root).ok().map(|within| copy.join(within)),
            )
        };
        let earlier = in_the_copy(&path)?
            .ok_or_else(|| Error::new(format!("{typed} is not in the repository {}", root.display())))?;
        // Values from outside the repository are the same on both sides.
        let earlier_values = values
            .map(|file| Ok::<_, Error>(in_the_copy(file.as_ref())?.unwrap_or(file.into())))
            .transpose()?;
        let is_new = !earlier.exists() || earlier_values.as_ref().is_some_and(|file| !file.exists());
        Ok(Self {
            name: values.map_or(typed.to_owned(), |values| format!("{typed} with {values}")),
            now: Version { path, values: values.map(PathBuf::from), is_a_copy: false, built: None },
            then: (!is_new).then_some(Version {
                path: earlier,
                values: earlier_values,
                is_a_copy: true,
                built: None,
            }),
        })
    }

    fn check(self, settings: &Settings, reference: &str, response: &mut Response) -> Result<Vec<Finding>> {
        let (folder, is_built) = (self.now.path.clone(), self.now.built.is_some());
        let streams = self.now.streams(&self.name, settings)?;
        let baseline_name = format!("{} at {reference}", self.name);
        let earlier =
            self.then.map(|then| then.streams(&baseline_name, settings)).transpose()?.unwrap_or_default();
        let mut guard = Guard::of_config(settings.config.clone())?;
        guard.namespace = settings.namespace().map(String::from);
        guard.strippable.add_globs(&settings.options.strip);
        guard.files.push(Snapshot::of_files(&baseline_name, &earlier, &settings.kinds)?);
        guard.files_are_own_past = true;
        let mut checked =
            guard.checked(guard.plan_check(&Render::of(&streams, &settings.kinds, settings.host)?)?);
        response.compared = response.compared.map(|count| count + checked.compared);
        response.workloads.extend(checked.workloads);

        if is_built {
            point_into_the_repository(&mut checked.findings, &folder, &streams[0]);
        }
        Ok(checked.findings)
    }
}

/// A build is no file that an annotation could point to. So they point to the template, or else to the
/// kustomization or `Chart.yaml`.
fn point_into_the_repository(findings: &mut [Finding], folder: &Path, built: &Stream) {
    templates::point_at_templates(findings, &built.source);
    let root_file = kustomization_in(folder).unwrap_or(folder.join("Chart.yaml"));
    for finding in findings {
        let template = finding
            .location
            .as_ref()
            .and_then(|location| location.file().split_once('/'))
            .map(|(_, within)| folder.join(within));
        let file = template.filter(|file| file.is_file()).unwrap_or(root_file.clone());
        let file = file.to_string_lossy();
        finding.location = Source::from_text(&file, "").ok().map(|source| source.locate(0..0));
        finding.move_to(&file, 0);
    }
}
