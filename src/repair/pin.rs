//! Restores a workload's immutable fields to what the baseline has.

use serde_json::Value;

use super::workload::Workload;
use super::{Edit, Plan};
use crate::immutable::{WorkloadChange, workload_changes};
use crate::model::{Citation, Labels, Object, Record, Selector, labels};
use crate::problem::{Problem, Rule, listed};
use crate::yaml::{Node, Path, to_flow};

pub fn pin(workload: &mut Workload, has_lock: bool, plan: &mut Plan) {
    let (Some(entry), Some(running)) = (workload.running, workload.record_in_baseline()) else {
        if has_lock && workload.object.selector_path().is_some() {
            plan.unlocked.push(workload.position);
        }
        return;
    };
    let (object, rendered) = (workload.object, workload.rendered.clone());
    let mut pinning = Pinning { workload, running, citation: &entry.citation, plan };
    for change in workload_changes(running, &rendered, Some(object)) {
        let path = change.path(object);
        match change {
            WorkloadChange::Selector => pinning.selector(),
            WorkloadChange::Field { running, rendered, .. } => pinning.refuse(&path, running, &rendered),
            WorkloadChange::ClaimNames { running, rendered } => pinning.refuse(&path, &running, &rendered),
            WorkloadChange::ClaimSpec { running, rendered, within, .. } => {
                let [running, rendered] =
                    [running.spec.clone(), rendered.spec].map(Option::unwrap_or_default);
                pinning.refuse(&path, within.get(&running), within.get(&rendered));
            }
            WorkloadChange::ClaimMetadata { name, part, running, rendered, .. } => {
                let field = format!("{part} of the claim template `{name}`");
                let pin = pinning.pin_of_map(PinnedField::ClaimMetadata, path, field, running, rendered);
                pinning.report(
                    pin,
                    "every later upgrade needs this pin too, until the StatefulSet is recreated",
                );
            }
        }
    }
    pinning.job_template();
}

struct Pinning<'p, 'a> {
    workload: &'p mut Workload<'a>,
    running: &'a Record,
    citation: &'a Citation,
    plan: &'p mut Plan,
}

/// A field that was given its running value back. The filter reports it as a repair, and `check` as a refusal.
pub struct Pin {
    /// Of its object in the render.
    pub position: usize,
    pub field: PinnedField,
    path: Path,
    /// Such as "selector".
    field_name: String,
    running: String,
    rendered: String,
    value: Node,
    baseline: Citation,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PinnedField {
    Selector,
    /// The labels or the annotations of a StatefulSet's volume claim template.
    ClaimMetadata,
    JobLabels,
}

impl Pinning<'_, '_> {
    fn selector(&mut self) {
        let (Some(path), Some(running)) = (self.workload.object.selector_path(), &self.running.selector)
        else {
            return;
        };

        let value = running.written_over(&self.workload.object.get(&path));
        self.workload.pinned = Some(running);
        let rendered = self.workload.rendered.selector.as_ref();
        let pin = Pin::of_selector(self.workload.position, path, running, rendered, &value, self.citation);
        self.report(pin, "every later upgrade needs this pin too; `selector-guard migrate` moves to the new selector without downtime");
    }

    fn job_template(&mut self) {
        let object = self.workload.object;
        let (true, Some(path)) = (object.kind.is_job(), object.pod_labels_path()) else { return };
        if self.running.has_another_template_than(object) {
            return self.plan.predicted_refusals.push(
                job_template_changed(object, &Path::dotted("spec.template")).note("baseline", self.citation),
            );
        }
        let rendered = self.workload.rendered.pod_labels.clone().unwrap_or_default();
        let Some(running) = self.running.pod_labels.as_ref().filter(|running| **running != rendered) else {
            return;
        };
        self.plan.relabel(self.workload.position, &path, &rendered, running);
        self.workload.relabelled = Some(running.clone());
        let pin = self.pin_of_map(PinnedField::JobLabels, path, "pod labels".into(), running, &rendered);
        self.report(pin, "a Job that should run again needs a new name, or to be a hook");
    }

    fn report(&mut self, pin: Pin, help: &'static str) {
        self.workload.needs_repair = true;
        self.plan.pin(self.workload.object, pin, help);
    }

