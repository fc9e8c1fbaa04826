//! Tells whether one workload's selector matches another workload's pods, and what caused that overlap.
//!
//! For example, a Deployment on `app=web` also matches the pods of a Deployment on `app=web,track=canary`. The two
//! controllers do not fight while all is well, but one may adopt the other's orphaned ReplicaSets or pods.
//!
//! An overlap that is already running is not caused by this upgrade. An overlap in the rendered manifests was
//! written by their author. Any other overlap is caused by the repair or the migration.

use crate::model::{Labels, Selector};

/// Three versions of a selector or of pod labels: as running, as rendered, and after the repair or the migration.
pub struct Stages<T> {
    pub running: T,
    pub rendered: T,
    pub result: T,
}

/// An overlap that will exist after the repair or the migration.
pub struct Overlap {
    /// The overlap already exists in the baseline.
    pub is_running: bool,
    /// The overlap exists in the manifests as they were rendered.
    pub is_rendered: bool,
}

impl Overlap {
    /// Returns `None` if the resulting selector matches none of the other workload's resulting pods.
    pub fn of(selector: &Stages<Option<&Selector>>, other_pods: &Stages<Vec<&Labels>>) -> Option<Self> {
        let matches = |selector: Option<&Selector>, pods: &[&Labels]| {
            selector.is_some_and(|selector| pods.iter().any(|labels| selector.matches(labels)))
        };
        matches(selector.result, &other_pods.result).then(|| Self {
            is_running: matches(selector.running, &other_pods.running),
            is_rendered: matches(selector.rendered, &other_pods.rendered),
        })
    }
}
