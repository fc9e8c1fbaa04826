//! Helpers for the wording of messages: lists, plurals, and suggestions for a misspelt name.

use std::fmt;

/// Lists the first four items and counts the rest, as in "a, b, c, d and 3 more".
pub fn listed<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    first_few(items.iter(), items.len())
}

/// Like [`listed`], for a caller that knows the number of items already. Only the items that are shown are read.
pub fn first_few<T: fmt::Display>(items: impl Iterator<Item = T>, count: usize) -> String {
    const SHOWN: usize = 4;
    let shown = items.take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match count.saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Returns the count with its noun, as in "1 workload" or "2 workloads".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Returns the known name that is closest to the misspelt name `given`, ignoring case.
pub fn nearest<'a>(given: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    known.min_by_key(|name| strsim::osa_distance(&given.to_ascii_lowercase(), &name.to_ascii_lowercase()))
}
