//! Decides what becomes of one object as the API server admits it. `webhook::server` calls this for each request.
//!
//! - A workload is pinned: it keeps the selector that the stored workload has.
//! - A Service or a PodDisruptionBudget is held on a selector that keeps its pods, for as long as its new selector
//!   would lose them.
//! - An access policy, such as a NetworkPolicy, is never edited. If a pin would make the policy select the wrong
//!   pods, the request is denied.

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
pub use policies::PinnedLabels;
pub use writer::{CONTROLLER, Writer};

/// The label that turns the webhook on for a namespace.
pub const GUARD_LABEL: &str = "selector-guard.dev/guard";
/// The kinds in `apps` that are pinned, and whose pods a hold can follow.
pub const WORKLOADS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];
/// The API group and kind of the objects whose selector the webhook can hold.
pub const HELD: [(&str, &str); 2] = [("", "Service"), ("policy", "PodDisruptionBudget")];

/// One request to create or update an object, with the settings that the decision needs.
pub struct Arrival<'a> {
    /// The object as the request would store it.
    pub object: Object,
    /// The object as it is stored at present. `None` if the request creates it.
    pub stored: Option<Object>,
    pub writer: Writer,
    pub kinds: &'a Kinds,
    pub now: SystemTime,
    /// The value of `--hold-for`: how long a hold waits for pods that match the new selector. With `None`, it waits
    /// for as long as the new selector would lose the pods.
    pub longest_wait: Option<Duration>,
    /// False for a held object whose namespace has since been set to `warn`. That hold runs to its end, but a new
    /// selector is let through instead of starting another hold.
    pub may_begin_a_hold: bool,
}

/// Reads the other objects that a decision depends on. An ordinary update, such as a new image, reads nothing. The
/// server implements this with requests to the API server, and the tests with objects in memory.
pub trait ClusterReader {
    /// Lists the workloads that are marked as pinned, in one namespace or, with `None`, in all namespaces.
    fn pinned_workloads(&self, namespace: Option<&str>) -> Result<Vec<Object>>;
    fn workload(&self, id: &Id) -> Result<Option<Object>>;
    /// Lists the Pods that match the selector and have not finished, with their `Ready` condition.
    fn pods(&self, namespace: &str, selector: &Selector) -> Result<Vec<Object>>;
    /// Lists every access policy that could select pods in the namespace, including policies elsewhere.
    fn policies(&self, namespace: &str) -> Result<Vec<Object>>;
    fn namespace(&self, name: &str) -> Result<Option<Object>>;
}

#[derive(Default)]
pub struct Decision {
    /// The object to store. `None` lets the object through as it came.
    pub object: Option<Value>,
    /// Problems that the client gets as warnings. Even an error here does not deny the request, because the API
    /// server will refuse the object by itself. So if the guard's prediction is wrong, the request still succeeds.
    pub problems: Vec<Problem>,
    /// Harm that the API server would not prevent, such as losing data. An error here denies the request.
    pub objections: Vec<Problem>,
    /// True if this decision only repeats an earlier one, as when an operator applies the same object in a loop. The
    /// server then records no Event.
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

/// Decides whether to change, deny or let through the arriving object. An `Err` means that the cluster could not be
/// read.
pub fn decide(arrival: &Arrival, cluster: &dyn ClusterReader) -> Result<Decision> {
    let kind = &arrival.object.kind;
    // The API server lets a suspended Job's pod labels change, and queues such as Kueue rely on that.
    let is_suspended = arrival.stored.as_ref().is_some_and(|stored| stored.field("spec.suspend") == true);
    if arrival.object.is_ignored() {
        // Remove any hold mark. While an object has that mark, it cannot be updated whenever the webhook is down.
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

/// Whether objects of this kind decide access by selecting pods, as a NetworkPolicy does.
pub fn is_access_policy(kind: &Kind) -> bool {
    kind.consumers.iter().any(|field| matches!(field.role, Role::Policy | Role::Grant | Role::Peer))
}

impl Arrival<'_> {
    fn namespace(&self) -> &str {
        self.object.id.namespace.as_deref().unwrap_or_default()
    }
}

/// Writes a mark on the object: an annotation under `key` with the mark as JSON, and a label of the same key. With
/// `None`, both are removed. A mark that came with the request is always replaced, since it may be a stale copy.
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
