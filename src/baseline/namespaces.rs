//! Works out the labels of each namespace, so that a `namespaceSelector` can be tested against them.

use indexmap::IndexMap;

use crate::model::{Labels, NAME_LABEL, Object};

/// The labels of each namespace, by its name. A namespace that is not in the map may have any labels.
pub type Namespaces = IndexMap<String, Labels>;

/// Returns the labels that each Namespace among `objects` will have after the upgrade. Later objects win, so pass the
/// baselines' objects from the lowest rank up, and then the render's.
pub fn namespace_labels<'o>(objects: impl Iterator<Item = &'o Object>) -> Namespaces {
    let mut latest = Namespaces::new();
    let mut in_cluster = Namespaces::new();
    for namespace in objects.filter(|object| object.kind.is("", "Namespace")) {
        let name = &namespace.id.name;
        // Applying a rendered Namespace keeps the labels that others have put on it in the cluster.
        let mut labels = if namespace.is_from_a_cluster() {
            Labels::new()
        } else {
            in_cluster.get(name).cloned().unwrap_or_default()
        };
        labels.extend(namespace.labels());
        labels.insert(NAME_LABEL.into(), name.clone());
        if namespace.is_from_a_cluster() {
            in_cluster.insert(name.clone(), labels.clone());
        }
        latest.insert(name.clone(), labels);
    }
    latest
}
