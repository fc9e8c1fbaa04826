//! Tells a selector that really selects nothing from a selector whose pods the audit cannot see.
//!
//! For example, if only the namespace `shop` was read, a PodMonitor for the namespace `db` may well have pods. Such
//! objects are listed together in one `not-compared` finding, and are not reported as broken.

use indexmap::IndexSet;

use super::{Coverage, Inventory};
use crate::model::{Id, Object, Scope, Selector};
use crate::problem::{Problem, Rule, listed};
use crate::repair::hazards::Survey;
use crate::repair::hazards::monitors::Monitor;

pub struct Visibility<'h> {
    inventory: &'h Inventory,
    /// The namespaces in which the input has a workload. `None` stands for the namespace of objects that name none.
    with_workloads: IndexSet<Option<&'h str>>,
    /// The namespaces in which the input has a Service.
    with_services: IndexSet<Option<&'h str>>,
    /// The objects whose selector matched nothing, but may be meant for something that the audit did not read.
    undecided: IndexSet<Id>,
}

impl<'h> Visibility<'h> {
    pub fn new(inventory: &'h Inventory, survey: &Survey<'h>) -> Self {
        let services = survey.baseline.ids.iter().filter(|id| id.kind == "Service");
        Self {
            inventory,
            with_workloads: survey
                .workloads
                .iter()
                .map(|workload| workload.id.namespace.as_deref())
                .collect(),
            with_services: services.map(|id| id.namespace.as_deref()).collect(),
            undecided: IndexSet::new(),
        }
    }

    /// Whether the audit has seen every pod that the selector could be meant for. If not, the object is remembered
    /// for [`Self::into_finding`].
    pub fn has_all_pods_for(&mut self, object: &Object, selector: &Selector, scope: &Scope) -> bool {
        let is_in_sight =
            self.covers(object, scope, &self.with_workloads) && !self.may_be_an_operators(selector);
        self.remember_unless(is_in_sight, object)
    }

    /// Whether the audit has seen every Service that the monitor could be meant for. If not, the monitor is
    /// remembered for [`Self::into_finding`].
    ///
    /// A rendered monitor that looks only at other namespaces is never judged, because a render does not show the
    /// Services there, such as the kubelet's.
    pub fn has_all_services_for(&mut self, monitor: &Monitor) -> bool {
        let Monitor { object, selector, scope } = monitor;
        let looks_only_elsewhere =
            !object.is_from_a_cluster() && !scope.reaches(object.id.namespace.as_deref(), None);
        let is_in_sight = self.covers(object, scope, &self.with_services)
            && !looks_only_elsewhere
            && !self.may_be_an_operators(selector);
        self.remember_unless(is_in_sight, object)
    }

    fn remember_unless(&mut self, is_in_sight: bool, object: &Object) -> bool {
        if !is_in_sight {
            self.undecided.insert(object.id.clone());
        }
        is_in_sight
    }

    /// Whether the inventory is complete for every namespace in `scope`. `shown` has the namespaces in which the
    /// input has an object of the kind that is looked for.
    fn covers(&self, object: &Object, scope: &Scope, shown: &IndexSet<Option<&str>>) -> bool {
        let names: Option<Vec<_>> = match scope.listed() {
            Some(names) => Some(names.into_iter().map(Some).collect()),
            None if *scope == Scope::only(None) => Some(vec![None]),
            None => None,
        };
        // If a dump has any object of that kind, the kind was requested. The dump is then taken to be complete for
        // this object's own namespace too.
        let is_dumped =
            |name| object.is_from_a_cluster() && !shown.is_empty() && name == object.id.namespace.as_deref();
        match (&self.inventory.coverage, names) {
            (Coverage::Cluster, _) => true,
            (Coverage::Namespace(read), Some(names)) => names.iter().all(|name| *name == Some(read)),
            (Coverage::Files, Some(names)) => {
                names.iter().all(|name| shown.contains(name) || is_dumped(*name))
            }
            _ => false,
        }
    }

    /// Whether the selector may be meant for pods that an operator will create. For example, `prometheus=main` is,
    /// if the input has a Prometheus named `main`.
    fn may_be_an_operators(&self, selector: &Selector) -> bool {
        let mut values = selector.terms().flat_map(|term| term.values);
        values.any(|value| self.inventory.custom_resources.contains(value))
    }

    /// Returns one finding that lists the objects which could not be judged, or `None` if there are none.
    pub fn into_finding(self) -> Option<Problem> {
        if self.undecided.is_empty() {
            return None;
        }
        let what = format!(
            "these objects select nothing in what was read, but may be meant for pods or Services outside it: {}",
            listed(&self.undecided)
        );
        let help = "to audit the whole cluster, run `selector-guard audit -A` with permission to `list` workloads and Pods";
        Some(Problem::new(Rule::NotCompared, what).with_help(help))
    }
}
