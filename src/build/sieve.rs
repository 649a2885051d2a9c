//! Takes the lines that regguard asked for out of a build's output, and nothing else.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::Regex;
use xxhash_rust::xxh3::xxh3_64;

/// A longer line is passed on.
const LONGEST_HELD: usize = 1 << 20;
const STARTS: [&[u8]; 3] = [b"ptxas info", b"nvlink info", b"    "];

/// Each must match a whole line, so that one torn by another program's is shown. Performance notes
/// are printed unasked, and are not here.
static ASKED: LazyLock<Regex> = LazyLock::new(|| {
    let figure = r"(?:used )?\d+(?:\+\d+)? (?:registers|barriers|stack|textures|surfaces|samplers|bytes (?:[a-z]mem(?:\[\d+\])?|cumulative stack size|stack frame|spill stores|spill loads))";
    let figures = format!(r"{figure}(?:, {figure})*");
    let message = [
        &*format!("(?:Used )?{figures}"),
        r"Compiling entry function '[^'\s]+' for '\w+'",
        r"Function properties for [^\s:]+:?",
        r"Compile time = [\d.]+ ms",
        r"Overriding (?:global maxrregcount|maximum register limit) [\w '$.-]+",
    ];
    let line = format!(
        r"(?-u)^(?:(?:ptxas|nvlink) info +: (?:{})(?: \(target: \w+\))?|    {figures})\s*$",
        message.join("|")
    );
    Regex::new(&line).expect("a valid pattern")
});

#[derive(Default)]
pub struct Sieve {
    /// The start of a line that may be one of them.
    held: Vec<u8>,
    /// Part of this line has been passed on.
    is_passing: bool,
    /// A hash of each kernel that the lines taken out were about.
    kernels: HashSet<u64>,
}

impl Sieve {
    /// What to show of these bytes.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut shown = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let is_whole = piece.ends_with(b"\n");
            self.held.extend(piece);
            let may_be_asked = |start: &&[u8]| start.iter().zip(&self.held).all(|(a, b)| a == b);
            if self.is_passing || self.held.len() > LONGEST_HELD || !STARTS.iter().any(may_be_asked)
            {
                shown.extend(self.release());
            } else if is_whole && ASKED.is_match(&self.held) {
                let is_entry = memchr::memmem::find(&self.held, b": Compiling entry").is_some();
                let symbol = self
                    .held
                    .split(|byte| *byte == b'\'')
                    .nth(1)
                    .filter(|_| is_entry);
                self.kernels.extend(symbol.map(xxh3_64));
                self.held.clear();
            } else if is_whole {
                shown.append(&mut self.held);
            }
            self.is_passing &= !is_whole;
        }
        shown
    }

    /// Gives up the line that is held, as when the build pauses in it.
    pub fn release(&mut self) -> Vec<u8> {
        self.is_passing |= !self.held.is_empty();
        std::mem::take(&mut self.held)
    }

    pub fn kernels(&self) -> usize {
        self.kernels.len()
    }

    pub fn is_between_lines(&self) -> bool {
        self.held.is_empty() && !self.is_passing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ASKED_FOR: &str = "ptxas info    : 0 bytes gmem, 24 bytes cmem[4]\n\
        ptxas info    : Compiling entry function '_Z1kPf' for 'sm_90a'\r\n\
        ptxas info    : Function properties for _Z1kPf\n    \
        8 bytes stack frame, 4 bytes spill stores, 4 bytes spill loads\n\
        ptxas info    : Used 8 registers, used 1 barriers, 8 bytes cumulative stack size, 360 bytes cmem[0]\n\
        ptxas info    : Compile time = 1.5 ms\n\
        nvlink info    : Function properties for '_Z1kPf': (target: sm_80)\n\
        nvlink info    : used 24 registers, used 0 barriers, 0 stack, 0 bytes smem, 0 bytes lmem (target: sm_80)\n";
    const OTHERS: &str = "k.cu(3): warning: unused\n    int unused;\n\
        ptxas warning : Registers are spilled to local memory\nptxas error   : too much shared data\n\
        ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async instructions are serialized\n\
        ptxas info    : Used 8 registersk.cu(4): error: torn\n\n 50%\r100%\n    no line end";

    #[test]
    fn only_what_was_asked_for_goes_however_the_bytes_arrive() {
        let output = format!("{ASKED_FOR}{OTHERS}");
        for size in [1, 7, output.len()] {
            let mut sieve = Sieve::default();
            let mut shown = Vec::from_iter(
                output
                    .as_bytes()
                    .chunks(size)
                    .flat_map(|chunk| sieve.push(chunk)),
            );
            shown.extend(sieve.release());
            assert_eq!(
                (str::from_utf8(&shown).unwrap(), sieve.kernels()),
                (OTHERS, 1),
                "{size}"
            );
        }
    }

    #[test]
    fn a_prompt_is_not_held_back() {
        assert_eq!(Sieve::default().push(b"Password: "), b"Password: ");
    }
}
