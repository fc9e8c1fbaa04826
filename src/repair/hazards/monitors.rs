//! Finds ServiceMonitors that select no Service. No error is raised for such a monitor, and its metrics silently
//! stop.

use indexmap::{IndexMap, IndexSet};

use super::Survey;
use crate::model::Applied;
use crate::model::{Consumer, Id, Labels, Object, Scope, Selector, labels};
use crate::problem::{Problem, Rule};
use crate::selection::ByLabels;

/// A ServiceMonitor or a similar kind, with its selector over Services and the namespaces that it looks in.
pub struct Monitor<'m> {
    pub object: &'m Object,
    pub selector: Selector,
    pub scope: Scope,
}

/// Services, each with the labels that a monitor's selector is tried against.
type Labelled<'s> = Vec<(&'s Id, Labels)>;

impl<'m> Monitor<'m> {
    /// Reads a monitor. Returns `None` if the monitor is ignored, or its selector is unreadable or requires no
    /// label.
    fn of(object: &'m Object, survey: &Survey) -> Option<Self> {
        if object.is_ignored() {
            return None;
        }
        let consumer = Consumer::readable_in(object).pop()?;
        let scope = consumer.scope(survey.baseline.namespace_of(object));
        consumer.written.requires_a_label().then_some(Self { object, selector: consumer.written, scope })
    }

    /// Returns the first of the Services that this monitor selects.
    fn first_of<'s>(&self, services: &ByLabels<'s, &'s Id>) -> Option<&'s Id> {
        services.select(&self.selector).copied().find(|id| self.scope.reaches(id.namespace.as_deref(), None))
    }

    fn problem(&self, cause: &str) -> Problem {
        let what = format!("it selects no Service{cause}");
        Problem::about(Rule::MonitorSelectsNothing, self.object, &super::selector_path(), what)
            .note("selector", &self.selector)
            .with_help(
                "a monitor selects Services by their `metadata.labels`; make its selector and those labels agree, or remove the monitor",
            )
    }
}

/// Returns a problem for each monitor that selects no Service, where that is known to be a mistake.
///
/// A monitor may be meant for a Service that somebody else installs. So it is reported if it selected a Service in
/// the baseline, if it matches a Service's `spec.selector` instead of its labels, or if a Service has the monitor's
/// name. Without such evidence, `has_nowhere_else_to_look` decides.
pub fn find(
    survey: &Survey,
    rendered: &[Object],
    mut has_nowhere_else_to_look: impl FnMut(&Monitor) -> bool,
) -> Vec<Problem> {
    let baseline = survey.baseline;
    if rendered.is_empty() && baseline.service_monitors.is_empty() {
        return Vec::new();
    }
    let id_of = |object: &Object| object.id.in_namespace(baseline.namespace_of(object));
    let mut running: IndexMap<_, _> =
        baseline.service_monitors.iter().map(|object| (id_of(object), object)).collect();
    let mut pairs: Vec<_> =
        rendered.iter().map(|object| (object, running.swap_remove(&id_of(object)))).collect();
    pairs.extend(
        running
            .into_values()
            .filter(|object| object.is_from_a_cluster())
            .map(|object| (object, Some(object))),
    );

    let (before, after, selectors) = (labels_before(survey), labels_after(survey), pod_selectors(survey));
    let names: IndexSet<_> = selectors.iter().map(|(id, _)| (&id.name, id.namespace.as_deref())).collect();
    let [before, after, selectors] = [&before, &after, &selectors].map(|services| ByLabels::new(services));
    let mut problems = Vec::new();
    for (object, earlier) in pairs {
        let Some(monitor) = Monitor::of(object, survey).filter(|monitor| monitor.first_of(&after).is_none())
        else {
            continue;
        };
        let earlier = earlier.and_then(|earlier| Monitor::of(earlier, survey));
        let lost = earlier.as_ref().unwrap_or(&monitor).first_of(&before);
        let home = baseline.namespace_of(object);
        if let Some(service) = lost.filter(|id| monitor.scope.reaches(id.namespace.as_deref(), None)) {
            problems.push(
                monitor.problem(&format!(" any more; in the baseline it selects Service {}", service.name)),
            );
        } else if earlier.is_some_and(|earlier| earlier.selector == monitor.selector) {
            continue;
        } else if let Some(service) = monitor.first_of(&selectors) {
            problems.push(monitor.problem(&format!(
                "; Service {} has these labels only in its `spec.selector`",
                service.name
            )));
        } else if names.contains(&(&object.id.name, home)) && monitor.scope.reaches(home, None) {
            problems.push(monitor.problem(&format!("; Service {} has other labels", object.id.name)));
        } else if has_nowhere_else_to_look(&monitor) {
            problems.push(monitor.problem(""));
        }
    }
    problems
}

fn rendered_services<'s>(survey: &Survey<'s>) -> impl Iterator<Item = (usize, &'s Object)> {
    survey.objects.iter().enumerate().filter(|(_, object)| object.kind.is("", "Service"))
}

/// Returns the Services' labels in the baseline, or nothing in an audit.
fn labels_before<'s>(survey: &Survey<'s>) -> Labelled<'s> {
    if survey.is_audit {
        return Labelled::new();
    }
    survey.baseline.entries.iter().filter_map(|(id, entry)| Some((id, entry.labels.clone()?))).collect()
}

/// Returns the labels that the Services will have once the render is applied, including the Services that only the
/// cluster has.
fn labels_after<'s>(survey: &Survey<'s>) -> Labelled<'s> {
    let baseline = survey.baseline;
    let mut services = Labelled::new();
    for (position, service) in rendered_services(survey) {
        let live = survey.earlier(position).and_then(|entry| entry.object.as_deref());
        let labels = live.map_or_else(|| service.labels(), |live| Applied::labels_after(live, service));
        services.push((&baseline.ids[position], labels));
    }
    let outside = baseline.outside_the_render().filter(|(_, entry)| entry.is_observed);
    services.extend(outside.filter_map(|(id, entry)| Some((id, entry.labels.clone()?))));
    services
}

/// Returns each rendered Service's `spec.selector`. A common mistake is to write a monitor for the pods' labels
/// instead of the Service's, and such a monitor matches these.
fn pod_selectors<'s>(survey: &Survey<'s>) -> Labelled<'s> {
    let selector = |service: &Object| labels::read(&service.field("spec.selector")).unwrap_or_default();
    rendered_services(survey)
        .map(|(position, service)| (&survey.baseline.ids[position], selector(service)))
        .collect()
}
