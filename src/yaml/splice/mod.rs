//! Changes values in a YAML document by rewriting as few bytes as possible, so that comments, order and quoting
//! survive.
//!
//! The edited document is parsed again and compared with the intended result. If anything else changed, the edit is
//! refused.

mod layout;
mod matching;
mod verify;

use std::ops::Range;

use indexmap::IndexMap;
use serde_json::Value;

use self::matching::{Added, Fate, match_items};
use self::verify::differs_only_by;
use super::emit;
use super::error::{Cause, Error};
use super::node::{AnchorId, Data, Layout, Member, Node, Quoting};
use super::parse::{Budget, Document};
use super::path::{Path, Step};
use super::text::{byte, line_end};

type Edits = Vec<(Range<usize>, String)>;

/// Returns the text replacements, sorted by offset, that give each path in `wanted` its new value.
///
/// No path may lie inside another. Every path must exist in the document, except that a top-level key may be new.
pub fn splice(stream: &str, document: &Document, wanted: &[(Path, &Value)]) -> Result<Edits, Error> {
    let whole;
    // Editing an anchored value also changes every alias to it, anywhere in the document. So a document with anchors
    // is compared as a whole with its wanted value, and aliases that must not change are written out.
    let wanted = if document.has_anchors {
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
    let (before, from_root) = text.split_at(document.root.span.start);
    let uses_crlf = before.ends_with("\r\n") || byte(from_root, line_end(from_root, 0)) == Some(b'\r');
    let newline = if uses_crlf { "\r\n" } else { "\n" };
    let mut splicer =
        Splicer { text, newline, as_json: document.is_json, edits: Vec::new(), anchors: IndexMap::new() };
    for (path, value) in wanted {
        splicer.put(&document.root, path, value).ok_or_else(unverified)?;
    }
    let edits = splicer.into_edits();
    let edited = document.cuts.text(stream, document.range.clone(), &edits).ok_or_else(unverified)?;
    if !keeps_clear_of_markers(&stream[document.range.clone()], &edited) {
        return Err(unverified());
    }
    match Document::parse_whole(&edited, 0, &mut Budget::default()) {
        Ok(result) if differs_only_by(&document.root, &result.root, wanted) => Ok(edits),
        _ => Err(unverified()),
    }
}

/// Whether the edited document still starts with whitespace and ends with a newline, where the original did.
///
/// Otherwise its text could run into a neighbouring `---` marker. Parsing the edited document would not reveal that,
/// because it is parsed without its markers.
fn keeps_clear_of_markers(before: &str, after: &str) -> bool {
    let edges = |text: &str| [text.starts_with([' ', '\t', '\r', '\n']), text.ends_with('\n')];
    edges(before).into_iter().zip(edges(after)).all(|(was_clear, is_clear)| is_clear || !was_clear)
}

/// Walks a document and collects the text edits that give it the wanted values.
struct Splicer<'a> {
    text: &'a str,
    newline: &'static str,
    as_json: bool,
    edits: Edits,
    /// The value after editing of each anchor that has been visited so far, or `None` if the anchor was deleted.
    anchors: IndexMap<AnchorId, Option<Value>>,
}

impl Splicer<'_> {
    fn into_edits(mut self) -> Edits {
        self.edits.sort_by_key(|(range, _)| (range.start, range.end));
        for (range, replacement) in &mut self.edits {
            // `"a"#comment` is accepted, but in `a#comment` the comment would become part of the value. So a blank is
            // put between the replacement and the `#`.
            if byte(self.text, range.end) == Some(b'#')
                && replacement.ends_with(|last: char| !last.is_whitespace())
            {
                replacement.push(' ');
            }
        }
        self.edits
    }

    /// Records the edits that set the value at `path`. Returns `None` if there is no place to put the value.
    fn put(&mut self, root: &Node, path: &Path, wanted: &Value) -> Option<()> {
        let Some(last) = path.0.last() else {
            if !self.edit_in_place(root, wanted) {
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
                let fates = vec![Fate::Untouched; members.len()];
                if !self.rearrange(parent, *layout, &fates, &[(Some(key), wanted)]) {
                    return None;
                }
            }
            (None, Step::Index(_)) => return None,
        }
        Some(())
    }

    fn update(&mut self, member: &Member, layout: Layout, wanted: &Value) {
        if !self.edit_in_place(&member.value, wanted) {
            self.rewrite(member, layout, wanted);
        }
    }

    /// Tries to give the node its wanted value by editing only the parts that differ. Returns false, and records no
    /// edit, if the caller has to rewrite the whole node.
    fn edit_in_place(&mut self, node: &Node, wanted: &Value) -> bool {
        let done = match (&node.data, wanted) {
            (Data::Alias(_), _) => self.value_after_edits(node).as_ref() == Some(wanted),
            (Data::Scalar(scalar, _), _) if scalar.value() == *wanted => true,
            (Data::Scalar(_, quoting), Value::String(text)) => self.replace_string(node, *quoting, text),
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
        if done && let Some(anchor) = node.anchor {
            self.anchors.insert(anchor, Some(wanted.clone()));
        }
        done
    }

    /// Replaces a scalar with the string `text`, in the same style of quotes where possible. Returns false for a
    /// block, tagged or omitted scalar, which cannot be replaced in place.
    fn replace_string(&mut self, node: &Node, quoting: Quoting, text: &str) -> bool {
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

    /// Applies the fates to the members of a mapping or list, and adds the new members. Returns false, and records no
    /// edit, if the layout cannot express the result. For example, block style cannot express an empty mapping.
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
}
