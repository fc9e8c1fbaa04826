//! Gives parts of a document new values by rewriting as few bytes as it can, and proves the result.

use std::ops::Range;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};

use super::emit;
use super::error::{Cause, Error};
use super::node::{AnchorId, Data, Key, Layout, Member, Node, Quoting, merged};
use super::parse::{Budget, Document};
use super::path::{Path, Step};
use super::text::{byte, indentation_start, line_end, line_start, next_line, next_token};
use super::verify::differs_only_by;

/// The document's new text. No path may lie inside another, and only a key of the root may be new.
pub fn splice(stream: &str, document: &Document, wanted: &[(Path, &Value)]) -> Result<String, Error> {
    let whole;
    // Through an alias an edit can reach anywhere, so such a document is compared from its root.
    let wanted = if document.has_aliases {
        let mut root = document.root.value();
        for (path, value) in wanted {
            path.set(&mut root, (*value).clone());
        }
        whole = root;
        &[(Path::default(), &whole)]
    } else {
        wanted
    };
    let unverified = || Cause::Unverified.at(document.root.span.start);
    let text = &stream[..document.range.end];
    let first_break = line_end(stream, document.root.span.start);
    let uses_crlf =
        byte(stream, first_break) == Some(b'\r') || text[..document.root.span.start].ends_with("\r\n");
    let newline = if uses_crlf { "\r\n" } else { "\n" };
    let mut splicer =
        Splicer { text, newline, as_json: document.is_json, edits: Vec::new(), anchors: IndexMap::new() };
    for (path, value) in wanted {
        splicer.put(&document.root, path, value).ok_or_else(unverified)?;
    }
    let edited = splicer.apply(document.range.start).ok_or_else(unverified)?;
    let was_read = |kind: &str| document.skimmed_kinds.iter().all(|skimmed| skimmed != kind);
    match Document::parse(&edited, 0..edited.len(), &mut Budget::default(), &was_read) {
        Ok(result) if differs_only_by(&document.root, &result.root, wanted) => Ok(edited),
        _ => Err(unverified()),
    }
}

/// What becomes of an existing member of a collection.
#[derive(Clone, Copy)]
enum Fate<'a> {
    Removed,
    Untouched,
    Becomes(&'a Value),
}

/// A new member: an entry, or without a key an item.
type Added<'a> = (Option<&'a str>, &'a Value);

struct Splicer<'a> {
    text: &'a str,
    newline: &'static str,
    as_json: bool,
    edits: Vec<(Range<usize>, String)>,
    /// What the anchors passed so far now stand for; `None` for one that was deleted.
    anchors: IndexMap<AnchorId, Option<Value>>,
}

