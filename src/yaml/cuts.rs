//! A document with some of its items cut down to their `kind`, and the way between its offsets and the original's.

use std::ops::Range;
use std::sync::Arc;

use super::node::{Data, Node};

/// Whether items of this kind may be left out, given the text before and after the list.
pub type CanGo<'c> = &'c dyn Fn(&str, [&str; 2]) -> bool;

/// All offsets count from the stream's start.
#[derive(Debug, Default)]
pub struct Cuts {
    cuts: Vec<Cut>,
    /// The kinds that were left out.
    pub kinds: Vec<String>,
}

#[derive(Debug)]
struct Cut {
    item: Range<usize>,
    stub: String,
    /// How much shorter the text is by this cut and those before it.
    saved: usize,
}

impl Cuts {
    /// In order. `stub` is the item with nothing but its kind.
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

    fn saved_by(&self, count: usize) -> usize {
        self.cuts[..count].last().map_or(0, |cut| cut.saved)
    }

    /// The document's text with the cuts made, and these edits too. `None` if one reaches into another.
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

    /// From an offset in the shortened text.
    pub fn original_offset(&self, offset: usize) -> usize {
        offset + self.saved_by(self.cuts.partition_point(|cut| cut.item.end - cut.saved <= offset))
    }

    /// Gives the nodes of the shortened text their places in the original.
    pub fn restore(&self, node: &mut Node) {
        let shift = self.original_offset(node.opening) - node.opening;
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

    /// Whether the parser too took each stub for an item, and not for a part of some string.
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
