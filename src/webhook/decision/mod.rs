//! Decides what becomes of one object as the API server admits it. `webhook::server` serves that.
//!
//! A workload is pinned to the stored one. A Service or a budget is held while its new selector would lose
//! its pods. An access policy is never edited: a request that would defeat one is denied.

mod holds;
mod policies;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod workloads;
mod writer;

use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{HoldMark, Id, Kind, Kinds, Object, Role, Selector};
use crate::problem::{Problem, Result};
use crate::yaml::{Path, Step};

pub use holds::{JUST_ENDED, PATCH_IN_FLIGHT};
pub use policies::Pinned;
pub use writer::{CONTROLLER, Writer};

/// The label that turns the webhook on for a namespace.
pub const GUARD_LABEL: &str = "selector-guard.dev/guard";
/// The kinds in `apps` that are pinned, and whose pods a hold can follow.
pub const WORKLOADS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];
/// The groups and kinds that are held.
pub const HELD: [(&str, &str); 2] = [("", "Service"), ("policy", "PodDisruptionBudget")];

/// A creation or an update.
pub struct Arrival<'a> {
    pub object: Object,
    pub stored: Option<Object>,
    pub writer: Writer,
    pub kinds: &'a Kinds,
    pub now: SystemTime,
    /// How long a hold waits for a workload's change. With `None`, for as long as it keeps the Service's pods.
    pub longest_wait: Option<Duration>,
    /// False where a namespace is set to `warn`, and a hold from before that is only seen to its end.
    pub may_begin_a_hold: bool,
}

/// The rest of the cluster, as it is at this moment. It is asked only when a selector changes.
pub trait ClusterReader {
    /// With no namespace, those of all.
    fn pinned_workloads(&self, namespace: Option<&str>) -> Result<Vec<Object>>;
    fn workload(&self, id: &Id) -> Result<Option<Object>>;
    /// Those that have not ended, with their conditions.
    fn pods(&self, namespace: &str, selector: &Selector) -> Result<Vec<Object>>;
    /// Every access policy that could select pods in the namespace.
    fn policies(&self, namespace: &str) -> Result<Vec<Object>>;
    fn namespace(&self, name: &str) -> Result<Option<Object>>;
}

#[derive(Default)]
pub struct Decision {
    /// What to store. `None` lets the object through as it came.
    pub object: Option<Value>,
    /// What the client is told. An error among these denies nothing, because it is one for which the API server
    /// refuses the object by itself. If the guard is wrong about that, the request still gets through.
    pub problems: Vec<Problem>,
    /// What only the webhook can prevent. An error among these denies the request.
    pub objections: Vec<Problem>,
    /// It only repeats what was decided before, as when an operator applies in a loop.
    pub is_repeated: bool,
}

impl Decision {
    fn objecting(objections: Vec<Problem>) -> Self {
        Self { objections, ..Self::default() }
    }

    fn unchanged(problems: Vec<Problem>) -> Self {
        Self { problems, ..Self::default() }
    }
}

/// An error means that the cluster could not be read.
pub fn decide(arrival: &Arrival, cluster: &dyn ClusterReader) -> Result<Decision> {
    let kind = &arrival.object.kind;
    // The API server lets a suspended Job's pod labels change, and queues such as Kueue rely on that.
    let is_suspended = arrival.stored.as_ref().is_some_and(|stored| stored.field("spec.suspend") == true);
    if arrival.object.is_ignored() {
        // A mark that stayed would go on blocking the object whenever the webhook is down.
        let unmarked = with_mark(arrival.object.body(), HoldMark::KEY, None::<&HoldMark>);
        Ok(Decision { object: Some(unmarked), ..Decision::default() })
    } else if is_suspended {
        Ok(Decision::default())
    } else if kind.selector.is_some() {
        workloads::decide(arrival, cluster)
    } else if HELD.iter().any(|(group, name)| kind.is(group, name)) {
        holds::decide(arrival, cluster)
    } else if is_access_policy(kind) {
        policies::decide(arrival, cluster)
    } else {
        Ok(Decision::default())
    }
}

pub fn is_access_policy(kind: &Kind) -> bool {
    kind.consumers.iter().any(|field| matches!(field.role, Role::Policy | Role::Grant | Role::Peer))
}

impl Arrival<'_> {
    fn namespace(&self) -> &str {
        self.object.id.namespace.as_deref().unwrap_or_default()
    }
}

/// Whatever mark the object came with is replaced, since that may be a stale copy.
fn with_mark(mut body: Value, key: &str, mark: Option<&impl Serialize>) -> Value {
    let annotation = json!(mark.map(|mark| json!(mark).to_string()));
    for (map, value) in [("annotations", annotation), ("labels", json!(mark.map(|_| "true")))] {
        let path = Path::dotted("metadata").join(map).with(Step::Key(key.into()));
        if *path.get(&body) != value {
            path.set(&mut body, value);
        }
    }
    body
}
