//! Recognises input that is not plain manifests, and explains the mistake. Examples are an unrendered Helm template,
//! the table that `kubectl get` prints, and a kustomization that has not been built.

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;

use super::Stream;
use crate::model::group_of;
use crate::problem::{Error, Result};
use crate::yaml::{self, Cause, Node, Path, Source};

/// Returns the byte ranges of `text` that hold manifests. That is the whole text, unless the text is a report such as
/// `helm get all` prints. In such a report only the `HOOKS:` and `MANIFEST:` sections are manifests.
pub fn manifest_sections(text: &str) -> Vec<Range<usize>> {
    let heading = |title: &str, from: usize| {
        let starts = memmem::find_iter(&text.as_bytes()[from..], title).map(|at| from + at);
        let is_whole_line = |at: &usize| {
            text[..*at].ends_with('\n')
                && text[at + title.len()..].chars().next().is_none_or(|next| "\r\n".contains(next))
        };
        starts.into_iter().find(is_whole_line).map(|at| at..at + title.len())
    };
    let has_field =
        |name: &str| text.trim_start_matches('\u{feff}').lines().take(12).any(|line| line.starts_with(name));
    let is_helm_report = has_field("NAME: ") && has_field("REVISION: ");
    let manifest = if is_helm_report { heading("MANIFEST:", 0) } else { None };
    let Some(manifest) = manifest else {
        return std::iter::once(0..text.len()).collect();
    };
    let hooks = heading("HOOKS:", 0)
        .filter(|hooks| hooks.end < manifest.start)
        .map(|hooks| hooks.end..manifest.start);
    let end = heading("NOTES:", manifest.end).map_or(text.len(), |notes| notes.start);
    hooks.into_iter().chain(std::iter::once(manifest.end..end)).collect()
}

/// Whether a document that is not a Kubernetes object can be ignored. That is true of `null`, `{}`, a bare `items:`,
/// and the `Pulled:` and `Digest:` lines that Helm prints after it pulls a chart.
pub fn is_harmless(root: &Node) -> bool {
    let is_banner = |value: &serde_json::Value| {
        value
            .as_object()
            .is_some_and(|map| map.keys().all(|key| key == "Pulled" || key == "Digest" || key == "items"))
    };
    root.is_null() || is_banner(&root.value())
}

/// Turns a YAML error into an error for the user. If the text shows a likely cause, such as an unrendered template or
/// a merge conflict, the error names that cause instead of repeating the parser's message.
pub fn diagnose(source: &Arc<Source>, document: Range<usize>, error: &yaml::Error) -> Error {
    let is_malformed = matches!(error.cause, Cause::Syntax(_) | Cause::ComplexKey);
    if is_malformed && let Some(known) = recognise(source, document, error.offset) {
        return known;
    }
    Error::new(error.cause.to_string()).at(source.locate(error.offset..error.offset))
}

/// Returns the error for valid YAML that is not a Kubernetes object, with a guess at what it is instead.
pub fn not_an_object(source: &Arc<Source>, node: &Node) -> Error {
    recognise(source, node.span(), node.span().start).unwrap_or_else(|| {
        let cause = match (node.is_mapping(), node.items().is_some()) {
            (true, _) if ["resources", "bases", "components"].iter().any(|key| node.get(key).is_some()) => {
                "it has no `kind`, and seems to be a kustomization; run `kustomize build` and pass its output"
            }
            (true, _) => "it has no `kind`",
            (_, true) => "it is a bare list; objects go under `items` of a `kind: List`",
            _ => "it is plain text",
        };
        Error::new(format!("this is not a Kubernetes object: {cause}")).at(source.locate(node.span()))
    })
}

