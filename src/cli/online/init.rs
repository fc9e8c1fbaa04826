//! `init`: sets a kustomization up with the guard's entry, and a lock of what is running.

use std::path::Path;

use serde_json::{Value, json};

use crate::cli::arguments::InitArgs;
use crate::cli::delivery::{Audience, Response};
use crate::cli::lock;
use crate::cli::settings::Settings;
use crate::finding::Finding;
use crate::input::{Slot, Stream};
use crate::migrate::run::say;
use crate::problem::{Error, Result};
use crate::system::programs::{kustomization_in, kustomize_build};
use crate::system::{System, files};
use crate::yaml::{self, Source};

const ENTRY_FILE: &str = "selector-guard.yaml";
const LOCK_FILE: &str = "selectors.lock.yaml";
const ENTRY: &str = "\
apiVersion: selector-guard.dev/v1alpha1
kind: SelectorGuard
metadata:
  name: stable-selectors
  annotations:
    config.kubernetes.io/function: |
      exec:
        path: selector-guard
spec:
  baseline: [selectors.lock.yaml]
";

pub fn run(settings: &Settings, arguments: &InitArgs, response: &mut Response) -> Result<()> {
    let (system, folder) = (settings.system, Path::new(&arguments.folder));
    let beside = |name: &str| folder.join(name).to_string_lossy().into_owned();
    let file = kustomization_in(folder)
        .ok_or_else(|| Error::new(format!("{} has no kustomization.yaml", folder.display())))?;
    let file = file.to_string_lossy();
    let kustomization = Stream::read_all(files::read(system, &file)?)?;
    let mut fields = kustomization
        .roots()
        .next()
        .map(|root| root.value())
        .filter(Value::is_object)
        .ok_or_else(|| Error::new(format!("{file} is empty")))?;
    let mut transformers = fields["transformers"].as_array().cloned().unwrap_or_default();
    let build =
        shlex::try_join(["kustomize", "build", "--enable-alpha-plugins", "--enable-exec", &arguments.folder])
            .unwrap_or_default();
    if transformers
        .iter()
        .filter_map(Value::as_str)
        .any(|listed| is_an_entry(system, listed, &beside(listed)))
    {
        return say(
            system,
            &format!("{file} has the guard already, so nothing was changed. Build it with: {build}"),
        );
    }
    if files::read_if_present(system, &beside(ENTRY_FILE))?.is_some_and(|present| present.text != ENTRY) {
        return Err(Error::new(format!("{} exists, and is not overwritten", beside(ENTRY_FILE)))
            .with_help("if it is the guard's entry, list it last under `transformers:`; if not, rename it"));
    }
    transformers.push(json!(ENTRY_FILE));
    fields["transformers"] = transformers.into();
    let mut edited = Vec::new();
    let revision = kustomization.rewrite([(Slot { document: 0, path: yaml::Path::default() }, fields)])?;
    revision.write(&mut edited).map_err(|error| files::cannot("write", &file, &error))?;

    let built = Source::decode("the build", kustomize_build(folder, true)?)?;
    response.audience = Audience::Stderr;
    // A lock that is there already keeps its selectors, and any other file of that name is an error.
    lock::write(
        settings,
        &[Stream::read(built, &settings.kinds)?],
        Some(&beside(LOCK_FILE)),
        lock::Mode::default(),
        response,
    )?;
    if response.findings.iter().any(Finding::is_error) {
        return Ok(());
    }
    files::write(system, &beside(ENTRY_FILE), ENTRY.as_bytes())?;
    // Last, so that a run which is cut off leaves a kustomization that builds.
    files::write(system, &file, &edited)?;
    let source = if settings.options.live {
        "the cluster"
    } else {
        "the build as it stands, which is taken to be what is running"
    };
    say(system, &format!("Wrote {LOCK_FILE}, from {source}."))?;
    say(
        system,
        &format!("Wrote {ENTRY_FILE}, and listed it under `transformers:` in {file}. Commit all three."),
    )?;
    say(system, &format!("From now on, build with both flags: {build}"))
}

/// An item of `transformers:` is a file's name, or the entry itself.
fn is_an_entry(system: &dyn System, listed: &str, path: &str) -> bool {
    let source = if listed.contains('\n') {
        Source::from_text("entry", listed).ok()
    } else {
        files::read(system, path).ok()
    };
    let stream = source.and_then(|source| Stream::read_all(source).ok());
    stream.is_some_and(|stream| stream.roots_of_kind("SelectorGuard").next().is_some())
}
