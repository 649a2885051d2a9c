//! What decides whether a lambda or a region is compiled, and so has a number.
//!
//! The conditions' values are not known. But the count of kernels is, and a condition has one value on both sides of a diff.

use std::ops::Range;

use itertools::Itertools;
use regex::bytes::regex;

use crate::source::lambdas::Lambda;
use crate::source::tokens::{Lexed, Token, closing, lex};

/// With more conditions than this, nothing is known.
const MOST_CONDITIONS: usize = 10;

/// A condition's text, and the value that it must have.
pub type Guard = (String, bool);

/// The guards of each piece that may give a kernel, and how many did.
pub type Series = (Vec<Vec<Guard>>, usize);

pub struct Conditions {
    /// Of `#if` and `if constexpr`, each with its bytes.
    branches: Vec<(Guard, Range<usize>)>,
    /// The macros that are given statements, and so may make lambdas of them.
    pub macros: Vec<(String, Lambda)>,
    /// The tokens of each `#define`, its name first.
    pub defines: Vec<Vec<String>>,
    line_starts: Vec<usize>,
}

impl Conditions {
    pub fn of(file: &[u8], is_cpp: bool) -> Self {
        let (mut branches, mut macros) = (preprocessed(file), Vec::<(String, Lambda)>::new());
        let Lexed { code, defines } = lex(if is_cpp { file } else { &[] });
        for (at, pair) in code.windows(2).enumerate() {
            let name = pair[0].text;
            if name == "if" && pair[1].text == "constexpr" {
                branches.extend(constexpr(&code, at).into_iter().flatten());
            } else if pair[0].is_word()
                && pair[1].text == "("
                && !name.contains(char::is_lowercase)
                && let Some(end) = closing(&code, at + 1)
                && code[at..end].iter().any(|token| token.text == ";")
            {
                macros.push((name.to_owned(), Lambda::of_macro(&code[at..=end])));
            }
        }
        let ends = memchr::memchr_iter(b'\n', file).map(|at| at + 1);
        Self {
            branches,
            macros,
            defines: (defines.iter())
                .map(|define| define.iter().map(|token| token.text.to_owned()).collect())
                .collect(),
            line_starts: [0, 0].into_iter().chain(ends).collect(),
        }
    }

    /// Where the innermost macro starts that has this lambda among its arguments.
    pub fn call_around(&self, lambda: &Lambda) -> Option<usize> {
        let calls = self.macros.iter().map(|(_, call)| &call.bytes);
        calls
            .filter(|call| call.start < lambda.bytes.end && lambda.bytes.end < call.end)
            .map(|call| call.start)
            .max()
    }

    pub fn start_of(&self, line: u32) -> usize {
        self.line_starts
            .get(line as usize)
            .copied()
            .unwrap_or(usize::MAX)
    }

    /// Those of the code at this byte, as far as they begin after `start`.
    pub fn guards(&self, at: usize, start: usize) -> Vec<Guard> {
        let around = self
            .branches
            .iter()
            .filter(|(_, bytes)| bytes.start > start && bytes.contains(&at));
        around.map(|(guard, _)| guard.clone()).collect()
    }
}

/// The name of the macro whose call starts here, and its arguments before any code. The first is left out: it picks a
/// repeat at run time.
pub fn head(call: &[u8]) -> Vec<&str> {
    let (code, mut words, mut at) = (lex(call).code, Vec::new(), 2);
    let text = |at: usize| code.get(at).map_or(")", |token| token.text);
    words.push(text(0));
    let is_end = |at: usize| {
        matches!(
            [at, at + 1, at + 2].map(text),
            [")" | ";", ..] | ["<", "<", "<"] | [",", "[" | "{", _] | [",", "(", "["]
        )
    };
    while !is_end(at) {
        let end = matches!(text(at), "(" | "[" | "{")
            .then(|| closing(&code, at))
            .flatten()
            .unwrap_or(at);
        if words.len() > 1 || text(at) == "," {
            words.extend((at..=end).map(text));
        }
        at = end + 1;
    }
    words
}

