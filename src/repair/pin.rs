//! Pins a running workload: gives its immutable fields back the values that the baseline has.
//!
//! If a Deployment runs on `app=web` and is rendered with `app=web,team=a`, the output has `app=web`. The metadata
//! of a StatefulSet's volume claim templates and a Job's pod labels are pinned in the same way. A change to any
//! other immutable field, such as `serviceName`, is reported and not undone.

use serde_json::Value;

use super::workload::Workload;
use super::{Edit, Plan};
use crate::immutable::{WorkloadChange, workload_changes};
use crate::model::{Citation, Labels, Object, Record, Selector, labels};
use crate::problem::{Problem, Rule, listed};
use crate::yaml::{Node, Path, to_flow};

/// Pins each immutable field of the workload that can be pinned, and predicts a refusal for any other that changed.
/// If the baseline lacks the workload and `has_lock` is set, the workload is listed as missing from the lock file.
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
                let field = format!("{part} of the volume claim template `{name}`");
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

/// The state for pinning one workload. `citation` says where in the baseline `running` was read.
struct Pinning<'p, 'a> {
    workload: &'p mut Workload<'a>,
    running: &'a Record,
    citation: &'a Citation,
    plan: &'p mut Plan,
}

/// A field that was given its running value back. The filter reports it as a repair, and `check` as a refusal.
pub struct Pin {
    /// The position of the pinned object in the render.
    pub position: usize,
    pub field: PinnedField,
    path: Path,
    /// The name of the field in messages, such as "selector" or "pod labels".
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

    /// Pins a Job's pod labels, if nothing else in its template changed. A Job's whole template is immutable, so any
    /// other change is recorded as one that the API server will refuse.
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
        self.report(pin, "if the Job should run again, give it a new name or make it a hook");
    }

    fn report(&mut self, pin: Pin, help: &'static str) {
        self.workload.needs_repair = true;
        self.plan.pin(self.workload.object, pin, help);
    }

    /// Builds the pin for a map of labels or annotations. Its finding shows only the entries that differ.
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
            if shown.is_empty() { "(without those keys)".to_owned() } else { shown }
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

    /// Records that the API server will refuse a change to the immutable field at `path`, which no pin undoes.
    fn refuse(&mut self, path: &Path, running: &Value, rendered: &Value) {
        let message = format!("`{path}` is immutable, and the render changes it");
        let help = if self.workload.object.kind.is("apps", "StatefulSet") {
            "put the running value back in the manifests; or use `selector-guard migrate`, which can change `serviceName` and `podManagementPolicy`, and can grow the PersistentVolumeClaims with `--expand-claims`"
        } else {
            "put the running value back in the manifests; or delete and recreate the object, using `kubectl delete --cascade=orphan` if its pods must keep running"
        };
        let object = self.workload.object;
        let mut problem = Problem::about(Rule::ImmutableField, object, path, message);
        // A StatefulSet's fields are names and sizes. A field of a custom kind could hold a password.
        if object.kind.is("apps", "StatefulSet") {
            problem = problem
                .quoting(object, path)
                .note("rendered", to_flow(rendered))
                .note("running", to_flow(running));
        }
        self.plan.predicted_refusals.push(problem.note("baseline", self.citation).with_help(help));
        self.workload.is_blocked = true;
    }
}

impl Pin {
    /// Builds the pin for a selector. `value` is the `running` selector in the form that is written to the output.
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

    /// Describes the pin as `check` reports it: as a change that the API server will refuse.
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
    /// Records a pin, together with its finding and its edit.
    pub(super) fn pin(&mut self, object: &Object, pin: Pin, help: &'static str) {
        let rule = match pin.field {
            PinnedField::Selector => Rule::SelectorPinned,
            PinnedField::ClaimMetadata => Rule::ClaimMetadataPinned,
            PinnedField::JobLabels => Rule::JobLabelsPinned,
        };
        self.problems
            .push(pin.problem(rule, object, format!("kept the running {}", pin.field_name)).with_help(help));
        // `job_template` has already added the edits for a Job's pod labels, one for each key.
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
    .with_help("add this workload to the lock file by running the render through `selector-guard lock --output FILE`")
}
