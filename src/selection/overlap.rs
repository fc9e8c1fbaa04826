//! Whether one workload's selector matches another workload's pods, and since when.
//!
//! Two controllers whose selectors overlap do not fight while all is well, but each adopts the other's orphans.
//! An overlap that is running today is no news. One that the manifests have is their author's doing. Any other
//! comes from the repair or the migration.

use crate::model::{Labels, Selector};

/// Something as it runs, as it is rendered, and as it will be after the repair or the migration.
pub struct Stages<T> {
    pub running: T,
    pub rendered: T,
    pub result: T,
}

pub struct Overlap {
    pub is_running: bool,
    pub is_rendered: bool,
}

impl Overlap {
    /// `None` if, in the end, the selector matches none of the other workload's pods.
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
