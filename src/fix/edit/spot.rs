//! An edit to a loop or a callee, which mends every kernel that it is part of.

use std::ops::Range;

use regex::bytes::regex;

use crate::model::{FixKind, SourceEdit, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spot {
    pub kind: FixKind,
    /// From the repository's root.
    pub path: Text,
    pub line: u32,
    /// What the edit replaces.
    pub bytes: Range<usize>,
    /// What comes before and after the new words.
    around: [String; 2],
}

impl Spot {
    /// For the loop that starts at this byte. `None` unless a pragma can stand on the line above it.
    pub fn of_loop(path: &Text, text: &[u8], start: usize) -> Option<Self> {
        let head =
            regex!(r"(?-u)\n(?:[ \t]*(#[^\n]*?)\r?\n)?([ \t]*)\z").captures(&text[..start])?;
        // A word above it is a macro, which may be a pragma.
        let before = text[..start].trim_ascii_end();
        (head.get(1).is_some()
            || !regex!(r"(?-u)\b[A-Z_][A-Za-z_0-9]*(?:\([^\n]*\))?\z")
                .is_match(&before[before.len().saturating_sub(200)..]))
        .then_some(())?;
        let indent = head.get(2)?;
        let (bytes, around) = match head
            .get(1)
            .filter(|line| regex!(r"^#\s*pragma").is_match(line.as_bytes()))
        {
            Some(line) if regex!(r"^#\s*pragma\s+unroll[\s\d()]*$").is_match(line.as_bytes()) => {
                (line.range(), Default::default())
            }
            Some(_) => return None,
            // One that is parted from its loop by a comment or an `#endif`.
            None if regex!(r"(?-u)unroll[^;{}]*\z")
                .is_match(&before[before.len().saturating_sub(400)..]) =>
            {
                return None;
            }
            None => (
                start..start,
                [
                    String::new(),
                    format!("\n{}", String::from_utf8_lossy(indent.as_bytes())),
                ],
            ),
        };
        Some(Self::new(FixKind::Unroll, path, text, bytes, around))
    }

    /// A function that had to be inlined stays `inline`, since several files may define it.
    pub fn of_callee(path: &Text, text: &[u8], bytes: Range<usize>) -> Self {
        let around = if bytes.is_empty() {
            [" ", ""]
        } else {
            ["", " inline"]
        };
        Self::new(
            FixKind::Noinline,
            path,
            text,
            bytes,
            around.map(str::to_owned),
        )
    }

    fn new(
        kind: FixKind,
        path: &Text,
        text: &[u8],
        bytes: Range<usize>,
        around: [String; 2],
    ) -> Self {
        let line = memchr::memchr_iter(b'\n', &text[..bytes.start]).count() as u32 + 1;
        Self {
            kind,
            path: path.clone(),
            line,
            bytes,
            around,
        }
    }

    /// The values to try, the mildest first.
    pub fn values(&self) -> Vec<u32> {
        if self.kind == FixKind::Unroll {
            vec![2, 1]
        } else {
            vec![0]
        }
    }

    fn words(&self, value: u32) -> String {
        if self.kind == FixKind::Unroll {
            format!("#pragma unroll {value}")
        } else {
            "__noinline__".to_owned()
        }
    }

    pub fn text(&self, value: u32) -> String {
        format!("{} at {}:{}", self.words(value), self.path, self.line)
    }

    pub fn edit(&self, text: &[u8], value: u32) -> Option<SourceEdit> {
        let [before, after] = &self.around;
        super::replace(
            &self.path,
            text,
            self.bytes.clone(),
            &format!("{before}{}{after}", self.words(value)),
        )
    }
}
