//! Everything that `audit` looks at, from a cluster, a dump or a render.

use indexmap::IndexSet;

use super::{HELM_SECRET_TYPE, HelmRevision};
use crate::input::{Render, Stream};
use crate::model::{Host, Kinds, Object};
use crate::problem::{Problem, Result, Rule};

#[derive(Default)]
pub struct Inventory {
    /// Those of the kinds in the table.
    pub objects: Vec<Object>,
    pub service_monitors: Vec<Object>,
    pub prometheuses: Vec<Object>,
    pub helm_revisions: Vec<HelmRevision>,
    /// The names and the lower-case kinds of custom resources, for which operators may run pods that files do not show.
    pub custom_resources: IndexSet<String>,
    pub coverage: Coverage,
    /// What could not be read.
    pub problems: Vec<Problem>,
}

/// Where the inventory is known to have every workload, so that what is not in it does not exist.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Coverage {
    /// Files are taken to have all of each namespace that they have a workload of.
    #[default]
    Files,
    Namespace(String),
    Cluster,
    /// The account may not list Pods, or a kind of workload.
    Nowhere,
}

impl Inventory {
    pub fn of_files(streams: &[Stream], kinds: &Kinds) -> Result<Self> {
        let mut inventory = Self {
            objects: Render::of(streams, kinds, Host::default())?.unless_empty()?.objects,
            ..Self::default()
        };
        let is_needed =
            |kind: &str| !["CustomResourceDefinition", "ConfigMap", "ClusterRole"].contains(&kind);
        for stream in streams {
            inventory.service_monitors.extend(stream.service_monitors(kinds));
            inventory.prometheuses.extend(stream.related_objects(kinds));
            for read in stream.objects_in_no_table(kinds, &|_| true, &is_needed) {
                match read {
                    Ok(object) => inventory.add_other(&object),
                    Err(error) => {
                        let what =
                            format!("this document cannot be read, so it is not audited: {}", error.message);
                        let problem = Problem::new(Rule::NotCompared, what);
                        inventory.problems.push(Problem { location: error.location, ..problem });
                    }
                }
            }
        }
        if inventory.objects.is_empty() && inventory.service_monitors.is_empty() {
            let what = "nothing was audited: the input has no workload, and nothing that selects pods";
            inventory.problems.push(Problem::new(Rule::NotCompared, what));
        }
        Ok(inventory)
    }

    fn add_other(&mut self, object: &Object) {
        let group = &object.id.group;
        let is_custom =
            group.contains('.') && (!group.ends_with(".k8s.io") || group == "gateway.networking.k8s.io");
        let is_helms = object.kind.is("", "Secret") && object.text("type") == Some(HELM_SECRET_TYPE);
        if is_helms && object.label("status") != Some("superseded") {
            self.add_helm_revision(HelmRevision::read(object));
        } else if is_custom && may_have_pods(object) {
            self.custom_resources.extend([object.id.name.clone(), object.id.kind.to_ascii_lowercase()]);
        }
    }

    pub fn add_helm_revision(&mut self, read: std::result::Result<HelmRevision, Box<Problem>>) {
        match read {
            Ok(revision) => self.helm_revisions.push(revision),
            Err(unreadable) => self.problems.push(*unreadable),
        }
    }
}

/// Routes, monitors and certificates are named after the app too, and would excuse any Service of it.
fn may_have_pods(resource: &Object) -> bool {
    let endings =
        ["Route", "Rule", "Monitor", "Scrape", "Certificate", "Issuer", "Secret", "Policy", "VirtualService"];
    !endings.iter().any(|ending| resource.id.kind.ends_with(ending))
}
