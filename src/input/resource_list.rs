//! The ResourceList that kustomize or kpt sends to a KRM function. It has the manifests under `items`, and may have
//! the function's config under `functionConfig`.

use super::{Config, Stream};
use crate::model::Origin;
use crate::problem::Result;
use crate::yaml::Node;

pub struct ResourceList<'a> {
    pub stream: &'a Stream,
    root: Origin,
}

impl<'a> ResourceList<'a> {
    pub fn in_stream(stream: &'a Stream) -> Option<Self> {
        Some(Self { stream, root: stream.resource_list()? })
    }

    pub fn config(&self) -> Result<Option<Config>> {
        self.field("functionConfig").map(|node| Config::read(&self.root.descend(node))).transpose()
    }

    /// Returns a top-level field of the ResourceList, unless the field is missing or null.
    pub fn field(&self, name: &str) -> Option<&Node> {
        self.root.node.get(name).filter(|node| !node.is_null())
    }
}
