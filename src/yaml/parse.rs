//! Parses one document, around what the parser need not read or cannot.

use std::ops::Range;

use granit_parser::ErrorKind;

use super::builder::{Builder, Stop};
use super::cuts::Cuts;
use super::error::{Cause, Error};
use super::lenient::{self, Spelling};
use super::node::Node;
use super::text::{byte, next_token};
use super::{json, skim};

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
    pub(super) has_anchors: bool,
    pub(super) is_json: bool,
    /// Those of its `items` that have nothing but their kind here.
    pub(super) cuts: Cuts,
}

impl Document {
    /// Whether some of its `items` were left unread whose kind is now of interest.
    pub fn has_unread(&self, is_of_interest: &dyn Fn(&str) -> bool) -> bool {
        self.cuts.kinds.iter().any(|kind| is_of_interest(kind))
    }

    /// Of the document's `items`, those whose kind is not of interest may be left unread.
    pub fn parse(
        stream: &str,
        range: Range<usize>,
        budget: &mut Budget,
        is_of_interest: &dyn Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        // A kind that is named outside the list, as in a function's config, may yet be of interest.
        let can_go = |kind: &str, outside: [&str; 2]| {
            !is_of_interest(kind) && !outside.iter().any(|text| text.contains(kind))
        };
        let original = &stream[range.clone()];
        let cuts = if looks_like_json(original) {
            json::skim(original, range.start, &can_go)
        } else {
            skim::skim(
                lenient::with_plain_line_breaks(original).as_deref().unwrap_or(original),
                range.start,
                &can_go,
            )
        };
        if let Some(cuts) = cuts.filter(|cuts| !cuts.is_empty())
            && let Some(shortened) = cuts.text(stream, range.clone(), &[])
        {
            match Self::parse_whole(&shortened, range.start, budget) {
                // An alias in what was left out may stand for an anchor in the rest, and an edit would reach it.
                Ok(mut document) if !document.has_anchors => {
                    cuts.restore(&mut document.root);
                    if cuts.are_items_of(&document.root) {
                        return Ok(Self { range, cuts, ..document });
                    }
                }
                Err(error) if !matches!(error.cause, Cause::Syntax(_) | Cause::AliasCycle) => {
                    return Err(error.cause.at(cuts.original_offset(error.offset)));
                }
                _ => {}
            }
        }
        Self::parse_whole(original, range.start, budget)
    }

    /// `text` begins at `base` in its stream.
    pub(super) fn parse_whole(text: &str, base: usize, budget: &mut Budget) -> Result<Self, Error> {
        let is_json = looks_like_json(text);
        let mut attempt = |masked| parse_masking(text, masked, base, is_json, budget);
        let masked = lenient::with_plain_line_breaks(text).filter(|_| !is_json);
        let (root, has_anchors) = if let Some(masked) = masked {
            attempt(Some(masked)).or_else(|_| attempt(None))?
        } else {
            attempt(None)?
        };
        Ok(Self { range: base..base + text.len(), root, has_anchors, is_json, cuts: Cuts::default() })
    }
}

fn looks_like_json(text: &str) -> bool {
    let first = next_token(text, 0);
    byte(text, first) == Some(b'{') && byte(text, next_token(text, first + 1)) == Some(b'"')
}

fn parse_masking(
    original: &str,
    mut masked: Option<String>,
    base: usize,
    is_json: bool,
    budget: &mut Budget,
) -> Result<(Node, bool), Error> {
    // Tabs may indent only inside brackets, and where those are is known once the whole has been read.
    let mut tab_errors: Vec<Error> = Vec::new();
    loop {
        let text = masked.as_deref().unwrap_or(original);
        let mut builder = Builder::new(text, original, base, budget.aliased_values);
        let error = match builder.build() {
            Ok(root) => {
                if let Some(error) = tab_errors.into_iter().find(|error| !root.is_in_brackets(error.offset)) {
                    return Err(error);
                }
                let has_anchors = builder.has_anchors();
                budget.aliased_values = builder.aliased;
                return Ok((root, has_anchors));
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
            ErrorKind::SimpleKeyExpected => Some(Spelling::HeaderUnderItsKey),
            ErrorKind::TabInBlockIndentation | ErrorKind::TabInIndentation => Some(Spelling::IndentingTabs),
            ErrorKind::UnexpectedCharacter { character } if is_json && character.is_control() => {
                Some(Spelling::Control(*character))
            }
            _ => None,
        };
        budget.reparsed_bytes += at;
        let text = masked.get_or_insert_with(|| original.to_owned());
        let affordable = budget.reparsed_bytes <= MAX_REPARSED_BYTES;
        let error = Cause::Syntax(error.info().to_string()).at(base + at);
        if !spelling.is_some_and(|spelling| affordable && lenient::mask(text, at, spelling)) {
            // After a tab in a block's indentation, any later error is likely to come of masking it.
            return Err(tab_errors.into_iter().next().unwrap_or(error));
        }
        if let Some(Spelling::IndentingTabs) = spelling {
            tab_errors.push(error);
        }
    }
}
