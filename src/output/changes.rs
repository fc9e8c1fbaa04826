//! The summary of which objects a Helm install, upgrade or rollback will create, change and delete.

use std::fmt;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use super::inert;
use crate::model::Id;
use crate::problem::counted;

/// The objects that one Helm command affects. Hooks are not included, because Helm creates them anew each time.
pub struct Changes {
    /// `install`, `upgrade` or `rollback`.
    pub operation: String,
    pub create: Vec<Id>,
    pub change: Vec<Id>,
    pub delete: Vec<Id>,
}

impl Changes {
    fn by_verb(&self) -> [(&'static str, &[Id]); 3] {
        [("create", &self.create), ("change", &self.change), ("delete", &self.delete)]
    }

    /// Returns one line for each object, with `create`, `change` or `delete` before its name.
    pub fn in_full(&self) -> String {
        let lines = |(verb, ids): (&'static str, &[Id])| {
            ids.iter().map(|id| format!("  {verb} {}\n", inert(&id.to_string()))).collect::<String>()
        };
        self.by_verb().map(lines).concat()
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { operation, create, change, delete } = self;
        write!(
            out,
            "the {operation} would create {}, change {} and delete {}",
            counted(create.len(), "object"),
            change.len(),
            delete.len()
        )
    }
}

impl Serialize for Changes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let reference = |id: &Id| match &id.namespace {
            Some(namespace) => json!({"kind": id.kind, "name": id.name, "namespace": namespace}),
            None => json!({"kind": id.kind, "name": id.name}),
        };
        let mut map = serializer.serialize_map(None)?;
        for (verb, ids) in self.by_verb() {
            map.serialize_entry(verb, &ids.iter().map(reference).collect::<Value>())?;
        }
        map.end()
    }
}
