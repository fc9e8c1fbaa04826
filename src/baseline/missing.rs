//! What could not be read from the cluster, and whether that matters to this run.
//!
//! A CI account may often not list NetworkPolicies in other namespaces. That is worth saying when a pin keeps
//! old labels on some pods, since such a policy may select on them. On an ordinary upgrade it is only noise.

use indexmap::IndexSet;

use crate::problem::{Error, Harm, Problem, Risk, Rule};

#[derive(Clone)]
pub struct Missing {
    /// Such as "NetworkPolicy in other namespaces".
    pub what: String,
    /// Why the request failed. `None` if the account may not read it, which is an answer of its own.
    pub failure: Option<String>,
    pub needed_for: NeededFor,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NeededFor {
    /// To be sure that a repair harms nothing else.
    Repair,
    /// To foresee that the API server refuses an object.
    ImmutableFields,
}

impl Missing {
    pub fn problems(all: &[Self], repairs_a_selector: bool) -> Vec<Problem> {
        let mut problems = Vec::new();
        let forbidden = |needed_for| {
            let named = all.iter().filter(|one| one.failure.is_none() && one.needed_for == needed_for);
            Vec::from_iter(named.map(|one| one.what.as_str()).collect::<IndexSet<_>>()).join(", ")
        };
        let (for_a_repair, for_fields) =
            (forbidden(NeededFor::Repair), forbidden(NeededFor::ImmutableFields));
        if repairs_a_selector && !for_a_repair.is_empty() {
            let what = format!("not compared, since this account may not list them: {for_a_repair}");
            let help = "the repair may bear on one of them; `list` on it lets that be checked";
            problems.push(Problem::new(Rule::NotCompared, what).with_help(help));
        }
        if !for_fields.is_empty() {
            let what = format!(
                "immutable fields are not compared, since this account may not read them: {for_fields}"
            );
            let help =
                "`get` or `list` on a kind lets its immutable fields be checked before anything is applied";
            problems.push(Problem::new(Rule::NotCompared, what).with_help(help));
        }

        // One API server that is down makes all of its kinds fail in the same words.
        let mut told = IndexSet::new();
        for Self { what, failure, needed_for } in all {
            let Some(failure) = failure.as_ref().filter(|failure| told.insert(*failure)) else { continue };
            problems.push(if repairs_a_selector && *needed_for == NeededFor::Repair {
                let error = Error::new(format!("the repair cannot be checked against {what}: {failure}"));
                error.with_help("nothing was changed; try again once the API server answers").into()
            } else {
                Problem::new(Rule::NotCompared, format!("{what} was not compared: {failure}"))
                    .risking(Risk::certain(Harm::Other))
            });
        }
        problems
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::problem::Severity;

    fn severities(failure: Option<&str>, repairs_a_selector: bool) -> Vec<Severity> {
        let failure = failure.map(String::from);
        let missing = Missing { what: "NetworkPolicy".into(), failure, needed_for: NeededFor::Repair };
        Missing::problems(&[missing], repairs_a_selector)
            .iter()
            .map(|problem| problem.risk.severity())
            .collect()
    }

    #[test]
    fn what_is_forbidden_is_named_only_where_a_repair_depends_on_it() {
        assert_eq!(severities(None, false), []);
        assert_eq!(severities(None, true), [Severity::Info]);
    }

    #[test]
    fn a_failed_request_stops_a_repair_and_is_otherwise_a_warning() {
        assert_eq!(severities(Some("HTTP 503"), false), [Severity::Warning]);
        assert_eq!(severities(Some("HTTP 503"), true), [Severity::Error]);
    }
}
