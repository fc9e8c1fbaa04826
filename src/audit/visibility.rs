//! Tells a selector that selects nothing from one whose pods the audit cannot see.

use indexmap::IndexSet;

use super::{Coverage, Inventory};
use crate::model::{Id, Object, Scope, Selector};
use crate::problem::{Problem, Rule, listed};
use crate::repair::hazards::Survey;
use crate::repair::hazards::monitors::Monitor;

pub struct Visibility<'h> {
    inventory: &'h Inventory,
    /// `None` stands for the namespace of objects that name none.
    with_workloads: IndexSet<Option<&'h str>>,
    with_services: IndexSet<Option<&'h str>>,
    /// The objects whose selector found nothing, and may be meant for something out of sight.
    beyond: IndexSet<Id>,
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
            beyond: IndexSet::new(),
        }
    }

    /// Whether every pod that the selector could mean is in sight. If not, the object is remembered.
    pub fn has_all_pods_for(&mut self, object: &Object, selector: &Selector, scope: &Scope) -> bool {
        let is_in_sight =
            self.covers(object, scope, &self.with_workloads) && !self.may_be_an_operators(selector);
        self.remember_unless(is_in_sight, object)
    }

    /// The same for a monitor's Services. A render does not show those of other namespaces, such as the kubelet's.
    pub fn has_all_services_for(&mut self, monitor: &Monitor) -> bool {
        let Monitor { object, selector, scope } = monitor;
        let looks_away = !object.is_from_a_cluster() && !scope.reaches(object.id.namespace.as_deref(), None);
        let is_in_sight = self.covers(object, scope, &self.with_services)
            && !looks_away
            && !self.may_be_an_operators(selector);
        self.remember_unless(is_in_sight, object)
    }

    fn remember_unless(&mut self, is_in_sight: bool, object: &Object) -> bool {
        self.beyond.extend((!is_in_sight).then(|| object.id.clone()));
        is_in_sight
    }

    /// `shown` has the namespaces of which files have an object of the kind that is looked for.
    fn covers(&self, object: &Object, scope: &Scope, shown: &IndexSet<Option<&str>>) -> bool {
        let names: Option<Vec<_>> = match scope.listed() {
            Some(names) => Some(names.into_iter().map(Some).collect()),
            None => (*scope == Scope::only(None)).then(|| vec![None]),
        };
        // A dump that has the kind at all would have it for its object's own namespace.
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

    /// `prometheus=main` beside a Prometheus named `main` is for pods that its operator will make.
    fn may_be_an_operators(&self, selector: &Selector) -> bool {
        let mut values = selector.terms().flat_map(|term| term.values);
        values.any(|value| self.inventory.custom_resources.contains(value))
    }

    pub fn into_finding(self) -> Option<Problem> {
        let what = format!(
            "these select nothing in what was read, and may be meant for something outside it: {}",
            listed(&self.beyond)
        );
        let help = "`selector-guard audit -A`, with `list` on workloads and Pods, sees the whole cluster";
        (!self.beyond.is_empty()).then(|| Problem::new(Rule::NotCompared, what).with_help(help))
    }
}
