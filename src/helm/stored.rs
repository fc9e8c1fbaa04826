//! A revision of a release, as Helm stores it in a Secret.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;

use crate::audit::HelmRevision;
use crate::model::Object;
use crate::problem::{Problem, Rule};
use crate::yaml::{MAX_BYTES, Node, Path};

/// The chart and its values are stored too, and are not read.
#[derive(Deserialize)]
struct Stored {
    name: String,
    version: u64,
    info: Info,
    #[serde(default)]
    manifest: String,
}

#[derive(Deserialize)]
struct Info {
    status: String,
    #[serde(default)]
    description: String,
}

/// Fails if its data is not what Helm writes, as in a dump with the Secrets blanked out.
pub fn read(secret: &Object) -> Result<HelmRevision, Box<Problem>> {
    decode(secret).ok_or_else(|| {
        let what = "its data is no Helm release, so nothing is compared with it";
        Problem::about(Rule::NotCompared, secret, &Path::dotted("metadata.name"), what).into()
    })
}

fn decode(secret: &Object) -> Option<HelmRevision> {
    // Helm compresses the JSON and writes that as base64, and the Secret adds a layer of base64 of its own.
    let written = BASE64_STANDARD.decode(secret.text("data.release")?).ok()?;
    let compressed = BASE64_STANDARD.decode(written).ok()?;
    let mut json = Vec::new();
    GzDecoder::new(&compressed[..]).take(MAX_BYTES as u64).read_to_end(&mut json).ok()?;
    let Stored { name, version, info, manifest } = serde_json::from_slice(&json).ok()?;
    let without_data = secret.origin.node.with(&[(&Path::dotted("data").0, &Node::from(&Value::Null))]);
    let refusals = ["immutable", "cannot change roleRef", "updates to statefulset spec", "may not change"];
    Some(HelmRevision {
        secret: Object { origin: secret.origin.descend(&without_data), ..secret.clone() },
        release: name,
        number: version,
        met_an_immutable_field: refusals.iter().any(|words| info.description.contains(words)),
        status: info.status,
        manifest,
    })
}
