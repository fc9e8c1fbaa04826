//! Recognises what people bring that is not, or not only, manifests.

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;

use super::Stream;
use crate::model::group_of;
use crate::problem::{Error, Result};
use crate::yaml::{self, Cause, Node, Path, Source};

/// The parts of the text that are YAML: all of it, unless it is the report that `helm get all` prints.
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
    let Some(manifest) =
        (has_field("NAME: ") && has_field("REVISION: ")).then(|| heading("MANIFEST:", 0)).flatten()
    else {
        return std::iter::once(0..text.len()).collect();
    };
    let hooks = heading("HOOKS:", 0)
        .filter(|hooks| hooks.end < manifest.start)
        .map(|hooks| hooks.end..manifest.start);
    let end = heading("NOTES:", manifest.end).map_or(text.len(), |notes| notes.start);
    hooks.into_iter().chain(std::iter::once(manifest.end..end)).collect()
}

/// `null`, `{}`, or the banner that Helm prints after pulling a chart.
pub fn is_harmless(root: &Node) -> bool {
    let is_banner = |value: &serde_json::Value| {
        value
            .as_object()
            .is_some_and(|map| map.keys().all(|key| key == "Pulled" || key == "Digest" || key == "items"))
    };
    root.is_null() || is_banner(&root.value())
}

/// A parser's complaint, or the likelier cause behind it.
pub fn diagnose(source: &Arc<Source>, document: Range<usize>, error: &yaml::Error) -> Error {
    let is_malformed = matches!(error.cause, Cause::Syntax(_) | Cause::ComplexKey);
    let known = is_malformed.then(|| recognise(source, document, error.offset)).flatten();
    known.unwrap_or_else(|| Error::new(error.cause.to_string()).at(source.locate(error.offset..error.offset)))
}

pub fn not_an_object(source: &Arc<Source>, node: &Node) -> Error {
    recognise(source, node.span(), node.span().start).unwrap_or_else(|| {
        let cause = match (node.is_mapping(), node.items().is_some()) {
            (true, _) if ["resources", "bases", "components"].iter().any(|key| node.get(key).is_some()) => {
                "it has no `kind`, and seems to be a kustomization; pass what `kustomize build` makes of that"
            }
            (true, _) => "it has no `kind`",
            (_, true) => "it is a bare list; objects go under `items` of a `kind: List`",
            _ => "it is plain text",
        };
        Error::new(format!("this is not a Kubernetes object: {cause}")).at(source.locate(node.span()))
    })
}

fn recognise(source: &Arc<Source>, range: Range<usize>, trouble: usize) -> Option<Error> {
    if let Some(at) = source.text[range.clone()].find('\0').map(|at| range.start + at) {
        let error = Error::new(
            "this is not text: it has NUL bytes, as a binary file does, or UTF-16 with no byte-order mark",
        );
        return Some(error.at(source.locate(at..at)).with_help("save it as UTF-8"));
    }
    // kubectl, too, looks for `---` only after a line feed.
    if let Some(at) = source.text[range.clone()].find("\r---") {
        let error = Error::new("its lines end in a carriage return alone, so `---` parts no documents");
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
        let is_near = span.start <= trouble
            && source.text.get(span.end..trouble).is_none_or(|gap| gap.matches('\n').nth(1).is_none());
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
                ("this is an error message, not manifests", "mend the command that printed it")
            }
            ["<<<<<<<", _] => ("this file has an unresolved merge conflict", "resolve it first"),
            _ if line.starts_with("{{") || (is_near && line.contains("{{")) => (
                "this is an unrendered template",
                "render it first, with `helm template` or whichever tool it is for",
            ),
            _ => {
                is_first = false;
                return None;
            }
        };
        Some(Error::new(cause).at(source.locate(span)).with_help(help))
    })
}

/// Fails if all that these streams hold are files that go with manifests, such as a kustomization. They
/// would otherwise pass for a first install, or for a render with nothing wrong. `total` counts their objects.
pub fn require_manifests(streams: &[Stream], total: usize, role: &str) -> Result<()> {
    let roots: Vec<_> = streams.iter().flat_map(Stream::roots).collect();
    let others: Vec<_> = roots.iter().filter_map(|root| Some((root, advice_for(&root.node)?))).collect();
    if let Some((root, (what, help))) = others.first().filter(|_| others.len() >= total) {
        return Err(Error::new(format!("this is no {role}: {what}"))
            .at(root.locate(&Path::dotted("kind")))
            .with_help(*help));
    }
    // In a folder, other YAML is passed over, but not if that is all there is.
    match roots.iter().find(|root| total == 0 && root.node.get("kind").is_none() && !is_harmless(&root.node))
    {
        Some(root) => Err(Error::new(format!("this is no {role}: the folder has no Kubernetes object"))
            .at(root.locate(&Path::default()))),
        None => Ok(()),
    }
}

/// The files beside a kustomization are not what it builds, unless all that it does is to list them.
pub fn refuse_unbuilt_kustomization(stream: &Stream) -> Result<()> {
    let is_named_so =
        super::kustomization::FILE_NAMES.iter().any(|name| stream.source.name.ends_with(&format!("/{name}")));
    let only_lists = |key: &String| ["apiVersion", "kind", "metadata", "resources"].contains(&key.as_str());
    match stream.roots().next().filter(|_| is_named_so) {
        Some(root) if root.value().as_object().is_some_and(|fields| !fields.keys().all(only_lists)) => {
            let error = Error::new("this folder has a kustomization, so its files are not what is applied");
            Err(error
                .at(root.locate(&Path::dotted("kind")))
                .with_help("pass what `kustomize build` makes of it, or use `check --base`"))
        }
        _ => Ok(()),
    }
}

fn advice_for(root: &Node) -> Option<(&'static str, &'static str)> {
    let field = |name| root.get(name).and_then(Node::as_str).unwrap_or_default();
    match (group_of(field("apiVersion")), field("kind")) {
        ("kustomize.config.k8s.io" | "", "Kustomization" | "Component") => {
            Some(("it is a kustomization", "pass what `kustomize build` makes of it"))
        }
        ("", "Config") => {
            Some(("it is a kubeconfig", "`--live` reads the cluster, and `--kubeconfig` says which"))
        }
        ("selector-guard.dev", "SelectorLock") => {
            Some(("it is a lock", "a lock is passed with `--baseline`"))
        }
        ("selector-guard.dev", _) => {
            Some(("its `kind` is not SelectorLock", "a SelectorGuard is passed with `--config`"))
        }
        _ => None,
    }
}
