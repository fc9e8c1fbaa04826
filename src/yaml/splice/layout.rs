//! Produces the text edits that add, remove or rewrite mapping entries and list items. The edits follow the
//! indentation, brackets and line endings that the document already uses.

use serde_json::Value;

use super::Splicer;
use super::matching::Added;
use crate::yaml::emit;
use crate::yaml::node::{Data, Key, Layout, Member, Node, Quoting};
use crate::yaml::text::{byte, indentation_start, line_end, line_start, next_line, next_token};

impl Splicer<'_> {
    /// Replaces the whole value of a mapping entry or list item, including any anchor or tag on the value.
    pub(super) fn rewrite(&mut self, member: &Member, layout: Layout, wanted: &Value) {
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
            let gap = if comment.starts_with('#') { " " } else { "" };
            self.edits.push((old.start..old.end + comment.len(), format!("{gap}{comment}{lines}")));
        } else {
            self.edits.push((old, format!(" {}", emit::inline(wanted, self.as_json))));
        }
    }

    /// Removes and adds members of a mapping or list in block (indented) style. `kept` has the indices of the members
    /// that stay, in ascending order.
    pub(super) fn rearrange_block(&mut self, members: &[Member], kept: &[usize], added: &[Added]) {
        let column = self.column(&members[0]);
        let lines = added.iter().flat_map(|(key, value)| emit::member_lines(*key, value)).collect();
        let new_lines = self.on_new_lines(lines, column);
        let first = kept.first().copied().unwrap_or(0);
        if kept.is_empty() {
            let old = members[0].start..line_end(self.text, members[0].value.span.end);
            self.edits.push((old, new_lines.trim_start().to_owned()));
        } else if first > 0 && indentation_start(self.text, members[0].start).is_none() {
            // The first member shares its line with a list item's dash, as in `- a: 1`. The dash must stay, so the
            // first member that is kept moves up to that line.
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
            // Remove the line break before the member, and not the one after it. The last line of a file may have no
            // line break after it.
            let before = &self.text[..line_start(self.text, member.start)];
            let before = before.strip_suffix('\n').unwrap_or(before);
            let start = before.strip_suffix('\r').unwrap_or(before).len();
            self.edits.push((start..line_end(self.text, member.value.span.end), String::new()));
        }
        if added.is_empty() {
            return;
        }
        let Some(last) = kept.last().map(|last| &members[*last]) else { return };
        // If the last entry ends in a `|` or `>` scalar, the new entries go before that entry. Trailing line breaks
        // are part of such a scalar, so adding a line after it could change its value.
        if last.key != Key::Item && last.key != Key::Merge && ends_in_block_scalar(&last.value) {
            let before_last = format!("{}{}{:column$}", new_lines.trim_start(), self.newline, "");
            self.edits.push((last.start..last.start, before_last));
        } else {
            let end = line_end(self.text, last.value.span.end);
            self.edits.push((end..end, new_lines));
        }
    }

    /// Removes and adds members of a mapping or list in flow style, such as `{a: 1, b: 2}`. `kept` has the indices of
    /// the members that stay, in ascending order.
    pub(super) fn rearrange_flow(&mut self, node: &Node, kept: &[usize], added: &[Added]) {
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
            // A comment follows the last member that is kept, and is probably about that member. Keep the comment,
            // and replace only the members after it.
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

    /// Returns the offset just past the comma if a comma is the next token after `at`, and otherwise `at`.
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

fn ends_in_block_scalar(node: &Node) -> bool {
    match &node.data {
        Data::Scalar(_, quoting) => *quoting == Quoting::Block,
        Data::Mapping(members, Layout::Block) | Data::List(members, Layout::Block) => {
            members.last().is_some_and(|last| ends_in_block_scalar(&last.value))
        }
        _ => false,
    }
}
