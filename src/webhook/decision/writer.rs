//! Works out who sent a request, and which selector and pod labels they asked a pinned workload to have.
//!
//! That is not always what arrives. Say a workload is pinned to `app=web`, and its manifest says `name=web`. On a
//! second apply, kubectl and Helm 3 patch the stored object, so `app=web,name=web` arrives. And an update of some
//! other field arrives with `app=web`, just as a rollback does.

use serde_json::Value;

use crate::migrate::plan::FIELD_MANAGER;
use crate::model::Applied;
use crate::model::{Labels, Object, Selector};
use crate::yaml::Path;

/// The field manager of the webhook's own controller, which sends an empty patch to have a hold checked again.
pub const CONTROLLER: &str = "selector-guard-controller";

/// The client that sent a request.
pub struct Writer {
    /// The request's field manager, such as `helm`, or else its user name.
    pub name: String,
    /// The client's manifest, as far as `managedFields` or kubectl's last-applied annotation shows it. Null if
    /// neither does.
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

    /// Whether the request comes from `selector-guard migrate`.
    pub fn is_migration(&self) -> bool {
        self.name == FIELD_MANAGER
    }

    /// Returns the labels that the client means: those that `arrived`, without those that are there only because the
    /// webhook kept them in the stored object. A kept label does count if the client's manifest has it at `path`.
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

    /// Returns the selector that the client means, as [`asked_labels`](Self::asked_labels) does for labels. `path`
    /// leads to its `matchLabels`.
    ///
    /// A selector that arrives exactly as it is stored is a rollback, unless merging the earlier request into the
    /// stored selector would give the same result.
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
