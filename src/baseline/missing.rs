//! Reports what could not be read from the cluster, where that matters to this run.
//!
//! A CI account is often not allowed to list NetworkPolicies in other namespaces. That is worth saying when a pin
//! keeps old labels on some pods, since such a policy may select on those labels. On an ordinary upgrade the same
//! message would only be noise.

use indexmap::IndexSet;

use crate::problem::{Error, Harm, Problem, Risk, Rule};

/// Objects that the guard asked the cluster for and did not get.
#[derive(Clone)]
pub struct Missing {
    /// Names the objects for a message, such as "NetworkPolicy in other namespaces".
    pub what: String,
    /// Why the request failed, such as an HTTP 503. `None` if the account is not allowed to read the objects, which
    /// is less serious: trying again would not help, so it never stops a run.
    pub failure: Option<String>,
    pub needed_for: NeededFor,
}

/// Why the guard wanted to read the objects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NeededFor {
    /// To be sure that a repair harms nothing else.
    Repair,
    /// To foresee that the API server refuses an object.
    ImmutableFields,
}

impl Missing {
    /// Turns the reads that failed or were forbidden into problems. A failed read is an error if this run repairs a
    /// selector and needs those objects to check the repair, and otherwise a warning. A forbidden read is only an
    /// info.
    pub fn problems(all: &[Self], repairs_a_selector: bool) -> Vec<Problem> {
        let mut problems = Vec::new();
        let forbidden = |needed_for| {
            let named = all.iter().filter(|one| one.failure.is_none() && one.needed_for == needed_for);
            Vec::from_iter(named.map(|one| one.what.as_str()).collect::<IndexSet<_>>()).join(", ")
        };
        let (for_a_repair, for_fields) =
            (forbidden(NeededFor::Repair), forbidden(NeededFor::ImmutableFields));
        if repairs_a_selector && !for_a_repair.is_empty() {
            let what = format!(
                "some objects are not compared, since this account may not list them: {for_a_repair}"
            );
            let help = "the repair may affect one of these objects; to have that checked, give this account the `list` permission on them";
            problems.push(Problem::new(Rule::NotCompared, what).with_help(help));
        }
        if !for_fields.is_empty() {
            let what = format!(
                "immutable fields are not compared, since this account may not read them: {for_fields}"
            );
            let help = "give this account the `get` or `list` permission on these kinds, so that their immutable fields are checked before anything is applied";
            problems.push(Problem::new(Rule::NotCompared, what).with_help(help));
        }

        // When an API server is down, every kind that it serves fails with the same text. Report that text once.
        let mut told = IndexSet::new();
        for Self { what, failure, needed_for } in all {
            let Some(failure) = failure else { continue };
            if !told.insert(failure) {
                continue;
            }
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
