//! The text of one input. This file decodes the text, finds line numbers in it, and writes it back in its original
//! encoding.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::OnceLock;

use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr_iter, memrchr};

use super::location::Location;

pub const MAX_BYTES: usize = 128 << 20;
/// The distance in bytes between two entries of `Source::line_index`.
const BLOCK: usize = 1024;

pub struct Source {
    pub name: String,
    /// A byte-order mark stays in the text, so that it is written back.
    pub text: String,
    encoding: &'static Encoding,
    /// The byte sequences that were not valid UTF-8, each with the offset of the U+FFFD that replaces it in `text`.
    /// They are kept so that the output can have the original bytes.
    invalid_bytes: Vec<(usize, Vec<u8>)>,
    /// The line number at which `text` starts. It is 1, unless this source is a part of a larger input.
    first_line: usize,
    /// An index for finding line numbers, built on first use. For every [`BLOCK`]th byte it has the number of that
    /// byte's line, and the offset at which that line starts.
    line_index: OnceLock<Vec<(usize, usize)>>,
}

/// The error for an input that is larger than [`MAX_BYTES`].
#[derive(Debug, thiserror::Error)]
#[error("{0} is larger than the limit of {limit} MiB", limit = MAX_BYTES >> 20)]
pub struct TooLarge(String);

impl Source {
    pub fn from_text(name: &str, text: impl Into<String>) -> Result<Arc<Self>, TooLarge> {
        Self::new(name, text.into(), UTF_8, Vec::new())
    }

    /// Decodes a file as kubectl does: as UTF-16 if a byte-order mark says so, and otherwise as UTF-8. Invalid bytes
    /// become U+FFFD.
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
        Ok(Arc::new(Self { name, text, encoding, invalid_bytes, first_line: 1, line_index: OnceLock::new() }))
    }

    /// Whether the input has no text at all, not even a comment. A failed `command > file` leaves such a file.
    pub fn is_empty(&self) -> bool {
        self.text.trim_start_matches('\u{feff}').is_empty()
    }

    /// Returns a new source with the text at `part`, in which everything nested under a `key:` line is blanked out.
    /// Lines keep the numbers that they have in this source.
    pub fn abridged(&self, part: Range<usize>, key: &str) -> Arc<Self> {
        Arc::new(Self {
            name: self.name.clone(),
            text: super::abridge::without_blocks_under(key, &self.text[part.clone()]),
            encoding: self.encoding,
            invalid_bytes: Vec::new(),
            first_line: self.line_at(part.start).0,
            line_index: OnceLock::new(),
        })
    }

    /// Encodes `text` in the encoding that this input came in.
    pub fn encode<'t>(&self, text: &'t str) -> Cow<'t, [u8]> {
        match self.encoding.name() {
            "UTF-16BE" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            "UTF-16LE" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => text.as_bytes().into(),
        }
    }

    /// Writes a part of the text in the input's encoding, and puts back any bytes that were not valid UTF-8.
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

    /// Returns the number of the line that contains `offset`, and the offset at which that line starts.
    pub(super) fn line_at(&self, offset: usize) -> (usize, usize) {
        let advance = |(line, line_start): (usize, usize), over: Range<usize>| {
            let bytes = &self.text.as_bytes()[over.clone()];
            (
                line + memchr_iter(b'\n', bytes).count(),
                memrchr(b'\n', bytes).map_or(line_start, |at| over.start + at + 1),
            )
        };
        let line_index = self.line_index.get_or_init(|| {
            let mut line_index = vec![(self.first_line, 0)];
            for block in 0..self.text.len() / BLOCK {
                line_index.push(advance(line_index[block], block * BLOCK..(block + 1) * BLOCK));
            }
            line_index
        });
        advance(line_index[offset / BLOCK], offset - offset % BLOCK..offset)
    }
}

/// A source together with the edits to make to it. The edited text is not built until it is needed, because most of a
/// large input is written out unchanged.
pub struct Revision {
    pub source: Arc<Source>,
    /// Each byte range of the source's text with its replacement. The ranges are sorted and do not overlap.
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

    /// Writes the edited text to `out`, in the source's encoding.
    pub fn write(&self, out: &mut dyn io::Write) -> io::Result<()> {
        let mut copied = 0;
        for (range, replacement) in &self.replacements {
            self.source.write_original(std::mem::replace(&mut copied, range.end)..range.start, out)?;
            out.write_all(&self.source.encode(replacement))?;
        }
        self.source.write_original(copied..self.source.text.len(), out)
    }
}

/// Returns each sequence of bytes that is not valid UTF-8, with the offset that its U+FFFD has in the decoded text.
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
