//! Writes patches as a file of kustomize's built-in `PatchTransformer`s, to be listed under `transformers:`.

use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::json;

use super::Patch;
use super::earlier::PatchReview;
use crate::input::Stream;
use crate::model::short_hash;
use crate::problem::{Error, Result};
use crate::yaml::{self, Path, Source};

const HEADER: &str = "\
# Keeps the running selectors. List this file last under `transformers:` in the outermost kustomization.
# `selector-guard patches` maintains it.
";
const NAME_PREFIX: &str = "selector-guard-";

/// Returns the text of the patch file: `existing`, if there is one, without its outdated patches and with the new
/// patches appended.
pub fn write(review: &mut PatchReview, existing: Option<Arc<Source>>) -> Result<String> {
    let stream = Stream::read_all(existing.map_or_else(|| Source::from_text("patches", HEADER), Ok)?)?;
    let mut earlier = Vec::new();
    let mut names = Vec::new();
    for root in stream.roots() {
        let transformer = root.value();
        if transformer["apiVersion"] != "builtin" {
            return Err(Error::new("the `--output` file holds something other than kustomize's built-in transformers, so patches cannot be added to it")
                .at(root.locate(&Path::dotted("apiVersion"))));
        }
        let name = transformer["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        earlier.push(if name.starts_with(NAME_PREFIX) { Patch::read(&transformer) } else { None });
        names.push(name);
    }
    let (stays, added) = review.merge(&earlier);
    let mut text = stream.with_only_documents(&stays).text();
    let mut taken: IndexSet<_> =
        names.into_iter().zip(stays).filter(|(_, stays)| *stays).map(|(name, _)| name).collect();
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    for patch in added {
        // kustomize rejects two transformers with the same name. The name is a hash of the patch, and the same
        // annotation patch may be needed twice, so a name that is taken is hashed again.
        let mut name = format!("{NAME_PREFIX}{}", short_hash(&json!(patch), 10));
        while !taken.insert(name.clone()) {
            name = format!("{NAME_PREFIX}{}", short_hash(&json!(name), 10));
        }
        let transformer = json!({"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": name}, "target": patch.target, "patch": patch.patch});
        let separator = if text.ends_with('\n') || text.is_empty() { "---\n" } else { "\n---\n" };
        text += &(separator.to_owned() + &yaml::to_block(&transformer)).replace('\n', newline);
    }
    Ok(text)
}
