//! Finds those items of a JSON list that are of no interest, so that no nodes are built for them.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::cuts::{CanGo, Cuts};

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

/// `text` begins at `base` in its stream.
pub fn skim(text: &str, base: usize, can_go: CanGo) -> Option<Cuts> {
    let items = serde_json::from_str::<List>(text).ok()?.items;
    // Each item is a slice of the text.
    let range_of = |item: &RawValue| {
        let start = item.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + item.get().len()
    };
    let outside = [&text[..range_of(items.first()?).start], &text[range_of(items.last()?).end..]];
    let mut cuts = Cuts::default();
    for item in items.iter().filter(|item| item.get().starts_with('{')) {
        if let Ok(Item { kind, items: None }) = serde_json::from_str(item.get())
            && can_go(kind, outside)
        {
            let range = range_of(item);
            cuts.add(base + range.start..base + range.end, kind, format!(r#"{{"kind":"{kind}"}}"#));
        }
    }
    Some(cuts)
}
