//! Small pieces of English for messages.

use std::fmt;

/// Names the first few, for a message.
pub fn listed<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    first_few(items.iter(), items.len())
}

/// The same where their number is known, so that the rest need not be looked at.
pub fn first_few<T: fmt::Display>(items: impl Iterator<Item = T>, count: usize) -> String {
    const SHOWN: usize = 4;
    let shown = items.take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match count.saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// As in "1 workload" and "2 workloads".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The known name that a misspelt one is most like.
pub fn nearest<'a>(given: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    known.min_by_key(|name| strsim::osa_distance(&given.to_ascii_lowercase(), &name.to_ascii_lowercase()))
}
