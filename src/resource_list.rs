//! The envelope of a KRM function: `items` and `functionConfig` in, `items` and `results` out.

use serde_json::{Value, json};

use crate::config::Config;
use crate::error::Result;
use crate::finding::Finding;
use crate::object::Origin;
use crate::report;
use crate::rule::Rule;
use crate::source::Revision;
use crate::stream::{Slot, Stream};
use crate::yaml::{self, Node, Path};

pub struct ResourceList<'a> {
    stream: &'a Stream,
    root: Origin,
}

impl<'a> ResourceList<'a> {
    pub fn in_stream(stream: &'a Stream) -> Option<Self> {
        Some(Self { stream, root: stream.resource_list()? })
    }

    pub fn config(&self) -> Result<Option<Config>> {
        self.field("functionConfig").map(|node| Config::read(&self.root.descend(node))).transpose()
    }

    /// The list with these changes made, and the findings as its results.
    pub fn reply<'c>(
        &self,
        changes: impl IntoIterator<Item = (&'c Slot, &'c Value)>,
        findings: &[Finding],
    ) -> Result<Revision> {
        let slot = Slot { document: 0, path: Path::dotted("results") };
        let results = self.results(findings);
        let mut changes = Vec::from_iter(changes);
        changes.extend((!findings.is_empty()).then_some((&slot, &results)));
        self.stream.rewrite(changes)
    }

    /// kustomize takes any item that a validator returns for a change, and fails.
    pub fn reply_without_items(&self, findings: &[Finding]) -> Revision {
        let api_version = self.field("apiVersion").map_or(json!("config.kubernetes.io/v1"), Node::value);
        let reply = json!({"apiVersion": api_version, "kind": "ResourceList", "items": [], "results": self.results(findings)});
        Revision {
            replacements: vec![(0..self.stream.source.text.len(), yaml::to_block(&reply))],
            ..self.stream.unchanged()
        }
    }

    /// Other functions' results stay; those of an earlier run of this one are replaced.
    fn results(&self, findings: &[Finding]) -> Value {
        let earlier = self.field("results").and_then(Node::items).into_iter().flatten().map(Node::value);
        let others =
            earlier.filter(|result| Rule::ALL.iter().all(|rule| result["tags"]["rule"] != rule.name()));
        others.chain(findings.iter().map(report::result)).collect()
    }

    fn field(&self, name: &str) -> Option<&Node> {
        self.root.node()?.get(name).filter(|node| !node.is_null())
    }
}
