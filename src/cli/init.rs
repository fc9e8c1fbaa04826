//! `init`: sets a kustomization up with the guard's entry, and a lock of what is running.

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
        let Some(text) = with_proof_of_run(&entry)? else {
            return say(
                system,
                &format!("{file} has the guard already, so nothing was changed. Build it with: {build}"),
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
                "{file} has the guard already. Its entry now fails a build that lacks --enable-exec. Build it with: {build}"
            ),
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

    // The lock must record what is applied today, so a base that has the guard already is built with it.
    let mut kustomize = outside_git_hooks("kustomize");
    kustomize
        .args(["build", "--enable-helm", "--enable-alpha-plugins", "--enable-exec"])
        .arg(Path::new(".").join(folder));
    let built = Source::decode("the build", output_of(&mut kustomize)?)?;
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

/// The entry with `proveRun`, and with the transformer that goes with that. `None` if it has them already, or is
/// a container function or a legacy plugin, which kustomize does not skip in silence.
fn with_proof_of_run(entry: &Stream) -> Result<Option<String>> {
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