impl Splicer<'_> {
    fn apply(mut self, mut copied: usize) -> Option<String> {
        self.edits.sort_by_key(|(range, _)| (range.start, range.end));
        let mut edited = String::with_capacity(self.text.len() - copied);
        for (range, replacement) in &self.edits {
            edited.push_str(self.text.get(copied..range.start)?);
            edited.push_str(replacement);
            copied = range.end;
        }
        Some(edited + self.text.get(copied..)?)
    }

    fn put(&mut self, root: &Node, path: &Path, wanted: &Value) -> Option<()> {
        let Some(last) = path.0.last() else {
            if !self.reshape(root, wanted) {
                self.edits.push((root.span(), emit::inline(wanted, self.as_json)));
            }
            return Some(());
        };
        let parent = root.find(&path.parent())?;
        let (Data::Mapping(members, layout) | Data::List(members, layout)) = &parent.data else {
            return None;
        };
        match (parent.member(last), last) {
            (Some(member), _) => self.update(member, *layout, wanted),
            (None, Step::Key(key)) => {
                self.rearrange(
                    parent,
                    *layout,
                    &vec![Fate::Untouched; members.len()],
                    &[(Some(key), wanted)],
                )
                .then_some(())?;
            }
            (None, Step::Index(_)) => return None,
        }
        Some(())
    }

    fn update(&mut self, member: &Member, layout: Layout, wanted: &Value) {
        if !self.reshape(&member.value, wanted) {
            self.rewrite(member, layout, wanted);
        }
    }

    /// Edits within the node. False, with nothing done, if it has to be written afresh.
    fn reshape(&mut self, node: &Node, wanted: &Value) -> bool {
        let done = match (&node.data, wanted) {
            (Data::Alias(_), _) => self.meaning(node).as_ref() == Some(wanted),
            (Data::Scalar(scalar, _), _) if scalar.value() == *wanted => true,
            (Data::Scalar(_, quoting), Value::String(text)) => self.respell(node, *quoting, text),
            (Data::Mapping(entries, layout), Value::Object(map)) => {
                let (fates, added) = self.match_entries(entries, map);
                self.rearrange(node, *layout, &fates, &added)
            }
            (Data::List(items, layout), Value::Array(values)) => {
                let (fates, added) = match_items(items, values);
                self.rearrange(node, *layout, &fates, &added)
            }
            _ => false,
        };
        if let Some(anchor) = node.anchor.filter(|_| done) {
            self.anchors.insert(anchor, Some(wanted.clone()));
        }
        done
    }

    fn respell(&mut self, node: &Node, quoting: Quoting, text: &str) -> bool {
        let spelled = match quoting {
            Quoting::Single if text.chars().all(emit::is_printable) => {
                format!("'{}'", text.replace('\'', "''"))
            }
            Quoting::Single | Quoting::Double => emit::inline(&text.into(), true),
            Quoting::Plain => emit::inline(&text.into(), self.as_json),
            Quoting::Block | Quoting::Irregular => return false,
        };
        self.edits.push((node.span(), spelled));
        true
    }

    /// The value that an untouched node has after the edits so far.
    fn meaning(&self, node: &Node) -> Option<Value> {
        match &node.data {
            Data::Alias(target) => match target.anchor.and_then(|anchor| self.anchors.get(&anchor)) {
                Some(now) => now.clone(),
                None => Some(target.value()),
            },
            Data::List(items, _) => items.iter().map(|item| self.meaning(&item.value)).collect(),
            Data::Mapping(entries, _) => {
                let is_as_before = |entry: &Member| self.meaning(&entry.value) == Some(entry.value.value());
                entries.iter().all(is_as_before).then(|| node.value())
            }
            Data::Scalar(scalar, _) => Some(scalar.value()),
        }
    }

    fn forget_anchors(&mut self, node: &Node) {
        self.anchors.extend(node.anchor.map(|anchor| (anchor, None)));
        node.members().iter().for_each(|member| self.forget_anchors(&member.value));
    }

    fn match_entries<'w>(
        &self,
        entries: &[Member],
        wanted: &'w Map<String, Value>,
    ) -> (Vec<Fate<'w>>, Vec<Added<'w>>) {
        let mut fates = vec![Fate::Removed; entries.len()];
        let mut settled = IndexSet::new();
        let mut overridden = IndexSet::new();
        // Backwards, since of equal keys the last one counts.
        for (entry, fate) in entries.iter().zip(&mut fates).rev() {
            if let Key::Name(name) = &entry.key {
                let Some((key, value)) = wanted.get_key_value(&**name) else { continue };
                *fate = if overridden.contains(key) {
                    Fate::Removed
                } else if settled.insert(key) {
                    Fate::Becomes(value)
                } else if is_self_contained(&entry.value) {
                    Fate::Untouched
                } else {
                    Fate::Removed
                };
            } else if let Some(inherited) = self.inherited(entry, entries, wanted) {
                *fate = Fate::Untouched;
                for (key, value) in wanted.iter().filter(|(key, _)| inherited.contains_key(*key)) {
                    if !settled.contains(key) && !overridden.contains(key) {
                        if inherited[key] == *value { &mut settled } else { &mut overridden }.insert(key);
                    }
                }
            }
        }
        let added = wanted.iter().filter(|(key, _)| !settled.contains(key));
        (fates, added.map(|(key, value)| (Some(key.as_str()), value)).collect())
    }

    /// What a `<<` entry brings in, or `None` if it has to go: no entry can hide a merged key.
    fn inherited(
        &self,
        merge: &Member,
        siblings: &[Member],
        wanted: &Map<String, Value>,
    ) -> Option<Map<String, Value>> {
        let inherited = merged(self.meaning(&merge.value)?);
        // The siblings' fates are not known yet, so neither is the meaning of their anchors.
        let earlier = siblings.iter().take_while(|sibling| sibling.start < merge.start);
        let may_lean_on_sibling = earlier.into_iter().any(|sibling| {
            let stays = matches!(&sibling.key, Key::Name(name) if wanted.get(&**name) == self.meaning(&sibling.value).as_ref());
            !stays && !is_self_contained(&sibling.value)
        });
        (!may_lean_on_sibling && inherited.keys().all(|key| wanted.contains_key(key))).then_some(inherited)
    }

    fn rearrange(&mut self, node: &Node, layout: Layout, fates: &[Fate], added: &[Added]) -> bool {
        let members = node.members();
        let is_kept = |index: &usize| !matches!(fates[*index], Fate::Removed);
        let kept: Vec<usize> = (0..members.len()).filter(is_kept).collect();
        let same_members = kept.len() == members.len() && added.is_empty();
        let ends_up_empty = kept.is_empty() && added.is_empty();
        if !same_members && (layout == Layout::Pair || (layout == Layout::Block && ends_up_empty)) {
            return false;
        }
        for (member, fate) in members.iter().zip(fates) {
            match fate {
                Fate::Removed => self.forget_anchors(&member.value),
                Fate::Becomes(value) => self.update(member, layout, value),
                Fate::Untouched => {}
            }
        }
        match layout {
            _ if same_members => {}
            Layout::Block => self.rearrange_block(members, &kept, added),
            Layout::Flow | Layout::Pair => self.rearrange_flow(node, &kept, added),
        }
        true
    }

    /// Replaces a member's value, anchor and tag included.
    fn rewrite(&mut self, member: &Member, layout: Layout, wanted: &Value) {
        let node = &member.value;
        self.forget_anchors(node);
        let is_entry = member.key != Key::Item;
        let has_colon = self.text[..node.opening].ends_with(':');
        let old = node.opening..node.span.end;
        if let (Key::Name(name), false) = (&member.key, has_colon) {
            self.edits.push((member.start..old.end, emit::inline_member(Some(name), wanted, self.as_json)));
        } else if is_entry && layout == Layout::Block && emit::is_nested(wanted) {
            let lines = self.on_new_lines(emit::lines(wanted), self.column(member) + 2);
            let comment = &self.text[old.end..line_end(self.text, old.end)];
            self.edits.push((old.start..old.end + comment.len(), format!("{comment}{lines}")));
        } else {
            self.edits.push((old, format!(" {}", emit::inline(wanted, self.as_json))));
        }
    }

    fn rearrange_block(&mut self, members: &[Member], kept: &[usize], added: &[Added]) {
        let column = self.column(&members[0]);
        let lines = added.iter().flat_map(|(key, value)| emit::member_lines(*key, value)).collect();
        let new_lines = self.on_new_lines(lines, column);
        let first = kept.first().copied().unwrap_or(0);
        if kept.is_empty() {
            let old = members[0].start..line_end(self.text, members[0].value.span.end);
            self.edits.push((old, new_lines.trim_start().to_owned()));
        } else if first > 0 && indentation_start(self.text, members[0].start).is_none() {
            // The first line also holds a list item's dash, which the first survivor moves up to.
            self.edits.push((members[0].start..members[first].start, String::new()));
        } else {
            for member in &members[..first] {
                let lines = line_start(self.text, member.start)..next_line(self.text, member.value.span.end);
                self.edits.push((lines, String::new()));
            }
        }
        for (_, member) in
            members.iter().enumerate().skip(first + 1).filter(|(index, _)| kept.binary_search(index).is_err())
        {
            // The break before the lines goes with them, since the last line may have none after it.
            let before = &self.text[..line_start(self.text, member.start)];
            let before = before.strip_suffix('\n').unwrap_or(before);
            let start = before.strip_suffix('\r').unwrap_or(before).len();
            self.edits.push((start..line_end(self.text, member.value.span.end), String::new()));
        }
        let Some(last) = kept.last().map(|last| &members[*last]).filter(|_| !added.is_empty()) else {
            return;
        };
        // A block scalar owns the blank lines after it, and reads differently once a line follows it.
        if last.key != Key::Item && last.key != Key::Merge && ends_in_block_scalar(&last.value) {
            let before_last = format!("{}{}{:column$}", new_lines.trim_start(), self.newline, "");
            self.edits.push((last.start..last.start, before_last));
        } else {
            let end = line_end(self.text, last.value.span.end);
            self.edits.push((end..end, new_lines));
        }
    }

    fn rearrange_flow(&mut self, node: &Node, kept: &[usize], added: &[Added]) {
        let members = node.members();
        let separator =
            match members.last().and_then(|last| Some(indentation_start(self.text, last.start)?..last.start))
            {
                Some(indentation) => format!(",{}{}", self.newline, &self.text[indentation]),
                None => ", ".to_owned(),
            };
        let added: Vec<_> =
            added.iter().map(|(key, value)| emit::inline_member(*key, value, self.as_json)).collect();
        let end_of_members = members.last().map_or(node.span.start + 1, |last| last.value.span.end);
        let Some(&last_kept) = kept.last() else {
            let old = match members.first() {
                Some(_) if added.is_empty() => node.span.start + 1..node.span.end - 1,
                Some(first) => first.start..end_of_members,
                None => end_of_members..end_of_members,
            };
            return self.edits.push((old, added.join(&separator)));
        };
        for index in (0..last_kept).filter(|index| kept.binary_search(index).is_err()) {
            self.edits.push((members[index].start..members[index + 1].start, String::new()));
        }
        let end_of_kept = members[last_kept].value.span.end;
        let mut tail: String = added.iter().map(|member| format!("{separator}{member}")).collect();
        let between =
            &self.text[end_of_kept..members.get(last_kept + 1).map_or(end_of_kept, |next| next.start)];
        if let Some(comment) = between.find('#').map(|hash| end_of_kept + hash) {
            // That comment is about the member that stays, so only the members after it are replaced.
            let comma = next_token(self.text, end_of_kept);
            if comma < comment {
                tail = added.join(&separator);
                return self
                    .edits
                    .push((members[last_kept + 1].start..self.past_comma(end_of_members), tail));
            }
        }
        if self.text[..end_of_kept].ends_with(':') {
            tail.insert(0, ' ');
        }
        self.edits.push((end_of_kept..end_of_members, tail));
    }

    fn past_comma(&self, at: usize) -> usize {
        let token = next_token(self.text, at);
        if byte(self.text, token) == Some(b',') { token + 1 } else { at }
    }

    fn column(&self, member: &Member) -> usize {
        member.start - line_start(self.text, member.start)
    }

    fn on_new_lines(&self, lines: Vec<String>, column: usize) -> String {
        lines.into_iter().map(|line| format!("{}{:column$}{line}", self.newline, "")).collect()
    }
}

