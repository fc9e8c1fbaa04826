//! Plans the changes to a StatefulSet's other immutable fields, which recreating it makes possible: `serviceName`,
//! `podManagementPolicy`, and the metadata and sizes of its volume claim templates.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::{Consent, Refusal, WantedSelector};
use crate::immutable::{WorkloadChange, workload_changes};
use crate::model::difference::first_difference;
use crate::model::{Claim, Id, Object, Record, defaults};
use crate::yaml::Path;

const SIZE: &str = "resources.requests.storage";

/// The changes to a StatefulSet's immutable fields other than its selector.
#[derive(Default)]
pub struct StatefulSetChanges {
    /// The new values of `spec.serviceName` and `spec.podManagementPolicy`, by path, if they change.
    pub fields: BTreeMap<String, Value>,
    /// The rendered volume claim templates, if their metadata differs from what is running.
    pub claims: Vec<Claim>,
    /// The new storage size of each volume claim template that grows, by the template's name.
    pub claim_sizes: BTreeMap<String, Value>,
}

impl StatefulSetChanges {
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.claims.is_empty() && self.claim_sizes.is_empty()
    }
}

/// Compares the rendered workload with the running one, apart from the selector. Refuses changes that the existing
/// PersistentVolumeClaims cannot follow, such as a different storage class.
pub fn changes(
    asked: &WantedSelector,
    running: &Record,
    consent: Consent,
) -> Result<StatefulSetChanges, Refusal> {
    let mut changes = StatefulSetChanges::default();
    let Some(rendered) = &asked.rendered else { return Ok(changes) };
    let refusal = |(why, help)| Refusal { reason: format!("{} {why}", asked.id), help };
    for change in workload_changes(running, rendered, None) {
        match change {
            WorkloadChange::Selector => {}
            WorkloadChange::Field { keys, rendered, .. } => {
                drop(changes.fields.insert(keys.to_owned(), rendered))
            }
            WorkloadChange::ClaimNames { .. } => {
                let why = "adds, removes or renames a volume claim template, which would give its pods different volumes";
                return Err(refusal((
                    why.into(),
                    "keep the running volume claim templates in the manifests; or copy the data to a StatefulSet with a new name",
                )));
            }
            WorkloadChange::ClaimSpec { running, rendered, .. } => {
                let size = new_size(running, &rendered, consent).map_err(refusal)?;
                changes.claim_sizes.insert(rendered.name, size);
            }
            WorkloadChange::ClaimMetadata { .. } => {
                changes.claims = rendered.volume_claim_templates.clone().unwrap_or_default()
            }
        }
    }
    Ok(changes)
}

/// Returns the new size of a volume claim template whose spec has changed. Growing is the only change that existing
/// PVCs can follow, and it needs `--expand-claims`. The error is the reason and the help line of a refusal.
fn new_size(old: &Claim, new: &Claim, consent: Consent) -> Result<Value, (String, &'static str)> {
    let ((old_size, old_rest), (new_size, new_rest)) = (size_and_rest(old), size_and_rest(new));
    let change =
        format!("the volume claim template `{}` from {} to {}", old.name, text(&old_size), text(&new_size));
    if old_rest != new_rest {
        let field = first_difference(&old_rest, &new_rest);
        let why = format!(
            "changes `{field}` of the volume claim template `{}`, which cannot be changed on its existing PVCs",
            old.name
        );
        Err((
            why,
            "keep the running value in the manifests; or copy the data to a StatefulSet with a new name",
        ))
    } else if defaults::quantity(&new_size) < defaults::quantity(&old_size) {
        Err((format!("shrinks {change}, and no PVC can shrink"), "keep the running size in the manifests"))
    } else if !consent.to_expand_claims {
        Err((format!("grows {change}"), "`--expand-claims` grows its PVCs too, which cannot be undone"))
    } else {
        Ok(new_size)
    }
}

/// Splits a volume claim template's spec into the requested size and everything else, so that they can be compared
/// separately.
fn size_and_rest(claim: &Claim) -> (Value, Value) {
    let (mut spec, path) = (claim.spec.clone().unwrap_or_default(), Path::dotted(SIZE));
    let size = path.get(&spec).clone();
    path.set(&mut spec, Value::Null);
    (size, defaults::canonical(&spec))
}

fn text(size: &Value) -> String {
    crate::model::labels::text_of(size).unwrap_or_default()
}

/// Returns the Service that the new `serviceName` names, if the render has it and the cluster does not.
///
/// The migration must create that Service rather than wait for the next apply, because a replaced pod has no DNS
/// name without it. For a Helm release, the Service gets the label and annotations that let Helm adopt it.
pub fn missing_service(
    changes: &StatefulSetChanges,
    stateful_set: &Object,
    render: &[Object],
    live: &HashMap<&Id, &Object>,
) -> Option<Value> {
    let name = changes.fields.get("spec.serviceName")?.as_str()?;
    let id =
        Id { kind: "Service".into(), group: String::new(), name: name.into(), ..stateful_set.id.clone() };
    let mut service = render.iter().find(|object| object.id == id && !live.contains_key(&id))?.body();
    if stateful_set.helm_release().is_some() {
        let mut mark = |map: &str, key: &str, value: Value| {
            Path::dotted("metadata")
                .join(map)
                .with(crate::yaml::Step::Key(key.into()))
                .set(&mut service, value);
        };
        for key in ["meta.helm.sh/release-name", "meta.helm.sh/release-namespace"] {
            mark("annotations", key, json!(stateful_set.annotation(key)));
        }
        mark("labels", "app.kubernetes.io/managed-by", json!("Helm"));
    }
    Some(service)
}

/// Returns the ordinal in the name of a StatefulSet's pod or PVC: 2 for the name `db-2` and the prefix `db`. Returns
/// `None` if the name has any other form.
pub fn ordinal_in(name: &str, prefix: &str) -> Option<u32> {
    name.strip_prefix(prefix)?.strip_prefix('-')?.parse().ok()
}

/// Refuses unless the PersistentVolumeClaim is bound and its StorageClass allows expansion. `class` is `None` if the
/// PVC names no StorageClass, or names one that does not exist.
pub fn refuse_unless_expandable(claim: &Value, class: Option<&Value>) -> Result<(), Refusal> {
    let name = claim["metadata"]["name"].as_str().unwrap_or_default();
    let refuse = |why: &str, help| {
        Err(Refusal { reason: format!("PersistentVolumeClaim {name} cannot grow: {why}"), help })
    };
    match class {
        _ if claim["status"]["phase"] != "Bound" => {
            refuse("it is not bound", "wait until the PVC is bound, and run this again; nothing was changed")
        }
        None => {
            refuse("it has no StorageClass", "keep the running size in the manifests; nothing was changed")
        }
        Some(class) if class["allowVolumeExpansion"] != true => refuse(
            &format!("the StorageClass {} does not allow expansion", text(&class["metadata"]["name"])),
            "if the storage driver can expand volumes, set `allowVolumeExpansion: true` on the StorageClass; nothing was changed",
        ),
        Some(_) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_stateful_sets_claims_are_not_taken_for_its_own() {
        assert_eq!(ordinal_in("data-db-12", "data-db"), Some(12));
        for name in ["data-db-1-0", "data-db2-0", "data-db-backup-0", "data-db"] {
            assert_eq!(ordinal_in(name, "data-db"), None, "{name}");
        }
    }
}
