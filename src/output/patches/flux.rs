//! Writes patches into the `spec.postRenderers` of a Flux HelmRelease.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Patch;
use super::earlier::PatchReview;
use crate::input::{Slot, Stream};
use crate::problem::{Error, Result};
use crate::yaml::{self, Node, Path, Source};

const HEADER: &str = "# Keeps the running selectors. Merge this into the HelmRelease; `selector-guard patches` maintains it.\n";

/// Returns the text of `existing` with its HelmRelease's patches brought up to date. If there is no existing file,
/// returns a fragment for the user to merge into the HelmRelease.
pub fn write(
    review: &mut PatchReview,
    existing: Option<Arc<Source>>,
    document: Option<usize>,
) -> Result<String> {
    let renderer =
        |patches: Vec<&Patch>| (!patches.is_empty()).then(|| json!({"kustomize": {"patches": patches}}));
    let Some(stream) =
        existing.map(Stream::read_all).transpose()?.filter(|stream| stream.roots().next().is_some())
    else {
        let renderers = Vec::from_iter(renderer(review.merge(&[]).1));
        return Ok(HEADER.to_owned() + &yaml::to_block(&json!({"spec": {"postRenderers": renderers}})));
    };
    let (document, mut release) = find_release(&stream, document)?;
    let present = Node::from(&release).expand("spec.postRenderers[].kustomize.patches[]");
    let (stays, added) =
        review.merge(&present.iter().map(|path| Patch::read(path.get(&release))).collect::<Vec<_>>());
    if stays.iter().all(|stays| *stays) && added.is_empty() {
        return Ok(stream.unchanged().text());
    }
    for (path, _) in present.iter().zip(stays).filter(|(_, stays)| !stays) {
        path.set(&mut release, Value::Null);
    }
    let path = Path::dotted("spec.postRenderers");
    let mut renderers = path.get(&release).as_array().cloned().unwrap_or_default();
    for patches in
        renderers.iter_mut().filter_map(|renderer| renderer.pointer_mut("/kustomize/patches")?.as_array_mut())
    {
        patches.retain(|patch| !patch.is_null());
    }
    renderers.retain(|renderer| *renderer != json!({"kustomize": {"patches": []}}));
    // The new patches go last, so that they apply to the output of the other post-renderers.
    renderers.extend(renderer(added));
    path.set(&mut release, renderers.into());
    Ok(stream.rewrite([(Slot { document, path: Path::default() }, release)])?.text())
}

/// Returns the index and the value of the one HelmRelease to edit. `wanted` chooses a document in a file that has
/// several. A fragment that an earlier run wrote, which has `spec.postRenderers` and no `kind`, counts too.
fn find_release(stream: &Stream, wanted: Option<usize>) -> Result<(usize, Value)> {
    let documents = stream.roots().map(|root| root.value()).enumerate();
    let is_release = |value: &Value| {
        value["kind"] == "HelmRelease"
            || (value["kind"].is_null() && value["spec"].get("postRenderers").is_some())
    };
    let is_well_formed = |value: &Value| {
        value["spec"].is_object()
            && (value["spec"]["postRenderers"].is_null() || value["spec"]["postRenderers"].is_array())
    };
    let mut releases = documents
        .filter(|(position, value)| is_release(value) && wanted.is_none_or(|wanted| wanted == *position));
    match (releases.next(), releases.next()) {
        (Some(only), None) if is_well_formed(&only.1) => Ok(only),
        _ => Err(Error::new(format!(
            "{} must hold exactly one HelmRelease, or the earlier output of `selector-guard patches --for flux`",
            stream.source.name
        ))),
    }
}
