//! Who sent a request, and what they asked of a pinned workload.
//!
//! That is not always what arrives. A workload runs with `app=web`, and its manifest says `name=web`. On a
//! second apply, kubectl and Helm 3 patch the stored object, so `app=web,name=web` arrives. And an update of
//! some other field arrives with `app=web`, just as a rollback does.

use serde_json::Value;

use crate::migrate::plan::FIELD_MANAGER;
use crate::model::Applied;
use crate::model::{Labels, Object, Selector};
use crate::yaml::Path;

/// The field manager of the empty patches by which the controller has a hold rechecked.
pub const CONTROLLER: &str = "selector-guard-controller";

pub struct Writer {
    /// Its field manager, or else its user.
    pub name: String,
    /// The manifest, as far as the object shows it.
    manifest: Value,
}

impl Writer {
    pub fn new(name: String, object: &Object) -> Self {
        let manifest = Applied::by_manager(object, &name).or_else(|| Applied::by_kubectl(object));
        Self { name, manifest: manifest.unwrap_or_default() }
    }

    pub fn is_controller(&self) -> bool {
        self.name == CONTROLLER
    }

    pub fn is_migration(&self) -> bool {
        self.name == FIELD_MANAGER
    }

    /// The labels that arrived at `path`, less those that are only there because the webhook kept them.
    pub fn asked_labels(
        &self,
        path: &Path,
        arrived: &Labels,
        stored: &Labels,
        asked_before: &Labels,
    ) -> Labels {
        let mut asked = arrived.clone();
        asked.retain(|key, value| {
            let was_kept = stored.get(key) == Some(value) && !asked_before.contains_key(key);
            !was_kept || !path.get(&self.manifest)[key].is_null()
        });
        asked
    }

    /// The same for a selector, whose equalities are at `path`. One that arrives just as it is stored, and
    /// is not the earlier request merged into that, is asked for again: a rollback.
    pub fn asked_selector(
        &self,
        path: &Path,
        arrived: &Selector,
        stored: &Selector,
        asked_before: &Selector,
    ) -> Selector {
        let match_labels =
            self.asked_labels(path, &arrived.match_labels, &stored.match_labels, &asked_before.match_labels);
        let asked = Selector { match_labels, ..arrived.clone() };
        let is_rollback = arrived == stored && asked != *asked_before;
        if is_rollback || !asked.requires_a_label() { arrived.clone() } else { asked }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::testing::{labels, selector};

    fn asked(manifest: &str, [arrived, stored, before]: [&str; 3]) -> String {
        let writer = Writer { name: "helm".into(), manifest: json!({"selector": labels(manifest)}) };
        let path = Path::dotted("selector");
        writer.asked_selector(&path, &selector(arrived), &selector(stored), &selector(before)).to_string()
    }

    #[test]
    fn a_kept_key_counts_only_where_the_manifest_has_it() {
        let merged = ["app=web,name=web", "app=web", "name=web"];
        assert_eq!(asked("", merged), "name=web");
        assert_eq!(asked("app=web,name=web", merged), "app=web,name=web");
    }

    #[test]
    fn the_stored_selector_is_a_rollback_unless_a_merge_explains_it() {
        assert_eq!(asked("", ["app=web", "app=web", "name=web"]), "app=web");
        assert_eq!(asked("", ["app=web", "app=web", "app=shop"]), "app=web");
        assert_eq!(asked("", ["app=web,team=a", "app=web,team=a", "app=web"]), "app=web");
    }
}
