//! Builds the tree of [`Node`]s for one document from the YAML parser's events.
//!
//! The builder records where each node lies in the text, so that the node can be edited later. It also limits
//! nesting, size and alias expansion, so that a hostile document cannot exhaust the stack or the memory.

use std::ops::Range;
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle, ScanError, StructureStyle, Tag};
use indexmap::IndexMap;

use super::error::Cause;
use super::lenient;
use super::node::{AnchorId, Data, Key, Layout, Member, Node, Quoting};
use super::scalar::Scalar;
use super::text::{byte, is_blank_or_end, line_end, next_token};

pub const MAX_DEPTH: usize = 200;
pub const MAX_VALUES: usize = 2_000_000;
pub const MAX_ALIASED_VALUES: usize = 1_000_000;
/// A string counts as one more value for each 64 of its bytes. Otherwise aliases could repeat a huge string a million
/// times and still stay under [`MAX_ALIASED_VALUES`].
const BYTES_PER_VALUE: usize = 64;

/// Why a document could not be built.
pub enum BuildError {
    /// The parser rejected the text. The caller may be able to mask the offending spelling and try again.
    Syntax(ScanError),
    /// The builder itself rejected the document, for example because it exceeds a limit.
    Refused(Cause),
}

impl From<Cause> for BuildError {
    fn from(cause: Cause) -> Self {
        Self::Refused(cause)
    }
}

/// How large a node is once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    /// The number of values in the node. A long string counts as several.
    weight: usize,
    /// How many levels of mappings and lists the node has. This is 0 for a scalar.
    height: usize,
}

/// The offsets at which a node begins. The examples are for the list item `- &a web`.
#[derive(Clone, Copy)]
struct NodeStart {
    /// The first token that belongs to the node, including any indicator such as `-`, `?` or `:`. Here it is the `-`.
    member: usize,
    /// Just past that indicator, and so before the anchor `&a`.
    opening: usize,
    /// The value itself, `web`.
    content: usize,
    anchor: Option<AnchorId>,
}

/// A mapping or list whose end the parser has not reached yet.
struct OpenCollection {
    head: NodeStart,
    layout: Layout,
    is_mapping: bool,
    /// The members of this collection are those in `Builder::members` from this index on.
    first_member: usize,
    /// In a mapping, the key whose value comes next, with the offset at which that entry starts.
    key: Option<(usize, Key)>,
    size: Size,
}

/// Turns the parser's events into nodes with exact byte offsets.
///
/// The parser's own spans are not exact enough for editing. They leave out indicators such as `-`, anchors and the
/// `|` of a block scalar, and they include trailing comments. So the builder keeps its own cursor in the text, and
/// uses the parser's spans only to learn where a scalar, an alias or a bracket ends.
#[derive(Default)]
pub struct Builder<'a> {
    text: &'a str,
    original: &'a str,
    base: usize,
    pub cursor: usize,
    open: Vec<OpenCollection>,
    members: Vec<Member>,
    anchors: IndexMap<AnchorId, (Arc<Node>, Size)>,
    values: usize,
    /// How many values aliases have expanded to in the whole stream so far, including this document.
    pub aliased: usize,
    root: Option<Node>,
}

impl<'a> Builder<'a> {
    /// Creates a builder for one document, which begins at offset `base` of its stream. `text` is what the parser
    /// reads. It is usually `original`. If `original` has YAML that kubectl accepts and the parser does not, such as
    /// `"a"#comment`, then `text` is a copy of the same length in which the `lenient` module has replaced that part.
    pub fn new(text: &'a str, original: &'a str, base: usize, aliased: usize) -> Self {
        Self { text, original, base, aliased, ..Self::default() }
    }

