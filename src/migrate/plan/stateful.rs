//! What else can be carried when a StatefulSet is created again: `serviceName`, `podManagementPolicy`,
//! and its claim templates' metadata and sizes.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::{Consent, Refusal, WantedSelector};
use crate::immutable::{WorkloadChange, workload_changes};
use crate::model::difference::first_difference;
use crate::model::{Claim, Id, Object, Record, defaults};
use crate::yaml::Path;

const SIZE: &str = "resources.requests.storage";

#[derive(Default)]
pub struct Changes {
    pub fields: BTreeMap<String, Value>,
    /// The rendered claim templates, if their metadata differs from what is running.
    pub claims: Vec<Claim>,
    pub claim_sizes: BTreeMap<String, Value>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.claims.is_empty() && self.claim_sizes.is_empty()
    }
}

pub fn changes(asked: &WantedSelector, running: &Record, consent: Consent) -> Result<Changes, Refusal> {
    let mut changes = Changes::default();
    let Some(rendered) = &asked.rendered else { return Ok(changes) };
    let refusal = |(why, help)| Refusal { reason: format!("{} {why}", asked.id), help };
    for change in workload_changes(running, rendered, None) {
        match change {
            WorkloadChange::Selector => {}
            WorkloadChange::Field { keys, rendered, .. } => {
                drop(changes.fields.insert(keys.to_owned(), rendered))
            }
            WorkloadChange::ClaimNames { .. } => {
                let why = "adds, removes or renames a claim template, which would leave its pods with other volumes";
                return Err(refusal((
                    why.into(),
                    "render the claim templates that are running; or copy the data to a StatefulSet with a new name",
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

/// The one change of a claim template's spec that its PVCs can follow is to grow. The error is a reason, and its help.
fn new_size(old: &Claim, new: &Claim, consent: Consent) -> Result<Value, (String, &'static str)> {
    let ((old_size, old_rest), (new_size, new_rest)) = (size_and_rest(old), size_and_rest(new));
    let change = format!("the claim template `{}` from {} to {}", old.name, text(&old_size), text(&new_size));
    if old_rest != new_rest {
        let field = first_difference(&old_rest, &new_rest);
        let why =
            format!("changes `{field}` of the claim template `{}`, which its claims cannot follow", old.name);
        Err((why, "render the running value; or copy the data to a StatefulSet with a new name"))
    } else if defaults::quantity(&new_size) < defaults::quantity(&old_size) {
        Err((format!("shrinks {change}, and no claim can shrink"), "render the running size"))
    } else if !consent.to_expand_claims {
        Err((format!("grows {change}"), "`--expand-claims` grows its claims too, which cannot be undone"))
    } else {
        Ok(new_size)
    }
}

fn size_and_rest(claim: &Claim) -> (Value, Value) {
    let (mut spec, path) = (claim.spec.clone().unwrap_or_default(), Path::dotted(SIZE));
    let size = path.get(&spec).clone();
    path.set(&mut spec, Value::Null);
    (size, defaults::canonical(&spec))
}

fn text(size: &Value) -> String {
    crate::model::labels::text_of(size).unwrap_or_default()
}

/// A replaced pod has no DNS name until the Service of its new `serviceName` exists, so that cannot wait
/// for the next apply. It gets the marks by which Helm knows it for the release's own.
pub fn missing_service(
    changes: &Changes,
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

/// The 2 of `db-2` for the prefix `db`. A StatefulSet's pods and claims are named so.
pub fn ordinal_in(name: &str, prefix: &str) -> Option<u32> {
    name.strip_prefix(prefix)?.strip_prefix('-')?.parse().ok()
}

/// `class` is the claim's StorageClass, if it has one that exists.
pub fn refuse_unless_expandable(claim: &Value, class: Option<&Value>) -> Result<(), Refusal> {
    let name = claim["metadata"]["name"].as_str().unwrap_or_default();
    let refuse =
        |why: &str, help| Err(Refusal { reason: format!("the claim {name} cannot grow: {why}"), help });
    match class {
        _ if claim["status"]["phase"] != "Bound" => {
            refuse("it is not bound", "wait until it is; nothing was changed")
        }
        None => refuse("it has no StorageClass", "render the running size; nothing was changed"),
        Some(class) if class["allowVolumeExpansion"] != true => refuse(
            &format!("the StorageClass {} does not allow expansion", text(&class["metadata"]["name"])),
            "if its driver can expand volumes, set `allowVolumeExpansion: true` on it; nothing was changed",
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
