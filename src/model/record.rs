//! Records the immutable fields of a running workload, such as its selector.
//!
//! A pin in the config and a workload's entry in a lock are both a [`Record`]. The doc comments on its fields are
//! also the descriptions in `krm/selector-guard.schema.json`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::digest::{self, Outline};
use super::table::PLACEMENT_TERMS;
use super::{Labels, Object, Selector, defaults, labels};
use crate::yaml::Path;

/// The immutable fields of a workload as it runs. A field that is left out is unknown, and is not compared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Record {
    pub kind: String,
    /// The API group. It is needed only if two API groups have a kind of this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// The labels of the pod template. If they are left out, the running pods are assumed to have the selector's
    /// labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<BTreeMap<String, String>>"))]
    pub pod_labels: Option<Labels>,
    /// The values of other immutable fields, by path, such as `spec.serviceName`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub immutable: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_claim_templates: Option<Vec<Claim>>,
    /// A hash of a Job's pod template, without its labels and the selectors of its affinity and topology spread
    /// terms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template_digest: Option<String>,
}

/// One of a StatefulSet's volume claim templates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Claim {
    pub name: String,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, String>"))]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, String>"))]
    pub annotations: Labels,
    pub spec: Option<Value>,
}

impl Record {
    /// Records the object's immutable fields. Returns `None` if its kind is not a workload.
    pub fn of(object: &Object) -> Option<Self> {
        let Object { kind, id, .. } = object;
        kind.template.as_ref().or(kind.selector.as_ref())?;
        let mut pod_labels = object.pod_labels();
        if let Some(labels) = &mut pod_labels
            && has_generated_labels(object)
        {
            labels.retain(|key, _| !labels::is_added_to_jobs(key));
        }
        let selector = match object.selector_path() {
            Some(path) => Selector::read(&object.get(&path)).ok(),
            None if object.has_defaulted_selector() => pod_labels.clone().map(Selector::from),
            None => None,
        };
        let claims =
            |path: &str| object.field(path).as_array().into_iter().flatten().map(Claim::of).collect();
        Some(Self {
            group: None,
            kind: id.kind.clone(),
            name: id.name.clone(),
            namespace: id.namespace.clone(),
            selector: selector.filter(|selector| !selector.is_empty()),
            pod_labels,
            immutable: kind
                .immutable
                .iter()
                .map(|path| (path.clone(), immutable_value(path, object)))
                .collect(),
            volume_claim_templates: kind.claims.as_deref().map(claims),
            template_digest: kind.is_job().then(|| digest::of_whole(&comparable_template(object))),
        })
    }

    /// As [`of`](Self::of), but safe to commit: a Job's template is hashed without anything that could be a
    /// credential.
    pub fn for_lock(object: &Object) -> Option<Self> {
        let outline = || digest::of_outline(&comparable_template(object), Outline::Pod);
        Some(Self { template_digest: object.kind.is_job().then(outline), ..Self::of(object)? })
    }

    /// Whether a rendered Job's pod template differs from the recorded one, apart from its labels and selectors.
    /// Returns false if the record has no hash to compare with.
    pub fn has_another_template_than(&self, job: &Object) -> bool {
        self.template_digest.as_ref().is_some_and(|running| {
            digest::like(running, &comparable_template(job), Outline::Pod).as_ref() != Some(running)
        })
    }

    /// The labels of the workload's pod template. If they were not recorded, these are the labels that its selector
    /// requires.
    pub fn template_labels(&self) -> Option<Cow<'_, Labels>> {
        match &self.pod_labels {
            Some(labels) => Some(Cow::Borrowed(labels)),
            None => Some(Cow::Owned(self.selector.as_ref()?.satisfied_by(&Labels::new(), &Labels::new()))),
        }
    }

    /// Fills in the fields that this record leaves unknown from `other`. The pod labels are only taken if the two
    /// records do not disagree on the selector.
    pub fn complete_from(&mut self, other: Self) {
        if self.selector.is_none() || self.selector == other.selector {
            self.selector = other.selector;
            self.pod_labels = self.pod_labels.take().or(other.pod_labels);
        }
        for (path, value) in other.immutable {
            self.immutable.entry(path).or_insert(value);
        }
        self.volume_claim_templates = self.volume_claim_templates.take().or(other.volume_claim_templates);
        self.template_digest = self.template_digest.take().or(other.template_digest);
    }
}

/// Whether this is a Job without `manualSelector`, to whose template Kubernetes adds labels such as `job-name`.
fn has_generated_labels(object: &Object) -> bool {
    object.kind.is_job() && object.selector_path().is_none()
}

/// The value to record for an immutable field. A field that is not set gets its default, so that a render compares
/// equal to the live object.
fn immutable_value(path: &str, object: &Object) -> Value {
    match defaults::pruned(&object.field(path)) {
        value if !value.is_null() && value != "" => value,
        _ if path.ends_with("podManagementPolicy") => "OrderedReady".into(),
        _ => "".into(),
    }
}

impl Claim {
    fn of(template: &Value) -> Self {
        let metadata = &template["metadata"];
        Self {
            name: labels::text_of(&metadata["name"]).unwrap_or_default(),
            labels: labels::read(&metadata["labels"]).unwrap_or_default(),
            annotations: labels::read(&metadata["annotations"]).unwrap_or_default(),
            spec: Some(defaults::pruned(&template["spec"])).filter(|spec| !spec.is_null()),
        }
    }
}

/// A Job's pod template without the parts that a repair can change: its labels, and the selectors of its affinity
/// and topology spread terms. Those parts are compared separately.
fn comparable_template(job: &Object) -> Value {
    let mut rest = job.field("spec.template");
    let template = job.origin.node.at("spec.template");
    let terms = template
        .into_iter()
        .flat_map(|template| PLACEMENT_TERMS.iter().flat_map(|pattern| template.expand(pattern)));
    for path in terms.chain([Path::dotted("metadata.labels")]) {
        path.set(&mut rest, Value::Null);
    }
    // The API server copies the deprecated `serviceAccount` into `serviceAccountName`, so do the same for a render.
    if let Some(account) = rest["spec"].get("serviceAccount")
        && rest["spec"]["serviceAccountName"].is_null()
    {
        let account = account.clone();
        Path::dotted("spec.serviceAccountName").set(&mut rest, account);
    }
    rest
}
