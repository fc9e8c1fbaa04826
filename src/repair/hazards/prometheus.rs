//! ServiceMonitors that no Prometheus picks up, for lack of the labels in its `serviceMonitorSelector`.

use indexmap::IndexMap;

use super::Survey;
use crate::model::{Object, Selector};
use crate::problem::{Problem, Rule};
use crate::yaml::Path;

/// `related` has the Prometheus objects beside `monitors`. One elsewhere may pick a monitor up too, so this
/// names only one that is beside a Prometheus, or that such a Prometheus has picked up so far.
pub fn find(survey: &Survey, monitors: &[Object], related: &[Object]) -> Vec<Problem> {
    let baseline = survey.baseline;
    let (after, before) = (selectors_in(related), selectors_in(&baseline.related));
    let before = if before.is_empty() { &after } else { &before };
    let id_of = |object: &Object| object.id.in_namespace(baseline.namespace_of(object));
    let running: IndexMap<_, _> =
        baseline.service_monitors.iter().map(|object| (id_of(object), object)).collect();
    let picking = |all: &[(&Object, Selector)], monitor: &Object| {
        all.iter().any(|(_, selector)| selector.matches(&monitor.labels()))
    };
    let problem = |monitor: &Object| {
        let is_beside = |(prometheus, _): &&(&Object, Selector)| {
            baseline.namespace_of(prometheus) == baseline.namespace_of(monitor)
        };
        let (prometheus, selector) = match running.get(&id_of(monitor)) {
            _ if picking(&after, monitor) => None,
            Some(earlier) => after.first().filter(|_| picking(before, earlier)),
            None => after.iter().find(is_beside),
        }?;
        let what = format!("{} does not pick it up, so its metrics are not scraped", prometheus.id);
        let problem =
            Problem::about(Rule::MonitorNotPickedUp, monitor, &Path::dotted("metadata.labels"), what);
        Some(problem.note("it asks for", selector).with_help("give the monitor those labels"))
    };
    monitors
        .iter()
        .filter(|monitor| monitor.id.kind == "ServiceMonitor" && !monitor.is_ignored())
        .filter_map(problem)
        .collect()
}

fn selectors_in(related: &[Object]) -> Vec<(&Object, Selector)> {
    const FIELD: &str = "spec.serviceMonitorSelector";
    let servers =
        related.iter().filter(|object| object.id.group == "monitoring.coreos.com" && object.has(FIELD));
    servers.filter_map(|object| Some((object, Selector::read(&object.field(FIELD)).ok()?))).collect()
}
