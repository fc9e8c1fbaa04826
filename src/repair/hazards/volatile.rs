//! Finds labels that change with every release, such as a version, a chart version or a commit, in places where
//! changing them does harm: a Service's selector and a StatefulSet's volume claim templates.

use super::{Service, Survey, selector_path};
use crate::model::volatile::{is_hazard, term_in};
use crate::model::{Labels, labels};
use crate::problem::{Problem, Rule};
use crate::repair::Workload;
use crate::yaml::Step;

/// Returns a problem if the render adds such a label to the Service's selector.
pub(super) fn in_service(service: &Service) -> Option<Problem> {
    let is_new = |key: &str| service.earlier.is_none_or(|earlier| !earlier.has_key(key));
    let added = service.selector.filtered(is_new);
    let (key, value) = term_in(&added, service.object)?;
    let what = format!(
        "it selects on {key}={value}, so the next release cuts it off from the running pods until their replacements are ready"
    );
    let path = selector_path().with(Step::Key(key.into()));
    let problem = Problem::about(Rule::VolatileServiceSelector, service.object, &path, what);
    Some(problem.with_help("take that key out of the Service's selector, which can be changed at any time"))
}

/// Returns a problem if a new StatefulSet has such a label in a volume claim template, which is immutable. A running
/// StatefulSet is skipped outside an audit, because the pin keeps the labels that it runs with.
pub(super) fn in_volume_claim_templates(survey: &Survey, workload: &Workload) -> Option<Problem> {
    let Workload { object, position, .. } = workload;
    let claims = object.kind.claims.as_deref()?;
    if survey.earlier(*position).is_some() || !workload.is_compared() || object.is_exempt() {
        return None;
    }
    let edited = survey.edited(*position);
    edited.origin.node.expand(&format!("{claims}[].metadata.labels")).into_iter().find_map(|path| {
        let labels: Labels = labels::read(&edited.get(&path)).ok()?;
        let (key, value) = labels.iter().find(|(key, value)| is_hazard(object, key, value))?;
        let what = format!("its volume claim template has {key}={value}, which the next release will change; the API server will refuse that change");
        let problem = Problem::about(Rule::VolatileClaimLabel, object, &path.with(Step::Key(key.into())), what);
        Some(problem.with_help("take the label out before the first install; once the StatefulSet is running, changing the label needs a pin or `selector-guard migrate`"))
    })
}
