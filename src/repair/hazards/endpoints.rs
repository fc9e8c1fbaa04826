//! Finds Services that lose their endpoints for a reason other than the labels in a pod template: a port name that
//! the pods do not declare, or a label that is set on the pods at run time.

use super::{Service, Survey, selector_path};
use crate::model::Scope;
use crate::problem::{Harm, Problem, Risk, Rule};
use crate::selection::Phase;
use crate::yaml::Path;

/// Returns a problem if the Service targets a port by a name that its pods do not declare, as when it has
/// `targetPort: http` and the container's port was renamed to `web`.
pub(super) fn lost_port(survey: &Survey, service: &Service) -> Option<Problem> {
    let targets = service.object.port_names().filter(|names| !names.is_empty())?;
    let scope = Scope::only(survey.baseline.ids[service.position].namespace.as_deref());
    let mut sets = survey.index.select(&service.selector, &scope, Phase::Repaired);
    sets.retain(|set| !survey.workloads[set.0].object.is_hook());
    let declared = sets
        .iter()
        .map(|set| survey.workloads[set.0].object.port_names())
        .collect::<Option<Vec<_>>>()?
        .concat();
    let earlier_names =
        |position| survey.earlier(position).and_then(|entry| entry.port_names.as_deref()).unwrap_or_default();
    let was_declared =
        |name: &String| sets.iter().any(|set| earlier_names(survey.workloads[set.0].position).contains(name));
    // One undeclared port among several may be for an injected sidecar, or for a feature that is turned off. So a
    // name is reported only if the pods declared it before, or if it is new in the Service and none of the Service's
    // ports resolves.
    let ports = service.object.field("spec.ports").as_array().map_or(0, Vec::len);
    let has_no_port = targets.len() == ports && targets.iter().all(|name| !declared.contains(name));
    let is_lost = |name: &&String| {
        !declared.contains(name)
            && (was_declared(name) || (has_no_port && !earlier_names(service.position).contains(name)))
    };
    if sets.is_empty() {
        return None;
    }
    let name = targets.iter().find(is_lost)?;
    let what = format!(
        "it targets the port `{name}`, which the pods of {} do not declare",
        survey.index.names(&sets)
    );
    let problem = Problem::about(Rule::PortNotFound, service.object, &Path::dotted("spec.ports"), what);
    Some(problem.with_help("set `targetPort` to the name or the number of the container's port"))
}

/// Returns a problem if the Service changes the value of a label that no pod template has, and so loses all its
/// running pods. For example, `role: master` becomes `role: primary` while the agent that labels the pods still sets
/// `master`.
pub(super) fn changed_run_time_value(survey: &Survey, service: &Service) -> Option<Problem> {
    let earlier = service.earlier.filter(|earlier| **earlier != service.selector)?;
    let is_changed = |(key, value): &(&String, &String)| {
        earlier.match_labels.get(*key).is_some_and(|old| old != *value) && !survey.index.is_in_a_template(key)
    };
    let (key, value) = service.selector.match_labels.iter().find(is_changed)?;
    let scope = Scope::only(survey.baseline.ids[service.position].namespace.as_deref());
    let today = survey.index.all_lost_by(earlier, &service.selector, &scope);
    if today.is_empty() {
        return None;
    }
    let what = format!(
        "its selector requires {key}={value}; that label is set on pods at run time, and no pod of {} has this value yet",
        survey.index.names(&today)
    );
    let problem =
        Problem::about(Rule::TrafficGap, service.object, &selector_path(), what).note("running", earlier);
    let problem = problem.with_help(
        "have the pods labelled with the new value first, and change the Service in a later release",
    );
    let is_repaired = today.iter().any(|set| survey.index[*set].is_repaired);
    Some(problem.risking(Risk::certain(Harm::TrafficGap).due_to_repair(is_repaired)))
}
