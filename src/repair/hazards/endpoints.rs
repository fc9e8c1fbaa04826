//! Services that lose their endpoints although no template's labels stand in the way.

use super::{Service, Survey, selector_path};
use crate::model::Scope;
use crate::problem::{Harm, Problem, Risk, Rule};
use crate::selection::Phase;
use crate::yaml::Path;

/// `targetPort: http`, where the containers' port has another name.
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
    // One port of several may be for a sidecar that is injected, or for a feature that is off.
    let ports = service.object.field("spec.ports").as_array().map_or(0, Vec::len);
    let has_no_port = targets.len() == ports && targets.iter().all(|name| !declared.contains(name));
    let is_lost = |name: &&String| {
        !declared.contains(name)
            && (was_declared(name) || (has_no_port && !earlier_names(service.position).contains(name)))
    };
    let name = targets.iter().find(is_lost).filter(|_| !sets.is_empty())?;
    let what = format!(
        "it targets the port `{name}`, which the pods of {} do not declare",
        survey.index.names(&sets)
    );
    let problem = Problem::about(Rule::PortNotFound, service.object, &Path::dotted("spec.ports"), what);
    Some(problem.with_help("use the name that the container's port has, or its number"))
}

/// `role: master` becomes `role: primary`, and the agent that labels the pods still sets the old value.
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
        "it asks for {key}={value}, which is set while pods run, and which no pod of {} has yet",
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
