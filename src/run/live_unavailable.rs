//! Stands in for `live.rs` in a build without the cluster client, such as the WebAssembly one.

use super::Options;
use crate::audit::Inventory;
use crate::baseline::Snapshot;
use crate::input::Render;
use crate::model::Kinds;
use crate::problem::{Error, Result};
use crate::repair::Plan;

/// A cluster that can never be constructed, because of its `Infallible` field. It lets the callers compile
/// unchanged.
pub struct Cluster {
    pub context: String,
    pub namespace: String,
    never: std::convert::Infallible,
}

impl Cluster {
    pub fn snapshot(&self, _: &Render) -> Result<Snapshot> {
        match self.never {}
    }

    pub fn inventory(&self, _: &Kinds, _: Option<&str>) -> Result<Inventory> {
        match self.never {}
    }
}

pub fn connect(_: &Options, _: Option<&str>, _: bool) -> Result<Cluster> {
    Err(Error::new("this command needs a cluster, which this build of selector-guard cannot reach")
        .with_help("use the native binary, or pass the output of `kubectl get -o yaml` as a file"))
}

pub fn review(cluster: &Cluster, _: &Options, _: Option<&str>, _: &Render, _: &mut Plan) {
    match cluster.never {}
}
