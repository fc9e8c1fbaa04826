//! Lets a `kind: List` document be parsed without the items that are not needed.
//!
//! Each unneeded item, such as a large ConfigMap, is replaced by a stub that has only its kind: `kind: ConfigMap`.
//! The shortened text is parsed, and the offsets of its nodes are then translated back to the original text.

use std::ops::Range;
use std::sync::Arc;

use super::node::{Data, Node};

/// Decides whether list items of a kind may be skipped. The arguments are the kind, and the document's text before
/// and after the list.
pub type MaySkip<'c> = &'c dyn Fn(&str, [&str; 2]) -> bool;

/// The items of one document that are replaced by stubs. All offsets count from the start of the stream.
#[derive(Debug, Default)]
pub struct Cuts {
    cuts: Vec<Cut>,
    /// The distinct kinds of the items that were replaced.
    pub kinds: Vec<String>,
}

#[derive(Debug)]
struct Cut {
    item: Range<usize>,
    stub: String,
    /// How many bytes this cut and all earlier cuts remove together.
    saved: usize,
}

impl Cuts {
    /// Records that the text at `item` is replaced by `stub`, unless the stub would be longer. Items must be added in
    /// the order in which they appear in the document.
    pub fn add(&mut self, item: Range<usize>, kind: &str, stub: String) {
        let Some(saving) = item.len().checked_sub(stub.len()) else { return };
        self.cuts.push(Cut { item, stub, saved: self.saved_by(self.cuts.len()) + saving });
        if !self.kinds.iter().any(|known| known == kind) {
            self.kinds.push(kind.to_owned());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.cuts.is_empty()
    }

    /// How many bytes the first `count` cuts remove together.
    fn saved_by(&self, count: usize) -> usize {
        self.cuts[..count].last().map_or(0, |cut| cut.saved)
    }

    /// Returns the document's text with the stubs in place and with `edits` applied. Returns `None` if two of these
    /// replacements overlap.
    pub fn text(
        &self,
        stream: &str,
        document: Range<usize>,
        edits: &[(Range<usize>, String)],
    ) -> Option<String> {
        let mut changes: Vec<_> = edits.iter().map(|(range, text)| (range, text)).collect();
        changes.extend(self.cuts.iter().map(|cut| (&cut.item, &cut.stub)));
        changes.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut text, mut copied) = (String::new(), document.start);
        for (range, replacement) in changes {
            text += stream.get(copied..range.start)?;
            text += replacement;
            copied = range.end;
        }
        Some(text + stream.get(copied..document.end)?)
    }

    /// Translates an offset in the shortened text to the matching offset in the original text.
    pub fn original_offset(&self, offset: usize) -> usize {
        offset + self.saved_by(self.cuts.partition_point(|cut| cut.item.end - cut.saved <= offset))
    }

    /// Translates the offsets of a node that was parsed from the shortened text, and of all nodes inside it, to
    /// offsets in the original text.
    pub fn restore(&self, node: &mut Node) {
        let shift = self.original_offset(node.opening) - node.opening;
        // If no cut lies inside the node, all of its offsets move by the same amount.
        if self.original_offset(node.span.end) == node.span.end + shift {
            return move_by(node, shift);
        }
        node.opening += shift;
        node.span = self.original_offset(node.span.start)..self.original_offset(node.span.end);
        if let Data::Mapping(members, _) | Data::List(members, _) = &mut node.data {
            for member in Arc::make_mut(members) {
                member.start = self.original_offset(member.start);
                self.restore(&mut member.value);
            }
        }
    }

    /// Whether the parser found a list item at the position of every stub. The cuts were chosen without the parser,
    /// so text that looked like an item may really be part of a multi-line string.
    pub fn are_items_of(&self, root: &Node) -> bool {
        let mut parsed = root.get("items").and_then(Node::items).into_iter().flatten();
        self.cuts.iter().all(|cut| parsed.any(|item| item.span.start == cut.item.start))
    }
}

fn move_by(node: &mut Node, shift: usize) {
    node.opening += shift;
    node.span = node.span.start + shift..node.span.end + shift;
    if let Data::Mapping(members, _) | Data::List(members, _) = &mut node.data {
        for member in Arc::make_mut(members) {
            member.start += shift;
            move_by(&mut member.value, shift);
        }
    }
}
