//! Decodes a revision of a Helm release from the Secret that Helm stores it in, so that the audit can compare the
//! revision with what is running.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;

use crate::input::Stream;
use crate::model::{Kinds, Object};
use crate::problem::{Problem, Result, Rule};
use crate::yaml::{MAX_BYTES, Node, Path, Source};

pub const HELM_SECRET_TYPE: &str = "helm.sh/release.v1";

pub struct HelmRevision {
    /// The Secret that stores the revision, with its `data` removed.
    pub secret: Object,
    pub release: String,
    pub number: u64,
    /// Helm's status for the revision, such as `deployed`, `failed` or `pending-upgrade`.
    pub status: String,
    /// Helm recorded that the API server refused to change a field.
    pub met_an_immutable_field: bool,
    pub manifest: String,
}

/// The fields of Helm's stored JSON that the audit needs. The chart and its values are stored too, and are not read.
#[derive(Deserialize)]
struct StoredRelease {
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

impl HelmRevision {
    /// Decodes a Helm release Secret. Fails if the data is not what Helm writes, as in a dump with the Secrets
    /// blanked out.
    pub fn read(secret: &Object) -> std::result::Result<Self, Box<Problem>> {
        decode(secret).ok_or_else(|| {
            let what = "its data cannot be decoded as a Helm release, so that release is not compared with the running workloads";
            Problem::about(Rule::NotCompared, secret, &Path::dotted("metadata.name"), what).into()
        })
    }

    /// Returns the objects that Helm applied or tried to apply in this revision, if their kind is in the kinds
    /// table.
    pub fn objects(&self, kinds: &Kinds) -> Result<Vec<Object>> {
        let source = Source::from_text(&self.secret.id.name, self.manifest.clone())?;
        Ok(Stream::read(source, kinds)?.contents(kinds)?.objects)
    }
}

fn decode(secret: &Object) -> Option<HelmRevision> {
    // Helm compresses the JSON and writes that as base64, and the Secret adds a layer of base64 of its own.
    let written = BASE64_STANDARD.decode(secret.text("data.release")?).ok()?;
    let compressed = BASE64_STANDARD.decode(written).ok()?;
    let mut json = Vec::new();
    GzDecoder::new(&compressed[..]).take(MAX_BYTES as u64).read_to_end(&mut json).ok()?;
    let StoredRelease { name, version, info, manifest } = serde_json::from_slice(&json).ok()?;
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