/// Looks in `range` for the signs of a well-known mistake, and returns an error that explains the first one found.
/// `error_offset` is the offset at which reading failed.
fn recognise(source: &Arc<Source>, range: Range<usize>, error_offset: usize) -> Option<Error> {
    if let Some(at) = source.text[range.clone()].find('\0').map(|at| range.start + at) {
        let error = Error::new(
            "this is not text: it has NUL bytes, as a binary file does, or UTF-16 with no byte-order mark",
        );
        return Some(error.at(source.locate(at..at)).with_help("save it as UTF-8"));
    }
    // kubectl also recognises `---` only after a line feed, so it would not split this file either.
    if let Some(at) = source.text[range.clone()].find("\r---") {
        let error = Error::new(
            "the lines of this file end in a carriage return alone, so `---` does not separate its documents",
        );
        let at = range.start + at + 1;
        return Some(error.at(source.locate(at..at + 3)).with_help("save it with LF or CRLF line ends"));
    }
    let mut start = range.start;
    let mut lines = source.text[range].split_inclusive('\n').map(|line| {
        start += line.len();
        (start - line.len()..start - line.len() + line.trim_end().len(), line.trim_end())
    });
    let mut is_first = true;
    lines.find_map(|(span, line)| {
        let words: Vec<_> = line.split_whitespace().take(2).collect();
        let is_near = span.start <= error_offset
            && source.text.get(span.end..error_offset).is_none_or(|gap| gap.matches('\n').nth(1).is_none());
        let (cause, help) = match words[..] {
            [] => return None,
            [first, ..] if first.starts_with('#') => return None,
            ["NAME" | "NAMESPACE", _] if is_first => (
                "this is the table that `kubectl get` prints, not manifests",
                "add `-o yaml` to that command",
            ),
            ["No", "resources"] if is_first => {
                ("this is a message from `kubectl get`, not manifests", "add `-o yaml` to that command")
            }
            ["Error:" | "error:" | "Error", _] if is_first => {
                ("this is an error message, not manifests", "fix the command that printed it")
            }
            ["<<<<<<<", _] => ("this file has an unresolved merge conflict", "resolve the conflict first"),
            _ if line.starts_with("{{") || (is_near && line.contains("{{")) => (
                "this is an unrendered template",
                "render it first, with `helm template` or the tool that it was written for",
            ),
            _ => {
                is_first = false;
                return None;
            }
        };
        Some(Error::new(cause).at(source.locate(span)).with_help(help))
    })
}

/// Fails if the streams have no manifests, but only related files such as a kustomization or a kubeconfig.
///
/// Without this check, such a baseline would look like a first install, and such a render would look free of
/// problems. `total` is the number of objects in the streams. `role` is "baseline" or "render", for the message.
pub fn require_manifests(streams: &[Stream], total: usize, role: &str) -> Result<()> {
    let roots: Vec<_> = streams.iter().flat_map(Stream::roots).collect();
    let others: Vec<_> = roots.iter().filter_map(|root| Some((root, advice_for(&root.node)?))).collect();
    if others.len() >= total
        && let Some((root, (what, help))) = others.first()
    {
        return Err(Error::new(format!("this is no {role}: {what}"))
            .at(root.locate(&Path::dotted("kind")))
            .with_help(*help));
    }
    // A folder may have YAML files that are not manifests, such as `values.yaml`. They are ignored, unless the folder
    // has nothing else.
    match roots.iter().find(|root| total == 0 && root.node.get("kind").is_none() && !is_harmless(&root.node))
    {
        Some(root) => Err(Error::new(format!("this is no {role}: the folder has no Kubernetes object"))
            .at(root.locate(&Path::default()))),
        None => Ok(()),
    }
}

/// Fails if the stream is a kustomization file that does more than list `resources`. Such a kustomization changes the
/// manifests in its folder, so reading those files directly would not show what gets applied.
pub fn refuse_unbuilt_kustomization(stream: &Stream) -> Result<()> {
    let is_kustomization_file =
        super::kustomization::FILE_NAMES.iter().any(|name| stream.source.name.ends_with(&format!("/{name}")));
    let only_lists = |key: &String| ["apiVersion", "kind", "metadata", "resources"].contains(&key.as_str());
    if is_kustomization_file
        && let Some(root) = stream.roots().next()
        && root.value().as_object().is_some_and(|fields| !fields.keys().all(only_lists))
    {
        let error = Error::new("this folder has a kustomization, so its files are not what is applied");
        return Err(error
            .at(root.locate(&Path::dotted("kind")))
            .with_help("run `kustomize build` on the folder and pass its output, or use `check --base`"));
    }
    Ok(())
}

/// If the document is a kind of file that is easily passed in place of manifests, returns what it is and what to do.
fn advice_for(root: &Node) -> Option<(&'static str, &'static str)> {
    let field = |name| root.get(name).and_then(Node::as_str).unwrap_or_default();
    match (group_of(field("apiVersion")), field("kind")) {
        ("kustomize.config.k8s.io" | "", "Kustomization" | "Component") => {
            Some(("it is a kustomization", "run `kustomize build` and pass its output"))
        }
        ("", "Config") => Some((
            "it is a kubeconfig",
            "`--live` reads the cluster, and `--kubeconfig` names the kubeconfig to use",
        )),
        ("selector-guard.dev", "SelectorLock") => {
            Some(("it is a lock file", "a lock file is passed with `--baseline`"))
        }
        ("selector-guard.dev", _) => {
            Some(("its `kind` is not SelectorLock", "a SelectorGuard is passed with `--config`"))
        }
        _ => None,
    }
}
