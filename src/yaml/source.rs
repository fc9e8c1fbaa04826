//! One input's text, its encoding, and positions in it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::OnceLock;

use memchr::{memchr_iter, memrchr};

use super::location::Location;

pub const MAX_BYTES: usize = 128 << 20;
const BLOCK: usize = 1024;

pub struct Source {
    pub name: String,
    /// A byte-order mark stays in the text, so that it is written back.
    pub text: String,
    encoding: Encoding,
    /// More than 1 for a part of an input.
    first_line: usize,
    /// At the start of each block of bytes: the line's number, and where that line began.
    landmarks: OnceLock<Vec<(usize, usize)>>,
}

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16 { big_endian: bool },
}

/// Why some bytes cannot be taken as text.
pub struct Undecodable {
    pub message: String,
    pub location: Option<Location>,
}

impl Source {
    pub fn from_text(name: &str, text: impl Into<String>) -> Result<Arc<Self>, Undecodable> {
        Self::decode(name, text.into().into_bytes())
    }

    pub fn decode(name: &str, bytes: Vec<u8>) -> Result<Arc<Self>, Undecodable> {
        if bytes.len() > MAX_BYTES {
            let message = format!("{name} is larger than the limit of {} MiB", MAX_BYTES >> 20);
            return Err(Undecodable { message, location: None });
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
        let source = Arc::new(Self {
            name: name.to_owned(),
            text,
            encoding,
            first_line: 1,
            landmarks: OnceLock::new(),
        });
        let end = source.text.len();
        if is_whole {
            Ok(source)
        } else {
            let location = Some(source.locate(end..end));
            Err(Undecodable { message: "this is not UTF-8 or UTF-16 text".into(), location })
        }
    }

    /// It has not even a comment, like the file that a failed command's redirection leaves.
    pub fn is_empty(&self) -> bool {
        self.text.trim_start_matches('\u{feff}').is_empty()
    }

    /// A part of this with nothing left under any `key` that has a line to itself. Lines keep their numbers.
    pub fn abridged(&self, part: Range<usize>, key: &str) -> Arc<Self> {
        Arc::new(Self {
            name: self.name.clone(),
            text: super::abridge::without_blocks_under(key, &self.text[part.clone()]),
            encoding: self.encoding,
            first_line: self.line_at(part.start).0,
            landmarks: OnceLock::new(),
        })
    }

    /// `text` in the encoding that this input came in.
    pub fn encode<'t>(&self, text: &'t str) -> Cow<'t, [u8]> {
        match self.encoding {
            Encoding::Utf8 => text.as_bytes().into(),
            Encoding::Utf16 { big_endian: true } => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Encoding::Utf16 { big_endian: false } => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        }
    }

    pub fn locate(self: &Arc<Self>, span: Range<usize>) -> Location {
        Location::new(self.clone(), span)
    }

    /// The number of the line that an offset is in, and where that line begins.
    pub(super) fn line_at(&self, offset: usize) -> (usize, usize) {
        let advance = |(line, line_start): (usize, usize), over: Range<usize>| {
            let bytes = &self.text.as_bytes()[over.clone()];
            (
                line + memchr_iter(b'\n', bytes).count(),
                memrchr(b'\n', bytes).map_or(line_start, |at| over.start + at + 1),
            )
        };
        let landmarks = self.landmarks.get_or_init(|| {
            let mut landmarks = vec![(self.first_line, 0)];
            for block in 0..self.text.len() / BLOCK {
                landmarks.push(advance(landmarks[block], block * BLOCK..(block + 1) * BLOCK));
            }
            landmarks
        });
        advance(landmarks[offset / BLOCK], offset - offset % BLOCK..offset)
    }
}

/// A source with some parts replaced. It is kept in pieces, since most of a large input is only passed on.
pub struct Revision {
    pub source: Arc<Source>,
    /// In order.
    pub replacements: Vec<(Range<usize>, String)>,
}

impl Revision {
    pub fn pieces(&self) -> impl Iterator<Item = &str> {
        let (text, mut copied) = (&self.source.text, 0);
        let tail = &text[self.replacements.last().map_or(0, |(range, _)| range.end)..];
        let pairs = self.replacements.iter().flat_map(move |(range, replacement)| {
            [&text[std::mem::replace(&mut copied, range.end)..range.start], replacement]
        });
        pairs.chain([tail])
    }

    pub fn text(&self) -> String {
        self.pieces().collect()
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
    let text: String = char::decode_utf16(units).map_while(Result::ok).collect();
    let is_whole = text.encode_utf16().count() * 2 == bytes.len();
    (text, is_whole)
}
