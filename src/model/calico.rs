//! Reads and writes Calico's selector strings, such as `app == 'web' && has(tier)`.
//!
//! Only terms joined by `&&` can be expressed as a Kubernetes label selector. A string with anything else, such as
//! `||` or `starts with`, is never edited.

use super::{Operator, Requirement, Selector, Term};

/// Parses a Calico selector. Returns `None` unless it is made only of simple terms joined by `&&`.
pub fn read(text: &str) -> Option<Selector> {
    let mut selector = Selector::default();
    if text.trim().is_empty() {
        return Some(selector);
    }
    // Splitting at every `&&` is safe, because no label value contains it. If a quoted string does, its two halves
    // fail to parse, and the whole selector is rightly unreadable.
    for term in text.split("&&").map(str::trim) {
        let term = term.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).unwrap_or(term).trim();
        if term != "all()" {
            let Requirement { key, operator, values } = read_term(term)?;
            selector.push(values.term(&key, operator));
        }
    }
    Some(selector)
}

/// Parses one term, such as `app == 'web'`, `app not in {'a'}` or `!has(tier)`.
fn read_term(term: &str) -> Option<Requirement> {
    let has = |text: &str, operator| {
        let (key, rest) = split_key(text.trim().strip_prefix("has(")?.trim())?;
        (rest == ")").then(|| Requirement { key, operator, values: Vec::new().into() })
    };
    if let Some(negated) = term.strip_prefix('!') {
        return has(negated, Operator::DoesNotExist);
    }
    if term.starts_with("has(") {
        return has(term, Operator::Exists);
    }
    let (key, rest) = split_key(term)?;
    let (operator, values) = if let Some(value) = rest.strip_prefix("==") {
        (Operator::In, vec![unquoted(value)?])
    } else if let Some(value) = rest.strip_prefix("!=") {
        (Operator::NotIn, vec![unquoted(value)?])
    } else if let Some(negated) = rest.strip_prefix("not") {
        (Operator::NotIn, read_set(negated.trim())?)
    } else {
        (Operator::In, read_set(rest)?)
    };
    Some(Requirement { key, operator, values: values.into() })
}

/// Splits `app == 'web'` into the key `app` and the rest.
fn split_key(text: &str) -> Option<(String, &str)> {
    let is_in_key = |character: char| character.is_ascii_alphanumeric() || "_./-".contains(character);
    let (key, rest) = text.split_at(text.find(|character| !is_in_key(character))?);
    (!key.is_empty()).then(|| (key.to_owned(), rest.trim()))
}

/// Parses the values of `in {'a', 'b'}`.
fn read_set(text: &str) -> Option<Vec<String>> {
    let items = text.strip_prefix("in")?.trim().strip_prefix('{')?.strip_suffix('}')?;
    items.split(',').map(unquoted).collect()
}

fn unquoted(text: &str) -> Option<String> {
    let value =
        ['\'', '"'].into_iter().find_map(|quote| text.trim().strip_prefix(quote)?.strip_suffix(quote))?;
    (!value.contains(['\'', '"'])).then(|| value.to_owned())
}

/// Writes the selector as a Calico string, to replace `original`. Terms that do not change keep their order and
/// spelling.
pub fn written_over(selector: &Selector, original: &str) -> String {
    let write_term = |Term { key, operator, values, .. }: Term| {
        let quoted: Vec<_> = values.iter().map(|value| format!("'{value}'")).collect();
        match (operator, &quoted[..]) {
            (Operator::In, [only]) => format!("{key} == {only}"),
            (Operator::NotIn, [only]) => format!("{key} != {only}"),
            (Operator::In, _) => format!("{key} in {{{}}}", quoted.join(", ")),
            (Operator::NotIn, _) => format!("{key} not in {{{}}}", quoted.join(", ")),
            (Operator::Exists, _) => format!("has({key})"),
            (Operator::DoesNotExist, _) => format!("!has({key})"),
        }
    };
    let before = read(original).unwrap_or_default();
    let mut added: Vec<_> = selector.terms().filter(|term| before.terms().all(|old| old != *term)).collect();
    let mut pieces = Vec::new();
    for piece in original.split("&&") {
        let Some(alone) = read(piece) else { continue };
        let Some(old) = alone.terms().next() else { continue };
        if selector.terms().any(|term| term == old) {
            pieces.push(piece.to_owned());
        } else if let Some(position) = added.iter().position(|term| term.key == old.key) {
            pieces.push(piece.replace(piece.trim(), &write_term(added.remove(position))));
        }
    }
    let kept = pieces.join("&&").trim().to_owned();
    let mut terms = if kept.is_empty() { Vec::new() } else { vec![kept] };
    terms.extend(added.into_iter().map(write_term));
    if terms.is_empty() { "all()".to_owned() } else { terms.join(" && ") }
}

/// Parses a selector such as `app == 'web' || app == 'shop'` into its alternatives. Returns `None` unless [`read`]
/// can parse each of them.
pub fn alternatives(text: &str) -> Option<Vec<Selector>> {
    text.split("||").map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::selector;

    #[test]
    fn a_conjunction_is_read_and_written_back() {
        for (text, expected) in [
            ("all()", ""),
            ("app=='web'&&(example.com/tier == \"front\")", "app=web,example.com/tier=front"),
            ("a in { 'x','y' } && b not in {'z'} && c != 'w'", "a=x|y,b!=z,c!=w"),
            ("has( a ) && ! has(b)", "a,!b"),
        ] {
            assert_eq!(read(text), Some(selector(expected)), "{text}");
            assert_eq!(read(&written_over(&selector(expected), "")), Some(selector(expected)));
        }
    }

    #[test]
    fn a_term_that_is_not_edited_keeps_its_spelling() {
        let written =
            written_over(&selector("app=web,tier=a,b"), r#"(tier=="a")&&app == 'shop' && team == 'x'"#);
        assert_eq!(written, r#"(tier=="a")&&app == 'web' && has(b)"#);
    }

    #[test]
    fn anything_else_is_not_guessed_at() {
        for text in [
            "a == 'x' || b == 'y'",
            "(a == 'x') || (b == 'y')",
            "!(a == 'x')",
            "!(a == 'x' && has(b))",
            "a starts with 'x'",
            "has(a) || has(b)",
            "global()",
            "a ==",
            "a in {}",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