fn preprocessed(file: &[u8]) -> Vec<(Guard, Range<usize>)> {
    // For each `#if` that is open, its guards so far and where they began.
    let (mut open, mut branches) = (Vec::<Vec<(Guard, usize)>>::new(), Vec::new());
    for line in
        regex!(r"(?m-u)^[ \t]*#[ \t]*(if|elif|else|endif)(n?def)?\b(.*)").captures_iter(file)
    {
        let at = line.get(0).map_or(0, |whole| whole.start());
        let text = String::from_utf8_lossy(&line[3])
            .split_whitespace()
            .join("");
        let guard = (text, line.get(2).is_none_or(|kind| kind.len() == 3));
        match (&line[1], open.last_mut()) {
            (b"if", _) => open.push(vec![(guard, at)]),
            (b"endif", _) => branches.extend(
                open.pop()
                    .into_iter()
                    .flatten()
                    .map(|(guard, start)| (guard, start..at)),
            ),
            (word, Some(chain)) => {
                if let Some(((text, value), start)) = chain.pop() {
                    branches.push(((text.clone(), value), start..at));
                    chain.push(((text, !value), at));
                }
                chain.extend((word == b"elif").then_some((guard, at)));
            }
            _ => {}
        }
    }
    branches
}

fn constexpr(code: &[Token], at: usize) -> Option<Vec<(Guard, Range<usize>)>> {
    let close = closing(code, Some(at + 2).filter(|&open| open < code.len())?)?;
    let text = String::from_iter(code[at + 2..close].iter().map(|token| token.text));
    let end = statement_end(code, close + 1)?;
    let mut branches = vec![((text.clone(), true), code[close].end()..code[end].end())];
    if code.get(end + 1).is_some_and(|next| next.text == "else") {
        branches.push((
            (text, false),
            code[end].end()..code[statement_end(code, end + 2)?].end(),
        ));
    }
    Some(branches)
}

/// An `if` includes its chain of `else`.
fn statement_end(code: &[Token], start: usize) -> Option<usize> {
    let (mut at, is_if) = (start, code.get(start)?.text == "if");
    loop {
        let text = code.get(at)?.text;
        if matches!(text, "(" | "[" | "{") {
            at = closing(code, at)?;
        }
        if matches!(text, "{" | ";") && !(is_if && code.get(at + 1)?.text == "else") {
            return Some(at);
        }
        at += 1;
    }
}

/// The places of `own`'s pieces that were compiled, for each way in which the conditions can have come out. If `other`,
/// the same series across the diff, allows any of those ways, only such ways count.
pub fn outcomes(own: &Series, other: Option<&Series>) -> Vec<Vec<usize>> {
    let guards = [own]
        .into_iter()
        .chain(other)
        .flat_map(|(pieces, _)| pieces.iter().flatten());
    let texts = Vec::from_iter(guards.map(|(text, _)| text).sorted().dedup());
    let compiled = |(pieces, count): &Series, values: usize| {
        let holds = |(text, value): &Guard| {
            texts
                .binary_search(&text)
                .is_ok_and(|nth| (values >> nth & 1 == 1) == *value)
        };
        Some(
            pieces
                .iter()
                .positions(|guards| guards.iter().all(holds))
                .collect_vec(),
        )
        .filter(|places| places.len() == *count)
    };
    let ways = if texts.len() <= MOST_CONDITIONS {
        1 << texts.len()
    } else {
        0
    };
    let allowed =
        (0..ways).filter(|&values| other.is_none_or(|other| compiled(other, values).is_some()));
    let found = Vec::from_iter(allowed.filter_map(|values| compiled(own, values)));
    if found.is_empty() && other.is_some() {
        outcomes(own, None)
    } else {
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(text: &str, count: usize) -> Series {
        let conditions = Conditions::of(text.as_bytes(), true);
        (
            text.match_indices('K')
                .map(|(at, _)| conditions.guards(at, 0))
                .collect(),
            count,
        )
    }

    #[test]
    fn a_head_has_neither_the_first_argument_nor_the_code() {
        for call in [
            "D(t << 1, float, [&] { k(); });",
            "D(t[0], float, ([&] { k(); }));",
        ] {
            assert_eq!(head(call.as_bytes()), ["D", ",", "float"]);
        }
    }

    #[test]
    fn the_count_of_kernels_shows_which_branches_were_compiled() {
        let chain = "\n#ifdef A\nK;\n#elif B\nK;K;\n#else\nK;K;K;\n#endif\n#ifndef A\nK;\n#endif";
        assert_eq!(outcomes(&series(chain, 3), None), [[1, 2, 6]]);
        assert_eq!(outcomes(&series(chain, 1), None), [[0], [0]]);
        assert!(outcomes(&series(chain, 2), None).is_empty());
        let old = series(
            "{ if constexpr (D == 2) K(); else if (x) { K; } else {} }",
            1,
        );
        let new = series("{ if constexpr (D == 2) { K; } else { K; K; } }", 2);
        assert_eq!(outcomes(&old, None), [[1], [0]]);
        assert_eq!(outcomes(&old, Some(&new)), [[1]]);
    }
}
