//! One input's text, its encoding, and positions in it.

use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use serde::Serialize;

use crate::error::{Error, Result};

pub const MAX_BYTES: usize = 128 << 20;
const EXCERPT_LINES: usize = 8;
const EXCERPT_MARGIN: usize = 120;

pub struct Source {
    pub name: String,
    /// A byte-order mark stays in the text, so that it is written back.
    pub text: String,
    encoding: Encoding,
    line_starts: OnceCell<Vec<usize>>,
}

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16 { big_endian: bool },
}

/// A place in an input, with enough of its text to show it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub end_line: usize,
    #[serde(skip)]
    pub excerpt: String,
    /// Within the excerpt.
    #[serde(skip)]
    pub highlight: Range<usize>,
}

impl Source {
    pub fn from_text(name: &str, text: impl Into<String>) -> Result<Rc<Self>> {
        Self::decode(name, text.into().into_bytes())
    }

    pub fn decode(name: &str, bytes: Vec<u8>) -> Result<Rc<Self>> {
        if bytes.len() > MAX_BYTES {
            return Err(Error::new(format!("{name} is larger than the limit of {} MiB", MAX_BYTES >> 20)));
        }
        let encoding = match bytes[..] {
            [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => Encoding::Utf16 { big_endian: false },
            [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => Encoding::Utf16 { big_endian: true },
            _ => Encoding::Utf8,
        };
        let (text, is_whole) = match encoding {
            Encoding::Utf8 => decode_utf8(bytes),
            Encoding::Utf16 { big_endian } => decode_utf16(&bytes, big_endian),
        };
        let source = Self { name: name.to_owned(), text, encoding, line_starts: OnceCell::new() };
        let nul = memchr::memchr(0, source.text.as_bytes());
        match nul.or((!is_whole).then_some(source.text.len())) {
            Some(at) => Err(Error::new("this is not UTF-8 or UTF-16 text").at(source.locate(at..at))),
            None => Ok(Rc::new(source)),
        }
    }

    /// `text` in the encoding that this input came in.
    pub fn encode(&self, text: String) -> Vec<u8> {
        match self.encoding {
            Encoding::Utf8 => text.into_bytes(),
            Encoding::Utf16 { big_endian: true } => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Encoding::Utf16 { big_endian: false } => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        }
    }

    pub fn locate(&self, span: Range<usize>) -> Location {
        let text = &self.text;
        let starts = self.line_starts.get_or_init(|| {
            [0].into_iter()
                .chain(memchr::memchr_iter(b'\n', text.as_bytes()).map(|newline| newline + 1))
                .collect()
        });
        let line_of = |at: usize| starts.partition_point(|start| *start <= at);
        let start = text.floor_char_boundary(span.start);
        let (line, end_line) = (line_of(start), line_of(span.end.max(start)));
        let last_shown = end_line.min(line + EXCERPT_LINES - 1);
        let shown_end = starts.get(last_shown).map_or(text.len(), |next| next - 1);
        // JSON often comes as one endless line.
        let from = text.ceil_char_boundary(starts[line - 1].max(start.saturating_sub(EXCERPT_MARGIN)));
        let end = text.floor_char_boundary(
            span.end.clamp(start, shown_end).min(start + EXCERPT_LINES * EXCERPT_MARGIN),
        );
        let excerpt =
            text[from..text.floor_char_boundary(shown_end.min(end + EXCERPT_MARGIN))].trim_end_matches('\r');
        Location {
            file: self.name.clone(),
            line,
            column: from - starts[line - 1] + text[from..start].chars().count() + 1,
            end_line,
            excerpt: excerpt.to_owned(),
            highlight: (start - from).min(excerpt.len())..(end - from).min(excerpt.len()),
        }
    }
}

/// The text up to the first fault, and whether there was none.
fn decode_utf8(bytes: Vec<u8>) -> (String, bool) {
    match String::from_utf8(bytes) {
        Ok(text) => (text, true),
        Err(error) => {
            (String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()]).into(), false)
        }
    }
}

fn decode_utf16(bytes: &[u8], big_endian: bool) -> (String, bool) {
    let (pairs, _) = bytes.as_chunks();
    let units = pairs
        .iter()
        .map(|pair| if big_endian { u16::from_be_bytes(*pair) } else { u16::from_le_bytes(*pair) });
    let text: String = char::decode_utf16(units).map_while(std::result::Result::ok).collect();
    let is_whole = text.encode_utf16().count() * 2 == bytes.len();
    (text, is_whole)
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)
    }
}
