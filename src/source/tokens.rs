//! C and C++ text as tokens, without comments, literals and directives.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    /// A word, a number, `::` or one other character. A literal is just its quote.
    pub text: &'a str,
    pub start: usize,
    pub line: u32,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_word(&self) -> bool {
        self.text
            .starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
    }
}

#[derive(Default)]
pub struct Lexed<'a> {
    pub code: Vec<Token<'a>>,
    /// The tokens of each `#define`, its name first.
    pub defines: Vec<Vec<Token<'a>>>,
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Reads every branch of a conditional, apart from `#if 0` and those that would open again
/// a bracket that an earlier branch left open.
pub fn lex(text: &[u8]) -> Lexed<'_> {
    let mut cursor = Cursor {
        text,
        at: 0,
        line: 1,
    };
    let mut lexed = Lexed::default();
    let mut branches = Branches::default();
    while let Some(token) = cursor.next(false) {
        if token.text != "#" {
            if branches.admit(token.text) {
                lexed.code.push(token);
            }
            continue;
        }
        let directive: Vec<Token> = std::iter::from_fn(|| cursor.next(true)).collect();
        match directive.split_first() {
            Some((first, rest)) if first.text == "define" && !rest.is_empty() => {
                lexed.defines.push(rest.to_vec());
            }
            Some((first, rest)) => branches.follow(first.text, rest),
            None => {}
        }
    }
    lexed
}

/// The text without its comments and white space.
pub fn gist(text: &[u8]) -> Vec<u8> {
    let (mut cursor, mut gist) = (
        Cursor {
            text,
            at: 0,
            line: 1,
        },
        Vec::new(),
    );
    while let Some(token) = cursor.next(false) {
        gist.extend(text[token.start..cursor.at].iter().chain(b" "));
    }
    gist
}

/// The index of the bracket that closes the one at `open`.
pub fn closing(tokens: &[Token], open: usize) -> Option<usize> {
    let opener = tokens[open].text;
    let closer = match opener {
        "(" => ")",
        "[" => "]",
        "{" => "}",
        _ => ">",
    };
    let (mut depth, mut at) = (0, open);
    loop {
        match tokens.get(at)?.text {
            text if text == opener => depth += 1,
            text if text == closer && depth == 1 => return Some(at),
            text if text == closer => depth -= 1,
            // A comparison between parentheses is no angle bracket.
            "(" if opener == "<" => at = closing(tokens, at)?,
            _ => {}
        }
        at += 1;
    }
}

/// The indices of the tokens outside brackets; an opening bracket stands for its group.
pub fn outline(tokens: &[Token]) -> Vec<usize> {
    let mut outer = Vec::new();
    let mut at = 0;
    while at < tokens.len() {
        outer.push(at);
        if matches!(tokens[at].text, "(" | "[" | "{" | "<") {
            at = closing(tokens, at).unwrap_or(at);
        }
        at += 1;
    }
    outer
}

/// The text and the bytes of each item of the list between the bracket at `open` and its partner.
pub fn items(text: &[u8], tokens: &[Token], open: usize) -> Vec<(String, Range<usize>)> {
    let inner = closing(tokens, open).map_or(&[][..], |close| &tokens[open + 1..close]);
    let commas = outline(inner)
        .into_iter()
        .filter(|&at| inner[at].text == ",");
    let mut first = 0;
    let items = commas.chain([inner.len()]).filter_map(|end| {
        let item = &inner[std::mem::replace(&mut first, end + 1)..end];
        let bytes = item.first()?.start..item.last()?.end();
        Some((String::from_utf8_lossy(&text[bytes.clone()]).into(), bytes))
    });
    items.collect()
}

#[derive(Default)]
struct Branches {
    depth: i64,
    open: Vec<Branch>,
}

struct Branch {
    depth: i64,
    skipped: bool,
}

