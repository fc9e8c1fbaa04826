//! Labels and annotates each pinned workload with the selector that its manifest asked for, so that `audit` can list
//! the pin and `migrate` can end it.

use indexmap::IndexMap;
use serde_json::json;

use super::{PinnedField, Plan};

use crate::input::Render;
use crate::model::{PinMark, Record};
use crate::yaml::{Path, Step};

impl Plan {
    /// Adds the edits that write a [`PinMark`] on each workload whose selector or volume claim templates are pinned.
    /// `by` names the command that made the pins, such as `selector-guard --live`.
    pub fn mark_pins(&mut self, render: &Render, by: &str) {
        let mut has_pinned_claims = IndexMap::<usize, bool>::new();
        for pin in self.pins.iter().filter(|pin| pin.field != PinnedField::JobLabels) {
            *has_pinned_claims.entry(pin.position).or_default() |= pin.field == PinnedField::ClaimMetadata;
        }
        for (position, claim_templates) in has_pinned_claims {
            let workload = &render.objects[position];
            let Some(Record { selector: Some(selector), pod_labels, .. }) = Record::of(workload) else {
                continue;
            };
            let kept = self.edited(position, workload).pod_labels().unwrap_or_default();
            let pod_labels = PinMark::label_changes(&pod_labels.unwrap_or_default(), &kept);
            let mark = PinMark { selector, pod_labels, claim_templates, by: by.to_owned() };
            let under = |map: &str| Path::dotted("metadata").join(map).with(Step::Key(PinMark::KEY.into()));
            self.set(position, under("labels"), &json!("true"));
            self.set(position, under("annotations"), &json!(mark).to_string().into());
        }
    }
}
