//! Builds a document's nodes from the parser's events, within fixed limits.

use std::ops::Range;
use std::rc::Rc;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StructureStyle, Tag};
use indexmap::IndexMap;

use super::error::{Cause, Error};
use super::lenient::{self, Spelling};
use super::node::{AnchorId, Data, Key, Layout, Member, Node, Quoting};
use super::scalar::Scalar;
use super::skim::skim;
use super::text::{byte, is_blank_or_end, line_end, next_token};

pub const MAX_DEPTH: usize = 200;
pub const MAX_VALUES: usize = 2_000_000;
pub const MAX_ALIASED_VALUES: usize = 1_000_000;
/// A long string weighs as much as several values, or aliases could repeat it without bound.
const BYTES_PER_VALUE: usize = 64;
/// Each masked spelling means parsing the document again.
const MAX_REPARSED_BYTES: usize = 64 << 20;

/// What the documents of one stream have used so far.
#[derive(Default)]
pub struct Budget {
    aliased_values: usize,
    reparsed_bytes: usize,
}

#[derive(Debug)]
pub struct Document {
    /// Where it lies in its stream. The nodes' offsets count from the stream's start too.
    pub range: Range<usize>,
    pub root: Node,
    pub(super) has_aliases: bool,
    pub(super) is_json: bool,
    /// The kinds of those of its `items` that have nothing but their kind here.
    pub(super) skimmed_kinds: Vec<String>,
}

impl Document {
    /// Of the document's `items`, those whose kind is not of interest may be left unread.
    pub fn parse(
        stream: &str,
        range: Range<usize>,
        budget: &mut Budget,
        is_of_interest: &dyn Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        let original = &stream[range.clone()];
        let first = next_token(original, 0);
        let is_json = byte(original, first) == Some(b'{')
            && byte(original, next_token(original, first + 1)) == Some(b'"');
        let with_breaks = lenient::with_plain_line_breaks(original).filter(|_| !is_json);
        let mut attempt = |masked| parse_masking(original, masked, range.start, is_json, budget);
        if let Some(mut skimmed) = skim(with_breaks.as_deref().unwrap_or(original), is_of_interest) {
            match attempt(Some(std::mem::take(&mut skimmed.text))) {
                // An alias may have meant an anchor in what was left out.
                Ok((root, false)) if skimmed.is_borne_out_by(&root, range.start) => {
                    return Ok(Self {
                        range,
                        root,
                        has_aliases: false,
                        is_json,
                        skimmed_kinds: skimmed.kinds,
                    });
                }
                Err(error) if !matches!(error.cause, Cause::Syntax(_) | Cause::AliasCycle) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        let (root, has_aliases) = match with_breaks {
            Some(masked) => attempt(Some(masked)).or_else(|_| attempt(None)),
            None => attempt(None),
        }?;
        Ok(Self { range, root, has_aliases, is_json, skimmed_kinds: Vec::new() })
    }
}

fn parse_masking(
    original: &str,
    mut masked: Option<String>,
    base: usize,
    is_json: bool,
    budget: &mut Budget,
) -> Result<(Node, bool), Error> {
    loop {
        let text = masked.as_deref().unwrap_or(original);
        let mut builder =
            Builder { text, original, base, aliased: budget.aliased_values, ..Builder::default() };
        let error = match builder.build() {
            Ok(root) => {
                let has_aliases = builder.aliased > budget.aliased_values;
                budget.aliased_values = builder.aliased;
                return Ok((root, has_aliases));
            }
            Err(Stop::Refused(cause)) => return Err(cause.at(base + next_token(text, builder.cursor))),
            Err(Stop::Syntax(error)) => error,
        };
        let at = original.floor_char_boundary(error.marker().byte_offset().unwrap_or(0));
        let spelling = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return Err(Cause::TooDeep.at(base + at)),
            ErrorKind::CommentNotSeparated => Some(Spelling::TouchingComment),
            ErrorKind::PlainScalarStartsWithDashFlowIndicator => Some(Spelling::LoneDash),
            ErrorKind::UnknownQuotedScalarEscape => Some(Spelling::EscapedApostrophe),
            ErrorKind::UnexpectedCharacter { character } if is_json && character.is_control() => {
                Some(Spelling::Control(*character))
            }
            _ => None,
        };
        budget.reparsed_bytes += at;
        let text = masked.get_or_insert_with(|| original.to_owned());
        let affordable = budget.reparsed_bytes <= MAX_REPARSED_BYTES;
        if !spelling.is_some_and(|spelling| affordable && lenient::mask(text, at, spelling)) {
            return Err(Cause::Syntax(error.info().to_string()).at(base + at));
        }
    }
}

enum Stop {
    Syntax(ScanError),
    Refused(Cause),
}

impl From<Cause> for Stop {
    fn from(cause: Cause) -> Self {
        Self::Refused(cause)
    }
}

/// How much a node comes to once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    weight: usize,
    height: usize,
}

