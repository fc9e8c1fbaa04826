//! One row of the table that sums a run up.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Rule;
use crate::model::Id;

/// What becomes of a workload that the repair changes.
#[derive(Clone, Debug)]
pub struct WorkloadSummary {
    pub id: Id,
    /// Those of the findings about it.
    pub rules: Vec<Rule>,
    /// Whether its pods are replaced because of their labels or placement terms. `None` if the baseline cannot tell.
    pub restarts: Option<bool>,
    /// Its running and its rendered selector, if that is pinned.
    pub selectors: Option<[String; 2]>,
    /// The consumers that were edited to go on selecting its pods.
    pub consumers: Vec<Id>,
}

impl Serialize for WorkloadSummary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut row = serializer.serialize_map(None)?;
        row.serialize_entry("kind", &self.id.kind)?;
        row.serialize_entry("name", &self.id.name)?;
        if let Some(namespace) = &self.id.namespace {
            row.serialize_entry("namespace", namespace)?;
        }
        if let Some([running, rendered]) = &self.selectors {
            row.serialize_entry("runningSelector", running)?;
            row.serialize_entry("renderedSelector", rendered)?;
        }
        row.serialize_entry("rules", &self.rules)?;
        row.serialize_entry("restarts", &self.restarts)?;
        row.serialize_entry("consumers", &self.consumers.iter().map(Id::to_string).collect::<Vec<_>>())?;
        row.end()
    }
}
