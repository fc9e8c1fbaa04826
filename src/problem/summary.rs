//! One row of the table of changed workloads that is printed at the end of a run.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Rule;
use crate::model::Id;

/// What becomes of a workload that the repair changes.
#[derive(Clone, Debug)]
pub struct WorkloadSummary {
    pub id: Id,
    /// The rules of the findings about this workload.
    pub rules: Vec<Rule>,
    /// Whether the workload's pods will be replaced because their labels, or their affinity or topology spread terms,
    /// change. `None` if the baseline does not show enough to tell.
    pub restarts: Option<bool>,
    /// The running selector and the rendered selector, in that order. `None` if the selector is not pinned.
    pub selectors: Option<[String; 2]>,
    /// The Services, PodDisruptionBudgets and policies that were edited to keep selecting this workload's pods.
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
