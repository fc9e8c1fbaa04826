//! Which of a workload's immutable fields differ from those that are running.
//!
//! A pin restores some of these and refuses the others, `migrate` carries some over, and `audit` reports them as
//! drift. The table of [`row_of`](super::row_of) has the immutable fields of every other kind.

use serde_json::{Value, json};

use crate::model::difference::{first_difference, with_pending_values_from};
use crate::model::{Claim, Labels, Object, Record, defaults};
use crate::yaml::{Path, Step};

pub enum WorkloadChange<'r> {
    Selector,
    /// Such as a StatefulSet's `spec.serviceName`.
    Field {
        keys: &'r str,
        running: &'r Value,
        rendered: Value,
    },
    /// A volume claim template was added, removed or renamed. These are the lists of names.
    ClaimNames {
        running: Value,
        rendered: Value,
    },
    /// `within` leads to the first value that differs.
    ClaimSpec {
        position: usize,
        running: &'r Claim,
        rendered: Claim,
        within: Path,
    },
    /// `part` is `labels` or `annotations`.
    ClaimMetadata {
        position: usize,
        name: &'r str,
        part: &'static str,
        running: &'r Labels,
        rendered: &'r Labels,
    },
}

/// What `running` leaves unknown is not compared. `object` is the rendered workload, where a kustomize build may
/// still have values to fill in.
pub fn workload_changes<'r>(
    running: &'r Record,
    rendered: &'r Record,
    object: Option<&Object>,
) -> Vec<WorkloadChange<'r>> {
    let resolved = |running: &Value, rendered: &Value| {
        object.map_or_else(|| rendered.clone(), |object| with_pending_values_from(running, rendered, object))
    };
    let mut changes = Vec::new();
    if running.selector.is_some() && running.selector != rendered.selector {
        changes.push(WorkloadChange::Selector);
    }
    for (keys, running) in &running.immutable {
        let Some(rendered) = rendered.immutable.get(keys).map(|value| resolved(running, value)) else {
            continue;
        };
        if defaults::canonical(&rendered) != defaults::canonical(running) {
            changes.push(WorkloadChange::Field { keys, running, rendered });
        }
    }

    let (Some(running), Some(rendered)) = (&running.volume_claim_templates, &rendered.volume_claim_templates)
    else {
        return changes;
    };
    let names = |claims: &[Claim]| claims.iter().map(|claim| json!(claim.name)).collect::<Value>();
    if names(running) != names(rendered) {
        changes.push(WorkloadChange::ClaimNames { running: names(running), rendered: names(rendered) });
        return changes;
    }
    for (position, (running, rendered)) in running.iter().zip(rendered).enumerate() {
        if let Some(running_spec) = &running.spec {
            let spec = resolved(running_spec, rendered.spec.as_ref().unwrap_or(&Value::Null));
            let (old, new) = (defaults::canonical(running_spec), defaults::canonical(&spec));
            if old != new {
                let (rendered, within) =
                    (Claim { spec: Some(spec), ..rendered.clone() }, first_difference(&old, &new));
                changes.push(WorkloadChange::ClaimSpec { position, running, rendered, within });
            }
        }
        let parts = [
            ("labels", &running.labels, &rendered.labels),
            ("annotations", &running.annotations, &rendered.annotations),
        ];
        for (part, old, new) in parts.into_iter().filter(|(_, old, new)| old != new) {
            changes.push(WorkloadChange::ClaimMetadata {
                position,
                name: &running.name,
                part,
                running: old,
                rendered: new,
            });
        }
    }
    changes
}

impl WorkloadChange<'_> {
    /// The field that differs, in this workload.
    pub fn path(&self, workload: &Object) -> Path {
        let claims = Path::dotted(workload.kind.claims.as_deref().unwrap_or_default());
        match self {
            Self::Selector => workload.selector_path().unwrap_or_default(),
            Self::Field { keys, .. } => Path::dotted(keys),
            Self::ClaimNames { .. } => claims,
            Self::ClaimSpec { position, within, .. } => {
                Path([claims.with(Step::Index(*position)).join("spec").0, within.0.clone()].concat())
            }
            Self::ClaimMetadata { position, part, .. } => {
                claims.with(Step::Index(*position)).join("metadata").join(part)
            }
        }
    }
}
