//! A revision of a Helm release, as the audit compares it with what is running.

use crate::input::Stream;
use crate::model::{Kinds, Object};
use crate::problem::{Problem, Result};
use crate::yaml::Source;

pub const HELM_SECRET_TYPE: &str = "helm.sh/release.v1";

pub struct HelmRevision {
    /// Without its data.
    pub secret: Object,
    pub release: String,
    pub number: u64,
    /// Such as `deployed`, `failed` or `pending-upgrade`.
    pub status: String,
    /// Helm recorded that the API server refused to change a field.
    pub met_an_immutable_field: bool,
    pub manifest: String,
}

/// Decodes a Secret of that type.
pub type ReadRevision = fn(&Object) -> std::result::Result<HelmRevision, Box<Problem>>;

impl HelmRevision {
    /// What Helm applied, or set out to, of the kinds in the table.
    pub fn objects(&self, kinds: &Kinds) -> Result<Vec<Object>> {
        let source = Source::from_text(&self.secret.id.name, self.manifest.clone())?;
        Ok(Stream::read(source, kinds)?.contents(kinds)?.objects)
    }
}
