//! Finds which of a workload's immutable fields differ between the render and what is running.
//!
//! The repair pins some of these differences and refuses the others, `migrate` can carry some out, and `audit`
//! reports them as drift. The immutable fields of other kinds are in the table behind [`row_of`](super::row_of).

use serde_json::{Value, json};

use crate::model::difference::{first_difference, with_pending_values_from};
use crate::model::{Claim, Labels, Object, Record, defaults};
use crate::yaml::{Path, Step};

/// One immutable part of a workload that the render changes.
pub enum WorkloadChange<'r> {
    Selector,
    /// Another immutable field differs. `keys` is its path, such as a StatefulSet's `spec.serviceName`.
    Field {
        keys: &'r str,
        running: &'r Value,
        rendered: Value,
    },
    /// A volume claim template was added, removed, renamed or moved. The values are the two lists of names.
    ClaimNames {
        running: Value,
        rendered: Value,
    },
    /// The spec of the volume claim template at `position` differs. `within` is the path in that spec to the first
    /// value that differs, such as `resources.requests.storage`.
    ClaimSpec {
        position: usize,
        running: &'r Claim,
        rendered: Claim,
        within: Path,
    },
    /// The metadata of the volume claim template at `position` differs. `part` is `labels` or `annotations`.
    ClaimMetadata {
        position: usize,
        name: &'r str,
        part: &'static str,
        running: &'r Labels,
        rendered: &'r Labels,
    },
}

/// Lists the immutable fields in which `rendered` differs from `running`. A field that `running` does not record is
/// not compared.
///
/// `object` is the rendered workload. If it is inside a kustomize build, a value that kustomize has yet to fill in,
/// such as `$(NAME)`, is assumed to become the running value.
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
    /// Returns the path of the changed field in `workload`.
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
