//! The `explain` command, which lists the rules or prints the documentation of one rule.

use crate::problem::nearest;
use crate::problem::{Error, Result, Rule};
use crate::run::delivery::Response;

pub fn run(name: Option<&str>, response: &mut Response) -> Result<()> {
    let text = match name {
        None => Rule::ALL
            .iter()
            .map(|rule| format!("{:8} {:25} {}\n", rule.severity(), rule.name(), rule.summary()))
            .collect(),
        Some(name) => {
            section(*Rule::ALL.iter().find(|rule| rule.name() == name).ok_or_else(|| unknown(name))?)
        }
    };
    response.output = text.into_bytes();
    Ok(())
}

/// Returns a rule's documentation as Markdown. `docs/rules.md` is generated from the same text.
fn section(rule: Rule) -> String {
    format!("## {}\n\nSeverity: {}. {}\n", rule.name(), rule.severity(), rule.explanation())
}

/// Returns the error for a rule name that does not exist, with the closest real name as a suggestion.
fn unknown(name: &str) -> Error {
    let nearest = nearest(name, Rule::ALL.iter().map(|rule| rule.name())).unwrap_or_default();
    Error::new(format!("there is no rule `{name}`; did you mean `{nearest}`?"))
        .with_help("`selector-guard explain` lists all rules")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_has_a_before_an_after_and_a_remedy() {
        for rule in Rule::ALL {
            for part in ["# Before", "# After", "What to do:"] {
                assert!(rule.explanation().contains(part), "{} lacks {part}", rule.name());
            }
        }
    }

    #[test]
    fn the_rules_page_is_current() {
        let row = |rule: &Rule| {
            format!("| [{0}](#{0}) | {1} | {2} |\n", rule.name(), rule.severity(), rule.summary())
        };
        let page = format!(
            "# Rules\n\n<!-- Generated from src/problem/rules.md by `UPDATE_GENERATED=1 cargo test --lib`. -->\n\n\
             `selector-guard explain RULE` prints the same text. [`spec.rules`](config.md) raises a warning to an error or turns it off.\n\n\
             | rule | severity | meaning |\n| --- | --- | --- |\n{}\n{}",
            Rule::ALL.iter().map(row).collect::<String>(),
            Rule::ALL.iter().map(|rule| section(*rule)).collect::<Vec<_>>().join("\n"),
        );
        crate::generated::assert_current("docs/rules.md", &page);
    }
}
