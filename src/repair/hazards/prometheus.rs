//! Finds ServiceMonitors that no Prometheus picks up, because they lack the labels in its `serviceMonitorSelector`.

use indexmap::IndexMap;

use super::Survey;
use crate::model::{Object, Selector};
use crate::problem::{Problem, Rule};
use crate::yaml::Path;

/// Returns a problem for each of `monitors` that no Prometheus in `related` picks up.
///
/// A Prometheus outside the input might pick the monitor up. So a new monitor is reported only if it shares a
/// namespace with a Prometheus in `related`, and an existing monitor only if a known Prometheus picked it up before.
pub fn find(survey: &Survey, monitors: &[Object], related: &[Object]) -> Vec<Problem> {
    let baseline = survey.baseline;
    let (after, before) = (selectors_in(related), selectors_in(&baseline.related));
    let before = if before.is_empty() { &after } else { &before };
    let id_of = |object: &Object| object.id.in_namespace(baseline.namespace_of(object));
    let running: IndexMap<_, _> =
        baseline.service_monitors.iter().map(|object| (id_of(object), object)).collect();
    let is_picked_up = |all: &[(&Object, Selector)], monitor: &Object| {
        all.iter().any(|(_, selector)| selector.matches(&monitor.labels()))
    };
    let problem = |monitor: &Object| {
        let is_beside = |(prometheus, _): &&(&Object, Selector)| {
            baseline.namespace_of(prometheus) == baseline.namespace_of(monitor)
        };
        let (prometheus, selector) = match running.get(&id_of(monitor)) {
            _ if is_picked_up(&after, monitor) => None,
            Some(earlier) if is_picked_up(before, earlier) => after.first(),
            Some(_) => None,
            None => after.iter().find(is_beside),
        }?;
        let what =
            format!("{} does not select this ServiceMonitor, so its metrics are not scraped", prometheus.id);
        let problem =
            Problem::about(Rule::MonitorNotPickedUp, monitor, &Path::dotted("metadata.labels"), what);
        Some(problem.note("it asks for", selector).with_help("give the ServiceMonitor the labels that the `serviceMonitorSelector` of that Prometheus requires"))
    };
    monitors
        .iter()
        .filter(|monitor| monitor.id.kind == "ServiceMonitor" && !monitor.is_ignored())
        .filter_map(problem)
        .collect()
}

/// Returns each Prometheus or PrometheusAgent in `related` with its `serviceMonitorSelector`.
fn selectors_in(related: &[Object]) -> Vec<(&Object, Selector)> {
    const FIELD: &str = "spec.serviceMonitorSelector";
    let servers =
        related.iter().filter(|object| object.id.group == "monitoring.coreos.com" && object.has(FIELD));
    servers.filter_map(|object| Some((object, Selector::read(&object.field(FIELD)).ok()?))).collect()
}