    /// Parses the text and returns its root node. A document with no content gives a null node.
    pub fn build(&mut self) -> Result<Node, BuildError> {
        let options = granit_parser::options! {
            block_scalar_eof_without_line_feed: true,
            block_scalar_indent_at_least_one: true,
            bom_inside_document_as_content: true,
        };
        for event in Parser::new_from_str_with_options(self.text, options) {
            let (event, span) = event.map_err(BuildError::Syntax)?;
            let span = span.byte_range().unwrap_or_default();
            match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    let head = self.begin(anchor_id, tag.is_some());
                    self.scalar(head, &value, style, tag.as_deref(), span)?;
                }
                Event::MappingStart { style, anchor_id, tag, .. } => {
                    self.open(true, style, anchor_id, tag.is_some(), span)?
                }
                Event::SequenceStart { style, anchor_id, tag, .. } => {
                    self.open(false, style, anchor_id, tag.is_some(), span)?
                }
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => self.close(span)?,
                Event::Alias { anchor_id, .. } => self.alias(anchor_id, span)?,
                Event::DocumentStart { explicit, .. } if explicit || self.root.is_some() => {
                    return Err(Cause::Syntax(
                        "a second document begins without `---` on a line of its own".into(),
                    )
                    .into());
                }
                _ => {}
            }
        }
        let nothing = Data::Scalar(Scalar { text: "".into(), is_typed: true }, Quoting::Irregular);
        Ok(self.root.take().unwrap_or(Node {
            opening: self.base,
            span: self.base..self.base,
            anchor: None,
            data: nothing,
        }))
    }

    pub fn has_anchors(&self) -> bool {
        !self.anchors.is_empty()
    }

    /// Moves the cursor past the indicator (such as `-` or `:`), the anchor and the tag that come before a node, and
    /// returns the offsets at which the node begins.
    fn begin(&mut self, anchor_id: usize, tagged: bool) -> NodeStart {
        let parent = self.open.last().map(|open| (open.is_mapping, open.key.is_some(), open.layout));
        if matches!(parent, Some((_, false, Layout::Flow))) {
            self.step_over(b',');
        }
        let member = next_token(self.text, self.cursor);
        match parent {
            Some((true, true, _)) => self.step_over(b':'),
            Some((true, false, _)) if is_blank_or_end(self.text, member + 1) => self.step_over(b'?'),
            Some((false, _, Layout::Block)) => self.step_over(b'-'),
            _ => {}
        }
        let opening = self.cursor;
        let anchor = u32::try_from(anchor_id).ok().and_then(AnchorId::new);
        for _ in 0..usize::from(anchor.is_some()) + usize::from(tagged) {
            let start = next_token(self.text, self.cursor);
            let property = &self.text[start..];
            // A verbatim tag such as `!<tag:yaml.org,2002:str>` can contain commas, so it runs up to its `>`.
            let verbatim_tag =
                if property.starts_with("!<") { property.find('>').map(|end| end + 1) } else { None };
            let length =
                verbatim_tag.or_else(|| property.find([' ', '\t', '\r', '\n', ',', '[', ']', '{', '}']));
            self.cursor = start + length.unwrap_or(property.len());
        }
        NodeStart { member, opening, content: next_token(self.text, self.cursor), anchor }
    }

    fn step_over(&mut self, indicator: u8) {
        let token = next_token(self.text, self.cursor);
        if byte(self.text, token) == Some(indicator) {
            self.cursor = token + 1;
        }
    }

    /// Adds the node for a scalar. `text` is the value that the parser read, without quotes or escapes.
    fn scalar(
        &mut self,
        head: NodeStart,
        text: &str,
        style: ScalarStyle,
        tag: Option<&Tag>,
        span: Range<usize>,
    ) -> Result<(), Cause> {
        let is_plain = matches!(style, ScalarStyle::Plain { .. });
        let omitted = is_plain && span.is_empty();
        let (quoting, end) = match style {
            ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. } => {
                let last = self.text[..span.end].trim_end_matches([' ', '\t', '\r', '\n']).len();
                (
                    Quoting::Block,
                    line_end(self.text, if text.trim().is_empty() { head.content } else { last }),
                )
            }
            _ if omitted => (Quoting::Irregular, self.cursor),
            _ if tag.is_some() => (Quoting::Irregular, span.end),
            ScalarStyle::SingleQuoted { .. } => (Quoting::Single, span.end),
            ScalarStyle::DoubleQuoted { .. } => (Quoting::Double, span.end),
            _ => (Quoting::Plain, span.end),
        };
        let was_masked = !std::ptr::eq(self.text, self.original)
            && self.text.get(span.clone()) != self.original.get(span.clone());
        let unmasked = was_masked.then(|| lenient::unmask(text, self.original.get(span).unwrap_or_default()));
        let text = if omitted { "" } else { unmasked.as_deref().unwrap_or(text) };
        let core_tag = tag.filter(|tag| tag.handle() == "tag:yaml.org,2002:").map(Tag::suffix);
        let is_typed =
            matches!(core_tag, Some("int" | "float" | "bool" | "null")) || (is_plain && tag.is_none());
        let is_merge_key = text == "<<" && (core_tag == Some("merge") || (is_plain && tag.is_none()));
        // A Unicode line break such as U+0085 is masked by blanks and a `\n`. A block scalar includes those blanks,
        // so its end can fall inside the original multi-byte character. Move back to where that character starts.
        self.cursor = self.original.floor_char_boundary(end);
        let size = Size { weight: 1 + text.len() / BYTES_PER_VALUE, height: 0 };
        self.finish(head, Data::Scalar(Scalar { text: text.into(), is_typed }, quoting), size, is_merge_key)
    }

    /// Adds the node for an alias such as `*labels`, and checks that expanding the alias stays within the limits.
    fn alias(&mut self, anchor_id: usize, span: Range<usize>) -> Result<(), Cause> {
        let head = self.begin(0, false);
        // An anchor is recorded only when its node ends. If the anchor is missing, this alias is therefore inside the
        // node that it refers to, as in `&a [*a]`.
        let anchor = u32::try_from(anchor_id).ok().and_then(AnchorId::new);
        let (target, size) =
            anchor.and_then(|anchor| self.anchors.get(&anchor)).cloned().ok_or(Cause::AliasCycle)?;
        self.aliased += size.weight;
        if self.aliased > MAX_ALIASED_VALUES {
            return Err(Cause::TooManyAliases);
        }
        if self.open.len() + size.height > MAX_DEPTH {
            return Err(Cause::TooDeep);
        }
        self.cursor = span.end;
        self.finish(head, Data::Alias(target), size, false)
    }

    fn open(
        &mut self,
        is_mapping: bool,
        style: StructureStyle,
        anchor_id: usize,
        tagged: bool,
        span: Range<usize>,
    ) -> Result<(), Cause> {
        let head = self.begin(anchor_id, tagged);
        if self.open.len() == MAX_DEPTH {
            return Err(Cause::TooDeep);
        }
        let layout = if style == StructureStyle::Block {
            Layout::Block
        } else if matches!(self.text.get(span.clone()), Some("{" | "[")) {
            self.cursor = span.end;
            Layout::Flow
        } else {
            Layout::Pair
        };
        let size = Size { weight: 1, height: 1 };
        self.open.push(OpenCollection {
            head,
            layout,
            is_mapping,
            first_member: self.members.len(),
            key: None,
            size,
        });
        Ok(())
    }

    fn close(&mut self, span: Range<usize>) -> Result<(), Cause> {
        let Some(open) = self.open.pop() else { return Ok(()) };
        if open.layout == Layout::Flow {
            self.cursor = span.end;
        }
        let members = self.members.drain(open.first_member..).collect();
        let data = if open.is_mapping {
            Data::Mapping(members, open.layout)
        } else {
            Data::List(members, open.layout)
        };
        self.finish(open.head, data, open.size, false)
    }

    /// Completes a node that ends at the cursor. The node becomes a key, a value or an item of the innermost open
    /// collection, or the document's root if no collection is open.
    fn finish(&mut self, head: NodeStart, data: Data, size: Size, is_merge_key: bool) -> Result<(), Cause> {
        let span = self.base + head.content.min(self.cursor)..self.base + self.cursor;
        let node = Node { opening: self.base + head.opening, span, anchor: head.anchor, data };
        if let Some(anchor) = head.anchor {
            self.anchors.insert(anchor, (Arc::new(node.clone()), size));
        }
        let Some(parent) = self.open.last_mut() else {
            self.root = Some(node);
            return Ok(());
        };
        parent.size = Size {
            weight: parent.size.weight + size.weight,
            height: parent.size.height.max(size.height + 1),
        };
        let start = self.base + head.member.min(self.cursor);
        if parent.is_mapping && parent.key.is_none() {
            let key = if is_merge_key { Ok(Key::Merge) } else { key_of(node.data) };
            parent.key = Some((start, key.inspect_err(|_| self.cursor = head.member)?));
            return Ok(());
        }
        let (start, key) = parent.key.take().unwrap_or((start, Key::Item));
        let mergeable =
            || node.is_mapping() || node.items().is_some_and(|mut items| items.all(Node::is_mapping));
        if key == Key::Merge && !mergeable() {
            self.cursor = start - self.base;
            return Err(Cause::BadMerge);
        }
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(Cause::TooManyValues);
        }
        self.members.push(Member { start, key, value: node });
        Ok(())
    }
}

fn key_of(data: Data) -> Result<Key, Cause> {
    match data {
        Data::Scalar(scalar, _) => Ok(Key::Name(scalar.into_key())),
        Data::Alias(target) => key_of(target.data.clone()),
        Data::Mapping(..) | Data::List(..) => Err(Cause::ComplexKey),
    }
}
