//! Parses one YAML document. List items that are not needed are skipped, and spellings that Helm and kubectl accept
//! but the parser rejects are masked (see `lenient.rs`).

use std::ops::Range;

use granit_parser::ErrorKind;

use super::builder::{BuildError, Builder};
use super::cuts::Cuts;
use super::error::{Cause, Error};
use super::lenient::{self, Spelling};
use super::node::Node;
use super::text::{byte, next_token};
use super::{json, skim};

/// The most bytes that one stream may parse again. Each masked spelling restarts the parse of its document, so
/// without a limit a document with many such spellings would take quadratic time.
const MAX_REPARSED_BYTES: usize = 64 << 20;

/// How much of the limits on alias expansion and on parsing again the documents of one stream have used so far.
#[derive(Default)]
pub struct Budget {
    aliased_values: usize,
    reparsed_bytes: usize,
}

#[derive(Debug)]
pub struct Document {
    /// The document's byte range in its stream. The offsets of its nodes also count from the start of the stream.
    pub range: Range<usize>,
    pub root: Node,
    pub(super) has_anchors: bool,
    pub(super) is_json: bool,
    /// The `items` that were skipped. In `root`, each of them is a stub that has only a `kind`.
    pub(super) cuts: Cuts,
}

impl Document {
    /// Whether parsing skipped any list item whose kind passes `is_of_interest`. A caller that needs such items must
    /// parse the document again.
    pub fn has_unread(&self, is_of_interest: &dyn Fn(&str) -> bool) -> bool {
        self.cuts.kinds.iter().any(|kind| is_of_interest(kind))
    }

    /// Parses the document at `range` of the stream. If the document has a list of `items`, an item whose kind fails
    /// `is_of_interest` may be skipped.
    pub fn parse(
        stream: &str,
        range: Range<usize>,
        budget: &mut Budget,
        is_of_interest: &dyn Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        // Keep the items of any kind whose name appears outside the list. A ResourceList's `functionConfig` can
        // declare a custom workload kind, and that config has not been read yet.
        let may_skip = |kind: &str, outside: [&str; 2]| {
            !is_of_interest(kind) && !outside.iter().any(|text| text.contains(kind))
        };
        let original = &stream[range.clone()];
        let cuts = if looks_like_json(original) {
            json::skim(original, range.start, &may_skip)
        } else {
            skim::skim(
                lenient::with_plain_line_breaks(original).as_deref().unwrap_or(original),
                range.start,
                &may_skip,
            )
        };
        if let Some(cuts) = cuts.filter(|cuts| !cuts.is_empty())
            && let Some(shortened) = cuts.text(stream, range.clone(), &[])
        {
            match Self::parse_whole(&shortened, range.start, budget) {
                // If the shortened document has anchors, the whole document is parsed instead. A skipped item may
                // have an alias to one of those anchors, and editing the anchored value would silently change that
                // item too.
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

    /// Parses a document without skipping any items. `text` begins at offset `base` of its stream.
    pub(super) fn parse_whole(text: &str, base: usize, budget: &mut Budget) -> Result<Self, Error> {
        let is_json = looks_like_json(text);
        let mut attempt = |masked| parse_masking(text, masked, base, is_json, budget);
        let masked = if is_json { None } else { lenient::with_plain_line_breaks(text) };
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

/// Parses a document, and returns its root and whether it has anchors. Whenever the parser stops at a spelling that
/// Helm and kubectl accept, that spelling is masked and the parse starts again.
fn parse_masking(
    original: &str,
    mut masked: Option<String>,
    base: usize,
    is_json: bool,
    budget: &mut Budget,
) -> Result<(Node, bool), Error> {
    // Tabs are valid as indentation only inside `[…]` or `{…}`. The positions of the brackets are known only after a
    // successful parse, so the errors about tabs are kept and checked then.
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
            Err(BuildError::Refused(cause)) => return Err(cause.at(base + next_token(text, builder.cursor))),
            Err(BuildError::Syntax(error)) => error,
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
            // Report the first error about a tab, if there was one. Replacing a tab with a space can change the
            // structure of a block, so a later error is probably only a result of that masking.
            return Err(tab_errors.into_iter().next().unwrap_or(error));
        }
        if let Some(Spelling::IndentingTabs) = spelling {
            tab_errors.push(error);
        }
    }
}
