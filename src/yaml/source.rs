//! One input's text, its encoding, and positions in it.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::OnceLock;

use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr_iter, memrchr};

use super::location::Location;

pub const MAX_BYTES: usize = 128 << 20;
const BLOCK: usize = 1024;

pub struct Source {
    pub name: String,
    /// A byte-order mark stays in the text, so that it is written back.
    pub text: String,
    encoding: &'static Encoding,
    /// Bytes that are not UTF-8, each by the offset of the U+FFFD that stands for them in the text.
    invalid_bytes: Vec<(usize, Vec<u8>)>,
    /// More than 1 for a part of an input.
    first_line: usize,
    /// At the start of each block of bytes: the line's number, and where that line began.
    landmarks: OnceLock<Vec<(usize, usize)>>,
}

/// An input that is past [`MAX_BYTES`].
#[derive(Debug, thiserror::Error)]
#[error("{0} is larger than the limit of {limit} MiB", limit = MAX_BYTES >> 20)]
pub struct TooLarge(String);

impl Source {
    pub fn from_text(name: &str, text: impl Into<String>) -> Result<Arc<Self>, TooLarge> {
        Self::new(name, text.into(), UTF_8, Vec::new())
    }

    /// As kubectl does: UTF-16 if a byte-order mark says so, or else UTF-8, with U+FFFD for what is neither.
    /// <https://github.com/kubernetes/cli-runtime/blob/v0.34.0/pkg/resource/visitor.go> (`FileVisitor`)
    pub fn decode(name: &str, bytes: Vec<u8>) -> Result<Arc<Self>, TooLarge> {
        if bytes.len() > MAX_BYTES {
            return Err(TooLarge(name.to_owned()));
        }
        let encoding = Encoding::for_bom(&bytes).map_or(UTF_8, |(encoding, _)| encoding);
        let (text, has_errors) = encoding.decode_without_bom_handling(&bytes);
        let invalid = if has_errors && encoding == UTF_8 { invalid_bytes_in(&bytes) } else { Vec::new() };
        Self::new(name, text.into_owned(), encoding, invalid)
    }

    fn new(
        name: &str,
        text: String,
        encoding: &'static Encoding,
        invalid_bytes: Vec<(usize, Vec<u8>)>,
    ) -> Result<Arc<Self>, TooLarge> {
        let name = name.to_owned();
        if text.len() > MAX_BYTES {
            return Err(TooLarge(name));
        }
        Ok(Arc::new(Self { name, text, encoding, invalid_bytes, first_line: 1, landmarks: OnceLock::new() }))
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
            invalid_bytes: Vec::new(),
            first_line: self.line_at(part.start).0,
            landmarks: OnceLock::new(),
        })
    }

    /// `text` in the encoding that this input came in.
    pub fn encode<'t>(&self, text: &'t str) -> Cow<'t, [u8]> {
        match self.encoding.name() {
            "UTF-16BE" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            "UTF-16LE" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => text.as_bytes().into(),
        }
    }

    /// A part of the text as the bytes that it came from.
    fn write_original(&self, part: Range<usize>, out: &mut dyn io::Write) -> io::Result<()> {
        let mut written = part.start;
        let first = self.invalid_bytes.partition_point(|(offset, _)| *offset < part.start);
        for (offset, bytes) in self.invalid_bytes[first..].iter().take_while(|(offset, _)| *offset < part.end)
        {
            out.write_all(&self.text.as_bytes()[written..*offset])?;
            out.write_all(bytes)?;
            written = offset + char::REPLACEMENT_CHARACTER.len_utf8();
        }
        out.write_all(&self.encode(&self.text[written..part.end]))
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
    pub fn text(&self) -> String {
        let (mut text, mut copied) = (String::new(), 0);
        for (range, replacement) in &self.replacements {
            text += &self.source.text[std::mem::replace(&mut copied, range.end)..range.start];
            text += replacement;
        }
        text + &self.source.text[copied..]
    }

    /// In the source's encoding.
    pub fn write(&self, out: &mut dyn io::Write) -> io::Result<()> {
        let mut copied = 0;
        for (range, replacement) in &self.replacements {
            self.source.write_original(std::mem::replace(&mut copied, range.end)..range.start, out)?;
            out.write_all(&self.source.encode(replacement))?;
        }
        self.source.write_original(copied..self.source.text.len(), out)
    }
}

fn invalid_bytes_in(bytes: &[u8]) -> Vec<(usize, Vec<u8>)> {
    let (mut found, mut offset) = (Vec::new(), 0);
    for chunk in bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()) {
        found.push((offset + chunk.valid().len(), chunk.invalid().to_vec()));
        offset += chunk.valid().len() + char::REPLACEMENT_CHARACTER.len_utf8();
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_are_no_text_are_written_back_beside_an_edit() {
        let source = Source::decode("file", b"# Caf\xe9\na: 1 # \xff\xfe".to_vec()).unwrap();
        let at = source.text.find('1').unwrap();
        let mut written = Vec::new();
        Revision { source, replacements: vec![(at..at + 1, "22".into())] }.write(&mut written).unwrap();
        assert_eq!(written, b"# Caf\xe9\na: 22 # \xff\xfe");
    }
}
