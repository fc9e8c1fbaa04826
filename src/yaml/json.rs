//! Finds the items of a JSON `kind: List` document that are not needed, so that no nodes are built for them.
//! `skim.rs` does the same for YAML.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::cuts::{Cuts, MaySkip};

#[derive(Deserialize)]
struct List<'l> {
    #[serde(borrow)]
    items: Vec<&'l RawValue>,
}

#[derive(Deserialize)]
struct Item<'i> {
    kind: &'i str,
    items: Option<IgnoredAny>,
}

/// Returns the cuts that replace each item that `may_skip` allows with a stub. Returns `None` if `text` is not a JSON
/// object with at least one item under `items`. `text` begins at offset `base` of its stream.
pub fn skim(text: &str, base: usize, may_skip: MaySkip) -> Option<Cuts> {
    let items = serde_json::from_str::<List>(text).ok()?.items;
    // A `RawValue` borrows from `text`, so the difference between their addresses is the item's offset.
    let range_of = |item: &RawValue| {
        let start = item.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + item.get().len()
    };
    let outside = [&text[..range_of(items.first()?).start], &text[range_of(items.last()?).end..]];
    let mut cuts = Cuts::default();
    for item in items.iter().filter(|item| item.get().starts_with('{')) {
        if let Ok(Item { kind, items: None }) = serde_json::from_str(item.get())
            && may_skip(kind, outside)
        {
            let range = range_of(item);
            cuts.add(base + range.start..base + range.end, kind, format!(r#"{{"kind":"{kind}"}}"#));
        }
    }
    Some(cuts)
}