    fn pin_of_map(
        &self,
        field: PinnedField,
        path: Path,
        field_name: String,
        running: &Labels,
        rendered: &Labels,
    ) -> Pin {
        let differing = |own: &Labels, other: &Labels| {
            let pairs = own.iter().filter(|(key, value)| other.get(*key) != Some(value));
            let shown = listed(pairs.map(|(key, value)| format!("{key}={value}")));
            if shown.is_empty() { "(without those)".to_owned() } else { shown }
        };
        let value = if running.is_empty() {
            Value::Null
        } else {
            labels::written_over(running, &self.workload.object.get(&path))
        };
        Pin {
            position: self.workload.position,
            field,
            path,
            field_name,
            running: differing(running, rendered),
            rendered: differing(rendered, running),
            value: Node::from(&value),
            baseline: self.citation.clone(),
        }
    }

    fn refuse(&mut self, path: &Path, running: &Value, rendered: &Value) {
        let message = format!("`{path}` is immutable, and the render changes it");
        let help = if self.workload.object.kind.is("apps", "StatefulSet") {
            "render the running value; or `selector-guard migrate`, which can change `serviceName` and `podManagementPolicy`, and with `--expand-claims` grow the claims"
        } else {
            "render the running value; or recreate the object, after `kubectl delete --cascade=orphan` if its pods must stay"
        };
        let problem = Problem::about(Rule::ImmutableField, self.workload.object, path, message)
            .quoting(self.workload.object, path)
            .note("rendered", to_flow(rendered))
            .note("running", to_flow(running))
            .note("baseline", self.citation)
            .with_help(help);
        self.plan.predicted_refusals.push(problem);
        self.workload.is_blocked = true;
    }
}

impl Pin {
    /// `value` is `running` as it is to be written.
    pub fn of_selector(
        position: usize,
        path: Path,
        running: &Selector,
        rendered: Option<&Selector>,
        value: &Value,
        baseline: &Citation,
    ) -> Self {
        Self {
            position,
            field: PinnedField::Selector,
            path,
            field_name: "selector".into(),
            running: running.to_string(),
            rendered: rendered.map_or_else(|| "(none)".into(), Selector::to_string),
            value: Node::from(value),
            baseline: baseline.clone(),
        }
    }

    pub fn as_refusal(&self, object: &Object) -> Problem {
        self.problem(
            Rule::SelectorChanged,
            object,
            format!("the {} changed, which the API server refuses", self.field_name),
        )
    }

    fn problem(&self, rule: Rule, object: &Object, what: String) -> Problem {
        Problem::about(rule, object, &self.path, what)
            .note("rendered", &self.rendered)
            .note("running", &self.running)
            .note("baseline", &self.baseline)
            .proposing(self.value.clone())
    }
}

impl Plan {
    pub(super) fn pin(&mut self, object: &Object, pin: Pin, help: &'static str) {
        let rule = match pin.field {
            PinnedField::Selector => Rule::SelectorPinned,
            PinnedField::ClaimMetadata => Rule::ClaimMetadataPinned,
            PinnedField::JobLabels => Rule::JobLabelsPinned,
        };
        self.problems
            .push(pin.problem(rule, object, format!("kept the running {}", pin.field_name)).with_help(help));
        // A Job's labels are set key by key.
        if pin.field != PinnedField::JobLabels {
            self.edits
                .entry(pin.position)
                .or_default()
                .push(Edit { path: pin.path.clone(), value: pin.value.clone() });
        }
        self.pins.push(pin);
    }
}

pub fn job_template_changed(job: &Object, path: &Path) -> Problem {
    Problem::about(
        Rule::JobTemplateChanged,
        job,
        path,
        "its pod template changed, which the API server refuses while the Job exists",
    )
    .with_help("give the Job a new name, make it a hook, or delete it first")
}

pub fn not_in_the_lock(workload: &Object) -> Problem {
    let path = workload.selector_path().unwrap_or_default();
    Problem::about(
        Rule::WorkloadUnlocked,
        workload,
        &path,
        "not in the lock, so its selector is not protected",
    )
    .with_help("add it by running the render through `selector-guard lock --output FILE`")
}
