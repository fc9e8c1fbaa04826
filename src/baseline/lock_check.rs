//! Compares a freshly made lock with the committed one, for `lock --check`. Only differences that could change a
//! repair or a refusal count.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::Lock;
use crate::immutable::FieldValues;
use crate::model::difference::first_difference;

impl Lock {
    /// Lists how this lock differs from `stored`. Each item names an object and a field, such as ``Deployment web:
    /// `podLabels.tier` ``.
    ///
    /// A pod label that no selector uses does not count, so a new version label is no difference. A field that
    /// `stored` leaves out does not count either, except for `immutable`, since the guard does not compare it.
    pub fn differences_from(&self, stored: &Self) -> IndexSet<String> {
        let selected: IndexSet<_> = self.selected_keys().chain(stored.selected_keys()).collect();
        let (fresh, stored) = (self.to_json(), stored.to_json());
        let mut differences = IndexSet::new();
        for list in ["workloads", "consumers", "objects"].into_iter().filter(|list| !stored[list].is_null()) {
            let [fresh, stored] = [&fresh[list], &stored[list]].map(|entries| by_object(entries, &selected));
            for (key @ [kind, _, _, name], entry) in fresh.iter().chain(&stored) {
                let difference = match (fresh.get(key), stored.get(key)) {
                    (Some(fresh), Some(stored)) => {
                        differing_field(fresh, stored).map(|field| format!("`{field}`"))
                    }
                    (Some(_), None) => says_anything(entry).then(|| "not in the lock".into()),
                    (None, _) => Some("not in the render".into()),
                };
                if let Some(difference) = difference {
                    differences.insert(format!("{kind} {name}: {difference}"));
                }
            }
        }
        differences
    }
}

/// Indexes one list of a lock by kind, group, namespace and name, and drops the pod labels that no selector uses.
fn by_object<'e>(entries: &'e Value, selected_keys: &IndexSet<&str>) -> IndexMap<[&'e str; 4], Value> {
    let keyed = |entry: &'e Value| {
        let mut relevant = entry.clone();
        // A Job keeps all of its pod labels here, because none of them may change.
        if entry["kind"] != "Job"
            && let Some(Value::Object(labels)) = relevant.get_mut("podLabels")
        {
            labels.retain(|key, _| selected_keys.contains(key.as_str()));
        }
        (
            ["kind", "group", "namespace", "name"].map(|field| entry[field].as_str().unwrap_or_default()),
            relevant,
        )
    };
    entries.as_array().into_iter().flatten().map(keyed).collect()
}

/// Whether a lock's entry records anything besides the object's name. The entry of an ordinary Secret does not, so
/// adding such a Secret does not make the lock out of date.
fn says_anything(entry: &Value) -> bool {
    ["selector", "podLabels", "selectors", "immutable"].iter().any(|field| !entry[field].is_null())
}

/// Returns the path of the first field that differs between two entries for the same object.
fn differing_field(fresh: &Value, stored: &Value) -> Option<String> {
    let mut fields = stored.as_object()?.keys().map(String::as_str).chain(["immutable"]);
    let field = fields.find(|field| !FieldValues::is_same_in_a_lock(&fresh[field], &stored[field]))?;
    let within = first_difference(&fresh[field], &stored[field]);
    Some(if within.0.is_empty() { field.to_owned() } else { format!("{field}.{within}") })
}
