//! Splits a stream of bytes into lines of plain text, in bounded memory.

use std::borrow::Cow;

/// The longest line that is read. A longer one is only searched, piece by piece.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// Pieces of an overlong line overlap by this much, so that no phrase falls between two.
const OVERLAP: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// The input ended with no line end after it.
    Unterminated,
    /// One piece of a line longer than [`MAX_LINE_BYTES`].
    Piece,
}

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub bytes: &'a [u8],
    /// Counted from 1.
    pub number: u64,
    pub extent: Extent,
}

/// Lines end at LF, CR LF or a lone CR.
#[derive(Default)]
pub struct Splitter {
    partial: Vec<u8>,
    overlong: bool,
    after_cr: bool,
    ended: u64,
}

impl Splitter {
    pub fn push(&mut self, bytes: &[u8], mut each: impl FnMut(Line)) {
        for chunk in bytes.chunks(MAX_LINE_BYTES) {
            let mut start = 0;
            for end in memchr::memchr2_iter(b'\n', b'\r', chunk) {
                self.end_line(&chunk[start..end], chunk[end], &mut each);
                start = end + 1;
            }
            self.partial.extend_from_slice(&chunk[start..]);
            if self.partial.len() > MAX_LINE_BYTES {
                self.overlong = true;
                each(self.line(&self.partial, Extent::Piece));
                self.partial.drain(..self.partial.len() - OVERLAP);
            }
        }
    }

    pub fn finish(self, mut each: impl FnMut(Line)) {
        each(self.line(&self.partial, Extent::Unterminated));
    }

    fn end_line(&mut self, tail: &[u8], ending: u8, each: &mut impl FnMut(Line)) {
        let bytes = if self.partial.is_empty() {
            tail
        } else {
            self.partial.extend_from_slice(tail);
            &self.partial
        };
        if !bytes.is_empty() {
            each(self.line(bytes, Extent::Whole));
        }
        if !(bytes.is_empty() && self.after_cr) {
            self.ended += 1;
        }
        self.after_cr = ending == b'\r';
        self.overlong = false;
        self.partial.clear();
    }

    fn line<'a>(&self, bytes: &'a [u8], extent: Extent) -> Line<'a> {
        let overlong = self.overlong || bytes.len() > MAX_LINE_BYTES;
        Line {
            bytes,
            number: self.ended + 1,
            extent: if overlong { Extent::Piece } else { extent },
        }
    }
}

/// The line without colour codes and control characters, with plain spaces and quotes.
pub fn plain(bytes: &[u8]) -> Cow<'_, str> {
    // A fold has no early exit, which lets it be vectorized.
    let printable = bytes
        .iter()
        .fold(true, |all, byte| all & (b' '..=b'~').contains(byte));
    if printable && let Ok(text) = str::from_utf8(bytes) {
        return Cow::Borrowed(text);
    }
    let mut text = String::with_capacity(bytes.len());
    // Bytes that are not UTF-8 are taken as Windows-1252, for its quotes and no-break space.
    let mut chars = bytes.utf8_chunks().flat_map(|chunk| {
        let invalid = chunk.invalid().iter().copied().map(char::from);
        chunk.valid().chars().chain(invalid)
    });
    while let Some(char) = chars.next() {
        match char {
            ' '..='~' => text.push(char),
            '\x1b' => skip_escape(&mut chars),
            '‘' | '’' | '“' | '”' | '\u{91}'..='\u{94}' => text.push('\''),
            '\u{feff}' | '\u{200b}' => {}
            _ if char.is_whitespace() => text.push(' '),
            _ if char.is_control() => {}
            _ => text.push(char),
        }
    }
    Cow::Owned(text)
}

/// Skips what follows ESC in a terminal's escape sequence.
fn skip_escape(chars: &mut impl Iterator<Item = char>) {
    match chars.next() {
        Some('[') => drop(chars.find(|char| ('@'..='~').contains(char))),
        Some(']') => {
            let end = chars.find(|char| matches!(char, '\x07' | '\x1b'));
            if end == Some('\x1b') {
                chars.next();
            }
        }
        Some('(' | ')') => drop(chars.next()),
        _ => {}
    }
}

/// What follows `phrase` at the start of `text`. A space in the phrase stands for any number.
#[inline(always)]
pub fn after<'a>(text: &'a str, phrase: &str) -> Option<&'a str> {
    let mut rest = text.as_bytes().trim_ascii_start();
    for byte in phrase.as_bytes() {
        rest = match (byte, rest) {
            (b' ', _) => rest.trim_ascii_start(),
            (_, [first, rest @ ..]) if first == byte => rest,
            _ => return None,
        };
    }
    Some(text[text.len() - rest.len()..].trim_ascii_start())
}

/// The number at the start of `text`, and what follows it.
pub fn number(text: &str) -> Option<(u32, &str)> {
    let text = text.trim_ascii_start();
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    Some((text[..digits].parse().ok()?, &text[digits..]))
}

/// The start of `text`, short enough for a message.
pub fn excerpt(text: &str) -> String {
    match text.trim().char_indices().nth(240) {
        Some((end, _)) => format!("{}...", &text.trim()[..end]),
        None => text.trim().to_owned(),
    }
}
