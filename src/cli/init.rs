//! The `init` command, which adds selector-guard to a kustomization. It writes a lock of the running selectors and
//! the guard's *entry*: the SelectorGuard resource that is listed under `transformers:` and makes kustomize run the
//! guard.

use std::path::Path;

use serde_json::{Value, json};

use crate::cli::arguments::InitArgs;
use crate::cli::lock;
use crate::finding::Finding;
use crate::input::{Slot, Stream};
use crate::problem::{Error, Result};
use crate::render::kustomization_in;
use crate::run::Settings;
use crate::run::delivery::{Audience, Response};
use crate::run::say;
use crate::system::programs::{output_of, outside_git_hooks};
use crate::system::{System, files};
use crate::yaml::{self, Source};

const ENTRY_FILE: &str = "selector-guard.yaml";
const LOCK_FILE: &str = "selectors.lock.yaml";
const ENTRY: &str = include_str!("../../krm/entries/lock.yaml");

/// Writes the lock and the entry, and lists the entry in the kustomization. If the kustomization already has an
/// entry, this only adds `proveRun` to that entry where it is missing.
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
    for (position, listed) in transformers.iter().enumerate() {
        let Some(listed) = listed.as_str() else { continue };
        let Some(entry) = entry_in(system, listed, &beside(listed)) else { continue };
        let Some(text) = with_prove_run(&entry)? else {
            return say(
                system,
                &format!(
                    "{file} already runs selector-guard, so nothing was changed. Build it with: {build}"
                ),
            );
        };
        if listed.contains('\n') {
            let slot = Slot {
                document: 0,
                path: yaml::Path::dotted("transformers").with(yaml::Step::Index(position)),
            };
            files::write(
                system,
                &file,
                &kustomization.source.encode(&kustomization.rewrite([(slot, text.into())])?.text()),
            )?;
        } else {
            files::write(system, &beside(listed), &entry.source.encode(&text))?;
        }
        return say(
            system,
            &format!(
                "{file} already runs selector-guard. Its SelectorGuard resource was updated so that a build without --enable-exec fails instead of skipping selector-guard. Build it with: {build}"
            ),
        );
    }
    if files::read_if_present(system, &beside(ENTRY_FILE))?.is_some_and(|present| present.text != ENTRY) {
        return Err(Error::new(format!("{} already exists with other contents, and is not overwritten", beside(ENTRY_FILE)))
            .with_help("if that file is your SelectorGuard resource, list it last under `transformers:`; otherwise rename it and run this again"));
    }
    transformers.push(json!(ENTRY_FILE));
    fields["transformers"] = transformers.into();
    let mut edited = Vec::new();
    let revision = kustomization.rewrite([(Slot { document: 0, path: yaml::Path::default() }, fields)])?;
    revision.write(&mut edited).map_err(|error| files::cannot("write", &file, &error))?;

    // The lock must record what is applied today. A base of this kustomization may already run the guard, so the
    // build enables plugins.
    let mut kustomize = outside_git_hooks("kustomize");
    kustomize
        .args(["build", "--enable-helm", "--enable-alpha-plugins", "--enable-exec"])
        .arg(Path::new(".").join(folder));
    let built = Source::decode("the build", output_of(&mut kustomize)?)?;
    response.audience = Audience::Stderr;
    // An existing lock keeps its selectors. A file of that name that is not a lock is an error.
    lock::write(
        settings,
        &[Stream::read(built, &settings.kinds)?],
        Some(&beside(LOCK_FILE)),
        lock::LockMode::default(),
        response,
    )?;
    if response.findings.iter().any(Finding::is_error) {
        return Ok(());
    }
    files::write(system, &beside(ENTRY_FILE), ENTRY.as_bytes())?;
    // The kustomization is written last, so that an interrupted run never leaves it pointing at a missing file.
    files::write(system, &file, &edited)?;
    let source = if settings.options.live {
        "the cluster"
    } else {
        "the kustomization's current build, which is taken to be what is running"
    };
    say(system, &format!("Wrote {LOCK_FILE}, from {source}."))?;
    say(
        system,
        &format!(
            "Wrote {ENTRY_FILE}, and listed it under `transformers:` in {file}. Commit all three files."
        ),
    )?;
    say(system, &format!("From now on, build with both flags: {build}"))
}

/// Returns the YAML of one item of `transformers:`, if it contains a SelectorGuard resource. The item, `listed`, is
/// either inline YAML or the name of a file, which is then at `path`.
fn entry_in(system: &dyn System, listed: &str, path: &str) -> Option<Stream> {
    let source = if listed.contains('\n') {
        Source::from_text("entry", listed).ok()
    } else {
        files::read(system, path).ok()
    };
    let stream = Stream::read_all(source?).ok()?;
    let has_the_guard = stream.roots_of_kind("SelectorGuard").next().is_some();
    has_the_guard.then_some(stream)
}

/// Returns the entry's text with `spec.proveRun: true`, followed by the transformer that fails the build if the
/// guard did not run. Without those, kustomize silently skips an exec function when `--enable-exec` is missing.
///
/// Returns `None` if the entry already sets `proveRun`, or if it is a container function or a legacy plugin, which
/// kustomize does not skip silently.
fn with_prove_run(entry: &Stream) -> Result<Option<String>> {
    let mut documents = entry.roots().map(|root| root.value()).enumerate();
    let Some((document, mut guard)) = documents.find(|(_, value)| value["kind"] == "SelectorGuard") else {
        return Ok(None);
    };
    let function =
        guard["metadata"]["annotations"]["config.kubernetes.io/function"].as_str().unwrap_or_default();
    if !function.contains("exec") || !guard["spec"]["proveRun"].is_null() {
        return Ok(None);
    }
    yaml::Path::dotted("spec.proveRun").set(&mut guard, true.into());
    let text = entry.rewrite([(Slot { document, path: yaml::Path::default() }, guard)])?.text();
    let transformer = ENTRY.find("\n---").map_or("", |start| &ENTRY[start..]).replace('\r', "");
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Ok(Some(text.trim_end().to_owned() + &transformer.replace('\n', line_end)))
}
