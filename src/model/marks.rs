//! What is written on an object to remember what was asked for. The webhook keeps no other state.
//!
//! Each mark is an annotation with JSON in it, and a label of the same key by which marked objects are listed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use serde_json::json;

use super::{Applied, Consumer, Labels, Object, Selector};
use crate::yaml::Path;

/// On a workload that runs with other immutable fields than were asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PinMark {
    /// As it was asked for.
    pub selector: Selector,
    /// The pod labels that were asked for, where the template has others. Null for a key that was to go.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pod_labels: BTreeMap<String, Option<String>>,
    /// Its claim templates were asked to have other labels or annotations.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub claim_templates: bool,
    /// The field manager that asked, or else the user.
    pub by: String,
}

/// On a Service or a budget whose selector is not the one that was asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HoldMark {
    pub asked: Selector,
    pub held: Selector,
    /// The workloads, as `Deployment/web`, whose pods it was translated for. With none, it is still waiting for one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub follows: Vec<String>,
    /// The keys of `held` that only the translation wrote, so that no rollback can mean them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<String>,
    /// When any of the above last changed, in RFC 3339.
    pub since: String,
    pub by: String,
}

impl PinMark {
    pub const KEY: &str = "selector-guard.dev/pinned";

    pub fn of(workload: &Object) -> Option<Self> {
        serde_json::from_str(workload.annotation(Self::KEY).filter(|_| !workload.is_ignored())?).ok()
    }

    /// For [`pod_labels`](Self::pod_labels).
    pub fn label_changes(asked: &Labels, kept: &Labels) -> BTreeMap<String, Option<String>> {
        let differing = asked.keys().chain(kept.keys()).filter(|key| asked.get(*key) != kept.get(*key));
        differing.map(|key| (key.clone(), asked.get(key).cloned())).collect()
    }

    /// A template's labels as they would be without the pin.
    pub fn asked_labels(&self, kept: &Labels) -> Labels {
        let mut labels = kept.clone();
        labels.retain(|key, _| !self.pod_labels.contains_key(key));
        labels.extend(self.pod_labels.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
        labels
    }

    /// A stored workload with the selector and the pod labels that were asked for.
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

    /// A mark is void if, while the webhook was down, the selector has been changed or kubectl has applied another.
    pub fn of(consumer: &Object) -> Option<Self> {
        let mark: Self = serde_json::from_str(consumer.annotation(Self::KEY)?).ok()?;
        let is_current = Consumer::readable_in(consumer).iter().any(|selector| selector.written == mark.held);
        (is_current && !mark.is_older_than_the_last_apply(consumer) && !consumer.is_ignored()).then_some(mark)
    }

    /// kubectl keeps a copy of the manifest. The selector that it has asked for has all that this copy's has.
    fn is_older_than_the_last_apply(&self, consumer: &Object) -> bool {
        let Some(manifest) = Applied::by_kubectl(consumer).filter(|_| self.by == "kubectl-client-side-apply")
        else {
            return false;
        };
        let applied = consumer.with_body(&manifest);
        let is_another = |selector: &Consumer| {
            let is_back_on_the_held_one = selector.written == self.held && self.held != self.asked;
            is_back_on_the_held_one || !self.asked.is_within(&selector.written)
        };
        Consumer::readable_in(&applied).iter().any(is_another)
    }
}
