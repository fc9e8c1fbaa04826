//! Helpers that find line boundaries and skip blanks and comments in YAML text. All positions are byte offsets.

use memchr::{memchr, memrchr};

pub fn byte(text: &str, at: usize) -> Option<u8> {
    text.as_bytes().get(at).copied()
}

/// Returns the offset at which the line that contains `at` starts, past any byte-order mark.
pub fn line_start(text: &str, at: usize) -> usize {
    let start = memrchr(b'\n', &text.as_bytes()[..at]).map_or(0, |newline| newline + 1);
    if text[start..at].starts_with('\u{feff}') { start + '\u{feff}'.len_utf8() } else { start }
}

/// Returns the offset of the first `\r` or `\n` from `at` on, or the end of the text if there is none.
pub fn line_end(text: &str, at: usize) -> usize {
    memchr::memchr2(b'\r', b'\n', &text.as_bytes()[at..]).map_or(text.len(), |length| at + length)
}

pub fn next_line(text: &str, at: usize) -> usize {
    memchr(b'\n', &text.as_bytes()[at..]).map_or(text.len(), |length| at + length + 1)
}

/// Returns the offset of the first byte from `at` on that is neither whitespace nor part of a comment.
pub fn next_token(text: &str, mut at: usize) -> usize {
    loop {
        match byte(text, at) {
            Some(b' ' | b'\t' | b'\r' | b'\n') => at += 1,
            Some(b'#') => at = line_end(text, at),
            _ => return at,
        }
    }
}

pub fn is_blank_or_end(text: &str, at: usize) -> bool {
    matches!(byte(text, at), None | Some(b' ' | b'\t' | b'\r' | b'\n'))
}

/// Returns the offset at which the line starts, if there is only indentation between there and `at`.
pub fn indentation_start(text: &str, at: usize) -> Option<usize> {
    let before = text[..at].trim_end_matches([' ', '\t']);
    if matches!(before, "" | "\u{feff}") || before.ends_with('\n') { Some(before.len()) } else { None }
}

/// Returns the offsets of the lines that start with at most `most` spaces.
pub fn lines_indented_by_at_most(text: &str, most: usize) -> impl Iterator<Item = usize> {
    let bytes = text.as_bytes();
    let starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', bytes).map(|newline| newline + 1));
    starts.filter(move |start| bytes[*start..].iter().take(most + 1).any(|byte| *byte != b' '))
}

/// Returns the offsets of the lines that do not start with a space. Most lines of a manifest are indented, so the
/// text is tested in blocks of 64 bytes, and blocks in which no such line starts are skipped.
pub fn unindented_lines(text: &str) -> impl Iterator<Item = usize> {
    const BLOCK: usize = 64;
    let bytes = text.as_bytes();
    let opens_line = |(before, here): (&u8, &u8)| (*before == b'\n') & (*here != b' ');
    let first = bytes.first().is_some_and(|byte| *byte != b' ').then_some(0);
    let blocks = bytes.chunks(BLOCK).zip(bytes.get(1..).unwrap_or_default().chunks(BLOCK)).enumerate();
    // A fold, unlike `any`, has no early exit and so compiles to vector instructions.
    let rest = blocks
        .filter(move |(_, (before, here))| {
            before.iter().zip(*here).fold(false, |any, pair| any | opens_line(pair))
        })
        .flat_map(move |(block, (before, here))| {
            let pairs = before.iter().zip(here).enumerate();
            pairs.filter(move |(_, pair)| opens_line(*pair)).map(move |(index, _)| block * BLOCK + index + 1)
        });
    first.into_iter().chain(rest)
}
