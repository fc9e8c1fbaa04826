//! Turns problems into findings by deciding their severity. The severity starts from the problem's risk, and the user
//! can change it with `spec.rules` and `--accept`.

use indexmap::IndexMap;

use super::{Finding, Severity};
use crate::input::{Accept, Level, Spec};
use crate::model::Id;
use crate::problem::{Error, Harm, Problem, Rule, WorkloadSummary};

/// The label of the note that says how to accept an error, and what will happen then.
pub const ACCEPT_NOTE: &str = "accept";

/// The findings of a run, and whether they stop it.
#[derive(Default)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    /// True if any finding is an error. The render must then not be passed on or applied.
    pub is_refused: bool,
}

/// Turns each problem into a finding, and drops those whose rule the config turns off.
pub fn judge(problems: Vec<Problem>, spec: &Spec) -> Verdict {
    let findings: Vec<_> = problems.into_iter().filter_map(|problem| finding_for(problem, spec)).collect();
    Verdict { is_refused: findings.iter().any(Finding::is_error), findings }
}

/// Returns the finding for a problem, or `None` if its rule is turned off.
///
/// `spec.rules` cannot lower or turn off an error. Only `--accept` can lower one, and it names the objects that it
/// applies to. An internal fault cannot be accepted at all.
fn finding_for(problem: Problem, spec: &Spec) -> Option<Finding> {
    let severity = match spec.rules.get(&problem.rule) {
        _ if problem.is_blocking() => Severity::Error,
        Some(Level::Error) => Severity::Error,
        Some(Level::Warning) => Severity::Warning,
        Some(Level::Off) => return None,
        None => problem.risk.severity(),
    };
    if severity != Severity::Error || problem.risk.harm == Harm::Fault {
        return Some(with_severity(problem, severity));
    }
    if spec.accept.iter().any(|accept| accept.covers(problem.object_id())) {
        return Some(with_severity(
            problem.note("accepted", "yes; this would otherwise be an error"),
            Severity::Warning,
        ));
    }
    let Some(option) = problem.object_id().map(Accept::option_for) else {
        return Some(with_severity(problem, severity));
    };
    let how_to_accept =
        format!("with `{option}`, or the same entry in `spec.accept`, {}", problem.risk.harm.consequence());
    Some(with_severity(problem.note(ACCEPT_NOTE, how_to_accept), severity))
}

fn with_severity(problem: Problem, severity: Severity) -> Finding {
    let Problem { rule, risk: _, message, subject, field, location, notes, help, release } = problem;
    Finding { rule, severity, message, subject, field, location, notes, help, release }
}

impl From<Error> for Finding {
    fn from(error: Error) -> Self {
        let problem = Problem::from(error);
        let severity = problem.risk.severity();
        with_severity(problem, severity)
    }
}

/// Fills in each workload's row of the summary table with the rules of the findings about that workload. Rows of
/// workloads that have no finding are dropped.
pub fn with_rules_of(findings: &[Finding], mut rows: Vec<WorkloadSummary>) -> Vec<WorkloadSummary> {
    let mut by_object = IndexMap::<&Id, Vec<Rule>>::new();
    for finding in findings {
        let Some(id) = finding.object_id() else { continue };
        let rules = by_object.entry(id).or_default();
        if !rules.contains(&finding.rule) {
            rules.push(finding.rule);
        }
    }
    for row in &mut rows {
        row.rules = by_object.swap_remove(&row.id).unwrap_or_default();
    }
    rows.retain(|row| !row.rules.is_empty());
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::Config;
    use crate::problem::{Risk, Subject};

    fn about_service(rule: Rule, risk: Risk) -> Problem {
        let id = Id { kind: "Service".into(), group: String::new(), name: "web".into(), namespace: None };
        let subject = Some(Subject { id, api_version: "v1".into(), file: None });
        Problem { subject, ..Problem::new(rule, "").risking(risk) }
    }

    fn findings(problem: Problem, spec: &str) -> Vec<Finding> {
        judge(vec![problem], &Config::from_text(&format!("spec: {spec}")).unwrap().spec).findings
    }

    #[test]
    fn a_rule_that_is_turned_off_still_refuses_known_damage() {
        let spec = "{rules: {consumer-selects-nothing: 'off'}}";
        let of_risk = |risk| findings(about_service(Rule::ConsumerSelectsNothing, risk), spec);
        assert!(of_risk(Risk::likely(Harm::ServiceLosesPods)).is_empty());
        assert!(of_risk(Risk::certain(Harm::ServiceLosesPods))[0].is_error());
    }

    #[test]
    fn an_error_says_what_accepting_it_will_do() {
        let problem = about_service(Rule::ConsumerConflict, Risk::certain(Harm::ServiceLosesPods));
        let (_, note) = &findings(problem.clone(), "{}")[0].notes[0];
        assert!(note.contains("`--accept Service/web`") && note.contains("left with no pods"), "{note}");
        assert_eq!(findings(problem, "{accept: [service/w*]}")[0].severity, Severity::Warning);
    }

    #[test]
    fn a_fault_cannot_be_accepted() {
        let fault = about_service(Rule::InternalFault, Rule::InternalFault.usual_risk());
        assert!(findings(fault, "{accept: ['*']}")[0].is_error());
    }
}