impl Branches {
    fn admit(&mut self, token: &str) -> bool {
        if self.open.iter().any(|branch| branch.skipped) {
            return false;
        }
        match token {
            "{" | "(" => self.depth += 1,
            "}" | ")" => self.depth -= 1,
            _ => {}
        }
        true
    }

    fn follow(&mut self, directive: &str, condition: &[Token]) {
        let never = matches!(condition, [only] if only.text == "0");
        match directive {
            "if" | "ifdef" | "ifndef" => self.open.push(Branch {
                depth: self.depth,
                skipped: never,
            }),
            "else" | "elif" | "elifdef" | "elifndef" => {
                if let Some(branch) = self.open.last_mut() {
                    branch.skipped = never || branch.depth != self.depth;
                }
            }
            "endif" => drop(self.open.pop()),
            _ => {}
        }
    }
}

struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
    line: u32,
}

impl<'a> Cursor<'a> {
    /// The next token of the text, or of this line alone.
    fn next(&mut self, within_line: bool) -> Option<Token<'a>> {
        loop {
            let rest = &self.text[self.at..];
            let blank = match rest {
                [] => return None,
                [b'\n', ..] if within_line => return None,
                [b'\\', b'\n', ..] => 2,
                [b'\\', b'\r', b'\n', ..] => 3,
                [b'/', b'/', ..] => line_length(rest),
                [b'/', b'*', inner @ ..] => 2 + length_through(inner, b"*/"),
                [byte, ..] if !byte.is_ascii_graphic() => 1,
                _ => return Some(self.token(rest)),
            };
            self.advance(blank);
        }
    }

    fn token(&mut self, rest: &'a [u8]) -> Token<'a> {
        let word = rest.iter().take_while(|&&byte| is_word_byte(byte)).count();
        let (shown, length) = match rest {
            [b':', b':', ..] => (2, 2),
            [b'"' | b'\'', ..] => (1, literal_length(rest)),
            [b'0'..=b'9', ..] => {
                let in_number = |&&byte: &&u8| is_word_byte(byte) || byte == b'\'';
                (word, rest.iter().take_while(in_number).count())
            }
            _ if is_raw_prefix(&rest[..word]) && rest.get(word) == Some(&b'"') => {
                (word, word + raw_length(&rest[word..]))
            }
            _ => (word.max(1), word.max(1)),
        };
        let token = Token {
            text: str::from_utf8(&rest[..shown]).unwrap_or_default(),
            start: self.at,
            line: self.line,
        };
        self.advance(length);
        token
    }

    fn advance(&mut self, length: usize) {
        let passed = &self.text[self.at..self.at + length];
        self.line += passed.iter().filter(|&&byte| byte == b'\n').count() as u32;
        self.at += length;
    }
}

fn length_through(text: &[u8], end: &[u8]) -> usize {
    memchr::memmem::find(text, end).map_or(text.len(), |at| at + end.len())
}

/// Up to the first line end that no backslash cancels.
fn line_length(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text)
        .find(|&at| !matches!(text[..at], [.., b'\\'] | [.., b'\\', b'\r']))
        .unwrap_or(text.len())
}

/// A quote that is never closed, as in prose under `#if 0`, ends with its line.
fn literal_length(text: &[u8]) -> usize {
    let mut at = 1;
    loop {
        match &text[at..] {
            [b'\\', b'\r', b'\n', ..] => at += 3,
            [b'\\', _, ..] => at += 2,
            [] | [b'\n', ..] => return at,
            [byte, ..] if *byte == text[0] => return at + 1,
            _ => at += 1,
        }
    }
}

fn is_raw_prefix(word: &[u8]) -> bool {
    matches!(word, b"R" | b"LR" | b"uR" | b"UR" | b"u8R")
}

fn raw_length(text: &[u8]) -> usize {
    let Some(open) = memchr::memchr(b'(', text) else {
        return text.len();
    };
    open + length_through(&text[open..], &[b")", &text[1..open], b"\""].concat())
}
