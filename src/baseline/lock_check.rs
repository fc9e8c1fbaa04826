//! `lock --check`: the differences between two locks that could change a repair or a refusal.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::Lock;
use crate::immutable::FieldValues;
use crate::model::difference::first_difference;

impl Lock {
    /// Each is an object and a field, such as ``Deployment web: `podLabels.tier` ``. A pod label that nothing
    /// selects on does not count, so a version bump is no difference. Nor does a field that `stored` leaves
    /// out, since such a field is not compared.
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
                differences.extend(difference.map(|difference| format!("{kind} {name}: {difference}")));
            }
        }
        differences
    }
}

fn by_object<'e>(entries: &'e Value, selected_keys: &IndexSet<&str>) -> IndexMap<[&'e str; 4], Value> {
    let keyed = |entry: &'e Value| {
        let mut relevant = entry.clone();
        // All of a Job's pod labels are immutable.
        if let Some(Value::Object(labels)) = relevant.get_mut("podLabels").filter(|_| entry["kind"] != "Job")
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

/// A plain Secret's entry has only its name.
fn says_anything(entry: &Value) -> bool {
    ["selector", "podLabels", "selectors", "immutable"].iter().any(|field| !entry[field].is_null())
}

fn differing_field(fresh: &Value, stored: &Value) -> Option<String> {
    let mut fields = stored.as_object()?.keys().map(String::as_str).chain(["immutable"]);
    let field = fields.find(|field| !FieldValues::is_same_in_a_lock(&fresh[field], &stored[field]))?;
    let within = first_difference(&fresh[field], &stored[field]);
    Some(if within.0.is_empty() { field.to_owned() } else { format!("{field}.{within}") })
}
