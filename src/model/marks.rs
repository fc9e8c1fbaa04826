//! The marks that record, on an object itself, what a request asked for when something else was stored.
//!
//! Say a request asks for the selector `app=shop`, and the webhook keeps `app=web`. The mark remembers `app=shop`,
//! so that it can be applied later. The webhook keeps no other state.
//!
//! Each mark is an annotation that contains JSON. A label with the same key makes it possible to list the marked
//! objects.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use serde_json::json;

use super::{Applied, Consumer, Labels, Object, Selector};
use crate::yaml::Path;

/// The mark on a pinned workload, which runs with other immutable fields than its manifest asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PinMark {
    /// The selector that was asked for.
    pub selector: Selector,
    /// The pod labels that were asked for, where they differ from the stored template's. Null stands for a label
    /// that the request wanted to remove.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pod_labels: BTreeMap<String, Option<String>>,
    /// Whether the request asked for other labels or annotations on the volume claim templates.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub claim_templates: bool,
    /// The field manager that made the request, or the user's name if there was no field manager.
    pub by: String,
}

/// The mark on a Service or a PodDisruptionBudget that is *held*: it is stored with another selector than was asked
/// for, so that it keeps its pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HoldMark {
    /// The selector that was asked for.
    pub asked: Selector,
    /// The selector that is stored instead.
    pub held: Selector,
    /// The workloads, written as `Deployment/web`, whose pods the held selector is for. If this is empty, the hold
    /// is still waiting for a workload to ask for the new labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub follows: Vec<String>,
    /// The keys of `held` that the webhook itself added. No manifest had them, so a request cannot be rolling back
    /// to them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<String>,
    /// When any of the fields above last changed, in RFC 3339 format.
    pub since: String,
    /// Who asked for the selector, as in [`PinMark::by`].
    pub by: String,
}

impl PinMark {
    pub const KEY: &str = "selector-guard.dev/pinned";

    /// Reads a workload's mark. Returns `None` if it has no readable mark, or is annotated to be ignored.
    pub fn of(workload: &Object) -> Option<Self> {
        let mark = workload.annotation(Self::KEY)?;
        if workload.is_ignored() {
            return None;
        }
        serde_json::from_str(mark).ok()
    }

    /// Computes [`pod_labels`](Self::pod_labels) from the labels that were asked for and the labels that are
    /// stored.
    pub fn label_changes(asked: &Labels, kept: &Labels) -> BTreeMap<String, Option<String>> {
        let differing = asked.keys().chain(kept.keys()).filter(|key| asked.get(*key) != kept.get(*key));
        differing.map(|key| (key.clone(), asked.get(key).cloned())).collect()
    }

    /// The labels that the pod template would have without the pin. `kept` has the labels that are stored.
    pub fn asked_labels(&self, kept: &Labels) -> Labels {
        let mut labels = kept.clone();
        labels.retain(|key, _| !self.pod_labels.contains_key(key));
        labels.extend(self.pod_labels.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
        labels
    }

    /// Returns a copy of a stored workload with the selector and the pod labels that were asked for. A workload
    /// without a mark is returned unchanged.
    pub fn as_asked(workload: &Object) -> Object {
        let (Some(mark), Some(path)) = (Self::of(workload), workload.pod_labels_path()) else {
            return workload.clone();
        };
        let mut body = workload.body();
        path.set(&mut body, json!(mark.asked_labels(&workload.pod_labels().unwrap_or_default())));
        Path::dotted("spec.selector").set(&mut body, json!(mark.selector));
        workload.with_body(&body)
    }
}

impl HoldMark {
    pub const KEY: &str = "selector-guard.dev/held";

    /// Reads an object's mark. Returns `None` if it has no readable mark, is annotated to be ignored, or has a mark
    /// that is out of date. A mark goes out of date if someone edits the selector, or kubectl applies another,
    /// while the webhook is down.
    pub fn of(consumer: &Object) -> Option<Self> {
        let mark: Self = serde_json::from_str(consumer.annotation(Self::KEY)?).ok()?;
        let is_current = Consumer::readable_in(consumer).iter().any(|selector| selector.written == mark.held);
        (is_current && !mark.is_older_than_the_last_apply(consumer) && !consumer.is_ignored()).then_some(mark)
    }

    /// Whether kubectl has applied another selector since this mark was written.
    ///
    /// A client-side apply leaves a copy of the manifest in an annotation. If the mark came from that same apply,
    /// `asked` has every term of the copy's selector. A copy that has the held selector means that the manifest was
    /// rolled back.
    fn is_older_than_the_last_apply(&self, consumer: &Object) -> bool {
        if self.by != "kubectl-client-side-apply" {
            return false;
        }
        let Some(manifest) = Applied::by_kubectl(consumer) else { return false };
        let applied = consumer.with_body(&manifest);
        let is_another = |selector: &Consumer| {
            let is_back_on_the_held_one = selector.written == self.held && self.held != self.asked;
            is_back_on_the_held_one || !self.asked.is_within(&selector.written)
        };
        Consumer::readable_in(&applied).iter().any(is_another)
    }
}