/// Where a node begins.
#[derive(Clone, Copy)]
struct Head {
    member: usize,
    opening: usize,
    content: usize,
    anchor: Option<AnchorId>,
}

/// A collection whose end has not come yet.
struct Open {
    head: Head,
    layout: Layout,
    is_mapping: bool,
    /// Its members are the builder's from this index on.
    first_member: usize,
    key: Option<(usize, Key)>,
    size: Size,
}

/// The events' spans leave out indicators, anchors and headers, and take in trailing comments. So
/// the builder follows along in the text, and trusts a span only for where a scalar ends.
#[derive(Default)]
struct Builder<'a> {
    text: &'a str,
    original: &'a str,
    base: usize,
    cursor: usize,
    open: Vec<Open>,
    members: Vec<Member>,
    anchors: IndexMap<AnchorId, (Rc<Node>, Size)>,
    values: usize,
    aliased: usize,
    root: Option<Node>,
}

impl Builder<'_> {
    fn build(&mut self) -> Result<Node, Stop> {
        let options = granit_parser::options! {
            block_scalar_eof_without_line_feed: true,
            block_scalar_indent_at_least_one: true,
            bom_inside_document_as_content: true,
        };
        for event in Parser::new_from_str_with_options(self.text, options) {
            let (event, span) = event.map_err(Stop::Syntax)?;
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
        self.root.take().ok_or(Cause::Syntax("the document is empty".into()).into())
    }

    /// Steps over the indicator, anchor and tag that come before a node.
    fn begin(&mut self, anchor_id: usize, tagged: bool) -> Head {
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
            let verbatim_tag =
                property.starts_with("!<").then(|| property.find('>')).flatten().map(|end| end + 1);
            let length =
                verbatim_tag.or_else(|| property.find([' ', '\t', '\r', '\n', ',', '[', ']', '{', '}']));
            self.cursor = start + length.unwrap_or(property.len());
        }
        Head { member, opening, content: next_token(self.text, self.cursor), anchor }
    }

    fn step_over(&mut self, indicator: u8) {
        let token = next_token(self.text, self.cursor);
        if byte(self.text, token) == Some(indicator) {
            self.cursor = token + 1;
        }
    }

    fn scalar(
        &mut self,
        head: Head,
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
        self.cursor = end;
        let size = Size { weight: 1 + text.len() / BYTES_PER_VALUE, height: 0 };
        self.finish(head, Data::Scalar(Scalar { text: text.into(), is_typed }, quoting), size, is_merge_key)
    }

    fn alias(&mut self, anchor_id: usize, span: Range<usize>) -> Result<(), Cause> {
        let head = self.begin(0, false);
        // An anchor is only recorded at its node's end, so a missing one is still open.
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
        self.open.push(Open { head, layout, is_mapping, first_member: self.members.len(), key: None, size });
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

    /// Hands a node, which ends at the cursor, to the collection that it is in.
    fn finish(&mut self, head: Head, data: Data, size: Size, is_merge_key: bool) -> Result<(), Cause> {
        let span = self.base + head.content.min(self.cursor)..self.base + self.cursor;
        let node = Node { opening: self.base + head.opening, span, anchor: head.anchor, data };
        if let Some(anchor) = head.anchor {
            self.anchors.insert(anchor, (Rc::new(node.clone()), size));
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