/// Drops items where that is all it takes; otherwise pairs them off in order.
fn match_items<'w>(items: &[Member], wanted: &'w [Value]) -> (Vec<Fate<'w>>, Vec<Added<'w>>) {
    let mut spare = items.len().saturating_sub(wanted.len());
    let mut rest = wanted.iter().peekable();
    let fate = |item: &Member| {
        if spare > 0 && rest.peek().is_none_or(|next| **next != item.value.value()) {
            spare -= 1;
            return Fate::Removed;
        }
        rest.next().map_or(Fate::Removed, Fate::Becomes)
    };
    (items.iter().map(fate).collect(), rest.map(|value| (None, value)).collect())
}

/// Holds no anchor and no alias.
fn is_self_contained(node: &Node) -> bool {
    node.anchor.is_none()
        && !matches!(node.data, Data::Alias(_))
        && node.members().iter().all(|member| is_self_contained(&member.value))
}

fn ends_in_block_scalar(node: &Node) -> bool {
    match &node.data {
        Data::Scalar(_, quoting) => *quoting == Quoting::Block,
        Data::Mapping(members, Layout::Block) | Data::List(members, Layout::Block) => {
            members.last().is_some_and(|last| ends_in_block_scalar(&last.value))
        }
        _ => false,
    }
}
