//! Writes the ResourceList that a KRM function returns to kustomize or kpt. It has the manifests under `items`, and
//! the findings under `results`.

use serde_json::{Value, json};

use crate::finding::Finding;
use crate::input::{ResourceList, Slot, Stream};
use crate::problem::{Result, Rule};
use crate::yaml::{self, Node, Path, Revision};

/// Returns the input ResourceList with the changes applied to its items, and with the findings under `results`.
pub fn with_items(
    list: &ResourceList,
    changes: impl IntoIterator<Item = (Slot, Value)>,
    findings: &[Finding],
) -> Result<Revision> {
    let slot = Slot { document: 0, path: Path::dotted("results") };
    let mut changes = Vec::from_iter(changes);
    if !findings.is_empty() {
        changes.push((slot, results(list, findings)));
    }
    list.stream.rewrite(changes)
}

/// Returns a ResourceList that has the findings and no items. This is the reply for an entry under `validators:`,
/// because kustomize treats any item that a validator returns as a change, and fails the build.
pub fn without_items(list: &ResourceList, findings: &[Finding]) -> Revision {
    let api_version = list.field("apiVersion").map_or(json!("config.kubernetes.io/v1"), Node::value);
    let reply = json!({"apiVersion": api_version, "kind": "ResourceList", "items": [], "results": results(list, findings)});
    Revision {
        replacements: vec![(0..list.stream.source.text.len(), yaml::to_block(&reply))],
        ..list.stream.unchanged()
    }
}

/// Returns the new `results` list. The results of other functions are kept, and those of an earlier selector-guard
/// run are replaced by `findings`.
fn results(list: &ResourceList, findings: &[Finding]) -> Value {
    let earlier = list.field("results").and_then(Node::items).into_iter().flatten().map(Node::value);
    let others = earlier.filter(|result| Rule::ALL.iter().all(|rule| result["tags"]["rule"] != rule.name()));
    others.chain(findings.iter().map(|finding| json!(finding))).collect()
}

/// The ConfigMap that `proveRun` adds to the output, to show that the function has run. A `PatchTransformer` in the
/// same kustomize entry deletes the ConfigMap again. If kustomize skipped the function, that patch finds no target
/// and fails the build. The error quotes the ConfigMap's name, so the name tells the user what to do.
const PROOF_OF_RUN: &str = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "selector-guard-was-skipped-so-pass-enable-exec", "annotations": {"config.kubernetes.io/local-config": "true"}}}"#;

/// Adds the [`PROOF_OF_RUN`] ConfigMap to the output, which is a ResourceList or a legacy plugin's plain stream.
pub fn add_proof_of_run(stream: &Stream, output: &mut Revision) {
    let text = &stream.source.text;
    let (offset, addition) = match ResourceList::in_stream(stream) {
        None => (text.len(), format!("\n---\n{PROOF_OF_RUN}\n")),
        Some(list) => {
            let Some(first) = list.field("items").and_then(|items| items.items()?.next()) else { return };
            // The ConfigMap is inserted before the first item. Items may have been skipped during parsing, but the
            // start of the first one is always known.
            let offset = first.span().start;
            let line = text[..offset].rsplit('\n').next().unwrap_or_default();
            let is_block_list = line.trim() == "-";
            (
                offset,
                if is_block_list { format!("{PROOF_OF_RUN}\n{line}") } else { format!("{PROOF_OF_RUN}, ") },
            )
        }
    };
    let position = output.replacements.partition_point(|(range, _)| range.start < offset);
    output.replacements.insert(position, (offset..offset, addition));
}
