//! The output of a KRM function: `items` and `results`.

use serde_json::{Value, json};

use crate::finding::Finding;
use crate::input::{ResourceList, Slot};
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
