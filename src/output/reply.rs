//! The output of a KRM function: `items` and `results`.

use serde_json::{Value, json};

use crate::finding::Finding;
use crate::input::{ResourceList, Slot, Stream};
use crate::problem::{Result, Rule};
use crate::yaml::{self, Node, Path, Revision};

/// The list with these changes made, and the findings as its results.
pub fn with_items(
    list: &ResourceList,
    changes: impl IntoIterator<Item = (Slot, Value)>,
    findings: &[Finding],
) -> Result<Revision> {
    let slot = Slot { document: 0, path: Path::dotted("results") };
    let mut changes = Vec::from_iter(changes);
    changes.extend((!findings.is_empty()).then(|| (slot, results(list, findings))));
    list.stream.rewrite(changes)
}

/// kustomize takes any item that a validator returns for a change, and fails.
pub fn without_items(list: &ResourceList, findings: &[Finding]) -> Revision {
    let api_version = list.field("apiVersion").map_or(json!("config.kubernetes.io/v1"), Node::value);
    let reply = json!({"apiVersion": api_version, "kind": "ResourceList", "items": [], "results": results(list, findings)});
    Revision {
        replacements: vec![(0..list.stream.source.text.len(), yaml::to_block(&reply))],
        ..list.stream.unchanged()
    }
}

/// Other functions' results stay; those of an earlier run of this one are replaced.
fn results(list: &ResourceList, findings: &[Finding]) -> Value {
    let earlier = list.field("results").and_then(Node::items).into_iter().flatten().map(Node::value);
    let others = earlier.filter(|result| Rule::ALL.iter().all(|rule| result["tags"]["rule"] != rule.name()));
    others.chain(findings.iter().map(|finding| json!(finding))).collect()
}

/// The ConfigMap that shows kustomize that the function has run. The entry's `PatchTransformer` deletes it again.
/// If kustomize has skipped the function, that patch fails the build with this name in its message.
const PROOF_OF_RUN: &str = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "selector-guard-was-skipped-so-pass-enable-exec", "annotations": {"config.kubernetes.io/local-config": "true"}}}"#;

/// Adds that ConfigMap to a function's output, or to the stream of a legacy plugin.
pub fn add_proof_of_run(stream: &Stream, output: &mut Revision) {
    let text = &stream.source.text;
    let (offset, addition) = match ResourceList::in_stream(stream) {
        None => (text.len(), format!("\n---\n{PROOF_OF_RUN}\n")),
        Some(list) => {
            let Some(first) = list.field("items").and_then(|items| items.items()?.next()) else { return };
            // It goes before the first item, since the others may not have been parsed.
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
