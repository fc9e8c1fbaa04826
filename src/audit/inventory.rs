//! Holds everything that `audit` looks at, whether it was read from a cluster, a dump or a render.

use indexmap::IndexSet;

use super::{HELM_SECRET_TYPE, HelmRevision};
use crate::input::{Render, Stream};
use crate::model::{Host, Kinds, Object};
use crate::problem::{Problem, Result, Rule};

#[derive(Default)]
pub struct Inventory {
    /// The objects whose kind is in the kinds table: workloads, and objects that select pods.
    pub objects: Vec<Object>,
    pub service_monitors: Vec<Object>,
    pub prometheuses: Vec<Object>,
    pub helm_revisions: Vec<HelmRevision>,
    /// The names and the lower-case kinds of custom resources. An operator may run pods for such a resource that the
    /// files do not show, so a selector with one of these values is not reported as selecting nothing.
    pub custom_resources: IndexSet<String>,
    pub coverage: Coverage,
    /// The problems about input that could not be read.
    pub problems: Vec<Problem>,
}

/// Where the inventory is known to be complete. Only there can the audit conclude that a workload it has not seen
/// does not exist.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Coverage {
    /// The input is files. They are taken to be complete for each namespace in which they have a workload.
    #[default]
    Files,
    /// One namespace of a cluster was read in full.
    Namespace(String),
    /// Every namespace of a cluster was read.
    Cluster,
    /// The account is not allowed to list Pods or some kind of workload, so no namespace is known to be complete.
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

    /// Takes note of an object whose kind is not in the kinds table, if it is a Helm release Secret or a custom
    /// resource that may have pods.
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

/// Whether an operator might run pods for this custom resource, judging by its kind.
///
/// Routes, monitors, certificates and the like have no pods, but are often named after the app. Counting them would
/// hide every broken Service that selects on the app's name.
fn may_have_pods(resource: &Object) -> bool {
    let endings =
        ["Route", "Rule", "Monitor", "Scrape", "Certificate", "Issuer", "Secret", "Policy", "VirtualService"];
    !endings.iter().any(|ending| resource.id.kind.ends_with(ending))
}
