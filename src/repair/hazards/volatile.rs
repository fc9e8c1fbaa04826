//! Version, chart and commit labels in places where the next release cannot simply change them.

use super::{Service, Survey, selector_path};
use crate::model::volatile::{is_hazard, term_in};
use crate::model::{Labels, labels};
use crate::problem::{Problem, Rule};
use crate::repair::Workload;
use crate::yaml::Step;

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

/// A running StatefulSet keeps its claim labels through the pin, so only a new one can bring these in.
pub(super) fn in_claims(survey: &Survey, workload: &Workload) -> Option<Problem> {
    let Workload { object, position, .. } = workload;
    let claims = object.kind.claims.as_deref()?;
    if survey.earlier(*position).is_some() || !workload.is_compared() || object.is_exempt() {
        return None;
    }
    let edited = survey.edited(*position);
    edited.origin.node.expand(&format!("{claims}[].metadata.labels")).into_iter().find_map(|path| {
        let labels: Labels = labels::read(&edited.get(&path)).ok()?;
        let (key, value) = labels.iter().find(|(key, value)| is_hazard(object, key, value))?;
        let what = format!("its claim template has {key}={value}, which the next release will change and the API server will refuse");
        let problem = Problem::about(Rule::VolatileClaimLabel, object, &path.with(Step::Key(key.into())), what);
        Some(problem.with_help("take the label out before the first install; once it is running, it needs a pin, or `selector-guard migrate`"))
    })
}
