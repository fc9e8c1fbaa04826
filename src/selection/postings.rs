//! An inverted index from labels to the items that have them.
//!
//! With it, finding what `app=web` selects means looking up one list, instead of testing every item.

use std::borrow::Cow;

use indexmap::IndexMap;

use crate::model::{Labels, Operator, Selector, Term};

/// For each label key and each label, the positions of the items that have it. The caller keeps the list of items.
#[derive(Default)]
pub struct Postings<'a> {
    by_key: IndexMap<Cow<'a, str>, WithKey<'a>>,
}

/// The positions of the items that have one label key: all of them, and the same split by the label's value.
#[derive(Default)]
struct WithKey<'a> {
    all: Vec<usize>,
    by_value: IndexMap<Cow<'a, str>, Vec<usize>>,
}

/// Several lists of positions that together stand for their union. They are not merged yet, because most are only
/// counted in order to find the shortest.
pub type Lists<'p> = Vec<&'p [usize]>;

impl<'a> Postings<'a> {
    /// Records the labels of the item at `position`. Items must be added in order of position, which keeps each
    /// list sorted and free of duplicates.
    pub fn add(&mut self, position: usize, labels: impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)>) {
        let push_once = |list: &mut Vec<usize>| {
            if list.last() != Some(&position) {
                list.push(position);
            }
        };
        for (key, value) in labels {
            let with_key = self.by_key.entry(key).or_default();
            push_once(&mut with_key.all);
            push_once(with_key.by_value.entry(value).or_default());
        }
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.by_key.contains_key(key)
    }

    /// The items that have a label which the term mentions, whether the term requires that label or excludes it.
    /// Both `app in (web)` and `app notin (web)` give the items with `app=web`.
    pub fn named_by(&self, term: Term) -> Lists<'_> {
        let Some(with_key) = self.by_key.get(term.key) else { return Vec::new() };
        match term.operator {
            Operator::Exists | Operator::DoesNotExist => vec![&with_key.all],
            Operator::In | Operator::NotIn => term
                .values
                .iter()
                .filter_map(|value| Some(with_key.by_value.get(value.as_str())?.as_slice()))
                .collect(),
        }
    }

    /// The items that meet the rarest of the terms that require a label. Every item that meets all the terms is
    /// among them. Returns `None` if no term requires a label.
    pub fn narrowest<'t>(&self, terms: impl Iterator<Item = Term<'t>>) -> Option<Lists<'_>> {
        terms.filter(|term| term.is_positive()).map(|term| self.named_by(term)).min_by_key(length)
    }
}

/// A list of labelled objects other than pods, such as Services, that can be searched with a selector.
pub struct ByLabels<'a, T> {
    items: &'a [(T, Labels)],
    postings: Postings<'a>,
}

impl<'a, T> ByLabels<'a, T> {
    pub fn new(items: &'a [(T, Labels)]) -> Self {
        let mut postings = Postings::default();
        for (position, (_, labels)) in items.iter().enumerate() {
            postings.add(position, borrowed(labels));
        }
        Self { items, postings }
    }

    /// The items that the selector matches. A selector that requires no label, such as an empty one, yields
    /// nothing.
    pub fn select(&self, selector: &Selector) -> impl Iterator<Item = &'a T> {
        let positions = self.postings.narrowest(selector.terms()).into_iter().flatten().flatten();
        let candidates = positions.map(|position| &self.items[*position]);
        candidates.filter(|(_, labels)| selector.matches(labels)).map(|(item, _)| item)
    }
}

/// The labels in the form that [`Postings::add`] takes, without copying them.
pub fn borrowed(labels: &Labels) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    labels.iter().map(|(key, value)| (key.into(), value.into()))
}

/// The total length of the lists. A position that is in two lists counts twice.
pub fn length(lists: &Lists) -> usize {
    lists.iter().map(|list| list.len()).sum()
}

/// The union of the lists, sorted.
pub fn merged(lists: &Lists) -> Vec<usize> {
    let mut positions = lists.concat();
    positions.sort_unstable();
    positions.dedup();
    positions
}
